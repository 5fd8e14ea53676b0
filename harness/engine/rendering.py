"""Renders a pending request into a codec's `Request`. Each exchange is rendered once, so a step costs O(new items)."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from harness.engine.history import HistoryExchange, PendingRequest
from harness.model.content import JSON
from harness.model.messages import Call, Input, Reply, alias
from harness.model.settings import Settings
from harness.planning.injected_text import TextPlacement
from harness.planning.layout import PrefixLayout, add_used_fields, apply_strict_mode, list_request_tools
from harness.planning.models.capabilities import Capabilities
from harness.planning.prompt_tools import DeclaredTools
from harness.planning.tool_choice import resolve_tool_choice
from harness.providers.codec import Codec, Request, ToolList

HostedServers = Mapping[str, tuple[str, str | None]]
"""The URL and authorization token of each hosted MCP server, by server name."""


class _RenderedExchange(NamedTuple):
    """The end offsets of one exchange's input and reply in the list of rendered wire items."""

    exchange: HistoryExchange
    end_of_input: int
    end: int
    used_fields: frozenset[str]
    """The opt-in `Input` fields that this exchange or any earlier one uses."""
    token: str = ""
    """The most recent `Reply.token` from the renderer's issuer, up to and including this exchange."""


_EMPTY_RENDERED_EXCHANGE = _RenderedExchange(HistoryExchange(Input(), Reply()), 0, 0, frozenset())


class RequestRenderer:
    """Renders one conversation's requests, caching the wire items while the codec and layout stay compatible."""

    def __init__(
        self, codec: Codec, issuer: str, layout: PrefixLayout, empty_reply: str, *, is_turn_scoped: bool
    ) -> None:
        self.codec = codec
        self._is_turn_scoped = is_turn_scoped
        self._keeps_reasoning = layout.keeps_reasoning
        self._strict = layout.strict
        self._issuer = issuer
        self._empty_reply = empty_reply
        self._items: list[JSON] = []
        self._rendered: list[_RenderedExchange] = []
        self._exchanges: list[HistoryExchange] | None = None
        self._start_index = 0
        self._declared: DeclaredTools | None = None
        self._tool_list = ToolList(())
        self._tools: list[JSON] = []
        self._rejected_token = ""

    def is_compatible_with(self, codec: Codec, layout: PrefixLayout, *, is_turn_scoped: bool) -> bool:
        """Return whether the cached wire items are valid for `codec`, `layout` and the capability `turn_scoped`."""
        options = (layout.keeps_reasoning, layout.strict, is_turn_scoped)
        return codec is self.codec and options == (self._keeps_reasoning, self._strict, self._is_turn_scoped)

    def build_request(
        self, request: PendingRequest, settings: Settings, caps: Capabilities, servers: HostedServers
    ) -> Request:
        """Render `request` for the codec. Raises `LimitError` if its tool list exceeds `caps.max_tools`."""
        self._render_exchanges(request.exchanges, request.prefix.start_index)
        self._render_tools(request.prefix.prompt_tools.declared, request.prefix.layout, servers, caps.max_tools)
        last = self._last_rendered
        items, end, used_fields = list(self._items), last.end_of_input, last.used_fields
        moved_text = last.exchange.moved_text
        if request.input is not None:
            moved_text = request.placement.find_moved_text(request.injected)
            input = self._prepare_input(self._place_text(request.input, request.placement, moved_text))
            items += self.codec.render_input(input)
            end, used_fields = len(items), add_used_fields(input, used_fields)

        starts_turn = request.input is not None and bool(request.input.content)
        choice, allowed = resolve_tool_choice(
            settings,
            caps,
            request.prefix.prompt_tools,
            request.prefix.layout,
            has_tools=bool(self._tools),
            starts_turn=starts_turn,
        )
        reply = last.exchange.reply
        return Request(
            settings=settings,
            caps=caps,
            listing=self._tool_list,
            tools=self._tools,
            items=items,
            previous=last.end_of_input,
            end=end,
            choice=choice,
            allowed=allowed,
            effort=request.prefix.top_level_effort,
            long_cache=request.plan.ttl is not None,
            uses=used_fields,
            last_id=reply.id if reply.issuer == self._issuer else "",
            paused=reply if request.input is None else None,
            last_token="" if last.token == self._rejected_token else last.token,
            moved_text="" if self._is_turn_scoped else moved_text,
        )

    def discard_token(self) -> bool:
        """Stop sending the most recent `Reply.token`. Return False if requests already omit it."""
        token = self._last_rendered.token
        if token in ("", self._rejected_token):
            return False
        self._rejected_token = token
        return True

    def render_history(self, exchanges: list[HistoryExchange], pending_input: Input) -> list[JSON]:
        """Return the wire items of `exchanges` and `pending_input`, for export without a request."""
        self._render_exchanges(exchanges, 0)
        if not (pending_input.results or pending_input.content):
            return list(self._items)
        return self._items + self.codec.render_input(self._prepare_input(pending_input))

    @property
    def _last_rendered(self) -> _RenderedExchange:
        return self._rendered[-1] if self._rendered else _EMPTY_RENDERED_EXCHANGE

    def _render_exchanges(self, exchanges: list[HistoryExchange], start_index: int) -> None:
        del self._rendered[self._count_valid_exchanges(exchanges, start_index) :]
        del self._items[self._last_rendered.end :]
        self._exchanges, self._start_index = exchanges, start_index
        for index in range(len(self._rendered), len(exchanges)):
            self._append_exchange(exchanges[index], precedes_rewrite=index < start_index)

    def _count_valid_exchanges(self, exchanges: list[HistoryExchange], start_index: int) -> int:
        """Return how many cached exchanges are still valid. Within one list, only the last is ever replaced."""
        if exchanges is not self._exchanges:
            return 0
        valid_count = len(self._rendered)
        if start_index != self._start_index:
            valid_count = min(valid_count, start_index, self._start_index)
        if valid_count and self._rendered[valid_count - 1].exchange is not exchanges[valid_count - 1]:
            valid_count -= 1
        return valid_count

    def _append_exchange(self, exchange: HistoryExchange, *, precedes_rewrite: bool) -> None:
        input = self._place_text(exchange.input, exchange.placement, exchange.moved_text)
        if precedes_rewrite:  # Notices are kept, so that restoring an earlier tool list can hit its cache entry.
            input = replace(input, added=(), removed=(), revealed=(), effort=None)
        input = self._prepare_input(input)
        input_items = self.codec.render_input(input)
        reply_items = self.codec.render_reply(self._prepare_reply(exchange.reply, rebased=precedes_rewrite))

        end_of_input = len(self._items) + len(input_items)
        self._items += input_items + reply_items
        used_fields = add_used_fields(input, self._last_rendered.used_fields)
        token = exchange.reply.token if exchange.reply.issuer == self._issuer else ""
        self._rendered.append(
            _RenderedExchange(exchange, end_of_input, len(self._items), used_fields, token or self._last_rendered.token)
        )

    def _place_text(self, input: Input, placement: TextPlacement, moved_text: str) -> Input:
        """Apply `placement` to `input`. `moved_text` is part of the history only if the vendor can clear it."""
        input = placement.apply_to_input(input)
        return replace(input, reminders=input.reminders[:-1]) if moved_text and not self._is_turn_scoped else input

    def _prepare_input(self, input: Input) -> Input:
        input = apply_strict_mode(input, self._strict)
        if input.results and self._last_rendered.exchange.reply.issuer != self._issuer:
            # The results must use the same portable call ids as the preceding reply.
            results = tuple(replace(result, call=_to_portable_call(result.call)) for result in input.results)
            input = replace(input, results=results)
        return input

    def _prepare_reply(self, reply: Reply, *, rebased: bool) -> Reply:
        """Return `reply` with its raw `items` if this issuer produced them, and otherwise with only text and calls."""
        is_same_issuer = reply.issuer == self._issuer
        items = reply.items if is_same_issuer else None
        if items is not None and rebased:
            items = self.codec.rebase(items, reasoning=self._keeps_reasoning)
        if items:
            return reply if items is reply.items else replace(reply, items=items)

        calls = reply.calls if is_same_issuer else tuple(map(_to_portable_call, reply.calls))
        if reply.text.strip():
            return Reply(reply.text, calls)
        return Reply("", calls) if calls else Reply(self._empty_reply)

    def _render_tools(
        self, declared: DeclaredTools, layout: PrefixLayout, servers: HostedServers, limit: int | None
    ) -> None:
        if declared is self._declared and servers == self._tool_list.servers:
            return
        loaded, deferred = list_request_tools(declared, layout, limit)
        tool_list = ToolList(loaded, deferred, servers)
        self._tools = self.codec.render_tools(tool_list)
        self._tool_list, self._declared = tool_list, declared


def _to_portable_call(call: Call) -> Call:
    """Return another vendor's `call` with an id and a name that every vendor accepts."""
    call_id = call.id if re.fullmatch(r"[A-Za-z0-9_-]{1,40}", call.id) else alias(call.id, 40, taken=True)
    return Call(call_id, alias(call.name), call.arguments)
