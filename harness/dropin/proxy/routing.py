"""Selects the vendor and the upstream URL of each request."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

import httpx2

from harness.dropin.credentials import get_origin, has_body_signature
from harness.dropin.proxy.asgi import ProxyError
from harness.model.errors import ConfigError
from harness.providers.plugin_registry import load_installed_plugins
from harness.providers.splicer import Splicer

SIGNED_REQUEST_MESSAGE = (
    "the request's AWS signature covers its Host header, which the proxy must change. Send it to the vendor "
    "directly, or authenticate with a Bedrock API key and start the proxy with --upstream URL."
)
_VERSION_SEGMENT = re.compile(r"/v\d\w*(/|$)")
_VENDOR_PREFIX = re.compile(r"/harness-vendor/([^/]*)")
_VENDOR_OPTION = re.compile(r"([\w-]+)=(.*)", re.DOTALL)


@dataclass(frozen=True)
class Vendor:
    """The APIs whose clients share one base URL. `url_variables` are the environment variables that set it."""

    name: str
    default_base_url: str
    url_variables: tuple[str, ...]
    splicers: list[Splicer] = field(default_factory=list)

    @property
    def base_path(self) -> str:
        """The path that the vendor's SDKs expect in a base URL, such as "/v1"."""
        return urlsplit(self.default_base_url).path

    @property
    def path_prefix(self) -> str:
        """The path prefix that routes a request to this vendor, regardless of its headers and path."""
        return f"/harness-vendor/{self.name}"


def list_vendors() -> list[Vendor]:
    """Return the vendors of the installed adapters. Each is named after its first provider in alphabetical order."""
    vendors: dict[object, Vendor] = {}
    for name, adapter in sorted(load_installed_plugins().providers.items()):
        if adapter.splicers:
            vendor = Vendor(name, adapter.default_base_url or adapter.splicers[0].home, adapter.url_variables)
            vendors.setdefault(adapter.url_variables or name, vendor).splicers.extend(adapter.splicers)
    return list(vendors.values())


def parse_upstream_options(options: Iterable[str]) -> tuple[str | None, dict[str, str]]:
    """Return the upstream for all vendors and the upstreams by vendor, from `options` of the form [VENDOR=]URL."""
    upstreams: dict[str, str] = {}
    for option in options:
        match = _VENDOR_OPTION.fullmatch(option.strip())
        name, url = (match[1].lower(), match[2]) if match else ("", option)
        if upstreams.setdefault(name, url) != url:
            raise ConfigError("--upstream has two URLs for the same vendor. Pass at most one, as VENDOR=URL.")
    return upstreams.pop("", None), upstreams


def validate_upstream_url(upstream: str, source: str = "--upstream") -> str:
    """Return `upstream` normalized. The errors name `source` and not the URL, which may contain an API key."""
    try:
        url = httpx2.URL(upstream.strip())
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) <= 65535:
        raise ConfigError(f"{source} must be an absolute HTTP(S) URL, such as https://gateway.example.com.")
    if url.userinfo or url.query or url.fragment:
        raise ConfigError(f"{source} must not contain credentials, a query or a fragment. Clients send their own keys.")
    return str(url).rstrip("/")


class UpstreamRouter:
    """Maps a request to an upstream URL."""

    def __init__(self, upstream: str | None = None, vendor_upstreams: Mapping[str, str] | None = None) -> None:
        """Route to `vendor_upstreams` by vendor name, or else to `upstream`, or else to the vendor's own host."""
        self.vendors = {vendor.name: vendor for vendor in list_vendors()}
        self._upstream = None if upstream is None else validate_upstream_url(upstream)
        self._vendor_upstreams = {name: validate_upstream_url(url) for name, url in (vendor_upstreams or {}).items()}
        if not self._vendor_upstreams.keys() <= self.vendors.keys():
            raise ConfigError(f"In --upstream VENDOR=URL, VENDOR must be one of {', '.join(self.vendors)}.")

    def get_upstream(self, vendor: Vendor | None) -> str | None:
        """Return the base URL that is configured for `vendor`, or None."""
        return self._vendor_upstreams.get(vendor.name, self._upstream) if vendor else self._upstream

    def resolve_url(self, path: str, headers: Mapping[str, str]) -> str:
        """Return the upstream URL for a request with `path` and `headers`, or raise `ProxyError`."""
        if not path.startswith("/"):
            raise ProxyError(
                400, "the request target must be a path. Set this address as the SDK's base URL, not as its proxy."
            )
        if ".." in unquote(path).split("/"):
            raise ProxyError(400, "the path must not contain a '..' segment, which could leave the upstream's path.")
        prefix_vendor, path = self._split_vendor_prefix(path)
        vendor, splicer = self._find_api([prefix_vendor] if prefix_vendor else self.vendors.values(), path, headers)
        upstream = self.get_upstream(prefix_vendor or vendor)
        if upstream is None:
            default_splicer = prefix_vendor.splicers[0] if prefix_vendor else None
            return _resolve_default_url(splicer or default_splicer, path, headers)

        upstream_path = urlsplit(upstream).path
        if prefix_vendor and f"{path}/".startswith(f"{upstream_path}/"):
            return get_origin(upstream) + path
        # The upstream path may already contain the API version. SDKs without vendor-specific headers have "/v1" in
        # their base URL, and compatible servers replace it with any version at any position, as in "/api/paas/v4".
        version = "/" + path.split("/")[1]
        has_version_in_base_url = version == "/v1" and not (splicer and (splicer.own_headers or not splicer.home))
        if upstream_path.endswith(version) or (has_version_in_base_url and _VERSION_SEGMENT.search(upstream_path)):
            return upstream + path.removeprefix(version)
        return upstream + path

    def _split_vendor_prefix(self, path: str) -> tuple[Vendor | None, str]:
        match = _VENDOR_PREFIX.match(path)
        if match is None:
            return None, path
        if match[1] not in self.vendors:
            raise ProxyError(404, f"in /harness-vendor/VENDOR, VENDOR must be one of {', '.join(self.vendors)}.")
        return self.vendors[match[1]], path[match.end() :] or "/"

    def _find_api(
        self, vendors: Iterable[Vendor], path: str, headers: Mapping[str, str]
    ) -> tuple[Vendor, Splicer] | tuple[None, None]:
        """Match on `headers` before `path`, so that an API key is never sent to a different vendor."""
        apis = [(vendor, splicer) for vendor in vendors for splicer in vendor.splicers]
        by_headers = [api for api in apis if not headers.keys().isdisjoint(api[1].own_headers)]
        by_path = [api for api in apis if api[1].serves(path)]
        by_default = [api for api in apis if not api[1].own_headers and api[1].home and "authorization" in headers]
        # A cloud platform's API has no default host. Its clients send the vendor's headers with the cloud's credential.
        by_cloud_path = [api for api in by_path if not api[1].home]
        return next(iter((*by_cloud_path, *by_headers, *by_path, *by_default)), (None, None))


def _resolve_default_url(splicer: Splicer | None, path: str, headers: Mapping[str, str]) -> str:
    """Return the URL of `path` on the host of the vendor of `splicer`."""
    if has_body_signature(headers):
        raise ProxyError(400, SIGNED_REQUEST_MESSAGE)
    if splicer is None or not splicer.home:
        raise ProxyError(404, "no vendor's own host matches the request. Start the proxy with --upstream URL.")
    # Clients disagree on whether the same base URL variable includes "/v1".
    if not _VERSION_SEGMENT.search(path) and splicer.serves(f"/v1{path}"):
        return f"{splicer.home}/v1{path}"
    return splicer.home + path
