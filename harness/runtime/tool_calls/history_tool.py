"""The built-in tool with which the model reads compacted messages and the remainder of truncated results."""

import json
import re
from itertools import islice
from typing import NamedTuple

from harness.engine import commands, message_conversion
from harness.engine.events import OfferAction, OfferChanged
from harness.model.content import Part
from harness.model.errors import ToolError
from harness.model.messages import Call, Message
from harness.runtime.core.event_log import atomic
from harness.runtime.registry.tool_registry import ToolRegistry
from harness.runtime.tool_calls.call_tracker import get_current_call
from harness.tools.tool import Tool

HISTORY_TOOL_NAME = "harness_history"
MAX_PAGE_CHARS = 20_000
PAGE_FOOTER_CHARS = 100
"""The part of `max_result_chars` reserved for the line after a page, so that a page is never truncated itself."""
MAX_MATCHES = 10
EXCERPT_CONTEXT_CHARS = 150
"""The number of characters shown on each side of a match."""
MAX_QUERY_WORDS = 16


class _HistoryMatch(NamedTuple):
    score: int
    message_index: int
    offset: int


def _build_history_tool() -> Tool:
    properties = {
        "query": {"type": "string", "description": "Words to search for. Each hit has its message's number."},
        "message": {"type": "integer", "minimum": 0, "description": "The number of a message to read."},
        "call_id": {"type": "string", "description": "The id of a call whose result was cut, to read or search that."},
        "offset": {"type": "integer", "minimum": 0, "description": "The character to read from."},
    }
    description = (
        "Search or read the whole of this conversation, with the parts that were summarised or cut short. "
        "Use it instead of repeating a call."
    )
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return Tool(HISTORY_TOOL_NAME, description, schema, _read_history)


@atomic
def offer_history_tool(registry: ToolRegistry) -> bool:
    """Offer the tool in every phase. Return False, without offering it, if the application has retracted it."""
    offers = registry.event_log.state.offers
    if HISTORY_TOOL_NAME in offers.retracted:
        return False
    if HISTORY_TOOL_NAME not in offers.pinned:
        registry.register_tools([_build_history_tool()])
        registry.event_log.engine.record_event(OfferChanged(OfferAction.PIN, (HISTORY_TOOL_NAME,)))
    return True


@atomic
def restore_history_tool(registry: ToolRegistry) -> None:
    """Register the tool's handler in a resumed session that offers the tool."""
    if HISTORY_TOOL_NAME in registry.event_log.state.offers.pinned:
        registry.register_tools([_build_history_tool()])


def build_truncation_hint(registry: ToolRegistry, call: Call, content: tuple[Part, ...]) -> str:
    """If `content` exceeds `max_result_chars`, offer the tool and return instructions for reading the remainder."""
    limit = registry.event_log.read_state(lambda state: state.settings.max_result_chars)
    if not commands.exceeds_result_limit(content, limit) or not offer_history_tool(registry):
        return ""
    return f" `{HISTORY_TOOL_NAME}` has the rest: call_id={json.dumps(call.id)}, with offset={limit} or a query."


def _read_history(query: str = "", message: int | None = None, call_id: str = "", offset: int = 0) -> str:
    event_log = get_current_call().registry.event_log
    event_log.load_skipped_events()
    all_messages = event_log.read_state(message_conversion.list_messages)
    page_size = max(min(MAX_PAGE_CHARS, event_log.state.settings.max_result_chars - PAGE_FOOTER_CHARS), 1)

    if call_id:
        message = _find_result_index(call_id, all_messages)
    if message is not None and message >= len(all_messages):
        raise ToolError(f"There are only {len(all_messages)} messages, numbered from 0.")
    if query:
        indexes = range(len(all_messages)) if message is None else [message]
        texts = {
            index: _format_message(all_messages[index])
            for index in indexes
            if not _is_history_tool_message(all_messages[index])
        }
        return _search_messages(query, texts, all_messages)[:page_size]
    if message is None:
        raise ToolError(
            f"Give a query, a message or a call_id. There are {len(all_messages)} messages, numbered from 0."
        )

    text = _format_message(all_messages[message])
    end = offset + page_size
    if end >= len(text):
        return text[offset:] or f"That message has only {len(text):,} characters."
    return f"{text[offset:end]}\n[{len(text) - end:,} more characters. Go on with offset={end}.]"


def _find_result_index(call_id: str, all_messages: list[Message]) -> int:
    for index in reversed(range(len(all_messages))):
        if all_messages[index].role == "tool" and all_messages[index].calls[0].id == call_id:
            return index
    raise ToolError(f"No result has the call id {call_id!r}.")


def _is_history_tool_message(message: Message) -> bool:
    return any(call.name == HISTORY_TOOL_NAME for call in message.calls)


def _format_message(message: Message) -> str:
    if message.role != "assistant":
        return message.text
    calls = (f"{call.name}({json.dumps(call.arguments, ensure_ascii=False)})" for call in message.calls)
    return "\n".join([message.text, *calls]).strip()


def _search_messages(query: str, texts: dict[int, str], all_messages: list[Message]) -> str:
    """Return excerpts of `texts`: exact matches of `query` first, then by matched word count, then newest first."""
    phrase_pattern = re.compile(re.escape(query.strip()), re.IGNORECASE)
    word_patterns = [re.compile(re.escape(word), re.IGNORECASE) for word in query.split()[:MAX_QUERY_WORDS]]
    max_matches_per_text = MAX_MATCHES if len(texts) == 1 else 1
    matches: list[_HistoryMatch] = []
    for index, text in texts.items():
        word_matches = [match for pattern in word_patterns if (match := pattern.search(text))]
        if not word_matches:
            continue
        phrase_offsets = [match.start() for match in islice(phrase_pattern.finditer(text), max_matches_per_text)]
        matches += [_HistoryMatch(len(word_patterns) + 1, index, offset) for offset in phrase_offsets]
        if not phrase_offsets:
            matches.append(_HistoryMatch(len(word_matches), index, word_matches[0].start()))
    if not matches:
        return "Nothing matches. Try fewer or other words."

    matches.sort(key=lambda match: (-match.score, -match.message_index, match.offset))
    lines = []
    for _, index, offset in matches[:MAX_MATCHES]:
        start = max(offset - EXCERPT_CONTEXT_CHARS, 0)
        excerpt = " ".join(texts[index][start : offset + EXCERPT_CONTEXT_CHARS].split())
        lines.append(f"message {index} ({all_messages[index].role}), offset {start}: {excerpt}")
    return "\n".join(lines)
