"""The codec for the Chat Completions API of OpenAI and compatible servers."""

import functools
from collections.abc import Mapping
from typing import Any

from typing_extensions import override

from harness import Message
from harness.plugin import (
    JSON,
    LOADER,
    Assembler,
    Call,
    Capabilities,
    Definition,
    Input,
    MovedTextRole,
    Receipt,
    Reply,
    Request,
    ToolList,
    merge,
)

from ..common.codec import BuiltinCodec
from ..common.openai_fields import compute_cache_key, render_function_fields
from .llama_cpp import add_template_tools
from .moved_text import choose_moved_text_role
from .parsing import extract_text, parse_reply
from .quirks import ChatQuirks
from .rendering import ChatMessageRenderer
from .streaming import ChatAssembler
from .transcript import ChatTranscriptReader
from .usage import parse_receipt

OPENAI_PLATFORMS = ("direct", "azure")
# Maps a substring of an error message to the capabilities that may be unsupported.
CAPABILITIES_BY_ERROR_TEXT = {
    "allowed_tools": ("mask",),
    "tool_choice": ("mask",),
    "chat_template_kwargs": ("grammar_mask",),
    "cache_control": ("breakpoints",),
    "prompt_cache_key": ("cache_key",),
    "bound to a different conversation": ("reasoning_survives",),
    "Invalid `signature` in `thinking` block": ("reasoning_survives",),
    "'strict'": ("strict",),
    ".strict": ("strict",),
    "strict mode": ("strict",),
    "reasoning_content' is unsupported": ("quirks.reasoning_with_calls",),
    "reasoning_content: Extra inputs": ("quirks.reasoning_with_calls",),
    "defer_loading": ("deferral",),
    "tool_reference": ("reveal",),
    "role 'system'": ("native",),
    "role `developer`": ("native",),
    "request and message tools": ("native",),
    "dynamic tool": ("native",),
    ".tools": ("native",),
}


class OpenAIChatCodec(BuiltinCodec):
    """Renders Chat Completions requests and parses their responses. `ChatQuirks` lists its quirks."""

    capabilities_by_error_text = CAPABILITIES_BY_ERROR_TEXT

    def __init__(self, model: str, quirks: Mapping[str, Any]) -> None:
        super().__init__(model, quirks)
        self._quirks = ChatQuirks.from_mapping(quirks)
        self._renderer = ChatMessageRenderer(self._quirks)
        self.lacks = _list_unsupported_capabilities(self._quirks)

    @override
    def render_tools(self, tools: ToolList) -> list[JSON]:
        entries = [self._render_tool(tool) for tool in tools.loaded]
        for tool in tools.deferred:
            if tool == LOADER:  # Tool references are known to work only in the result of a non-deferred tool.
                entries.append(self._render_tool(tool))
            else:
                entries.append({**self._render_tool(tool), "defer_loading": True})
        return entries

    def _render_tool(self, tool: Definition) -> JSON:
        return {"type": "function", "function": render_function_fields(tool, self.schema_converter)}

    @override
    def render_input(self, input: Input) -> list[JSON]:
        if entries := [self._render_tool(addition.definition) for addition in input.added]:
            messages = self._renderer.render_input_with_tools(input, entries)
        else:
            messages = self._renderer.render_input(input)
        if input.revealed:
            messages += self._renderer.render_revealed_tools(input)
        return messages

    @override
    def render_reply(self, reply: Reply) -> list[JSON]:
        return self._renderer.render_reply(reply)

    @override
    def with_calls(self, items: tuple[JSON, ...], calls: tuple[Call, ...]) -> tuple[JSON, ...]:
        (message,) = items
        updated_calls = [
            {**item, "id": call.id, "function": {**item["function"], "name": call.name}}
            for item, call in zip(message["tool_calls"], calls, strict=True)
        ]
        return ({**message, "tool_calls": updated_calls},)

    @override
    def get_moved_text_role(self, caps: Capabilities) -> MovedTextRole:
        return choose_moved_text_role(caps)

    @override
    def request(self, request: Request) -> JSON:
        settings = request.settings
        body: JSON = {"model": self.model}
        # Under "none", llama.cpp would show the tools without a grammar, and return a call as text.
        if not (request.choice == "none" and self._quirks.template_tools):
            if request.tools:
                body["tools"] = request.tools
            if choice := self._render_tool_choice(request):
                body["tool_choice"] = choice
        if request.effort:
            body["reasoning_effort"] = request.effort
        if settings.max_tokens:
            # OpenAI's newer models reject `max_tokens`, and several other servers ignore `max_completion_tokens`.
            name = "max_completion_tokens" if settings.platform in OPENAI_PLATFORMS else "max_tokens"
            body[name] = settings.max_tokens
        if request.caps.cache_key:
            body["prompt_cache_key"] = compute_cache_key(settings.system)

        if header := request.caps.cache_key_header:
            body["extra_headers"] = {header: _compute_conversation_key(settings.system, request.items)}

        # One breakpoint ends the system prompt, which conversations share. The server applies the top-level
        # `cache_control` to the end of the prompt.
        ttl = None
        extra_body = dict(self._quirks.default_options)
        if request.caps.breakpoints and self._quirks.cache_control:
            ttl = "1h" if request.long_cache else "5m"
            extra_body["cache_control"] = _render_cache_control(ttl)
        elif request.long_cache and request.caps.long_ttl and not self._quirks.cache_control:
            extra_body["prompt_cache_options"] = {"mode": "implicit", "ttl": "1h"}
        # `extra_body` overrides the top level, so a field that `options` sets at the top level is merged there.
        body |= {name: extra_body.pop(name) for name in settings.options if name in extra_body}
        if extra_body:
            body["extra_body"] = extra_body
        if settings.system:
            request.items.insert(0, _render_system_message(settings.system, ttl))
        if request.moved_text:
            request.items.append({"role": "system", "content": request.moved_text})
        body = {**merge(body, settings.options), "messages": request.items}
        if request.allowed is not None and request.caps.grammar_mask:
            return add_template_tools({**body, "tools": list(map(self._render_tool, request.allowed))}, request.tools)
        return body

    def _render_tool_choice(self, request: Request) -> JSON | str | None:
        if request.allowed is not None and not request.caps.grammar_mask:
            references = [{"type": "function", "function": {"name": tool.wire}} for tool in request.allowed]
            if request.caps.mask:
                return {"type": "allowed_tools", "allowed_tools": {"mode": request.choice, "tools": references}}
            supports_named_choice = self._quirks.named_choice or request.settings.platform in OPENAI_PLATFORMS
            if supports_named_choice and len(references) == 1:
                return references[0]
        return None if request.choice == "auto" else request.choice

    @override
    def parse(self, response: JSON) -> tuple[Reply, Receipt]:
        return parse_reply(response), self.read_receipt(response)

    @override
    def read_receipt(self, response: JSON) -> Receipt:
        return parse_receipt(response, is_cost_usd=self._quirks.cost_in_dollars)

    @override
    def read(self, items: list[JSON]) -> tuple[str, list[Message]] | None:
        return ChatTranscriptReader().read_items(items)

    @override
    def streaming(self, body: JSON) -> JSON:
        if self._quirks.streams_usage_unasked:
            return body
        return {"stream_options": {"include_usage": True}, **body}

    @override
    def assembler(self) -> Assembler:
        return ChatAssembler()


def _list_unsupported_capabilities(quirks: ChatQuirks) -> frozenset[str]:
    unsupported = set()
    if not quirks.template_tools:
        unsupported.add("grammar_mask")
    if quirks.tool_loading not in ("system", "developer") and quirks.tool_text is None:
        unsupported |= {"native", "inline"}
    if quirks.tool_loading not in ("reference", "named_reference"):
        unsupported.add("reveal")
    if quirks.tool_loading is None and quirks.tool_text is None:
        unsupported.add("deferral")
    if quirks.schemas is None:
        unsupported.add("strict")
    if not quirks.cache_control:
        unsupported.add("breakpoints")
    return frozenset(unsupported)


def _compute_conversation_key(system: str, messages: list[JSON]) -> str:
    """Return a routing key that is stable across restarts and distributes conversations across servers."""
    first_text = extract_text(messages[0].get("content")) if messages else ""
    return compute_cache_key(system, first_text)


def _render_cache_control(ttl: str) -> JSON:
    return {"type": "ephemeral", "ttl": ttl}


@functools.lru_cache(maxsize=64)
def _render_system_message(text: str, cache_ttl: str | None) -> JSON:
    """Return the system message for `text`. The result is memoized, so that the JSON encoder can reuse the history."""
    if cache_ttl is None:
        return {"role": "system", "content": text}
    return {
        "role": "system",
        "content": [{"type": "text", "text": text, "cache_control": _render_cache_control(cache_ttl)}],
    }
