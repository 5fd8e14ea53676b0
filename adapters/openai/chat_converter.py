"""Converts a request that was logged in the Chat Completions format to a Responses API request."""

from typing_extensions import override

from harness.plugin import JSON, ChatConverter, Receipt

from ..common.chat_format import get_text, iter_calls, select_fields


class ResponsesChatConverter(ChatConverter):
    """Reconstructs Responses API requests."""

    api = "openai"

    @override
    def convert_body(self, chat_body: JSON, receipt: Receipt) -> JSON:
        items: list[JSON] = []
        for message in chat_body["messages"]:
            if message["role"] == "tool":
                call_id = message["tool_call_id"]
                items.append({"type": "function_call_output", "call_id": call_id, "output": get_text(message)})
            elif message.get("content"):
                items.append({"role": message["role"], "content": get_text(message)})
            for call_id, name, arguments in iter_calls(message):
                items.append({"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments})
        tools = [{"type": tool["type"], **tool.get("function", tool)} for tool in chat_body.get("tools") or ()]
        return {**select_fields(chat_body, "model", "stream"), "store": False, "tools": tools, "input": items}
