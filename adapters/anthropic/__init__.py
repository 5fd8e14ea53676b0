"""The adapter for Claude, on Anthropic's Messages API."""

from collections.abc import Mapping
from typing import Any

from typing_extensions import override

from harness.plugin import Adapter, Codec, LogFormat, Transport, hookimpl

from . import transport
from .chat_converter import MessagesChatConverter
from .cloud_splicers import BedrockSplicer, VertexSplicer
from .codec import AnthropicCodec
from .splicer import MessagesSplicer


class AnthropicAdapter(Adapter):
    """The `anthropic` provider."""

    name = "anthropic"
    platforms = ("direct", "bedrock", "bedrock-mantle", "vertex", "foundry", "gateway")
    key_variables = transport.VENDOR.key_variables
    default_base_url = transport.VENDOR.default_base_url
    url_variables = (transport.VENDOR.url_variable, "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE")
    hosts = ("web_search", "mcp", "raw")
    reserved = ("messages", "system", "mcp_servers", "cache_control", "thread")
    splicers = (MessagesSplicer(), VertexSplicer(), BedrockSplicer())
    chat_converters = (MessagesChatConverter(),)

    @override
    def make_codec(self, quirks: Mapping[str, Any]) -> Codec:
        return AnthropicCodec(self.model, quirks)

    @override
    def make_transport(self) -> Transport:
        return transport.make_transport(self.connection)


@hookimpl
def harness_providers() -> list[type[Adapter]]:
    """Register `AnthropicAdapter`."""
    return [AnthropicAdapter]


@hookimpl
def harness_log_formats() -> list[LogFormat]:
    """Register `ClaudeCodeFormat`."""
    from .claude_code_log import ClaudeCodeFormat

    return [ClaudeCodeFormat()]
