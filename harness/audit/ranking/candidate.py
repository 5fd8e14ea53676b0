"""A model in a ranking: its prices, its cache rule and its simulator configuration."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from harness.audit.ranking.charges import TokenCounts, count_prompt_tokens
from harness.model.content import JSON
from harness.planning.models.capabilities import Capabilities
from harness.planning.pricing.prices import MILLION, ModelPrices
from harness.providers.endpoint import Endpoint
from harness.providers.plugin_registry import load_installed_plugins
from harness.simulator import cache_evidence

CacheEvidence = Literal["documented", "assumed", "measured"]

DEFAULT_MODELS = ("claude-opus-5", "claude-sonnet-5", "gpt-6.2-sol", "gemini-4-hydrogen")
GENERIC_API = "openai-chat"
SIMULATED_APIS = ("anthropic", "openai", "gemini", GENERIC_API)
STUB_MODEL = f"{GENERIC_API}:stand-in"
"""The model that is simulated in place of a plugin's provider, so that the plugin sends no requests."""


@dataclass(frozen=True, eq=False)
class CandidateModel:
    """A model to price. `name` is the user's spelling, and `model` is the id without a provider prefix."""

    name: str
    model: str
    capabilities: Capabilities
    prices: ModelPrices | None
    cache_rule: CacheEvidence
    """The evidence for the cache behaviour: the vendor's documentation, an assumption or a live measurement."""
    uses_generic_cache: bool = False
    """Whether the simulator has no cache rule for this provider, and serves any repeated prefix."""
    uses_stub_api: bool = False
    """Whether the simulator does not implement this provider's API, so that `STUB_MODEL` is used."""

    @property
    def has_best_effort_cache(self) -> bool:
        """Whether the cache has no breakpoints, and therefore does not guarantee hits."""
        return not self.capabilities.breakpoints

    @property
    def cache_note(self) -> str:
        """A description of the cache rule, for reports."""
        if self.cache_rule == "measured":
            return "The endpoint's own token counts."
        if self.uses_stub_api:
            return f"{self._describe_generic_cache()} Chat Completions stands in for its API."
        if self.uses_generic_cache:
            return self._describe_generic_cache()
        if self.has_best_effort_cache:
            return "The vendor's automatic cache, as the simulator models it."
        return "The prefixes that the client marks are cached, under the vendor's rules."

    def _describe_generic_cache(self) -> str:
        if not self.capabilities.prefix_cache:
            return "Nothing is cached, since its capabilities do not say prefix_cache: true."
        ttl_text = f"for {self.capabilities.cache_ttl:,} s" if self.capabilities.cache_ttl else "without expiry"
        return f"Any repeated prefix of {self.capabilities.cache_min:,} tokens or more is cached {ttl_text}."

    @property
    def price_source(self) -> str:
        """The source of the prices, for reports."""
        return self.prices.source if self.prices else "no known price"

    def has_capability(self, capability: str | None) -> bool:
        """Return whether a strategy that requires `capability` can run. The stub API has no vendor capabilities."""
        if self.uses_stub_api:
            return capability is None
        return self.capabilities.has(capability)

    def build_session_arguments(self, options: Mapping[str, Any]) -> tuple[str, JSON]:
        """Return the model name and the options for a session on the simulator."""
        if not self.uses_stub_api:
            return self.name, dict(options)
        capabilities: JSON = {
            name: getattr(self.capabilities, name) for name in ("prefix_cache", "cache_min", "max_tools")
        }
        if self.prices:  # The planner compares strategies by price.
            rates = self.prices.get_rates(0)
            kinds = ("input", "cache_read", "cache_write", "output")
            capabilities["price"] = {kind: getattr(rates, kind) * MILLION for kind in kinds}
        return STUB_MODEL, {**options, "platform": "gateway", "capabilities": capabilities}

    def compute_expected_counts(self, simulated: TokenCounts, pause: float, hit_rate: float) -> TokenCounts:
        """Adjust `simulated`, from a cache that always hits, to the expected counts for `pause` and `hit_rate`."""
        counts = simulated.copy()
        if self.uses_generic_cache and not self._is_cache_hit(counts["cache_read"], pause):
            hit_rate = 0
        elif not self.has_best_effort_cache:
            hit_rate = 1

        missed = round(counts["cache_read"] * (1 - hit_rate))
        counts["cache_read"] -= missed
        counts["cache_write" if counts["cache_write"] else "input"] += missed
        if self.uses_generic_cache and self.is_write_billed(count_prompt_tokens(counts)):
            counts["cache_write"] += counts.pop("input")
        return counts

    def _is_cache_hit(self, tokens: int, pause: float) -> bool:
        expired = self.capabilities.cache_ttl is not None and pause > self.capabilities.cache_ttl
        return self.capabilities.prefix_cache and tokens >= self.capabilities.cache_min and not expired

    def is_write_billed(self, tokens: int) -> bool:
        """Return whether an automatic cache charges extra for storing a prompt of `tokens`."""
        if self.prices is None or not self.capabilities.prefix_cache or tokens < self.capabilities.cache_min:
            return False
        rates = self.prices.get_rates(tokens)
        return rates.cache_write > rates.input


def resolve_live_model(name: str, options: Mapping[str, Any]) -> CandidateModel:
    """Resolve the model `name` at the endpoint that `options` configure."""
    endpoint = Endpoint(name, options, load_installed_plugins())
    return CandidateModel(name, endpoint.model, endpoint.caps, endpoint.get_prices(), "measured")


def resolve_simulated_model(name: str, options: Mapping[str, Any]) -> CandidateModel:
    """Resolve the model `name` on the platform in `options`, by default "direct". No connection is opened."""
    endpoint = Endpoint(name, {"platform": "direct", **options}, load_installed_plugins())
    candidate = CandidateModel(name, endpoint.model, endpoint.caps, endpoint.get_prices(), "assumed")
    api = endpoint.adapter.name
    if api not in SIMULATED_APIS:
        return replace(candidate, uses_generic_cache=True, uses_stub_api=True)
    if api == GENERIC_API and endpoint.provider != api:
        return replace(candidate, uses_generic_cache=True)
    return replace(candidate, cache_rule=cache_evidence(api, endpoint.model))
