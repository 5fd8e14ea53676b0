"""The Responses request parser, which determines the order of the prompt and dispatches input items by type."""

from __future__ import annotations

from functools import cached_property

from ..content import to_content_parts
from ..parser import ParserComponent
from ..prompt import Json
from ..request import VendorError
from .content_parts import OpenAIContentParser, OpenAIContentRules
from .options import OpenAIOptionsParser
from .responses_calls import ResponsesCallParser
from .responses_reasoning import ResponsesReasoningParser
from .responses_state import ResponsesParseState
from .responses_tools import ResponsesToolParser
from .validation import build_context_length_error, reject_unknown_parameter

_FIELD_NAMES = {
    "message": "role content phase",
    "function_call": "call_id name arguments namespace caller async",
    "function_call_output": "call_id output name namespace caller",
    "reasoning": "summary content encrypted_content",
    "additional_tools": "role tools",
    "configuration_update": "tools reasoning text",
    "tool_search_call": "call_id arguments execution",
    "tool_search_output": "call_id tools execution",
    "image_generation_call": "result",
}
_ALLOWED_FIELDS = {
    item_type: frozenset({"type", "id", "status", *names.split()}) for item_type, names in _FIELD_NAMES.items()
}
_CODEX_METADATA_FIELD = "internal_chat_message_metadata_passthrough"  # Codex sends it only to OpenAI's own endpoint.
_ID_PREFIXES = {"message": "msg", "function_call": "fc", "reasoning": "rs"}
_CONTENT_RULES = OpenAIContentRules(
    default_types=("input_text", "input_image", "input_file", "input_audio", "input_video"),
    types_by_role={"assistant": ("output_text", "refusal")},
    rejects_cache_control=True,
)


class ResponsesRequestParser(ParserComponent[ResponsesParseState]):
    """Parses a Responses request by delegating each part of it to a component."""

    def __init__(self, state: ResponsesParseState) -> None:
        super().__init__(state)
        self._options = OpenAIOptionsParser(state, supported_ttls=("30m", "12h"))
        self._content = OpenAIContentParser(state, self._options, _CONTENT_RULES)
        self._tools = ResponsesToolParser(state)
        self._calls = ResponsesCallParser(state, self._tools, self._content)
        self._reasoning = ResponsesReasoningParser(state)

    def parse_body(self) -> None:
        """Parse the settings, tools, instructions and input items, in cache order."""
        builder = self._builder
        self._parse_configuration()
        instructions = self._body.get("instructions")
        # From GPT-6.2 on, which are the models that bind reasoning, `instructions` follows every cache breakpoint.
        has_trailing_instructions = self._model.binds_reasoning
        if instructions and not has_trailing_instructions:
            builder.add_text("instructions", "system", instructions)
        self._state.items = self._load_items()
        self._parse_items(self._state.items)
        self._content.finalize_implicit_breakpoint()
        self._tools.add_search_preamble()
        if instructions and has_trailing_instructions:
            tokens = builder.count_text_tokens(instructions)
            block = builder.add_block("instructions", "system", instructions, tokens, binds_reasoning=False)
            block.text = instructions
            block.is_comparable = False
        self._tools.apply_tool_choice(self._body.get("tool_choice"))

    def build_context_window_error(self) -> VendorError:
        """Return OpenAI's error for a prompt that exceeds the context window."""
        return build_context_length_error()

    def _parse_configuration(self) -> None:
        state, body, builder = self._state, self._body, self._builder
        reasoning, text = body.get("reasoning") or {}, body.get("text") or {}
        state.is_prewarm = bool(self._options.parse_options(reasoning.get("effort")).get("prewarm"))
        self._parse_comparison_id((body.get("prompt_cache_options") or {}).get("comparison_response_id"))
        if reasoning.get("context") in ("all_turns", "current_turn"):
            state.reasoning_context = reasoning["context"]
        elif self._model.reasoning_retention != "all":
            state.reasoning_context = "current_turn"

        builder.add_setting("reasoning.effort", reasoning.get("effort"), binds_reasoning=True)
        builder.add_setting("text.verbosity", text.get("verbosity"))
        builder.add_setting("parallel_tool_calls", body.get("parallel_tool_calls") is not False)
        self._tools.parse_tool_list(body.get("tools") or [])
        text_format = text.get("format") or {"type": "text"}
        builder.add_block("text.format", "setting", text_format, None if "schema" in text_format else 0)
        state.configuration_digest = builder.prefix_digest

    def _parse_comparison_id(self, response_id: str | None) -> None:
        unsupported_error = "Unknown parameter: 'comparison_response_id'."
        if not response_id or not self._validator.accept_feature("diagnostics", unsupported_error):
            return
        if not response_id.startswith("resp"):
            message = "Invalid 'comparison_response_id': expected an ID that begins with 'resp'."
            self._validator.reject_request(message, "invalid_value")
        self._state.comparison_response_id = response_id

    def _load_items(self) -> list[Json]:
        """Return the stored history that `previous_response_id` names, followed by the items of `input`."""
        previous_id = self._body.get("previous_response_id")
        message = f"Previous response with id '{previous_id}' not found."
        not_found_error = VendorError(message, "previous_response_not_found", "previous_response_id")
        stored_items = self._request.load_history(previous_id, not_found_error)
        new_input = self._body.get("input") or []
        new_items = [{"role": "user", "content": new_input}] if isinstance(new_input, str) else new_input
        return stored_items + [self._resolve_item(item) for item in new_items]

    def _resolve_item(self, item: Json) -> Json:
        """Return the stored item that an `item_reference` names, or `item` without Codex's metadata."""
        if item.get("type") == "item_reference":
            if item["id"] not in self._stored_items:
                self._validator.reject_request(f"Item with id '{item['id']}' not found.", param="input", status=404)
            return self._stored_items.get(item["id"], item)
        if _CODEX_METADATA_FIELD in item and self._request.platform == "direct":
            return {name: value for name, value in item.items() if name != _CODEX_METADATA_FIELD}
        return item

    @cached_property
    def _stored_items(self) -> dict[str, Json]:
        histories = self._request.stored_histories.values()
        return {item["id"]: item for history in histories for item in history if item.get("id")}

    def _parse_items(self, items: list[Json]) -> None:
        if not items and not self._state.is_prewarm:
            message = "Missing required parameter: 'input'."
            self._validator.reject_request(message, "missing_required_parameter", "input")

        turn_start = max((index for index, item in enumerate(items) if item.get("role") == "user"), default=0)
        is_leading = True
        for index, item in enumerate(items):
            item_type = item.get("type") or "message"
            self._check_item(index, item_type, item)
            match item_type:
                case "message":
                    self._parse_message(index, item, is_leading)
                case "function_call":
                    self._calls.parse_function_call(index, item)
                case "custom_tool_call":
                    self._calls.parse_custom_call(index, item)
                case "function_call_output" | "custom_tool_call_output":
                    self._calls.match_output(item["call_id"], item_type.replace("_", " "))
                    self._content.parse_result(f"input.{index}", item["call_id"], item["output"])
                case "reasoning":
                    self._reasoning.parse_reasoning(index, item, is_in_earlier_turn=index < turn_start)
                case "additional_tools":
                    self._tools.parse_additional_tools(index, item)
                case "tool_search_output":
                    if item.get("execution") == "client":
                        self._calls.match_output(item.get("call_id"), "tool search output")
                    self._tools.parse_search_output(index, item)
                case "configuration_update":
                    follows_update = index > 0 and items[index - 1].get("type") == item_type
                    self._tools.parse_configuration_update(index, item, follows_update=follows_update)
                case _:
                    self._calls.parse_hosted_item(index, item_type, item)
            is_leading = is_leading and item_type == "message" and item["role"] in ("system", "developer")
        self._calls.check_no_pending_calls()

    def _check_item(self, index: int, item_type: str, item: Json) -> None:
        if item_type in _ALLOWED_FIELDS and not _ALLOWED_FIELDS[item_type].issuperset(item):
            reject_unknown_parameter(self._state, f"input[{index}].{min(item.keys() - _ALLOWED_FIELDS[item_type])}")
        item_id, id_prefix = item.get("id"), _ID_PREFIXES.get(item_type)
        if not item_id or not id_prefix:
            return
        if not item_id.startswith(id_prefix):
            message = f"Invalid 'input[{index}].id': '{item_id}'. Expected an ID that begins with '{id_prefix}'."
            self._validator.reject_request(message, "invalid_value", f"input[{index}].id")
        self._reasoning.check_required_reasoning(item_id, item_type)

    def _parse_message(self, index: int, item: Json, is_leading: bool) -> None:
        role = item["role"]
        if item.get("phase") and role != "assistant":
            reject_unknown_parameter(self._state, f"input[{index}].phase")
        content = to_content_parts(item["content"], "output_text" if role == "assistant" else "input_text")
        self._content.parse_message(f"input.{index}", role, content, is_leading)
