"""The chat files of Gemini CLI."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct, field
from typing_extensions import override

from harness.plugin import (
    LogFile,
    LogFormat,
    LoggedRequest,
    LogLocation,
    Receipt,
    Usage,
    parse_timestamp,
    resolve_directory,
)


class _Tokens(Struct):
    input: int
    """Includes `cached`, and excludes `tool`."""
    output: int
    """Excludes `thoughts`."""
    cached: int | None = None
    thoughts: int | None = None
    tool: int | None = None


class _Row(Struct):
    """A message, a rewind, or an object that holds messages: a whole `.json` file, or a `$set` row."""

    id: str = ""
    type: str = ""
    timestamp: str | float | None = None
    model: str | None = None
    tokens: _Tokens | None = None
    messages: list["_Row"] = []
    updates: "_Row | None" = field(default=None, name="$set")
    rewind_id: str | None = field(default=None, name="$rewindTo")


class GeminiCliFormat(LogFormat):
    """JSON Lines that repeat a message whenever it changes, or one JSON object in earlier releases."""

    name = "Gemini CLI"
    file_patterns = ("chats/*.json", "chats/*.jsonl", "chats/*/*.jsonl")

    @override
    def list_directories(self) -> Iterable[Path]:
        return [resolve_directory("GEMINI_CLI_HOME", "~") / ".gemini" / "tmp"]

    @override
    def get_subagent_directory(self, file: LogFile) -> Path | None:
        session_id = str(file.first_row["sessionId"])
        return file.path.with_name(session_id) if re.fullmatch(r"[\w-]+", session_id) else None

    @override
    def matches_file(self, file: LogFile) -> bool:
        return file.first_row.keys() >= {"sessionId", "projectHash"}

    @override
    def read_requests(self, file: LogFile) -> Iterator[LoggedRequest]:
        session_id = str(file.first_row.get("sessionId") or file.name)
        # The directory of a sub-agent's file is named after its parent's session.
        is_subagent, directory = file.first_row.get("kind") == "subagent", file.path.absolute().parent
        parent_id = directory.name if is_subagent and directory.parent.name == "chats" else ""
        chats_directory = directory.parent if parent_id else directory
        project = chats_directory.parent.name if chats_directory.name == "chats" else ""
        if project == file.first_row.get("projectHash"):
            project = ""
        requests: dict[str, LoggedRequest] = {}
        first_reply_line, is_rewound = 0, False
        for line, row in file.read_rows(_Row, '"tokens"'):
            is_rewound |= row.rewind_id is not None
            for message in (row.updates or row).messages or [row]:
                if not (message.tokens or message.type == "gemini"):
                    continue
                first_reply_line = first_reply_line or line
                if not (message.tokens and message.tokens.input):
                    continue
                if message.id not in requests:
                    requests[message.id] = LoggedRequest(
                        LogLocation(file.name, line),
                        "gemini-generate",
                        message.model or "unknown",
                        time=parse_timestamp(message.timestamp),
                        id=message.id,
                        conversation_id=session_id,
                        parent_id=parent_id,
                        agent_id=session_id if is_subagent else "",
                        changes=("history",) if is_rewound else (),
                        project=project,
                    )
                    is_rewound = False
                requests[message.id].receipt = _build_receipt(message.tokens)
        if first_reply_line and not requests:
            file.record_skip(first_reply_line)
        yield from requests.values()


def _build_receipt(tokens: _Tokens) -> Receipt:
    read_tokens, tool_tokens = tokens.cached or 0, tokens.tool or 0
    usage = Usage(tokens.input - read_tokens + tool_tokens, read_tokens, 0, tokens.output + (tokens.thoughts or 0))
    return Receipt(usage, context=tokens.input if tool_tokens else None)
