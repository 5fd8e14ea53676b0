"""The adapter for the Chat Completions API, as served by OpenAI, llama.cpp, vLLM, Ollama and OpenRouter."""

from collections.abc import Mapping
from typing import Any

from typing_extensions import override

from harness.plugin import Adapter, Capabilities, Codec, Transport, hookimpl

from . import llama_cpp, ollama, transport
from .chat_converter import IdentityChatConverter
from .codec import OpenAIChatCodec
from .splicer import ChatSplicer


class OpenAIChatAdapter(Adapter):
    """The `openai-chat` provider."""

    name, telemetry_name = "openai-chat", "openai"
    platforms = ("direct", "azure", "openrouter", "gateway")
    reserved = ("messages", "n", "store")
    key_variables = transport.VENDOR.key_variables
    default_base_url = transport.VENDOR.default_base_url
    url_variables = (transport.VENDOR.url_variable, "OPENAI_API_BASE")
    splicers = (ChatSplicer(),)
    chat_converters = (IdentityChatConverter(),)

    @override
    def make_codec(self, quirks: Mapping[str, Any]) -> Codec:
        return OpenAIChatCodec(self.model, quirks)

    @override
    def make_transport(self) -> Transport:
        return transport.make_transport(self.connection)

    @override
    def make_preflight(self, caps: Capabilities) -> Transport | None:
        return ollama.make_preflight(self.model, self.connection, caps)

    @override
    def make_detector(self, caps: Capabilities) -> Transport | None:
        return llama_cpp.make_detector(self.model, self.connection, caps)


@hookimpl
def harness_providers() -> list[type[Adapter]]:
    """Register `OpenAIChatAdapter`."""
    return [OpenAIChatAdapter]
