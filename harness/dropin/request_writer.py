"""Serializes the upstream request. The client's history items that need no change are copied as bytes."""

from bisect import bisect_left
from collections.abc import Callable, MutableSequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import msgspec
from msgspec import Raw

from harness.dropin.endpoints import ModelEndpoint
from harness.dropin.request_parser import RawRequestBody, decode_item, split_history
from harness.dropin.request_plan import Optimization, RequestPlan
from harness.dropin.request_planner import RequestPlanner
from harness.dropin.state import Splice
from harness.model.content import JSON
from harness.providers.splicer import Splicer
from harness.providers.splicer_types import Mending


@dataclass(frozen=True, repr=False)
class UpstreamRequest:
    """A request's headers, with lower-case names, its body, and the optimizations that were applied to it."""

    headers: dict[str, str]
    body: bytes
    optimizations: tuple[str, ...] = ()


class _LazyItemList(MutableSequence[JSON]):
    """A list of history items that decodes each item on access."""

    def __init__(self, contents: list[Raw | JSON]) -> None:
        self.contents = contents

    def __len__(self) -> int:
        return len(self.contents)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [decode_item(content) for content in self.contents[index]]
        return decode_item(self.contents[index])

    def __setitem__(self, index: Any, item: Any) -> None:
        self.contents[index] = item

    def __delitem__(self, index: Any) -> None:
        del self.contents[index]

    def insert(self, index: int, value: JSON) -> None:
        self.contents.insert(index, value)


def build_optimized_request(original: UpstreamRequest, planner: RequestPlanner, plan: RequestPlan) -> UpstreamRequest:
    """Return `original` rewritten according to `plan`, or `original` itself if no optimization applies."""
    if plan.is_passthrough:
        return original
    endpoint, request, cache, system = planner.endpoint, planner.request, planner.cache, planner.system
    patch, splicer = plan.prompt.patch, endpoint.splicer
    body, headers = dict(request.fields), dict(original.headers)
    history = _edit_history(planner, plan, body)

    tools = list(patch.tools)
    for index, entry in zip(patch.hosted_indexes, request.hosted_tools, strict=True):
        tools.insert(index, entry)

    tail, is_late = cache.transient_tail, bool(request.head.late_system)
    cached_count, includes_splices = cache.get_cached_item_count(plan.move)
    kept_indexes = [index for index in request.marked_indexes if index not in cache.removed_breakpoint_indexes]
    mending = Mending(
        caps=endpoint.caps,
        head=request.head,
        items=_LazyItemList(history.build_contents()),
        tools=tools,
        offered=request.offered,
        rendered=patch.rendered,
        tool_markers=request.tool_list.breakpoints,
        item_markers=tuple(marker for index in kept_indexes for marker in request.items[index].markers),
        history_is_marked=cache.has_history_breakpoint,
        is_first_request=request.input_range.start == 0,
        opening_is_shared=plan.is_static_prefix_shared,
        goes_on=plan.expects_continuation,
        previous=history.count_items(cached_count, includes_splices=includes_splices) if cached_count else 0,
        appends=bool(patch.splices) and patch.splices[-1].index == len(request.items),
        long_cache=plan.ttl is not None,
        end=history.count_items(len(request.items) - tail.item_count, includes_splices=not any(tail)),
        transient_parts=tail.part_count,
        replaces_markers=cache.replaces_breakpoints,
        late_system=system.split.stable[0] if patch.late_system_digest else "",
        late_system_index=history.count_items(patch.late_system_index, includes_splices=False),
        moved_text=system.uncached_text if patch.late_system_digest or not is_late else "",
        uses_reminders=system.is_split and request.head.moved_text_role == "turn_scoped",
        effort=patch.top_level_effort,
    )
    optimizations = (*_list_optimizations(planner, plan), *splicer.write(body, headers, mending))
    if not optimizations:
        return original
    assert isinstance(mending.items, _LazyItemList)
    return UpstreamRequest(
        headers, msgspec.json.encode({**body, splicer.history: mending.items.contents}), optimizations
    )


@dataclass
class _EditedHistory:
    """A client's history with edits that are all addressed by the client's own item indexes."""

    contents: list[Raw | JSON | None]
    """The client's items. A deleted one is None."""
    splices: tuple[Splice, ...]
    reminders: list[tuple[int, JSON]]

    @cached_property
    def deleted_indexes(self) -> list[int]:
        """The indexes of the deleted items."""
        return [index for index, content in enumerate(self.contents) if content is None]

    def build_contents(self) -> list[Raw | JSON]:
        """Return the items to send. At one index, a reminder follows the splices."""
        insertions = [(splice.index, item) for splice in self.splices for item in splice.items] + self.reminders
        contents: list[Raw | JSON | None] = []
        start = 0
        for index, item in sorted(insertions, key=itemgetter(0)):
            contents += self.contents[start:index]
            contents.append(item)
            start = index
        contents += self.contents[start:]
        return [content for content in contents if content is not None]

    def count_items(self, end: int, *, includes_splices: bool) -> int:
        """Return the number of items to send for the client's first `end`, and optionally the splices at `end`."""
        splice_count = sum(len(splice.items) for splice in self.splices if splice.index < end + includes_splices)
        reminder_count = bisect_left(self.reminders, end, key=itemgetter(0))
        return end - bisect_left(self.deleted_indexes, end) + splice_count + reminder_count


def _edit_history(planner: RequestPlanner, plan: RequestPlan, body: JSON) -> _EditedHistory:
    """Apply `plan` to the client's history, and replace the system prompt in `body` with its stable text."""
    request, patch, splicer = planner.request, plan.prompt.patch, planner.endpoint.splicer
    contents: list[Raw | JSON | None] = list(request.contents)

    def edit_item(index: int, transform: Callable[[JSON], JSON | None]) -> None:
        if (content := contents[index]) is not None:
            contents[index] = transform(decode_item(content))

    for index in request.marked_indexes:
        if index in planner.cache.removed_breakpoint_indexes:
            edit_item(index, partial(splicer.replace_markers, is_long=False))
        elif planner.cache.extends_ttl(plan.ttl):
            edit_item(index, partial(splicer.replace_markers, is_long=True))
    for splice in patch.splices:
        if splice.notice:
            edit_item(splice.index - 1, partial(splicer.with_note, note=splice.notice))
    for index in range(patch.valid_reasoning_index):
        if request.items[index].bound:
            edit_item(index, splicer.without_reasoning)
    if planner.system.anchor_index is not None:
        edit_item(planner.system.anchor_index, partial(splicer.with_note, note=planner.system.split.moved))
    if planner.system.is_split and not request.head.late_system:
        count = request.system_item_count
        system_items = [decode_item(content) for content in request.contents[:count]]
        system_items = splicer.write_system(body, system_items, planner.system.split.stable)
        contents[:count] = [*system_items, *[None] * (count - len(system_items))]
    reminders = [(index, splicer.render_reminder(text)) for index, text in plan.reminders]
    return _EditedHistory(contents, patch.splices, reminders)


def _list_optimizations(planner: RequestPlanner, plan: RequestPlan) -> list[str]:
    request = planner.request
    patch, declared = plan.prompt.patch, plan.prompt.prompt_tools.declared
    optimizations: list[str] = []
    has_effort_splices = "effort" in patch.used_features
    has_tool_splices = len(patch.splices) > 0 and (
        not has_effort_splices or len(patch.ever_offered) > len(declared.loaded)
    )
    if has_tool_splices or request.has_client_tool_changes or declared.loaded != request.offered:
        optimizations.append(Optimization.TOOL_CHANGES)
    elif list(declared.loaded) != list(request.offered) or patch.hosted_indexes != request.tool_list.hosted_indexes:
        optimizations.append(Optimization.TOOL_ORDER)
    if declared.loader:
        optimizations.append(Optimization.LOADER_ADDED)
    if any(item.bound for item in request.items[: patch.valid_reasoning_index]):
        optimizations.append(Optimization.REASONING_DROPPED)
    if has_effort_splices:
        optimizations.append(Optimization.EFFORT_APPENDED)
    if planner.system.is_split and not request.head.late_system:
        optimizations.append(Optimization.SYSTEM_TEXT_MOVED)
    if planner.cache.extends_ttl(plan.ttl):
        optimizations.append(Optimization.TTL_EXTENDED)
    if planner.cache.replaces_breakpoints and not plan.expects_continuation:
        optimizations.append(Optimization.WRITES_REMOVED)
    return optimizations


def strip_reasoning(original: UpstreamRequest, endpoint: ModelEndpoint, body: RawRequestBody) -> UpstreamRequest:
    """Return `original` without any reasoning, after the vendor rejected it as bound to a different prompt."""
    items = [endpoint.splicer.without_reasoning(decode_item(content)) for content in split_history(endpoint, body)]
    fields = {**body.fields, endpoint.splicer.history: [item for item in items if item]}
    if body.tools is not None:
        fields["tools"] = body.tools
    return UpstreamRequest(original.headers, msgspec.json.encode(fields), (Optimization.REASONING_DROPPED,))


def add_allow_list(original: UpstreamRequest, splicer: Splicer) -> UpstreamRequest:
    """Return `original` with an allow-list that restricts tool calls to the tools that it lists."""
    body = msgspec.json.decode(original.body)
    fields = splicer.build_allow_list(body, body.get("tools") or [])
    return (
        UpstreamRequest(original.headers, msgspec.json.encode(body | fields), (Optimization.ALLOW_LIST,))
        if fields
        else original
    )
