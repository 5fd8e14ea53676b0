"""Converts between the engine's history and the `Message`s that the application reads, exports and imports."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from typing import get_args

from harness.engine import gate, history_edits
from harness.engine.offers import OfferState
from harness.engine.rendering import RequestRenderer
from harness.engine.replies import normalize_calls
from harness.engine.state import ConversationState
from harness.model.content import JSON, Document, Image, Part, copy_json, replace_surrogates
from harness.model.errors import ConfigError
from harness.model.messages import DISPATCHER_TOOL, Call, Message, Role
from harness.planning.injected_text import escape_labels
from harness.planning.layout import PrefixLayout
from harness.providers.codec import Codec

NO_OUTPUT = "(no output)"
LABEL_BOUNDARY_CHARS = 100
"""The characters to inspect on each side of a part boundary. It exceeds the length of every label."""


def sanitize_parts(parts: Iterable[Part]) -> tuple[Part, ...]:
    """Replace lone surrogates in untrusted `parts`, and escape any text that imitates the library's labels."""
    sanitized = [_sanitize_part(part) for part in parts]
    for index, (part, following) in enumerate(pairwise(sanitized)):
        # Some APIs concatenate text parts, so a label can span two adjacent parts.
        if isinstance(part, str) and isinstance(following, str):
            boundary = f"{part[-LABEL_BOUNDARY_CHARS:]} {following[:LABEL_BOUNDARY_CHARS]}"
            if escape_labels(boundary) != boundary:
                sanitized[index] = f"{part}\n(end of this part of the text)"
    return tuple(sanitized)


def _sanitize_part(part: Part) -> Part:
    if isinstance(part, str):
        return escape_labels(replace_surrogates(part))
    if isinstance(part, Document) and not part.is_pdf:
        return replace(part, data=escape_labels(part.data), name=escape_labels(part.name))
    return part


# Export


def list_messages(state: ConversationState) -> list[Message]:
    """Return all committed and pending messages, with their calls under the application's tool names."""
    history = state.history
    return resolve_call_names([*history.message_log.messages, *history.list_pending_messages()], state.offers)


def resolve_call_names(messages: Iterable[Message], offers: OfferState) -> list[Message]:
    """Return `messages` with copies of their calls, under the application's tool names."""
    return [_resolve_message_calls(message, offers) if message.calls else message for message in messages]


def _resolve_message_calls(message: Message, offers: OfferState) -> Message:
    calls = []
    for call in message.calls:
        name = offers.resolve_tool_name(call)
        if call.name == DISPATCHER_TOOL.wire and name != call.name:
            call = Call.parse(call.id, name, call.arguments.get("arguments"))
        calls.append(Call(call.id, name, copy_json(call.arguments), call.problem))
    return replace(message, calls=tuple(calls))


def export_messages(state: ConversationState, codec: Codec) -> list[JSON]:
    """Return the messages as valid request items in the wire format of `codec`."""
    messages = normalize_messages(list_messages(state), state.offers)
    exchanges = history_edits.build_exchanges(messages, state.templates)
    pending_input = history_edits.build_input(messages[exchanges[-1].message_count if exchanges else 0 :])
    renderer = RequestRenderer(
        codec, "another vendor", PrefixLayout(), state.templates.empty_reply, is_turn_scoped=False
    )
    return renderer.render_history(exchanges, pending_input)


# Import


def normalize_messages(messages: Sequence[Message], offers: OfferState) -> tuple[Message, ...]:
    """Return `messages` in a form that every vendor accepts: valid names, unique ids and one result for each call.

    Raises:
        ConfigError: If a message has an invalid role, content or call, or a result has no matching call.
    """
    normalized: list[Message] = []
    ids_in_use: set[str] = set()
    for turn in _group_turns(messages):
        calls = normalize_calls([_to_wire_call(call, offers) for call in turn.calls], ids_in_use, offers)
        ids_in_use.update(call.id for call in calls)
        if turn.reply:
            normalized.append(replace(turn.reply, calls=calls))
        for call, result in zip(calls, turn.results, strict=True):
            if result is None:
                normalized.append(Message("tool", gate.RESULT_MISSING_MESSAGE, [call], "interrupted"))
            else:
                normalized.append(replace(result, content=result.content or (NO_OUTPUT,), calls=(call,)))
        normalized += turn.user_messages
    return tuple(normalized)


def _to_wire_call(call: Call, offers: OfferState) -> Call:
    name = offers.known[call.name].wire if call.name in offers.known else call.name
    return Call.parse(call.id, name, copy.deepcopy(call.arguments))  # `copy_json` cannot copy non-JSON values.


class _ImportedTurn:
    """One assistant reply, the results of its calls, and the user messages that follow it."""

    def __init__(self) -> None:
        self.reply: Message | None = None
        self.calls: list[Call] = []
        self.results: list[Message | None] = []
        self.user_messages: list[Message] = []

    @property
    def has_following_input(self) -> bool:
        return bool(self.user_messages or any(self.results))

    def add_result(self, message: Message, index: int) -> None:
        for call_index, call in enumerate(self.calls):
            if self.results[call_index] is None and [call.id] == [result_call.id for result_call in message.calls]:
                self.results[call_index] = message
                return
        raise ConfigError(
            f"messages[{index}] is a tool result, but the preceding assistant message has no such call. "
            "Insert the assistant message with that call before it, or remove the result."
        )


def _group_turns(messages: Sequence[Message]) -> list[_ImportedTurn]:
    turns = [_ImportedTurn()]
    for index, raw_message in enumerate(messages):
        message, turn = _validate_message(raw_message, index), turns[-1]
        if message.role == "tool":
            turn.add_result(message, index)
        elif message.role == "user" and message.content:
            turn.user_messages.append(message)
        elif message.role == "assistant" and (message.content or message.calls):
            if turn.has_following_input:  # Consecutive assistant messages are merged into one reply.
                turns.append(turn := _ImportedTurn())
            turn.reply = replace(turn.reply, content=turn.reply.content + message.content) if turn.reply else message
            turn.calls += message.calls
            turn.results += [None for _ in message.calls]
    return turns


def _validate_message(message: Message, index: int) -> Message:
    if message.role not in get_args(Role):
        raise ConfigError(
            f"messages[{index}] has the invalid role {message.role!r}. "
            'Use "user", "assistant" or "tool", and pass a system prompt as system=.'
        )
    if not all(isinstance(part, str | Image | Document) for part in message.content):
        raise ConfigError(f"The content of messages[{index}] must be text, an Image, a Document or a list of those.")
    if not all(isinstance(call, Call) for call in message.calls):
        raise ConfigError(f"The calls of messages[{index}] must be harness.Call objects.")
    has_valid_names = all(isinstance(name, str | None) for name in (message.id, message.model))
    if not (has_valid_names and isinstance(message.created_at, datetime | None)):
        raise ConfigError(f"The id and model of messages[{index}] must be strings, and its created_at a datetime.")
    parts = (part for part in message.content if not isinstance(part, str) or part.strip())
    return replace(message, content=sanitize_parts(parts))
