"""Parsing of the tool list and the tool changes of an Interactions request."""

from __future__ import annotations

from ..content import normalize_item
from ..parser import ParserComponent
from ..prompt import Json
from .functions import GeminiFunctionRegistry
from .interactions_state import InteractionsParseState

DEFERRED_TOOL_TOKENS = 26


def accept_v1beta_feature(state: InteractionsParseState, feature: str, is_model_supported: bool) -> bool:
    """Return whether `feature` takes effect. It requires the v1beta API version and a model that supports it."""
    message = f"'{feature}' is not supported for this model."
    return state.validator.accept_feature(feature, message, is_model_supported and state.request.is_v1beta)


class InteractionsToolParser(ParserComponent[InteractionsParseState]):
    """Parses top-level tools, and the functions that later steps add or remove.

    Attributes:
        client_search_name: The name of the client-side tool search, if the request has one.
    """

    def __init__(self, state: InteractionsParseState, functions: GeminiFunctionRegistry) -> None:
        super().__init__(state)
        self._functions = functions
        self.client_search_name: str | None = None

    def parse_tool_list(self, tools: list[Json]) -> None:
        """Parse the top-level `tools`, and append one block for each."""
        search_modes = {tool.get("execution") or "server" for tool in tools if tool["type"] == "tool_search"}
        if len(search_modes) > 1:
            self._validator.reject_request("Server and client tool search cannot be used in the same request.")
        if search_modes and self._request.platform == "vertex" and any(tool["type"] == "mcp_server" for tool in tools):
            self._validator.reject_request("'mcp_server' cannot be used together with 'tool_search'.")

        state, has_tool_search = self._state, self._model.has_tool_search
        can_defer = has_tool_search and bool(search_modes)
        for index, tool in enumerate(tools):
            path, tool_type = f"tools.{index}", tool["type"]
            if tool_type == "function":
                is_deferred = tool.get("defer_loading") and accept_v1beta_feature(state, "defer_loading", can_defer)
                tokens = DEFERRED_TOOL_TOKENS if is_deferred else None
                self._functions.declare_function(
                    path, tool["name"], tool.get("description"), tool.get("parameters"), tokens
                )
            elif tool_type != "tool_search" or accept_v1beta_feature(state, "tool_search", has_tool_search):
                self._parse_builtin_tool(path, tool)

    def append_functions(self, path: str, tools: list[Json]) -> None:
        """Register the functions `tools`, which a step adds in mid-conversation."""
        for index, tool in enumerate(tools):
            self._functions.append_function(
                f"{path}.{index}", tool["name"], tool.get("description"), tool.get("parameters")
            )

    def apply_changes(self, path: str, added: list[Json], removed: list[Json]) -> None:
        """Apply the `added_tools` and `removed_tools` of the `system_input` step at `path`."""
        if any(tool["type"] != "function" for tool in added + removed):
            self._validator.reject_request(f"{path}: only function tools can be added or removed.")
        for tool in removed:
            if tool["name"] not in self._prompt.definitions:
                self._validator.reject_request(f"{path}.removed_tools: unknown function '{tool['name']}'.")
            self._prompt.callable.discard(tool["name"])
        self.append_functions(f"{path}.added_tools", added)

    def _parse_builtin_tool(self, path: str, tool: Json) -> None:
        name = tool.get("name") or tool["type"]
        if tool.get("execution") == "client":
            self.client_search_name = name
        if tool["type"] == "mcp_server":
            self._state.mcp_servers.add(name)
        self._builder.expose_tool(name, tool.get("description"), tool.get("parameters"))
        block = self._builder.add_block(path, "tool", normalize_item(tool, "headers"))
        block.label = name
