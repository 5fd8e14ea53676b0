"""Shares HTTP clients, and so their connections, between the sessions of a process.

A service opens a session for each request, and would otherwise pay for a TLS handshake each time. A shared client holds
no URL, credential or cookie that a request uses.
"""

import asyncio
import contextlib
import functools
import os
import threading
import weakref
from collections.abc import AsyncGenerator, Callable
from typing import Any, NamedTuple

from .abortable_connections import ExclusiveClientPool
from .sdk import get_ssl_context

MAX_LEASES_PER_CLIENT = 32
"""The sessions that share an async client. It scans all of its connections at each request, which is quadratic."""

_PROXY_VARIABLES = [
    name for scheme in ("http", "https", "all", "no") for name in (f"{scheme}_proxy", f"{scheme}_proxy".upper())
]


class HttpClientLease:
    """One session's use of a shared HTTP client. It ends when the lease is garbage-collected.

    Attributes:
        client: The shared client, from httpx2 or httpx.
        cookies: The session's own cookie jar.
        pool: The clients that send blocking requests, for which `client` only builds them. None if `client` is async.
    """

    def __init__(self, shared_client: "_SharedClient", pool: ExclusiveClientPool | None = None) -> None:
        self.pool = pool
        self._shared_client = shared_client  # An overflow client has no other strong reference.
        self.client = shared_client.client
        self.cookies = type(self.client.cookies)()


class _SharedClient:
    """An HTTP client. An async one is closed when it is garbage-collected, or when its event loop ends."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self.leases: weakref.WeakSet[HttpClientLease] = weakref.WeakSet()
        if hasattr(client, "aclose"):
            # An event loop finalizes each async generator that was started in it, at the latest on shutdown.
            self._finalizer = _close_on_finalization(client)
            with contextlib.suppress(StopIteration):
                self._finalizer.asend(None).send(None)


async def _close_on_finalization(client: Any) -> AsyncGenerator[None, None]:
    try:
        yield
    finally:
        await client.aclose()


class _ClientGroup:
    """Interchangeable clients. The first is kept while it is idle, and the others only while they have a lease."""

    def __init__(self, create_client: Callable[[], Any], *, asynchronous: bool) -> None:
        self._pool = None if asynchronous else ExclusiveClientPool(create_client)
        self._create_client = create_client
        self._persistent_client = _SharedClient(create_client())
        self._overflow_clients: weakref.WeakSet[_SharedClient] = weakref.WeakSet()

    def create_lease(self) -> HttpClientLease:
        if self._pool:
            return HttpClientLease(self._persistent_client, self._pool)
        clients = (self._persistent_client, *self._overflow_clients)
        shared_client = next((client for client in clients if len(client.leases) < MAX_LEASES_PER_CLIENT), None)
        if shared_client is None:
            shared_client = _SharedClient(self._create_client())
            self._overflow_clients.add(shared_client)
        lease = HttpClientLease(shared_client)
        shared_client.leases.add(lease)
        return lease


class _GroupKey(NamedTuple):
    client_class: type
    loop: asyncio.AbstractEventLoop | None
    proxy_settings: tuple[str | None, ...]


_groups: dict[_GroupKey, _ClientGroup] = {}
_lock = threading.Lock()


def lease_http_client(client_class: type, *, asynchronous: bool) -> HttpClientLease:
    """Return a lease on an instance of `client_class`. An async client belongs to the running event loop."""
    loop = asyncio.get_running_loop() if asynchronous else None
    key = _GroupKey(client_class, loop, tuple(map(os.environ.get, _PROXY_VARIABLES)))
    with _lock:
        if key not in _groups:
            for stale_key in [other for other in _groups if other.loop and other.loop.is_closed()]:
                del _groups[stale_key]
            _groups[key] = _ClientGroup(
                functools.partial(client_class, verify=get_ssl_context()), asynchronous=asynchronous
            )
        return _groups[key].create_lease()


def discard_shared_clients() -> None:
    """Stop sharing the current clients, after a fork or an interrupt that may have left one of their locks held."""
    global _groups, _lock
    _groups, _lock = {}, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=discard_shared_clients)
