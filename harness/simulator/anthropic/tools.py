"""Parsing of the tool definitions and the tool choice of a Messages request."""

from __future__ import annotations

import re

from pydantic_core import to_json

from .. import schemas
from ..content import normalize_item
from ..parser import ParserComponent
from ..prompt import Json, PromptBlock
from ..tokenizers import CLAUDE_5
from . import betas
from .breakpoints import MessagesBreakpointParser
from .state import MessagesParseState
from .validation import DEFERRED_CACHING_ERROR, EXTRA_INPUT_ERROR, UNKNOWN_TAG_ERROR, check_fields

DEFERRED_PREAMBLE_TOKENS = 80
HOSTED_TOOL_TOKENS = 350
MAX_DEFERRED_TOOLS = 10_000

_TOOL_NAME_PATTERN = re.compile(r"[a-zA-Z0-9_-]{1,128}")


def get_tool_name(tool: Json) -> str:
    """Return the name of a tool or of its MCP server, or the tool's type if it has neither."""
    return str(tool.get("name") or tool.get("mcp_server_name") or tool["type"])


def get_tool_type(tool: Json) -> str:
    """Return the type of `tool`. The default is "custom"."""
    return str(tool.get("type") or "custom")


def is_deferred(tool: Json) -> bool:
    """Return whether `tool`, or the default configuration of a toolset, sets `defer_loading`."""
    return bool(tool.get("defer_loading") or (tool.get("default_config") or {}).get("defer_loading"))


def requires_container(tool: Json) -> bool:
    """Return whether the API provisions a code execution container for `tool`."""
    if "allowed_callers" in tool:
        return any(caller != "direct" for caller in tool["allowed_callers"])
    return bool(re.match(r"code_execution_|web_(search|fetch)_202[6-9]", get_tool_type(tool)))


class MessagesToolParser(ParserComponent[MessagesParseState]):
    """Validates tool definitions, and tracks which tools are known, visible and callable."""

    def __init__(self, state: MessagesParseState, breakpoints: MessagesBreakpointParser) -> None:
        super().__init__(state)
        self._breakpoints = breakpoints
        self._known_tools = state.known_tools
        self._strict_schemas: list[Json] = []

    def parse_tool_list(self) -> None:
        """Parse the top-level `tools`. A deferred tool is registered, but adds no block."""
        tools = list(self._body.get("tools") or ())
        if betas.MCP_LEGACY in self._state.betas:  # With this beta flag, a server needs no entry in `tools`.
            unlisted_servers = self._state.mcp_servers - {tool.get("mcp_server_name") for tool in tools}
            tools += [{"type": "mcp_toolset", "mcp_server_name": name} for name in sorted(unlisted_servers)]

        deferred_names = []
        for index, tool in enumerate(tools):
            path, name = f"tools.{index}", get_tool_name(tool)
            if name in self._known_tools:
                self._validator.reject_request("tools: Tool names must be unique.")
            self.register_tool(path, tool)
            if is_deferred(tool) and self._accept_deferral(EXTRA_INPUT_ERROR.format(f"{path}.defer_loading")):
                deferred_names.append(name)
                if tool.get("cache_control"):
                    self._validator.reject_request(
                        f"Tool '{name}' cannot have both defer_loading=true and cache_control. {DEFERRED_CACHING_ERROR}"
                    )
            else:
                block = self._builder.add_block(path, "tool", *self.expose_tool(tool))
                block.label = name
                self._breakpoints.parse_breakpoint(block, tool)
        if deferred_names:
            self._apply_deferral(deferred_names, tools)

    def register_tool(self, path: str, tool: Json) -> None:
        """Validate the definition of `tool`, and add it to the tools that a reference may name."""
        tool_type, name = get_tool_type(tool), get_tool_name(tool)
        self._known_tools[name] = tool
        if tool_type == "mcp_toolset" and name not in self._state.mcp_servers:
            self._validator.reject_request(f"{path}: MCP server '{name}' is not defined in mcp_servers.")
        elif tool_type == "function":
            self._validator.reject_request(UNKNOWN_TAG_ERROR.format(path, tool_type))
        elif tool_type == "custom":
            self._check_custom_tool(f"{path}.custom", tool)

    def expose_tool(self, tool: Json) -> tuple[Json, int]:
        """Make `tool` visible and callable. Return its prompt content and its token count."""
        self._builder.expose_tool(get_tool_name(tool), tool.get("description"), tool.get("input_schema"))
        content = normalize_item(tool, "cache_control", "defer_loading")
        if "input_schema" not in tool:
            return content, HOSTED_TOOL_TOKENS
        return content, round(len(to_json(content)) / self._model.tokenizer.bytes_per_schema_token)

    def load_deferred_tool(self, path: str, reference: Json) -> tuple[Json, int]:
        """Expose the tool that a `tool_reference` names. Return its prompt content and its token count."""
        name = reference["tool_name"]
        if not self._accept_deferral(UNKNOWN_TAG_ERROR.format(path, "tool_reference")):
            return {}, 0
        if name not in self._known_tools:
            self._validator.reject_request(f"Tool reference '{name}' not found in available tools")
            return {}, 0
        return self.expose_tool(self._known_tools[name])

    def add_tool_preamble(self, is_forced: bool) -> None:
        """Add the hidden prompt that accompanies tools. The extra tokens of a forced tool choice are not cached."""
        if not self._known_tools:
            return
        auto_tokens, forced_tokens = self._model.tool_prompt_tokens
        self._prompt.blocks.insert(1, PromptBlock("tools", "preamble", 1, auto_tokens))
        if is_forced:
            self._prompt.overhead_tokens += forced_tokens - auto_tokens

    def apply_tool_choice(self, choice: Json) -> None:
        """Restrict the callable tools to those that `choice` allows."""
        if choice["type"] == "none":
            self._prompt.callable.clear()
        elif choice["type"] == "tool":
            if choice["name"] not in self._known_tools:
                self._validator.reject_request(f"Tool '{choice['name']}' not found in provided tools")
            self._prompt.callable &= {choice["name"]}

    def check_strict_limits(self) -> None:
        """Enforce the per-request limits on strict tools and on their optional and union-typed parameters."""
        counts = [schemas.count_claude_strict_parameters(schema) for schema in self._strict_schemas]
        optional_count = sum(count for count, _ in counts)
        union_count = sum(count for _, count in counts)
        has_raised_limits = self._model.has_raised_strict_limits and self._request.platform == "direct"
        max_tools = 256 if has_raised_limits else 20
        if len(counts) > max_tools:
            self._validator.reject_request(
                f"Too many strict tools ({len(counts)}). The maximum number of strict tools supported is {max_tools}."
            )
        if has_raised_limits:
            return
        if optional_count > 24:
            self._validator.reject_request(
                f"Schemas contains too many optional parameters ({optional_count}) (limit: 24)."
            )
        if union_count > 16:
            self._validator.reject_request(
                f"Schemas contains too many parameters with union types ({union_count} parameters) (limit: 16)."
            )

    def check_container(self) -> None:
        """Validate the top-level `container`, which requires a tool that executes code."""
        container = self._body.get("container")
        if isinstance(container, dict) and container.keys() == {"id"}:
            self._validator.reject_request("container: Input should be a valid string")
        if container and not any(map(requires_container, self._known_tools.values())):
            self._validator.reject_request(
                "container: Container identifier can only be provided when using the code execution tool"
            )

    def _accept_deferral(self, message: str) -> bool:
        return self._validator.accept_feature("defer_loading", message, self._model.has_tool_search)

    def _apply_deferral(self, deferred_names: list[str], tools: list[Json]) -> None:
        if len(deferred_names) == len(tools):
            self._validator.reject_request(
                "At least one tool must have defer_loading=false. All tools cannot be deferred."
            )
        if len(deferred_names) > MAX_DEFERRED_TOOLS:
            self._validator.reject_request(
                f"tools: At most {MAX_DEFERRED_TOOLS} tools can be deferred.", "available_tools_limit_exceeded"
            )
        # Recordings show this preamble only from Claude 4.7 on, the first version with under 4 characters per token.
        tokens = DEFERRED_PREAMBLE_TOKENS if self._model.tokenizer is CLAUDE_5 else 0
        self._prompt.blocks.insert(1, PromptBlock("tools.defer_loading", "preamble", 2, tokens))
        if any(get_tool_type(tool).startswith("tool_search") for tool in tools):
            self._prompt.callable.update(deferred_names)

    def _check_custom_tool(self, path: str, tool: Json) -> None:
        check_fields(self._state, path, tool, "custom")
        if not _TOOL_NAME_PATTERN.fullmatch(get_tool_name(tool)):
            self._validator.reject_request(f"{path}.name: String should match pattern '^{_TOOL_NAME_PATTERN.pattern}$'")
        schema = tool.get("input_schema")
        if not isinstance(schema, dict):
            self._validator.reject_request(f"{path}.input_schema: Input does not match the expected shape.")
        elif not self._request.check:
            return
        elif message := schemas.find_claude_error(schema):
            self._validator.reject_request(f"{path}.input_schema{message}")
        elif tool.get("strict"):
            if message := schemas.find_claude_strict_error(schema):
                self._validator.reject_request(f"{path}: {message}")
            self._strict_schemas.append(schema)
