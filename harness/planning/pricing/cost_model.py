"""The cost model for pruning definitions, cache TTLs, keep-alive requests and compaction.

Costs are in units of uncached input tokens: a cost of 1,000 equals the price of 1,000 uncached prompt tokens.

Pruning and compaction are ski rental problems. Tokens that stay in the prompt incur a cache read on every request.
Removing them has a one-time cost, since the rest of the prompt must be written to the cache again. The length of a
conversation is unknown, so tokens are removed once their cumulative read cost exceeds that one-time cost.
"""

from dataclasses import dataclass, field

from harness.model.storage_keys import stored_as
from harness.planning.models.capabilities import Capabilities
from harness.planning.pricing.prices import ModelPrices

MIN_RECORDED_PAUSE_SECONDS = 60
"""Idle periods up to this duration are shorter than any cache TTL, and are not recorded."""
KEEP_ALIVE_TTL_FRACTION = 0.9
"""The fraction of the cache TTL after which a keep-alive request is sent."""

SUMMARY_TOKENS = 3_000
"""The expected size of a compaction summary."""
REREAD_TOKENS = 15_000
"""The expected size of the content that the model fetches again after a compaction."""
REREAD_STEPS = 3
"""The expected number of requests that the model needs to fetch that content."""
FIRST_BREAK_EVEN_MULTIPLIER = 4
"""The ratio of cumulative read cost to compaction cost that triggers the first compaction.

A run that ends soon after a compaction never recovers its cost. A high ratio limits that loss relative to the total.
"""
LATER_BREAK_EVEN_MULTIPLIER = 1.5
"""The ratio that triggers subsequent compactions, when the run is known to be long."""
BOUNDARY_DISCOUNT_FACTOR = 2 / 3
"""Scales the break-even multiplier at a turn boundary, or when the cache has expired."""


@dataclass(frozen=True, slots=True)
class PriceRatios:
    """Token prices as multiples of the uncached input price. The defaults apply when prices are unknown."""

    read: float = 0.1
    write: float = 1
    long_write: float = 2
    output: float = 5

    @classmethod
    def from_prices(cls, prices: ModelPrices | None, prompt_tokens: int) -> "PriceRatios":
        """Return the ratios for a prompt of `prompt_tokens`, or the defaults if `prices` is unknown or free."""
        if prices is None:
            return cls()
        rates = prices.get_rates(prompt_tokens)
        input_rate = float(rates.input)
        if not input_rate:
            return cls()
        return cls(
            read=float(rates.cache_read) / input_rate,
            write=float(rates.cache_write) / input_rate,
            long_write=float(rates.long_write) / input_rate,
            output=float(rates.output) / input_rate,
        )

    def get_write_ratio(self, long_ttl: int | None) -> float:
        """Return the cache write ratio for the long TTL if `long_ttl` is set, and for the default TTL otherwise."""
        return self.long_write if long_ttl else self.write


@dataclass(frozen=True, slots=True)
class CacheState:
    """The inferred state of the vendor's prompt cache for one conversation. Times are in seconds.

    Attributes:
        prompt_tokens: The prompt size of the last successful request, or 0 if the next request will not resemble it.
        cached_tokens: The number of those tokens that are expected to be in the cache.
        output_tokens: The size of the last reply.
        hit: Whether the last request read any tokens from the cache.
        last_access_time: The time at which the cache entry was last read or written.
        ttl: The long TTL if it was requested, and otherwise None.
        keep_alive_count: The number of keep-alive requests since the last reply.
        written_tokens: The total number of tokens that the conversation has written to the cache.
        pauses: The duration of each long idle period, and the prompt size before it.
        baseline_tokens: The size of the first prompt since the start or the last compaction, which compaction cannot
            reduce.
        cumulative_history_tokens: The tokens above `baseline_tokens`, summed over the requests since that prompt.
        compaction_count: The number of compactions so far.
    """

    prompt_tokens: int = field(default=0, metadata=stored_as("prompt"))
    cached_tokens: int = field(default=0, metadata=stored_as("stored"))
    output_tokens: int = field(default=0, metadata=stored_as("output"))
    hit: bool = field(default=False, metadata=stored_as("hit"))
    last_access_time: float = field(default=0, metadata=stored_as("touched"))
    ttl: int | None = field(default=None, metadata=stored_as("ttl"))
    keep_alive_count: int = field(default=0, metadata=stored_as("pings"))
    written_tokens: int = field(default=0, metadata=stored_as("written"))
    pauses: tuple[tuple[float, int], ...] = field(default=(), metadata=stored_as("pauses"))
    baseline_tokens: int = field(default=0, metadata=stored_as("floor"))
    cumulative_history_tokens: int = field(default=0, metadata=stored_as("history_rent"))
    compaction_count: int = field(default=0, metadata=stored_as("compactions"))

    def is_past_ttl(self, caps: Capabilities, now: float) -> bool:
        """Return whether the cache entry's TTL has elapsed at time `now`."""
        ttl = self.ttl or caps.cache_ttl
        return bool(self.prompt_tokens and ttl and now - self.last_access_time > ttl)

    def is_expired(self, caps: Capabilities, now: float) -> bool:
        """Return whether the entry has certainly been evicted at time `now`. Some vendors retain it past its TTL."""
        return caps.expiry_certain and self.is_past_ttl(caps, now)


def compute_rewrite_cost(kept_tokens: float, read_ratio: float, write_ratio: float, caps: Capabilities) -> float:
    """Return the extra cost of writing `kept_tokens` to the cache instead of reading them."""
    return max(kept_tokens, caps.cache_min) * (write_ratio - read_ratio)


def is_long_ttl_cost_effective(cache: CacheState, caps: Capabilities, ratios: PriceRatios, now: float) -> bool:
    """Return whether the long TTL would have cost less, given the idle periods so far and the next write."""
    short_ttl, long_ttl = caps.cache_ttl, caps.long_ttl
    if not (short_ttl and long_ttl and caps.expiry_certain):
        return False
    current_pause = (now - cache.last_access_time, cache.prompt_tokens)
    retained_tokens = sum(
        tokens for seconds, tokens in (*cache.pauses, current_pause) if short_ttl < seconds <= long_ttl
    )
    expired_tokens = sum(tokens for seconds, tokens in cache.pauses if seconds > long_ttl)
    saving = retained_tokens * (ratios.write - ratios.read)
    surcharge = (cache.written_tokens + cache.prompt_tokens + expired_tokens) * (ratios.long_write - ratios.write)
    return saving > surcharge


def compute_keep_alive_delay(cache: CacheState, caps: Capabilities, ratios: PriceRatios, now: float) -> float | None:
    """Return the seconds until the next keep-alive request, or None if one is unsupported or not cost-effective."""
    ttl = cache.ttl or caps.cache_ttl
    if not (caps.prewarm and ttl) or cache.prompt_tokens < caps.cache_min or cache.is_past_ttl(caps, now):
        return None
    keep_alive_cost = (cache.keep_alive_count + 1) * ratios.read
    miss_cost = ratios.get_write_ratio(cache.ttl) - ratios.read
    if keep_alive_cost > miss_cost:
        return None
    return cache.last_access_time + KEEP_ALIVE_TTL_FRACTION * ttl - now


def is_compaction_cost_effective(
    cache: CacheState, caps: Capabilities, ratios: PriceRatios, now: float, *, kept_tokens: int, mid_loop: bool
) -> bool:
    """Return whether the history's cumulative read cost justifies a compaction that retains `kept_tokens`."""
    retained_tokens = SUMMARY_TOKENS + REREAD_TOKENS + kept_tokens
    removable_tokens = cache.prompt_tokens - cache.baseline_tokens - retained_tokens
    if removable_tokens <= 0:
        return False
    write_ratio = ratios.get_write_ratio(cache.ttl)
    summary_cost = cache.prompt_tokens * ratios.read + SUMMARY_TOKENS * ratios.output
    restart_cost = (
        retained_tokens * write_ratio + REREAD_STEPS * (cache.baseline_tokens + retained_tokens) * ratios.read
    )
    compaction_cost = summary_cost + restart_cost

    break_even_multiplier: float = (
        LATER_BREAK_EVEN_MULTIPLIER if cache.compaction_count else FIRST_BREAK_EVEN_MULTIPLIER
    )
    if not mid_loop or cache.is_expired(caps, now):
        break_even_multiplier *= BOUNDARY_DISCOUNT_FACTOR
    removable_fraction = removable_tokens / (cache.prompt_tokens - cache.baseline_tokens)
    cumulative_read_cost = cache.cumulative_history_tokens * removable_fraction * ratios.read
    return cumulative_read_cost > break_even_multiplier * compaction_cost
