"""Discovers, loads and validates plugins. An installed plugin that fails is skipped, and its error is recorded."""

import functools
import inspect
import logging
from collections.abc import Iterable, Mapping
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import pluggy

from harness.model.errors import ConfigError, PluginError, format_choice_hint
from harness.planning.models.table import CapabilityRule, parse_rule
from harness.planning.strategies import BUILT_IN_STRATEGIES, Strategy
from harness.providers import hookspecs
from harness.providers.adapter import Adapter
from harness.providers.log_format import LogFormat

logger = logging.getLogger("harness")


class PluginRegistry:
    """The installed plugins, and the `extra` ones that the user passed.

    Attributes:
        providers: The adapter classes, by provider name.
        strategies: The built-in and plugin strategies, by name.
        rules: The plugins' capability rules.
        load_errors: The error message for each installed plugin that failed to load, by entry point name.
        hook: The pluggy hook relay, which calls every plugin's implementation.
        implemented_hooks: The names of the hooks that have an implementation. Callers skip the others.
    """

    def __init__(self, extra: Iterable[object] = ()) -> None:
        self.providers: dict[str, type[Adapter]] = {}
        self.strategies: dict[str, Strategy] = {strategy.name: strategy for strategy in BUILT_IN_STRATEGIES}
        self.rules: list[CapabilityRule] = []
        self.load_errors: dict[str, str] = {}
        self._manager = pluggy.PluginManager("harness")
        self._manager.add_hookspecs(hookspecs)
        self.hook = self._manager.hook

        for entry_point in _list_entry_points():
            try:
                self._register_plugin(entry_point.name, _load_entry_point(entry_point))
            except PluginError as error:
                self.load_errors[entry_point.name] = str(error)
                _log_warning_once(str(error))
        for plugin in extra:
            if not self._manager.is_registered(plugin):
                self._register_plugin(getattr(plugin, "__name__", type(plugin).__name__), plugin)

        callers = vars(self.hook).items()
        self.implemented_hooks = frozenset(name for name, caller in callers if caller.get_hookimpls())

    def get_provider(self, name: str) -> type[Adapter]:
        """Return the adapter class for `name`. Raises `ConfigError` if it is unknown or its plugin failed to load."""
        if name in self.providers:
            return self.providers[name]
        if name in self.load_errors:
            raise PluginError(f"{self.load_errors[name]}. Fix or uninstall the plugin.")
        if not self.providers and not self.load_errors:
            raise PluginError(
                "No provider is registered, because the metadata of the distribution 'tool-routing-harness' was not "
                "found. Run `pip install .` in the clone, or include the metadata in the application's bundle."
            )
        sentences = [
            f"Unknown provider {name!r}.",
            format_choice_hint(name, self.providers),
            *self.load_errors.values(),
        ]
        raise ConfigError(" ".join(sentences))

    def load_log_formats(self) -> list[LogFormat]:
        """Return the plugins' log formats, in the order of registration. A plugin whose hook fails is skipped."""
        formats: list[LogFormat] = []
        for implementation in self.hook.harness_log_formats.get_hookimpls():
            try:
                formats += [
                    *map(_validate_log_format, self._call_plugin_hook(implementation.plugin, "harness_log_formats"))
                ]
            except Exception as error:
                name = implementation.plugin_name.rpartition("-")[0]
                _log_warning_once(str(_build_plugin_error(name, "in harness_log_formats", error)))
        return formats

    def _register_plugin(self, name: str, plugin: object) -> None:
        """Register `plugin` atomically: if any of its hooks fails, nothing is registered."""
        stage = "on loading"
        try:
            self._manager.register(plugin, f"{name}-{id(plugin)}")
            self._manager.check_pending()
            stage = "in harness_providers"
            providers = [self._validate_provider(each) for each in self._call_plugin_hook(plugin, "harness_providers")]
            stage = "in harness_strategies"
            strategies = [
                self._validate_strategy(each) for each in self._call_plugin_hook(plugin, "harness_strategies")
            ]
            stage = "in harness_capabilities"
            rules = [parse_rule(row, "a rule") for row in self._call_plugin_hook(plugin, "harness_capabilities")]
        except Exception as error:
            if self._manager.is_registered(plugin):
                self._manager.unregister(plugin)
            raise _build_plugin_error(name, stage, error) from error
        self.providers |= {provider.name: provider for provider in providers}
        self.strategies |= {strategy.name: strategy for strategy in strategies}
        self.rules += rules

    def _call_plugin_hook(self, plugin: object, hook: str) -> list[Any]:
        """Call `hook` on `plugin` alone, so that an exception is attributed to the right plugin."""
        if not any(each.plugin is plugin for each in getattr(self.hook, hook).get_hookimpls()):
            return []
        others = [each for each in self._manager.get_plugins() if each is not plugin]
        results = self._manager.subset_hook_caller(hook, others)()
        if not results:
            raise TypeError("the hook must return a list, not None")
        return [item for result in results for item in result]

    def _validate_provider(self, provider: object) -> type[Adapter]:
        if not (inspect.isclass(provider) and issubclass(provider, Adapter)):
            raise TypeError(f"the hook must return subclasses of harness.plugin.Provider, not {provider!r}")
        if inspect.isabstract(provider):
            raise TypeError(f"{provider.__name__} does not implement {', '.join(sorted(provider.__abstractmethods__))}")
        _check_name(provider, self.providers)
        return provider

    def _validate_strategy(self, strategy: object) -> Strategy:
        if not isinstance(strategy, Strategy):
            raise TypeError(f"the hook must return instances of harness.plugin.Strategy, not {strategy!r}")
        _check_name(strategy, self.strategies)
        return strategy


def _validate_log_format(log_format: object) -> LogFormat:
    if not (isinstance(log_format, LogFormat) and hasattr(log_format, "name")):
        raise TypeError(f"the hook must return named instances of harness.plugin.LogFormat, not {log_format!r}")
    return log_format


def _list_entry_points() -> list[EntryPoint]:
    """Return the entry points with the built-in adapters first, so that a name conflict rejects the other plugin."""
    return sorted(
        entry_points(group="harness"),
        key=lambda entry_point: (not entry_point.value.startswith("harness."), entry_point.name),
    )


def _load_entry_point(entry_point: EntryPoint) -> object:
    try:
        return entry_point.load()
    except Exception as error:
        raise _build_plugin_error(entry_point.name, "on loading", error) from error


def _build_plugin_error(name: str, stage: str, error: Exception) -> PluginError:
    return PluginError(f"The plugin {name!r} failed {stage}: {type(error).__name__}: {error}")


def _check_name(item: object, registered: Mapping[str, object]) -> None:
    name = getattr(item, "name", None)
    if not isinstance(name, str) or not name or name != name.lower() or ":" in name or name in registered:
        raise ValueError(f"{item!r} must have a lower-case `name` with no colon, other than {', '.join(registered)}")


@functools.cache
def _log_warning_once(message: str) -> None:
    logger.warning("%s. The plugin is skipped.", message)


@functools.cache
def load_installed_plugins() -> PluginRegistry:
    """Return the registry of installed plugins. The result is cached, since discovery reads the file system."""
    return PluginRegistry()
