"""Rewrites a client's environment variables, so that its requests reach the same URLs through the proxy."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from harness.dropin.proxy.routing import Vendor, list_vendors, validate_upstream_url
from harness.model.errors import ConfigError

_HTTP_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_DOTENV_FILE_NAMES = (".env", ".env.local")
_DOTENV_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*["']?([^\s"'#]+)""", re.MULTILINE)


class ClientEnvironment:
    """A client's environment. `vendor_upstreams` includes the base URLs that it already sets."""

    def __init__(self, variables: Mapping[str, str], upstream: str | None, vendor_upstreams: Mapping[str, str]) -> None:
        """Read the base URLs in `variables`. The explicit `upstream` and `vendor_upstreams` take precedence."""
        self._variables = variables
        self._vendors = [vendor for vendor in list_vendors() if vendor.url_variables]
        self._base_urls: dict[str, SplitResult] = {}
        self._upstream = upstream
        self.vendor_upstreams = dict(vendor_upstreams)
        for vendor in self._vendors:
            names = self._list_base_url_variables(vendor)
            if not names or upstream is not None or vendor.name in vendor_upstreams:
                continue
            try:
                url = self._base_urls[vendor.name] = urlsplit(variables[names[0]].strip())
            except ValueError:
                raise ConfigError(f"{names[0]} is not a valid URL. Correct it or unset it.") from None
            # The user info and the query stay in the client's URL, and the client sends them with each request.
            address = url.netloc.rpartition("@")[2]
            self.vendor_upstreams[vendor.name] = validate_upstream_url(f"{url.scheme}://{address}{url.path}", names[0])

    def check_dotenv_files(self, directory: Path) -> None:
        """Raise `ConfigError` if a dotenv file in or above `directory` sets a base URL that the proxy does not know.

        The proxy's variable would take precedence over the file, and a gateway's key would be sent to the vendor. The
        file's URL is not used as the upstream, because the command might never have loaded that file.
        """
        if self._upstream is not None:
            return
        vendors = [vendor for vendor in self._vendors if vendor.name not in self.vendor_upstreams]
        for path, name, value in _iter_dotenv_assignments(directory):
            for vendor in vendors:
                if name in vendor.url_variables and value.rstrip("/") != vendor.default_base_url.rstrip("/"):
                    raise ConfigError(
                        f"{path} sets {name}, which `harness run` would override, so that the key for that URL would "
                        f"be sent to the vendor. Export {name}, or pass --upstream {vendor.name}=URL."
                    )

    def build_variables(self, proxy_url: str) -> dict[str, str]:
        """Return the environment with each vendor's base URL pointing at `proxy_url`."""
        variables, proxy = dict(self._variables), urlsplit(proxy_url)
        for vendor in self._vendors:
            # The path is preserved, because some clients inspect it to decide whether to append an API version.
            url = self._base_urls.get(vendor.name) or urlsplit(vendor.default_base_url)
            user_info, separator, _ = url.netloc.rpartition("@")
            url = url._replace(
                scheme=proxy.scheme, netloc=user_info + separator + proxy.netloc, path=vendor.path_prefix + url.path
            )
            names = {vendor.url_variables[0], *self._list_base_url_variables(vendor)}
            variables |= dict.fromkeys(names, url.geturl())
        if any(name.lower() in _HTTP_PROXY_VARIABLES for name in variables):
            for name, fallback_name in (("no_proxy", "NO_PROXY"), ("NO_PROXY", "no_proxy")):
                hosts = self._variables.get(name) or self._variables.get(fallback_name)
                variables[name] = hosts if hosts == "*" else ",".join(filter(None, (hosts, proxy.hostname)))
        return variables

    def _list_base_url_variables(self, vendor: Vendor) -> list[str]:
        """Return the first of the variables of `vendor` that is set, and the others that have the same value."""
        names = [name for name in vendor.url_variables if self._variables.get(name, "").strip()]
        return [name for name in names if self._variables[name] == self._variables[names[0]]]


def _iter_dotenv_assignments(directory: Path) -> Iterator[tuple[Path, str, str]]:
    """Yield the file, variable name and value of each assignment in the dotenv files in and above `directory`."""
    for path in (parent / name for parent in (directory, *directory.parents) for name in _DOTENV_FILE_NAMES):
        with contextlib.suppress(OSError):  # The command could not read the file either.
            if path.is_file():
                for name, value in _DOTENV_ASSIGNMENT.findall(path.read_text("utf-8-sig", errors="replace")):
                    yield path, name, value
