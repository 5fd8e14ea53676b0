"""The models that occur in a log, with their prices and cache rules."""

from harness.audit.ranking.candidate import GENERIC_API, CandidateModel
from harness.dropin.endpoints import ModelEndpoint
from harness.planning.pricing.prices import ModelPrices, PricingTier
from harness.simulator.models import get_model_rules


class LoggedModel:
    """A model on the API and the host that a log names.

    Attributes:
        candidate: The model as an entry of a ranking.
        needs_breakpoints: Whether nothing is cached unless the request sets a cache breakpoint.
    """

    def __init__(self, name: str, api: str, endpoint: ModelEndpoint) -> None:
        rules = get_model_rules(api, name)
        self.needs_breakpoints = rules.cache_rule == "markers"
        self._endpoint = endpoint
        self._prices: dict[PricingTier, ModelPrices | None] = {}
        self.candidate = CandidateModel(
            name,
            endpoint.entry.model_ids[-1],
            endpoint.entry.caps,
            self.get_prices(()),
            rules.cache_evidence,
            uses_generic_cache=api == GENERIC_API and not rules.is_known,
        )

    def get_prices(self, tier: PricingTier) -> ModelPrices | None:
        """Return the prices in `tier`, or None if they are unknown."""
        if tier not in self._prices:
            self._prices[tier] = self._endpoint.get_prices(tier)
        return self._prices[tier]
