"""The engine's description of the target model. It contains only data and pure functions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from harness.planning.models.capabilities import Capabilities
from harness.planning.pricing.prices import ModelPrices, PricingTier
from harness.planning.strategies import Strategy
from harness.providers.codec import Codec


@dataclass(frozen=True)
class ModelTarget:
    """The capabilities, strategy, codec factory and prices of the model that requests are sent to."""

    issuer: str
    """The provider and platform. `Reply.items` are sent only to the issuer that produced them."""
    caps: Capabilities
    strategy: Strategy
    make_codec: Callable[[Mapping[str, Any]], Codec]
    """Creates the codec for a set of quirks."""
    get_prices: Callable[[PricingTier], ModelPrices | None]
