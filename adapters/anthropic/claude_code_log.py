"""The transcripts of Claude Code."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path

import msgspec
from msgspec import Struct
from typing_extensions import override

from harness.plugin import (
    LogFile,
    LogFormat,
    LoggedChange,
    LoggedRequest,
    LogLocation,
    Receipt,
    RequestPurpose,
    Usage,
    get_project_name,
    parse_timestamp,
    resolve_directory,
)

from .parsing import PREMIUM_TIERS

_FIRST_ROW_KEYS = {"sessionId", "parentUuid", "leafUuid", "messageId"}
_PURPOSE_BY_ITERATION_TYPE: dict[str, RequestPurpose] = {"compaction": "compaction", "advisor_message": "auxiliary"}
_CHANGE_BY_SUBTYPE: dict[str, LoggedChange] = {"compact_boundary": "compaction", "microcompact_boundary": "history"}


class _CacheCreation(Struct):
    ephemeral_1h_input_tokens: int = 0


class _ServerToolUse(Struct):
    web_search_requests: int = 0


class _Usage(Struct):
    """The Messages API's usage of a response, or of one of its `iterations`, which have a `type`."""

    input_tokens: int
    output_tokens: int
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_creation: _CacheCreation | None = None
    server_tool_use: _ServerToolUse | None = None
    speed: str | None = None
    inference_geo: str | None = None
    iterations: "list[_Usage] | None" = None
    type: str = ""
    model: str | None = None


class _Message(Struct, rename="camel"):
    id: str | None = None
    request_id: str | None = None
    model: str | None = None
    usage: _Usage | None = None


class _Attachment(Struct):
    """A request or a response outside the history, from a row of `model-calls/calls.jsonl.record`."""

    type: str = ""
    source: object = None
    request: _Message | None = msgspec.field(default=None, name="sent")
    response: _Message | None = msgspec.field(default=None, name="came")


class _Row(Struct, rename="camel"):
    type: str = ""
    subtype: str | None = None
    uuid: str = ""
    parent_uuid: str | None = None
    session_id: str = ""
    request_session_id: str | None = None
    """The session that sent the request, if this row is a fork's copy."""
    agent_id: str | None = None
    is_sidechain: bool = False
    request_id: str | None = None
    timestamp: str | float | None = None
    cwd: str | None = None
    version: str | None = None
    effort: object = None
    cost_usd: Decimal | None = msgspec.field(default=None, name="costUSD")
    message: _Message | None = None
    attachment: _Attachment | None = None


@dataclass
class _AgentState:
    """The input time, settings and prefix changes that apply to an agent's next response."""

    agent_id: str
    changes: list[LoggedChange] = field(default_factory=list)
    input_timestamp: str | float | None = None
    effort: object = None
    model: str = "unknown"


class ClaudeCodeFormat(LogFormat):
    """JSON Lines with a row for each content block. The rows of one response share its id, and repeat its usage."""

    name = "Claude Code"
    file_patterns = ("*.jsonl", "model-calls/*.jsonl.record")

    @override
    def list_directories(self) -> Iterable[Path]:
        yield resolve_directory("CLAUDE_CONFIG_DIR", "~/.claude") / "projects"
        if not os.environ.get("CLAUDE_CONFIG_DIR"):
            yield resolve_directory("XDG_CONFIG_HOME", "~/.config") / "claude" / "projects"

    @override
    def get_subagent_directory(self, file: LogFile) -> Path:
        return file.path.with_suffix("") / "subagents"

    @override
    def matches_file(self, file: LogFile) -> bool:
        return "type" in file.first_row and not _FIRST_ROW_KEYS.isdisjoint(file.first_row)

    @override
    def read_requests(self, file: LogFile) -> Iterator[LoggedRequest]:
        responses: dict[str, tuple[LoggedRequest, _Usage, Decimal | None]] = {}
        states: dict[str, _AgentState] = {}
        agent_by_uuid: dict[str | None, str] = {}
        for line, row in file.read_rows(_Row, '"usage"'):
            if not (row.message or row.subtype or (row.attachment and row.attachment.type == "model_call")):
                continue
            file.release = row.version or file.release
            agent_id = _identify_agent(row, agent_by_uuid) if row.is_sidechain else ""
            state = states.get(agent_id) or states.setdefault(agent_id, _AgentState(agent_id))
            if not (message := _find_response(row, state)):
                continue
            if (usage := message.usage) is None:
                if row.message:
                    file.record_skip(line)
                continue
            response_id = message.id or message.request_id or row.request_id or row.uuid or f"{file.name} {line}"
            if earlier := responses.get(response_id):
                if usage.output_tokens > earlier[1].output_tokens:
                    responses[response_id] = earlier[0], usage, row.cost_usd
            elif usage.output_tokens or usage.input_tokens:  # A fork copies some responses with their counts set to 0.
                request = _start_request(LogLocation(file.name, line), row, state, message)
                request.id = response_id
                responses[response_id] = request, usage, row.cost_usd
        for request, usage, cost in responses.values():
            request.receipt = _build_receipt(usage, cost)
            yield request
            if usage.iterations:
                yield from _list_extra_requests(request, usage.iterations)


def _identify_agent(row: _Row, agent_by_uuid: dict[str | None, str]) -> str:
    """Return a sub-agent's id. Releases without `agentId` interleave sub-agents, which their first rows identify."""
    if row.agent_id:
        return row.agent_id
    return agent_by_uuid.setdefault(row.uuid, agent_by_uuid.get(row.parent_uuid, row.uuid))


def _find_response(row: _Row, state: _AgentState) -> _Message | None:
    """Return the model's response in `row`, or else update `state` for the next one."""
    if row.message and (row.message.usage or row.type == "assistant"):
        return row.message if row.message.model != "<synthetic>" else None
    if row.type == "user":
        state.input_timestamp = row.timestamp
    elif row.subtype in _CHANGE_BY_SUBTYPE:
        state.changes.append(_CHANGE_BY_SUBTYPE[row.subtype])
    elif row.attachment:
        if row.attachment.request:
            state.model = row.attachment.request.model or state.model
        return row.attachment.response
    return None


def _start_request(location: LogLocation, row: _Row, state: _AgentState, message: _Message) -> LoggedRequest:
    request = LoggedRequest(
        location,
        "anthropic",
        message.model or state.model,
        time=parse_timestamp(state.input_timestamp or row.timestamp),
        conversation_id=row.session_id or location.file,
        parent_id=row.request_session_id or "",
        agent_id=state.agent_id,
        project=get_project_name(row.cwd),
    )
    state.input_timestamp = None
    if row.attachment:
        request.purpose = "compaction" if row.attachment.source == "compact" else "auxiliary"
        return request
    if state.effort not in (None, row.effort):
        state.changes.append("setting")
    request.changes = tuple(dict.fromkeys(state.changes))
    state.changes, state.effort = [], row.effort
    return request


def _list_extra_requests(request: LoggedRequest, iterations: list[_Usage]) -> Iterator[LoggedRequest]:
    """Yield the iterations that the response's own counts exclude: a server-side compaction, or an advisor's."""
    for index, usage in enumerate(iterations):
        if usage.type in _PURPOSE_BY_ITERATION_TYPE:
            yield replace(
                request,
                id=f"{request.id} {index}",
                model=usage.model or request.model,
                receipt=_build_receipt(usage, None),
                purpose=_PURPOSE_BY_ITERATION_TYPE[usage.type],
            )


def _build_receipt(usage: _Usage, cost: Decimal | None) -> Receipt:
    read_tokens, write_tokens = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    reply_iterations = [item for item in usage.iterations or () if item.type not in _PURPOSE_BY_ITERATION_TYPE]
    return Receipt(
        Usage(usage.input_tokens, read_tokens, write_tokens, usage.output_tokens),
        usage.cache_creation.ephemeral_1h_input_tokens if usage.cache_creation else 0,
        usage.server_tool_use.web_search_requests if usage.server_tool_use else 0,
        tuple([(key, value) for key, value in PREMIUM_TIERS if getattr(usage, key) == value]),
        cost=cost,
        context=_build_receipt(reply_iterations[-1], None).usage.prompt if len(reply_iterations) > 1 else None,
    )
