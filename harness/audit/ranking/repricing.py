"""Prices a usage profile on a model, in the expected, the best and the worst case."""

import functools
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from harness.audit.ranking.candidate import CandidateModel
from harness.audit.ranking.charges import SizedCounts, compute_total_cost
from harness.audit.ranking.profile import ProfileBucket, ToolChangeMode, UsageProfile
from harness.planning.cache_accounting import ASSUMED_CACHE_TTL_SECONDS
from harness.planning.models.capabilities import Capabilities
from harness.planning.pricing.prices import ModelPrices
from harness.simulator.models import get_tokenizer
from harness.simulator.tokenizers import estimate_token_ratio

MIN_HIT_RATE = 0.9
"""The hit rate of a best-effort cache in the worst case."""
MAX_RETENTION_SECONDS = 3600
"""In the best case, the lifetime of a cache entry whose vendor does not evict it at a fixed time."""
MIN_RELATIVE_ERROR = 0.02
"""The relative error that is assumed even between models with one tokenizer, whose hidden prompts differ."""
_NO_CACHE_TTL = 0
_BEST, _EXPECTED, _WORST = -1, 0, 1


class CostRange(NamedTuple):
    """A cost in US dollars, with its lower and upper bounds."""

    low: Decimal
    expected: Decimal
    high: Decimal

    def scale_by(self, factor: Decimal | int) -> "CostRange":
        """Return the range multiplied by `factor`."""
        return CostRange(self.low * factor, self.expected * factor, self.high * factor)


@dataclass(frozen=True)
class CostEstimate:
    """The cost of a profile on one model. `oversized_count` requests exceed the model's context window."""

    cost: CostRange
    counts: list[SizedCounts]
    """The expected token counts, for each price tier."""
    oversized_count: int


class ProfilePricer:
    """Prices profiles on `model`, which must have prices.

    Args:
        model: The model to price on.
        hit_rate: The expected hit rate, if its cache is best-effort.
        has_token_error: False if the token counts are exact by definition.
    """

    def __init__(self, model: CandidateModel, hit_rate: float = 1.0, *, has_token_error: bool = True) -> None:
        assert model.prices
        self._model = model
        self._caps = model.capabilities
        self._prices: ModelPrices = model.prices
        self._hit_rate = hit_rate
        self._has_token_error = has_token_error
        self._get_token_ratios = functools.cache(self._compute_token_ratios)

    def estimate_cheapest(self, profile: UsageProfile) -> CostEstimate:
        """Price `profile` with the cheaper of the tool change mechanisms that the model has."""
        modes: list[ToolChangeMode] = ["resend"]
        if profile.has_tool_changes:
            modes.append("append" if any(map(self._model.has_capability, ("native", "reveal"))) else "notice")
        estimates = [self.estimate_cost(profile.iter_buckets(mode)) for mode in modes]
        return min(estimates, key=lambda estimate: estimate.cost.expected)

    def estimate_cost(self, buckets: Iterable[ProfileBucket]) -> CostEstimate:
        """Price `buckets` at their logged TTL if the model has it, and otherwise at its cheapest."""
        by_logged_ttl: dict[int, list[ProfileBucket]] = defaultdict(list)
        for bucket in buckets:
            by_logged_ttl[bucket.total.ttl].append(bucket)
        counts: dict[int, list[SizedCounts]] = {_BEST: [], _EXPECTED: [], _WORST: []}
        for logged_ttl, group in by_logged_ttl.items():
            ttl = self._select_ttl(group, logged_ttl)
            counts[_BEST] += self._count_tokens(group, ttl, _BEST)
            counts[_EXPECTED] += self._count_tokens(group, ttl, _EXPECTED)
            # An application may keep the default TTL even though another is cheaper.
            ttls = {ttl} if ttl == logged_ttl else {ttl, self._caps.cache_ttl or ttl}
            worst_cases = (self._count_tokens(group, case_ttl, _WORST) for case_ttl in ttls)
            counts[_WORST] += max(worst_cases, key=lambda sized: compute_total_cost(sized, self._prices))
        low, expected, high = (compute_total_cost(case_counts, self._prices) for case_counts in counts.values())
        oversized_count = sum(
            bucket.request_count
            for group in by_logged_ttl.values()
            for bucket in group
            if self._get_prompt_size(bucket, _EXPECTED) > (self._caps.window or math.inf)
        )
        cost = CostRange(min(low, expected), expected, max(high, expected))
        return CostEstimate(cost, counts[_EXPECTED], oversized_count)

    def compute_cost_at_ttl(self, buckets: Sequence[ProfileBucket], ttl: int) -> Decimal:
        """Return the expected cost of `buckets` if each request sets `ttl`."""
        return compute_total_cost(self._count_tokens(buckets, ttl, _EXPECTED), self._prices)

    def _select_ttl(self, buckets: Sequence[ProfileBucket], logged_ttl: int) -> int:
        caps = self._caps
        ttls = [caps.cache_ttl or ASSUMED_CACHE_TTL_SECONDS]
        if not caps.breakpoints:
            return ttls[0] if caps.prefix_cache else _NO_CACHE_TTL
        ttls += [caps.long_ttl] if caps.long_ttl else []
        if logged_ttl in ttls:
            return logged_ttl
        return min([*ttls, _NO_CACHE_TTL], key=lambda ttl: self.compute_cost_at_ttl(buckets, ttl))

    def _count_tokens(self, buckets: Sequence[ProfileBucket], ttl: int, case: int) -> list[SizedCounts]:
        """Return the token counts of `buckets` in `case`, summed for each price tier."""
        tiers: dict[int, SizedCounts] = {}
        for bucket in buckets:
            size = round(self._get_prompt_size(bucket, case))
            tier_index = bisect_left(self._prices.thresholds, size)
            if tier_index not in tiers:
                tiers[tier_index] = SizedCounts(Counter(), size)
            counts, scale = tiers[tier_index].counts, self._get_scale(bucket, case)
            read, kind = 0, "input"
            # Fewer tokens cost less, but can fall below the minimum cacheable size.
            if ttl != _NO_CACHE_TTL and self._get_prompt_size(bucket, -case) >= self._caps.cache_min:
                read = round(self._count_reads(bucket, ttl, case, scale))
                kind = self._get_write_kind(ttl, size)
            unread = round(bucket.total.prompt_tokens * scale) - read
            trailing = min(round(bucket.total.trailing_tokens * scale), unread) if self._has_same_cache(bucket) else 0
            counts["cache_read"] += read
            counts["input"] += trailing
            counts[kind] += unread - trailing
            counts["output"] += round(bucket.total.output_tokens * scale)
        return list(tiers.values())

    def _has_same_cache(self, bucket: ProfileBucket) -> bool:
        return _get_cache_properties(bucket.source.capabilities) == _get_cache_properties(self._caps)

    def _get_write_kind(self, ttl: int, size: int) -> str:
        if self._caps.breakpoints:
            return "long_write" if ttl == self._caps.long_ttl else "cache_write"
        return "cache_write" if self._model.is_write_billed(size) else "input"

    def _count_reads(self, bucket: ProfileBucket, ttl: int, case: int, scale: float) -> float:
        caps, total = self._caps, bucket.total
        is_same_cache = self._has_same_cache(bucket)
        is_best_effort = self._model.has_best_effort_cache
        is_unexpired = total.idle_seconds <= ttl and not (is_same_cache and total.has_expired and ttl == total.ttl)
        if self._model.uses_generic_cache and not caps.cache_ttl:
            is_unexpired |= case != _WORST
        elif case == _BEST and not caps.expiry_certain:
            is_unexpired |= total.idle_seconds <= MAX_RETENTION_SECONDS

        tokens: float = total.always_cached_tokens
        if is_unexpired:
            tokens = total.max_shared_tokens if case == _BEST else total.shared_tokens
        if case == _WORST and is_best_effort and not (total.is_extension and is_unexpired):
            tokens = 0  # Some automatic caches serve only an entire earlier prompt.
        if tokens * self._get_scale(bucket, -case) < caps.cache_min * bucket.request_count:
            tokens = 0
        # Subtract none, half or all of `cache_slack`, by `case`. On the same cache, the logged read is a lower bound.
        slack = caps.cache_slack if is_same_cache and case == _EXPECTED else caps.cache_slack * (case + 1) / 2
        tokens = max(tokens * scale - bucket.request_count * slack, 0)

        if is_same_cache and (bucket.is_measured or is_unexpired or case != _WORST):
            tokens = max(tokens, total.read_tokens * scale)
        if is_best_effort and not (is_same_cache and bucket.is_measured):
            tokens *= self._hit_rate * (MIN_HIT_RATE if case == _WORST else 1)
        return tokens

    def _get_prompt_size(self, bucket: ProfileBucket, case: int) -> float:
        sizes = {
            _BEST: bucket.min_size,
            _EXPECTED: bucket.total.prompt_tokens / bucket.request_count,
            _WORST: bucket.max_size,
        }
        return sizes[case] * self._get_token_ratios(bucket.source, bucket.is_measured)[case]

    def _get_scale(self, bucket: ProfileBucket, case: int) -> float:
        """Return the number of this model's tokens for each token of the bucket's source."""
        return self._get_token_ratios(bucket.source, bucket.is_measured)[case] * (1 + case * MIN_RELATIVE_ERROR)

    def _compute_token_ratios(self, source: CandidateModel, is_measured: bool) -> dict[int, float]:
        """Return the token ratio in each case. The expected one is for code, and the bounds also cover prose."""
        source_tokenizer, tokenizer = get_tokenizer(source.model), get_tokenizer(self._model.model)
        ratio, error = 1.0, 0.0
        if source.model != self._model.model:
            ratio, error = estimate_token_ratio(source_tokenizer, tokenizer)
        if not is_measured and self._has_token_error:
            error = math.hypot(error, source_tokenizer.relative_error)
        prose_ratio = source_tokenizer.bytes_per_prose_token / tokenizer.bytes_per_prose_token
        low, high = min(ratio * (1 - error), prose_ratio), max(ratio * (1 + error), prose_ratio)
        return {_BEST: low, _EXPECTED: ratio, _WORST: high}


def _get_cache_properties(caps: Capabilities) -> tuple[object, ...]:
    """Return the properties that two models share if a cache hit on one implies a hit on the other."""
    return caps.price_source, caps.breakpoints, caps.cache_ttl, caps.cache_slack


def compute_long_ttl_saving(profile: UsageProfile) -> Decimal | None:
    """Return the net saving from the long TTL on the models where it is positive, or else the loss on all of them.

    The result is None if no request has a default TTL that it could have changed.
    """
    by_source: dict[CandidateModel, list[ProfileBucket]] = defaultdict(list)
    for bucket in profile.iter_buckets("resend"):
        caps = bucket.source.capabilities
        if bucket.source.prices and caps.long_ttl and bucket.total.ttl == caps.cache_ttl:
            by_source[bucket.source].append(bucket)
    savings = []
    for source, buckets in by_source.items():
        pricer, long_ttl = ProfilePricer(source), source.capabilities.long_ttl or 0
        savings.append(
            pricer.compute_cost_at_ttl(buckets, buckets[0].total.ttl) - pricer.compute_cost_at_ttl(buckets, long_ttl)
        )
    positive_savings = [saving for saving in savings if saving > 0]
    return sum(positive_savings or savings, Decimal(0)) if savings else None
