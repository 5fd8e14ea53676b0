"""The function validation, token estimate and tool choice rules that both OpenAI APIs share."""

from __future__ import annotations

from pydantic_core import to_json

from .. import schemas
from ..parser import ParseState
from ..prompt import Json
from .validation import check_name

DEFINITION_WRAPPER_TOKENS = 3


def check_function(state: ParseState, param: str, function: Json, max_name_length: int) -> None:
    """Validate the name and the parameter schema of `function`."""
    check_name(state, f"{param}.name", function["name"], max_name_length)
    schema = function.get("parameters")
    if not (schema and state.model.is_known and state.request.check):
        return
    reason = schemas.find_gpt_error(schema)
    if not reason and function.get("strict"):
        reason = schemas.find_gpt_strict_error(schema)
    if reason:
        message = f"Invalid schema for function '{function['name']}': {reason}"
        state.validator.reject_request(message, "invalid_function_parameters", f"{param}.parameters")


def count_definition_tokens(state: ParseState, tool: Json) -> int:
    """Estimate the token count of the definition of `tool`."""
    visible_fields = [tool.get(field) for field in ("name", "description", "parameters", "tools")]
    return (
        round(len(to_json(visible_fields)) / state.model.tokenizer.bytes_per_schema_token) + DEFINITION_WRAPPER_TOKENS
    )


def restrict_callable_tools(state: ParseState, names: list[str], valid_names: set[str], *, is_allow_list: bool) -> None:
    """Apply a tool choice.

    Args:
        state: The parse state.
        names: The forced tool, or the tools of the allow-list.
        valid_names: The tools that a tool choice may name.
        is_allow_list: Whether the choice has the type `allowed_tools`.
    """
    validator = state.validator
    unsupported_error = "Invalid value: 'allowed_tools'. Supported values are: 'function' and 'custom'."
    if is_allow_list and not validator.accept_feature("allowed_tools", unsupported_error, param="tool_choice"):
        return
    if not state.model.is_known:  # A local server ignores the tool choice.
        return
    if not names:
        validator.reject_request("Invalid 'tool_choice.tools': empty array.", "empty_array", "tool_choice.tools")
    for name in names:
        if name not in valid_names:
            validator.reject_request(f"Tool choice '{name}' not found in 'tools' parameter.", param="tool_choice")
    state.prompt.callable &= set(names)
    state.allow_list = names
