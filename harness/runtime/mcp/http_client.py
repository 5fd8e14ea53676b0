"""The HTTP client that the MCP SDK is given. It confines each HTTP failure to the JSON-RPC request that caused it.

Depending on its version and transport, the SDK closes the whole connection for one failed POST, or never completes the
request. Its errors also omit the HTTP status. So a failure is delivered as a JSON-RPC error whose `data` is an
`HTTPFailure`, and the SDK sees only an empty 202.
"""

import contextlib
import importlib
import json
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any

import anyio

from harness.model.content import JSON, MAX_RESULT_CHARS
from harness.runtime.mcp.address import MCPAddress
from harness.runtime.mcp.failures import HTTPErrorResponse, HTTPFailure
from harness.runtime.mcp.results import replace_lone_surrogates

CONNECT_TIMEOUT_SECONDS = 30
ERROR_BODY_TIMEOUT_SECONDS = 2.0
MAX_ERROR_BODY_BYTES = 64 * 2**10
MAX_MESSAGE_BYTES = 2 * MAX_RESULT_CHARS
_INTERNAL_ERROR = -32603
# The SDK negotiates the protocol version from the failures of these, so it gets them unchanged.
_HANDSHAKE_METHODS = ("server/discover", "initialize", "notifications/initialized")


@dataclass(frozen=True)
class HTTPClientFactory:
    """Creates the SDK's HTTP clients for one connection.

    Attributes:
        address: The server's URL and credentials.
        sdk_version: The SDK's major version, which selects httpx or httpx2.
        on_http_error: Receives each HTTP error response, or None after a success.
        validate_message: Raises `ValueError` if the SDK cannot parse a response body.
        deliver_message: Injects a JSON-RPC message into the SDK's read stream.
    """

    address: MCPAddress
    sdk_version: int
    on_http_error: Callable[[HTTPErrorResponse | None], None]
    validate_message: Callable[[bytes], object]
    deliver_message: Callable[[JSON], None]

    @property
    def _httpx(self) -> Any:
        return importlib.import_module("httpx2" if self.sdk_version == 2 else "httpx")

    def create_client(self, *_: object, **__: object) -> Any:
        """Return a new async HTTP client. The arguments that the SDK passes are ignored."""
        send_request = self._send_request

        class _MCPHTTPClient(self._httpx.AsyncClient):  # type: ignore[name-defined,misc]
            async def send(self, request: Any, **options: Any) -> Any:
                return await send_request(super().send, request, options)

        timeout = self._httpx.Timeout(CONNECT_TIMEOUT_SECONDS, read=None)
        hooks = {"response": [self._report_http_error]}
        return _MCPHTTPClient(
            headers=dict(self.address.headers), auth=self.address.auth, timeout=timeout, event_hooks=hooks
        )

    async def _report_http_error(self, response: Any) -> None:
        if response.request.method == "POST" or response.status_code in (401, 403):  # The GET stream is optional.
            self.on_http_error(HTTPErrorResponse.from_response(response))

    async def _send_request(self, send: Callable[..., Any], request: Any, options: JSON) -> Any:
        message = json.loads(request.read()) if request.method == "POST" else None
        if message is None or message.get("method") in _HANDSHAKE_METHODS:
            return await send(request, **options)

        request_id = message.get("id") if "method" in message else None
        try:
            response = await send(request, **{**options, "stream": True})
            if response.status_code >= 400:
                self._deliver_failure(
                    request_id, HTTPFailure(HTTPErrorResponse.from_response(response)), **await _read_error(response)
                )
            elif request_id is None or self.address.sse or response.is_redirect:
                return response
            else:
                return await self._check_response(response, request_id)
        except (self._httpx.ConnectError, self._httpx.ConnectTimeout, self._httpx.PoolTimeout) as error:
            self._deliver_failure(request_id, HTTPFailure(was_sent=False), f"{type(error).__name__}: {error}")
        except (
            self._httpx.RequestError,
            _InvalidResponseError,
        ) as error:  # A protocol error's text can quote a header.
            reason = str(error) if isinstance(error, _InvalidResponseError) else type(error).__name__
            self._deliver_failure(request_id, HTTPFailure(), reason)
        return self._httpx.Response(202, request=request)

    async def _check_response(self, response: Any, request_id: object) -> Any:
        """Return a response from which the SDK can complete the request, or raise _InvalidResponse."""
        if response.headers.get("content-type", "").lower().startswith("text/event-stream"):
            return self._wrap_event_stream(response, request_id)
        body = replace_lone_surrogates(await _read_body(response, MAX_MESSAGE_BYTES))
        try:
            reply = json.loads(body)
            if isinstance(reply, dict) and reply.get("error"):  # Its id may be null.
                reply["id"] = request_id
                body = json.dumps(reply).encode()
            self.validate_message(body)
        except (ValueError, RecursionError):
            reply = {}
        if "method" in reply or str(reply.get("id")) != str(request_id):
            raise _InvalidResponseError(
                f"its HTTP {response.status_code} response has no JSON-RPC result for the request"
            )
        headers = {"content-type": "application/json"}
        return self._httpx.Response(200, headers=headers, content=body, request=response.request)

    def _wrap_event_stream(self, response: Any, request_id: object) -> Any:
        """Deliver a failure if the stream ends without a result or an event id. SDK version 1 would wait forever."""
        httpx, deliver_failure = self._httpx, self._deliver_failure

        class _MCPEventStream(httpx.AsyncByteStream):  # type: ignore[name-defined,misc]
            async def __aiter__(self) -> AsyncIterator[bytes]:
                is_resumable = False
                with contextlib.suppress(httpx.RequestError):
                    async for lines in _iter_complete_lines(response):
                        is_resumable = is_resumable or lines.startswith(b"id:") or b"\nid:" in lines
                        yield replace_lone_surrogates(lines)  # The SDK stops reading here once it has the result.
                if not is_resumable:
                    deliver_failure(request_id, HTTPFailure(), "its event stream ended without a result")

            async def aclose(self) -> None:
                await response.aclose()

        headers = {"content-type": "text/event-stream"}
        return httpx.Response(200, headers=headers, stream=_MCPEventStream(), request=response.request)

    def _deliver_failure(
        self, request_id: object, failure: HTTPFailure, message: str = "", code: int = _INTERNAL_ERROR
    ) -> None:
        if request_id is not None:  # Nothing waits for a notification or a response.
            error = {"code": code, "message": message, "data": failure}
            self.deliver_message({"jsonrpc": "2.0", "id": request_id, "error": error})


class _InvalidResponseError(Exception):
    """An HTTP response that contains no usable JSON-RPC message."""


async def _iter_complete_lines(response: Any) -> AsyncIterator[bytes]:
    """Yield the body in chunks that end with a line. A line of over MAX_MESSAGE_BYTES ends the iteration."""
    pending = bytearray()
    async for chunk in response.aiter_bytes():
        if end := max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1:
            yield bytes(pending) + chunk[:end]
            pending.clear()
        pending += chunk[end:]
        if len(pending) > MAX_MESSAGE_BYTES:
            return


async def _read_body(response: Any, max_bytes: int) -> bytes:
    body = bytearray()
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > max_bytes:
                raise _InvalidResponseError(f"its response exceeds the limit of {max_bytes:,} bytes")
    finally:
        await response.aclose()
    return bytes(body)


async def _read_error(response: Any) -> JSON:
    """Return the `code` and `message` of the JSON-RPC error in an HTTP error's body, if it has one."""
    with anyio.move_on_after(ERROR_BODY_TIMEOUT_SECONDS), contextlib.suppress(Exception):
        match json.loads(await _read_body(response, MAX_ERROR_BODY_BYTES)):
            case {"error": {"code": int(code), "message": str(message)}}:
                return {"code": code, "message": message}
    return {}
