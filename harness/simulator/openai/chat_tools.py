"""Parsing of the tool definitions, tool additions and tool choice of a Chat Completions request."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from ..content import normalize_item
from ..parser import ParserComponent
from ..prompt import Json
from .chat_state import ChatParseState
from .tools import check_function, count_definition_tokens, restrict_callable_tools
from .validation import check_length

MAX_TOOLS = 128
MAX_NAME_LENGTH = 64
TOOL_PREAMBLE_TOKENS = 82
_JSON_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")
_TOOLS_SECTION_PATTERN = re.compile(r"<tools>\n(.+?)\n</tools>", re.DOTALL)


class ChatToolParser(ParserComponent[ChatParseState]):
    """Validates tool definitions, and tracks which tools are deferred, visible and callable.

    Attributes:
        supports_deferral: Whether the server implements `defer_loading`. Other servers ignore the flag.
    """

    def __init__(self, state: ChatParseState) -> None:
        super().__init__(state)
        self.supports_deferral = bool(state.dialect.reference_key) or state.is_claude
        self._deferred_functions: dict[str, Json] = {}
        self._has_template_tools = False

    def parse_tool_lists(self) -> None:
        """Parse the list that the prompt starts with: `chat_template_kwargs.tools` if it applies, or else `tools`."""
        tools, dialect = self._body.get("tools"), self._state.dialect
        template_tools: Any = (self._body.get("chat_template_kwargs") or {}).get("tools")
        if template_tools is not None and dialect.renders_template_tools:
            error_message = "chat_template_kwargs: the key 'tools' is not allowed"
            self._has_template_tools = self._validator.accept_feature("template_tools", error_message)
        if self._state.has_tool_grammar:
            for tool in tools or ():
                for name in _iter_unknown_types(tool["function"].get("parameters") or {}):
                    self._validator.reject_request(f"JSON schema conversion failed: Unrecognized schema: {name}")
        if self._has_template_tools:
            self._parse_tool_list(template_tools)
        elif tools is not None:
            self._parse_tool_list([_normalize_entry(tool) for tool in tools] if dialect.has_tool_grammar else tools)

    def apply_template_tools(self) -> None:
        """Make the definitions in the messages' text visible, and limit calls to `tools` if a grammar enforces that."""
        if not self._has_template_tools:
            return
        for section in _TOOLS_SECTION_PATTERN.findall(self._prompt.text):
            for function in filter(None, map(_parse_definition, section.splitlines())):
                self._builder.expose_tool(function["name"], function.get("description"), function.get("parameters"))
        if self._state.has_tool_grammar:
            self._prompt.callable &= {tool["function"]["name"] for tool in self._body.get("tools") or ()}

    def _parse_tool_list(self, tools: list[Json]) -> None:
        """Append the blocks of `tools`. A deferred tool adds none."""
        state, is_known = self._state, self._model.is_known
        state.rendered_tools = tools
        check_length(state, "tools", tools, MAX_TOOLS)
        if tools and not self._supports_tools():
            self._validator.reject_request(
                f"Function tools with reasoning_effort are not supported for {self._request.model} in "
                "/v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
                param="reasoning_effort",
            )
        if not tools and is_known:
            message = "Invalid 'tools': empty array. Expected an array with minimum length 1."
            self._validator.reject_request(message, "empty_array", "tools")
        if tools and is_known and not state.model_id.startswith("gpt-4"):
            self._builder.add_block("tools", "preamble", None, TOOL_PREAMBLE_TOKENS)

        for index, tool in enumerate(tools):
            tool_type = tool["type"] if is_known else tool.get("type", "function")  # Mistral's SDK omits the type.
            if tool_type.startswith("openrouter:") and not is_known:
                self._builder.add_block(f"tools.{index}", "tool", tool, count_definition_tokens(state, tool))
                continue
            function = tool[tool_type]
            check_function(state, f"tools[{index}].function", function, MAX_NAME_LENGTH)
            if self._accept_deferral(tool):
                self._deferred_functions[function["name"]] = function
            else:
                self._add_function(f"tools.{index}", "tool", function)

    def load_deferred_tool(self, path: str, name: str) -> None:
        """Apply a `tool_reference`. Repeated references to the tool `name` add no further block."""
        if not self._validator.accept_feature("defer_loading", f"{path}: tool_reference is not supported"):
            return
        if name in self._prompt.visible:
            return
        if name in self._deferred_functions:
            self._add_function(path, "change", self._deferred_functions[name])
        else:
            self._validator.reject_request(f"{path}: tool_reference names the unknown tool '{name}'")

    def parse_message_tools(self, index: int, message: Json) -> None:
        """Parse the `tools` field of `message`, whose position in `messages` is `index`."""
        if message["role"] not in self._state.dialect.tool_message_roles:
            return
        unsupported_error = f"the message at position {index} with role 'system' must not be empty"
        if self._validator.accept_feature("additional_tools", unsupported_error):
            for tool_index, tool in enumerate(message["tools"]):
                self._add_function(f"messages.{index}.tools.{tool_index}", "change", tool["function"])

    def apply_tool_choice(self, choice: Json | str | None) -> None:
        """Restrict the callable tools to those that `choice` allows."""
        if choice and not self._body.get("tools") and self._model.is_known:
            self._validator.reject_request(
                "Invalid value for 'tool_choice': 'tool_choice' is only allowed when 'tools' are specified."
            )
        if choice == "none":
            self._prompt.callable.clear()
        elif isinstance(choice, dict):
            is_allow_list = choice["type"] == "allowed_tools"
            tools = choice["allowed_tools"]["tools"] if is_allow_list else [choice]
            names = [tool[tool["type"]]["name"] for tool in tools]
            restrict_callable_tools(self._state, names, self._prompt.visible, is_allow_list=is_allow_list)

    def _supports_tools(self) -> bool:
        effort = self._body.get("reasoning_effort")
        if self._model.chat_tool_support == "effort_none":
            return effort == "none"
        if self._model.chat_tool_support == "effort_none_or_unset":
            return effort in (None, "none")
        return self._model.chat_tool_support == "always"

    def _accept_deferral(self, tool: Json) -> bool:
        """Return whether `tool` sets `defer_loading` and the flag takes effect."""
        if not (tool.get("defer_loading") and self.supports_deferral):
            return False
        return self._validator.accept_feature("defer_loading", "tools.defer_loading: Extra inputs are not permitted")

    def _add_function(self, path: str, kind: str, function: Json) -> None:
        """Append a block with the definition of `function`, and make it callable."""
        builder = self._builder
        builder.expose_tool(function["name"], function.get("description"), function.get("parameters"))
        block = builder.add_block(path, kind, normalize_item(function), count_definition_tokens(self._state, function))
        block.label = function["name"]


def _normalize_entry(tool: Json) -> Json:
    """Return `tool` as llama.cpp passes it to the template: with exactly three fields, in a fixed order."""
    function = tool["function"]
    fields = {"description": function.get("description") or "", "parameters": function.get("parameters") or {}}
    return {"type": "function", "function": {"name": function["name"], **fields}}


def _iter_unknown_types(schema: Json) -> Iterator[str]:
    """Yield each `type` in `schema` and its properties for which llama.cpp cannot build a grammar."""
    if isinstance(schema.get("type"), str) and schema["type"] not in _JSON_TYPES:
        yield schema["type"]
    for child in schema.get("properties", {}).values():
        if isinstance(child, dict):
            yield from _iter_unknown_types(child)


def _parse_definition(line: str) -> Json | None:
    """Return the function that `line` defines as a tool entry in JSON, or None if it is other text."""
    try:
        function: Json = json.loads(line)["function"]
        return function if function["name"] else None
    except (LookupError, TypeError, ValueError):
        return None
