"""Maps the vendors' error responses to the library's `ProviderError` subclasses."""

import email.utils
import json
import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass

from harness import ProviderError, RefusalError, ReplyError, RequestError
from harness.plugin import JSON, status_error

MAX_MESSAGE_CHARACTERS = 2000

# Error codes which indicate that a content filter blocked the prompt or the reply.
CONTENT_FILTER_CODES = (
    *("safety", "recitation", "language", "prohibited_content", "spii", "blocklist", "content_blocked"),  # Gemini
    *("bio_policy", "content_policy_violation", "misalignment_policy_violation"),  # OpenAI
    "content_filter",  # Azure
    "1301",  # Z.AI
)
CONTENT_FILTER_PATTERN = re.compile(
    r"Invalid prompt: .*(usage policy|safety reasons)"  # OpenAI, whose code `invalid_prompt` has other causes too
    r"|Output blocked by content filtering policy"  # Claude
    r"|The response was filtered due to the prompt"  # Azure, through a gateway that replaces the code
)

# Bedrock's error for an unsupported beta header. It does not name the beta.
UNNAMED_BETA_MESSAGE = "invalid beta flag"
REQUEST_ID_HEADERS = ("request-id", "x-request-id", "x-amzn-requestid", "apim-request-id")

# Some servers return an error when the model generates a malformed tool call. A retry usually succeeds.
MALFORMED_OUTPUT_CODES = (
    "malformed_function_call",  # Gemini
    "malformed_tool_call",
    "unexpected_tool_call",
    "too_many_tool_calls",
    "tool_use_failed",  # Groq
    "output_parse_failed",
    "json_validate_failed",
)
MALFORMED_OUTPUT_PREFIXES = ("Failed to parse tool call", "error parsing tool call")  # llama.cpp, Ollama

# Gemini and xAI return status 400 for an invalid API key.
INVALID_KEY_PREFIXES = ("API key not valid", "API key expired", "Incorrect API key provided")

# The equivalent HTTP status for each error code that can arrive inside a stream.
STATUS_BY_CODE = {
    "failed_precondition": 400,
    "invalid_argument": 400,
    "invalid_prompt": 400,
    "invalid_request": 400,
    "invalid_request_error": 400,
    "missing_thought_signature": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "credit_balance_exhausted": 429,
    "insufficient_quota": 429,
    "organization_spend_limit_exceeded": 429,
    "organization_usage_limit_exceeded": 429,
    "project_spend_limit_exceeded": 429,
    "quota_exceeded": 429,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "resource_exhausted": 429,
    "server_is_overloaded": 503,
    "service_unavailable": 503,
    "overloaded_error": 529,
}


@dataclass(frozen=True)
class ErrorBody:
    """The message, error code and retry delay (in seconds) parsed from the body of an error response."""

    message: str
    code: str | None = None
    retry_after: float | None = None


def map_http_error(status: int, headers: Mapping[str, str], text: str) -> ProviderError:
    """Return the error for a non-2xx response.

    Args:
        status: The HTTP status code.
        headers: The response headers, which are looked up by lower-case name.
        text: The response body.
    """
    if status < 400:
        target = headers.get("location", "another URL").partition("?")[0]
        hint = "Redirects are not followed, to protect the API key. If you trust that URL, pass it as base_url"
        return RequestError(f"HTTP {status}: the server redirects to {target}. {hint}", status=status)
    error_body = parse_error_body(text)
    if error_body.message.startswith(INVALID_KEY_PREFIXES):
        status = 401
    retry_after = _parse_retry_after(headers)
    if retry_after is None:
        retry_after = error_body.retry_after
    error = _map_generation_error(error_body.message, error_body.code)
    error = error or status_error(status, error_body.message, error_body.code, retry_after=retry_after)
    error.status = status
    error.request_id = get_request_id(headers)
    error.retryable = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), error.retryable)
    return error


def get_request_id(headers: Mapping[str, str]) -> str | None:
    """Return the vendor's request id from the response `headers`, or None if there is none."""
    return next((headers[name] for name in REQUEST_ID_HEADERS if name in headers), None)


def map_error_body(body: object) -> ProviderError:
    """Return the error for an error object that arrived with status 200, as a stream event or as the body."""
    error_body = parse_error_body(body)
    error = map_stream_error(error_body.message, error_body.code)
    error.retry_after = error_body.retry_after
    return error


def map_stream_error(message: str, code: str | None) -> ProviderError:
    """Return the error for a failure reported after status 200.

    The result is a `ReplyError` unless `code` or `message` identifies a more specific error.
    """
    if error := _map_generation_error(message, code):
        return error
    request_error = status_error(400, message, code)
    if type(request_error) is not RequestError:  # A context window overflow, or a rejected image.
        return request_error
    normalized_code = str(code).lower()
    if normalized_code in STATUS_BY_CODE:
        return status_error(STATUS_BY_CODE[normalized_code], message, code)
    if (
        normalized_code.isdecimal() and 400 <= int(normalized_code) < 500
    ):  # OpenRouter uses the upstream HTTP status as the code.
        return status_error(int(normalized_code), message, code)
    return ReplyError(f"the response was interrupted: {message}", code=code)


def find_rejected_capabilities(
    error: RequestError, capabilities_by_error_text: Mapping[str, tuple[str, ...]]
) -> tuple[str, ...]:
    """Return the capabilities that `error` suggests are unsupported, in the order that its message mentions them."""
    if error.status not in (400, 422):
        return ()
    message = str(error)
    matches = sorted((text for text in capabilities_by_error_text if text in message), key=message.index)
    return tuple(capability for text in matches for capability in capabilities_by_error_text[text])


def _map_generation_error(message: str, code: str | None) -> ProviderError | None:
    """Return the error for content filtering or malformed model output, or None for any other failure."""
    if code in CONTENT_FILTER_CODES or CONTENT_FILTER_PATTERN.match(message):
        return RefusalError(f"a content filter blocked the request ({code}): {message}", code=code)
    if code in MALFORMED_OUTPUT_CODES or message.startswith(MALFORMED_OUTPUT_PREFIXES):
        return ReplyError(f"the server rejected the model's output as malformed: {message}", code=code)
    return None


def parse_error_body(body: object) -> ErrorBody:
    """Parse an error `body`, given as text or decoded JSON. A message over `MAX_MESSAGE_CHARACTERS` is truncated."""
    fields = _extract_error_object(body)
    message, code = _extract_message(fields), _extract_code(fields)
    metadata = fields.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):  # OpenRouter puts the upstream error here.
        upstream = _extract_error_object(metadata["raw"])
        message = f"{message}: {_extract_message(upstream)}"
        code = _extract_code(upstream) or code
    if len(message) > MAX_MESSAGE_CHARACTERS:
        # Truncate at a word boundary, since redaction would not match a partial API key.
        message = message[:MAX_MESSAGE_CHARACTERS].rpartition(" ")[0] + " [truncated]"
    return ErrorBody(message, code, _parse_retry_info(fields))


def _extract_error_object(body: object) -> JSON:
    """Return the object with the message and code. Most servers nest it under "error"; Google wraps it in a list."""
    if isinstance(body, str):
        try:
            body = json.loads(body)
        except (ValueError, RecursionError):
            return {"message": body}
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        return {"message": body}
    inner = body.get("error")
    return inner if isinstance(inner, dict) else body


def _extract_message(fields: JSON) -> str:
    for key in ("message", "detail", "error"):
        if value := fields.get(key):
            return value.strip() if isinstance(value, str) else json.dumps(value)
    if any(fields.values()):
        return json.dumps(fields)
    return "the error response has no message"


def _extract_code(fields: JSON) -> str | None:
    """Return the most specific error code. Symbolic codes take precedence, as numeric ones often repeat the status."""
    codes = [str(fields[key]) for key in ("code", "type", "status") if fields.get(key)]
    for code in codes:
        if not code.isdecimal():
            return code
    return codes[0] if codes else None


def _parse_retry_info(fields: JSON) -> float | None:
    """Return the delay in seconds from Google's `RetryInfo` detail, which has the format "34s"."""
    details = fields.get("details")
    if isinstance(details, list):
        for detail in details:
            if isinstance(detail, dict) and "retryDelay" in detail:
                return _parse_duration(str(detail["retryDelay"]).removesuffix("s"))
    return None


def _parse_retry_after(headers: Mapping[str, str]) -> float | None:
    milliseconds = _parse_duration(headers.get("retry-after-ms", ""))
    if milliseconds is not None:
        return milliseconds / 1000
    value = headers.get("retry-after", "")
    if retry_time := _parse_http_date(value):
        # Prefer the server's clock, to avoid clock skew.
        now = _parse_http_date(headers.get("date", "")) or time.time()
        return max(retry_time - now, 0)
    return _parse_duration(value)


def _parse_duration(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if 0 <= number < math.inf else None


def _parse_http_date(http_date: str) -> float | None:
    try:
        return email.utils.parsedate_to_datetime(http_date).timestamp()
    except (ValueError, OverflowError):
        return None
