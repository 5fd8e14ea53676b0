"""The rollout files of Codex."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct, structs
from typing_extensions import override

from harness.plugin import (
    JSON,
    LogFile,
    LogFormat,
    LoggedChange,
    LoggedRequest,
    LogLocation,
    Receipt,
    Usage,
    get_project_name,
    parse_timestamp,
    resolve_directory,
)

_CALL_TYPES = ("function_call", "custom_tool_call", "local_shell_call")
_RESULT_TYPES = ("function_call_output", "custom_tool_call_output")
_STANDARD_TIERS = ("auto", "default")


class _Tokens(Struct, frozen=True):
    input_tokens: int
    """Includes the cache reads and writes."""
    output_tokens: int
    cached_input_tokens: int = 0
    cache_write_input_tokens: int = 0


class _TokenCounts(Struct):
    total_token_usage: _Tokens
    last_token_usage: _Tokens | None = None


class _ThreadSettings(Struct):
    model: str | None = None
    service_tier: str | None = None
    reasoning_effort: object = None


class _Payload(Struct):
    type: str | None = None
    id: str | None = None
    role: str | None = None
    turn_id: str | None = None
    model: str | None = None
    effort: object = None
    thread_settings: _ThreadSettings | None = None
    info: _TokenCounts | None = None
    response_id: str | None = None
    usage: _Tokens | None = None


class _Row(Struct):
    type: str = ""
    timestamp: str | float | None = None
    ordinal: int | None = None
    payload: _Payload | None = None


class CodexFormat(LogFormat):
    """JSON Lines. A fork or a sub-agent has its own file, which can start with a copy of its parent's rows."""

    name = "Codex"
    file_patterns = ("*.jsonl", "*.jsonl.zst")

    @override
    def list_directories(self) -> Iterable[Path]:
        home = resolve_directory("CODEX_HOME", "~/.codex")
        return [home / "sessions", home / "archived_sessions"]

    @override
    def matches_file(self, file: LogFile) -> bool:
        return file.first_row.get("type") == "session_meta" and "payload" in file.first_row

    @override
    def read_requests(self, file: LogFile) -> list[LoggedRequest]:
        header = file.first_row.get("payload") or {}
        file.release = str(header.get("cli_version") or "")
        parser = _RolloutParser(file.name, header)
        first_own_ordinal = header.get("subagent_history_start_ordinal") or 0
        for line, row in file.read_rows(_Row, 'usage"'):
            if row.payload and (row.ordinal is None or row.ordinal >= first_own_ordinal):
                parser.add_row(line, row, row.payload)
        if not parser.requests and (parser.first_reply_line or not header):
            file.record_skip(parser.first_reply_line or 1)
        return parser.requests


class _RolloutParser:
    """Collects the requests of one file.

    Recent releases log each response in a `token_usage_record`. All releases log cumulative `token_count` events, which
    are repeated whenever the rate limits change.
    """

    def __init__(self, file_name: str, header: JSON) -> None:
        self.requests: list[LoggedRequest] = []
        self.first_reply_line = 0
        self._file_name = file_name
        self._thread_id = str(header.get("id") or file_name)
        self._project = get_project_name(header.get("cwd"))
        source = header.get("source")
        subagent = source.get("subagent") if isinstance(source, dict) else None
        spawn = subagent.get("thread_spawn") or {} if isinstance(subagent, dict) else {}
        parent_id = header.get("parent_thread_id") or spawn.get("parent_thread_id") or header.get("forked_from_id")
        self._parent_id = str(parent_id or "")
        self._agent_id = self._thread_id if subagent else ""
        self._origin_id = str(header.get("forked_from_id") or self._thread_id)
        """The thread that first logged the rows. It is the same in every copy."""
        self._is_fork = bool(header.get("forked_from_id"))
        self._has_inherited_totals = "history_base" in header or "subagent_history_start_ordinal" in header
        self._model, self._turn_id = "unknown", ""
        self._effort: object = None
        self._tier: str | None = None
        self._totals = _Tokens(0, 0)
        self._recorded_tokens: _Tokens | None = None
        self._changes: list[LoggedChange] = []
        self._input_timestamp: str | float | None = None
        self._has_output = self._has_call = self._may_be_summary = self._is_inherited_turn = False

    def add_row(self, line: int, row: _Row, payload: _Payload) -> None:
        """Update the state for `row`, and append a request if it has new usage."""
        match payload.type or row.type:
            case "token_usage_record" if payload.usage:
                self._recorded_tokens, self._model = payload.usage, payload.model or self._model
                self._add_request(line, row, payload.usage, payload.response_id or f"{self._thread_id} {line}")
            case _ if payload.info:
                self._add_token_count(line, row, payload.info)
            case "session_meta" if line > 1 and payload.id != self._thread_id:
                self._origin_id = payload.id or self._origin_id
            case "task_started":
                self._turn_id, self._may_be_summary = payload.turn_id or "", False
                self._is_inherited_turn = self._is_fork and _is_earlier_uuid(self._turn_id, self._thread_id)
            case "turn_context":
                self._turn_id = payload.turn_id or self._turn_id
                self._update_settings(payload.model, payload.effort)
            case "thread_settings_applied" if settings := payload.thread_settings:
                self._tier = settings.service_tier
                self._update_settings(settings.model, settings.reasoning_effort)
            case "compacted":
                if self._may_be_summary:
                    self.requests[-1].purpose = "compaction"
                self._changes.insert(0, "compaction")
            case "thread_rolled_back":
                self._changes.append("history")
            case kind if kind in _CALL_TYPES or kind == "reasoning" or payload.role == "assistant":
                if not (self.first_reply_line or self._is_inherited_turn):
                    self.first_reply_line = line
                self._has_output = True
                self._has_call |= kind in _CALL_TYPES
            case kind if kind in _RESULT_TYPES or payload.role == "user":
                self._may_be_summary = False
                if not self._has_output:
                    self._input_timestamp = row.timestamp

    def _update_settings(self, model: str | None, effort: object) -> None:
        if effort and self._effort not in (None, effort):
            self._changes.append("setting")
        self._model, self._effort = model or self._model, effort or self._effort

    def _add_token_count(self, line: int, row: _Row, counts: _TokenCounts) -> None:
        previous, totals = self._totals, counts.total_token_usage
        self._totals = totals
        differences = (new - old for new, old in zip(structs.astuple(totals), structs.astuple(previous), strict=True))
        tokens = counts.last_token_usage or _Tokens(*differences)
        is_inherited = self._has_inherited_totals and not self.first_reply_line
        if totals != previous and tokens != self._recorded_tokens and not is_inherited:
            # A copy of this row has another timestamp, so the counts identify it.
            self._add_request(line, row, tokens, f"{self._turn_id or self._origin_id} {totals} {tokens}")

    def _add_request(self, line: int, row: _Row, tokens: _Tokens, request_id: str) -> None:
        if not tokens.input_tokens or self._is_inherited_turn:
            return
        read_tokens, write_tokens = tokens.cached_input_tokens, tokens.cache_write_input_tokens
        usage = Usage(tokens.input_tokens - read_tokens - write_tokens, read_tokens, write_tokens, tokens.output_tokens)
        tier = "priority" if self._tier == "fast" else self._tier
        request = LoggedRequest(
            LogLocation(self._file_name, line),
            "openai",
            self._model,
            time=parse_timestamp(self._input_timestamp or row.timestamp),
            receipt=Receipt(usage, tier=(("service_tier", tier),) if tier and tier not in _STANDARD_TIERS else ()),
            id=request_id,
            conversation_id=self._thread_id,
            parent_id=self._parent_id,
            agent_id=self._agent_id,
            changes=tuple(dict.fromkeys(self._changes)),
            project=self._project,
        )
        self.requests.append(request)
        self._may_be_summary = not self._has_call
        self._changes, self._input_timestamp, self._has_output, self._has_call = [], None, False, False


def _is_earlier_uuid(left: str, right: str) -> bool:
    """Return whether both are UUIDs of version 7, which start with a timestamp, and `left` was generated first."""
    return left[14:15] == right[14:15] == "7" and left[:13] < right[:13]
