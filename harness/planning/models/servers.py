"""Compatible servers: providers that serve an existing adapter's API at their own URL."""

import ipaddress
import os
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import ClassVar
from urllib.parse import urlsplit

VERSION_PATH = "/v1"


@dataclass(frozen=True)
class ApiRoute:
    """Selects a non-default API for some of a server's models.

    Attributes:
        models: A case-insensitive glob pattern for model ids.
        api: The name of the adapter to use.
        without: The suffix to strip from the server's URL, because this adapter's SDK appends it.
    """

    __pydantic_config__: ClassVar = {"extra": "forbid"}
    models: str
    api: str
    without: str = ""


@dataclass(frozen=True)
class CompatibleServer:
    """The URL and API key configuration of a compatible server. Each attribute is also a key in `servers.yaml`.

    Attributes:
        provider: The provider's name.
        url: The default base URL.
        api: The name of the default adapter.
        url_variable: The environment variable that overrides `url`.
        key_variable: The environment variables that may hold the API key, in order of precedence.
        key_optional: Whether requests can be sent without an API key.
        hosts: Other addresses of the same server.
        is_detected_by_host: Whether an adapter whose `base_url` has this server's host uses the server's key and rules.
        routes: The models that use an adapter other than `api`.
    """

    __pydantic_config__: ClassVar = {"extra": "forbid"}
    provider: str
    url: str
    api: str = "openai-chat"
    url_variable: str | None = None
    key_variable: tuple[str, ...] = ()
    key_optional: bool = False
    hosts: tuple[str, ...] = ()
    is_detected_by_host: bool = True
    routes: tuple[ApiRoute, ...] = ()

    def __post_init__(self) -> None:
        # These messages omit the invalid value, because it may be a misplaced API key.
        if not re.fullmatch(r"[a-z0-9][a-z0-9._-]*", self.provider):
            raise ValueError("provider must contain only letters, digits and dashes")
        url = urlsplit(self.url)
        if url.scheme not in ("http", "https") or not url.hostname or re.search(r"\s", self.url):
            raise ValueError("url must be an absolute HTTP(S) URL, such as https://api.example.com/v1")
        if url.username or url.password or url.query:
            raise ValueError("url must contain no credentials or query string; use key_variable for the API key")
        for variable in filter(None, (*self.key_variable, self.url_variable)):
            if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", variable):
                raise ValueError(
                    "key_variable and url_variable must each be the upper-case name of an environment variable, "
                    "such as ACME_API_KEY"
                )

    @property
    def platforms(self) -> tuple[str, ...]:
        """The valid platform names. "direct" and `provider` mean the server itself, and "gateway" any other host."""
        return ("direct", self.provider, "gateway")

    def select_route(self, model: str) -> ApiRoute:
        """Return the first route that matches `model`, or a route to the default API."""
        for route in self.routes:
            if fnmatchcase(model.lower(), route.models.lower()):
                return route
        return ApiRoute("*", self.api)

    def get_default_url(self) -> str:
        """Return the value of `url_variable` if that is set, and otherwise `url`."""
        if self.url_variable and os.environ.get(self.url_variable):
            return os.environ[self.url_variable]
        return self.url

    def build_api_url(self, url: str, model: str) -> str:
        """Convert `url` to the base URL that the SDK for `model` expects.

        A missing version path is appended, since local servers print their URL without it.
        """
        url = url.rstrip("/")
        if urlsplit(self.url).path.rstrip("/") == VERSION_PATH and re.fullmatch(r"https?://[^/?]+", url):
            url += VERSION_PATH
        return url.removesuffix(self.select_route(model).without)

    def read_api_key(self) -> str | None:
        """Return the first non-empty value of the `key_variable` environment variables, or None."""
        return next(filter(None, map(os.environ.get, self.key_variable)), None)

    def is_identified_by(self, address: str) -> bool:
        """Return whether `address` identifies this server. A loopback address never does: any process may use it."""
        if _is_loopback(address):
            return False
        return address in (parse_address(self.url), *map(str.lower, self.hosts))

    def is_trusted_address(self, address: str) -> bool:
        """Return whether this server's API key may be sent to `address`, a host and optional port."""
        return self.is_identified_by(address) or address == parse_address(self.get_default_url())


def parse_address(url: str) -> str:
    """Return the host and optional port of `url`, in the format that `Transport.locate` returns."""
    return urlsplit(url).netloc.rpartition("@")[2].lower().replace("[", "").replace("]", "")


def strip_port(address: str) -> str:
    """Return the host part of `address`."""
    return re.sub(r":\d+$", "", address)


def _is_loopback(address: str) -> bool:
    host = strip_port(address)
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
