"""Keeps the tools that a client defines equal to the list that it last sent, and restores them after a restart."""

from collections.abc import Iterable
from functools import partial

from harness.engine.events import OfferAction, OfferChanged
from harness.model.errors import ConfigError, LimitError
from harness.runtime.core.event_log import atomic
from harness.runtime.registry.tool_registry import ToolRegistry
from harness.tools.tool import ClientDefinedTool

MAX_CLIENT_TOOLS = 1_000


def to_client_tool_list(tools: Iterable[ClientDefinedTool]) -> list[ClientDefinedTool]:
    """Return `tools` as a list. Raises `ConfigError` unless each is a `ClientDefinedTool`."""
    items = list(tools) if isinstance(tools, Iterable) else None
    if items is None or not all(isinstance(item, ClientDefinedTool) for item in items):
        raise ConfigError(
            "set_client_tools() takes a list of ClientDefinedTool objects. Pass any other tool to offer()."
        )
    return items


def set_client_tools(registry: ToolRegistry, tools: Iterable[ClientDefinedTool]) -> None:
    """Make exactly `tools` available among the client's tools. If this raises, nothing has changed."""
    apply_listing = partial(_apply_listing, registry, to_client_tool_list(tools))
    registry.event_log.apply_or_roll_back(apply_listing, registry.catalog.create_rollback)


def _apply_listing(registry: ToolRegistry, tools: list[ClientDefinedTool]) -> None:
    engine = registry.event_log.engine
    offers = engine.state.offers
    known_names = list_client_tools(registry)
    if len(known_names | {tool.name for tool in tools}) > MAX_CLIENT_TOOLS:
        raise LimitError(f"A session's clients can define at most {MAX_CLIENT_TOOLS:,} different tools.")
    selection = registry.select_tools(list(tools))
    registry.register_for_offer(selection)
    if unlisted_names := known_names - selection.tools.keys() - offers.unreachable:
        engine.record_event(OfferChanged(OfferAction.MARK_UNREACHABLE, tuple(sorted(unlisted_names))))
    unchanged_names = offers.scopes[-1].names | offers.retracted | offers.cooldowns.keys()
    if new_names := tuple(name for name in selection.tools if name not in unchanged_names):
        engine.record_event(OfferChanged(OfferAction.OFFER, new_names))
    registry.refresh_offers()


@atomic
def list_client_tools(registry: ToolRegistry) -> frozenset[str]:
    """Return the names of all the tools that clients have defined, whether or not they are offered."""
    return registry.event_log.state.offers.client_tool_names


@atomic
def restore_client_tools(registry: ToolRegistry) -> None:
    """Recreate the tools that a client listed last from their stored definitions."""
    offers = registry.event_log.state.offers
    for name in list_client_tools(registry) - offers.unreachable - registry.catalog.tools.keys():
        definition = offers.known[name]
        registry.catalog.tools[name] = ClientDefinedTool(name, definition.description, definition.parameters)
