"""The rules for thought signatures, function results and the last turn that both Gemini APIs share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pydantic_core import to_json

from ..parser import ParseState
from ..request import VendorError

MISPLACED_RESULT_ERROR = "Please ensure that function response turn comes immediately after a function call turn."
MISSING_RESULT_ERROR = (
    "Please ensure that the number of function response parts is equal to the number of function call parts of the "
    "function call turn."
)


def to_text(value: Any) -> str:
    """Return a string unchanged, and any other value as JSON text."""
    return value if isinstance(value, str) else to_json(value).decode()


def build_token_limit_error(state: ParseState) -> VendorError:
    """Return Gemini's error for a prompt that exceeds the context window."""
    token_count, limit = state.prompt.tokens, state.model.context_window
    return VendorError(f"The input token count ({token_count}) exceeds the maximum ({limit}).")


def parse_thought_signature(state: ParseState, path: str, encoded_signature: str, is_in_earlier_turn: bool) -> None:
    """Verify a replayed signature, and append a block with the token count of the reasoning that it represents."""
    signature = state.validator.verify_signature(encoded_signature, "Corrupted thought signature.")
    url_safe_signature = encoded_signature.replace("+", "-").replace("/", "_")
    state.builder.add_block(path, "reasoning", url_safe_signature, signature.tokens if signature else 0)
    retention = state.model.reasoning_retention
    if retention == "none" or (is_in_earlier_turn and retention == "turn"):
        state.builder.hide_last_block()


def reject_unsigned_call(state: ParseState, name: str, position: int) -> None:
    """Reject the request for an unsigned call to the function `name`, if the model requires signatures."""
    if state.model.requires_call_signatures:
        state.validator.reject_request(
            "Function call is missing a thought_signature in functionCall parts. This is required for tools to "
            "work correctly, and missing thought_signature may lead to degraded model performance. Additional "
            f"data, function call `default_api:{name}`, position {position}.",
            "missing_thought_signature",
        )


def check_no_references(state: ParseState, result: Any) -> None:
    """Reject a `$ref` key anywhere in `result`. Gemini resolves it as the name of an attachment, even in a schema."""
    for name in _iter_references(result):
        state.validator.reject_request(
            f"The referenced name `{name}` in function_response.response does not match to a display_name in the "
            "function_response.parts."
        )


def check_prefill(state: ParseState, ends_with_model_turn: bool) -> None:
    """Reject a request that ends with a model turn, unless the model supports prefill."""
    if ends_with_model_turn and not state.model.supports_prefill:
        state.validator.reject_request("Requests ending with a model turn are not supported.")


def _iter_references(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        if "$ref" in value:
            yield value["$ref"]
        value = list(value.values())
    if isinstance(value, list):
        for member in value:
            yield from _iter_references(member)
