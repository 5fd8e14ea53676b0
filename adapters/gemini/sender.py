"""Request senders for Gemini, which use the URL and credentials that Google's SDK computes.

That SDK cannot send an encoded body, and each of its calls takes ten times as long as a session step. It is therefore
called with an empty request against an in-process stub transport. The real body is then sent with the URL and headers
of that request.
"""

import copy
import functools
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx2
from google import genai

from harness.plugin import JSON, Connection

from ..http.endpoint import HttpEndpoint
from ..http.json_encoder import IncrementalJsonEncoder
from ..http.prepared_request import PreparedRequest
from ..http.sdk import HttpRequestSender, get_ssl_context
from ..http.shared_clients import lease_http_client

DEFAULT_TIMEOUT = httpx2.Timeout(600, connect=5)  # The same default as in the other vendors' SDKs.
SDK_ARGUMENTS = ("api_version", "automatic_continuation")  # Consumed by the SDK, and not sent in the JSON body.
BODY_HEADERS = ("content-length", "accept-encoding")
MAX_CACHED_TARGETS = 64


class RequestVariant(NamedTuple):
    """The request properties, other than the connection, that determine the URL and headers."""

    model: str
    api_version: str | None
    stream: bool


def create_owned_sender(endpoint: HttpEndpoint, *, asynchronous: bool) -> HttpRequestSender:
    """Return a sender with a shared HTTP client for `endpoint`."""
    # The environment variables have the same precedence as in the SDK.
    api_key = endpoint.resolve_api_key() or os.environ.get("GOOGLE_API_KEY") or os.environ["GEMINI_API_KEY"]
    extra_headers = tuple(endpoint.connection.headers.items())
    lease = lease_http_client(httpx2.AsyncClient if asynchronous else httpx2.Client, asynchronous=asynchronous)
    timeout = endpoint.connection.timeout or DEFAULT_TIMEOUT

    @functools.cache
    def prepare_request(variant: RequestVariant) -> PreparedRequest:
        url, headers = _resolve_target_with_new_client(endpoint.url, api_key, extra_headers, variant)
        return PreparedRequest(lease.client, lease.cookies, url, headers, timeout, lease.pool)

    return _GeminiSender(prepare_request)


def create_user_client_sender(connection: Connection, *, asynchronous: bool) -> HttpRequestSender:
    """Return a sender that uses `connection.client`. Its `interactions` resource is copied, not modified."""
    client = connection.client
    configuration = client.interactions.sdk_configuration
    interactions = copy.copy(client.interactions)
    interactions.sdk_configuration = copy.copy(configuration)
    interactions.sdk_configuration.client = _create_stub_client()

    http_client = client.aio.interactions.sdk_configuration.async_client if asynchronous else configuration.client
    client_timeout = configuration.timeout_ms / 1000 if configuration.timeout_ms else DEFAULT_TIMEOUT.read

    def prepare_request(variant: RequestVariant) -> PreparedRequest:
        url, headers = _resolve_target(interactions, connection.headers, variant)
        timeout = connection.timeout or client_timeout
        return PreparedRequest(http_client, http_client.cookies, url, headers, timeout)

    has_expiring_token = callable(configuration.security)
    return _GeminiSender(prepare_request if has_expiring_token else functools.cache(prepare_request))


@functools.lru_cache(MAX_CACHED_TARGETS)
def _resolve_target_with_new_client(
    url: str, api_key: str, extra_headers: tuple[tuple[str, str], ...], variant: RequestVariant
) -> tuple[str, dict[str, str]]:
    """Return the URL and headers from a new SDK client. Cached, since a service creates a session per request."""
    base = urlsplit(url)
    options: Any = {
        "base_url": base._replace(query="").geturl(),  # The SDK would append its path to the query.
        "httpx_client": _create_stub_client(),
        # The SDK also creates clients that are never used. Without this, each would reload the certificates.
        "client_args": {"verify": get_ssl_context()},
        "async_client_args": {"verify": get_ssl_context(), "ssl": get_ssl_context()},
    }
    client = genai.Client(vertexai=False, api_key=api_key, http_options=options)
    request_url, headers = _resolve_target(client.interactions, dict(extra_headers), variant)
    parts = urlsplit(request_url)
    return parts._replace(query="&".join(filter(None, (base.query, parts.query)))).geturl(), headers


def _resolve_target(
    interactions: Any, extra_headers: Mapping[str, str], variant: RequestVariant
) -> tuple[str, dict[str, str]]:
    """Return the URL and headers that the SDK computes for a request."""
    response_context = interactions.with_streaming_response.create(
        input="", extra_headers=extra_headers, **variant._asdict()
    )
    with response_context as sdk_response:
        request = sdk_response.http_response.request
    headers = {name: value for name, value in request.headers.items() if name not in BODY_HEADERS}
    return str(request.url), headers


def _create_stub_client() -> httpx2.Client:
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json={}))
    return httpx2.Client(transport=transport, trust_env=False)


class _GeminiSender:
    """The `HttpRequestSender` for the Interactions API."""

    def __init__(self, prepare_request: Callable[[RequestVariant], PreparedRequest]) -> None:
        self._prepare_request = prepare_request
        self._encoder = IncrementalJsonEncoder()

    def post(self, body: JSON, *, stream: bool) -> Any:
        """Send `body` without its SDK-only arguments, as `HttpRequestSender.post` specifies."""
        prepared_request = self._prepare_request(RequestVariant(body["model"], body.get("api_version"), stream))
        fields = {key: value for key, value in body.items() if key not in SDK_ARGUMENTS}
        return prepared_request.post(self._encoder.encode({**fields, "stream": stream}))
