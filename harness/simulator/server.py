"""An HTTP server on a background thread that can delay, truncate and drop responses."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread

import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from .http_response import CONNECTION_DROPPED, SimulatedHttpResponse

HttpHandler = Callable[[str, dict[str, str], bytes], SimulatedHttpResponse]
"""Maps a request's path, headers and body to a response. The path is empty for a non-POST request, except /api/ps."""

LISTEN_BACKLOG = 4096


class BackgroundHttpServer:
    """Serves `handler` on a loopback port.

    It bypasses uvicorn's main loop, whose polling would delay each shutdown by up to 100 ms.
    """

    def __init__(self, handler: HttpHandler, port: int) -> None:
        self._handler = handler
        self._socket = socket.create_server(("127.0.0.1", port), backlog=LISTEN_BACKLOG)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._shutdown_signal: Future[None] = Future()
        self._config = uvicorn.Config(
            self._handle_asgi_request,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            proxy_headers=False,
            server_header=False,
            backlog=LISTEN_BACKLOG,
            timeout_keep_alive=3600,
        )
        self._config.load()
        self._uvicorn = uvicorn.Server(self._config)
        self._thread = Thread(target=lambda: asyncio.run(self._run_server()), name="harness-simulator", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Abort all connections and join the server thread. This method is idempotent."""
        if not self._shutdown_signal.done():
            self._shutdown_signal.set_result(None)
            self._thread.join()

    async def _run_server(self) -> None:
        server = self._uvicorn
        server.lifespan = self._config.lifespan_class(self._config)
        await server.startup(sockets=[self._socket])
        await asyncio.wrap_future(self._shutdown_signal)
        for listener in server.servers:
            listener.close()
        for connection in list(server.server_state.connections):
            connection.transport.abort()
        await asyncio.gather(asyncio.sleep(0), *server.server_state.tasks)

    async def _handle_asgi_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            body = await request.body()
        except ClientDisconnect:
            return
        headers = {name: ",".join(request.headers.getlist(name)) for name in request.headers}
        path = scope["path"] if request.method == "POST" or scope["path"] == "/api/ps" else ""
        simulated = self._handler(path, headers, body)
        if simulated.delay_seconds:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(receive(), simulated.delay_seconds)  # Returns early if the client disconnects.
        if simulated.status == CONNECTION_DROPPED:
            await self._close_connection(scope, receive)
            return
        response = Response(simulated.body, simulated.status, simulated.headers, simulated.content_type)
        if not simulated.is_truncated:
            await response(scope, receive, send)
            return
        response.headers["content-length"] = str(2 * len(simulated.body) + 1)
        await send({"type": "http.response.start", "status": simulated.status, "headers": response.raw_headers})
        await send({"type": "http.response.body", "body": simulated.body, "more_body": True})
        await self._close_connection(scope, receive)

    async def _close_connection(self, scope: Scope, receive: Receive) -> None:
        """Close the request's transport directly, because ASGI has no message that closes a connection."""
        for connection in list(self._uvicorn.server_state.connections):
            if getattr(connection, "client", None) == scope["client"]:
                connection.transport.close()
        await receive()  # Wait for the disconnect event. Otherwise uvicorn logs the incomplete response as an error.
