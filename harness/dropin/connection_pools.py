"""HTTP client classes that stay usable after `close()`, and from any event loop.

An SDK closes the HTTP client that it was given, and some frameworks create an SDK client and an event loop for each
request. A closed client of the HTTP library cannot be reopened, and its connections belong to one loop. So these
classes use their own connection pool first, and after that the pool of a new client with the same options.
"""

import functools
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Self, cast

import anyio.lowlevel


@dataclass
class _ConnectionPool:
    client: Any
    event_loop: object
    open_response_count: int = 0
    is_closing: bool = False


class _PoolSelector:
    """Selects the connection pool for a request. `current` stores it: a shared namespace or a `threading.local`."""

    def __init__(self, first_client: Any, create_client: Callable[[], Any], current: Any) -> None:
        self._unused_clients, self._create_client, self._current = [first_client], create_client, current
        self._lock = threading.RLock()  # The garbage collector can close a response while the lock is held.

    def acquire_pool(self, event_loop: object = None) -> _ConnectionPool:
        with self._lock:
            pool = self._get_current_pool(event_loop)
            if pool is None:
                client = self._unused_clients.pop() if self._unused_clients else self._create_client()
                pool = self._current.pool = _ConnectionPool(client, event_loop)
            pool.open_response_count += 1
            return pool

    def release_pool(self, pool: _ConnectionPool) -> Any:
        """Count one response of `pool` as closed. Return the client that the caller must now close, or None."""
        with self._lock:
            pool.open_response_count -= 1
            return self._detach_if_idle(pool)

    def request_close(self, event_loop: object = None) -> Any:
        """Close the current pool once it has no open response. Return the client to close now, or None."""
        with self._lock:
            pool = self._get_current_pool(event_loop)
            if pool is None:
                return None
            pool.is_closing = True
            return self._detach_if_idle(pool)

    def _get_current_pool(self, event_loop: object) -> _ConnectionPool | None:
        pool: _ConnectionPool | None = getattr(self._current, "pool", None)
        return pool if pool and pool.client is not None and pool.event_loop == event_loop else None

    def _detach_if_idle(self, pool: _ConnectionPool) -> Any:
        if not pool.is_closing or pool.open_response_count:
            return None
        client, pool.client = pool.client, None
        return client


class _WrappedStream:
    """A response stream that yields `chunks`, and calls `on_close` once, after it has closed `stream`."""

    def __init__(self, stream: Any, chunks: Any, on_close: Callable[[], Any]) -> None:
        self._stream, self._chunks, self._on_close = stream, chunks, on_close
        self._is_closed = False

    @property
    def elapsed(self) -> Any:
        """httpx2 reads `Response.elapsed` from the stream."""
        return getattr(self._stream, "elapsed", None)

    def __iter__(self) -> Iterator[bytes]:
        return cast("Iterator[bytes]", iter(self._chunks))

    def __aiter__(self) -> AsyncIterator[bytes]:
        return cast("AsyncIterator[bytes]", aiter(self._chunks))

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            try:
                self._stream.close()
            finally:
                self._on_close()

    async def aclose(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            with anyio.CancelScope(shield=True):
                try:
                    await self._stream.aclose()
                finally:
                    await self._on_close()


@functools.cache
def _create_stream_class(library: Any) -> Any:
    return type("WrappedStream", (_WrappedStream, library.SyncByteStream, library.AsyncByteStream), {})


def wrap_stream(library: Any, response: Any, chunks: Any, on_close: Callable[[], Awaitable[None] | None]) -> None:
    """Make `response` yield `chunks`, and call `on_close` when it is closed."""
    response.stream = _create_stream_class(library)(response.stream, chunks, on_close)


def _copy_settings(source: Any, target: Any) -> Any:
    """Copy from `source` to `target` the settings that `send` reads and that a caller can assign later."""
    target.auth, target.event_hooks, target.cookies = source.auth, source.event_hooks, source.cookies.jar
    target.follow_redirects, target.timeout = source.follow_redirects, source.timeout
    return target


def create_reusable_client_class(library: Any) -> Any:
    """Return a subclass of `library.Client` that remains usable after `close()`."""

    class ReusableClient(library.Client):  # type: ignore[misc]
        is_closed = False

        def __init__(self, **options: Any) -> None:
            super().__init__(**options)
            self._pools = _PoolSelector(
                super(), lambda: _copy_settings(self, library.Client(**options)), SimpleNamespace()
            )

        def send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
            pool, response = self._pools.acquire_pool(), None

            def release_pool() -> None:
                if client := self._pools.release_pool(pool):
                    client.close()

            try:
                response = pool.client.send(request, stream=stream, **options)
                return response
            finally:
                if response is None or response.is_closed:
                    release_pool()
                else:
                    wrap_stream(library, response, response.stream, release_pool)

        def close(self) -> None:
            if client := self._pools.request_close():
                client.close()

        def __enter__(self) -> Self:
            return self

        def __exit__(self, *exception: object) -> None:
            self.close()

    return ReusableClient


def create_reusable_async_client_class(library: Any) -> Any:
    """Return a subclass of `library.AsyncClient` that remains usable after `aclose()` and from any event loop."""

    class ReusableAsyncClient(library.AsyncClient):  # type: ignore[misc]
        is_closed = False

        def __init__(self, **options: Any) -> None:
            super().__init__(**options)
            self._pools = _PoolSelector(
                super(), lambda: _copy_settings(self, library.AsyncClient(**options)), threading.local()
            )

        async def send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
            pool, response = self._pools.acquire_pool(anyio.lowlevel.current_token()), None

            async def release_pool() -> None:
                if client := self._pools.release_pool(pool):
                    with anyio.CancelScope(shield=True):
                        await client.aclose()

            try:
                response = await pool.client.send(request, stream=stream, **options)
                return response
            finally:
                if response is None or response.is_closed:
                    await release_pool()
                else:
                    wrap_stream(library, response, response.stream, release_pool)

        async def aclose(self) -> None:
            if client := self._pools.request_close(anyio.lowlevel.current_token()):
                await client.aclose()

        async def __aenter__(self) -> Self:
            return self

        async def __aexit__(self, *exception: object) -> None:
            await self.aclose()

    return ReusableAsyncClient
