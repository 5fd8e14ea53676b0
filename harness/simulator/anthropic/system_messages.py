"""Parsing of the mid-conversation system messages of a Messages request: instructions, tool changes and effort."""

from __future__ import annotations

from pydantic_core import to_json

from ..content import to_content_parts
from ..models import ADDITION_ONLY_MODEL
from ..parser import ParserComponent
from ..prompt import Json
from . import betas
from .breakpoints import MessagesBreakpointParser
from .content_blocks import MessagesBlockParser, has_last_block_type
from .state import MessagesParseState
from .tools import MessagesToolParser, get_tool_name, get_tool_type, is_deferred
from .validation import DEFERRED_CACHING_ERROR, EXTRA_INPUT_ERROR, UNKNOWN_TAG_ERROR, accept_beta_feature, check_fields

TOOL_CHANGE_TOKENS = 12
INLINE_PREAMBLE_TOKENS = 460
MAX_INLINE_TOOLS = 10_000
MAX_INLINE_TOOL_BYTES = 4 * 2**20

_TURN_SCOPED_SUFFIX = "(clear_at: 'next_user_message')"
_MODEL_IGNORING_SYSTEM_MESSAGES = "claude-sonnet-5"  # The API returns 200, but omits the text from the model's input.
_UNSUPPORTED_MODELS_BY_PLATFORM = {
    "bedrock": ("claude-mythos-5", "claude-mythos-5-1"),
    "bedrock-mantle": ("claude-fable-5-2", "claude-mythos-5-2"),
}


def _supports_system_messages(state: MessagesParseState) -> bool:
    unsupported_models = _UNSUPPORTED_MODELS_BY_PLATFORM.get(state.request.platform, ())
    return state.model.supports_appended_changes and state.model_id not in unsupported_models


class MessagesSystemParser(ParserComponent[MessagesParseState]):
    """Parses messages with the role "system", and validates their position."""

    def __init__(
        self,
        state: MessagesParseState,
        blocks: MessagesBlockParser,
        tools: MessagesToolParser,
        breakpoints: MessagesBreakpointParser,
    ) -> None:
        super().__init__(state)
        self._blocks = blocks
        self._breakpoints = breakpoints
        self._tool_changes = MessagesToolChangeParser(state, tools, breakpoints)
        self._is_supported = _supports_system_messages(state)

    def check_position(self, path: str, previous: Json | None, later_messages: list[Json]) -> None:
        """Validate the neighbours of a system message. `previous` is the last user or assistant message before it."""
        if previous is None:
            self._validator.reject_request(
                f"{path}: use the top-level 'system' parameter for the initial system prompt"
            )
        elif previous["role"] == "assistant" and not has_last_block_type(previous, "_tool_result"):
            self._validator.reject_request(
                f"{path}: role 'system' must follow a 'user' message or an 'assistant' message ending in a server "
                "tool result"
            )
        next_role = next((message["role"] for message in later_messages if message["role"] != "system"), None)
        if next_role == "user":
            self._validator.reject_request(
                f"{path}: role 'system' must precede an 'assistant' message or end the array"
            )

    def parse_message(self, path: str, message: Json, *, has_later_user_message: bool, is_paused: bool) -> None:
        """Append the blocks of a system message.

        Args:
            path: The message's location in the request body.
            message: The message.
            has_later_user_message: Whether a user message follows, which clears a turn-scoped message.
            is_paused: Whether the message follows an assistant turn that a hosted tool paused.
        """
        state, validator = self._state, self._validator
        content, output_config = to_content_parts(message["content"] or None), message.get("output_config")
        is_turn_scoped = self._parse_clear_at(path, message)
        if is_turn_scoped and (output_config or any(part.get("cache_control") for part in content)):
            field = "output_config" if output_config else "cache_control"
            validator.reject_request(
                f"{path}: {field} is not permitted on a turn-scoped system message {_TURN_SCOPED_SUFFIX}"
            )
        if not content and not output_config:
            validator.reject_request(f"{path}: system messages must have non-empty content")

        unsupported_error = f"{path}: role 'system' is not supported on this model"
        is_ignored = state.model_id == _MODEL_IGNORING_SYSTEM_MESSAGES
        for index, part in enumerate(content):
            part_path = f"{path}.content.{index}"
            check_fields(state, part_path, part, part["type"])
            if part["type"] != "text":
                if is_turn_scoped:
                    validator.reject_request(
                        f"{part_path}: a turn-scoped system message supports text blocks only {_TURN_SCOPED_SUFFIX}"
                    )
                self._tool_changes.parse_change(part_path, part, is_paused)
            elif validator.accept_feature("system_messages", unsupported_error, self._is_supported or is_ignored):
                block = self._blocks.parse_text(part_path, "system", part)
                if is_ignored or (is_turn_scoped and has_later_user_message):
                    self._builder.hide_last_block()
                elif not is_turn_scoped:
                    self._breakpoints.parse_breakpoint(block, part)
        if output_config:
            self._parse_output_config(f"{path}.output_config", output_config, unsupported_error)

    def _parse_clear_at(self, path: str, message: Json) -> bool:
        """Validate the `clear_at` field of `message`, and return whether the message is turn-scoped."""
        clear_at = message.get("clear_at")
        if clear_at is None:
            return False
        missing_beta_error = EXTRA_INPUT_ERROR.format(f"{path}.clear_at")
        if not accept_beta_feature(self._state, "clear_at", missing_beta_error, betas.CLEAR_AT):
            return False
        if clear_at not in ("never", "next_user_message"):
            self._validator.reject_request(f"{path}.clear_at: Input should be 'next_user_message' or 'never'")
        return bool(clear_at == "next_user_message")

    def _parse_output_config(self, path: str, output_config: Json, unsupported_error: str) -> None:
        missing_beta_error = EXTRA_INPUT_ERROR.format(path)
        if not accept_beta_feature(self._state, "system_messages", missing_beta_error, betas.PER_TURN_EFFORT):
            return
        self._validator.accept_feature("system_messages", unsupported_error, self._is_supported)
        if not self._model.supports_per_turn_effort:
            self._validator.reject_request(
                "output_config.effort requires a model that supports per-turn effort; this model does not"
            )
        self._builder.add_block(path, "setting", output_config, 0)


class MessagesToolChangeParser(ParserComponent[MessagesParseState]):
    """Parses the `tool_addition` and `tool_removal` blocks of system messages."""

    def __init__(
        self, state: MessagesParseState, tools: MessagesToolParser, breakpoints: MessagesBreakpointParser
    ) -> None:
        super().__init__(state)
        self._tools = tools
        self._breakpoints = breakpoints
        self._is_supported = _supports_system_messages(state)
        self._inline_tool_count = 0
        self._inline_tool_bytes = 0

    def parse_change(self, path: str, part: Json, is_paused: bool) -> None:
        """Apply the tool change `part`, and append its block. A change is rejected if the turn `is_paused`."""
        change_type = part["type"]
        if not self._accept_change(path, change_type):
            return
        if is_paused:
            self._validator.reject_request(
                f"{path}: tool_addition/tool_removal cannot follow a paused turn; resume the turn first"
            )

        target, tokens = part["tool"], TOOL_CHANGE_TOKENS
        is_addition_by_reference = change_type == "tool_addition" and target["type"] == "tool_reference"
        if self._state.model_id == ADDITION_ONLY_MODEL and not is_addition_by_reference:
            unknown_tag = change_type if change_type == "tool_removal" else target["type"]
            self._validator.reject_request(UNKNOWN_TAG_ERROR.format(path, unknown_tag))
        if change_type == "tool_addition" and target["type"] == "tool_definition":
            missing_beta_error = UNKNOWN_TAG_ERROR.format(f"{path}.tool", "tool_definition")
            if not accept_beta_feature(self._state, "inline_tools", missing_beta_error, betas.INLINE_TOOLS):
                return
            if not self._inline_tool_count:
                tokens += INLINE_PREAMBLE_TOKENS
            tool = target["definition"]
            self._parse_inline_definition(f"{path}.tool.definition", tool, part)
        else:
            tool = self._resolve_reference(path, target)

        if change_type == "tool_addition":
            content, definition_tokens = self._tools.expose_tool(tool)
        else:
            content, definition_tokens = {"name": get_tool_name(tool)}, 0
            self._prompt.callable.discard(get_tool_name(tool))
        block = self._builder.add_block(path, "change", (change_type, content), tokens + definition_tokens)
        self._breakpoints.parse_breakpoint(block, target.get("definition", {}))
        self._breakpoints.parse_breakpoint(block, part)

    def _accept_change(self, path: str, block_type: str) -> bool:
        """Return whether a non-text block takes effect. Types other than the two tool changes are always rejected."""
        is_change = block_type in ("tool_addition", "tool_removal")
        enabling_betas = (betas.INLINE_TOOLS, betas.TOOL_CHANGES) if is_change else ()
        unknown_tag_error = UNKNOWN_TAG_ERROR.format(path, block_type)
        if not accept_beta_feature(self._state, "tool_changes", unknown_tag_error, *enabling_betas) or not is_change:
            return False
        reason = "requires a model that supports mid-conversation system content; this model does not"
        if self._state.model_id == _MODEL_IGNORING_SYSTEM_MESSAGES:
            reason = "is not supported on this model"
        message = f"{path}: tool_addition/tool_removal {reason}"
        return self._validator.accept_feature("system_messages", message, self._is_supported)

    def _resolve_reference(self, path: str, reference: Json) -> Json:
        if reference["type"] not in ("tool_reference", "mcp_tool_reference", "mcp_toolset_reference"):
            self._validator.reject_request(UNKNOWN_TAG_ERROR.format(f"{path}.tool", reference["type"]))
        known_tools = self._state.known_tools
        name = reference.get("server_name") or reference["name"]
        tool = known_tools.get(name, {"name": name})
        is_server = get_tool_type(tool) == "mcp_toolset"
        if name not in known_tools or is_server != ("server_name" in reference):
            message = f"{path}: tool_addition/tool_removal references unknown tool '{name}'"
            self._validator.reject_request(message, "tool_reference_unresolved")
        if reference["type"] == "mcp_tool_reference":
            return {"name": reference["name"], "server": name}
        return tool

    def _parse_inline_definition(self, path: str, tool: Json, part: Json) -> None:
        validator = self._validator
        name, tool_type = get_tool_name(tool), get_tool_type(tool)
        if tool_type == "mcp_toolset":
            missing_beta_error = UNKNOWN_TAG_ERROR.format(path, tool_type)
            accept_beta_feature(self._state, "inline_tools", missing_beta_error, *betas.MCP_INLINE)
        if tool_type.startswith("computer"):
            validator.reject_request(f"{path}: tools of type '{tool_type}' cannot be defined inline")
        if _strip_version(get_tool_type(self._state.known_tools.get(name, tool))) != _strip_version(tool_type):
            validator.reject_request(f"{path}: '{name}' is the name of another kind of tool", "tool_name_conflict")
        if tool.get("cache_control") and is_deferred(tool):
            validator.reject_request(f"{path}: {DEFERRED_CACHING_ERROR}")
        if tool.get("cache_control") and part.get("cache_control"):
            validator.reject_request(f"{path}: cache_control is set on the block as well")

        self._inline_tool_count += 1
        self._inline_tool_bytes += len(to_json(tool))
        if self._inline_tool_count > MAX_INLINE_TOOLS or self._inline_tool_bytes > MAX_INLINE_TOOL_BYTES:
            message = f"{path}: too many tools are defined in messages"
            validator.reject_request(message, "available_tools_limit_exceeded")
        self._tools.register_tool(path, tool)


def _strip_version(tool_type: str) -> str:
    return tool_type.rstrip("0123456789")
