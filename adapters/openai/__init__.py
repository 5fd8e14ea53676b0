"""The adapter for GPT, on OpenAI's Responses API."""

from collections.abc import Mapping
from typing import Any

from typing_extensions import override

from harness.plugin import Adapter, Codec, LogFormat, Transport, hookimpl

from . import transport
from .chat_converter import ResponsesChatConverter
from .codec import OpenAICodec
from .splicer import ResponsesSplicer


class OpenAIAdapter(Adapter):
    """The `openai` provider."""

    name = "openai"
    platforms = ("direct", "azure", "gateway")
    hosts = ("web_search", "mcp", "raw")
    reserved = ("input", "instructions", "store", "previous_response_id", "conversation", "background")
    key_variables = transport.VENDOR.key_variables
    default_base_url = transport.VENDOR.default_base_url
    url_variables = (transport.VENDOR.url_variable, "OPENAI_API_BASE")
    splicers = (ResponsesSplicer(),)
    chat_converters = (ResponsesChatConverter(),)

    @override
    def make_codec(self, quirks: Mapping[str, Any]) -> Codec:
        return OpenAICodec(self.model, quirks)

    @override
    def make_transport(self) -> Transport:
        return transport.make_transport(self.connection)


@hookimpl
def harness_providers() -> list[type[Adapter]]:
    """Register `OpenAIAdapter`."""
    return [OpenAIAdapter]


@hookimpl
def harness_log_formats() -> list[LogFormat]:
    """Register `CodexFormat`."""
    from .codex_log import CodexFormat

    return [CodexFormat()]
