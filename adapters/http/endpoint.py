"""Resolves a connection's base URL, and determines which credentials may be sent to it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from harness import AuthenticationError, ConfigError
from harness.plugin import Connection

PLACEHOLDER_KEY = "unused"  # The SDKs require an API key even if the server does not.
DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class VendorConfig:
    """A vendor's default base URL, environment variables and known hosts."""

    default_base_url: str
    url_variable: str
    key_variables: tuple[str, ...]
    trusted_platforms: tuple[str, ...]
    """The platforms that serve the vendor's own models. Passing one as `platform=` marks the host as trusted."""
    platform_by_domain: Mapping[str, str]
    """Maps a domain to its platform. Any other host has the platform "gateway"."""
    allows_keyless_gateways: bool = False
    """Whether a request may be sent to a gateway without an API key, as local model servers need none."""


@dataclass(frozen=True)
class UrlOrigin:
    """The scheme, host and port of a URL."""

    scheme: str
    host: str
    port: int

    def is_in_domain(self, domain: str) -> bool:
        """Return whether the host is `domain` or one of its subdomains."""
        return self.host == domain or self.host.endswith(f".{domain}")


class HttpEndpoint:
    """A connection's base URL, platform and trust status, resolved once at construction.

    Args:
        vendor: The vendor's configuration.
        connection: The user's connection options.
        client_url: The base URL of the user's SDK client, if any. It takes precedence over all other sources.

    Raises:
        ConfigError: The base URL is not an absolute HTTP or HTTPS URL.
    """

    def __init__(self, vendor: VendorConfig, connection: Connection, client_url: str | None = None) -> None:
        self.vendor = vendor
        self.connection = connection
        environment_url = os.environ.get(vendor.url_variable, "")
        self.url = str(client_url or connection.base_url or environment_url or vendor.default_base_url)
        origin = _parse_origin(self.url)
        if origin is None:
            source = vendor.url_variable if self.url == environment_url else "base_url"
            raise ConfigError(f"{source} must be an absolute URL, such as http://127.0.0.1:8080/v1.")
        self.address = f"{origin.host}:{origin.port}" if urlsplit(self.url).port else origin.host
        self.platform = _detect_platform(vendor, origin)
        # API keys, account ids and custom headers from the environment are sent only to a trusted host.
        self.trusted = (
            (origin.scheme == "https" and self.platform == "direct")
            or origin == _parse_origin(environment_url)
            or str(connection.platform).lower() in vendor.trusted_platforms
        )

    def build_url(self, path: str) -> str:
        """Return the base URL with `path` appended to its path. The query string is preserved."""
        base = urlsplit(self.url)
        return base._replace(path=base.path.rstrip("/") + path).geturl()

    def resolve_api_key(self) -> str | None:
        """Return the API key to pass to the SDK, or None if the SDK may read it from the environment.

        Raises:
            AuthenticationError: No API key is available for this host, or the key has invalid characters.
        """
        if self.connection.api_key:
            _validate_header_values(self.connection.api_key)
            return self.connection.api_key
        if self.trusted and (keys := self._get_environment_keys()):
            _validate_header_values(*keys)
            return None
        if self.vendor.allows_keyless_gateways and self.platform == "gateway":
            return PLACEHOLDER_KEY
        raise AuthenticationError(f"No API key is configured for {self.address}. {self.format_api_key_hint()}")

    def has_api_key(self) -> bool:
        """Return whether an API key or a user-supplied client is available for this host."""
        if self.connection.client is not None or self.connection.api_key:
            return True
        return self.trusted and bool(self._get_environment_keys())

    def format_api_key_hint(self) -> str:
        """Return the sentence of an error message that explains how to supply an API key."""
        variable = self.vendor.key_variables[0]
        if self.trusted:
            return f"Set {variable}, or pass api_key=."
        return (
            f"Pass api_key=. {variable} is sent only to the vendor, to the host in {self.vendor.url_variable}, "
            'or to a host that you mark as trusted with platform="direct".'
        )

    def validate_headers(self) -> None:
        """Raise `AuthenticationError` if a value in `connection.headers` is not printable ASCII."""
        _validate_header_values(*self.connection.headers.values())

    def list_secrets(self) -> list[str | None]:
        """Return every credential in the connection, its URL and the environment, for redaction."""
        url = urlsplit(self.url)
        secrets = [self.connection.api_key, url.username, url.password, *self._get_environment_keys()]
        for pair in url.query.split("&"):
            secrets.append(pair.partition("=")[2])
        for value in self.connection.headers.values():
            token = value.rpartition(" ")[2]  # Strip the authentication scheme, such as "Bearer" or "Basic".
            secrets += (value, token)
        return secrets

    def _get_environment_keys(self) -> list[str]:
        return [os.environ[name] for name in self.vendor.key_variables if os.environ.get(name)]


def _parse_origin(url: str) -> UrlOrigin | None:
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        return None
    if not parts.hostname or parts.scheme not in DEFAULT_PORTS:
        return None
    return UrlOrigin(parts.scheme, parts.hostname, port or DEFAULT_PORTS[parts.scheme])


def _detect_platform(vendor: VendorConfig, origin: UrlOrigin) -> str:
    for domain, platform in vendor.platform_by_domain.items():
        if origin.is_in_domain(domain):
            return platform
    return "gateway"


def _validate_header_values(*values: str) -> None:
    """Reject `values` that are not printable ASCII, since the HTTP library's own error would quote the API key."""
    if not all(value.isascii() and value.isprintable() for value in values):
        raise AuthenticationError(
            "The API key or a header value contains a line break or another character that is not printable ASCII."
        )
