"""The prompt cache of each vendor.

A cache entry is keyed by the hash of a prefix's blocks. Within one request, a prefix is identified by `end`, the index
of its last block.
"""

from __future__ import annotations

from array import array
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from .models import ModelRules
from .prompt import Prompt, compute_digest

MAX_LOOKBACK_POSITIONS = 20
GEMINI_UNCACHED_TAIL_TOKENS = 2050
LONG_TTL_SECONDS = (3600, 43200)
MAX_FINGERPRINTS = 2048
MIN_ENTRIES_FOR_EVICTION = 100_000


@dataclass
class SimulatedUsage:
    """The token counts that the simulator billed for one request. The first four are disjoint.

    Attributes:
        input: Input tokens that were neither read from the cache nor written to it.
        cache_read: Input tokens read from the cache.
        cache_write: Input tokens written to the cache.
        output: Output tokens.
        long_write: The part of `cache_write` that has a long TTL.
        thinking: The part of `output` that is reasoning.
    """

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    long_write: int = 0
    thinking: int = 0


@dataclass
class RequestCachePolicy:
    """The request-level cache options. Explicit breakpoints are in `PromptBlock.ttl`.

    Attributes:
        ttl: The default TTL of new entries, in seconds.
        allows_writes: Whether the request creates entries.
        has_implicit_breakpoint: Whether GPT places one breakpoint automatically.
        instructions_end: On GPT, the index of the last block of the leading system and developer messages.
        merges_tool_blocks: On Claude, whether consecutive calls, or consecutive results, are one lookback position.
    """

    ttl: int = 300
    allows_writes: bool = True
    has_implicit_breakpoint: bool = True
    instructions_end: int | None = None
    merges_tool_blocks: bool = True


class PrefixMismatch(NamedTuple):
    """The first block at which a request differs from an earlier one.

    Attributes:
        path: The block's path in the later request.
        kinds: The block's kind in the earlier request and in the later one.
        missed_tokens: The cacheable tokens of the earlier request from that block on.
    """

    path: str
    kinds: tuple[str, str]
    missed_tokens: int


class RequestFingerprint(NamedTuple):
    """A summary of a request's cacheable prefix, stored for cache miss diagnostics."""

    prefix_hashes: array[int]
    kinds: list[str]
    tokens: int
    beta_header: str


class SimulatedCacheEntry(NamedTuple):
    """The expiry time and the TTL of a cached prefix, in seconds."""

    expires_at: float
    ttl: float


class SimulatedCache:
    """The cache of one endpoint.

    Attributes:
        entries: The entries, keyed by prefix hash.
        fingerprints: The fingerprints of recent requests, keyed by response id.
        random: The seeded generator that decides best-effort cache hits.
    """

    def __init__(self, seed: int) -> None:
        self.entries: dict[int, SimulatedCacheEntry] = {}
        self.fingerprints: OrderedDict[str, RequestFingerprint] = OrderedDict()
        self.random = Random(seed)
        self._eviction_threshold = MIN_ENTRIES_FOR_EVICTION

    def evict_expired(self, now: float) -> None:
        """Delete the entries that have expired at time `now`, if the entry count exceeds the eviction threshold."""
        if len(self.entries) > self._eviction_threshold:
            self.entries = {key: entry for key, entry in self.entries.items() if now < entry.expires_at}
            self._eviction_threshold = max(MIN_ENTRIES_FOR_EVICTION, 2 * len(self.entries))


class SimulatedCacheLookup:
    """The cache reads and writes of one request. Requests with different values of `salt` share no entries.

    Attributes:
        prefix_hashes: For each block, the hash of the prefix that ends with it.
    """

    def __init__(
        self,
        cache: SimulatedCache,
        prompt: Prompt,
        model: ModelRules,
        policy: RequestCachePolicy,
        now: float,
        salt: object,
        hit_rate: float,
    ) -> None:
        self._cache = cache
        self._prompt = prompt
        self._model = model
        self._policy = policy
        self._now = now
        self._hit_rate = hit_rate
        self._prefix_tokens = prompt.cumulative_tokens
        self._breakpoint_ttls = {end: block.ttl for end, block in enumerate(prompt.blocks) if block.ttl}
        self.prefix_hashes: list[int] = []
        prefix_hash = compute_digest(salt)
        for block in prompt.blocks:
            prefix_hash = hash((prefix_hash, block.key))
            self.prefix_hashes.append(prefix_hash)

    def compute_usage(self) -> SimulatedUsage:
        """Apply the model's cache rule, which updates the cache, and return the input token counts."""
        rules = {
            "markers": self._apply_markers_rule,
            "breakpoints": self._apply_breakpoints_rule,
            "interval": self._apply_interval_rule,
            "blocks": self._apply_blocks_rule,
            "tail": self._apply_tail_rule,
        }
        usage = rules[self._model.cache_rule]()
        usage.input = self._prompt.tokens - usage.cache_read - usage.cache_write
        return usage

    # Entries

    def _get_entry_ttl(self, end: int) -> float:
        """Return the TTL of the entry for prefix `end`, or 0 if it is absent or expired."""
        entry = self._cache.entries.get(self.prefix_hashes[end])
        return entry.ttl if entry and self._now < entry.expires_at else 0

    def _find_first_hit(self, ends: Iterable[int]) -> int | None:
        return next((end for end in ends if self._get_entry_ttl(end)), None)

    def _store_entry(self, end: int, ttl: float) -> None:
        self._cache.entries[self.prefix_hashes[end]] = SimulatedCacheEntry(self._now + ttl, ttl)

    def _sample_hit(self) -> bool:
        """Return True with probability `hit_rate`, to model a best-effort cache."""
        return self._cache.random.random() < self._hit_rate

    def _update_entries(self, hits: Iterable[int | None]) -> SimulatedUsage:
        """Refresh the TTL of each hit, bill the longest as a read, and write an entry at each breakpoint."""
        usage = SimulatedUsage()
        for end in hits:
            if end is not None:
                self._store_entry(end, self._get_entry_ttl(end))
                usage.cache_read = max(usage.cache_read, self._prefix_tokens[end])
        for end, ttl in sorted(self._breakpoint_ttls.items()):
            if self._prefix_tokens[end] < self._model.min_cacheable_tokens:
                continue
            written_tokens = max(0, self._prefix_tokens[end] - usage.cache_read - usage.cache_write)
            usage.cache_write += written_tokens
            if ttl in LONG_TTL_SECONDS:
                usage.long_write += written_tokens
            # An entry that is only read retains the TTL with which it was written.
            self._store_entry(end, ttl if written_tokens else self._get_entry_ttl(end) or ttl)
        return usage

    # Cache rules

    def _apply_markers_rule(self) -> SimulatedUsage:
        """Search backward from each breakpoint (Claude). Skip short-TTL entries before a long-TTL breakpoint's miss."""
        long_misses = [
            end
            for end, ttl in self._breakpoint_ttls.items()
            if ttl in LONG_TTL_SECONDS and not self._get_entry_ttl(end)
        ]
        last_long_miss = max(long_misses, default=0)
        hits = []
        for breakpoint_index in self._breakpoint_ttls:
            readable_ends = (
                end
                for end in self._iter_lookback_window(breakpoint_index)
                if end >= last_long_miss or self._get_entry_ttl(end) in LONG_TTL_SECONDS
            )
            hits.append(self._find_first_hit(readable_ends))
        return self._update_entries(hits)

    def _iter_lookback_window(self, breakpoint_index: int) -> Iterator[int]:
        position_count, later_kind = 0, ""
        for end in range(breakpoint_index, -1, -1):
            kind = self._prompt.blocks[end].kind
            if kind in ("setting", "preamble"):
                continue
            is_merged = self._policy.merges_tool_blocks and kind == later_kind and kind in ("call", "result")
            if not is_merged:
                position_count += 1
            if position_count > MAX_LOOKBACK_POSITIONS:
                return
            later_kind = kind
            yield end

    def _apply_breakpoints_rule(self) -> SimulatedUsage:
        """Read at earlier breakpoints, and write at the last four, including the implicit one (GPT-5.6 and later)."""
        policy = self._policy
        explicit_ends = list(self._breakpoint_ttls)
        readable_ends = explicit_ends[:2] + explicit_ends[-50:]
        written_ends = explicit_ends[-3:] if policy.has_implicit_breakpoint else explicit_ends[-4:]
        self._breakpoint_ttls = {end: self._breakpoint_ttls[end] for end in written_ends}
        if policy.has_implicit_breakpoint:
            implicit_ends = [end for end, block in enumerate(self._prompt.blocks) if block.allows_implicit_breakpoint]
            readable_ends += implicit_ends[-MAX_LOOKBACK_POSITIONS - 1 :]
            if policy.instructions_end is not None:
                readable_ends.append(policy.instructions_end)
            if implicit_ends:
                self._breakpoint_ttls.setdefault(implicit_ends[-1], policy.ttl)
        return self._update_entries([self._find_first_hit(sorted(readable_ends, reverse=True))])

    def _apply_interval_rule(self) -> SimulatedUsage:
        """Read the longest cached prefix, rounded down to `cache_step_tokens` (earlier GPT models, local servers)."""
        hit = self._find_first_hit(reversed(range(len(self.prefix_hashes))))
        if self._policy.allows_writes:
            entry = SimulatedCacheEntry(self._now + self._policy.ttl, self._policy.ttl)
            self._cache.entries.update(dict.fromkeys(self.prefix_hashes, entry))
        if hit is None or self._prefix_tokens[hit] < self._model.min_cacheable_tokens:
            return SimulatedUsage()
        hit_tokens = self._prefix_tokens[hit]
        return SimulatedUsage(cache_read=hit_tokens - hit_tokens % self._model.cache_step_tokens)

    def _apply_blocks_rule(self) -> SimulatedUsage:
        """Apply the interval rule with probability `hit_rate` (Gemini before version 4)."""
        usage = self._apply_interval_rule()
        return usage if self._sample_hit() else SimulatedUsage()

    def _apply_tail_rule(self) -> SimulatedUsage:
        """Read a complete earlier request, minus its tail unless as many tokens were appended since (Gemini 4)."""
        last = len(self.prefix_hashes) - 1
        hit = self._find_first_hit(range(last, -1, -1))
        if self._policy.allows_writes and self._prefix_tokens[last] >= self._model.min_cacheable_tokens:
            self._store_entry(last, self._policy.ttl)
        if hit is None or not self._sample_hit():
            return SimulatedUsage()
        self._store_entry(hit, self._policy.ttl)
        if self._prefix_tokens[last] - self._prefix_tokens[hit] >= GEMINI_UNCACHED_TAIL_TOKENS:
            return SimulatedUsage(cache_read=self._prefix_tokens[hit])
        return SimulatedUsage(cache_read=self._prefix_tokens[hit] - GEMINI_UNCACHED_TAIL_TOKENS)

    # Diagnostics

    def store_fingerprint(self, response_id: str) -> None:
        """Store this request's fingerprint under `response_id`, evicting the oldest beyond `MAX_FINGERPRINTS`."""
        length = max(self._breakpoint_ttls, default=len(self.prefix_hashes) - 1) + 1
        fingerprints = self._cache.fingerprints
        fingerprints[response_id] = RequestFingerprint(
            prefix_hashes=array("q", self.prefix_hashes[:length]),
            kinds=[block.kind for block in self._prompt.blocks[:length]],
            tokens=self._prefix_tokens[length - 1],
            beta_header=self._prompt.headers.get("anthropic-beta", ""),
        )
        if len(fingerprints) > MAX_FINGERPRINTS:
            fingerprints.popitem(last=False)

    def get_fingerprint(self, response_id: str) -> RequestFingerprint | None:
        """Return the fingerprint stored under `response_id`, or None."""
        return self._cache.fingerprints.get(response_id)

    def find_mismatch(self, earlier: RequestFingerprint) -> PrefixMismatch | None:
        """Return the first block at which this request differs from `earlier`, or None."""
        for index, (old_hash, new_hash) in enumerate(zip(earlier.prefix_hashes, self.prefix_hashes, strict=False)):
            if old_hash != new_hash:
                block = self._prompt.blocks[index]
                shared_tokens = self._prefix_tokens[index] - block.tokens
                return PrefixMismatch(block.path, (earlier.kinds[index], block.kind), earlier.tokens - shared_tokens)
        return None
