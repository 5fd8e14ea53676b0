"""The drop-in's state: hashes, counters, tool definitions, notices and moved system text."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgspec

from harness.dropin.caching import SynchronizedLRUCache, hash_json
from harness.dropin.shared_values import SharedValues
from harness.model.content import JSON
from harness.model.messages import Definition
from harness.planning.layout import PrefixLayout
from harness.planning.pricing.cost_model import CacheState
from harness.planning.prompt_tools import DeclaredTools, PromptToolState
from harness.planning.system_prompt import SystemLayout, SystemOutline, build_outline
from harness.providers.splicer import Splicer
from harness.providers.splicer_types import ClientTool

if TYPE_CHECKING:
    from harness.stores.store import Store

Record = TypeVar("Record")

MAX_MEMORY_BYTES = 32 * 2**20
"""The size limit of each of the two in-memory caches: one for prompts, and one for the other records."""
MAX_STORE_BYTES = 256 * 2**20
STORE_TTL_SECONDS = 86_400
STORE_NAMESPACE = "dropin4"
"""Increment the number when the schema of a record changes, so that releases never read each other's records."""
SPLICE_OVERHEAD_TOKENS = 30
"""The typical size of a notice, or of a tool change item without its definitions."""
DEFERRAL_PREAMBLE_TOKENS = 93
"""The approximate size of the text that a vendor adds to a prompt with a deferred or an added tool."""
_RENEWAL_INTERVAL_SECONDS = 3600
_RECORD_OVERHEAD_BYTES = 200


@dataclass(frozen=True, slots=True)
class Splice:
    """The `items` to insert before the client's item at `index`, and a `notice` to add to the preceding item."""

    index: int
    items: tuple[JSON, ...] = ()
    notice: str = ""


@dataclass(frozen=True)
class RequestPatch:
    """The changes that turn a client's request into an extension of the cached prompt."""

    tools: tuple[JSON, ...] = ()
    hosted_indexes: tuple[int, ...] = ()
    hosted_digest: str = ""
    """A hash of the hosted tools."""
    splices: tuple[Splice, ...] = ()
    used_features: frozenset[str] = frozenset()
    rendered: JSON = field(default_factory=dict)
    """The codec's request without tools or history, which supplies the tool choice and the headers."""
    valid_reasoning_index: int = 0
    """The client's items before this index are sent without their reasoning."""
    late_system_digest: str = ""
    """A hash of the part of the late system prompt that is inserted into the history, if there is one."""
    late_system_index: int = 0
    """The index of the client's item before which that part is inserted."""
    top_level_effort: str | None = None
    effort: str | None = None
    """The effort in effect at the end of the history. It differs from `top_level_effort` if a splice changes it."""
    ever_offered: frozenset[str] = frozenset()
    has_returning_tools: bool = False
    """Whether any tool has been removed and then offered again."""


@dataclass(frozen=True)
class PromptSnapshot:
    """A conversation's prompt between two tool changes, excluding the client's messages."""

    prompt_tools: PromptToolState = field(default_factory=PromptToolState)
    layout: PrefixLayout = field(default_factory=PrefixLayout)
    patch: RequestPatch = field(default_factory=RequestPatch)

    @cached_property
    def text(self) -> str:
        """The snapshot serialized as JSON."""
        return msgspec.json.encode(StoredPrompt.from_prompt(self)).decode()

    @cached_property
    def key(self) -> str:
        """The hash of `text`, under which the snapshot is stored."""
        return hash_json(self.text)

    def estimate_overhead_tokens(self, bytes_per_token: float) -> int:
        """Estimate the tokens of unused definitions, splices and vendor preambles, which the client's request lacks."""
        preamble_tokens = (
            DEFERRAL_PREAMBLE_TOKENS if self.layout.deferred_tools or "added" in self.patch.used_features else 0
        )
        unused_tokens = round(self.prompt_tools.unused_bytes / bytes_per_token)
        return unused_tokens + preamble_tokens + SPLICE_OVERHEAD_TOKENS * len(self.patch.splices)


class ToolListUse(NamedTuple):
    """The tokens that an unmodified request would have cached, its time, and its number in its conversation."""

    tokens: int
    time: float
    request_number: int


class TransientTail(NamedTuple):
    """The last `item_count` items of a history, and the last `part_count` content blocks of the item before them."""

    item_count: int = 0
    part_count: int = 0


class ClientHabits(msgspec.Struct, frozen=True, omit_defaults=True):
    """How the client has changed the requests of one conversation."""

    layout: SystemLayout = SystemLayout()
    has_system_changed: bool = False
    stable_system_request_count: int = 0
    """The number of requests since the stable system text last changed."""
    moved_text_cost: float = 0
    """The cost of sending the moved text uncached since it last changed, in uncached input tokens."""
    anchor_index: int | None = None
    """The value of `SystemPlan.anchor_index` in the latest request."""
    transient_tails: dict[str, TransientTail] = {}
    """What the client last removed from the end of a request that was in a tool loop, and of one that began a turn."""
    has_harmless_edits: bool = False
    """Whether the vendor read a whole cache entry after the client changed its history."""
    request_count: int = 0
    invalidation_streak: int = 0
    """The number of consecutive requests, up to the latest, whose changes invalidated the cached history."""
    recurrence_rates: tuple[float | None, float | None] = (1, None)
    """The decayed rates at which a request was extended by the next, if it kept the cache and if it invalidated it."""


class HistoryRecord(msgspec.Struct, frozen=True, array_like=True):
    """The hash of the first `base_count` items of a history, and the hash and block count of each later item."""

    base_count: int = 0
    base_digest: str = ""
    tail: tuple[tuple[str, int], ...] = ()


class StepRecord(msgspec.Struct, omit_defaults=True):
    """The record of one successful request, stored under the hash of its history."""

    prompt_key: str = ""
    """The key of the request's prompt snapshot. It is empty if the request was sent unmodified."""
    offered_digest: str = ""
    has_unchanged_tools: bool = False
    """Whether the previous request had the same tools."""
    call_id: str = ""
    """The id of the reply's first call."""
    signature: str = ""
    """A hash of the reply's first signature."""
    response_id: str = ""
    """The id of the response, if the vendor stores it."""
    is_verified: bool = False
    """Whether the history had a call id or signature that the drop-in saw in a response to this conversation."""
    is_ambiguous: bool = False
    """Whether a different request was stored under the same key."""
    is_optimization_disabled: bool = False
    """Whether a rewritten request was rejected for an unknown reason, so that later ones are sent unmodified."""
    cache: CacheState = msgspec.field(default_factory=CacheState)
    was_cached: bool = False
    history_was_cached: bool = False
    """Whether the request had a breakpoint at the end of its history, or needed none."""
    cached_tokens: int = 0
    """The tokens that the vendor read from the cache or wrote to it."""
    missed_cache: bool = False
    """Whether the request extended a cached one but did not read it. It stays set while rewriting is suspended."""
    withheld_tokens: int = 0
    """The tokens that would have been written to the cache if rewriting were not suspended."""
    breakpoint_index: int = 0
    """The number of history items that the unmodified request would have cached."""
    was_within_ttl: bool = False
    """Whether the request was sent within the cache TTL of the previous one."""
    cumulative_unused_bytes: float = 0
    violation_count: int = 0
    reasoning_reply_count: int = 0
    notice_was_ignored: bool = False
    history: HistoryRecord = HistoryRecord()
    was_mid_loop: bool = False
    transient_tail: TransientTail = TransientTail()
    """The end of the history that was expected to be transient."""
    marked_items: list[str] = []
    """The hashes of the items on which the client set a breakpoint."""
    system_text_digest: str = ""
    """A hash of the client's whole system prompt, which is also the key of its outline."""
    stable_system_digest: str = ""
    prefix_digest: str = ""
    """A hash of the system text that preceded the history."""
    leading_late_digest: str = ""
    """The value of `RequestPatch.late_system_digest`, if that text was the first item."""
    reminder_keys: list[str] = []
    """The keys of the pages of turn-scoped messages that the request had."""
    habits: ClientHabits = ClientHabits()
    tool_list_uses: dict[str, ToolListUse] = {}
    """The latest request with each of the client's tool lists, oldest first. It is used to estimate the saving."""


class StaticPrefixRecord(msgspec.Struct):
    """The last use of one combination of system prompt and tool set, and the order in which its tools were sent."""

    time: float
    tool_order: list[str]
    is_cached: bool = False
    """Whether the drop-in has written a cache entry that ends after the tools and the system prompt."""


class FlagRecord(msgspec.Struct):
    """An empty record that represents a true flag by its presence."""


class _CachedPrompt(NamedTuple):
    prompt: PromptSnapshot
    save_time: float | None
    """The monotonic time at which this process last saved the prompt, or None if it has not."""


class OptimizerState:
    """A key-value store of records, in memory and, if `store` is given, also in a database that processes share."""

    def __init__(self, store: "Store | None") -> None:
        self._shared = None
        if store:
            self._shared = SharedValues(
                store.values(STORE_NAMESPACE, seconds=STORE_TTL_SECONDS, max_bytes=MAX_STORE_BYTES)
            )
        self._records: SynchronizedLRUCache[str] = SynchronizedLRUCache(MAX_MEMORY_BYTES)
        self._prompts: SynchronizedLRUCache[_CachedPrompt] = SynchronizedLRUCache(MAX_MEMORY_BYTES)

    def get_records(
        self, keys: Iterable[str], record_type: type[Record], *, is_immutable: bool = False
    ) -> dict[str, Record]:
        """Return the records of `keys` that exist. Unless `is_immutable`, the store takes precedence over memory."""
        keys = list(keys)
        texts = {key: text for key in keys if (text := self._records.get(key))}
        if self._shared and (shared_keys := [key for key in keys if not (is_immutable and key in texts)]):
            texts |= self._shared.get_values(shared_keys)
        return {key: msgspec.json.decode(text, type=record_type) for key, text in texts.items()}

    def put_record(self, key: str, record: msgspec.Struct | SystemOutline) -> None:
        """Write `record` under `key`, to memory and to the store."""
        text = msgspec.json.encode(record).decode()
        self._records.put(key, text, len(text) + _RECORD_OVERHEAD_BYTES)
        if self._shared:
            self._shared.put_value(key, text)

    def get_outline(self, key: str) -> SystemOutline | None:
        """Return the outline of the system prompt whose hash is `key`, or None if it was evicted."""
        return self.get_records([key], SystemOutline, is_immutable=True).get(key)

    def put_outline(self, key: str, texts: tuple[str, ...]) -> None:
        """Save the outline of the system prompt `texts` under its hash `key`, unless it is in memory."""
        if self._records.get(key) is None:
            self.put_record(key, build_outline(texts))

    def get_prompt(self, key: str, splicer: Splicer) -> PromptSnapshot | None:
        """Return the snapshot with `key`, parsing its tools with `splicer`, or None if it was evicted."""
        if cached := self._prompts.get(key):
            return cached.prompt
        text = self._shared.get_values([key]).get(key) if self._shared else None
        if text is None:
            return None
        prompt = msgspec.json.decode(text, type=StoredPrompt).to_prompt(splicer)
        self._prompts.put(key, _CachedPrompt(prompt, None), len(text))
        return prompt

    def put_prompt(self, prompt: PromptSnapshot) -> None:
        """Save `prompt`. A snapshot is immutable, so it is written again only to extend its TTL."""
        cached, now = self._prompts.get(prompt.key), time.monotonic()
        if cached and cached.save_time is not None and now - cached.save_time < _RENEWAL_INTERVAL_SECONDS:
            return
        is_saved = self._shared is None or self._shared.put_value(prompt.key, prompt.text)
        self._prompts.put(prompt.key, _CachedPrompt(prompt, now if is_saved else None), len(prompt.text))


class StoredPrompt(msgspec.Struct):
    """The serialized form of a `PromptSnapshot`. Each tool is in `entries` once, and `groups` has indexes into it."""

    entries: list[JSON]
    groups: list[list[int]]
    loader: bool
    masked: bool
    size_bytes: int
    reoffered: frozenset[str]
    announced_unavailable: frozenset[str]
    layout: PrefixLayout
    patch: RequestPatch

    @classmethod
    def from_prompt(cls, prompt: PromptSnapshot) -> "StoredPrompt":
        """Convert `prompt` to its serialized form."""
        prompt_tools = prompt.prompt_tools
        groups: list[Mapping[str, Any]] = [
            prompt_tools.declared.loaded,
            prompt_tools.declared.deferred,
            prompt_tools.visible,
            prompt_tools.callable,
            prompt_tools.offered,
        ]
        entries = {tool.digest: tool.entry for group in groups for tool in group.values()}
        indexes = {key: index for index, key in enumerate(entries)}
        return cls(
            entries=list(entries.values()),
            groups=[[indexes[tool.digest] for tool in group.values()] for group in groups],
            loader=prompt_tools.declared.loader,
            masked=prompt_tools.masked,
            size_bytes=prompt_tools.size_bytes,
            reoffered=prompt_tools.reoffered,
            announced_unavailable=prompt_tools.announced_unavailable,
            layout=prompt.layout,
            patch=prompt.patch,
        )

    def to_prompt(self, splicer: Splicer) -> PromptSnapshot:
        """Rebuild the snapshot, parsing its tool entries with `splicer`."""
        tools = [tool for tool in map(splicer.read_tool, self.entries) if isinstance(tool, ClientTool)]
        groups: list[dict[str, Definition]] = [
            {tools[index].name: tools[index] for index in group} for group in self.groups
        ]
        loaded, deferred, visible, callable_tools, offered = groups
        declared = DeclaredTools(loaded, deferred, self.loader)
        prompt_tools = PromptToolState(
            declared,
            visible,
            callable_tools,
            offered,
            self.masked,
            self.size_bytes,
            self.reoffered,
            self.announced_unavailable,
        )
        return PromptSnapshot(prompt_tools, self.layout, self.patch)
