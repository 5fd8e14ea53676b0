"""Computes the cost of a request from its token usage. Sessions, benchmarks and audits all use `compute_cost`."""

from dataclasses import dataclass
from decimal import Decimal

from harness.model.messages import Receipt
from harness.planning.pricing.prices import ModelPrices, TokenRates


@dataclass(frozen=True, slots=True)
class UsageCost:
    """The cost of one request, in US dollars.

    Attributes:
        total: The total cost, or None if it is unknown.
        input: The cost of the prompt tokens, or None if it is unknown.
    """

    total: Decimal | None
    input: Decimal | None


def compute_cost(receipt: Receipt, prices: ModelPrices | None) -> UsageCost:
    """Return the cost of the usage in `receipt`. A cost that the response reports takes precedence over `prices`."""
    list_cost = _compute_list_cost(receipt, prices)
    if receipt.cost is None:
        return list_cost
    if list_cost.input is None:
        return UsageCost(receipt.cost, None)
    return UsageCost(receipt.cost, min(list_cost.input, receipt.cost))


def _compute_list_cost(receipt: Receipt, prices: ModelPrices | None) -> UsageCost:
    """Return the cost at `prices`. The total is None if any billed item lacks a count or a rate."""
    usage = receipt.usage
    if prices is None or usage.prompt is None or usage.output is None:
        return UsageCost(None, None)

    # The prompt size selects the rates. If `usage` sums several passes, `receipt.context` is the size of one.
    rates = prices.get_rates(receipt.context or usage.prompt)
    prompt_cost = _compute_prompt_cost(receipt, rates)
    if receipt.unpriced:
        return UsageCost(None, prompt_cost)

    total = prompt_cost + usage.output * rates.output
    if receipt.searches:
        if rates.search is None:
            return UsageCost(None, prompt_cost)
        total += receipt.searches * rates.search
    return UsageCost(total, prompt_cost)


def _compute_prompt_cost(receipt: Receipt, rates: TokenRates) -> Decimal:
    usage = receipt.usage
    short_writes = (usage.cache_write or 0) - receipt.long_writes
    return (
        (usage.input or 0) * rates.input
        + (usage.cache_read or 0) * rates.cache_read
        + short_writes * rates.cache_write
        + receipt.long_writes * rates.long_write
    )
