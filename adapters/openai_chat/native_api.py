"""Access to the endpoints that a self-hosted server has in addition to its Chat Completions API."""

from typing import TYPE_CHECKING
from urllib.parse import SplitResult, urlsplit

from harness.plugin import Connection

from ..http.endpoint import HttpEndpoint
from ..http.sdk import get_ssl_context
from .transport import VENDOR

if TYPE_CHECKING:
    import httpx2

TRANSIENT_STATUSES = (429, 502, 503, 504)


def get_base_url(connection: Connection) -> SplitResult:
    """Return the base URL of the Chat Completions API of `connection`."""
    return urlsplit(HttpEndpoint(VENDOR, connection, getattr(connection.client, "base_url", None)).url)


def build_native_url(base_url: SplitResult, path: str) -> str:
    """Return the URL of `path`, which is relative to the server's root and not to /v1."""
    return base_url._replace(path=base_url.path.rstrip("/").removesuffix("/v1") + path).geturl()


def open_client(connection: Connection, default_timeout_seconds: float) -> "httpx2.Client":
    """Return an HTTP client with the API key, headers and timeout of `connection`."""
    import httpx2

    headers = httpx2.Headers()
    if key := connection.api_key or getattr(connection.client, "api_key", None):
        headers["Authorization"] = f"Bearer {key}"
    for source in (getattr(connection.client, "default_headers", {}), connection.headers):
        headers.update({name: value for name, value in source.items() if isinstance(value, str)})
    timeout = connection.timeout or default_timeout_seconds
    return httpx2.Client(headers=headers, timeout=timeout, verify=get_ssl_context())
