"""Parsing of the tool list, the tool change items and the tool choice of a Responses request."""

from __future__ import annotations

from ..content import normalize_item
from ..parser import ParserComponent
from ..prompt import Json, PromptBlock
from .responses_state import ResponsesParseState
from .tools import check_function, count_definition_tokens, restrict_callable_tools
from .validation import reject_unknown_parameter

MAX_NAME_LENGTH = 128
HOSTED_SEARCH_TOKENS = 270
# The wrapper tokens around the definitions in each item type, from live token counts on GPT-6.1.
ADDITIONAL_TOOLS_TOKENS = 90
SEARCH_OUTPUT_TOKENS = 120


def _get_tool_name(tool: Json) -> str:
    if tool["type"] == "mcp":
        return str(tool["server_label"])
    if tool["type"] in ("function", "custom", "namespace"):
        return str(tool["name"])
    return str(tool["type"])


def _get_namespace_members(tool: Json) -> list[Json]:
    return list(tool["tools"]) if tool["type"] == "namespace" else []


class ResponsesToolParser(ParserComponent[ResponsesParseState]):
    """Validates tool definitions, and tracks which tools are known, visible and callable."""

    def __init__(self, state: ResponsesParseState) -> None:
        super().__init__(state)
        self._known_tools = state.known_tools
        self._selectable_names: set[str] = set()  # The tools that `tool_choice` may name.
        self._unloaded_names: set[str] = set()  # The deferred tools that hosted tool search has not loaded.
        self._is_deferral_enabled = False
        self._has_hosted_search = False

    def parse_tool_list(self, tools: list[Json]) -> None:
        """Parse the top-level `tools`, and append one block for each."""
        builder = self._builder
        self._parse_deferral(tools)
        for index, tool in enumerate(tools):
            name, param = _get_tool_name(tool), f"tools[{index}]"
            if name in self._known_tools:
                self._validator.reject_request(f"Duplicate tool name: '{name}'.", "invalid_value", param)
            self._register_tool(param, tool, is_loaded=False)

            tokens = count_definition_tokens(self._state, tool)
            if self._is_deferral_enabled and (tool.get("defer_loading") or "tools" in tool):
                # Hosted search puts the name and the description in the prompt. Client-side search adds nothing.
                has_summary = self._has_hosted_search
                tokens = builder.count_text_tokens(name + (tool.get("description") or "")) if has_summary else 0
            elif tool["type"] not in ("tool_search", "namespace", "clock"):
                self._selectable_names.add(name)
            content = normalize_item(tool, "authorization", "headers")
            block = builder.add_block(f"tools.{index}", "tool", content, tokens)
            block.label = name

    def parse_additional_tools(self, index: int, item: Json) -> None:
        """Parse the `additional_tools` item at `index`."""
        param, unsupported_error = f"input[{index}]", "Invalid value: 'additional_tools'."
        if not self._validator.accept_feature("additional_tools", unsupported_error, self._model.is_known, param):
            return
        if item.get("role") != "developer":
            self._validator.reject_request("Invalid value: expected 'developer'.", "invalid_value", f"{param}.role")
        for tool_index, tool in enumerate(item["tools"]):
            self._append_tool(f"{param}.tools[{tool_index}]", tool)
        tokens = ADDITIONAL_TOOLS_TOKENS + self._count_tokens(item["tools"])
        self._builder.add_block(f"input.{index}", "change", item["tools"], tokens)

    def parse_search_output(self, index: int, item: Json) -> None:
        """Parse the `tool_search_output` item at `index`. As a tool result, it can have the implicit breakpoint."""
        if not self._accept_tool_search("tool_search", f"input[{index}]"):
            return
        for tool_index, tool in enumerate(item["tools"]):
            self._register_tool(f"input[{index}].tools[{tool_index}]", tool, namespace=_get_tool_name(tool))
        tokens = SEARCH_OUTPUT_TOKENS + self._count_tokens(item["tools"])
        block = self._builder.add_block(f"input.{index}", "change", normalize_item(item, "id", "status"), tokens)
        block.allows_implicit_breakpoint = item.get("execution") == "client"

    def parse_configuration_update(self, index: int, item: Json, *, follows_update: bool) -> None:
        """Parse the `configuration_update` item at `index`. It is rejected if it directly follows another."""
        validator, param = self._validator, f"input[{index}]"
        unsupported_error = "The 'configuration_update' item type is not supported with this model."
        is_supported = self._model.supports_appended_changes
        if not validator.accept_feature("configuration_update", unsupported_error, is_supported, f"{param}.type"):
            return
        if follows_update:
            validator.reject_request("Consecutive 'configuration_update' items are not allowed.", param=param)
        if self._body.get("truncation") == "auto":
            validator.reject_request("'configuration_update' items cannot be used with truncation 'auto'.", param=param)
        if change := normalize_item(item.get("tools") or {}):
            self._apply_change(param, change)
            self._builder.add_block(f"input.{index}", "change", normalize_item(item, "id"))
        else:
            self._builder.add_block(f"input.{index}", "setting", normalize_item(item, "id"), 0)

    def requires_namespace(self, name: str) -> bool:
        """Return whether a replayed call to the tool `name` must have a `namespace` field."""
        if self._model.supports_appended_changes:  # GPT-6.1 was observed to accept such a call without it.
            return False
        return name in self._state.tool_namespaces and name not in self._selectable_names

    def add_search_preamble(self) -> None:
        """Add the hidden prompt of hosted tool search. Recordings show it only while a deferred tool is unloaded."""
        if self._unloaded_names:
            self._prompt.blocks.insert(1, PromptBlock("tools.tool_search", "preamble", 1, HOSTED_SEARCH_TOKENS))

    def apply_tool_choice(self, choice: Json | str | None) -> None:
        """Restrict the callable tools to those that `choice` allows."""
        if choice == "none":
            self._prompt.callable.clear()
        elif isinstance(choice, dict):
            is_allow_list = choice["type"] == "allowed_tools"
            names = [_get_tool_name(tool) for tool in (choice["tools"] if is_allow_list else [choice])]
            restrict_callable_tools(self._state, names, self._selectable_names, is_allow_list=is_allow_list)

    def _count_tokens(self, tools: list[Json]) -> int:
        return sum(count_definition_tokens(self._state, tool) for tool in tools)

    def _accept_tool_search(self, feature: str, param: str) -> bool:
        message = f"Tool 'tool_search' is not supported with {self._request.model}."
        return self._validator.accept_feature(feature, message, self._model.has_tool_search, param)

    def _parse_deferral(self, tools: list[Json]) -> None:
        search_tool = next((tool for tool in tools if tool["type"] == "tool_search"), None)
        has_deferred_tools = any(
            member.get("defer_loading") for tool in tools for member in (tool, *_get_namespace_members(tool))
        )
        self._has_hosted_search = search_tool is not None and search_tool.get("execution") != "client"
        if search_tool or has_deferred_tools:
            self._is_deferral_enabled = self._accept_tool_search("defer_loading", "tools")
        if self._is_deferral_enabled and not search_tool:
            message = "Invalid Value: 'tools.defer_loading'. Deferred tools require tools.tool_search."
            self._validator.reject_request(message, param="tools")
        if self._is_deferral_enabled and self._has_hosted_search and not has_deferred_tools:
            message = "Invalid Value: 'tools.tool_search'. tools.tool_search requires at least one deferred tool."
            self._validator.reject_request(message, param="tools")

    def _register_tool(self, param: str, tool: Json, *, is_loaded: bool = True, namespace: str | None = None) -> None:
        """Validate and record `tool`. Expose it to the model, unless it is deferred and `is_loaded` is False."""
        name = _get_tool_name(tool)
        self._known_tools[name] = tool
        if namespace:
            self._state.tool_namespaces[name] = namespace
        if tool["type"] == "function":
            check_function(self._state, param, tool, MAX_NAME_LENGTH)
            for field in tool.keys() & {"prompt_cache_breakpoint", "cache_control", "input_schema"}:
                reject_unknown_parameter(self._state, f"{param}.{field}")
        for index, member in enumerate(_get_namespace_members(tool)):
            self._register_tool(f"{param}.tools[{index}]", member, is_loaded=is_loaded, namespace=name)

        if is_loaded or not (self._is_deferral_enabled and tool.get("defer_loading")):
            self._builder.expose_tool(name, tool.get("description"), tool.get("parameters"))
            self._unloaded_names.discard(name)
        elif self._has_hosted_search:  # The model can load the tool and call it within one response.
            self._prompt.callable.add(name)
            self._unloaded_names.add(name)
            if not namespace:
                self._builder.expose_tool(name, tool.get("description"))

    def _append_tool(self, param: str, tool: Json) -> None:
        """Register a tool that is added in mid-conversation."""
        name = _get_tool_name(tool)
        if tool["type"].startswith("computer"):
            self._validator.reject_request(f"Tool '{tool['type']}' is not supported here.", "unsupported_value", param)
        has_namespace = self._model.uses_tool_namespaces and name not in self._selectable_names
        self._register_tool(param, tool, namespace=name if has_namespace else None)
        # `tool_choice` can name an added tool from GPT-5.6 on, which are the models with the "breakpoints" rule.
        if self._model.cache_rule == "breakpoints" and tool["type"] != "namespace":
            self._selectable_names.add(name)
        else:
            self._selectable_names.discard(name)

    def _apply_change(self, param: str, change: Json) -> None:
        if "replace" in change:
            if len(change) > 1:
                message = "'tools.replace' cannot be combined with 'tools.add' or 'tools.remove'."
                self._validator.reject_request(message, param=param)
            self._prompt.callable.clear()
        added_names = set()
        for entry in change.get("replace") or change.get("add") or ():
            tool = entry.get("definition") or self._resolve_reference(param, entry["reference"])
            self._append_tool(param, tool)
            added_names.add(_get_tool_name(tool))
        for reference in change.get("remove", ()):
            tool = self._resolve_reference(param, reference)
            name = _get_tool_name(tool)
            if name in added_names:
                self._validator.reject_request(f"Tool '{name}' cannot be both added and removed.", param=param)
            self._prompt.callable -= {reference.get("name") or name, *map(_get_tool_name, _get_namespace_members(tool))}

    def _resolve_reference(self, param: str, reference: Json) -> Json:
        name = _get_tool_name(reference)
        if name not in self._known_tools:
            message = f"Tool reference '{name}' does not name a known tool."
            self._validator.reject_request(message, "invalid_value", param)
        return self._known_tools.get(name, reference)
