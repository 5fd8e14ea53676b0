"""Sends a request body through an HTTP client, with a URL and headers that were obtained once from the SDK.

An SDK recomputes the URL and headers for each request, which takes as much CPU time as the rest of a session step. With
API key authentication they are constant, so a `PreparedRequest` caches them.
"""

import contextlib
import functools
from collections.abc import Mapping
from typing import Any

from .abortable_connections import ExclusiveClientPool
from .event_stream import JsonEventStream
from .response_limits import ResponseLimiter
from .sdk import get_http_library

MAX_ERROR_BODY_SECONDS = 30


class PreparedRequest:
    """A POST request without its body.

    Args:
        http_client: A sync or async client from httpx2 or httpx.
        cookies: The cookie jar. A gateway may use a cookie for session affinity, which preserves cache hits.
        url: The request URL.
        headers: Headers to add to the client's default headers.
        timeout: The timeout, in any form that `http_client` accepts.
        pool: The blocking clients that send the request in place of `http_client`, so that it can be aborted.
    """

    def __init__(
        self,
        http_client: Any,
        cookies: Any,
        url: str,
        headers: Mapping[str, str],
        timeout: object,
        pool: ExclusiveClientPool | None = None,
    ) -> None:
        self._pool = pool
        self._http_client = http_client
        self._cookies = cookies
        self._template = http_client.build_request("POST", url, timeout=timeout)
        self._origin = (self._template.url.scheme, self._template.url.netloc)
        read_timeout = self._template.extensions["timeout"]["read"] or MAX_ERROR_BODY_SECONDS
        self._error_body_timeout = min(read_timeout, MAX_ERROR_BODY_SECONDS)
        self._headers = http_client.headers.copy()
        self._headers.update(headers)
        self._headers.setdefault("Host", self._template.headers["host"])
        self._library = get_http_library(type(self._template))

    def post(self, content: bytes) -> Any:
        """Post `content`, as `HttpRequestSender.post` specifies. An async client returns an awaitable."""
        # With `content=`, the constructor would decode and copy all headers to add two of its own.
        request = self._library.Request(
            "POST",
            self._template.url,
            headers=self._headers,
            cookies=self._cookies,
            stream=self._library.ByteStream(content),
            extensions=self._template.extensions,
        )
        request.headers["Content-Length"] = str(len(content))
        request.read()  # An event hook or an authentication flow may access `request.content`.
        if self._pool:
            return self._send_abortable_request(request, self._pool)
        if hasattr(self._http_client, "aclose"):
            return self._send_request_async(request)
        return JsonEventStream(self._send_request(request, self._http_client))

    def _send_abortable_request(self, request: Any, pool: ExclusiveClientPool) -> JsonEventStream:
        client = pool.acquire_client(self._origin)
        request.extensions = {**request.extensions, "trace": client.trace_connection}
        try:
            response = self._send_request(request, client.http_client)
        except BaseException as error:
            pool.release_client(client, error)
            raise
        return JsonEventStream(response, functools.partial(pool.release_client, client))

    def _send_request(self, request: Any, http_client: Any) -> Any:
        response = http_client.send(request, stream=True, follow_redirects=False)
        self._store_cookies(response)
        if not response.is_success:
            try:
                with contextlib.closing(response):
                    ResponseLimiter(self._error_body_timeout).limit_body(response).read()
            except Exception as error:
                response = _replace_unreadable_body(response, error)
            response.raise_for_status()
        return response

    async def _send_request_async(self, request: Any) -> Any:
        response = await self._http_client.send(request, stream=True, follow_redirects=False)
        self._store_cookies(response)
        if not response.is_success:
            try:
                async with contextlib.aclosing(response):
                    await ResponseLimiter(self._error_body_timeout).limit_body(response).aread()
            except Exception as error:
                response = _replace_unreadable_body(response, error)
            response.raise_for_status()
        return JsonEventStream(response)

    def _store_cookies(self, response: Any) -> None:
        if "set-cookie" in response.headers:
            self._cookies.extract_cookies(response)


def _replace_unreadable_body(response: Any, error: Exception) -> Any:
    """Return a response with the same status and headers, which still determine the error's type and its retry."""
    text = f"the error body could not be read ({type(error).__name__})"
    return type(response)(response.status_code, headers=response.headers, text=text, request=response.request)
