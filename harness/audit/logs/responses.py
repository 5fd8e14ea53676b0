"""Parses a logged response with its API's codec."""

import functools
import json
import re

from harness.audit.ranking.candidate import GENERIC_API
from harness.dropin.endpoints import EndpointResolver
from harness.dropin.response_parser import parse_upstream_response
from harness.model.errors import PluginError
from harness.model.messages import Receipt, Reply
from harness.planning.models.table import ModelTable
from harness.providers.codec import Codec
from harness.providers.plugin_registry import load_installed_plugins
from harness.providers.splicer import Splicer

_INTEGER_TEXT = re.compile(r"\s*([0-9]{1,15})(?:\.0*)?\s*")


def read_response(api: str, model: str, response: object, host: str) -> tuple[Reply | None, Receipt]:
    """Parse `response`, which is JSON or the text of a stream. Anything else gives no reply and an empty receipt."""
    if not response:
        return None, Receipt()
    if isinstance(response, dict):
        response = {key: _parse_counts(value) if key.startswith("usage") else value for key, value in response.items()}
    text = response if isinstance(response, str) else json.dumps(response)
    parsed = parse_upstream_response(_get_codec(api, model, host), text.encode(errors="replace"))
    return parsed.reply if parsed.body else None, parsed.receipt


def _parse_counts(usage: object) -> object:
    """Return `usage` with token counts such as "12" converted to integers, since codecs accept only numbers."""
    if isinstance(usage, dict):
        return {key: _parse_counts(value) for key, value in usage.items()}
    if isinstance(usage, list):
        return [_parse_counts(value) for value in usage]
    if isinstance(usage, str) and (match := _INTEGER_TEXT.fullmatch(usage)):
        return int(match[1])
    return usage


@functools.lru_cache(maxsize=256)
def _get_codec(api: str, model: str, host: str) -> Codec:
    resolver = EndpointResolver(platform=None)
    splicer = get_splicer(resolver, api)
    return resolver.get_endpoint(splicer, format_origin(host) if host else splicer.home, model).codec


@functools.lru_cache(maxsize=256)
def find_model_api(model: str) -> tuple[str, str]:
    """Return the API of the vendor of `model`, and `model` without a gateway's prefix such as "anthropic/"."""
    plugins, name = load_installed_plugins(), model.rpartition("/")[2]
    adapter = plugins.providers.get(ModelTable(plugins.rules).infer_provider(name) or "")
    return (adapter.splicers[0].name, name) if adapter and adapter.splicers else (GENERIC_API, model)


def format_origin(host: str) -> str:
    """Return the HTTPS origin for `host`, with brackets around an IPv6 address."""
    return f"https://[{host}]" if ":" in host else f"https://{host}"


def get_splicer(resolver: EndpointResolver, api: str) -> Splicer:
    """Return the splicer named `api`. Raises `PluginError` if no installed adapter provides it."""
    for splicer in resolver.splicers:
        if splicer.name == api:
            return splicer
    raise PluginError(f"No installed adapter supports the API {api!r}. Reinstall tool-routing-harness.")
