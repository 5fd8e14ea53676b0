"""Converts a request that was logged in the Chat Completions format to a generateContent request."""

from typing_extensions import override

from harness.plugin import JSON, ChatConverter, Receipt

from ..common.chat_format import append_turn, decode_json, get_text, is_leading_system_message, iter_calls

# Substrings of provider names, as LiteLLM and OpenTelemetry spell them.
_PROVIDERS = ("gemini", "vertex", "gcp", "google")


class GenerateContentChatConverter(ChatConverter):
    """Reconstructs generateContent requests."""

    api = "gemini-generate"

    @override
    def is_native_api(self, provider: str, model: str) -> bool:
        return "gemini" in model.lower() and any(name in provider for name in _PROVIDERS)

    @override
    def resolve_path(self, default_path: str, *, stream: bool) -> str:
        return default_path.replace(":generateContent", ":streamGenerateContent") if stream else default_path

    @override
    def convert_body(self, chat_body: JSON, receipt: Receipt) -> JSON:
        system: list[JSON] = []
        turns: list[JSON] = []
        names_by_call_id: dict[str, str] = {}
        for message in chat_body["messages"]:
            parts: list[JSON] = [{"text": get_text(message)}] if message.get("content") else []
            for call_id, name, arguments in iter_calls(message):
                names_by_call_id[call_id] = name
                parts.append({"functionCall": {"id": call_id, "name": name, "args": decode_json(arguments) or {}}})
            if message["role"] == "tool":
                call_id = message["tool_call_id"]
                response = _convert_result(get_text(message))
                result = {"id": call_id, "name": names_by_call_id.get(call_id, ""), "response": response}
                parts = [{"functionResponse": result}]
            if is_leading_system_message(message, turns):
                system += parts
            else:
                append_turn(turns, "model" if message["role"] == "assistant" else "user", "parts", parts)
        functions = [tool["function"] for tool in chat_body.get("tools") or () if "function" in tool]
        tools = [{"functionDeclarations": functions}] if functions else []
        return {"systemInstruction": {"parts": system}, "tools": tools, "contents": turns}


def _convert_result(text: str) -> JSON:
    response = decode_json(text)
    return response if isinstance(response, dict) else {"output": text}
