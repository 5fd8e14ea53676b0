"""Switches a session to a fallback model when its current model is unavailable."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from harness.model.errors import ConfigError, HarnessError, ProviderError
from harness.model.options import apply_options
from harness.model.settings import Settings
from harness.providers.endpoint import Endpoint
from harness.runtime.core.model_connection import KeywordOptions, ModelConnection, resolve_next_endpoint
from harness.runtime.options import Fallback, ModelOptions, check_option_names

logger = logging.getLogger("harness")
PORTABLE_EFFORTS = ("low", "medium", "high")
"""The values of `effort` that every vendor supports."""


@dataclass(frozen=True)
class _FallbackModel:
    endpoint: Endpoint
    options: KeywordOptions


class FallbackChain:
    """A session's primary model, followed by its fallback models in order."""

    def __init__(self, primary: Endpoint, primary_settings: Settings, fallbacks: Iterable[Fallback]) -> None:
        if isinstance(fallbacks, str | Mapping):
            fallbacks = [fallbacks]
        fallback_models = [_parse_fallback(primary, fallback) for fallback in fallbacks]
        self._primary_settings = primary_settings
        self._models = [_FallbackModel(primary, {}), *fallback_models] if fallback_models else []

    def iter_switches(self, connection: ModelConnection, error: ProviderError) -> Iterator[str]:
        """Switch `connection` to each other model in turn and yield its name. Skip any that cannot be configured."""
        failed_key = _get_endpoint_key(connection.endpoint)
        for model in self._models:
            endpoint = model.endpoint
            if _get_endpoint_key(endpoint) == failed_key:
                continue
            try:
                endpoint.transport.connect(asynchronous=connection.event_log.tree.is_async)
                settings = self._restore_primary_settings(self._remove_fallback_options(connection), endpoint)
                connection.apply_settings(
                    endpoint, apply_options(_reset_unsupported_settings(settings, endpoint), model.options)
                )
            except HarnessError as switch_error:
                logger.warning("Cannot fall back to %s: %s", endpoint.model, switch_error)
                continue
            logger.warning("Falling back to %s after an error: %s", endpoint.model, error)
            yield endpoint.model

    def _remove_fallback_options(self, connection: ModelConnection) -> Settings:
        """Return the current settings, with each option of the active fallback reset to its primary value."""
        primary = self._primary_settings
        active_models = (model for model in self._models if model.endpoint is connection.endpoint)
        names = [name for model in active_models for name in model.options if hasattr(primary, name)]
        primary_values = {name: getattr(primary, name) for name in names if name != "platform"}
        return replace(connection.event_log.state.settings, **primary_values)

    def _restore_primary_settings(self, settings: Settings, endpoint: Endpoint) -> Settings:
        """If `endpoint` returns to the primary provider, restore the settings that another provider had reset."""
        primary = self._primary_settings
        if endpoint.provider != primary.provider or settings.provider == primary.provider:
            return settings
        return replace(
            settings,
            provider=primary.provider,
            options=primary.options,
            effort=settings.effort or primary.effort,
            cache_ttl=primary.cache_ttl,
            strategy=primary.strategy,
            tool_choice=primary.tool_choice,
        )


def _parse_fallback(primary: Endpoint, fallback: Fallback) -> _FallbackModel:
    arguments = {"model": fallback} if isinstance(fallback, str) else fallback
    if not isinstance(arguments, Mapping) or "model" not in arguments:
        raise ConfigError('Each fallback must be a model name, or a dict with "model" and the arguments of switch().')
    options = {name: value for name, value in arguments.items() if name != "model"}
    check_option_names(options, ModelOptions)
    apply_options(Settings("", "", ""), options)  # Validate the values now, not during an outage.
    return _FallbackModel(resolve_next_endpoint(primary, arguments["model"], options), options)


def _get_endpoint_key(endpoint: Endpoint) -> tuple[str, ...]:
    return endpoint.provider, endpoint.model, endpoint.address, endpoint.platform


def _reset_unsupported_settings(settings: Settings, endpoint: Endpoint) -> Settings:
    """Return `settings` with each value that `endpoint` does not support reset to its default."""
    capabilities = endpoint.caps
    if endpoint.provider != settings.provider:
        effort = settings.effort if settings.effort in PORTABLE_EFFORTS else None
        settings = replace(settings, options={}, effort=effort)
    if settings.cache_ttl not in (capabilities.cache_ttl, capabilities.long_ttl):
        settings = replace(settings, cache_ttl=None)
    if not capabilities.has(endpoint.plugins.strategies[settings.strategy].needs):
        settings = replace(settings, strategy="auto")
    if settings.tool_choice != "none" and not capabilities.can_force_call(settings.options):
        settings = replace(settings, tool_choice="auto")
    return settings
