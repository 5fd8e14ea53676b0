"""The Messages request parser, which determines the order of the prompt and validates the sequence of messages."""

from __future__ import annotations

from ..content import normalize_item, to_content_parts
from ..parser import ParserComponent
from ..prompt import Json
from ..request import VendorError
from .breakpoints import MessagesBreakpointParser
from .content_blocks import MessagesBlockParser, has_last_block_type
from .options import MessagesOptionsParser
from .state import MessagesParseState
from .system_messages import MessagesSystemParser
from .thinking import MessagesThinkingParser
from .tools import MessagesToolParser
from .validation import check_fields

OVERHEAD_TOKENS = 3


class MessagesRequestParser(ParserComponent[MessagesParseState]):
    """Parses a Messages request by delegating each part of it to a component."""

    def __init__(self, state: MessagesParseState) -> None:
        super().__init__(state)
        self._options = MessagesOptionsParser(state)
        self._breakpoints = MessagesBreakpointParser(state)
        self._tools = MessagesToolParser(state, self._breakpoints)
        self._blocks = MessagesBlockParser(state, self._tools, self._breakpoints)
        self._thinking = MessagesThinkingParser(state)
        self._system_messages = MessagesSystemParser(state, self._blocks, self._tools, self._breakpoints)

    def parse_body(self) -> None:
        """Parse tools, system prompt and messages, in cache order. Each setting precedes the blocks it invalidates."""
        body, builder = self._body, self._builder
        choice = body.get("tool_choice") or {"type": "auto"}
        is_forced = choice["type"] in ("any", "tool")
        thinking, output_config = body.get("thinking") or {}, body.get("output_config") or {}
        self._options.parse_options(thinking, output_config, is_forced)

        self._tools.parse_tool_list()
        builder.add_setting("speed", body.get("speed"))
        for index, part in enumerate(to_content_parts(body.get("system") or None)):
            self._breakpoints.parse_breakpoint(self._blocks.parse_text(f"system.{index}", "system", part), part)
        is_sequential = bool(choice.get("disable_parallel_tool_use"))
        builder.add_setting("tool_choice", (choice["type"], choice.get("name"), is_sequential))
        builder.add_setting("thinking", normalize_item(thinking, "block_binding", "display"))
        builder.add_setting("output_config", normalize_item(output_config))
        images_setting = builder.add_setting("images", None)
        self._parse_messages(body["messages"])

        # The first image in a conversation invalidates the cached messages, even if the client only appended it.
        images_setting.is_comparable = False
        if self._blocks.has_images:
            images_setting.key += 1
        self._prompt.overhead_tokens = OVERHEAD_TOKENS
        self._tools.add_tool_preamble(is_forced)
        self._tools.apply_tool_choice(choice)
        self._tools.check_strict_limits()
        self._tools.check_container()
        self._breakpoints.finalize_breakpoints()

    def build_context_window_error(self) -> VendorError:
        """Return Anthropic's error for a prompt that exceeds the context window."""
        return VendorError(f"prompt is too long: {self._prompt.tokens} tokens > {self._model.context_window} maximum")

    def _parse_messages(self, messages: list[Json]) -> None:
        if not messages:
            self._validator.reject_request("messages: at least one message is required")
        user_indexes = (index for index, message in enumerate(messages) if message["role"] == "user")
        last_user_index = max(user_indexes, default=-1)
        retention_start = _find_turn_start(messages) if self._model.reasoning_retention == "turn" else 0
        last_role = ""
        previous: Json | None = None  # The last user or assistant message.

        for index, message in enumerate(messages):
            path, role = f"messages.{index}", message["role"]
            check_fields(self._state, path, message, "message")
            if role == "system" or (role != "user" and last_role != "assistant"):
                self._blocks.check_no_pending_calls(index - 1)
            if role != "system":
                is_last = index == len(messages) - 1
                self._parse_message(index, message, is_last=is_last, retains_thinking=index >= retention_start)
                last_role, previous = role, message
                continue
            if message["content"]:  # A system message that only sets the effort is valid in any position.
                self._system_messages.check_position(path, previous, messages[index + 1 :])
                last_role = role
            is_paused = previous is not None and previous["role"] == "assistant"
            self._system_messages.parse_message(
                path, message, has_later_user_message=index < last_user_index, is_paused=is_paused
            )

        self._blocks.check_no_pending_calls(len(messages) - 1)
        if previous and last_role == "assistant":
            self._check_prefill(previous)

    def _parse_message(self, index: int, message: Json, *, is_last: bool, retains_thinking: bool) -> None:
        path, role, content = f"messages.{index}", message["role"], to_content_parts(message["content"] or None)
        if role not in ("user", "assistant"):
            self._validator.reject_request(f'{path}: Unexpected role "{role}". Allowed roles are "user" or "assistant"')
        if "clear_at" in message:
            self._validator.reject_request(f"{path}: clear_at is only permitted on role 'system' messages")
        if not content and (role == "user" or not is_last):
            self._validator.reject_request(f"{path}: {role} messages must have non-empty content")
        for part_index, part in enumerate(content):
            part_path, part_type = f"{path}.content.{part_index}", part["type"]
            if role == "user" and part_type != "tool_result":
                self._blocks.check_no_pending_calls(index - 1)
            check_fields(self._state, part_path, part, part_type)
            if role == "assistant" and part_type in ("thinking", "redacted_thinking"):
                self._thinking.parse_thinking(part_path, part, retains_thinking)
            else:
                self._breakpoints.parse_breakpoint(self._blocks.parse_block(part_path, role, part), part)

    def _check_prefill(self, last_message: Json) -> None:
        """Reject a final assistant message, unless the model supports prefill or a hosted tool paused the turn."""
        if not self._model.supports_prefill and not has_last_block_type(last_message, "_tool_result", "_tool_use"):
            self._validator.reject_request(
                "This model does not support assistant message prefill. The conversation must end with a user message."
            )


def _find_turn_start(messages: list[Json]) -> int:
    """Return the index of the last user message that contains a block other than a tool result, or 0."""
    for index in reversed(range(len(messages))):
        message = messages[index]
        if message["role"] != "user":
            continue
        if any(part["type"] != "tool_result" for part in to_content_parts(message["content"])):
            return index
    return 0
