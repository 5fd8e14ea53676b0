"""Converts the attempts at a reply into stream events: its boundaries, its deltas and its retries."""

import json

from harness.engine import message_conversion
from harness.model.deltas import ArgumentsDelta
from harness.model.messages import Message, Reply
from harness.providers.codec import Delta, TextDelta
from harness.runtime.core.event_log import EventLog, atomic
from harness.runtime.loop.outgoing_request import OutgoingRequest
from harness.runtime.loop.results import MessageFinished, MessageStarted, Retry, StreamEvent


class ReplyStream:
    """Tracks the message that one run is streaming. A message stays open while the vendor has paused it.

    Attributes:
        last_message_id: The id of the most recently finished message.
    """

    _request: OutgoingRequest

    def __init__(self, event_log: EventLog) -> None:
        self.event_log = event_log
        self.last_message_id: str | None = None
        self._is_open = False
        self._message_id = ""
        self._paused_message: Message | None = None
        """The part of the open message that is already in the history."""
        self._has_output = False
        self._text_chunks: list[str] = []
        self._tool_names: dict[str, str | None] = {}
        """The tool's name for each call that has had a delta, or None if its deltas are withheld."""

    @property
    def has_output(self) -> bool:
        """Whether the current attempt has produced an event."""
        return self._has_output

    @property
    def text(self) -> str:
        """The text that the current attempt has streamed."""
        return "".join(self._text_chunks)

    def start_attempt(self, request: OutgoingRequest) -> list[StreamEvent]:
        """Prepare for the deltas of `request`. Finish a paused message that it does not resume."""
        self._request = request
        if request.draft.input is None:
            self._paused_message = self._get_last_reply()
            self._message_id = self._paused_message.id or ""
            return []
        events = self.finish_paused_message()
        self._message_id = request.draft.plan.message_id or ""
        return events

    def convert_deltas(self, deltas: list[Delta]) -> list[StreamEvent]:
        """Return the events for the `deltas` of one chunk."""
        events: list[StreamEvent] = []
        for delta in deltas:
            if isinstance(delta, ArgumentsDelta):
                if delta.call_id not in self._tool_names:
                    self._tool_names[delta.call_id] = self._find_streamable_name(delta)
                if name := self._tool_names[delta.call_id]:
                    events.append(delta if name == delta.name else ArgumentsDelta(delta.call_id, name, delta.text))
                continue
            if isinstance(delta, TextDelta):
                self._text_chunks.append(delta.text)
            events.append(delta)
        if not events:
            return events
        self._has_output = True
        return events if self._is_open else [self._open_message(), *events]

    def finish_attempt(self, reply: Reply) -> list[StreamEvent]:
        """Return the remaining events of `reply`, which has been added to the history."""
        message = self._get_last_reply()
        events: list[StreamEvent] = [] if self._is_open else [self._open_message()]
        if reply.text and not self._text_chunks:
            events.append(TextDelta(reply.text))
        self._has_output, self._text_chunks = False, []
        if reply.stop == "pause":
            self._paused_message = message
            return events
        events += [
            ArgumentsDelta(call.id, call.name, json.dumps(call.arguments, ensure_ascii=False))
            for call in message.calls
            if not (self._tool_names.get(call.id) or call.problem) and self._is_offered(call.name)
        ]
        return [*events, self._close_message(message)]

    def discard_attempt(self, reason: str) -> list[StreamEvent]:
        """Return a `Retry`. If it discards a resumed message, the part in the history is then streamed again."""
        if not self._has_output:
            return [Retry(reason)]
        events: list[StreamEvent] = [Retry(reason, self._message_id)]
        self._is_open, self._has_output, self._text_chunks, self._tool_names = False, False, [], {}
        if paused := self._paused_message:
            events += [self._open_message(), TextDelta(paused.text)] if paused.text else [self._open_message()]
        return events

    def finish_paused_message(self) -> list[StreamEvent]:
        """Return the end of the open message, if it was paused and will not be resumed."""
        paused, self._paused_message = self._paused_message, None
        return [self._close_message(paused)] if paused and self._is_open else []

    def _open_message(self) -> MessageStarted:
        self._is_open = True
        return MessageStarted(self._message_id, self._request.endpoint.model)

    def _close_message(self, message: Message) -> MessageFinished:
        self._is_open, self._paused_message, self._tool_names, self.last_message_id = False, None, {}, message.id
        return MessageFinished(message)

    @atomic
    def _get_last_reply(self) -> Message:
        state = self.event_log.state
        return message_conversion.resolve_call_names(state.history.message_log.messages[-1:], state.offers)[0]

    @atomic
    def _find_streamable_name(self, delta: ArgumentsDelta) -> str | None:
        """Return the application's name for the tool of `delta`, if it is offered and the call will keep its id."""
        state = self.event_log.state
        name = state.offers.names_by_wire_name.get(delta.name)
        keeps_id = delta.call_id and delta.call_id.isascii() and delta.call_id not in state.history.call_ids
        return name if keeps_id and name and self._is_offered(name) else None

    @atomic
    def _is_offered(self, name: str) -> bool:
        return name in self._request.draft.offered_at_request and name in self.event_log.state.offers.current
