"""The identity conversion, for a logged request that was also sent in the Chat Completions format."""

from typing_extensions import override

from harness.plugin import JSON, ChatConverter, Receipt


class IdentityChatConverter(ChatConverter):
    """Returns Chat Completions requests unchanged."""

    api = "openai-chat"

    @override
    def is_optimizable(self, provider: str) -> bool:
        return "bedrock" not in provider

    @override
    def convert_body(self, chat_body: JSON, receipt: Receipt) -> JSON:
        return chat_body
