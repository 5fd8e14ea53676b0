"""Builds the components of a new session."""

import time

from harness.engine.engine import Engine
from harness.model.errors import ConfigError
from harness.model.options import apply_options
from harness.model.settings import Settings
from harness.providers.endpoint import Endpoint
from harness.providers.endpoint_memory import EndpointMemory
from harness.providers.plugin_registry import PluginRegistry, load_installed_plugins
from harness.runtime.components import SessionComponents
from harness.runtime.core.event_log import EventLog, atomic
from harness.runtime.core.hook_dispatcher import SessionReference
from harness.runtime.core.model_connection import KeywordOptions
from harness.runtime.core.session_tree import SessionTree
from harness.runtime.core.system_function import create_system_function
from harness.runtime.registry.selection import ToolLike, Tools
from harness.runtime.registry.tool_filter import ToolFilter
from harness.runtime.registry.tool_registry import ToolRegistry


def create_components(
    get_session: SessionReference,
    model: str,
    tools: Tools,
    offered: Tools | None,
    options: KeywordOptions,
    *,
    is_async: bool = False,
) -> SessionComponents:
    """Return the components of a root session with an empty history and its initial offered set."""
    endpoint = Endpoint(model, options, load_session_plugins(options))
    settings = endpoint.resolve_settings(apply_options(Settings("", "", ""), options))
    event_log = EventLog(
        Engine.from_settings(settings), create_session_tree(options, is_async=is_async), endpoint.plugins
    )
    components = SessionComponents(event_log, endpoint, get_session)
    with components.release_on_error():
        components.connection.apply_settings(endpoint, settings)
        components.connection.system_function = create_system_function(options.get("system"), options.get("context"))
        registry = components.registry
        registry.tool_filter = create_tool_filter(options)
        items = registry.connect_tools(tools)
        _offer_initial_tools(registry, items, None if offered is None else registry.connect_tools(offered))
    return components


def load_session_plugins(options: KeywordOptions) -> PluginRegistry:
    """Return the installed plugins, together with those of the `plugins` option."""
    extra_plugins = list(options.get("plugins", ()))
    return PluginRegistry(extra_plugins) if extra_plugins else load_installed_plugins()


def create_tool_filter(options: KeywordOptions) -> ToolFilter | None:
    """Return the filter for the `tool_filter` and `context` options, or None if there is none."""
    predicate = options.get("tool_filter")
    return None if predicate is None else ToolFilter(predicate, options.get("context"))


def create_session_tree(options: KeywordOptions, *, is_async: bool) -> SessionTree:
    """Return the tree for a root session, with the `clock` and `memory` options."""
    memory = options.get("memory") or EndpointMemory()
    if not isinstance(memory, EndpointMemory):
        raise ConfigError(f"memory= takes an EndpointMemory, not {type(memory).__name__}.")
    return SessionTree(options.get("clock", time.time), memory, is_async=is_async)


@atomic
def _offer_initial_tools(registry: ToolRegistry, tools: list[ToolLike], offered: list[ToolLike] | None) -> None:
    if offered is None:
        selection = registry.select_tools(tools)
        # Treat every tool as a toolset member, so that destructive tools are not offered by default.
        selection.member_names, selection.explicit_names = list(selection.names), []
    else:
        registry.register_tools(tools)
        selection = registry.select_tools(offered)
    registry.offer_selection(selection)
