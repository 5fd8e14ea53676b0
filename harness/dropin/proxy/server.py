"""The proxy's listening socket and its graceful shutdown."""

import logging
import os
import socket
from collections.abc import Mapping

import anyio
import uvicorn

from harness.dropin.clients import MAX_CONNECTIONS
from harness.dropin.optimizer import RequestOptimizer
from harness.dropin.proxy.access import AccessPolicy, parse_listen_address
from harness.dropin.proxy.application import ProxyApplication
from harness.dropin.proxy.routing import UpstreamRouter
from harness.model.errors import ConfigError

log = logging.getLogger("harness.proxy")

_MALLOC_THRESHOLD_BYTES = 30 * 2**20


class ProxyServer(uvicorn.Server):
    """The proxy's HTTP server. `run()` serves until a signal arrives or `should_exit` is set."""

    def __init__(
        self,
        optimizer: RequestOptimizer,
        *,
        upstream: str | None = None,
        vendor_upstreams: Mapping[str, str] | None = None,
        host: str = "127.0.0.1",
        port: int = 0,
        token: str | None = None,
        drain_timeout_seconds: float = 25,
    ) -> None:
        """Validate the settings, and bind the socket.

        Args:
            optimizer: Rewrites, counts and records the model requests.
            upstream: The base URL for vendors that are not in `vendor_upstreams`. If None, each vendor's own host.
            vendor_upstreams: Base URLs by vendor name.
            host: The IP address to bind.
            port: The port to bind, or 0 for a free one.
            token: The access token that clients must send. It is required unless `host` is a loopback address.
            drain_timeout_seconds: How long in-flight requests may continue after shutdown begins.

        Raises:
            ConfigError: A setting is invalid, or the socket cannot be bound.
        """
        address = parse_listen_address(host, token)
        self.router = UpstreamRouter(upstream, vendor_upstreams)
        self._proxy = ProxyApplication(optimizer, self.router, AccessPolicy(token))
        self._drain_timeout_seconds = drain_timeout_seconds
        family, url_host = (socket.AF_INET6, f"[{address}]") if address.version == 6 else (socket.AF_INET, address)
        try:
            self._socket = socket.create_server(
                (str(address), port),
                family=family,
                backlog=MAX_CONNECTIONS,
                dualstack_ipv6=address.version == 6 and address.is_unspecified and socket.has_dualstack_ipv6(),
            )
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise ConfigError(f"Cannot listen on {url_host}:{port}: {cause}. Change --port or --host.") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{url_host}:{self._socket.getsockname()[1]}"
        config = uvicorn.Config(
            self._proxy,
            interface="asgi3",
            lifespan="off",
            http="h11",  # httptools drops the body of a request that offers an h2c upgrade, as Java's client does.
            ws="none",
            log_config=None,
            log_level="critical",
            access_log=False,  # A URL can contain an API key or the access token.
            proxy_headers=False,
            server_header=False,
            date_header=False,
            backlog=MAX_CONNECTIONS,
            timeout_keep_alive=600,
        )
        super().__init__(config)

    @property
    def request_count(self) -> int:
        """The number of requests that have ended, other than health checks and scrapes."""
        return self._proxy.request_count

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        """Serve on the bound socket, ignoring `sockets`, and close the application afterwards."""
        # When glibc frees a block of up to 32 MiB, it raises its mmap and trim thresholds to match. The copies of each
        # request body then reuse heap memory instead of faulting in new pages, which saves a tenth of the CPU time.
        bytes(_MALLOC_THRESHOLD_BYTES)
        try:
            await super().serve([self._socket])
        finally:
            await self._proxy.aclose()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Wait for in-flight requests until the drain timeout, and then cancel and record the remaining ones.

        uvicorn's own timeout does not wait for the requests that it cancels, so they would not be recorded.
        """
        log.info("Shutting down. In-flight requests have %g seconds to finish.", self._drain_timeout_seconds)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._cancel_on_forced_exit, tasks.cancel_scope)
            await super().shutdown(sockets)
            tasks.cancel_scope.cancel()
        await self._proxy.aclose()

    async def _cancel_on_forced_exit(self, scope: anyio.CancelScope) -> None:
        """Cancel `scope` at the drain timeout, or when a second Ctrl-C sets `force_exit`."""
        with anyio.move_on_after(self._drain_timeout_seconds):
            while not self.force_exit:
                await anyio.sleep(0.1)
        scope.cancel()
