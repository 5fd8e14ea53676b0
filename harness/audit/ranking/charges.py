"""Token counts by kind, and their breakdown into the line items that reports show."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from harness.model.messages import Receipt
from harness.model.usage import Usage
from harness.planning.pricing.costs import UsageCost, compute_cost
from harness.planning.pricing.prices import MILLION, ModelPrices

TOKEN_KIND_LABELS = {
    "input": "plain input",
    "cache_read": "cache read",
    "cache_write": "cache write",
    "long_write": "long-lived write",
    "output": "output",
}
"""The report label of each token kind, by its field name in `TokenRates`. The kinds are disjoint."""

TokenCounts = Counter[str]
"""Token counts by kind."""


class SizedCounts(NamedTuple):
    """The token counts of one or more requests, and the prompt size that selects their price tier."""

    counts: TokenCounts
    prompt_size: int


@dataclass(frozen=True)
class Charge:
    """The tokens of one kind at one price. `price_per_million` is None if the model has no known price."""

    kind: str
    tokens: int
    price_per_million: Decimal | None


def count_prompt_tokens(counts: TokenCounts) -> int:
    """Return the total of all kinds except "output"."""
    return counts.total() - counts["output"]


def price_counts(sized: SizedCounts, prices: ModelPrices | None) -> UsageCost:
    """Return the cost of `sized` at `prices`."""
    counts = sized.counts
    cache_writes = counts["cache_write"] + counts["long_write"]
    usage = Usage(counts["input"], counts["cache_read"], cache_writes, counts["output"])
    return compute_cost(Receipt(usage, long_writes=counts["long_write"], context=sized.prompt_size), prices)


def compute_total_cost(requests: Iterable[SizedCounts], prices: ModelPrices) -> Decimal:
    """Return the cost of all `requests`, in US dollars."""
    return sum((price_counts(sized, prices).total or Decimal(0) for sized in requests), Decimal(0))


def itemize_charges(requests: Iterable[SizedCounts], prices: ModelPrices | None) -> list[Charge]:
    """Return one charge for each token kind and price. A kind has several prices under long-context tiers."""
    tokens: dict[str, Counter[Decimal | None]] = {kind: Counter() for kind in TOKEN_KIND_LABELS}
    for counts, prompt_size in requests:
        rates = prices.get_rates(prompt_size) if prices else None
        for kind in TOKEN_KIND_LABELS:
            price = getattr(rates, kind) * MILLION if rates else None
            tokens[kind][price] += counts[kind]
    return [Charge(kind, count, price) for kind in TOKEN_KIND_LABELS for price, count in tokens[kind].items()]
