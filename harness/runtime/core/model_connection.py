"""The endpoint to which a session sends requests, and changes of its model or settings."""

import logging
import os
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from harness.engine.events import FeatureDropped, PrefixInvalidated
from harness.engine.failure_processing import disable_feature
from harness.engine.target import ModelTarget
from harness.model.content import JSON
from harness.model.errors import ConfigError, StateError
from harness.model.options import apply_options
from harness.model.settings import Settings
from harness.planning import planner
from harness.providers.endpoint import Endpoint
from harness.providers.transport import Connection, Transport
from harness.runtime.core import budget
from harness.runtime.core.event_log import EventLog, atomic, atomic_and_saved
from harness.runtime.core.system_function import SystemFunction
from harness.runtime.effects.effect_types import EffectGenerator, Send

logger = logging.getLogger("harness")
KeywordOptions = Mapping[str, Any]
"""The keyword arguments that the application passed to a session or to `switch()`."""
_CONNECTION_OPTION_NAMES = tuple(field.name for field in fields(Connection))


class ModelConnection:
    """One session's current endpoint, and the state that is valid only for that endpoint.

    Attributes:
        event_log: The session's event log.
        endpoint: The model, adapter and transport of the next request.
        memory_key: The key of `endpoint` in the tree's `EndpointMemory`.
        last_body: The body of the last successful request, from which a keep-alive is built.
        system_function: Computes the system prompt of each request, or None if the prompt is constant.
        unconfirmed_downgrades: Features disabled after a rejection. They enter the `EndpointMemory` only once a
            request succeeds without them.
    """

    def __init__(self, event_log: EventLog, endpoint: Endpoint) -> None:
        self.event_log = event_log
        self.last_body: JSON | None = None
        self.system_function: SystemFunction | None = None
        self.unconfirmed_downgrades: list[FeatureDropped] = []
        self._set_endpoint(endpoint)

    def _set_endpoint(self, endpoint: Endpoint) -> None:
        event_log = self.event_log
        self.endpoint = endpoint
        self.memory_key = event_log.tree.memory.compute_key(endpoint)
        event_log.tree.open_transports.add(endpoint.transport)
        self._set_target(event_log.tree.memory.get_detected_quirks(self.memory_key) or {})

    def _set_target(self, detected_quirks: JSON) -> None:
        endpoint, strategy = self.endpoint, self.event_log.get_strategy()
        caps = endpoint.caps.with_detected_quirks(detected_quirks) if detected_quirks else endpoint.caps
        self.event_log.engine.set_target(
            ModelTarget(endpoint.issuer, caps, strategy, endpoint.adapter.make_codec, endpoint.get_prices)
        )

    def recreate_endpoint(self) -> None:
        """Replace the endpoint with an equivalent one that has a new transport."""
        previous = self.endpoint
        self._set_endpoint(Endpoint(f"{previous.provider}:{previous.model}", previous.options, previous.plugins))

    # Detection

    def detect_quirks(self) -> EffectGenerator[None]:
        """Run the endpoint's detector, if it has one whose result is not cached, and use the result."""
        endpoint, key, memory = self.endpoint, self.memory_key, self.event_log.tree.memory
        if endpoint.detector is None:
            return
        if memory.get_detected_quirks(key) is None:
            try:
                memory.record_detected_quirks(key, (yield Send(endpoint.detector, {})))
            except Exception as error:  # The request that follows reports an outage, and retries.
                logger.info("Cannot detect the capabilities of %s: %s", endpoint.address, type(error).__name__)
        self._apply_detected_quirks()

    @atomic
    def _apply_detected_quirks(self) -> None:
        """Use the cached quirks, and invalidate a prefix that was rendered with quirks that the server lacks."""
        engine = self.event_log.engine
        detected_quirks = self.event_log.tree.memory.get_detected_quirks(self.memory_key)
        if detected_quirks is None:
            return
        quirks, history = {**detected_quirks, **self.endpoint.caps.quirks}, engine.state.history
        if engine.target.caps.quirks != quirks:
            self._set_target(detected_quirks)
        is_outdated = history.prefix.layout.has_outdated_quirks(quirks, detected_quirks)
        strategy = engine.target.strategy
        if not history.needs_rewrite and (is_outdated or not engine.caps.has(strategy.needs)):
            engine.record_event(PrefixInvalidated("the server's version or chat template changed"))
        if not engine.caps.has(strategy.needs):
            raise ConfigError(
                f"The version or chat template of the server at {self.endpoint.address} does not support the "
                f'{strategy.name!r} strategy. Use strategy="auto".'
            )

    # Settings

    @atomic
    def apply_settings(self, endpoint: Endpoint, settings: Settings) -> None:
        """Use `endpoint` and `settings` from the next request on. If validation raises, nothing changes."""
        event_log = self.event_log
        settings = endpoint.resolve_settings(settings)
        has_inherited_budget = event_log.parent is not None and budget.has_budget(event_log.parent)
        if (settings.budget is not None or has_inherited_budget) and endpoint.get_prices() is None:
            raise ConfigError(
                f"{endpoint.model} has no known price, so budget cannot be enforced. "
                'Pass capabilities={"price": {"input": ..., "output": ...}}, in dollars per million tokens.'
            )
        endpoint.check_hosted_tools(event_log.state.offers.current.values())

        previous_choice = event_log.state.settings.tool_choice
        if endpoint.caps.grammar_mask and (previous_choice == "none") != (settings.tool_choice == "none"):
            event_log.engine.record_event(PrefixInvalidated('this server gets no tool list under tool_choice="none"'))
        if settings != event_log.state.settings:
            event_log.engine.record_event(settings)
            self.last_body = None
        if endpoint is not self.endpoint or event_log.engine.target.strategy.name != settings.strategy:
            self._set_endpoint(endpoint)
            self.unconfirmed_downgrades.clear()
        if not event_log.has_request_in_flight:
            self._disable_unsupported_features()

    def _disable_unsupported_features(self) -> None:
        """Disable the features that the `EndpointMemory` lists as unsupported by the endpoint."""
        event_log = self.event_log
        for feature, reason in event_log.tree.memory.get_unsupported_features(self.memory_key).items():
            if feature not in event_log.state.dropped_features and planner.can_drop_feature(
                feature, event_log.state.settings.strategy
            ):
                disable_feature(event_log.engine, feature, reason)

    @atomic_and_saved
    def update_settings(self, options: KeywordOptions) -> None:
        """Change the settings named in `options`, on the current endpoint."""
        self.apply_settings(self.endpoint, apply_options(self.event_log.state.settings, options))

    @atomic_and_saved
    def switch_endpoint(self, endpoint: Endpoint, options: KeywordOptions) -> None:
        """Switch to `endpoint` and apply `options`. Raises `StateError` while a request is in flight."""
        if self.event_log.has_request_in_flight:
            raise StateError("Cannot switch while a request is in flight. Call switch() between runs or inside a tool.")
        self.apply_settings(
            endpoint, apply_options(reset_vendor_settings(self.event_log.state.settings, endpoint), options)
        )

    # Transports

    def pop_unused_transports(self) -> list[Transport]:
        """Remove and return the tree's transports that no open session uses. The caller must close them."""
        tree = self.event_log.tree
        if tree.pid != os.getpid() or (len(tree.open_transports) == 1 and not self.event_log.is_closed):
            return []
        return self._pop_unused_transports()

    @atomic
    def _pop_unused_transports(self) -> list[Transport]:
        return self.event_log.tree.pop_unused_transports()


def resolve_next_endpoint(current: Endpoint, model: str, options: KeywordOptions) -> Endpoint:
    """Return the endpoint for a switch from `current` to `model`.

    It inherits the connection options only if the provider is the same and `options` has no `client` or `base_url`.
    """
    capabilities = current.options.get("capabilities")
    if not isinstance(capabilities, Mapping):  # A file's rules name their models. A dict applies to one model only.
        options = {"capabilities": capabilities, **options}
    endpoint = Endpoint(model, options, current.plugins)
    if endpoint.provider != current.provider or options.get("client") or options.get("base_url"):
        return endpoint
    inherited = {name: current.options[name] for name in _CONNECTION_OPTION_NAMES if name in current.options}
    return Endpoint(model, {**inherited, **options}, current.plugins)


def reset_vendor_settings(settings: Settings, endpoint: Endpoint) -> Settings:
    """Return `settings` with its vendor-specific values reset, if `endpoint` has a different provider."""
    if endpoint.provider == settings.provider:
        return settings
    return replace(settings, options={}, effort=None, max_tokens=None, cache_ttl=None)
