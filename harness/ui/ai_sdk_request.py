"""Parses a request from the AI SDK's `DefaultChatTransport`."""

import json
from typing import Any

import msgspec

from harness.model.content import JSON, Part
from harness.model.errors import ConfigError
from harness.ui.request import (
    ApprovalDecision,
    ClientResult,
    RunRequest,
    build_prompt,
    build_tools,
    check_json_size,
    decode_attachment,
)

RESULT_STATES = ("output-available", "output-error")


class _Approval(msgspec.Struct):
    approved: bool | None = None
    reason: str = ""


class MessagePart(msgspec.Struct, rename="camel"):
    """The fields that are read from a part of any type."""

    type: str
    state: str = ""
    text: str = ""
    url: str = ""
    filename: str = ""
    tool_call_id: str = ""
    output: Any = None
    error_text: str = ""
    approval: _Approval | None = None
    provider_executed: bool = False
    provider_metadata: dict[str, dict[str, Any]] = {}

    @property
    def is_denied(self) -> bool:
        """Whether the user has denied this call."""
        return self.approval is not None and self.approval.approved is False


class _ChatMessage(msgspec.Struct):
    id: str
    role: str
    parts: list[MessagePart]

    def list_last_step(self) -> list[MessagePart]:
        start = max((index + 1 for index, part in enumerate(self.parts) if part.type == "step-start"), default=0)
        return self.parts[start:]


class _ToolDefinition(msgspec.Struct):
    parameters: JSON
    description: str = ""


class ChatRequest(msgspec.Struct, rename="camel"):
    """The fields that are read from the body."""

    messages: list[_ChatMessage]
    trigger: str = "submit-message"
    message_id: str | None = None
    tools: dict[str, _ToolDefinition] = {}

    def find_target(self) -> _ChatMessage | None:
        """Return the message that the client continues or replaces, which is the last one by default."""
        named = (message for message in self.messages if message.id == self.message_id)
        return next(named, self.messages[-1] if self.messages else None)

    def find_prompt_id(self, target: _ChatMessage) -> str | None:
        """Return the id of `target`, or else of the user message that it answers."""
        messages = self.messages[: self.messages.index(target) + 1]
        return next((message.id for message in reversed(messages) if message.role == "user"), None)


def convert_request(chat: ChatRequest) -> RunRequest:
    """Convert `chat` to the protocol-neutral form."""
    prompt, target = None, chat.find_target()
    if target and target.role == "user":
        check_json_size(target.parts, "the prompt")
        prompt = build_prompt(
            target.id, [_convert_part(part) for part in target.parts if part.type in ("text", "file")]
        )
    if not target or target.role != "assistant":
        target = next((message for message in reversed(chat.messages) if message.role == "assistant"), None)
    parts = [part for part in target.list_last_step() if part.tool_call_id] if target else []
    results = [_convert_result(part) for part in parts if part.state in RESULT_STATES]
    decisions = [
        ApprovalDecision(part.tool_call_id, part.approval.approved is True, part.approval.reason)
        for part in parts
        if part.state == "approval-responded" and part.approval
    ]
    tools = build_tools([(name, tool.description, tool.parameters) for name, tool in chat.tools.items()])
    return RunRequest(prompt, tools, results, decisions)


def _convert_part(part: MessagePart) -> Part:
    if part.type == "text":
        return part.text
    header, separator, data = part.url.partition(";base64,")
    if not (separator and header.startswith("data:")):
        raise ConfigError("The url of a file part must be a base64 data URL.")
    return decode_attachment(data, header.removeprefix("data:"), part.filename)


def _convert_result(part: MessagePart) -> ClientResult:
    if part.state == "output-error":
        return ClientResult(part.tool_call_id, (part.error_text,), is_error=True)
    if part.provider_executed:  # The server has this output already, and it can exceed the limits.
        return ClientResult(part.tool_call_id, (), is_error=False)
    check_json_size(part.output, "a tool's output")
    text = part.output if isinstance(part.output, str) else json.dumps(part.output, ensure_ascii=False)
    return ClientResult(part.tool_call_id, (text,), is_error=False)
