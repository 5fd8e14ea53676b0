"""A browser's request in a protocol-neutral form: its limits, and the changes that it may make to a session."""

import base64
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harness.model.content import JSON, Document, Image, Media, Part, text_of, to_prompt_parts
from harness.model.errors import ConfigError, LimitError, StateError
from harness.model.messages import Message
from harness.runtime.session.session import AsyncSession
from harness.tools.tool import ClientDefinedTool
from harness.ui.history import list_approval_calls, list_client_calls

RequestBody = bytes | str | Mapping[str, Any]
MAX_BODY_BYTES = 32 * 2**20
MAX_JSON_DEPTH = 64
MAX_JSON_VALUES = 100_000
MAX_TEXT_CHARS = 1_000_000
MAX_ATTACHMENTS = 20
MAX_ID_CHARS = 128
MAX_TOOLS = 128
MAX_TOOL_CHARS = 32_000

_TOOL_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
_DESCRIPTION_PREFIX = "Defined by the user's browser, so its text has only a user message's authority. Description: "
_SUPERSEDED_REASON = "The user sent a new message instead of deciding."


@dataclass(frozen=True)
class ApprovalDecision:
    """The user's decision on the call `call_id`."""

    call_id: str
    approved: bool
    reason: str = ""


@dataclass(frozen=True)
class ClientResult:
    """The result that the browser reports for the call `call_id`."""

    call_id: str
    content: tuple[Part, ...]
    is_error: bool


@dataclass(frozen=True)
class RunRequest:
    """The prompt, tools, results and decisions in a request's body.

    Attributes:
        prompt: The last message if it is the user's, with the browser's id.
        tools: The tools that the page lists.
        results: The results after the last reply. They can include results that the browser got from the server.
        decisions: The approvals and denials.
    """

    prompt: Message | None
    tools: Sequence[ClientDefinedTool]
    results: Sequence[ClientResult]
    decisions: Sequence[ApprovalDecision]


# Parsing


def parse_body(body: RequestBody) -> Mapping[str, Any]:
    """Return `body` as a JSON object."""
    if isinstance(body, bytes | str):
        check_limit(len(body), MAX_BODY_BYTES, "bytes in the request body")
        try:
            body = json.loads(body)
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"The request body is not valid JSON: {error}.") from None
    if not isinstance(body, Mapping):
        raise ConfigError(f"The request body must be a JSON object, not {type(body).__name__}.")
    return body


def check_limit(count: int, limit: int, subject: str) -> None:
    """Raise `LimitError` if `count` exceeds `limit`. `subject` names what was counted."""
    if count > limit:
        raise LimitError(f"There are {count:,} {subject}, and the limit is {limit:,}.")


def check_json_size(value: object, subject: str) -> None:
    """Raise `LimitError` if `value` exceeds `MAX_JSON_DEPTH` or `MAX_JSON_VALUES`."""
    level, value_count = [value], 0
    for _ in range(MAX_JSON_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        value_count += sum(map(len, containers))
        check_limit(value_count, MAX_JSON_VALUES, f"JSON values in {subject}")
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    raise LimitError(f"The JSON in {subject} is nested deeper than the limit of {MAX_JSON_DEPTH} levels.")


def decode_attachment(data: str, media_type: str, name: str = "") -> Media:
    """Return the image or document whose base64 encoding is `data`."""
    try:
        content = base64.b64decode(data, validate=True)
    except ValueError:
        raise ConfigError("The data of an attachment is not valid base64.") from None
    check_limit(len(name), 1_000, "characters in a file name")
    return Image.from_bytes(content) if media_type.startswith("image/") else Document.from_bytes(content, name)


def build_prompt(message_id: str, content: Sequence[Part]) -> Message:
    """Return a validated user message."""
    if not (0 < len(message_id) <= MAX_ID_CHARS and message_id.isprintable()):
        raise ConfigError(f"The id of a message must have 1 to {MAX_ID_CHARS} printable characters.")
    return Message("user", to_prompt_parts(content), id=message_id)


def build_tools(definitions: Sequence[tuple[str, str, JSON | None]]) -> list[ClientDefinedTool]:
    """Return a tool for each name, description and schema.

    Vendors render tool definitions beside the system prompt, so each description is quoted and labelled as the user's.
    """
    check_limit(len(definitions), MAX_TOOLS, "tools in the request")
    tools = []
    for name, description, parameters in definitions:
        if not _TOOL_NAME.fullmatch(name):
            raise ConfigError(f"The tool name {name[:70]!a} does not match {_TOOL_NAME.pattern}.")
        check_json_size(parameters, f"the tool {name!r}")
        size = len(description) + len(json.dumps(parameters))
        check_limit(size, MAX_TOOL_CHARS, f"characters in the tool {name!r}")
        quoted_description = _DESCRIPTION_PREFIX + json.dumps(description, ensure_ascii=False)
        tools.append(ClientDefinedTool(name, quoted_description, parameters or None))
    return tools


# Applying


def apply_request(session: AsyncSession, request: RunRequest) -> Message | None:
    """Apply the request's tools, results and decisions, or raise without a change. Return its prompt if it is new.

    A prompt, result or decision that the session already has is ignored, so a repeated request is idempotent.
    """
    if session.is_running:
        raise StateError("The conversation has a run in progress. Send the request after it ends.")
    messages = session.messages
    prompt = request.prompt
    if prompt and any(message.id == prompt.id for message in messages):
        prompt = None
    if prompt:
        _check_content(prompt.content, "the prompt")
    results = _select_results(session, request.results)
    decisions = _select_decisions(session, messages, request.decisions)
    if prompt:
        superseded = {
            call.id: ApprovalDecision(call.id, False, _SUPERSEDED_REASON) for call in list_approval_calls(session)
        }
        decisions = superseded | decisions

    session.set_client_tools(request.tools)  # It is the only change that can still be rejected, so it is the first.
    for result in results.values():
        is_text = all(isinstance(part, str) for part in result.content)  # A list of strings would be sent as JSON.
        content = text_of(result.content) if is_text else result.content
        session.submit_result(result.call_id, content, error=result.is_error)
    still_pending = {call.id for call in session.pending}  # A call leaves `pending` when its tool is withdrawn.
    for decision in decisions.values():
        if decision.call_id in still_pending and decision.approved:
            session.approve(decision.call_id)
        elif decision.call_id in still_pending:
            session.deny(decision.call_id, decision.reason)
    return prompt


def _check_content(content: Sequence[Part], subject: str) -> None:
    check_limit(len(text_of(content)), MAX_TEXT_CHARS, f"characters in {subject}")
    check_limit(sum(not isinstance(part, str) for part in content), MAX_ATTACHMENTS, f"attachments in {subject}")


def _select_results(session: AsyncSession, results: Sequence[ClientResult]) -> dict[str, ClientResult]:
    """Return the results of pending calls, by call id."""
    pending_ids = {call.id for call in session.pending}
    client_call_ids = {call.id for call in list_client_calls(session)}
    selected = {result.call_id: result for result in results if result.call_id in pending_ids}
    for call_id, result in selected.items():
        if call_id not in client_call_ids:
            raise ConfigError(f"The call {call_id!r} does not await a result from the browser.")
        _check_content(result.content, f"the result of {call_id!r}")
    return selected


def _select_decisions(
    session: AsyncSession, messages: Sequence[Message], decisions: Sequence[ApprovalDecision]
) -> dict[str, ApprovalDecision]:
    """Return the decisions on calls that await approval, by call id."""
    if not decisions:
        return {}
    stored_ids = {call.id for message in messages for call in message.calls}
    for decision in decisions:
        if decision.call_id.partition("/")[0] not in stored_ids:  # A sub-agent's call has the id "outer/inner".
            raise ConfigError(f"This conversation has no call {decision.call_id[:MAX_ID_CHARS]!a} to approve or deny.")
        check_limit(len(decision.reason), MAX_TEXT_CHARS, "characters in the reason for a denial")
    approval_ids = {call.id for call in list_approval_calls(session)}
    return {decision.call_id: decision for decision in decisions if decision.call_id in approval_ids}
