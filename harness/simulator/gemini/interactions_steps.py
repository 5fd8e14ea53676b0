"""Parsing of the individual steps of an Interactions request."""

from __future__ import annotations

from ..content import is_pdf, normalize_item, to_content_parts
from ..parser import ParserComponent
from ..prompt import Json
from ..prompt_builder import MEDIA_TOKENS
from .history import MISPLACED_RESULT_ERROR, MISSING_RESULT_ERROR, check_no_references, to_text
from .interactions_state import InteractionsParseState
from .interactions_tools import InteractionsToolParser, accept_v1beta_feature

CONTENT_PART_TYPES = ("text", "image", "audio", "document", "video")
_FIELD_NAMES = {
    "user_input": "content",
    "model_output": "content error",
    "system_input": "content added_tools removed_tools",
    "thought": "signature summary",
    "function_call": "id name arguments signature",
    "function_result": "call_id name result is_error signature",
    "text": "text annotations",
}
_ALLOWED_FIELDS = {item_type: frozenset({"type", *names.split()}) for item_type, names in _FIELD_NAMES.items()}


class InteractionsStepParser(ParserComponent[InteractionsParseState]):
    """Appends the blocks of each type of step, and matches function results to function calls."""

    def __init__(self, state: InteractionsParseState, tools: InteractionsToolParser) -> None:
        super().__init__(state)
        self._tools = tools
        self._pending_call_names: dict[str, str] = {}  # The function name of each call without a result, by call id.

    def check_fields(self, path: str, item: Json) -> None:
        """Reject the request if `item`, a step or a content part, has a field that is not allowed for its type."""
        allowed_fields = _ALLOWED_FIELDS.get(item["type"])
        if allowed_fields and not allowed_fields.issuperset(item):
            message = f"Unknown parameter '{min(item.keys() - allowed_fields)}' at '{path}'."
            self._validator.reject_request(message, "parameter_unknown")

    def check_no_pending_calls(self) -> None:
        """Reject the request if a function call has no result yet."""
        if self._pending_call_names:
            self._validator.reject_request(MISSING_RESULT_ERROR)

    def is_hosted_result(self, step: Json) -> bool:
        """Return whether `step` is the result of a hosted MCP tool, which is called as a function "server:tool"."""
        return ":" in self._pending_call_names.get(step["call_id"], "")

    def parse_content(self, path: str, role: str, step: Json) -> None:
        """Append a block for each content part of `step`. `role` is "user", "assistant" or "system"."""
        content = to_content_parts(step.get("content") or None)
        if not content and role != "system":
            self._validator.reject_request(f"{path}: content must not be empty.")
        allowed_types = ("text",) if role == "system" else CONTENT_PART_TYPES
        for index, part in enumerate(content):
            part_path = f"{path}.content.{index}"
            if part["type"] not in allowed_types:
                self._validator.reject_request(f"{part_path}: the value '{part['type']}' is not supported for 'type'.")
            self._check_part(part_path, part)
            if part["type"] == "text":
                self._builder.add_text(part_path, role, part["text"], wrapper_tokens=1)
            else:
                self._builder.add_block(part_path, "media", normalize_item(part), MEDIA_TOKENS)

    def parse_call(self, path: str, step: Json) -> None:
        """Append the block of a `function_call` step."""
        if step["id"] in self._pending_call_names or not isinstance(step["arguments"], dict):
            message = f"{path}: a function call needs an id of its own, and an object as arguments."
            self._validator.reject_request(message)
        self._pending_call_names[step["id"]] = step["name"]
        self._builder.add_call(path, step["id"], step["name"], step["arguments"])

    def parse_result(self, path: str, step: Json) -> None:
        """Append the block of a `function_result` step, and load the functions that a client-side search returned."""
        validator = self._validator
        name, result = self._pending_call_names.pop(step["call_id"], None), step["result"]
        if name is None:
            validator.reject_request(MISPLACED_RESULT_ERROR)
        if step.get("name") != name:
            validator.reject_request(f"{path}: the name of a function result must be that of its call, '{name}'.")
        check_no_references(self._state, result)

        content = to_content_parts(result if isinstance(result, list) else to_text(result))
        for index, part in enumerate(content):
            if part["type"] != "text":
                self._check_part(f"{path}.result.{index}", part)
        texts = [part["text"] for part in content if part["type"] == "text"]
        attachments = [normalize_item(part) for part in content if part["type"] != "text"]
        block = self._builder.add_result(path, step["call_id"], texts, attachments, bool(step.get("is_error")))

        functions = [part for part in content if part["type"] == "function"]
        # `add_result` counted each definition as media. It counts by its own size, and only if it takes effect.
        block.tokens -= MEDIA_TOKENS * len(functions)
        if functions and accept_v1beta_feature(self._state, "tool_search", self._model.has_tool_search):
            if name != self._tools.client_search_name or len(functions) < len(content):
                validator.reject_request(f"{path}: function blocks must be the whole result of a client tool search.")
            block.tokens += round(len(to_text(functions)) / self._model.tokenizer.bytes_per_schema_token)
            self._tools.append_functions(f"{path}.result", functions)

    def parse_hosted_step(self, path: str, step: Json) -> None:
        """Append the block of a hosted tool's call or result. Reject a step of any other type."""
        if not step["type"].endswith(("_call", "_result")):
            self._validator.reject_request(f"{path}: the value '{step['type']}' is not supported for 'type'.")
        if step["type"] == "mcp_server_tool_result":
            check_no_references(self._state, step.get("result"))
        self._builder.add_block(path, "hosted", normalize_item(step, "signature"))

    def parse_system_input(self, path: str, step: Json, previous_type: str, next_type: str) -> None:
        """Parse a `system_input` step. `previous_type` and `next_type` are empty where there is no adjacent step."""
        if not accept_v1beta_feature(self._state, "system_input", self._model.supports_appended_changes):
            return
        validator = self._validator
        added, removed = step.get("added_tools") or [], step.get("removed_tools") or []
        if not (step.get("content") or added or removed):
            validator.reject_request(f"{path}: a system_input step must have content, added_tools or removed_tools.")
        if next_type != "user_input":
            validator.reject_request(f"{path}: a system_input step must be followed directly by a user_input step.")
        if previous_type in ("", "function_call", "function_result"):
            validator.reject_request(
                f"{path}: a system_input step cannot come before the first turn or inside a tool loop."
            )

        self._tools.apply_changes(path, added, removed)
        self.parse_content(path, "system", step)
        if added or removed:
            content = ([normalize_item(tool) for tool in added], [tool["name"] for tool in removed])
            self._builder.add_block(path, "change", content)

    def _check_part(self, path: str, part: Json) -> None:
        self.check_fields(path, part)
        if part["type"] == "text" and not part["text"]:
            self._validator.reject_request(f"{path}: Missing text in content of type text.")
        if part.get("mime_type") == "application/pdf" and "data" in part and not is_pdf(part["data"]):
            self._validator.reject_request("The document has no pages.")
