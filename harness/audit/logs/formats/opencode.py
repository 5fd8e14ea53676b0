"""The sessions of opencode: its SQLite database, the JSON files of earlier releases, and `opencode export`."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import msgspec
from msgspec import Struct, field
from typing_extensions import override

from harness.model.messages import Receipt
from harness.model.usage import Usage
from harness.providers.log_format import LogFile, LogFormat, get_project_name, resolve_directory
from harness.providers.logged_request import LoggedRequest, LogLocation, parse_timestamp
from harness.stores.database import DEFAULT_TIMEOUT_SECONDS
from harness.stores.sqlite import connect_read_only, list_tables

_SELECT_SESSIONS = "SELECT id, parent_id, version FROM session ORDER BY time_created"
_SELECT_MESSAGES = "SELECT rowid, CAST(data AS BLOB) FROM message WHERE session_id = ? ORDER BY time_created, id"
_SELECT_UNSUPPORTED_MESSAGES = """
SELECT rowid FROM session_message WHERE type = 'assistant' AND session_id NOT IN (SELECT session_id FROM message)
"""


class _CacheTokens(Struct):
    read: int = 0
    write: int = 0


class _Tokens(Struct):
    input: int
    output: int
    reasoning: int = 0
    total: int | None = None
    cache: _CacheTokens = field(default_factory=_CacheTokens)


class _Times(Struct):
    created: float | None = None


class _Paths(Struct):
    cwd: str = ""


class _Message(Struct, rename={"session_id": "sessionID", "model": "modelID"}):
    role: str
    session_id: str = ""
    model: str = "unknown"
    tokens: _Tokens | None = None
    cost: Decimal | None = None
    time: _Times = field(default_factory=_Times)
    path: _Paths = field(default_factory=_Paths)
    summary: object = None
    variant: str | None = None


class _Session(Struct, rename={"parent_id": "parentID"}):
    id: str
    parent_id: str | None = None
    version: str = ""


class _ExportedMessage(Struct):
    info: _Message


class _Export(Struct):
    info: _Session
    messages: list[_ExportedMessage]


_decode_message = msgspec.json.Decoder(_Message).decode


class OpencodeFormat(LogFormat):
    """Reads opencode's sessions. A sub-agent's names its parent, and a fork copies the messages under new ids."""

    name = "opencode"
    file_patterns = ("opencode*.db", "storage/message/*/*.json")

    @override
    def list_directories(self) -> Iterable[Path]:
        return [resolve_directory("XDG_DATA_HOME", "~/.local/share") / "opencode"]

    @override
    def matches_file(self, file: LogFile) -> bool:
        row = file.first_row
        if not row:
            return list_tables(file.path) >= {"session", "message", "part"}
        return row.keys() >= {"sessionID", "role"} or row.keys() == {"info", "messages"}

    @override
    def read_requests(self, file: LogFile) -> Iterator[LoggedRequest]:
        if not file.first_row:
            yield from _read_database(file)
        elif "messages" in file.first_row:
            file.release = str(file.first_row["info"].get("version", ""))
            for line, export in file.read_rows(_Export):
                yield from _read_session(file, export.info, ((line, message.info) for message in export.messages))
        else:
            for line, message in file.read_rows(_Message):
                if message.tokens or message.role == "assistant":
                    yield from _read_session(file, _find_session(file.path, message.session_id), [(line, message)])


def _read_database(file: LogFile) -> Iterator[LoggedRequest]:
    with closing(connect_read_only(file.path, DEFAULT_TIMEOUT_SECONDS)) as connection:
        for row in connection.execute(_SELECT_SESSIONS).fetchall():
            session = msgspec.convert(dict(zip(("id", "parentID", "version"), row, strict=True)), _Session)
            yield from _read_session(file, session, _select_messages(file, connection, session.id))
        if "session_message" in list_tables(file.path):
            for (row_id,) in connection.execute(_SELECT_UNSUPPORTED_MESSAGES):
                file.record_skip(row_id)


def _select_messages(file: LogFile, connection: sqlite3.Connection, session_id: str) -> Iterator[tuple[int, _Message]]:
    for row_id, data in connection.execute(_SELECT_MESSAGES, (session_id,)).fetchall():
        try:
            yield row_id, _decode_message(data)
        except ValueError:
            file.record_skip(row_id)


def _find_session(message_path: Path, session_id: str) -> _Session:
    """Read `storage/session/PROJECT/SESSION.json` for the message at `storage/message/SESSION/MESSAGE.json`."""
    session_directory = message_path.absolute().parent
    for path in (session_directory.parent.parent / "session").glob(f"*/{session_directory.name}.json"):
        return msgspec.json.decode(path.read_bytes(), type=_Session)
    return _Session(session_id)


def _read_session(
    file: LogFile, session: _Session, messages: Iterable[tuple[int, _Message]]
) -> Iterator[LoggedRequest]:
    file.release = session.version or file.release
    previous: _Message | None = None
    for line, message in messages:
        tokens = message.tokens
        if tokens is None:
            if message.role == "assistant":
                file.record_skip(line)
            continue
        usage = Usage(tokens.input, tokens.cache.read, tokens.cache.write, _count_output_tokens(tokens))
        if not (usage.prompt or usage.output):
            continue
        request = LoggedRequest(
            LogLocation(file.name, line),
            "",
            message.model,
            time=parse_timestamp(message.time.created),
            receipt=Receipt(usage, cost=message.cost or None),  # A cost of 0 means a subscription or an unknown price.
            id=f"{message.time.created} {usage}",
            conversation_id=session.id,
            parent_id=session.parent_id or "",
            agent_id=session.id if session.parent_id else "",
            project=get_project_name(message.path.cwd),
        )
        if message.summary is True:
            request.purpose = "compaction"
        elif previous and previous.summary is True:
            request.changes = ("compaction",)
        elif previous and previous.variant != message.variant:
            request.changes = ("setting",)
        previous = message
        yield request


def _count_output_tokens(tokens: _Tokens) -> int:
    """Return the output tokens with reasoning. In earlier releases, `output` includes it for some vendors."""
    if tokens.total:
        return max(tokens.total - tokens.input - tokens.cache.read - tokens.cache.write, tokens.output)
    return tokens.output + (tokens.reasoning if tokens.reasoning > tokens.output else 0)
