"""Determines which clients may use the proxy: those with the access token or, if there is none, local ones."""

import hashlib
import hmac
import ipaddress
import re
from urllib.parse import unquote

from harness.dropin.proxy.asgi import Headers, ProxyError
from harness.model.errors import ConfigError

TOKEN_VARIABLE = "HARNESS_PROXY_TOKEN"
TOKEN_HEADER = "x-harness-token"
MIN_TOKEN_LENGTH = 16
MAX_TOKEN_LENGTH = 512
# The token can be a path segment, so it has only the characters that no client percent-encodes.
_VALID_TOKEN = re.compile(rf"[A-Za-z0-9_-]{{{MIN_TOKEN_LENGTH},{MAX_TOKEN_LENGTH}}}")
_TOKEN_PREFIX = re.compile(r"/harness-token/([^/]*)")
_HOST_HEADER = re.compile(r"\[(.*)\](?::\d*)?|([^:]*)(?::\d*)?")
_TOKEN_HINT = "Generate one with `openssl rand -hex 32`."


def parse_listen_address(host: str, token: str | None) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """Return `host` as an IP address. Raise `ConfigError` if it is invalid, or needs the missing access `token`."""
    address = _parse_address(host.strip().removeprefix("[").removesuffix("]"))
    if address is None:
        raise ConfigError("--host must be an IP address without a port, such as 127.0.0.1, 0.0.0.0 or ::.")
    if token is None and not address.is_loopback:
        raise ConfigError(
            f"--host {address} accepts connections from other machines, so it requires an access token in the "
            f"environment variable {TOKEN_VARIABLE}. {_TOKEN_HINT}"
        )
    return address


def split_token_prefix(path: str) -> tuple[str, str]:
    """Return the token in a leading /harness-token/TOKEN of `path`, or "", and the rest of `path`."""
    match = _TOKEN_PREFIX.match(path)
    return (match[1], path[match.end() :] or "/") if match else ("", path)


class AccessPolicy:
    """Authorizes requests, and keeps the access token out of what is forwarded."""

    def __init__(self, token: str | None) -> None:
        """Require `token` of every client. If it is None, require a loopback address in the Host header."""
        if token is not None and not _VALID_TOKEN.fullmatch(token):
            raise ConfigError(
                f"{TOKEN_VARIABLE} must consist of {MIN_TOKEN_LENGTH} to {MAX_TOKEN_LENGTH} ASCII letters, digits, "
                f"hyphens or underscores. {_TOKEN_HINT}"
            )
        self._token = token
        self._token_digest = _hash_token(token or "")

    def authorize_request(self, path_token: str, headers: dict[str, str]) -> None:
        """Raise `ProxyError` unless a request with `path_token` and `headers` may use the proxy."""
        if self._token is None:
            # This prevents DNS rebinding, by which a web page could reach a local model through the proxy.
            if not _is_loopback_host(headers.get("host", "localhost")):
                raise ProxyError(
                    403,
                    "the Host header must be localhost or a loopback address. Use one of those in the base URL, or "
                    f"start the proxy with an access token in {TOKEN_VARIABLE}.",
                )
            return
        candidates = (path_token, headers.get(TOKEN_HEADER, ""), headers.get("authorization", "").rpartition(" ")[2])
        # Digests have equal lengths, so the comparison time does not reveal the token's length either.
        if not any(hmac.compare_digest(_hash_token(candidate), self._token_digest) for candidate in candidates):
            raise ProxyError(
                401,
                f"the access token is missing or incorrect. Send it in the {TOKEN_HEADER} header, or begin the base "
                "URL's path with /harness-token/TOKEN.",
            )

    def validate_target(self, target: str) -> None:
        """Raise `ProxyError` if `target`, the path and query to forward, contains the access token."""
        if self._token and self._token in unquote(target):
            raise ProxyError(400, "the access token may appear in the URL only as the prefix /harness-token/TOKEN.")

    def remove_token_headers(self, headers: Headers) -> Headers:
        """Return `headers` without the token header, and without any other that contains the token, such as Referer."""
        token = self._token and self._token.encode()
        return [
            (name, value) for name, value in headers if name != TOKEN_HEADER.encode() and not (token and token in value)
        ]


def _hash_token(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def _parse_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address("127.0.0.1" if host.lower() == "localhost" else host)
    except ValueError:
        return None


def _is_loopback_host(host_header: str) -> bool:
    match = _HOST_HEADER.fullmatch(host_header)
    address = match and _parse_address(match[1] or match[2] or "")
    return bool(address and address.is_loopback)
