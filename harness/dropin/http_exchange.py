"""The state of one client request and its HTTP attempts, which the sync and async clients share."""

import itertools
import logging
import threading
import weakref
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Any

from harness.dropin import credentials
from harness.dropin.encodings import decode_body, restrict_accept_encoding
from harness.dropin.filtered_stream import FilteredStream
from harness.dropin.optimizer import RequestOptimizer
from harness.dropin.relay import MAX_BODY_BYTES, RequestRelay
from harness.dropin.response_parser import NO_RESPONSE_STATUS

log = logging.getLogger("harness")


@dataclass
class _ResponseCopy:
    """The status and raw body of the latest response. The body ends at most one chunk after MAX_BODY_BYTES."""

    status: int = NO_RESPONSE_STATUS
    content_encoding: str = ""
    body: bytearray = field(default_factory=bytearray)

    def reset_response(self, status: int = NO_RESPONSE_STATUS, content_encoding: str = "", body: bytes = b"") -> None:
        self.status, self.content_encoding, self.body = status, content_encoding, bytearray(body)

    def append_chunk(self, chunk: bytes) -> bool:
        """Append `chunk` unless the body is over the limit. Return whether it is still within the limit."""
        if len(self.body) <= MAX_BODY_BYTES:
            self.body += chunk
        return len(self.body) <= MAX_BODY_BYTES

    def tee_stream(self, stream: Any) -> Iterator[bytes]:
        for chunk in stream:
            self.append_chunk(chunk)
            yield chunk

    async def tee_stream_async(self, stream: Any) -> AsyncIterator[bytes]:
        async for chunk in stream:
            self.append_chunk(chunk)
            yield chunk

    def prefetch_stream(self, stream: Any) -> Iterator[bytes]:
        """Read `stream` up to MAX_BODY_BYTES, and return an iterator over the complete stream."""
        remaining = iter(stream)
        for chunk in remaining:
            if not self.append_chunk(chunk):
                break
        else:
            stream.close()
        return itertools.chain([bytes(self.body)], remaining)

    async def prefetch_stream_async(self, stream: Any) -> AsyncIterator[bytes]:
        remaining = aiter(stream)
        async for chunk in remaining:
            if not self.append_chunk(chunk):
                break
        else:
            await stream.aclose()
        return _chain_async(bytes(self.body), remaining)

    def decode_content(self) -> bytes:
        """Return the decompressed body, or empty bytes if it cannot be decoded."""
        decoded = decode_body(bytes(self.body), self.content_encoding, MAX_BODY_BYTES)
        if decoded is None:
            log.warning(
                "The drop-in did not read a response: it is over %d MiB, truncated, or in an unsupported "
                "content-encoding. Its usage is unknown.",
                MAX_BODY_BYTES // 2**20,
            )
        return decoded or b""


class HTTPExchange:
    """One request and its attempts. It finishes the relay exactly once, at the latest when it is garbage-collected."""

    def __init__(self, optimizer: RequestOptimizer, library: Any, request: Any, body: bytes) -> None:
        self._library, self._request = library, request
        if not credentials.has_body_signature(request.headers):
            request.headers["accept-encoding"] = restrict_accept_encoding(request.headers.get("accept-encoding", ""))
        headers = dict(request.headers)
        decoded = decode_body(body, headers.get("content-encoding", ""), MAX_BODY_BYTES)
        if decoded is not None:
            headers.pop("content-encoding", None)
        self.relay = optimizer.create_relay(request.method, str(request.url), headers, decoded or body)
        self.copy = _ResponseCopy()
        self.upstream: Any = None
        """The response that the stream filter is reading, if the client's stream is filtered."""
        self._upstream_copy = _ResponseCopy()
        self._stream: FilteredStream
        self._finalizer = weakref.finalize(self, _finish_relay, self.relay, self.copy)
        # A cancelled task calls `finish_request` while a worker thread may be in `process_response`.
        self._lock = threading.Lock()

    def build_attempt(self) -> Any:
        """Return the HTTP request of the current attempt."""
        request, relay = self._request, self.relay
        if not relay.optimizations:
            return request
        headers = {name: value for name, value in relay.headers.items() if name != "transfer-encoding"}
        return self._library.Request(
            "POST", request.url, headers=headers, content=relay.body, extensions=request.extensions
        )

    def must_buffer(self, response: Any) -> bool:
        """Start copying `response`. Return whether `process_response` must see its body before the caller does."""
        if response.is_success:
            self.relay.identify_platform(response.headers)
        if response.is_closed:  # An event hook or the transport has read and decoded it.
            self.copy.reset_response(response.status_code, body=response.content)
            return True
        self.copy.reset_response(response.status_code, response.headers.get("content-encoding", ""))
        is_json = response.headers.get("content-type", "").startswith("application/json")
        return bool(
            self.relay.must_validate_response or not response.is_success or (is_json and self.relay.blocked_names)
        )

    def install_filter(self, response: Any) -> bool:
        """If the streamed `response` needs a filter, move its body to `upstream` and return True."""
        stream_filter = self.relay.create_stream_filter()
        if stream_filter is None:
            return False
        self._stream = FilteredStream(stream_filter, response.headers.get("content-type", ""))
        self.upstream = self._library.Response(
            response.status_code, headers=response.headers.raw, stream=response.stream, request=response.request
        )
        for name in ("content-encoding", "content-length"):
            response.headers.pop(name, None)
        self.copy.reset_response(response.status_code)
        return True

    def start_upstream(self) -> None:
        """Prepare to read `upstream`."""
        self._upstream_copy.reset_response(self.upstream.status_code)
        if self.upstream.is_success:
            self._stream.start_response(self.relay.blocked_names)

    def filter_chunk(self, chunk: bytes) -> bytes:
        """Return the bytes to relay for the next decompressed `chunk` of `upstream`."""
        self._upstream_copy.append_chunk(chunk)
        data = self._stream.filter_chunk(chunk) if self.upstream.is_success else b""
        self.copy.append_chunk(data)
        return data

    def finish_upstream(self) -> tuple[bytes, bool]:
        """Return the last bytes to relay for `upstream`, and whether another attempt must continue the stream."""
        status, body = self._upstream_copy.status, bytes(self._upstream_copy.body)
        if not self.upstream.is_success:
            if self._pass_to_relay(status, body):
                return b"", True
            return self._stream.encode_error(status, body), False
        data = self._stream.finish_response()
        self.copy.append_chunk(data)
        with self._lock:
            must_retry = self._finalizer.alive and self._stream.must_retry
            if must_retry:
                self.relay.discard_stream(body)
                self.relay.begin_stream()
        return data, must_retry

    def process_response(self) -> bool:
        """Pass the copied response to the relay. Return whether to discard it and send another attempt."""
        must_retry = self._pass_to_relay(self.copy.status, self.copy.decode_content())
        self.copy.reset_response()
        return must_retry

    def _pass_to_relay(self, status: int, body: bytes) -> bool:
        with self._lock:
            must_retry = self._finalizer.alive and self.relay.process_response(status, body)
            if not must_retry:
                self._finalizer.detach()
            return must_retry

    def finish_request(self) -> None:
        """Record the outcome, unless it is already recorded."""
        with self._lock:
            self._finalizer()


def _finish_relay(relay: RequestRelay, copy: _ResponseCopy) -> None:
    relay.finish_stream(copy.status, copy.decode_content())


async def _chain_async(first_chunk: bytes, remaining: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield first_chunk
    async for chunk in remaining:
        yield chunk
