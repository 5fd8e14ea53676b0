"""A histogram of requests by prompt size and idle time, whose size does not depend on the number of requests."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from typing import Literal, NamedTuple

from harness.audit.ranking.candidate import CandidateModel

SIZE_BOUNDS = (0, *(round(2 ** (exponent / 8)) for exponent in range(8 * 8, 22 * 8)))
"""The bounds of the prompt size buckets, in tokens. They are 9% apart, which is the precision of a price tier."""
IDLE_BOUNDS = (0, 60, 300, 600, 1800, 3600, 43200, 86400, math.inf)
"""The upper bounds of the idle time buckets, in seconds. They include each vendor's TTLs."""

ToolChangeMode = Literal["append", "notice", "resend"]
"""Which tool changes keep the cached prefix: all of them, only removals, or none."""


class PromptReuse(NamedTuple):
    """One request's token counts, and how much of its prompt a cache could serve.

    Attributes:
        prompt_tokens: The prompt size.
        output_tokens: The generated tokens.
        read_tokens: The tokens that the source model read from its cache.
        shared_tokens: The prefix that a cache serves if `idle_seconds` is within its TTL.
        max_shared_tokens: An upper bound on `shared_tokens`, which includes the misses with no known cause.
        always_cached_tokens: The prefix that other conversations keep cached, regardless of `idle_seconds`.
        idle_seconds: The time since the previous request of the same history.
        ttl: The TTL of the source's cache breakpoints, or 0 if it set none.
        is_extension: Whether the shared prefix is an entire earlier prompt.
        trailing_tokens: The tokens after the source's last cache breakpoint, which were neither read nor written.
        has_expired: Whether the shared prefix had expired at the source, which may have written it with a shorter TTL.
    """

    prompt_tokens: int
    output_tokens: int
    read_tokens: int
    shared_tokens: int
    max_shared_tokens: int
    always_cached_tokens: int
    idle_seconds: float
    ttl: int
    is_extension: bool
    trailing_tokens: int = 0
    has_expired: bool = False


class ProfileBucket(NamedTuple):
    """Similar requests. The token counts in `total` are their sums, and `total.idle_seconds` is an upper bound."""

    source: CandidateModel
    is_measured: bool
    request_count: int
    total: PromptReuse
    min_size: float
    max_size: float


class UsageProfile:
    """Sums requests into buckets, so that pricing them on a model takes constant time."""

    def __init__(self) -> None:
        self.has_tool_changes = False
        self._sums: dict[tuple[ToolChangeMode | None, CandidateModel, bool, int, bool, bool, int, int], list[int]] = {}

    def add_request(
        self, source: CandidateModel, reuse: PromptReuse, is_measured: bool = True, mode: ToolChangeMode | None = None
    ) -> None:
        """Add a request that ran on `source`.

        Args:
            source: The model in whose tokens `reuse` is counted.
            reuse: The request's token counts.
            is_measured: Whether a vendor reported the counts. If false, they are the simulator's.
            mode: The tool change mechanism to which `reuse` applies, or None for all.
        """
        (
            prompt,
            output,
            read,
            shared,
            max_shared,
            always_cached,
            idle_seconds,
            ttl,
            is_extension,
            trailing,
            has_expired,
        ) = reuse
        size_index, idle_index = bisect_left(SIZE_BOUNDS, prompt, 1), bisect_left(IDLE_BOUNDS, idle_seconds)
        key = (mode, source, is_measured, ttl, is_extension, has_expired, size_index, idle_index)
        sums = self._sums.get(key)
        if sums is None:
            sums = self._sums[key] = [0] * 8
            self.has_tool_changes |= mode is not None
        sums[0] += 1
        sums[1] += prompt
        sums[2] += output
        sums[3] += read
        sums[4] += shared
        sums[5] += max_shared
        sums[6] += always_cached
        sums[7] += trailing

    def iter_buckets(self, mode: ToolChangeMode) -> Iterator[ProfileBucket]:
        """Yield the buckets that apply if tool changes are sent by `mode`."""
        for key, (count, prompt, output, read, shared, max_shared, always_cached, trailing) in self._sums.items():
            bucket_mode, source, is_measured, ttl, is_extension, has_expired, size_index, idle_index = key
            if bucket_mode in (None, mode):
                total = PromptReuse(
                    prompt,
                    output,
                    read,
                    shared,
                    max_shared,
                    always_cached,
                    IDLE_BOUNDS[idle_index],
                    ttl,
                    is_extension,
                    trailing,
                    has_expired,
                )
                max_size = SIZE_BOUNDS[size_index] if size_index < len(SIZE_BOUNDS) else prompt
                yield ProfileBucket(source, is_measured, count, total, SIZE_BOUNDS[size_index - 1] + 1, max_size)
