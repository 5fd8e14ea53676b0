"""The session files of pi."""

import os
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path

from msgspec import Raw, Struct
from typing_extensions import override

from harness.model.errors import ConfigError
from harness.model.messages import Receipt
from harness.model.usage import Usage
from harness.providers.log_format import LogFile, LogFormat, get_project_name, resolve_directory
from harness.providers.logged_request import LoggedChange, LoggedRequest, LogLocation, RequestPurpose, parse_timestamp

SUPPORTED_VERSIONS = ("1", "2", "3")
_CHANGE_BY_ROW_TYPE: dict[str, LoggedChange] = {
    "compaction": "compaction",
    "branch_summary": "history",
    "context_edit": "history",
    "thinking_level_change": "setting",
}


class _Cost(Struct):
    total: Decimal | None = None


class _Usage(Struct, rename={"cache_read": "cacheRead", "cache_write": "cacheWrite", "long_writes": "cacheWrite1h"}):
    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    long_writes: int | None = None
    cost: _Cost | None = None


class _Message(Struct, rename="camel"):
    role: str = ""
    model: str = ""
    usage: _Usage | None = None
    timestamp: float | str | None = None
    sections: Raw = Raw()
    tools_added: Raw = Raw()
    tools_removed: Raw = Raw()


class _Row(Struct, rename="camel"):
    type: str = ""
    id: str | None = None
    parent_id: str | None = None
    timestamp: str | None = None
    message: _Message | None = None
    kind: str = ""
    model: str = ""
    usage: _Usage | None = None


class PiFormat(LogFormat):
    """JSON Lines with a header. The entries form a tree, and a fork copies its parent's entries."""

    name = "pi"

    @override
    def list_directories(self) -> Iterable[Path]:
        yield resolve_directory("PI_CODING_AGENT_DIR", "~/.pi/agent") / "sessions"
        if directory := os.environ.get("PI_CODING_AGENT_SESSION_DIR"):
            yield Path(directory).expanduser()

    @override
    def matches_file(self, file: LogFile) -> bool:
        return file.first_row.get("type") == "session" and "id" in file.first_row

    @override
    def read_requests(self, file: LogFile) -> Iterator[LoggedRequest]:
        header = file.first_row
        version = str(header.get("version", 1))
        if version not in SUPPORTED_VERSIONS:
            raise ConfigError(
                f"{file.name} has version {version:.40} of pi's session format, but this release supports up to "
                f"{SUPPORTED_VERSIONS[-1]}. Upgrade the library."
            )
        file.release = f"(session format {version})"
        conversation_id, project = str(header.get("id") or file.name), get_project_name(header.get("cwd"))
        changes: list[LoggedChange] = []
        model, previous_id, has_reply = "unknown", None, False
        for line, row in file.read_rows(_Row, '"usage"'):
            message = row.message or _Message()
            if has_reply:
                changes += _list_changes(row, message, previous_id)
            previous_id = row.id
            usage, is_reply = message.usage or row.usage, message.role == "assistant"
            if is_reply and not usage:
                file.record_skip(line)
            if not usage or not (usage.input or usage.output or usage.cache_read or usage.cache_write):
                continue
            time = parse_timestamp(message.timestamp or row.timestamp)
            request = LoggedRequest(
                LogLocation(file.name, line),
                "",
                message.model or row.model or model,
                time=time,
                receipt=_build_receipt(usage),
                # Entry ids are short, and the migration from version 1 generates new ones.
                id=f"{row.timestamp} {time} {usage.input} {usage.cache_read} {usage.cache_write} {usage.output}",
                conversation_id=conversation_id,
                project=project,
            )
            if is_reply:
                request.changes, changes = tuple(dict.fromkeys(changes)), []
                model, has_reply = request.model, True
            else:
                request.purpose = _get_purpose(row)
            yield request


def _list_changes(row: _Row, message: _Message, previous_id: str | None) -> Iterator[LoggedChange]:
    if row.type in _CHANGE_BY_ROW_TYPE:
        yield _CHANGE_BY_ROW_TYPE[row.type]
    elif row.id and row.parent_id != previous_id:
        yield "history"
    if message.tools_added or message.tools_removed:
        yield "tools"
    if message.sections:
        yield "system"


def _get_purpose(row: _Row) -> RequestPurpose:
    if row.type == "compaction":
        return "compaction"
    return "keep-alive" if row.kind == "cache_warm" else "auxiliary"


def _build_receipt(usage: _Usage) -> Receipt:
    """Convert `usage`. A cost of 0 means that pi has no price for the model, so it becomes None."""
    counts = Usage(usage.input, usage.cache_read, usage.cache_write, usage.output)
    return Receipt(counts, usage.long_writes or 0, cost=(usage.cost.total or None) if usage.cost else None)
