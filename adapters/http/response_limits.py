"""Enforces a progress timeout and a size limit on response bodies.

An HTTP client's read timeout applies to each read, so a server that sends bytes slowly could otherwise keep a request
open indefinitely.
"""

import asyncio
import contextvars
import functools
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from typing import Any

from harness import ReplyError

from .sdk import get_http_library

MAX_REPLY_BYTES = 256 * 2**20


class ResponseLimiter:
    """Enforces the limits on one response body.

    Reading the body raises `TimeoutError` if a chunk arrives more than `timeout` seconds after construction or the last
    `reset_deadline()`, and `ReplyError` if its size exceeds `MAX_REPLY_BYTES`.
    """

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self.reset_deadline()

    def reset_deadline(self) -> None:
        """Set the deadline to `timeout` seconds from now."""
        self._deadline = time.monotonic() + self._timeout

    def limit_body(self, response: Any) -> Any:
        """Wrap `response.stream`, so that the limits apply to every reader, and return `response`."""
        response.stream = _get_stream_class(response.__class__)(response, self)
        return response

    def check_limits(self, byte_count: int) -> None:
        """Raise if the deadline has passed, or if `byte_count` exceeds `MAX_REPLY_BYTES`."""
        if byte_count > MAX_REPLY_BYTES:
            raise ReplyError(f"the response body is larger than {MAX_REPLY_BYTES // 2**20} MB")
        if time.monotonic() > self._deadline:
            raise TimeoutError


class _LimitedStream:
    """A response's sync or async byte stream. It decompresses the body, so that the limits apply before and after."""

    def __init__(self, response: Any, limiter: ResponseLimiter) -> None:
        self._source = response.stream
        self._response_class = type(response)
        self._encoding = response.headers.pop("content-encoding", None)
        self._limiter = limiter

    def __iter__(self) -> Iterator[bytes]:
        chunks = self._check_chunks(self._source)
        return self._check_chunks(self._create_decoder(chunks).iter_bytes()) if self._encoding else chunks

    def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = self._check_chunks_async(self._source)
        return self._check_chunks_async(self._create_decoder(chunks).aiter_bytes()) if self._encoding else chunks

    def close(self) -> None:
        self._source.close()

    async def aclose(self) -> None:
        await self._source.aclose()

    def _create_decoder(self, chunks: Iterator[bytes] | AsyncIterator[bytes]) -> Any:
        return self._response_class(200, headers={"content-encoding": self._encoding}, content=chunks)

    def _check_chunks(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        byte_count = 0
        for chunk in chunks:
            byte_count += len(chunk)
            self._limiter.check_limits(byte_count)
            yield chunk

    async def _check_chunks_async(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        byte_count = 0
        async for chunk in chunks:
            byte_count += len(chunk)
            self._limiter.check_limits(byte_count)
            yield chunk


@functools.cache
def _get_stream_class(response_class: type) -> type:
    """Return a `_LimitedStream` with the base classes of the response's library, which accepts only its own."""
    library = get_http_library(response_class)
    return type("LimitedStream", (_LimitedStream, library.SyncByteStream, library.AsyncByteStream), {})


def post_with_timeout(post: Callable[[], Any], timeout: float) -> Any:
    """Return `post()`, or raise `TimeoutError` after `timeout` seconds. A response that arrives later is closed.

    A sync SDK client reads an error body inside `post`, where no `ResponseLimiter` applies, so `post` runs in a thread.
    """
    future: Future[Any] = Future()

    def run_post() -> None:
        try:
            future.set_result(post())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run_post,), daemon=True).start()
    try:
        return future.result(timeout)
    except BaseException:
        future.add_done_callback(lambda done: done.exception() or done.result().response.close())
        raise


async def post_with_timeout_async(post: Callable[[], Awaitable[Any]], timeout: float) -> Any:
    """Return `await post()`, or raise `TimeoutError` after `timeout` seconds."""
    async with asyncio.timeout(timeout):
        return await post()
