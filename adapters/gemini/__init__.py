"""The adapter for Gemini, on Google's Interactions API."""

from collections.abc import Mapping
from typing import Any

from typing_extensions import override

from harness.plugin import Adapter, Codec, LogFormat, Transport, hookimpl

from . import transport
from .chat_converter import GenerateContentChatConverter
from .codec import GeminiCodec
from .generate_content import GenerateContentSplicer
from .splicer import InteractionsSplicer


class GeminiAdapter(Adapter):
    """The `gemini` provider."""

    name, telemetry_name = "gemini", "gcp.gemini"
    platforms = ("direct", "vertex", "gateway")
    hosts = ("web_search", "mcp", "raw")
    reserved = (
        "input",
        "system_instruction",
        "store",
        "previous_interaction_id",
        "background",
        "cached_content",
        "automatic_continuation",
    )
    key_variables = transport.VENDOR.key_variables
    default_base_url = transport.VENDOR.default_base_url
    url_variables = (transport.VENDOR.url_variable,)
    splicers = (InteractionsSplicer(), GenerateContentSplicer())
    chat_converters = (GenerateContentChatConverter(),)

    @override
    def make_codec(self, quirks: Mapping[str, Any]) -> Codec:
        return GeminiCodec(self.model, quirks)

    @override
    def make_transport(self) -> Transport:
        return transport.make_transport(self.connection)


@hookimpl
def harness_providers() -> list[type[Adapter]]:
    """Register `GeminiAdapter`."""
    return [GeminiAdapter]


@hookimpl
def harness_log_formats() -> list[LogFormat]:
    """Register `GeminiCliFormat`."""
    from .cli_log import GeminiCliFormat

    return [GeminiCliFormat()]
