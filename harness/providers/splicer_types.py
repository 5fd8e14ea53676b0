"""The parts of a client's request that a `Splicer` parses, and the optimized request that it writes."""

import hashlib
import json
from collections.abc import Mapping, MutableSequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from harness.model.content import JSON
from harness.model.messages import Call, Definition
from harness.planning.models.capabilities import Capabilities
from harness.providers.codec import MovedTextRole

Choice = Literal["auto", "none", "required", "named"]
"""A request's tool choice mode. "named" means that the client itself names the callable tools."""
Kind = Literal["user", "result", "reply", "system", "change"]
"""The role of a history item. A "change" item only adds or removes tools."""


@dataclass(frozen=True)
class ClientTool(Definition):
    """A function tool in a client's request.

    Attributes:
        entry: The client's JSON for the tool, without any cache breakpoint or deferral flag.
        deferred: Whether the client declared the tool as deferred.
    """

    entry: JSON = field(default_factory=dict)
    deferred: bool = field(default=False, compare=False)

    @cached_property
    def digest(self) -> str:
        """A hash of `entry` that does not depend on key order."""
        return hashlib.sha256(json.dumps(self.entry, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True, slots=True)
class Head:
    """The parsed top-level fields of a request, other than its history and tool list.

    Attributes:
        stream: Whether the client requested a streamed response.
        system: The rest of the static prefix, without cache breakpoints. The drop-in only compares it for equality.
        late_system: A system prompt that the vendor would place after the history, where it is never cached, and that
            may be moved to the start.
        choice: The tool choice mode.
        markers: The cache breakpoints in these fields.
        marks_end: Whether one of `markers` is an automatic breakpoint, which applies to the end of the history.
        needs_markers: Whether the vendor caches only requests that have a breakpoint.
        is_stored: Whether the vendor stores the history, so that a later request can continue from it by id.
        lacks: The capabilities that this request cannot use, for example because of its API version.
        moved_text_role: How `Mending.moved_text` is sent.
        merges_notices: Whether `Splicer.with_note` adds notices and moved text to the client's own items.
            Otherwise a notice before a user message is an item of its own, and `Splicer.write` adds the moved text.
        effort: The reasoning effort, if the request sets one.
    """

    stream: bool = False
    system: object = None
    late_system: str = ""
    choice: Choice = "auto"
    markers: tuple[JSON, ...] = ()
    marks_end: bool = False
    needs_markers: bool = False
    is_stored: bool = False
    lacks: tuple[str, ...] = ()
    moved_text_role: MovedTextRole = ""
    merges_notices: bool = False
    effort: str | None = None


@dataclass(frozen=True, slots=True)
class Item:
    """One parsed item of a client's history.

    Attributes:
        kind: The item's role.
        identity: A canonical form of the item without cache breakpoints and tool changes, for equality comparison.
        calls: The id and name of each tool call in the item.
        signature: The vendor's signature or id for the item's reasoning, or "" if it has none.
        bound: Whether the item has reasoning that the vendor may reject after a prefix rewrite.
        markers: The cache breakpoints in the item.
        changes: The client's own tool changes, as pairs of a tool name and a new definition, True to add a declared
            tool, or False to remove one.
        takes_call: Whether `changes` is the result of a synthetic tool call in the preceding item.
        part_count: The number of content blocks in the item.
        lacks: The capabilities that a request with this item cannot use.
    """

    kind: Kind
    identity: Any = None
    calls: tuple[Call, ...] = ()
    signature: str = ""
    bound: bool = False
    markers: tuple[JSON, ...] = ()
    changes: tuple[tuple[str, ClientTool | bool], ...] = ()
    takes_call: bool = False
    part_count: int = 1
    lacks: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Mending:
    """An optimized request with its tool changes inserted, for `Splicer.write` to serialize.

    Attributes:
        caps: The capabilities in effect.
        head: The parsed top-level fields of the client's request.
        items: The history to send. Elements may be replaced with modified copies, but must not be modified in place.
        tools: The tool list to send.
        offered: The function tools that the client lists, keyed by name.
        rendered: The result of `Codec.request` for these tools and changes, which supplies the tool choice and headers.
        tool_markers: The cache breakpoints in the client's tool list.
        item_markers: The cache breakpoints in the client's history.
        history_is_marked: Whether the client's breakpoints track the end of the history, so that none need be added.
        is_first_request: Whether the history contains no reply.
        opening_is_shared: Whether another request is likely to read the tools and system prompt from the cache.
        goes_on: Whether a later request is likely to read this entire prompt from the cache.
        previous: The number of leading `items` in the previous request, or 0 if that is not expected to be cached.
        appends: Whether the history ends with a newly inserted tool change.
        long_cache: Whether to request the long cache TTL.
        end: The number of leading `items` that the next request is expected to repeat.
        transient_parts: The number of blocks at the end of `items[end - 1]` that it is not expected to repeat.
        replaces_markers: Whether the client's automatic or implicit breakpoint would write an entry that is never read.
        late_system: The part of `head.late_system` to insert into the history, where it is cached.
        late_system_index: The index in `items` at which to insert `late_system`.
        moved_text: The varying system text, to send after the last cache breakpoint.
        uses_reminders: Whether the conversation has, or may get, a result of `Splicer.render_reminder`.
        effort: The top-level reasoning effort to send. If it differs from `head.effort`, an item sets the latter.
    """

    caps: Capabilities
    head: Head
    items: MutableSequence[JSON]
    tools: list[JSON]
    offered: Mapping[str, ClientTool]
    rendered: JSON
    tool_markers: tuple[JSON, ...]
    item_markers: tuple[JSON, ...]
    history_is_marked: bool
    is_first_request: bool
    opening_is_shared: bool
    goes_on: bool
    previous: int
    appends: bool
    long_cache: bool
    end: int
    transient_parts: int
    replaces_markers: bool
    late_system: str
    late_system_index: int
    moved_text: str
    uses_reminders: bool
    effort: str | None
