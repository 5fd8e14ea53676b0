"""Selects the messages and calls of a conversation that a browser may see.

A front end runs any unanswered call for which it has a handler. So it sees an unanswered call only if the tool is the
server's, or if the gate has accepted the call and the session awaits its result.
"""

import base64
from collections.abc import Sequence, Set
from dataclasses import replace
from typing import Protocol

from harness.model.content import Document, Media
from harness.model.messages import Call, Message

_FAILURE_TEXTS = {
    "error": "The call failed.",
    "refused": "The call was rejected.",
    "not_started": "The call was not started.",
    "interrupted": "The call was interrupted, and its effect is unknown.",
}


class ConversationView(Protocol):
    """The members that a session and the snapshot from `read_conversation` have in common."""

    @property
    def messages(self) -> Sequence[Message]:
        """All messages."""

    @property
    def pending(self) -> Sequence[Call]:
        """The calls that await approval or a result."""

    @property
    def offered(self) -> Set[str]:
        """The names of the offered tools."""

    @property
    def client_tools(self) -> Set[str]:
        """The names of the tools that a browser defined."""


def is_server_call(conversation: ConversationView, tool_name: str) -> bool:
    """Return whether `tool_name` is an offered tool of the server, which a browser cannot have listed."""
    return tool_name not in conversation.client_tools and tool_name in conversation.offered


def list_approval_calls(conversation: ConversationView) -> list[Call]:
    """Return the calls that await approval."""
    return [call for call in conversation.pending if not call.awaits_result]


def list_client_calls(conversation: ConversationView) -> list[Call]:
    """Return the calls that the browser should run."""
    return [call for call in conversation.pending if call.awaits_result and call.name in conversation.client_tools]


def get_result_text(result: Message) -> str:
    """Return the text to show for a tool message. A failure's text is for the model, and can name internals."""
    return _FAILURE_TEXTS.get(result.status, result.text)


def encode_attachment(media: Media) -> str:
    """Return the base64 encoding of `media`."""
    is_text = isinstance(media, Document) and not media.is_pdf
    return base64.b64encode(media.data.encode()).decode() if is_text else media.data


def list_visible_messages(conversation: ConversationView, pending_calls: Sequence[Call]) -> list[Message]:
    """Return the messages with only the visible calls. The last reply also gets `pending_calls`, if it lacks them."""
    messages = list(conversation.messages)
    for index in reversed(range(len(messages))):
        if (reply := messages[index]).role == "assistant":  # Only the last reply can have unanswered calls.
            answered_ids = {call.id for result in messages[index + 1 :] for call in result.calls}
            calls = [call for call in reply.calls if call.id in answered_ids or is_server_call(conversation, call.name)]
            messages[index] = replace(reply, calls=tuple({call.id: call for call in (*calls, *pending_calls)}.values()))
            break
    return [message for message in messages if message.role != "assistant" or message.text or message.calls]
