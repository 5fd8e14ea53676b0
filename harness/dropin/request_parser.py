"""Parses a client's request. The history is split into items and hashed, and only the new items are decoded."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Raw

from harness.dropin.caching import SynchronizedLRUCache, hash_json
from harness.dropin.endpoints import ModelEndpoint
from harness.model.content import JSON
from harness.model.messages import Input
from harness.providers.splicer import Splicer, Unfamiliar
from harness.providers.splicer_types import ClientTool, Head, Item

MAX_PARSE_CACHE_BYTES = 16 * 2**20
ITEM_BATCH_SIZES = (64, 8, 1)
"""The numbers of parsed history items in a cache entry. One hash for a batch is faster than one for each item."""
_BYTES_PER_ITEM = 400
_DECODED_SIZE_FACTOR = 6
"""The approximate ratio of the memory size of decoded JSON to its encoded size."""
_TOP_LEVEL_DECODER = msgspec.json.Decoder(dict[str, list[Raw] | JSON | str | int | float | bool | None])


@dataclass(frozen=True)
class RawRequestBody:
    """A request body in which the history items and the tool entries are still encoded."""

    fields: JSON
    history: Any
    tools: list[Raw] | None

    @classmethod
    def from_bytes(cls, data: bytes, splicer: Splicer) -> "RawRequestBody":
        """Decode the top level of `data`, and separate the history and the tools from the other fields."""
        fields: JSON = _TOP_LEVEL_DECODER.decode(data)
        history, tools = fields.pop(splicer.history, None), fields.pop("tools", None)
        if not isinstance(tools, list | None):
            raise Unfamiliar("the tools are not a list")
        for name, value in fields.items():
            if isinstance(value, list):
                fields[name] = [msgspec.json.decode(member) for member in value]
        return cls(fields, history, tools)


@dataclass(frozen=True)
class ClientToolList:
    """A client's tool list. A hosted tool's entry may contain a credential, so only its index is cached."""

    loaded: dict[str, ClientTool]
    deferred: dict[str, ClientTool]
    hosted_indexes: tuple[int, ...]
    breakpoints: tuple[JSON, ...]
    digest: str

    @cached_property
    def unordered_digest(self) -> str:
        """A hash of the loaded tools that does not depend on their order."""
        return _hash_tools(self.loaded)


@dataclass(frozen=True)
class ParsedRequest:
    """A client's request. Its own tool change items are removed from the history and applied to `offered`."""

    fields: JSON
    head: Head
    tool_list: ClientToolList
    hosted_tools: list[JSON]
    offered: dict[str, ClientTool]
    contents: list[Raw | JSON]
    """The history items to send, encoded or decoded."""
    items: list[Item]
    """The classification of each element of `contents`, with `identity` and `signature` hashed."""
    history_breakpoints: tuple[JSON, ...]
    """The client's cache breakpoints in the history."""
    list_versions: tuple[str, ...]
    """The hash of the client's tool list, followed by one hash after each of its tool change items."""
    system_texts: tuple[str, ...] = ()
    """The text of each block of the system prompt, if parts of it can be moved."""
    previous_id: str = ""
    """The id of the stored response that the request continues. If it is set, `items` has only the new input."""

    @property
    def has_client_tool_changes(self) -> bool:
        """Whether the client sent tool change items or deferred tools."""
        return len(self.list_versions) > 1 or bool(self.tool_list.deferred)

    @cached_property
    def breakpoint_index(self) -> int:
        """The number of history items that the unmodified request would cache."""
        if self.head.marks_end or not self.head.needs_markers:
            return len(self.items)
        return self.marked_indexes[-1] + 1 if self.marked_indexes else 0

    @cached_property
    def system_item_count(self) -> int:
        """The number of system messages at the start of the history."""
        if self.previous_id:
            return 0
        return next((index for index, item in enumerate(self.items) if item.kind != "system"), len(self.items))

    @cached_property
    def system_digest(self) -> str:
        """A hash of the system prompt, including the system messages at the start of the history."""
        return hash_json([self.head.system, [item.identity for item in self.items[: self.system_item_count]]])

    @cached_property
    def system_text_digest(self) -> str:
        """A hash of the system prompt, including a late one."""
        return hash_json([self.system_digest, self.head.late_system])

    @cached_property
    def prefix_versions(self) -> tuple[str, ...]:
        """For each of `list_versions`, a short hash that also covers the system prompt and the effort."""
        return tuple(hash_json([version, self.system_digest, self.head.effort])[:12] for version in self.list_versions)

    @cached_property
    def unusable_features(self) -> tuple[str, ...]:
        """The capabilities that the top-level fields or the history rule out."""
        return tuple(set(self.head.lacks).union(*filter(None, map(attrgetter("lacks"), self.items))))

    @cached_property
    def marked_indexes(self) -> list[int]:
        """The indexes of the history items that have a breakpoint."""
        return [index for index, item in enumerate(self.items) if item.markers] if self.history_breakpoints else []

    @cached_property
    def first_user_index(self) -> int:
        """The index of the first of the user messages that end the newest input, or the end of that input."""
        index = self.input_range.stop
        while index > self.input_range.start and self.items[index - 1].kind == "user":
            index -= 1
        return index

    @cached_property
    def input_range(self) -> range:
        """The indexes of the tool results and user messages after the last reply."""
        end = len(self.items)
        while end and self.items[end - 1].kind == "system":
            end -= 1
        start = end
        while start and self.items[start - 1].kind != "reply":
            start -= 1
        return range(start, end)

    @cached_property
    def mid_loop(self) -> bool:
        """Whether the newest input contains a tool result."""
        return any(self.items[index].kind == "result" for index in self.input_range)

    @cached_property
    def offered_digest(self) -> str:
        """A hash of the offered tools that does not depend on their order."""
        return self.tool_list.unordered_digest if self.offered is self.tool_list.loaded else _hash_tools(self.offered)

    @property
    def all_breakpoints(self) -> tuple[JSON, ...]:
        """The client's cache breakpoints in the tool list, the top-level fields and the history."""
        return (*self.tool_list.breakpoints, *self.head.markers, *self.history_breakpoints)

    @property
    def is_cacheable(self) -> bool:
        """Whether the vendor would cache the unmodified request."""
        return not self.head.needs_markers or bool(self.all_breakpoints)


class ClientRequestParser:
    """Parses requests, and caches tool lists and history items so that only new content is decoded."""

    def __init__(self) -> None:
        self._tool_list_cache: SynchronizedLRUCache[ClientToolList] = SynchronizedLRUCache(MAX_PARSE_CACHE_BYTES)
        self._tool_cache: SynchronizedLRUCache[ClientTool] = SynchronizedLRUCache(MAX_PARSE_CACHE_BYTES)
        self._batch_cache: SynchronizedLRUCache[list[Item]] = SynchronizedLRUCache(2 * MAX_PARSE_CACHE_BYTES)

    def parse_request(self, endpoint: ModelEndpoint, path: str, body: RawRequestBody) -> ParsedRequest:
        """Parse `body`, which was sent to `path` on `endpoint`. Raise `Unfamiliar` if it cannot be optimized."""
        splicer = endpoint.splicer
        head = splicer.read_head(path, body.fields, endpoint.caps)
        tool_list = self._get_tool_list(splicer, body.tools)
        hosted_tools: list[Any] = []
        if tool_list.hosted_indexes:
            entries = _decode_tool_entries(splicer, body.tools)
            hosted_tools = [splicer.read_tool(entries[index]) for index in tool_list.hosted_indexes]

        contents = split_history(endpoint, body)
        items = self._parse_items(splicer, contents)
        breakpoints, versions = _collect_breakpoints(items), (tool_list.digest,)
        request = ParsedRequest(
            body.fields, head, tool_list, hosted_tools, tool_list.loaded, list(contents), items, breakpoints, versions
        )
        if previous_id := body.fields.get(splicer.previous_id_field or ""):
            if any(item.changes for item in items):
                raise Unfamiliar("the client adds tools to a history that the vendor stores")
            head = replace(head, is_stored=True, late_system="", moved_text_role="")
            request = replace(request, head=head, previous_id=str(previous_id))
        elif head.late_system:
            request = replace(request, system_texts=(head.late_system,))
        elif head.moved_text_role:
            system_items = [decode_item(content) for content in contents[: request.system_item_count]]
            request = replace(request, system_texts=splicer.read_system(body.fields, system_items))
        if not (tool_list.deferred or any(map(attrgetter("changes"), items))):
            return request
        if not (endpoint.caps.native or endpoint.caps.reveal):
            raise Unfamiliar("the client adds tools in a way that is not known to work here")
        return _apply_client_tool_changes(request, splicer)

    def _get_tool_list(self, splicer: Splicer, tools: list[Raw] | None) -> ClientToolList:
        text = b",".join(tools or ())
        key = (splicer, hashlib.sha256(text).digest())
        tool_list = self._tool_list_cache.get(key)
        if tool_list is None:
            tool_list = _parse_tool_list(splicer, _decode_tool_entries(splicer, tools), self._tool_cache)
            self._tool_list_cache.put(key, tool_list, _BYTES_PER_ITEM + _DECODED_SIZE_FACTOR * len(text))
        return tool_list

    def _parse_items(self, splicer: Splicer, contents: list[Raw], level: int = 0) -> list[Item]:
        """Parse `contents` in batches of `ITEM_BATCH_SIZES[level]`, and uncached or remaining items in smaller ones."""
        if level == len(ITEM_BATCH_SIZES):
            return [parse_item(splicer, content) for content in contents]
        items, size = [], ITEM_BATCH_SIZES[level]
        batched_count = len(contents) - len(contents) % size
        for start in range(0, batched_count, size):
            batch = contents[start : start + size]
            key = (splicer, hashlib.sha256(b",".join(batch)).digest())
            parsed_items = self._batch_cache.get(key)
            if parsed_items is None:
                parsed_items = self._parse_items(splicer, batch, level + 1)
                definition_bytes = sum(
                    len(content) for content, item in zip(batch, parsed_items, strict=True) if item.changes
                )
                self._batch_cache.put(
                    key, parsed_items, size * _BYTES_PER_ITEM + _DECODED_SIZE_FACTOR * definition_bytes
                )
            items += parsed_items
        return items + self._parse_items(splicer, contents[batched_count:], level + 1)


def split_history(endpoint: ModelEndpoint, body: RawRequestBody) -> list[Raw]:
    """Return the encoded history items of `body`. A history that is a string becomes one user message."""
    history = body.history
    if isinstance(history, str):
        return [Raw(msgspec.json.encode(item)) for item in endpoint.codec.render_input(Input(content=(history,)))]
    if not (history and isinstance(history, list)):
        raise Unfamiliar("the request has no list of messages")
    return history


def decode_item(content: Raw | JSON) -> JSON:
    """Return `content` as a JSON object, decoding it if necessary."""
    return msgspec.json.decode(content, type=JSON) if isinstance(content, Raw) else content


def parse_item(splicer: Splicer, content: Raw | JSON) -> Item:
    """Classify `content` with `splicer`, and replace its identity and signature with hashes."""
    item = splicer.read_item(decode_item(content))
    return replace(item, identity=hash_json(item.identity), signature=item.signature and hash_json(item.signature))


def _hash_tools(tools: dict[str, ClientTool]) -> str:
    return hash_json(sorted(tool.digest for tool in tools.values()))


def _collect_breakpoints(items: list[Item]) -> tuple[JSON, ...]:
    return tuple(marker for item in items if item.markers for marker in item.markers)


def _decode_tool_entries(splicer: Splicer, tools: list[Raw] | None) -> list[JSON]:
    return splicer.entries([decode_item(tool) for tool in tools or ()])


def _parse_tool_list(
    splicer: Splicer, entries: list[JSON], tool_cache: SynchronizedLRUCache[ClientTool]
) -> ClientToolList:
    loaded: dict[str, ClientTool] = {}
    deferred: dict[str, ClientTool] = {}
    hosted_indexes = []
    for index, entry in enumerate(entries):
        tool = splicer.read_tool(entry)
        if not isinstance(tool, ClientTool):
            hosted_indexes.append(index)
        elif tool.name in loaded or tool.name in deferred or tool.name.startswith("harness_"):
            raise Unfamiliar(f"the name {tool.name!r} is taken")
        elif tool.deferred:
            deferred[tool.name] = _intern_tool(tool, tool_cache)
        else:
            loaded[tool.name] = _intern_tool(tool, tool_cache)
    breakpoints = tuple(marker for entry in entries for marker in splicer.markers(entry))
    return ClientToolList(
        loaded, deferred, tuple(hosted_indexes), breakpoints, hash_json([tool.digest for tool in loaded.values()])
    )


def _intern_tool(tool: ClientTool, tool_cache: SynchronizedLRUCache[ClientTool]) -> ClientTool:
    """Return the cached object that equals `tool`, so that tool lists can be compared by identity."""
    if cached_tool := tool_cache.get(tool.digest):
        return cached_tool
    tool_cache.put(tool.digest, tool, _BYTES_PER_ITEM + _DECODED_SIZE_FACTOR * tool.size)
    return tool


def _apply_client_tool_changes(request: ParsedRequest, splicer: Splicer) -> ParsedRequest:
    """Remove the client's tool change items from the history, and apply them to the offered tools.

    Some frameworks add a tool with the vendor's native item, and delete that item to remove the tool, which invalidates
    the cache. The planner emits equivalent items that stay in the history.
    """
    known = {**request.tool_list.loaded, **request.tool_list.deferred}
    offered = dict(request.tool_list.loaded)
    contents: list[Raw | JSON] = []
    items: list[Item] = []
    versions = list(request.list_versions)
    for content, item in zip(request.contents, request.items, strict=True):
        for name, change in item.changes:
            if isinstance(change, ClientTool):
                known[name] = change
            if change is False:
                offered.pop(name, None)
            else:
                if name not in known:
                    raise Unfamiliar("the history adds a tool that has no definition")
                offered[name] = known[name]
        if not item.changes and item.kind != "change":
            contents.append(content)
            items.append(item)
            continue

        versions.append(hash_json([versions[-1], len(items), [name for name, _ in item.changes]]))
        breakpoints = item.markers
        if item.takes_call:
            synthetic_call = items.pop()
            contents.pop()
            if len(synthetic_call.calls) != 1 or synthetic_call.calls[0].name in known:
                raise Unfamiliar("the model searches for tools itself")
            breakpoints = (*synthetic_call.markers, *breakpoints)
        kept_breakpoints: tuple[JSON, ...] = ()
        if item.kind != "change":
            remainder = splicer.without_changes(decode_item(content))
            kept_breakpoints = splicer.read_item(remainder).markers
            contents.append(remainder)
            items.append(replace(item, markers=kept_breakpoints))
        # A breakpoint on a removed block moves to the preceding block.
        if contents and len(breakpoints) > len(kept_breakpoints):
            contents[-1] = marked = splicer.with_marker(decode_item(contents[-1]), breakpoints[-1])
            items[-1] = replace(items[-1], markers=splicer.read_item(marked).markers)
    return replace(
        request,
        offered=offered,
        contents=contents,
        items=items,
        history_breakpoints=_collect_breakpoints(items),
        list_versions=tuple(versions),
    )
