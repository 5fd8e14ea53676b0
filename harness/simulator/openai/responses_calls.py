"""Parsing of the function call and hosted tool items of a Responses request."""

from __future__ import annotations

import re

from ..content import normalize_item
from ..parser import ParserComponent
from ..prompt import Json
from .content_parts import OpenAIContentParser
from .responses_state import ResponsesParseState
from .responses_tools import MAX_NAME_LENGTH, ResponsesToolParser
from .validation import check_length, check_name

MAX_CALL_ID_LENGTH = 64
_HOSTED_TYPE_PATTERN = re.compile(
    r"\w+_(call|output)|mcp_\w+|compaction\w*|item_reference|program|\w+_(deadline|reminder)"
)
_CLIENT_EXECUTED_TYPES = ("computer_call", "local_shell_call", "apply_patch_call")


class ResponsesCallParser(ParserComponent[ResponsesParseState]):
    """Parses tool calls, and matches outputs to them."""

    def __init__(self, state: ResponsesParseState, tools: ResponsesToolParser, content: OpenAIContentParser) -> None:
        super().__init__(state)
        self._tools = tools
        self._content = content
        self._call_ids: set[str] = set()
        self._pending_call_ids: set[str] = set()

    def parse_function_call(self, index: int, item: Json) -> None:
        """Parse the `function_call` item at `index`."""
        param, call_id, name = f"input[{index}]", item["call_id"], item["name"]
        if not call_id:
            message = f"Invalid '{param}.call_id': empty string."
            self._validator.reject_request(message, "empty_string", f"{param}.call_id")
        if not isinstance(item["arguments"], str):
            self._validator.reject_request(f"Invalid type for '{param}.arguments': expected a string.", "invalid_type")
        check_length(self._state, f"{param}.call_id", call_id, MAX_CALL_ID_LENGTH)
        check_name(self._state, f"{param}.name", name, MAX_NAME_LENGTH)
        if self._tools.requires_namespace(name) and not item.get("namespace"):
            self._validator.reject_request(
                f"Missing namespace for function_call '{name}'. It does not exist in the default namespace. "
                "Round-trip the model's function_call item with its namespace field included.",
                param="input",
            )
        self._add_pending_call(index, call_id, name, item["arguments"])

    def parse_custom_call(self, index: int, item: Json) -> None:
        """Parse the `custom_tool_call` item at `index`, whose `input` is free text."""
        self._add_pending_call(index, item["call_id"], item["name"], item["input"])

    def _add_pending_call(self, index: int, call_id: str, name: str, arguments: str) -> None:
        self._call_ids.add(call_id)
        self._pending_call_ids.add(call_id)
        self._builder.add_call(f"input.{index}", call_id, name, arguments)

    def match_output(self, call_id: str | None, output_description: str) -> None:
        """Mark the call `call_id` as completed. If it is unknown, the error names `output_description`."""
        if call_id not in self._call_ids and not self._body.get("conversation"):
            message = f"No tool call found for {output_description} with call_id {call_id}."
            self._validator.reject_request(message, param="input")
        self._pending_call_ids.discard(str(call_id))

    def parse_hosted_item(self, index: int, item_type: str, item: Json) -> None:
        """Parse the item at `index` as a call or an output of a built-in tool. Reject any other `item_type`."""
        if not _HOSTED_TYPE_PATTERN.fullmatch(item_type):
            self._validator.reject_request(f"Invalid value: '{item_type}'.", "invalid_value", f"input[{index}]")
        call_id = item.get("call_id") or ""
        self._call_ids.add(call_id)
        is_client_search = item_type == "tool_search_call" and item.get("execution") == "client"
        if item_type in _CLIENT_EXECUTED_TYPES or is_client_search:
            self._pending_call_ids.add(call_id)
        elif item_type.endswith("_output"):
            self._pending_call_ids.discard(call_id)

        path, content = f"input.{index}", normalize_item(item, "id", "status")
        is_stateless = self._body.get("store") is False
        if item_type == "image_generation_call":
            if is_stateless and not item.get("result"):
                self._validator.reject_request(f"Item with id '{item.get('id')}' not found.", param="input", status=404)
            self._content.add_media(path, content)
        elif item_type == "tool_search_call":
            self._builder.add_call(path, call_id, "tool_search", item["arguments"])
        elif item_type == "mcp_call" and is_stateless:  # The API accepts the item, but discards its output.
            self._builder.add_block(path, "hosted", normalize_item(content, "output"))
        else:
            self._builder.add_block(path, "hosted", content)

    def check_no_pending_calls(self) -> None:
        """Reject the request if a call that the client executes has no output."""
        if self._pending_call_ids:
            message = f"No tool output found for function call {min(self._pending_call_ids)}."
            self._validator.reject_request(message, param="input")
