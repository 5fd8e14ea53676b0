"""The AG-UI protocol, version 1.0."""

import json
from collections.abc import AsyncGenerator, Sequence

from ag_ui import core
from pydantic import BaseModel, ValidationError

from harness.model.content import JSON, Image, Part
from harness.model.errors import ConfigError
from harness.model.files import format_validation_error
from harness.model.messages import Call, Message
from harness.runtime.session.session import AsyncSession
from harness.ui.ag_ui_request import APPROVAL_SCHEMA, convert_input, validate_input
from harness.ui.history import (
    ConversationView,
    encode_attachment,
    get_result_text,
    list_approval_calls,
    list_client_calls,
    list_visible_messages,
)
from harness.ui.request import (
    RequestBody,
    parse_body,
)
from harness.ui.run import stream_request
from harness.ui.writer import PartKind, ProtocolEvents, RunWriter

_DELTA_TYPES = {"text": "TEXT_MESSAGE_CONTENT", "reasoning": "REASONING_MESSAGE_CONTENT"}


def stream_ag_ui(session: AsyncSession, body: RequestBody) -> AsyncGenerator[str, None]:
    """Apply an AG-UI request to `session`, and stream the run. This call can block to read and write the journal.

    Args:
        session: The conversation of the authenticated user. The request's `threadId` does not select it.
        body: The `RunAgentInput`, as JSON text or parsed.

    Returns:
        An async iterator of server-sent event text. Closing it cancels the run. A failed run ends with `RUN_ERROR`.

    Raises:
        ConfigError: The request is invalid. Nothing has changed, and the message can be sent to the browser.
        LimitError: The request exceeds a limit. The same applies.
        StateError: The session is running or closed.
        JournalError: A change could not be saved.
    """
    fields = parse_body(body)
    messages = fields.get("messages")
    if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
        raise ConfigError("`messages` in the request body must be an array of objects.")
    try:
        run_input = validate_input(fields, messages)
        request = convert_input(run_input)
    except ValidationError as error:
        raise ConfigError(f"The AG-UI request is invalid: {format_validation_error(error)!a:.1000}.") from None
    return stream_request(_AgUiWriter(session, run_input, messages), request)


def export_ag_ui(conversation: ConversationView) -> JSON:
    """Convert a conversation to the state of an AG-UI client, for a page that reloads.

    Args:
        conversation: A session, or the result of `read_conversation`.

    Returns:
        JSON with the `messages`, the `interrupts` that await approval, and the `pendingToolCallIds` to run.
    """
    return {
        "messages": _export_messages(conversation),
        "interrupts": [_dump_model(_build_interrupt(call)) for call in list_approval_calls(conversation)],
        "pendingToolCallIds": [call.id for call in list_client_calls(conversation)],
    }


# History


def _dump_model(model: BaseModel) -> JSON:
    return model.model_dump(by_alias=True)


def _export_messages(conversation: ConversationView) -> list[JSON]:
    server_calls = [call for call in list_approval_calls(conversation) if call.name not in conversation.client_tools]
    messages = list_visible_messages(conversation, server_calls + list_client_calls(conversation))
    return [_export_message(message) for message in messages]


def _export_message(message: Message) -> JSON:
    """Convert `message` to an AG-UI message. Each request exports the whole history, so this avoids slow models."""
    exported: JSON = {"id": message.id, "role": message.role, "content": message.text}
    if message.role == "tool":
        exported |= {"toolCallId": message.calls[0].id, "content": get_result_text(message)}
        if message.status != "ok":
            exported["error"] = exported["content"]
    elif message.calls:
        exported["toolCalls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
            }
            for call in message.calls
        ]
    elif message.role == "user" and not all(isinstance(part, str) for part in message.content):
        exported["content"] = [_export_part(part) for part in message.content]
    return exported


def _export_part(part: Part) -> JSON:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    is_image = isinstance(part, Image)
    source = {"type": "data", "value": encode_attachment(part), "mimeType": part.media_type}
    return {"type": "image" if is_image else "document", "source": source}


def _build_interrupt(call: Call) -> core.Interrupt:
    return core.Interrupt(
        id=call.id,
        reason="tool_call",
        message=f"Approve the call to {call.name}?",
        tool_call_id=call.id,
        response_schema=APPROVAL_SCHEMA,
        metadata={"name": call.name, "arguments": call.arguments},
    )


def _list_message_keys(messages: Sequence[JSON]) -> list[object]:
    """Return values that differ if the messages do. The browser chooses its own ids for the results that it adds."""
    keys: list[object] = []
    for message in messages:
        if message.get("role") == "tool":
            keys.append(message.get("toolCallId"))
        elif message.get("role") in ("user", "assistant"):
            calls = message.get("toolCalls")
            keys.append((message.get("id"), message.get("content") or "", len(calls) if isinstance(calls, list) else 0))
    return keys


# Events


class _AgUiWriter(RunWriter):
    """Encodes a run in AG-UI. It sends a `MESSAGES_SNAPSHOT` whenever the client's messages differ from the history."""

    def __init__(self, session: AsyncSession, run_input: core.RunAgentInput, client_messages: list[JSON]) -> None:
        super().__init__(session)
        self._thread_id, self._run_id = run_input.thread_id, run_input.run_id
        self._client_messages = client_messages

    def write_start(self, prompt: Message | None) -> ProtocolEvents:
        yield _dump_model(core.RunStartedEvent(thread_id=self._thread_id, run_id=self._run_id))
        messages = _export_messages(self.session) + ([_export_message(prompt)] if prompt else [])
        for message in messages:
            if message["role"] == "assistant":
                self.reply_id = message["id"]
                self.open_calls = {
                    call["id"]: "client" if call["function"]["name"] in self.session.client_tools else "server"
                    for call in message.get("toolCalls", ())
                }
            elif message["role"] == "tool":
                self.open_calls.pop(message["toolCallId"], None)
        keys, client_keys = _list_message_keys(messages), _list_message_keys(self._client_messages)
        if keys != client_keys:
            # A client appends the messages that it lacks, so first truncate its list at the first difference.
            for index, (key, client_key) in enumerate(zip(keys, client_keys, strict=False)):
                if key != client_key:
                    yield _build_snapshot(messages[:index])
                    break
            yield _build_snapshot(messages)

    def encode_reply_start(self) -> ProtocolEvents:
        yield from ()

    def encode_part_start(self, kind: PartKind) -> ProtocolEvents:
        message_id = self._get_part_id(kind)
        if kind == "text":
            yield _dump_model(core.TextMessageStartEvent(message_id=message_id, role="assistant"))
        else:
            yield _dump_model(core.ReasoningStartEvent(message_id=message_id))
            yield _dump_model(core.ReasoningMessageStartEvent(message_id=message_id))

    def encode_delta(self, kind: PartKind, text: str) -> JSON:
        return {"type": _DELTA_TYPES[kind], "messageId": self._get_part_id(kind), "delta": text}

    def encode_part_end(self, kind: PartKind) -> ProtocolEvents:
        message_id = self._get_part_id(kind)
        if kind == "text":
            yield _dump_model(core.TextMessageEndEvent(message_id=message_id))
        else:
            yield _dump_model(core.ReasoningMessageEndEvent(message_id=message_id))
            yield _dump_model(core.ReasoningEndEvent(message_id=message_id))

    def _get_part_id(self, kind: PartKind) -> str:
        return self.reply_id if kind == "text" else f"{self.reply_id}-reasoning"

    def encode_call_start(self, call_id: str, name: str) -> JSON:
        event = core.ToolCallStartEvent(tool_call_id=call_id, tool_call_name=name, parent_message_id=self.reply_id)
        return _dump_model(event)

    def encode_arguments(self, call_id: str, text: str) -> JSON:
        return {"type": "TOOL_CALL_ARGS", "toolCallId": call_id, "delta": text}

    def encode_call(self, call: Call, *, is_client: bool, is_streamed: bool) -> ProtocolEvents:
        if not is_streamed:
            yield self.encode_call_start(call.id, call.name)
            yield self.encode_arguments(call.id, json.dumps(call.arguments))
        yield _dump_model(core.ToolCallEndEvent(tool_call_id=call.id))

    def encode_result(self, result: Message) -> JSON:
        call_id = result.calls[0].id
        event = core.ToolCallResultEvent(
            message_id=result.id or f"{call_id}-result", tool_call_id=call_id, content=get_result_text(result)
        )
        return _dump_model(event)

    def encode_discard(self, streamed_call_ids: list[str], *, has_reasoning: bool) -> ProtocolEvents:
        for call_id in streamed_call_ids:
            yield _dump_model(core.ToolCallEndEvent(tool_call_id=call_id))
        messages = [message for message in _export_messages(self.session) if message["id"] != self.reply_id]
        if has_reasoning:  # A client keeps its reasoning messages unless the snapshot has one.
            messages.append({"id": self._get_part_id("reasoning"), "role": "reasoning", "content": ""})
        yield _build_snapshot(messages)

    def encode_end(self, stop: str, approval_calls: list[Call], client_calls: list[Call]) -> ProtocolEvents:
        outcome: core.RunFinishedOutcome
        if approval_calls:
            outcome = core.RunFinishedInterruptOutcome(interrupts=[_build_interrupt(call) for call in approval_calls])
        elif stop == "cancelled":
            outcome = core.RunFinishedCancelledOutcome()
        else:
            outcome = core.RunFinishedSuccessOutcome(pending_tool_call_ids=[call.id for call in client_calls] or None)
        yield _dump_model(core.RunFinishedEvent(thread_id=self._thread_id, run_id=self._run_id, outcome=outcome))

    def encode_error(self, code: str, message: str) -> ProtocolEvents:
        yield _dump_model(core.RunErrorEvent(message=message, code=code))


def _build_snapshot(messages: list[JSON]) -> JSON:
    return {"type": "MESSAGES_SNAPSHOT", "messages": messages}
