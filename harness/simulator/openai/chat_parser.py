"""The Chat Completions request parser."""

from __future__ import annotations

from functools import partial

from ..content import to_content_parts
from ..parser import ParserComponent
from ..prompt import Json, PromptBlock
from ..request import VendorError
from .chat_state import ChatParseState
from .chat_tools import MAX_NAME_LENGTH, ChatToolParser
from .content_parts import OpenAIContentParser, OpenAIContentRules
from .options import OpenAIOptionsParser
from .validation import build_context_length_error, check_length, check_name, reject_unknown_parameter

MAX_CALL_ID_LENGTH = 40
LOCAL_SERVER_TTL_SECONDS = 10**9  # A local server evicts entries only when it needs the memory.
_CLAUDE_TTL_SECONDS = {"5m": 300, "1h": 3600}


class ChatRequestParser(ParserComponent[ChatParseState]):
    """Parses a Chat Completions request, and matches tool messages to tool calls."""

    def __init__(self, state: ChatParseState) -> None:
        super().__init__(state)
        self._dialect = state.dialect
        user_part_types = ("text", "image_url", "input_audio", *state.dialect.pdf_part_types)
        content_rules = OpenAIContentRules(
            default_types=("text",),
            types_by_role={"user": user_part_types, "assistant": ("text", "refusal")},
            parse_extension=partial(_parse_claude_breakpoint, state) if state.is_claude else None,
        )
        self._options = OpenAIOptionsParser(state, supported_ttls=("30m",))
        self._content = OpenAIContentParser(state, self._options, content_rules)
        self._tools = ChatToolParser(state)
        self._pending_call_ids: list[str] = []

    def parse_body(self) -> None:
        """Parse the settings, tools, response format and messages, in cache order."""
        body = self._body
        self._parse_settings()
        self._tools.parse_tool_lists()
        response_format = body.get("response_format") or {"type": "text"}
        format_tokens = None if "json_schema" in response_format else 0
        self._builder.add_block("response_format", "setting", response_format, format_tokens)

        if not body["messages"]:
            self._validator.reject_request("Invalid 'messages': empty array.", "empty_array", "messages")
        for check in self._dialect.checks:
            for error in check(body):
                self._validator.reject_request(error.message, error.code, status=error.status)
        self._parse_messages(body["messages"])
        self._content.finalize_implicit_breakpoint()
        if self._state.is_claude:
            _parse_claude_breakpoint(self._state, self._prompt.blocks[-1], body)
        self._tools.apply_template_tools()
        self._tools.apply_tool_choice(body.get("tool_choice"))

    def build_context_window_error(self) -> VendorError:
        """Return OpenAI's error for a prompt that exceeds the context window."""
        return build_context_length_error()

    def _parse_settings(self) -> None:
        body, policy, is_known = self._body, self._state.cache_policy, self._model.is_known
        effort = body.get("reasoning_effort")
        if effort == "max" and is_known:
            message = "Unsupported value: 'reasoning_effort' does not support 'max'."
            self._validator.reject_request(message, "unsupported_value")
        for name in sorted(self._options.parse_options(effort).keys() - {"mode", "ttl"}):
            reject_unknown_parameter(self._state, f"prompt_cache_options.{name}")
        if not is_known:
            policy.ttl = LOCAL_SERVER_TTL_SECONDS
        if ttls := self._dialect.cache_ttls:
            ttl = (body.get("prompt_cache_options") or {}).get("ttl", next(iter(ttls)))
            if ttl not in ttls:
                self._validator.reject_request(f"prompt_cache_options.ttl must be one of {', '.join(ttls)}")
            policy.ttl = ttls.get(ttl, policy.ttl)
        if is_known:
            self._builder.add_setting("reasoning_effort", effort)
            self._builder.add_setting("verbosity", body.get("verbosity"))
            self._builder.add_setting("parallel_tool_calls", body.get("parallel_tool_calls") is not False)

    def _parse_messages(self, messages: list[Json]) -> None:
        is_leading = True
        for index, message in enumerate(messages):
            role = message["role"]
            if role == "tool":
                self._parse_tool_message(index, message)
                continue
            self._check_no_pending_calls()
            if "tools" in message and (self._dialect.tool_message_roles or self._dialect.template_overrides):
                self._tools.parse_message_tools(index, message)
                if not message.get("content"):
                    continue
            if message.get("content") is None and not message.get("tool_calls") and not message.get("refusal"):
                self._validator.reject_request(
                    "Invalid value for 'content': expected a string, got null.", param=f"messages.[{index}].content"
                )
            content = [part for part in to_content_parts(message.get("content") or None) if not self._is_thinking(part)]
            self._content.parse_message(f"messages.{index}", role, content, is_leading)
            is_leading = is_leading and role in ("system", "developer")
            self._parse_calls(index, message.get("tool_calls"))
        self._check_no_pending_calls()

    def _is_thinking(self, part: Json) -> bool:
        return part["type"] == "thinking" and self._dialect.reasoning_field == "content"

    def _parse_calls(self, index: int, calls: list[Json] | None) -> None:
        if calls == [] and self._model.is_known:
            self._validator.reject_request(f"Invalid 'messages[{index}].tool_calls': empty array.", "empty_array")
        for call_index, call in enumerate(calls or ()):
            param = f"messages[{index}].tool_calls[{call_index}]"
            function = call[call["type"]]
            arguments = function["arguments" if call["type"] == "function" else "input"]
            if not isinstance(arguments, str):
                self._validator.reject_request(f"Invalid type for '{param}.function.arguments'.", "invalid_type")
            check_length(self._state, f"{param}.id", call["id"], MAX_CALL_ID_LENGTH)
            check_name(self._state, f"{param}.function.name", function["name"], MAX_NAME_LENGTH)
            self._builder.add_call(f"messages.{index}.tool_calls.{call_index}", call["id"], function["name"], arguments)
            self._pending_call_ids.append(call["id"])

    def _parse_tool_message(self, index: int, message: Json) -> None:
        path, call_id = f"messages.{index}", message["tool_call_id"]
        if call_id in self._pending_call_ids:
            self._pending_call_ids.remove(call_id)
        else:
            self._validator.reject_request(
                "Invalid parameter: messages with role 'tool' must be a response to a preceeding message "
                "with 'tool_calls'.",
                param=f"messages.[{index}].role",
            )
        content = to_content_parts(message["content"])
        references = []
        if self._tools.supports_deferral:
            references = [part for part in content if part["type"] == "tool_reference"]
        self._content.parse_result(path, call_id, [part for part in content if part not in references])
        if not self._state.is_claude:  # OpenRouter accepts the references, but does not load the tools.
            for reference in references:
                self._tools.load_deferred_tool(path, reference[self._dialect.reference_key or ""])

    def _check_no_pending_calls(self) -> None:
        if self._pending_call_ids:
            self._validator.reject_request(
                "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
                "'tool_call_id'. The following tool_call_ids did not have response messages: "
                f"{', '.join(self._pending_call_ids)}",
                param="messages",
            )


def _parse_claude_breakpoint(state: ChatParseState, block: PromptBlock, item: Json) -> None:
    """Set the TTL of `block` from the `cache_control` of `item`, which OpenRouter forwards to Claude."""
    cache_control = item.get("cache_control")
    if cache_control and state.validator.accept_feature("auto_cache", "cache_control: Extra inputs are not permitted"):
        block.ttl = _CLAUDE_TTL_SECONDS[cache_control.get("ttl", "5m")]
