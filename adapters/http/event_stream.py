"""Reads a response's server-sent events as JSON objects.

The SDKs' stream classes use more CPU, and OpenAI's closes the connection at `[DONE]`, so that each streamed step would
need a new TLS handshake.
"""

import re
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Self

from harness.plugin import JSON, SSEFraming

from ..common.errors import map_error_body
from .json_encoder import decode_json

_ERROR_EVENT_LINE = re.compile(rb"(?:^|[\r\n])event: ?error[\r\n]")


class JsonEventStream:
    """An unread httpx2 or httpx response, with the interface that `HttpRequestSender.post` specifies."""

    def __init__(self, response: Any, on_close: Callable[[BaseException | None], None] | None = None) -> None:
        self.response = response
        self._on_close = on_close

    def __iter__(self) -> Iterator[JSON]:
        framing = SSEFraming()
        for data in self.response.iter_bytes():
            for frame in framing.split_frames(data):
                if chunk := _parse_frame(framing, frame):
                    yield chunk

    async def __aiter__(self) -> AsyncIterator[JSON]:
        framing = SSEFraming()
        async for data in self.response.aiter_bytes():
            for frame in framing.split_frames(data):
                if chunk := _parse_frame(framing, frame):
                    yield chunk

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_class: object, error: BaseException | None, traceback: object) -> None:
        self.response.close()
        if self._on_close:
            self._on_close(error)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.response.aclose()


def _parse_frame(framing: SSEFraming, frame: bytes) -> JSON | None:
    """Return the data of `frame`, or None if it has none. Raises a `ProviderError` for an error event."""
    data = framing.read_data(frame).decode(errors="replace")
    if not data or data.startswith("[DONE]"):
        return None
    if not data.startswith("{") and _ERROR_EVENT_LINE.search(frame):
        raise map_error_body(data)
    chunk: JSON = decode_json(data)
    if chunk.get("error"):
        raise map_error_body(chunk)
    return chunk
