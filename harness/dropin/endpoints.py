"""Resolves a request to its API, and to the capabilities and prices of its model on its host."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit

from harness.dropin.caching import SynchronizedLRUCache, hash_json
from harness.model.content import JSON
from harness.model.errors import ConfigError, format_choice_hint
from harness.model.settings import Settings
from harness.planning import planner
from harness.planning.models.capabilities import Capabilities
from harness.planning.models.servers import strip_port
from harness.planning.models.table import ModelEntry, ModelTable
from harness.planning.pricing.prices import ModelPrices, PricingTier, resolve_prices
from harness.planning.strategies.auto import AutoStrategy
from harness.providers.codec import Codec
from harness.providers.endpoint_resolution import PLACEHOLDER_API_KEY, resolve_endpoint
from harness.providers.plugin_registry import load_installed_plugins
from harness.providers.splicer import Splicer
from harness.providers.transport import Connection

STRATEGY = AutoStrategy()
MAX_CACHED_ENDPOINTS = 1024
# Schema adaptation is disabled, because the client expects call arguments that match its own schemas.
_SCHEMA_ADAPTATION_FEATURE = "quirks.schemas"


class DetectedCapabilities(NamedTuple):
    """The capabilities that a server's responses have shown. `quirks` is None unless a detection has run."""

    platform: str | None = None
    quirks: JSON | None = None
    unsupported_features: tuple[str, ...] = ()


NO_DETECTED_CAPABILITIES = DetectedCapabilities()


@dataclass(frozen=True)
class ModelEndpoint:
    """One model on one host. `is_known_model` is true if the model table lists it or the deployment is trusted."""

    splicer: Splicer
    codec: Codec
    caps: Capabilities
    settings: Settings
    entry: ModelEntry
    is_known_model: bool
    host: str
    needs_detection: bool
    """Whether the capabilities depend on quirks that have not been detected yet."""

    def get_prices(self, tier: PricingTier = ()) -> ModelPrices | None:
        """Return the model's prices in `tier`, or None if they are unknown."""
        return resolve_prices(self.entry, tier, self.host)


class EndpointResolver:
    """Builds and caches endpoints. `platform` selects the rules for every host; if None, each host selects its own."""

    def __init__(self, platform: str | None) -> None:
        self._plugins = load_installed_plugins()
        self._table = ModelTable(self._plugins.rules)
        self._platform = platform.lower() if platform else None
        self._endpoint_cache: SynchronizedLRUCache[ModelEndpoint] = SynchronizedLRUCache(MAX_CACHED_ENDPOINTS)
        adapters = self._plugins.providers
        self._providers = {splicer: name for name, adapter in adapters.items() for splicer in adapter.splicers}

        platforms = self._table.list_platforms({name: adapter.platforms for name, adapter in adapters.items()})
        if self._platform and self._platform not in platforms:
            raise ConfigError(f"Unknown platform {platform!r}. {format_choice_hint(self._platform, platforms)}")

    @property
    def splicers(self) -> Iterable[Splicer]:
        """The splicers of all installed adapters."""
        return self._providers.keys()

    def find_splicer(self, path: str) -> Splicer | None:
        """Return the splicer of the API that serves `path`, or None."""
        return next((splicer for splicer in self._providers if splicer.serves(path)), None)

    def get_endpoint(
        self, splicer: Splicer, origin: str, model: str, detected: DetectedCapabilities = NO_DETECTED_CAPABILITIES
    ) -> ModelEndpoint:
        """Return the endpoint of `model` at `origin`, with `detected` applied to its capabilities."""
        key = (splicer, origin, model, hash_json(detected))
        endpoint = self._endpoint_cache.get(key)
        if endpoint is None:
            endpoint = self._build_endpoint(splicer, origin, model, detected)
            self._endpoint_cache.put(key, endpoint)
        return endpoint

    def _build_endpoint(
        self, splicer: Splicer, origin: str, model: str, detected: DetectedCapabilities
    ) -> ModelEndpoint:
        provider = self._providers[splicer]
        platform = splicer.resolve_platform(urlsplit(origin).hostname or "", self._platform or detected.platform)
        connection = Connection(base_url=origin, api_key=PLACEHOLDER_API_KEY, platform=platform)
        resolved = resolve_endpoint(provider, model, connection, self._plugins, self._table)
        entry = self._table.resolve_entry(resolved.deployment, model)

        caps = entry.caps.with_detected_quirks(detected.quirks or {}).without(detected.unsupported_features)
        caps = caps.without([_SCHEMA_ADAPTATION_FEATURE, *splicer.lacks(caps)])
        codec = splicer.codec(resolved.adapter.make_codec(caps.quirks))
        is_known = resolved.deployment.trusted or not self._named_models.isdisjoint(entry.model_ids)
        settings = Settings(provider, model, resolved.deployment.platform)
        usable_caps = planner.get_usable_capabilities(caps, STRATEGY, codec.lacks)
        needs_detection = detected.quirks is None and resolved.adapter.make_detector(entry.caps) is not None
        host = strip_port(resolved.address)
        return ModelEndpoint(splicer, codec, usable_caps, settings, entry, is_known, host, needs_detection)

    @functools.cached_property
    def _named_models(self) -> set[str]:
        return {model.lower() for _, model in self._table.list_models()}
