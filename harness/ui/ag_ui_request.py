"""Parses an AG-UI request."""

from collections.abc import Mapping, Sequence
from typing import Any

from ag_ui import core
from pydantic import BaseModel, ConfigDict, StrictBool

from harness.model.content import JSON, Part
from harness.model.errors import ConfigError
from harness.ui.request import (
    MAX_ID_CHARS,
    ApprovalDecision,
    ClientResult,
    RunRequest,
    build_prompt,
    build_tools,
    check_json_size,
    check_limit,
    decode_attachment,
)


class Approval(BaseModel):
    """The payload that resolves an approval interrupt."""

    model_config = ConfigDict(extra="forbid")  # Edited arguments must not be ignored while the call is approved.
    approved: StrictBool
    reason: str = ""


APPROVAL_SCHEMA = Approval.model_json_schema()


def validate_input(fields: Mapping[str, Any], messages: list[JSON]) -> core.RunAgentInput:
    """Validate the ids, tools and `resume` in `fields`, and the prompt and the latest results in `messages`."""
    start = next(
        (index + 1 for index in reversed(range(len(messages))) if messages[index].get("role") == "assistant"), 0
    )
    results = [message for message in messages[start:] if message.get("role") == "tool"]
    prompts = [message for message in messages[start:] if message.get("role") == "user"]
    used_fields = {key: fields[key] for key in ("threadId", "runId", "tools", "resume") if key in fields}
    used_fields["messages"] = results + prompts[-1:]
    check_json_size(used_fields, "the new messages and the tools")
    run_input = core.RunAgentInput.model_validate(used_fields)
    check_limit(max(len(run_input.thread_id), len(run_input.run_id)), MAX_ID_CHARS, "characters in threadId or runId")
    return run_input


def convert_input(run_input: core.RunAgentInput) -> RunRequest:
    """Convert `run_input` to the protocol-neutral form."""
    prompt, results = None, []
    for message in run_input.messages:
        if isinstance(message, core.UserMessage):
            prompt = build_prompt(message.id, _convert_content(message.content))
        elif isinstance(message, core.ToolMessage):
            content = tuple(_convert_content(message.error or message.content))
            results.append(ClientResult(message.tool_call_id, content, is_error=bool(message.error)))
    tools = build_tools([(tool.name, tool.description, tool.parameters) for tool in run_input.tools or ()])
    return RunRequest(prompt, tools, results, [_convert_resume_entry(entry) for entry in run_input.resume or ()])


def _convert_content(content: str | Sequence[core.ContentPart]) -> list[Part]:
    if isinstance(content, str):
        return [content]
    parts: list[Part] = []
    for part in content:
        if isinstance(part, core.TextPart):
            parts.append(part.text)
        elif isinstance(part, core.ImagePart | core.DocumentPart) and isinstance(part.source, core.DataSource):
            parts.append(decode_attachment(part.source.value, part.source.mime_type))
        else:
            raise ConfigError('An attachment must be an image or a document whose source has the type "data".')
    return parts


def _convert_resume_entry(entry: core.ResumeEntry) -> ApprovalDecision:
    if entry.status == "cancelled":
        return ApprovalDecision(entry.interrupt_id, approved=False)
    approval = Approval.model_validate(entry.payload or {})
    return ApprovalDecision(entry.interrupt_id, approval.approved, approval.reason)
