"""The protocols through which `HttpTransport` uses a vendor's SDK."""

import functools
import ssl
import sys
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Protocol

from harness.plugin import JSON

from .endpoint import HttpEndpoint


@dataclass(frozen=True, repr=False)
class SdkClientConfig:
    """The configuration of a user-supplied SDK client. A field is None if the client does not specify it."""

    url: str | None = None
    platform: str | None = None
    max_retries: int | None = None
    credentials: tuple[object, ...] = ()
    refreshes_token: bool = False
    """Whether the client discards its access token after a 401, so that the next request has a new one."""


class HttpRequestSender(Protocol):
    """Sends requests through one sync or async client, without retries or redirects.

    A non-2xx status raises an exception with a `response` attribute whose body has been read.
    """

    def post(self, body: JSON, *, stream: bool) -> Any:
        """Send `body`, and return once the response headers have arrived.

        Args:
            body: The request body from the codec.
            stream: Whether to request a streamed response.

        Returns:
            An object with the interface of the SDKs' `Stream`, or an awaitable of one for an async client. Its
                `response` is an unread httpx2 or httpx response. Iteration yields each event's data, and `with` or
                `async with` closes it.
        """


class VendorSdk(Protocol):
    """Inspects a vendor's SDK clients and creates senders for them."""

    def inspect_client(self, client: Any) -> SdkClientConfig:
        """Return the configuration of `client`. Must not import the SDK, or raise for a client of the wrong type."""

    def create_sender(self, endpoint: HttpEndpoint, *, asynchronous: bool) -> HttpRequestSender:
        """Return a sender that uses `endpoint.connection.client`, or a shared client if that is None."""


def get_http_library(http_class: type) -> ModuleType:
    """Return httpx2 or httpx, whichever defines `http_class` or one of its base classes."""
    packages = (base_class.__module__.partition(".")[0] for base_class in http_class.__mro__)
    return sys.modules[next(package for package in packages if package in ("httpx2", "httpx"))]


@functools.cache
def get_ssl_context() -> ssl.SSLContext:
    """Return the SSL context shared by all clients. Loading certificates takes longer than twenty session steps."""
    import httpx2

    return httpx2.create_ssl_context()
