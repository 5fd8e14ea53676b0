"""Classifies and describes MCP connection and call failures. The descriptions also appear in tool results."""

import re
from dataclasses import dataclass
from typing import Any

from harness.model.content import JSON
from harness.model.errors import BackOff, ToolError, UnknownEffect
from harness.runtime.mcp.address import MCPAddress

DEFAULT_RETRY_AFTER_SECONDS = 30
MAX_RETRY_AFTER_SECONDS = 3_600
_SDK_ERROR_PREFIXES: dict[object, tuple[str, ...]] = {
    -32000: ("Connection closed", "SSE stream failed"),
    -32700: ("Failed to parse SSE message", "Server response contains undecodable text"),
}
_RATE_LIMITED = re.compile(r"rate.?limit(ed| exceeded| reached)|too many requests", re.IGNORECASE)


@dataclass(frozen=True)
class HTTPErrorResponse:
    """An HTTP error response. `retry_after` is the delay in seconds that a 429 requests, and otherwise 0."""

    status: int
    retry_after: float
    had_credentials: bool
    had_session_id: bool

    @classmethod
    def from_response(cls, response: Any) -> "HTTPErrorResponse | None":
        """Return the error that `response` represents, or None if its status is below 400."""
        if response.status_code < 400:
            return None
        retry_after = 0.0
        if response.status_code == 429:
            header = response.headers.get("retry-after", "")
            retry_after = (
                min(float(header), MAX_RETRY_AFTER_SECONDS) if header.isdecimal() else DEFAULT_RETRY_AFTER_SECONDS
            )
        headers = response.request.headers
        return cls(response.status_code, retry_after, "authorization" in headers, "mcp-session-id" in headers)

    @property
    def is_session_expired(self) -> bool:
        """Whether the server no longer has the session. It then has not processed the request."""
        return self.status == 404 and self.had_session_id

    @property
    def suggests_sse(self) -> bool:
        """Whether the status indicates that the server may support only the legacy SSE transport."""
        return self.status in (400, 404, 405)

    def __str__(self) -> str:
        summary = f"it answered HTTP {self.status}"
        if self.status == 401 and self.had_credentials:
            return f"{summary}: it refused the token, which may be wrong or have expired"
        if self.status == 401:
            return f"{summary}: it wants credentials; pass a valid token in headers=, or auth= for OAuth"
        if self.status == 403:
            return f"{summary}: the credentials do not allow this; check their scopes"
        if self.is_session_expired:
            return f"{summary}: it does not know the session id that it issued"
        if self.status in (404, 405):
            return f"{summary}: check the URL's path, which often ends in /mcp"
        return summary


@dataclass(frozen=True)
class HTTPFailure:
    """Why one request has no response: an HTTP error, a failure to connect, or else a lost or unreadable response."""

    http_error: HTTPErrorResponse | None = None
    was_sent: bool = True


def get_http_failure(error: BaseException) -> HTTPFailure | None:
    """Return the `HTTPFailure` in the JSON-RPC error data of `error`, if any."""
    data = getattr(getattr(error, "error", None), "data", None)
    return data if isinstance(data, HTTPFailure) else None


def get_http_error(error: BaseException) -> HTTPErrorResponse | None:
    """Return the HTTP error response that caused `error`, if any."""
    failure = get_http_failure(error)
    return failure.http_error if failure else None


def is_response_lost(error: BaseException) -> bool:
    """Return whether the server may have processed the request, although no readable response arrived."""
    import anyio
    from pydantic import ValidationError

    if failure := get_http_failure(error):
        return failure.was_sent and failure.http_error is None
    if isinstance(error, anyio.ClosedResourceError | anyio.BrokenResourceError | ValidationError):
        return True
    # Servers use the same codes for failures of their own, so the SDK's text has to match too.
    code = getattr(getattr(error, "error", None), "code", None)
    return type(error).__name__ == "ConnectionClosedError" or (
        code in _SDK_ERROR_PREFIXES and str(error).startswith(_SDK_ERROR_PREFIXES[code])
    )


def get_rejection_code(error: BaseException) -> int | None:
    """Return the JSON-RPC code with which the server rejected a request. None means a transport or HTTP failure."""
    failure = get_http_failure(error)
    http_error = failure and failure.http_error
    is_rejected_over_http = http_error and http_error.status in (400, 404) and not http_error.is_session_expired
    if is_response_lost(error) or (failure and not is_rejected_over_http):
        return None
    return getattr(getattr(error, "error", None), "code", None)


def describe_error(error: BaseException, http_error: HTTPErrorResponse | None, address: MCPAddress) -> str:
    """Return the cause of `error` as a clause, with the credentials of `address` redacted."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, FileNotFoundError) and address.command:
        return f"{address.redact_credentials(address.command[0])!r} was not found; install it, or give its full path"
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    text = str(error) if get_http_failure(error) else f"{type(error).__name__}: {error}"
    cause = address.redact_credentials(text).rstrip(".: ")
    if http_error is None:
        return cause
    return f"{http_error} ({cause})" if cause else str(http_error)


def convert_call_error(error: Exception, arguments: JSON, address: MCPAddress) -> Exception:
    """Return the exception that tells the model why a tools/call request failed, and whether it may have run."""
    http_error = get_http_error(error)
    cause = describe_error(error, http_error, address)
    if http_error and http_error.status == 429:
        return BackOff("The server is rate-limited.", seconds=http_error.retry_after, toolset=True)
    if is_response_lost(error):
        return UnknownEffect(f"No readable result of the call arrived, so its effect is unknown: {cause}.")
    if is_rate_limit_message(cause, arguments):
        return BackOff("The server is rate-limited.", toolset=True)
    if http_error and http_error.status >= 500:
        return UnknownEffect(f"The server failed during the call, so its effect is unknown: {cause}.")
    return ToolError(f"The call failed: {cause}.")


def build_server_down_error(server_name: str) -> ToolError:
    """Return the error for a call that was not sent because the server is down."""
    return ToolError(f"The server {server_name!r} is down, so the call was not made.")


def is_rate_limit_message(message: str, arguments: JSON) -> bool:
    """Return whether `message` reports a rate limit and does not just echo `arguments`. MCP has no code for one."""
    return bool(_RATE_LIMITED.search(message[:500])) and not _RATE_LIMITED.search(str(arguments))
