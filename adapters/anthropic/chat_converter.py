"""Converts a request that was logged in the Chat Completions format to a Messages API request."""

from typing_extensions import override

from harness.plugin import JSON, ChatConverter, Receipt

from ..common.chat_format import (
    append_turn,
    decode_json,
    get_parts,
    is_leading_system_message,
    iter_calls,
    select_fields,
)

# Substrings of provider names, as LiteLLM and OpenTelemetry spell them.
_PROVIDERS = ("anthropic", "bedrock", "vertex", "azure_ai")
_PROVIDERS_WITH_OWN_PROTOCOL = ("bedrock", "vertex")


class MessagesChatConverter(ChatConverter):
    """Reconstructs Messages API requests."""

    api = "anthropic"

    @override
    def is_native_api(self, provider: str, model: str) -> bool:
        return "claude" in model.lower() and any(name in provider for name in _PROVIDERS)

    @override
    def is_optimizable(self, provider: str) -> bool:
        return not any(name in provider for name in _PROVIDERS_WITH_OWN_PROTOCOL)

    @override
    def convert_body(self, chat_body: JSON, receipt: Receipt) -> JSON:
        chat_body = chat_body | _infer_breakpoint(chat_body, receipt)
        system: list[JSON] = []
        turns: list[JSON] = []
        for message in chat_body["messages"]:
            blocks = _convert_message(message)
            if is_leading_system_message(message, turns):
                system += blocks
            else:
                append_turn(turns, "assistant" if message["role"] == "assistant" else "user", "content", blocks)
        tools = [_convert_tool(tool) for tool in chat_body.get("tools") or ()]
        settings = select_fields(chat_body, "model", "stream", "max_tokens", "thinking", "cache_control")
        return {"max_tokens": 4096, **settings, "system": system, "tools": tools, "messages": turns}


def _convert_message(message: JSON) -> list[JSON]:
    blocks = [_convert_part(part) for part in get_parts(message)]
    if message["role"] == "tool":
        blocks = [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": blocks or ""}]
    for call_id, name, arguments in iter_calls(message):
        blocks.append({"type": "tool_use", "id": call_id, "name": name, "input": decode_json(arguments) or {}})
    if blocks:
        blocks[-1] = {**blocks[-1], **select_fields(message, "cache_control")}
    return [*(message.get("thinking_blocks") or ()), *blocks]


def _convert_part(part: JSON) -> JSON:
    if part["type"] != "image_url":
        return part
    image = part["image_url"]
    url = str(image["url"] if isinstance(image, dict) else image)
    return {"type": "image", "source": {"type": "url", "url": url}, **select_fields(part, "cache_control")}


def _convert_tool(tool: JSON) -> JSON:
    if "function" not in tool:
        return tool
    function = tool["function"]
    schema = function.get("parameters") or {"type": "object"}
    options = select_fields({**function, **tool}, "cache_control", "defer_loading")
    return {**select_fields(function, "name", "description"), "input_schema": schema, **options}


def _infer_breakpoint(chat_body: JSON, receipt: Receipt) -> JSON:
    """Return a top-level `cache_control` if `receipt` shows caching but `chat_body` has no breakpoint."""
    if not (receipt.usage.cache_read or receipt.usage.cache_write) or _has_breakpoint(chat_body):
        return {}
    return {"cache_control": {"type": "ephemeral", "ttl": "1h" if receipt.long_writes else "5m"}}


def _has_breakpoint(value: object) -> bool:
    if isinstance(value, dict):
        return "cache_control" in value or any(map(_has_breakpoint, value.values()))
    return isinstance(value, list) and any(map(_has_breakpoint, value))
