"""Resolves functions, tools, toolsets and names to a `ToolSelection`, including name collisions between servers."""

from collections.abc import Iterable
from dataclasses import replace

from harness.engine.offers import OfferState
from harness.model.errors import ConfigError, UnknownToolError, format_choice_hint
from harness.model.messages import DISPATCHER_TOOL
from harness.runtime.registry.catalog import ToolCatalog
from harness.runtime.registry.selection import MAX_TOOLS, SelectedTool, ToolLike, ToolSelection
from harness.tools.tool import ClientDefinedTool, Tool
from harness.tools.toolset import LiveToolset, Toolset


class ToolSelector:
    """Builds one `selection`, without modifying the catalog or the offered set."""

    def __init__(self, catalog: ToolCatalog, offers: OfferState) -> None:
        self.selection = ToolSelection()
        self._catalog = catalog
        self._offers = offers
        self._known = offers.known

    # Selection for an offer

    def select_for_offer(self, items: list[ToolLike]) -> ToolSelection:
        """Select `items`, treating each object as a new tool or as a new version of a known one.

        Local tools are resolved first and so win a name collision, then MCP servers, then names.
        """
        servers = [item for item in items if isinstance(item, LiveToolset)]
        server_tools: list[tuple[LiveToolset, Tool]] = []
        all_servers = [*self._catalog.servers, *servers]
        for item in items:
            if isinstance(item, str | LiveToolset):
                continue
            if isinstance(item, Toolset):
                self._add_toolset(item)
            elif server := _find_server(item, all_servers):
                server_tools.append((server, self._catalog.resolve_tool(item)))
            else:
                self.selection.explicit_names.append(self._add_local_tool(self._catalog.resolve_tool(item), None))

        for server, tool in server_tools:
            self._add_override(server, tool)
        for server in servers:
            self._reserve_toolset_name(server)
            self.selection.member_names += self.add_listing(server, server.tools)
            self.selection.member_names += self._offers.list_group_tools(server.name)
        for server, tool in server_tools:
            self.add_listing(server, [listed for listed in server.tools if listed.name == tool.name])
            self._add_name(f"{server.name}.{tool.name}")
        for item in items:
            if isinstance(item, str):
                self._add_name(item)
        return self.selection

    def _add_toolset(self, toolset: Toolset) -> None:
        self._reserve_toolset_name(toolset)
        for member in toolset.tools:
            self.selection.member_names.append(self._add_local_tool(self._catalog.resolve_tool(member), toolset.name))

    def _reserve_toolset_name(self, toolset: Toolset) -> None:
        if self.selection.toolsets.setdefault(toolset.name, toolset) is not toolset:
            raise ConfigError(f"Two different toolsets are named {toolset.name!r}. Rename one.")
        existing = self._catalog.toolsets.get(toolset.name, toolset)
        if existing is not toolset and (isinstance(toolset, LiveToolset) or isinstance(existing, LiveToolset)):
            raise ConfigError(f"Another toolset is named {toolset.name!r} already. Rename one.")

    def _add_local_tool(self, tool: Tool, toolset_name: str | None) -> str:
        if isinstance(tool, ClientDefinedTool):
            self._check_client_name(tool.name)
        existing = self.selection.tools.get(tool.name)
        if existing and existing.tool is not tool and _get_identity(existing.tool) != _get_identity(tool):
            raise ConfigError(f"Two different tools are named {tool.name!r}. Rename one, as with @tool(name=...).")
        if toolset_name is None:
            toolset_name = self._get_toolset_name(tool.name)
        if toolset_name in self._catalog.listings:
            toolset_name = None  # The local tool takes the name, and the server's tool gets its qualified name.
        self.selection.tools[tool.name] = SelectedTool(tool, toolset_name)
        return tool.name

    def _check_client_name(self, name: str) -> None:
        """Raise `ConfigError` if a client's tool would replace or shadow a tool or toolset of the application."""
        if name in self._known:
            is_reserved = not self._known[name].from_client
        else:
            is_built_in = name.startswith("harness_") or name == DISPATCHER_TOOL.name
            is_toolset = name in self._catalog.toolsets or name.partition(".")[0] in self._catalog.toolsets
            is_reserved = is_built_in or is_toolset or name in self._offers.names_by_wire_name
        if is_reserved:
            raise ConfigError(f"A client's tool cannot be named {name!r:.80}, which the application reserves.")

    # MCP servers

    def add_listing(self, server: LiveToolset, listing: Iterable[Tool]) -> list[str]:
        """Select the tools in `listing` and return their names. A tool that cannot be added is reported to `server`."""
        listed_names = {tool.name for tool in server.tools}
        capacity = MAX_TOOLS - len(self._known) - sum(name not in self._known for name in self.selection.tools)
        original_names: dict[str, str] = {}
        for tool in listing:
            name = self._choose_name(server, tool, listed_names)
            if name is None or original_names.get(name, tool.name) != tool.name:
                server.reject_tool(tool.name, "other tools have both its name and its qualified name")
                continue
            is_new = name not in self._known and name not in self.selection.tools
            if is_new and capacity <= 0:
                server.reject_tool(tool.name, f"a session can have {MAX_TOOLS:,} tools at most")
                continue
            if is_new:
                capacity -= 1
            original_names[name] = tool.name
            key = (server.name, tool.name)
            override = self.selection.overrides.get(key) or self._catalog.overrides.get(key)
            self.selection.tools[name] = SelectedTool(
                _apply_override(tool, override) if override else tool, server.name
            )
        return list(original_names)

    def _choose_name(self, server: LiveToolset, tool: Tool, listed_names: set[str]) -> str | None:
        """Return the tool's own name if available, else "server.tool", else None. A qualified name is permanent."""
        qualified_name = f"{server.name}.{tool.name}"
        can_qualify = qualified_name not in listed_names and self._is_name_available(qualified_name, server)
        if can_qualify and qualified_name in self._known:
            return qualified_name
        if self._is_name_available(tool.name, server):
            return tool.name

        existing = self._catalog.tools.get(tool.name)
        if existing and tool.name not in self.selection.tools and server.owns_tool(existing):
            self._add_override(server, existing)  # A copy of this tool was registered before its server.
            return tool.name
        return qualified_name if can_qualify else None

    def _is_name_available(self, name: str, server: LiveToolset) -> bool:
        is_unused = name not in self._known and name not in self.selection.tools
        return is_unused or self._get_toolset_name(name) == server.name

    def _get_toolset_name(self, tool_name: str) -> str | None:
        if tool_name in self.selection.tools:
            return self.selection.tools[tool_name].toolset_name
        return self._known[tool_name].group if tool_name in self._known else None

    def _add_override(self, server: LiveToolset, copy: Tool) -> None:
        """Apply the options of `copy` to the server's tool in this listing and every later one."""
        if any(copy is listed for listed in server.tools):
            return
        key = (server.name, copy.name)
        existing = self.selection.overrides.get(key) or self._catalog.overrides.get(key)
        self.selection.overrides[key] = _apply_override(existing, copy) if existing else copy

    # Names

    def _add_name(self, name: str) -> None:
        toolset_name, _, member_name = name.partition(".")
        if name in self._known or name in self.selection.tools:
            self.selection.explicit_names.append(name)
        elif name in self._catalog.toolsets:
            self._add_known_toolset(name)
        elif member_name and self._get_toolset_name(member_name) == toolset_name:
            self.selection.explicit_names.append(member_name)
        elif name not in self.selection.toolsets:
            hint = format_choice_hint(name, [*self._known, *self.selection.tools, *self._catalog.toolsets])
            raise UnknownToolError(f"There is no tool or toolset named {name!r}. {hint}")

    def _add_known_toolset(self, name: str) -> None:
        self.selection.toolsets[name] = self._catalog.toolsets[name]
        if name in self._catalog.listings:
            self.selection.member_names += self._offers.list_group_tools(name)
        else:
            self.selection.member_names += self._catalog.member_names[name]

    # Selection for a retraction

    def select_for_retraction(self, items: list[ToolLike]) -> ToolSelection:
        """Select `items` by name. Raises `UnknownToolError` for a name that is not known.

        An ambiguous name selects both the tool and the toolset, and a toolset includes its former members.
        """
        for item in items:
            if isinstance(item, str):
                self._add_name(item)
                if item in self._catalog.toolsets:
                    self._add_known_toolset(item)
            elif isinstance(item, Toolset) and item.name in self._catalog.toolsets:
                self._add_known_toolset(item.name)
            elif isinstance(item, Toolset):
                for member in item.tools:
                    self._add_name(member.name)
            else:
                name, server = self._catalog.resolve_tool(item).name, _find_server(item, self._catalog.servers)
                self._add_name(f"{server.name}.{name}" if server else name)
        for toolset_name in self.selection.toolsets:
            self.selection.member_names += self._offers.list_group_tools(toolset_name)
        return self.selection


def _find_server(item: ToolLike, servers: list[LiveToolset]) -> LiveToolset | None:
    if not (servers and isinstance(item, Tool)):
        return None
    return next((server for server in servers if server.owns_tool(item)), None)


def _apply_override(tool: Tool, override: Tool) -> Tool:
    """Return `tool` with the options of `override`. An override cannot turn off `approval` or `destructive`."""
    return replace(
        tool,
        approval=override.approval or tool.approval,
        destructive=override.destructive or tool.destructive,
        parallel=override.parallel,
        timeout=override.timeout,
        strict=override.strict,
        external=override.external,
        annotations=override.annotations,
    )


def _get_identity(tool: Tool) -> tuple[object, ...]:
    """Return the values that are equal for duplicates, such as a function passed both alone and in a toolset."""
    options = (tool.destructive, tool.approval, tool.external, tool.annotations)
    return tool.function, tool.description, tool.parameters, tool.hosted, options
