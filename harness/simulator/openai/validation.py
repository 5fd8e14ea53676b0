"""The parameter checks that both OpenAI APIs share. Length and name checks apply only to OpenAI's own models."""

from __future__ import annotations

import re

from ..parser import ParseState
from ..prompt import Json
from ..request import VendorError

_NAME_PATTERN = re.compile(r"[a-zA-Z0-9_-]+")


def build_context_length_error() -> VendorError:
    """Return OpenAI's error for a prompt that exceeds the context window."""
    message = "Your input exceeds the context window of this model. Please adjust your input and try again."
    return VendorError(message, "context_length_exceeded", "input")


def reject_unknown_parameter(state: ParseState, param: str) -> None:
    """Reject the request because it contains the parameter `param`."""
    state.validator.reject_request(f"Unknown parameter: '{param}'.", "unknown_parameter", param)


def check_length(state: ParseState, param: str, value: str | list[Json], max_length: int) -> None:
    """Reject the request if `value`, a string or an array, is longer than `max_length`."""
    if len(value) > max_length and state.model.is_known:
        noun, article = ("string", "a") if isinstance(value, str) else ("array", "an")
        state.validator.reject_request(
            f"Invalid '{param}': {noun} too long. Expected {article} {noun} with maximum length {max_length}, but got "
            f"{article} {noun} with length {len(value)} instead.",
            f"{noun}_above_max_length",
            param,
        )


def check_name(state: ParseState, param: str, name: str, max_length: int) -> None:
    """Reject the request if the function name `name` has an invalid character or is longer than `max_length`."""
    if not _NAME_PATTERN.fullmatch(name) and state.model.is_known:
        message = f"Invalid '{param}': string does not match pattern. Expected a string that matches the pattern"
        state.validator.reject_request(f"{message} '^{_NAME_PATTERN.pattern}$'.", "invalid_value", param)
    check_length(state, param, name, max_length)
