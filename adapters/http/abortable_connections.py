"""Lets another thread abort a blocking request, by shutting down its socket.

An HTTP client does not reveal which pooled socket a request uses until the response starts. So a request borrows a
client of its own, which has only one connection, and whose `trace` extension reports that connection's socket.
"""

import contextlib
import socket
import time
import weakref
from collections.abc import Callable, Generator
from contextvars import ContextVar
from typing import Any

from harness.plugin import JSON, Transport

MAX_IDLE_CLIENTS = 64
KEEP_ALIVE_SECONDS = 5
"""The time after which httpx replaces an idle connection."""

_current_request: ContextVar["AbortableHttpRequest | None"] = ContextVar("harness_http_request", default=None)


class AbortableHttpRequest:
    """The `AbortableRequest` of an `HttpTransport` whose client the library created."""

    def __init__(self, transport: Transport, *, is_connected: bool) -> None:
        self.is_connected = is_connected
        self.is_aborted = False
        self.client: ExclusiveClient | None = None
        self._transport = transport

    def send(self, body: JSON) -> JSON:
        """Call `Transport.send`."""
        response: JSON = self._call_as_current(self._transport.send, body)
        return response

    def stream(self, body: JSON) -> Generator[JSON, None, None]:
        """Call `Transport.stream`."""
        with contextlib.closing(self._transport.stream(body)) as chunks:
            if (first_chunk := self._call_as_current(next, chunks, None)) is not None:
                yield first_chunk
                yield from chunks

    def abort(self) -> None:
        """Make the request fail. This has no effect once it has completed."""
        self.is_aborted = True  # Set first, so that a client that is released meanwhile is not reused.
        if client := self.client:
            client.shut_down_socket()

    def _call_as_current(self, function: Callable[..., Any], *arguments: object) -> Any:
        token = _current_request.set(self)
        try:
            return function(*arguments)
        finally:
            _current_request.reset(token)


class ExclusiveClient:
    """A blocking HTTP client that sends one request at a time, always to `origin`."""

    def __init__(self, http_client: Any, origin: object) -> None:
        self.http_client = http_client
        self.origin = origin
        self.request: AbortableHttpRequest | None = None
        self.release_time = 0.0
        self._socket: socket.socket | None = None

    def trace_connection(self, event_name: str, info: dict[str, Any]) -> None:
        """Record the socket of a new connection. This is the value of httpx's `trace` extension."""
        if event_name.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = info["return_value"].get_extra_info("socket")
        elif self.request and self.request.is_aborted:
            self.shut_down_socket()

    def shut_down_socket(self) -> None:
        """End any blocked read or write. `SSLSocket.shutdown` is bypassed, since it is not thread-safe."""
        if self._socket:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


class ExclusiveClientPool:
    """The idle clients of a process. It takes no lock, since garbage collection can release a client at any point."""

    def __init__(self, create_client: Callable[[], Any]) -> None:
        self._create_client = create_client
        self._idle_clients: list[ExclusiveClient] = []
        weakref.finalize(self, _close_clients, self._idle_clients)

    def acquire_client(self, origin: object) -> ExclusiveClient:
        """Return a client for `origin`, and associate it with the current request, if any."""
        candidates = (client for client in self._idle_clients[::-1] if client.origin == origin)
        client = next(filter(self._remove_client, candidates), None) or ExclusiveClient(self._create_client(), origin)
        if request := _current_request.get():
            client.request, request.client = request, client
        return client

    def release_client(self, client: ExclusiveClient, error: BaseException | None = None) -> None:
        """Keep `client`, whose request has ended with `error` or None, and close the surplus idle clients."""
        if isinstance(error, KeyboardInterrupt):  # One of the client's locks may be held, so closing could deadlock.
            client.shut_down_socket()
            return
        request, client.request = client.request, None
        if request:
            request.client = None
        if request and request.is_aborted:
            client.http_client.close()
            return
        client.release_time = time.monotonic()
        self._idle_clients.append(client)
        for oldest in self._idle_clients[:1]:
            is_expired = oldest.release_time < client.release_time - KEEP_ALIVE_SECONDS
            if (is_expired or len(self._idle_clients) > MAX_IDLE_CLIENTS) and self._remove_client(oldest):
                oldest.http_client.close()

    def _remove_client(self, client: ExclusiveClient) -> bool:
        """Remove `client` from the idle clients, and return False if another thread has already done so."""
        try:
            self._idle_clients.remove(client)
        except ValueError:
            return False
        return True


def _close_clients(clients: list[ExclusiveClient]) -> None:
    for client in clients:
        client.http_client.close()
