"""The ASGI application that authorizes, forwards and reports each request."""

from http.cookiejar import CookieJar, DefaultCookiePolicy

import anyio
import httpx2
from starlette.types import Receive, Scope, Send

from harness.dropin import credentials
from harness.dropin.clients import MAX_CONNECTIONS, create_async_client
from harness.dropin.optimizer import RELAY_OBSERVER, RequestOptimizer
from harness.dropin.proxy import asgi
from harness.dropin.proxy.access import AccessPolicy, split_token_prefix
from harness.dropin.proxy.asgi import ProxyError
from harness.dropin.proxy.metrics import ProxyMetrics
from harness.dropin.proxy.report import RESULT_HEADER, RequestReport
from harness.dropin.proxy.routing import SIGNED_REQUEST_MESSAGE, UpstreamRouter

CONNECT_TIMEOUT_SECONDS = 30
RECORDING_TIMEOUT_SECONDS = 10


class ProxyApplication:
    """Serves /healthz and /metrics, and forwards every other request."""

    def __init__(self, optimizer: RequestOptimizer, router: UpstreamRouter, access_policy: AccessPolicy) -> None:
        """Send the requests that `access_policy` authorizes through `optimizer`, to the URL that `router` selects."""
        self._optimizer, self._router, self._access_policy = optimizer, router, access_policy
        self._open_requests: set[anyio.CancelScope] = set()
        self.request_count = 0
        """The number of requests that have ended, other than health checks and scrapes."""
        self._metrics = ProxyMetrics(optimizer, lambda: len(self._open_requests))
        self._client = create_async_client(
            optimizer,
            follow_redirects=False,
            timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT_SECONDS),  # The client sets the read timeout.
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Respond to one HTTP request."""
        path_token, path = split_token_prefix(scope["raw_path"].decode("latin-1"))
        if path == "/healthz":
            await asgi.send_body(send, 200, "text/plain", b"ok\n")
            return
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        report = RequestReport(scope["method"], self._optimizer.is_enabled)
        try:
            self._access_policy.authorize_request(path_token, headers)
            if path == "/metrics":
                await asgi.send_body(send, 200, *self._metrics.encode_metrics(headers.get("accept", "")))
                return
            url = self._resolve_url(path, scope["query_string"].decode("latin-1"), headers)
            report.url, report.secrets = credentials.sanitize_url(str(url)), credentials.find_secrets(str(url), headers)
            await self._handle_request(url, scope, receive, send, report)
        except ProxyError as error:
            report.status, report.error_message = error.status, error.message
            await asgi.send_error(send, error)
        except Exception as error:  # The message is omitted, because it can quote a header.
            report.error_message = f"an internal error occurred ({type(error).__name__})."
            if report.status:
                raise  # The response has started, so uvicorn aborts the connection.
            report.status = 500
            await asgi.send_error(send, ProxyError(500, report.error_message))
        finally:
            if report.url or report.error_message:
                self.request_count += 1
                report.write_log_line()
                self._metrics.count_request(report)

    async def aclose(self) -> None:
        """Cancel the open requests, and wait until each has been recorded."""
        for cancel_scope in self._open_requests:
            cancel_scope.cancel()
        with anyio.move_on_after(RECORDING_TIMEOUT_SECONDS):
            while self._open_requests:
                await anyio.sleep(0.01)
        await self._client.aclose()

    def _resolve_url(self, path: str, query: str, headers: dict[str, str]) -> httpx2.URL:
        """Return the upstream URL, or raise `ProxyError` if the request must not be forwarded."""
        if len(self._open_requests) >= MAX_CONNECTIONS:
            raise ProxyError(
                503, f"the limit of {MAX_CONNECTIONS:,} concurrent requests is reached. Retry, or run another proxy."
            )
        if "websocket" in headers.get("upgrade", "").lower():
            raise ProxyError(426, "WebSocket connections are not supported. Use the client's HTTP transport.")
        self._access_policy.validate_target(f"{path}?{query}")
        try:
            return httpx2.URL(self._router.resolve_url(path, headers) + (query and f"?{query}"))
        except httpx2.InvalidURL:
            raise ProxyError(400, "the request target is not a valid URL.") from None

    async def _handle_request(
        self, url: httpx2.URL, scope: Scope, receive: Receive, send: Send, report: RequestReport
    ) -> None:
        """Forward the request to `url`, until the response ends, the client disconnects or `aclose` is called."""
        headers = self._access_policy.remove_token_headers(asgi.filter_headers(scope["headers"]))
        error = None
        async with anyio.create_task_group() as tasks:
            self._open_requests.add(tasks.cancel_scope)
            try:
                body = await asgi.read_body(receive)
                if body is not None:
                    tasks.start_soon(asgi.cancel_on_disconnect, receive, tasks.cancel_scope)
                    request = httpx2.Request(scope["method"], url, headers=headers, content=body)
                    await self._forward_request(request, send, report)
            except Exception as caught:  # The task group would wrap it in an ExceptionGroup.
                error = caught
            finally:
                self._open_requests.remove(tasks.cancel_scope)
                tasks.cancel_scope.cancel()
        if error:
            raise error

    async def _forward_request(self, request: httpx2.Request, send: Send, report: RequestReport) -> None:
        observer_token = RELAY_OBSERVER.set(report.set_relay)
        try:
            response = await self._client.send(request, stream=True)
        except httpx2.HTTPError as error:
            origin = credentials.get_origin(str(request.url))
            raise ProxyError(502, f"no response from {origin} ({type(error).__name__}).") from None
        finally:
            RELAY_OBSERVER.reset(observer_token)
        try:
            # A signed request is forwarded first, because a gateway may ignore the signature.
            if response.status_code == 403 and credentials.has_body_signature(request.headers):
                raise ProxyError(403, f"the upstream returned 403: {SIGNED_REQUEST_MESSAGE}")
            report.status = response.status_code
            headers = [header for header in asgi.filter_headers(response.headers.raw) if header[0] != RESULT_HEADER]
            await asgi.send_upstream_response(send, response, [*headers, (RESULT_HEADER, report.format_header())])
        except httpx2.HTTPError as error:  # uvicorn aborts the client's connection in turn.
            report.error_message = f"the upstream's response was truncated ({type(error).__name__})."
        finally:
            with anyio.CancelScope(shield=True):
                await response.aclose()
