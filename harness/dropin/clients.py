"""HTTP clients for the vendors' SDKs that optimize each outgoing request.

They override `send` instead of installing a transport, so that proxies, certificates and the other options of the
HTTP library are unaffected.
"""

import contextlib
import functools
import os
from collections.abc import AsyncIterator, Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import anyio.from_thread
import anyio.lowlevel
import anyio.to_thread
import httpx2

from harness.dropin.connection_pools import (
    create_reusable_async_client_class,
    create_reusable_client_class,
    wrap_stream,
)
from harness.dropin.http_exchange import HTTPExchange
from harness.dropin.optimizer import RequestOptimizer
from harness.dropin.server_detection import create_json_poster
from harness.dropin.system_planner import MoveSystemMode

if TYPE_CHECKING:
    from harness.stores.store import Store

Result = TypeVar("Result")
MAX_CONNECTIONS = 1000
MAX_IDLE_CONNECTIONS = 100


def http_client(
    *,
    platform: str | None = None,
    record: str | os.PathLike[str] | None = None,
    store: "Store | str | None" = None,
    mend: bool = True,
    move_system: MoveSystemMode = "auto",
    library: ModuleType = httpx2,
    **options: Any,
) -> httpx2.Client:
    """Create an HTTP client to pass to an SDK as `http_client=`. Reuse it for every request.

    Args:
        platform: The platform whose rules the endpoint follows, such as "direct" for a gateway that forwards requests
            unchanged. If None, the host determines it.
        record: The path of a JSON Lines file to which each request is appended. A ".gz" suffix enables compression.
        store: A `Store`, or its URL, in which processes share the drop-in's state. If None, it is kept in memory.
        mend: Whether to rewrite requests. If False, they are only counted and recorded.
        move_system: The varying system text that may be moved after the cached prefix: "auto", "all" or "none".
        library: The HTTP library. Pass `httpx` for an SDK that does not accept an `httpx2` client.
        **options: Keyword arguments for `library.Client`.

    Returns:
        The client. `client.mender.tally.summary()` reports its optimizations and costs. Closing it releases its
        connections, and it remains usable.

    Raises:
        ConfigError: `platform`, `move_system` or `store` is invalid, or `record` is not writable.
    """
    optimizer = RequestOptimizer(platform=platform, record=record, store=store, mend=mend, move_system=move_system)
    return create_client(optimizer, library, **options)


def async_http_client(
    *,
    platform: str | None = None,
    record: str | os.PathLike[str] | None = None,
    store: "Store | str | None" = None,
    mend: bool = True,
    move_system: MoveSystemMode = "auto",
    library: ModuleType = httpx2,
    **options: Any,
) -> httpx2.AsyncClient:
    """Create an HTTP client to pass to an async SDK as `http_client=`. Several event loops can share it.

    Args:
        platform: The platform whose rules the endpoint follows, such as "direct" for a gateway that forwards requests
            unchanged. If None, the host determines it.
        record: The path of a JSON Lines file to which each request is appended. A ".gz" suffix enables compression.
        store: A `Store`, or its URL, in which processes share the drop-in's state. If None, it is kept in memory.
        mend: Whether to rewrite requests. If False, they are only counted and recorded.
        move_system: The varying system text that may be moved after the cached prefix: "auto", "all" or "none".
        library: The HTTP library. Pass `httpx` for an SDK that does not accept an `httpx2` client.
        **options: Keyword arguments for `library.AsyncClient`.

    Returns:
        The client. `client.mender.tally.summary()` reports its optimizations and costs. Closing it releases its
        connections, and it remains usable.

    Raises:
        ConfigError: `platform`, `move_system` or `store` is invalid, or `record` is not writable.
    """
    optimizer = RequestOptimizer(platform=platform, record=record, store=store, mend=mend, move_system=move_system)
    return create_async_client(optimizer, library, **options)


def create_client(optimizer: RequestOptimizer, library: Any = httpx2, **options: Any) -> httpx2.Client:
    """Return a `library.Client` with `options` that sends its model requests through `optimizer`."""

    def filter_stream(exchange: HTTPExchange, send_attempt: Callable[[Any], Any]) -> Iterator[bytes]:
        while True:
            exchange.start_upstream()
            yield from filter(None, map(exchange.filter_chunk, exchange.upstream.iter_bytes()))
            data, must_retry = exchange.finish_upstream()
            if data:
                yield data
            if not must_retry:
                return
            exchange.upstream = send_attempt(exchange.build_attempt())

    def close_exchange(exchange: HTTPExchange) -> None:
        try:
            if exchange.upstream is not None:
                exchange.upstream.close()
        finally:
            exchange.finish_request()

    class Client(create_reusable_client_class(library)):  # type: ignore[misc]
        def send(self, request: Any, *, stream: bool = False, **send_options: Any) -> Any:
            if not optimizer.is_model_request(request.method, request.url.path):
                return super().send(request, stream=stream, **send_options)
            exchange, response = HTTPExchange(optimizer, library, request, request.read()), None
            send_attempt = functools.partial(super().send, stream=True, **send_options)
            try:
                if exchange.relay.needs_detection:
                    send_probe = functools.partial(super().send, **send_options)
                    exchange.relay.detect_quirks(create_json_poster(library, request, send_probe))
                while True:
                    response = send_attempt(exchange.build_attempt())
                    if not exchange.must_buffer(response):
                        if exchange.install_filter(response):
                            chunks = filter_stream(exchange, send_attempt)
                        else:
                            chunks = exchange.copy.tee_stream(response.stream)
                        wrap_stream(library, response, chunks, lambda: close_exchange(exchange))
                        exchange.relay.begin_stream()
                        break
                    if not response.is_closed:
                        with _attach_request(library, request):
                            chunks = exchange.copy.prefetch_stream(response.stream)
                        wrap_stream(library, response, chunks, lambda: None)
                    if not exchange.process_response():
                        break
                    response.close()
                if not stream:
                    response.read()
                return response
            except BaseException:
                exchange.finish_request()
                if response is not None:
                    response.close()
                raise

    client: Any = Client(**_apply_default_options(library, options))
    client.mender = optimizer
    return client  # type: ignore[no-any-return]


def create_async_client(optimizer: RequestOptimizer, library: Any = httpx2, **options: Any) -> httpx2.AsyncClient:
    """Return a `library.AsyncClient` with `options` that sends its model requests through `optimizer`."""

    async def run_blocking(operation: Callable[..., Result], *arguments: Any) -> Result:
        if not optimizer.has_blocking_io:
            return operation(*arguments)
        with anyio.CancelScope(shield=True):
            result = await anyio.to_thread.run_sync(operation, *arguments)
        return result  # noqa: RET504  (mypy assumes that a cancel scope can suppress the return.)

    async def filter_stream(exchange: HTTPExchange, send_attempt: Callable[[Any], Any]) -> AsyncIterator[bytes]:
        while True:
            exchange.start_upstream()
            async for chunk in exchange.upstream.aiter_bytes():
                if data := exchange.filter_chunk(chunk):
                    yield data
            data, must_retry = await run_blocking(exchange.finish_upstream)
            if data:
                yield data
            if not must_retry:
                return
            exchange.upstream = await send_attempt(exchange.build_attempt())

    async def close_exchange(exchange: HTTPExchange) -> None:
        try:
            if exchange.upstream is not None:
                await exchange.upstream.aclose()
        finally:
            await run_blocking(exchange.finish_request)

    class AsyncClient(create_reusable_async_client_class(library)):  # type: ignore[misc]
        async def send(self, request: Any, *, stream: bool = False, **send_options: Any) -> Any:
            if not optimizer.is_model_request(request.method, request.url.path):
                return await super().send(request, stream=stream, **send_options)
            exchange, response = (
                await run_blocking(HTTPExchange, optimizer, library, request, await request.aread()),
                None,
            )
            send_attempt = functools.partial(super().send, stream=True, **send_options)
            try:
                if exchange.relay.needs_detection:  # The check is synchronous, and sends each request on this loop.
                    send_probe = functools.partial(
                        anyio.from_thread.run, functools.partial(super().send, **send_options)
                    )
                    await anyio.to_thread.run_sync(
                        exchange.relay.detect_quirks, create_json_poster(library, request, send_probe)
                    )
                while True:
                    response = await send_attempt(exchange.build_attempt())
                    if not exchange.must_buffer(response):
                        if exchange.install_filter(response):
                            chunks = filter_stream(exchange, send_attempt)
                        else:
                            chunks = exchange.copy.tee_stream_async(response.stream)
                        wrap_stream(library, response, chunks, lambda: close_exchange(exchange))
                        await run_blocking(exchange.relay.begin_stream)
                        break
                    if not response.is_closed:
                        with _attach_request(library, request):
                            chunks = await exchange.copy.prefetch_stream_async(response.stream)
                        wrap_stream(library, response, chunks, anyio.lowlevel.checkpoint)
                    if not await run_blocking(exchange.process_response):
                        break
                    await response.aclose()
                if not stream:
                    await response.aread()
                return response
            except BaseException:
                await run_blocking(exchange.finish_request)
                if response is not None:
                    await response.aclose()
                raise

    client: Any = AsyncClient(**_apply_default_options(library, options))
    client.mender = optimizer
    return client  # type: ignore[no-any-return]


@contextlib.contextmanager
def _attach_request(library: Any, request: Any) -> Iterator[None]:
    """Set `request` on a transport error, as `Response.read` does."""
    try:
        yield
    except library.RequestError as error:
        error.request = request
        raise


def _apply_default_options(library: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Return `options` merged over the defaults of the SDKs' own HTTP clients."""
    limits = library.Limits(max_connections=MAX_CONNECTIONS, max_keepalive_connections=MAX_IDLE_CONNECTIONS)
    return {"limits": limits, "follow_redirects": True, **options}
