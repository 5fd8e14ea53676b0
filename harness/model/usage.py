"""Token counts, and the formatting of costs."""

from dataclasses import dataclass, field
from decimal import Decimal

from harness.model.storage_keys import stored_as


@dataclass(frozen=True, slots=True)
class Usage:
    """Disjoint token counts, which support `+` and `-`. A count is None if the vendor did not report it.

    Attributes:
        input: Prompt tokens that were neither read from the cache nor written to it.
        cache_read: Prompt tokens that were read from the cache.
        cache_write: Prompt tokens that were written to the cache.
        output: Generated tokens, including reasoning.
    """

    input: int | None = field(default=0, metadata=stored_as("input"))
    cache_read: int | None = field(default=0, metadata=stored_as("cache_read"))
    cache_write: int | None = field(default=0, metadata=stored_as("cache_write"))
    output: int | None = field(default=0, metadata=stored_as("output"))

    @property
    def prompt(self) -> int | None:
        """The total prompt tokens: `input`, `cache_read` and `cache_write`. None if `input` is unknown."""
        return None if self.input is None else self.input + (self.cache_read or 0) + (self.cache_write or 0)

    @property
    def cached_share(self) -> float | None:
        """The cache hit ratio: `cache_read` divided by `prompt`, or None if either is unknown or `prompt` is 0."""
        return self.cache_read / self.prompt if self.prompt and self.cache_read is not None else None

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            _add_counts(self.input, other.input),
            _add_counts(self.cache_read, other.cache_read),
            _add_counts(self.cache_write, other.cache_write),
            _add_counts(self.output, other.output),
        )

    def __sub__(self, earlier: "Usage") -> "Usage":
        return Usage(
            _subtract_counts(self.input, earlier.input),
            _subtract_counts(self.cache_read, earlier.cache_read),
            _subtract_counts(self.cache_write, earlier.cache_write),
            _subtract_counts(self.output, earlier.output),
        )


def _subtract_counts(left: int | None, right: int | None) -> int | None:
    return None if left is None or right is None else left - right


def _add_counts(left: int | None, right: int | None) -> int | None:
    return None if left is None or right is None else left + right


UNKNOWN_USAGE = Usage(None, None, None, None)


def format_cost(amount: Decimal | None) -> str:
    """Format `amount` as US dollars to four decimal places, or as "price unknown" if it is None."""
    return "price unknown" if amount is None else f"${amount:.4f}"


@dataclass(frozen=True, slots=True)
class RequestCost:
    """The token usage and cost of one request. Costs are in US dollars, and None where the price is unknown.

    Attributes:
        usage: The token counts.
        cost: The total cost.
        input_cost: The part of `cost` that is for the prompt.
        miss_reason: The cause of a cache miss, or "" if there was none.
        missed_tokens: The number of tokens that were expected to be read from the cache, but were not.
        miss_cost: The extra cost of `missed_tokens` over a cache read.
        dropped_reasoning_count: The number of earlier replies whose reasoning was dropped at this request.
        simulated: Whether the response came from the simulator.
        estimated: Whether the response was incomplete, so that `usage` is the library's estimate.
        long_write_tokens: The part of `usage.cache_write` that has the long TTL.
        context_tokens: The prompt size, if `usage` sums several passes over the prompt.
    """

    usage: Usage = field(default=UNKNOWN_USAGE, metadata=stored_as("usage"))
    cost: Decimal | None = field(default=None, metadata=stored_as("cost"))
    input_cost: Decimal | None = field(default=None, metadata=stored_as("input_cost"))
    miss_reason: str = field(default="", metadata=stored_as("miss"))
    missed_tokens: int = field(default=0, metadata=stored_as("lost"))
    miss_cost: Decimal | None = field(default=None, metadata=stored_as("lost_cost"))
    dropped_reasoning_count: int = field(default=0, metadata=stored_as("dropped"))
    simulated: bool = field(default=False, metadata=stored_as("simulated"))
    estimated: bool = field(default=False, metadata=stored_as("estimated"))
    long_write_tokens: int = field(default=0, metadata=stored_as("long_writes"))
    context_tokens: int | None = field(default=None, metadata=stored_as("context"))

    @property
    def prompt_tokens(self) -> int:
        """The prompt size in tokens, or 0 if it is unknown."""
        return self.context_tokens or self.usage.prompt or 0
