"""Reconstructs the request that a vendor received from a log in the Chat Completions format."""

from dataclasses import replace

from harness.audit.logs.http_formats import DEFAULT_PATHS
from harness.model.errors import PluginError
from harness.providers.chat_converter import ChatConverter
from harness.providers.logged_request import LoggedRequest
from harness.providers.plugin_registry import load_installed_plugins


def find_native_api(provider: str, model: str, default: str) -> str:
    """Return the API that a gateway or an instrumented SDK uses for `model` at `provider`, or else `default`."""
    for api, converter in _get_converters().items():
        if converter.is_native_api(provider, model):
            return api
    return default


def convert_request(request: LoggedRequest, api: str, provider: str) -> LoggedRequest:
    """Return `request` in the format of `api`, with only the fields that determine its size and its caching."""
    converter = _get_converters().get(api)
    if converter is None:
        raise PluginError(f"No installed adapter supports the API {api!r}. Reinstall tool-routing-harness.")
    default_path = DEFAULT_PATHS[api].format(model=request.model)
    return replace(
        request,
        api=api,
        body=request.body if api == request.api else converter.convert_body(request.body, request.receipt),
        path=converter.resolve_path(default_path, stream=bool(request.body.get("stream"))),
        is_optimizable=converter.is_optimizable(provider),
        is_rebuilt=True,
    )


def _get_converters() -> dict[str, ChatConverter]:
    """Return the installed converters by API name, for the APIs that the audit can replay."""
    adapters = load_installed_plugins().providers.values()
    converters = (converter for adapter in adapters for converter in adapter.chat_converters)
    return {converter.api: converter for converter in converters if converter.api in DEFAULT_PATHS}
