"""The UI message stream of the Vercel AI SDK, version 7.

The SDK shows all the replies to a prompt as one message, with a step for each reply.
"""

import contextlib
from collections.abc import AsyncGenerator, Sequence
from itertools import dropwhile, takewhile
from typing import Any

import msgspec

from harness.model.content import JSON, Document, Part
from harness.model.errors import ConfigError
from harness.model.messages import Call, Message
from harness.runtime.loop.results import RunResult
from harness.runtime.session.session import AsyncSession
from harness.ui.ai_sdk_request import RESULT_STATES, ChatRequest, MessagePart, convert_request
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

_FINISH_REASONS = {"end": "stop", "length": "length", "cancelled": "interrupted"}


def stream_ai_sdk(session: AsyncSession, body: RequestBody) -> AsyncGenerator[str, None]:
    """Apply a `useChat` request to `session`, and stream the run. This call can block to read and write the journal.

    Args:
        session: The conversation of the authenticated user. The request's `id` does not select it.
        body: What `DefaultChatTransport` posts, as JSON text or parsed. It can have `tools`: an object with the
            `description` and the `parameters` of each browser tool, by name.

    Returns:
        An async iterator of server-sent event text. Closing it cancels the run. A failed run ends with `error`.

    Raises:
        ConfigError: The request is invalid. Nothing has changed, and the message can be sent to the browser.
        LimitError: The request exceeds a limit. The same applies.
        StateError: The session is running or closed.
        JournalError: A change could not be saved.
    """
    try:
        chat = msgspec.convert(parse_body(body), ChatRequest)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise ConfigError(f"The AI SDK request is invalid: {str(error)!a:.1000}.") from None
    return stream_request(_AiSdkWriter(session, chat), convert_request(chat), trailer="data: [DONE]\n\n")


def export_ai_sdk(conversation: ConversationView) -> list[JSON]:
    """Convert a conversation to the AI SDK's messages, for a page that reloads.

    Args:
        conversation: A session, or the result of `read_conversation`.

    Returns:
        The `UIMessage`s. A tool part in the state "input-available" without `providerExecuted` awaits the browser.
    """
    approval_calls, client_calls = list_approval_calls(conversation), list_client_calls(conversation)
    exported: list[JSON] = []
    tool_parts: dict[str, JSON] = {}
    for message in list_visible_messages(conversation, approval_calls + client_calls):
        if message.role == "user":
            exported.append({"id": message.id, "role": "user", "parts": list(map(_export_part, message.content))})
        elif message.role == "tool":
            tool_parts[message.calls[0].id] |= _export_result(message)
        else:
            if not exported or exported[-1]["role"] != "assistant":
                exported.append({"id": message.id, "role": "assistant", "parts": []})
            parts = exported[-1]["parts"]
            parts.append({"type": "step-start"})
            if message.text:
                parts.append({**_export_part(message.text), "state": "done", **_build_reply_metadata(message.id)})
            tool_parts |= {call.id: _export_call(call) for call in message.calls}
            parts += [tool_parts[call.id] for call in message.calls]
    for call in approval_calls:
        tool_parts[call.id] |= {"state": "approval-requested", "approval": {"id": call.id}}
    for call in client_calls:
        tool_parts[call.id]["providerExecuted"] = False
    if approval_calls:  # The client sends no decision while another call of the step is open.
        parts[:] = [part for part in parts if part.get("state") != "input-available" or not part["providerExecuted"]]
    return exported


# History


def _export_part(part: Part) -> JSON:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    url = f"data:{part.media_type};base64,{encode_attachment(part)}"
    name = {"filename": part.name} if isinstance(part, Document) and part.name else {}
    return {"type": "file", "mediaType": part.media_type, "url": url, **name}


def _export_call(call: Call) -> JSON:
    fields = {"toolCallId": call.id, "input": call.arguments, "providerExecuted": True}
    return {"type": f"tool-{call.name}", "state": "input-available", **fields}


def _export_result(result: Message) -> JSON:
    """Return a tool part's state and output. A result that is a JSON object or array is parsed."""
    text = get_result_text(result)
    if result.status != "ok":
        return {"state": "output-error", "errorText": text}
    if text.startswith(("{", "[")):
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            return {"state": "output-available", "output": msgspec.json.decode(text)}
    return {"state": "output-available", "output": text}


def _build_reply_metadata(reply_id: str | None) -> JSON:
    """Return the part fields that carry `reply_id`, since a step has no id. The client repeats them in each request."""
    return {"providerMetadata": {"harness": {"messageId": reply_id}}}


def _find_reply_index(parts: Sequence[MessagePart], messages: Sequence[Message]) -> int | None:
    """Return the index in `messages` of the latest reply of which one of `parts` is the text or a call."""
    call_ids = {part.tool_call_id.partition("/")[0] for part in parts}  # A sub-agent's call has the id "outer/inner".
    reply_ids = {str(part.provider_metadata.get("harness", {}).get("messageId")) for part in parts}
    for index, message in reversed(list(enumerate(messages))):
        has_call = any(call.id in call_ids for call in message.calls)
        if message.role == "assistant" and (message.id in reply_ids or has_call):
            return index
    return None


# Events


class _AiSdkWriter(RunWriter):
    """Encodes a run for the AI SDK. Only a browser's call lacks `providerExecuted`, and so reaches `onToolCall`."""

    def __init__(self, session: AsyncSession, chat: ChatRequest) -> None:
        super().__init__(session)
        self._chat = chat
        self._has_open_step = False
        self._is_step_reset = False

    def write_start(self, prompt: Message | None) -> ProtocolEvents:
        yield {"type": "start"}
        target = self._chat.find_target()
        if prompt or target is None:
            return
        messages, parts = self.session.messages, target.parts
        if target.role == "assistant":
            last_step = target.list_last_step()
            is_incomplete = any(part.state in ("streaming", "input-streaming") for part in last_step)
            if is_incomplete or (last_step and _find_reply_index(last_step, messages) is None):
                yield from self.encode_discard([], has_reasoning=False)
                parts = parts[: -len(last_step)]
            else:
                yield from self._continue_step(last_step)
        last_index = _find_reply_index(parts, messages) if target.role == "assistant" else None
        if last_index is None:
            prompt_id = self._chat.find_prompt_id(target)
            last_index = next((index for index, item in enumerate(messages) if item.id == prompt_id), len(messages))
        same_turn = takewhile(lambda message: message.role != "user", messages[last_index + 1 :])
        for message in dropwhile(lambda message: message.role == "tool", same_turn):
            yield from self.write_stored_message(message)

    def _continue_step(self, parts: list[MessagePart]) -> ProtocolEvents:
        """Acknowledge the browser's results and denials. Otherwise `sendAutomaticallyWhen` would send them again."""
        pending_ids = {call.id for call in self.session.pending}
        for part in parts:
            call = {"toolCallId": part.tool_call_id}
            if part.state in RESULT_STATES:
                if not part.provider_executed:
                    output = {"errorText": part.error_text} if part.state == "output-error" else {"output": part.output}
                    yield {"type": f"tool-{part.state}", **call, **output, "providerExecuted": True}
            elif part.is_denied and part.tool_call_id not in pending_ids:
                yield {"type": "tool-output-denied", **call}
            elif part.tool_call_id:
                self.open_calls[part.tool_call_id] = "server" if part.provider_executed else "client"
        yield from self.write_stored_results()

    def write_end(self, result: RunResult[Any] | None) -> ProtocolEvents:
        pending_ids = {call.id for call in self.session.pending}
        if list_approval_calls(self.session) and not self.open_calls.keys() <= pending_ids:
            yield from self._remove_open_calls()
        yield from super().write_end(result)

    def _remove_open_calls(self) -> ProtocolEvents:
        """Resend the step without `open_calls`, since the client sends no decision while another call is open."""
        messages = self.session.messages
        index = max(index for index, message in enumerate(messages) if message.role == "assistant")
        self.reply_id = messages[index].id or ""
        self.open_calls.clear()
        yield {"type": "reset-step"}
        if text := messages[index].text:
            yield from (*self.encode_part_start("text"), self.encode_delta("text", text), *self.encode_part_end("text"))
        for result in takewhile(lambda message: message.role == "tool", messages[index + 1 :]):
            yield from self.encode_call(result.calls[0], is_client=False, is_streamed=False)
            yield self.encode_result(result)

    def encode_reply_start(self) -> ProtocolEvents:
        if not self._is_step_reset:
            yield from self._finish_step()
            yield {"type": "start-step"}
        self._has_open_step, self._is_step_reset = True, False

    def _finish_step(self) -> ProtocolEvents:
        if self._has_open_step:
            yield {"type": "finish-step"}

    def encode_part_start(self, kind: PartKind) -> ProtocolEvents:
        yield {"type": f"{kind}-start", "id": self.reply_id, **_build_reply_metadata(self.reply_id)}

    def encode_delta(self, kind: PartKind, text: str) -> JSON:
        return {"type": f"{kind}-delta", "id": self.reply_id, "delta": text}

    def encode_part_end(self, kind: PartKind) -> ProtocolEvents:
        yield {"type": f"{kind}-end", "id": self.reply_id}

    def encode_call_start(self, call_id: str, name: str) -> JSON:
        return {"type": "tool-input-start", "toolCallId": call_id, "toolName": name, "providerExecuted": True}

    def encode_arguments(self, call_id: str, text: str) -> JSON:
        return {"type": "tool-input-delta", "toolCallId": call_id, "inputTextDelta": text}

    def encode_call(self, call: Call, *, is_client: bool, is_streamed: bool) -> ProtocolEvents:
        fields = {"toolCallId": call.id, "toolName": call.name, "input": call.arguments}
        yield {"type": "tool-input-available", **fields, "providerExecuted": not is_client}

    def encode_result(self, result: Message) -> JSON:
        fields = _export_result(result)
        return {
            "type": f"tool-{fields.pop('state')}",
            "toolCallId": result.calls[0].id,
            **fields,
            "providerExecuted": True,
        }

    def encode_discard(self, streamed_call_ids: list[str], *, has_reasoning: bool) -> ProtocolEvents:
        self._is_step_reset = True
        yield {"type": "reset-step"}

    def encode_end(self, stop: str, approval_calls: list[Call], client_calls: list[Call]) -> ProtocolEvents:
        for call in approval_calls:
            if call.id not in self.open_calls:
                yield from self.encode_call(call, is_client=False, is_streamed=False)
            yield {"type": "tool-approval-request", "approvalId": call.id, "toolCallId": call.id}
        yield from self._finish_step()
        reason = "tool-calls" if approval_calls or client_calls else _FINISH_REASONS.get(stop, "other")
        yield {"type": "finish", "finishReason": reason}

    def encode_error(self, code: str, message: str) -> ProtocolEvents:
        yield {"type": "error", "errorText": message}
