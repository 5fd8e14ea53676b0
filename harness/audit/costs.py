"""Prices one replayed request. The logged usage is authoritative, and simulated token counts are scaled to it."""

from dataclasses import dataclass, replace
from decimal import Decimal

from harness.audit.replay import ReplayedRequest
from harness.model.messages import Receipt
from harness.planning.pricing.costs import compute_cost
from harness.planning.pricing.prices import ModelPrices


@dataclass(frozen=True)
class TokenCost:
    """A number of uncached tokens and their cost. `cost_usd` is None if the model has no known price."""

    tokens: int = 0
    cost_usd: Decimal | None = None

    def __add__(self, other: "TokenCost") -> "TokenCost":
        known = [cost_usd for cost_usd in (self.cost_usd, other.cost_usd) if cost_usd is not None]
        return TokenCost(self.tokens + other.tokens, sum(known, Decimal(0)) if known else None)

    def __sub__(self, other: "TokenCost") -> "TokenCost":
        return self + other.scale_by(Decimal(-1))

    def scale_by(self, factor: Decimal) -> "TokenCost":
        """Return the token count and the cost multiplied by `factor`."""
        return TokenCost(round(self.tokens * factor), None if self.cost_usd is None else self.cost_usd * factor)

    def __truediv__(self, other: "TokenCost") -> Decimal:
        if self.cost_usd and other.cost_usd:
            return self.cost_usd / other.cost_usd
        return Decimal(self.tokens) / (other.tokens or 1)

    def clamp_min(self, other: "TokenCost") -> "TokenCost":
        """Return the larger of `self` and `other`."""
        return self if self.sort_key >= other.sort_key else other

    def clamp_max(self, other: "TokenCost") -> "TokenCost":
        """Return the smaller of `self` and `other`."""
        return self if self.sort_key <= other.sort_key else other

    @property
    def sort_key(self) -> tuple[Decimal, int]:
        """The comparison key: the cost, then the token count."""
        return self.cost_usd or Decimal(0), self.tokens


ZERO_COST = TokenCost()


def has_usage(receipt: Receipt) -> bool:
    """Return whether `receipt` has both prompt and output token counts."""
    return bool(receipt.usage.prompt) and receipt.usage.output is not None


def compute_input_cost(receipt: Receipt, prices: ModelPrices | None) -> TokenCost:
    """Return the uncached prompt tokens of `receipt` and the cost of its input."""
    uncached_tokens = (receipt.usage.prompt or 0) - (receipt.usage.cache_read or 0)
    return TokenCost(uncached_tokens, compute_cost(receipt, prices).input)


class ReplayCosts:
    """The input costs of one request: `paid` according to the log, and `as_sent` and `optimized` as simulated."""

    def __init__(self, replayed: ReplayedRequest) -> None:
        self._replayed = replayed
        logged = replayed.request.receipt
        self.prices = replayed.endpoint.get_prices(logged.tier)
        self.has_usage = has_usage(logged)

        actual = replayed.optimized if replayed.request.is_optimized else replayed.as_sent
        self.scale = Decimal(1)
        """The number of billed tokens for each simulated token."""
        if self.has_usage and actual.prompt.tokens:
            self.scale = Decimal(logged.usage.prompt or 0) / actual.prompt.tokens
        self.as_sent = self._compute_scaled_cost(replayed.as_sent.receipt)
        self.optimized = sum((self._compute_scaled_cost(attempt.receipt) for attempt in replayed.attempts), ZERO_COST)
        self.expected = self.optimized if replayed.request.is_optimized else self.as_sent
        self.paid = compute_input_cost(logged, self.prices) if self.has_usage else self.expected

    @property
    def saving(self) -> TokenCost:
        """The cost that the drop-in would have saved.

        A logged miss that the simulator does not reproduce would also occur with the drop-in, so it is excluded. If the
        log shows more cache reads than the simulator, the saving is reduced by the difference.
        """
        if self._replayed.request.is_optimized:
            return ZERO_COST
        max_saving = (self.paid - self.optimized).clamp_min(ZERO_COST)
        return (self.as_sent - self.optimized).clamp_max(max_saving)

    def compute_miss_cost(self, tokens: int) -> TokenCost:
        """Return the extra cost of not reading `tokens` tokens of the optimized request from the cache."""
        if self.prices is None:
            return TokenCost(tokens).scale_by(self.scale)
        optimized = self._replayed.optimized
        rates = self.prices.get_rates(round(optimized.prompt.tokens * self.scale))
        rate = rates.input
        if optimized.receipt.usage.cache_write:
            rate = rates.long_write if optimized.receipt.long_writes else rates.cache_write
        return TokenCost(tokens, tokens * (rate - rates.cache_read)).scale_by(self.scale)

    def _compute_scaled_cost(self, receipt: Receipt) -> TokenCost:
        prompt_tokens = round((receipt.usage.prompt or 0) * self.scale)  # Selects the long-context price tier.
        receipt = replace(receipt, context=self._replayed.request.receipt.context or prompt_tokens)
        return compute_input_cost(receipt, self.prices).scale_by(self.scale)
