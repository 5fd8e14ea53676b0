"""Groups a request log's histories into top-level conversations, which include their sub-agents and compactions."""

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from harness.audit.disjoint_sets import DisjointSets
from harness.audit.logs import LoggedRequest
from harness.audit.logs.http_formats import parse_if_json
from harness.audit.logs.reader import SHAPE_ERRORS
from harness.audit.tracking import MAX_CONVERSATIONS, PREFIX_KINDS, REPLY_KINDS
from harness.simulator import Prompt, PromptBlock

MAX_RECENT_REPLIES = 256
MIN_DISTINCTIVE_LENGTH = 40
"""A shorter reply identifies its history only if it is a complete line of another history's first message."""

HistoryId = tuple[str, object]
"""Identifies one agent's sequence of requests: a namespace, and a value that is unique in it."""


class _FinalReply(NamedTuple):
    text: str
    history: HistoryId


class ConversationGrouper:
    """Merges two histories in `conversations` if an id in the log links them, or one passed text to the other."""

    def __init__(self) -> None:
        self.conversations = DisjointSets[HistoryId]()
        self._request_count = 0
        self._first_index: dict[HistoryId, int] = {}
        self._last_index: dict[HistoryId, int] = {}
        self._by_first_message: dict[int, HistoryId] = {}
        self._by_response_id: dict[str, HistoryId] = {}
        self._final_replies: deque[_FinalReply] = deque(maxlen=MAX_RECENT_REPLIES)
        self._recent_sizes: deque[tuple[int, HistoryId]] = deque(maxlen=MAX_CONVERSATIONS)

    def add_request(self, request: LoggedRequest, root_id: str, tracked: HistoryId | None) -> HistoryId:
        """Return the history of `request`, preferring the log's ids to `tracked`, which compared its messages.

        `root_id` is the conversation id of its outermost span, or "".
        """
        self._request_count += 1
        linked: HistoryId | None = ("id", request.conversation_id) if request.conversation_id else None
        history = self._by_response_id.get(request.previous_id) or linked or tracked or ("request", self._request_count)
        self._merge_histories(history, linked, tracked, ("id", root_id) if root_id else None)
        usage = request.receipt.usage
        if request.is_outside_run and tracked not in self._first_index and self._recent_sizes:
            # A compaction request extends its conversation's last request, which is the closest in size.
            size = usage.cache_read or usage.prompt or 0
            self._merge_histories(history, min(self._recent_sizes, key=lambda recent: abs(recent[0] - size))[1])
        self._recent_sizes.appendleft((usage.prompt or 0, history))
        if request.reply and request.reply.id:
            self._by_response_id[str(request.reply.id)] = history
        return history

    def add_prompt(self, history: HistoryId, request: LoggedRequest, prompt: Prompt) -> None:
        """Join `history` with its sub-agents, and with the history that it summarizes."""
        blocks = [block for block in prompt.blocks if block.kind not in PREFIX_KINDS]
        first_message = _read_first_message(blocks)
        if history not in self._first_index:
            self._first_index[history] = self._request_count
            self._merge_histories(history, self._find_summarized_history(first_message))
            self._by_first_message[hash(first_message.strip())] = history
        else:
            # A sub-agent starts while its caller waits for the result of a call.
            candidates = self._find_subagents(request, blocks)
            last_index = self._last_index[history]
            self._merge_histories(history, *(other for other in candidates if self._first_index[other] > last_index))
        self._last_index[history] = self._request_count

        reply_text = request.reply.text.strip() if request.reply and not request.reply.calls else ""
        # A reply that occurs in its own prompt, such as a class label, does not identify a conversation.
        instructions = [first_message, *(block.text for block in prompt.blocks if block.kind == "system")]
        if reply_text and not any(reply_text in text for text in instructions):
            self._final_replies.appendleft(_FinalReply(reply_text, history))

    def _merge_histories(self, history: HistoryId, *others: HistoryId | None) -> None:
        for other in filter(None, others):
            self.conversations.merge_sets(history, other)

    def _find_summarized_history(self, first_message: str) -> HistoryId | None:
        """Return the history whose final reply is quoted in `first_message`, as a compaction summary is."""
        quoted_lines = set(first_message.splitlines()[1:])
        for text, history in self._final_replies:
            if text in quoted_lines or (len(text) >= MIN_DISTINCTIVE_LENGTH and text in first_message):
                return history
        return None

    def _find_subagents(self, request: LoggedRequest, blocks: list[PromptBlock]) -> Iterator[HistoryId]:
        """Yield the histories whose first message is a call's argument, or whose final reply is in a tool result."""
        previous_reply, new_blocks = _split_last_exchange(blocks)
        for block in previous_reply:
            if block.kind == "call":
                for text in _find_strings(_resolve_path(request.body, block.path)):
                    if text and (history := self._by_first_message.get(hash(text))):
                        yield history
        results = "\n".join(block.text for block in new_blocks if block.kind == "result")
        for text, history in self._final_replies:
            if len(text) >= MIN_DISTINCTIVE_LENGTH and text in results:
                yield history


def _split_last_exchange(history: list[PromptBlock]) -> tuple[list[PromptBlock], list[PromptBlock]]:
    """Return the blocks of the model's last reply, and the blocks after it."""
    end = len(history)
    while end and history[end - 1].kind not in REPLY_KINDS:
        end -= 1
    start = end
    while start and history[start - 1].kind in REPLY_KINDS:
        start -= 1
    return history[start:end], history[end:]


def _read_first_message(history: list[PromptBlock]) -> str:
    """Return the text of the blocks before the first reply."""
    end = next((index for index, block in enumerate(history) if block.kind in REPLY_KINDS), len(history))
    return "\n".join(block.text for block in history[:end] if block.text)


def _resolve_path(body: Any, path: str) -> Any:
    try:
        for key in path.split("."):
            body = body[int(key) if isinstance(body, list) else key]
    except SHAPE_ERRORS:
        return None
    return body


def _find_strings(value: Any) -> Iterator[str]:
    """Yield each string in a tool call, stripped. Some APIs encode the arguments as JSON text."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value.strip()
            if isinstance(arguments := parse_if_json(value), dict):
                pending.append(arguments)
        elif isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
