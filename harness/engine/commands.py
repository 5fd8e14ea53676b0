"""The engine's commands for messages and tool calls. They sanitize untrusted text before recording it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from harness.engine import gate, message_conversion
from harness.engine.call_batch import PENDING_STAGES
from harness.engine.engine import Engine
from harness.engine.events import (
    CallEdited,
    CallFinished,
    CallStage,
    CallStageChanged,
    HistoryCompacted,
    HistoryImported,
    HistoryRewound,
    NestedCallDecided,
    UserMessageAdded,
)
from harness.engine.state import ConversationState
from harness.model.content import JSON, Part, replace_surrogates, text_of
from harness.model.errors import ConfigError, StateError
from harness.model.messages import Call, Message, ResultStatus, ToolResult
from harness.planning.injected_text import escape_labels

# Messages


def add_user_message(
    engine: Engine, content: tuple[Part, ...], suffix: str = "", message_id: str | None = None
) -> None:
    """Sanitize `content` and queue it as a user message. `suffix` is library text, and is not sanitized."""
    engine.record_event(UserMessageAdded(message_conversion.sanitize_parts(content), suffix, message_id))


def start_turn(engine: Engine, content: tuple[Part, ...], suffix: str = "", message_id: str | None = None) -> None:
    """Queue a prompt and close the open calls. If any call is in approval, the unstarted calls stay open."""
    abandon_external_calls(engine)
    approval_calls = engine.state.history.batch.list_open_calls(*PENDING_STAGES, CallStage.APPROVED)
    close_open_calls(engine, keep_unstarted=bool(approval_calls))
    add_user_message(engine, content, suffix, message_id)


def import_history(engine: Engine, messages: list[Message]) -> bool:
    """Replace the history with `messages`. Return whether any tool result in them had to be truncated."""
    normalized = message_conversion.normalize_messages(messages, engine.state.offers)
    limit = engine.state.settings.max_result_chars
    results = ((index, message.content) for index, message in enumerate(normalized) if message.role == "tool")
    truncated_results = tuple(
        (index, _truncate_result(content, limit)) for index, content in results if exceeds_result_limit(content, limit)
    )
    engine.record_event(HistoryImported(normalized, truncated_results))
    return bool(truncated_results)


def rewind_history(engine: Engine, index: int) -> None:
    """Remove the messages from `index` on. The state must have been replayed in full, not from a checkpoint.

    Raises:
        ConfigError: If `index` is not an integer or is out of range.
    """
    history = engine.state.history
    messages = message_conversion.list_messages(engine.state)
    if isinstance(index, bool) or not isinstance(index, int) or not -len(messages) <= index <= len(messages):
        raise ConfigError(
            f"rewind() requires an integer index into `messages`, which has {len(messages)} items; got {index!r}."
        )
    index = index + len(messages) if index < 0 else index
    if index == len(messages):
        return
    if index < history.message_log.first_live_index:
        import_history(engine, messages[:index])
        return
    batch_before = history.batch
    engine.record_event(HistoryRewound(index))
    if history.batch is not batch_before:
        for call in history.batch.open_calls:  # The rewind removed their results, and they must not run again.
            finish_call(engine, call, gate.RESULT_MISSING_MESSAGE, "interrupted")


def compact_history(engine: Engine, summary: str, *, covered: Sequence[UserMessageAdded] = (), keep: int = 0) -> None:
    """Replace the history with `summary`, and record a checkpoint.

    Args:
        engine: The conversation's engine.
        summary: The summary text.
        covered: The queued messages that `summary` includes. Messages that were queued later are kept.
        keep: The number of most recent exchanges to keep verbatim.
    """
    history = engine.state.history
    covered_count = sum(1 for message in history.outbox.messages if any(message is candidate for candidate in covered))
    turn_is_open = (
        history.is_in_tool_loop or history.is_paused or bool(history.outbox.continuation_prompt or covered_count)
    )
    engine.record_event(
        HistoryCompacted(escape_labels(summary), covered_count, continues_turn=turn_is_open, kept_exchange_count=keep)
    )
    engine.record_checkpoint()


# Tool calls


def finish_call(
    engine: Engine, call: Call, content: str | tuple[Part, ...], status: ResultStatus = "ok", hint: str = ""
) -> None:
    """Record the result of `call`, unless it has one. `hint` tells the model how to read a truncated remainder."""
    state = engine.state
    batch, limit = state.history.batch, state.settings.max_result_chars
    if not batch.is_open(call.id):
        return
    parts = message_conversion.sanitize_parts((content,) if isinstance(content, str) else content)
    edit = batch.edits.get(call.id)
    if edit and edit.by_approver and batch.has_started(call.id):
        parts = (f"[It was approved, and ran, with these arguments instead: {json.dumps(edit.arguments)}]", *parts)

    if exceeds_result_limit(parts, limit):
        engine.record_event(
            CallFinished(call.id, _truncate_result(parts, limit, hint), status, full_text=text_of(parts))
        )
    else:
        engine.record_event(CallFinished(call.id, parts, status))


def exceeds_result_limit(result: tuple[Part, ...], limit: int) -> bool:
    """Return whether the text parts of `result` total more than `limit` characters."""
    return sum(len(part) for part in result if isinstance(part, str)) > limit


def _truncate_result(result: tuple[Part, ...], limit: int, hint: str = "") -> tuple[Part, ...]:
    full_text = text_of(result)
    notice = f"[The tool ran, but its result has {len(full_text):,} characters and was cut at {limit:,}.{hint}]"
    return (f"{full_text[:limit]}\n{notice}", *(part for part in result if not isinstance(part, str)))


def close_open_calls(engine: Engine, *, keep_unstarted: bool = False) -> None:
    """Give each open call an error result for its stage, so that the history is valid and no call runs twice.

    Calls that are still executing in this process stay open. With `keep_unstarted`, so does every call that is not at
    `CallStage.STARTED`.
    """
    batch = engine.state.history.batch
    for call in batch.open_calls:
        if batch.get_stage(call.id) == CallStage.STARTED:
            if call.id not in engine.running_call_ids:
                finish_call(engine, call, gate.INTERRUPTED_MESSAGE, "interrupted")
        elif keep_unstarted:
            continue
        elif batch.get_stage(call.id) in (CallStage.SUSPENDED, CallStage.AWAITING_RESULT):
            finish_call(engine, call, gate.INTERRUPTED_MESSAGE, "interrupted")
        else:
            finish_call(engine, call, gate.NOT_STARTED_MESSAGE, "not_started")


def get_call_result(engine: Engine, call: Call) -> ToolResult | None:
    """Return the result of `call` under the application's tool name, or None if it has no result yet."""
    result = engine.state.history.batch.results.get(call.id)
    return result and replace(result, call=gate.resolve_call(result.call, engine.state))


# Pending calls


class PendingCall(NamedTuple):
    """A call that awaits the application.

    Attributes:
        call: The call. The id of a sub-agent's call has the form "outer/inner".
        outer: The call of this session that is paused: `call` itself, or the one that runs its sub-agent.
        is_withdrawn: Whether it awaits a result although its tool is no longer offered. The application may have run
            it, so its result is accepted, but it is not listed in `pending`.
    """

    call: Call
    outer: Call
    is_withdrawn: bool

    @property
    def nested_call_id(self) -> str:
        """For a sub-agent's call, its id in that sub-agent."""
        return self.call.id.removeprefix(f"{self.outer.id}/")


def iter_pending_calls(state: ConversationState) -> Iterator[PendingCall]:
    """Yield each call that awaits approval or a result, including those of suspended sub-agents."""
    batch = state.history.batch
    for open_call in batch.list_open_calls(*PENDING_STAGES):
        outer, stage = gate.resolve_call(open_call, state), batch.get_stage(open_call.id)
        if stage == CallStage.AWAITING_APPROVAL:
            yield PendingCall(outer, outer, False)
        elif stage == CallStage.AWAITING_RESULT:
            is_rejected = gate.find_rejection_message(outer, state) is not None
            yield PendingCall(replace(outer, awaits_result=True), outer, is_rejected)
        else:
            withdrawn_tools = batch.withdrawn_tools.get(outer.id, set())
            for inner in batch.list_undecided_calls(outer.id):
                is_withdrawn = inner.awaits_result and not withdrawn_tools.isdisjoint((outer.name, inner.name))
                yield PendingCall(replace(inner, id=f"{outer.id}/{inner.id}"), outer, is_withdrawn)


def list_pending_calls(engine: Engine) -> list[Call]:
    """Return the calls that the application must approve, deny or run."""
    return [pending.call for pending in iter_pending_calls(engine.state) if not pending.is_withdrawn]


def get_pending_call(engine: Engine, call_id: str, *, awaits_result: bool) -> PendingCall:
    """Return the pending call `call_id`. Raises `StateError` unless its `awaits_result` has the given value."""
    pending = next((pending for pending in iter_pending_calls(engine.state) if pending.call.id == call_id), None)
    if pending is None and awaits_result:
        raise StateError(f"Call {call_id!r} awaits no result: it has one already, or was never in `pending`.")
    if pending is None:
        raise StateError(f"Call {call_id!r} does not wait for approval. Pass a call from `pending`.")
    if pending.call.awaits_result and not awaits_result:
        raise StateError(f"Call {call_id!r} awaits a result, not approval. Pass it to submit_result().")
    if awaits_result and not pending.call.awaits_result:
        raise StateError(f"Call {call_id!r} awaits approval, not a result. Pass it to approve() or deny().")
    return pending


def decide_call(
    engine: Engine, call_id: str, *, approved: bool, reason: str = "", arguments: JSON | None = None
) -> None:
    """Approve or deny the pending call `call_id`. Replacement `arguments` are validated when the call starts.

    Raises:
        StateError: If `call_id` does not await approval.
    """
    pending = get_pending_call(engine, call_id, awaits_result=False)
    outer = pending.outer
    if outer.id != call_id:
        inner_id = pending.nested_call_id
        engine.record_event(NestedCallDecided(outer.id, inner_id, approved, replace_surrogates(reason), arguments))
    elif not approved:
        finish_call(engine, outer, f"{gate.DENIED_MESSAGE} {reason}".strip(), "refused")
    else:
        if arguments is not None:
            engine.record_event(CallEdited(call_id, arguments, by_approver=True))
        engine.record_event(CallStageChanged(call_id, CallStage.APPROVED))


def abandon_external_calls(engine: Engine) -> None:
    """Close as interrupted each call that awaits only a result, whether its own or its sub-agent's."""
    pending_calls = list(iter_pending_calls(engine.state))
    in_approval = {pending.outer.id for pending in pending_calls if not pending.call.awaits_result}
    for pending in pending_calls:
        if pending.outer.id not in in_approval:
            finish_call(engine, pending.outer, gate.INTERRUPTED_MESSAGE, "interrupted")
