"""Holds the tool objects, with their handlers, that correspond to the engine's tool definitions."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from harness.engine.engine import Engine
from harness.engine.events import OfferAction, OfferChanged, ToolsDefined
from harness.engine.offers import OfferState
from harness.model.errors import ConfigError, LimitError
from harness.model.messages import DISPATCHER_TOOL, LOADER, NO_OP_TOOL, Definition, alias
from harness.runtime.registry.selection import MAX_TOOLS, ToolLike, ToolSelection
from harness.tools.hosted import HostedMCP
from harness.tools.tool import ClientDefinedTool, Tool, convert_to_tool
from harness.tools.toolset import LiveToolset, Toolset

_RESERVED_WIRE_NAMES = frozenset(definition.wire for definition in (NO_OP_TOOL, DISPATCHER_TOOL, LOADER))
_last_definitions: WeakKeyDictionary[Tool, Definition] = WeakKeyDictionary()
"""Sessions share a tool's definition, so that its cached properties are computed once."""


@dataclass
class ToolCatalog:
    """One session's tool and toolset objects.

    Attributes:
        tools: The tools, by their name in the session.
        toolsets: The toolsets, skills and MCP servers, by name.
        member_names: The tool names of each static toolset.
        listings: The tool list last read from each MCP server, or None if it must be read again.
        overrides: The application's stricter copies of MCP tools, by server name and the server's name for the tool.
        hosted_addresses: The URL and token of each hosted MCP server.
        tools_by_function: The tools created from each function, by name.
        attached_servers: The MCP servers that this catalog must detach. Inherited servers belong to the parent.
    """

    tools: dict[str, Tool] = field(default_factory=dict)
    toolsets: dict[str, Toolset] = field(default_factory=dict)
    member_names: dict[str, list[str]] = field(default_factory=dict)
    listings: dict[str, Sequence[Tool] | None] = field(default_factory=dict)
    overrides: dict[tuple[str, str], Tool] = field(default_factory=dict)
    hosted_addresses: dict[str, tuple[str, str | None]] = field(default_factory=dict)
    tools_by_function: dict[object, dict[str, Tool]] = field(default_factory=dict)
    attached_servers: list[LiveToolset] = field(default_factory=list)

    @property
    def servers(self) -> list[LiveToolset]:
        """All registered MCP servers, including inherited ones."""
        toolsets = (self.toolsets[name] for name in self.listings)
        return [toolset for toolset in toolsets if isinstance(toolset, LiveToolset)]

    def copy(self) -> "ToolCatalog":
        """Return a catalog with the same tools and no attached servers."""
        return ToolCatalog(
            dict(self.tools),
            dict(self.toolsets),
            dict(self.member_names),
            dict(self.listings),
            dict(self.overrides),
            self.hosted_addresses,
            dict(self.tools_by_function),
        )

    def create_rollback(self) -> Callable[[], None]:
        """Return a function that restores the current `tools` and invalidates every server's listing."""
        tools = dict(self.tools)

        def restore_tools() -> None:
            self.tools = tools
            self.listings = dict.fromkeys(self.listings)

        return restore_tools

    def attach_servers(self, items: Iterable[ToolLike], *, required: bool = True) -> None:
        """Connect the new MCP servers in `items`. This blocks, so the caller must not hold the lock."""
        for item in items:
            if isinstance(item, LiveToolset) and item.name not in self.toolsets and item not in self.attached_servers:
                item.attach_session(required=required)
                self.attached_servers.append(item)

    def resolve_tool(self, item: Tool | Callable[..., Any]) -> Tool:
        """Return the `Tool` for `item`. A registered function resolves to its existing tool, with its options."""
        function = item.source_function if isinstance(item, Tool) else item
        candidates = self.tools_by_function.get(function) if isinstance(function, Hashable) else None
        if not candidates:
            return convert_to_tool(item)
        function_name = getattr(function, "__name__", "")
        if function_name in candidates:
            return candidates[function_name]
        if len(candidates) > 1:
            names = ", ".join(map(repr, candidates))
            raise ConfigError(f"The function is the handler of several tools: {names}. Pass the name of one.")
        return next(iter(candidates.values()))

    def register_selection(self, selection: ToolSelection, engine: Engine) -> None:
        """Store the objects of `selection`, and record each new or changed definition in `engine`."""
        offers = engine.state.offers
        if len(offers.known) + sum(name not in offers.known for name in selection.tools) > MAX_TOOLS:
            raise LimitError(f"A session can have at most {MAX_TOOLS:,} tools.")
        self._invalidate_displaced_listings(selection, offers)

        changed_definitions = tuple(
            definition
            for definition in build_definitions(selection, offers)
            if _has_changed(definition, offers.known.get(definition.name))
        )
        changed_instructions = {
            name: toolset.instructions
            for name, toolset in selection.toolsets.items()
            if toolset.instructions != offers.instructions.get(name, "")
        }
        if changed_definitions or changed_instructions:
            engine.record_event(ToolsDefined(changed_definitions, changed_instructions))
        if restored_names := tuple(name for name in selection.tools if name in offers.unreachable):
            engine.record_event(OfferChanged(OfferAction.MARK_REACHABLE, restored_names))

        for name, toolset in selection.toolsets.items():
            self._store_toolset(name, toolset)
        for name, selected in selection.tools.items():
            self._store_tool(name, selected.tool, is_from_server=selected.toolset_name in self.listings)
        self.overrides |= selection.overrides

    def _invalidate_displaced_listings(self, selection: ToolSelection, offers: OfferState) -> None:
        """Invalidate the listing of each server that loses a tool name to another tool in `selection`."""
        for name, selected in selection.tools.items():
            owner = offers.known[name].group if name in offers.known else None
            if owner in self.listings and owner != selected.toolset_name:
                self.listings[owner] = None

    def _store_toolset(self, name: str, toolset: Toolset) -> None:
        self.toolsets[name] = toolset
        if isinstance(toolset, LiveToolset):
            self.listings.setdefault(name, None)
        else:
            self.member_names[name] = [self.resolve_tool(member).name for member in toolset.tools]
        if isinstance(toolset, HostedMCP):
            self.hosted_addresses = {**self.hosted_addresses, name: toolset.address}

    def _store_tool(self, name: str, item: Tool, *, is_from_server: bool) -> None:
        self.tools[name] = item
        function = item.function
        if function is not None and isinstance(function, Hashable) and not is_from_server:
            self.tools_by_function[function] = {**self.tools_by_function.get(function, {}), name: item}


def build_definitions(selection: ToolSelection, offers: OfferState) -> list[Definition]:
    """Return a definition for each tool object in `selection`. A known tool keeps its wire name."""
    definitions = []
    assigned_names: set[str] = set()
    for name, (item, toolset_name) in selection.tools.items():
        if name in offers.known:
            wire_name = offers.known[name].wire
        else:
            wire_name = alias(name)
            is_other_tool_name = wire_name != name and wire_name in selection.tools
            is_taken = (
                wire_name in assigned_names
                or wire_name in offers.names_by_wire_name
                or wire_name in _RESERVED_WIRE_NAMES
            )
            if is_other_tool_name or is_taken:
                wire_name = alias(name, taken=True)
        assigned_names.add(wire_name)
        definitions.append(_get_definition(item, name, wire_name, toolset_name))
    return definitions


def _get_definition(item: Tool, name: str, wire_name: str, toolset_name: str | None) -> Definition:
    definition = _last_definitions.get(item)
    if definition is None or (definition.name, definition.wire, definition.group) != (name, wire_name, toolset_name):
        definition = _last_definitions[item] = Definition(
            name,
            wire_name,
            item.description,
            dict(item.parameters),
            hosted=item.hosted,
            strict=item.strict,
            group=toolset_name,
            destructive=item.destructive,
            from_client=isinstance(item, ClientDefinedTool),
        )
    return definition


def _has_changed(new: Definition, old: Definition | None) -> bool:
    """Compare all fields. `Definition.__eq__` compares only those that the model sees."""
    if old is None or new != old:
        return True
    return (new.group, new.destructive, new.from_client) != (old.group, old.destructive, old.from_client)
