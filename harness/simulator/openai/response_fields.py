"""The response fields and the error body that both OpenAI APIs share."""

from __future__ import annotations

from ..prompt import Json
from ..request import VendorError

CREATED_TIMESTAMP = 1_798_848_000  # Constant, so that responses are reproducible.
DEFAULT_REFUSAL_TEXT = "I can't help with that."


def build_error_body(error: VendorError) -> Json:
    """Return the response body for `error`."""
    error_type = "server_error" if error.status >= 500 else "invalid_request_error"
    code = error.code
    if code is None and error.status == 429:
        code = "rate_limit_exceeded"
    return {"error": {"message": error.message, "type": error_type, "param": error.param, "code": code}}
