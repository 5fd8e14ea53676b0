"""Reads a client's request and writes its response, as ASGI messages."""

import json
from collections.abc import Iterable

import anyio
import httpx2
from starlette.types import Receive, Send

from harness.dropin.relay import MAX_BODY_BYTES

# These describe one connection (RFC 9110, section 7.6.1), and each side of the proxy has its own.
_HOP_BY_HOP_HEADERS = frozenset(
    b"connection keep-alive proxy-authorization proxy-connection te trailer transfer-encoding upgrade expect "
    b"host".split()
)

Headers = list[tuple[bytes, bytes]]


class ProxyError(Exception):
    """An error that the proxy itself returns to the client, with the HTTP `status` and `message`."""

    def __init__(self, status: int, message: str) -> None:
        """Store `status` and `message`, which must not contain a credential."""
        super().__init__(message)
        self.status, self.message = status, message


async def read_body(receive: Receive) -> bytes | None:
    """Return the request body, or None if the client has disconnected.

    A body over MAX_BODY_BYTES is read to its end and discarded, or the client would not receive the 413 response.
    """
    chunks, size, has_more = [], 0, True
    while has_more:
        message = await receive()
        if message["type"] == "http.disconnect":
            return None
        size += len(message["body"])
        has_more = message["more_body"]
        if size <= MAX_BODY_BYTES:
            chunks.append(message["body"])
        else:
            chunks.clear()
    if size > MAX_BODY_BYTES:
        raise ProxyError(
            413, f"the request body exceeds {MAX_BODY_BYTES // 2**20} MiB. Send it directly to the vendor."
        )
    return b"".join(chunks)


def filter_headers(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    """Return the end-to-end fields of `headers`, with lower-case names."""
    pairs = [(name.lower(), value) for name, value in headers]
    connection = b",".join(value for name, value in pairs if name == b"connection")
    excluded = {*_HOP_BY_HOP_HEADERS, *(option.strip().lower() for option in connection.split(b","))}
    if any(name == b"transfer-encoding" for name, _ in pairs):
        excluded.add(b"content-length")
    return [(name, value) for name, value in pairs if name not in excluded]


async def send_upstream_response(send: Send, response: httpx2.Response, headers: Headers) -> None:
    """Forward `response` with `headers`. Its body is not decoded, so its encoding and length stay valid."""
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    content_length, last_chunk = response.headers.get("content-length"), b""
    async for chunk in response.aiter_raw():
        if str(response.num_bytes_downloaded) == content_length:
            last_chunk += chunk  # Delay the last chunk until the end of the loop has recorded the request.
        else:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
    await send({"type": "http.response.body", "body": last_chunk})


async def send_body(send: Send, status: int, content_type: str, body: bytes) -> None:
    """Send a complete response with `status`, `content_type` and `body`."""
    headers = [(b"content-type", content_type.encode()), (b"content-length", str(len(body)).encode())]
    if status == 401:
        headers.append((b"www-authenticate", b"Bearer"))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def send_error(send: Send, error: ProxyError) -> None:
    """Send `error` in a JSON shape that every vendor's SDK can parse."""
    details = {"type": "proxy_error", "code": error.status, "message": f"harness proxy: {error.message}"}
    await send_body(send, error.status, "application/json", json.dumps({"type": "error", "error": details}).encode())


async def cancel_on_disconnect(receive: Receive, scope: anyio.CancelScope) -> None:
    """Cancel `scope` when the client disconnects, so that the vendor stops generating billed output."""
    await receive()
    scope.cancel()
