"""Converts a run's events to a protocol's events, and tracks what the browser has on screen."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from harness.model.content import JSON
from harness.model.deltas import ArgumentsDelta
from harness.model.messages import Call, Message, ToolResult
from harness.providers.codec import ReasoningDelta, TextDelta
from harness.runtime.loop.results import MessageFinished, MessageStarted, Retry, RunResult, StreamEvent, SubAgentEvent
from harness.runtime.session.session import AsyncSession
from harness.ui.history import is_server_call, list_approval_calls, list_client_calls

ProtocolEvents = Iterator[JSON]
PartKind = Literal["text", "reasoning"]
CallState = Literal["streaming", "server", "client"]
"""Whether a call's arguments are incomplete on screen, and otherwise who the browser expects to run it."""


@dataclass
class StreamedReply:
    """The parts that the browser has received of a reply that is not yet in the history."""

    text_chunks: list[str] = field(default_factory=list)
    open_part: PartKind | None = None
    has_reasoning: bool = False
    is_call_visible: dict[str, bool] = field(default_factory=dict)


class RunWriter(ABC):
    """Decides what the browser is shown of one run. A subclass encodes it in a protocol.

    Attributes:
        session: The session that runs.
        reply_id: The id of the latest reply on screen.
        open_calls: The state of each call that is on screen without a result, by id.
    """

    def __init__(self, session: AsyncSession) -> None:
        self.session = session
        self.reply_id = ""
        self.open_calls: dict[str, CallState] = {}
        self._reply: StreamedReply | None = None

    def write_event(self, event: StreamEvent) -> ProtocolEvents:
        """Yield the protocol's events for `event`."""
        match event:
            case TextDelta():
                yield from self._write_delta("text", event.text)
            case ReasoningDelta():
                yield from self._write_delta("reasoning", event.text)
            case ArgumentsDelta():
                yield from self._write_arguments(event)
            case MessageStarted():
                yield from self._start_reply(event.message_id)
            case MessageFinished():
                yield from self._finish_reply(event.message)
            case Retry():
                yield from self._discard_reply()
            case ToolResult():
                yield from self._write_result(_convert_result(event))
            case SubAgentEvent():
                yield from self._write_sub_agent_result(event, "")
            case RunResult():
                yield from self.write_end(event)

    def write_stored_message(self, message: Message) -> ProtocolEvents:
        """Yield the events for a reply or a result that the browser has missed."""
        if message.role == "assistant":
            yield from self._start_reply(message.id or "")
            yield from self._finish_reply(message)
        elif message.role == "tool":
            yield from self._write_result(message)

    def write_end(self, result: RunResult[Any] | None) -> ProtocolEvents:
        """Yield the pending calls and the last event. `result` is None if there was nothing to run."""
        yield from self._discard_reply()
        yield from self.write_stored_results()
        approval_calls, client_calls = list_approval_calls(self.session), list_client_calls(self.session)
        for call in approval_calls:
            if call.name not in self.session.client_tools:
                yield from self._write_call(call, "server")
        for call in client_calls:
            yield from self._write_call(call, "client")
        yield from self.encode_end(result.stop if result else "end", approval_calls, client_calls)

    def write_error(self, code: str) -> ProtocolEvents:
        """Yield the last events of a run that failed with an exception of the class `code`."""
        yield from self._discard_reply()
        yield from self.write_stored_results()
        yield from self.encode_error(code, f"The run failed with {code}.")

    def write_stored_results(self) -> ProtocolEvents:
        """Yield the results that were stored without an event, as after a denial, an error or a cancellation."""
        if not self.open_calls:
            return
        results = {message.calls[0].id: message for message in self.session.messages if message.role == "tool"}
        for call_id in list(self.open_calls):
            if call_id in results:
                yield from self._write_result(results[call_id])

    # Replies

    def _start_reply(self, message_id: str) -> ProtocolEvents:
        yield from self._discard_reply()
        self.reply_id, self._reply = message_id, StreamedReply()
        yield from self.encode_reply_start()

    def _write_delta(self, kind: PartKind, text: str) -> ProtocolEvents:
        reply = self._reply
        if reply is None or not text:
            return
        if reply.open_part != kind:
            yield from self._close_part(reply)
            reply.open_part = kind
            reply.has_reasoning |= kind == "reasoning"
            yield from self.encode_part_start(kind)
        if kind == "text":
            reply.text_chunks.append(text)
        yield self.encode_delta(kind, text)

    def _close_part(self, reply: StreamedReply) -> ProtocolEvents:
        if reply.open_part:
            yield from self.encode_part_end(reply.open_part)
            reply.open_part = None

    def _write_arguments(self, delta: ArgumentsDelta) -> ProtocolEvents:
        reply = self._reply
        if reply is None or not delta.text:
            return
        if delta.call_id not in reply.is_call_visible:
            reply.is_call_visible[delta.call_id] = is_server_call(self.session, delta.name)
            if reply.is_call_visible[delta.call_id]:
                self.open_calls[delta.call_id] = "streaming"
                yield self.encode_call_start(delta.call_id, delta.name)
        if reply.is_call_visible[delta.call_id]:
            yield self.encode_arguments(delta.call_id, delta.text)

    def _finish_reply(self, message: Message) -> ProtocolEvents:
        reply = self._reply or StreamedReply()
        streamed_text, streamed_ids = "".join(reply.text_chunks), self._list_streaming_calls()
        if not message.text.startswith(streamed_text) or not {call.id for call in message.calls} >= set(streamed_ids):
            # The stored reply lacks something that is on screen, such as a call that was cancelled while it streamed.
            yield from self.write_stored_message(message)
            return
        yield from self._write_delta("text", message.text[len(streamed_text) :])
        yield from self._close_part(reply)
        self._reply = None
        for call in message.calls:
            if call.id in streamed_ids or is_server_call(self.session, call.name):
                yield from self._write_call(call, "server")

    def _discard_reply(self) -> ProtocolEvents:
        reply, self._reply = self._reply, None
        if reply is None:
            return
        yield from self._close_part(reply)
        streamed_ids = self._list_streaming_calls()
        for call_id in streamed_ids:
            del self.open_calls[call_id]
        if reply.text_chunks or reply.has_reasoning or streamed_ids:
            yield from self.encode_discard(streamed_ids, has_reasoning=reply.has_reasoning)

    # Calls

    def _list_streaming_calls(self) -> list[str]:
        return [call_id for call_id, state in self.open_calls.items() if state == "streaming"]

    def _write_call(self, call: Call, state: CallState) -> ProtocolEvents:
        previous_state, self.open_calls[call.id] = self.open_calls.get(call.id), state
        if previous_state != state:
            yield from self.encode_call(call, is_client=state == "client", is_streamed=previous_state == "streaming")

    def _write_result(self, result: Message) -> ProtocolEvents:
        call = result.calls[0]
        if call.id not in self.open_calls and is_server_call(self.session, call.name):
            yield from self._write_call(call, "server")
        if self.open_calls.pop(call.id, None):
            yield self.encode_result(result)

    def _write_sub_agent_result(self, event: SubAgentEvent, id_prefix: str) -> ProtocolEvents:
        """Show the result of a sub-agent's call that was pending. Its other events are not shown."""
        id_prefix, inner = f"{id_prefix}{event.call.id}/", event.event
        if isinstance(inner, SubAgentEvent):
            yield from self._write_sub_agent_result(inner, id_prefix)
        elif isinstance(inner, ToolResult) and id_prefix + inner.call.id in self.open_calls:
            yield from self._write_result(_convert_result(inner, id_prefix))

    # The protocol

    @abstractmethod
    def write_start(self, prompt: Message | None) -> ProtocolEvents:
        """Yield the first event and what the browser has missed, and set `open_calls`. `prompt` is not yet stored."""

    @abstractmethod
    def encode_reply_start(self) -> ProtocolEvents:
        """Start the reply `reply_id`."""

    @abstractmethod
    def encode_part_start(self, kind: PartKind) -> ProtocolEvents:
        """Start the text or the reasoning of the reply."""

    @abstractmethod
    def encode_delta(self, kind: PartKind, text: str) -> JSON:
        """Append `text` to the open part."""

    @abstractmethod
    def encode_part_end(self, kind: PartKind) -> ProtocolEvents:
        """End the open part."""

    @abstractmethod
    def encode_call_start(self, call_id: str, name: str) -> JSON:
        """Start a call whose arguments are streamed."""

    @abstractmethod
    def encode_arguments(self, call_id: str, text: str) -> JSON:
        """Append `text` to a call's arguments."""

    @abstractmethod
    def encode_call(self, call: Call, *, is_client: bool, is_streamed: bool) -> ProtocolEvents:
        """Complete a call. If `is_client`, the browser should run it."""

    @abstractmethod
    def encode_result(self, result: Message) -> JSON:
        """Add the result of a call that is on screen."""

    @abstractmethod
    def encode_discard(self, streamed_call_ids: list[str], *, has_reasoning: bool) -> ProtocolEvents:
        """Remove the reply `reply_id` from the screen."""

    @abstractmethod
    def encode_end(self, stop: str, approval_calls: list[Call], client_calls: list[Call]) -> ProtocolEvents:
        """End the stream of a run whose stop reason is `stop`."""

    @abstractmethod
    def encode_error(self, code: str, message: str) -> ProtocolEvents:
        """End the stream of a run that failed."""


def _convert_result(result: ToolResult, id_prefix: str = "") -> Message:
    call = Call(id_prefix + result.call.id, result.call.name, result.call.arguments)
    return Message("tool", result.content, [call], result.status, id=result.message_id)
