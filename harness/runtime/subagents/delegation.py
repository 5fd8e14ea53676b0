"""Exposes a session as a tool of another session. A call is suspended while the sub-agent has pending calls."""

from dataclasses import replace
from itertools import takewhile
from typing import Any

from harness.engine import commands, gate
from harness.engine.call_batch import CallBatch
from harness.engine.engine import Engine
from harness.engine.events import CallSuspended, Event, NestedCallDecided, OfferAction, OfferChanged
from harness.engine.history_edits import format_result_as_json
from harness.engine.journal import records
from harness.model.content import Part, to_prompt_parts
from harness.model.errors import HarnessError, UnknownEffect
from harness.model.messages import Call, ToolResult
from harness.model.usage import Usage
from harness.runtime.components import SessionComponents
from harness.runtime.core.event_log import EventLog, atomic
from harness.runtime.core.persistence import load_serialized
from harness.runtime.effects.drivers import arun_effects
from harness.runtime.effects.effect_types import EffectGenerator
from harness.runtime.loop.agent_loop import AgentLoop, ExclusiveRunner, RunConfig
from harness.runtime.loop.results import RunResult
from harness.runtime.registry.revocations import find_phase_revocations
from harness.runtime.subagents.forwarding import create_event_handler, run_blocking_task
from harness.runtime.tool_calls.call_tracker import RunningCall, call_stack
from harness.runtime.tool_calls.executor import SuspendCall
from harness.runtime.tool_calls.external_results import record_external_result
from harness.runtime.tool_calls.history_tool import restore_history_tool
from harness.stores import text_format
from harness.tools.tool import Tool

_TASK_SCHEMA = {
    "type": "object",
    "properties": {"task": {"type": "string"}},
    "required": ["task"],
    "additionalProperties": False,
}


class TaskDelegate:
    """Runs the tasks that a calling session sends to a sub-agent through the tool of `as_tool()`."""

    def __init__(self, components: SessionComponents, config: RunConfig, run_exclusively: ExclusiveRunner) -> None:
        self.event_log = components.event_log
        self._components = components
        self._config = config
        self._run_exclusively = run_exclusively

    def build_tool(self, name: str, description: str) -> Tool:
        """Return a tool that runs its `task` argument as one turn of the sub-agent."""

        def run_task(task: str) -> Any:
            caller = _find_direct_call(run_task)
            return run_blocking_task(self._run_exclusively(self._run_task(task, caller)), caller)

        async def arun_task(task: str) -> Any:
            caller = _find_direct_call(arun_task)
            return await arun_effects(self._run_exclusively(self._run_task(task, caller)), create_event_handler(caller))

        return Tool(name, description, _TASK_SCHEMA, arun_task if self.event_log.tree.is_async else run_task)

    def _run_task(self, task: str, caller: RunningCall | None) -> EffectGenerator[str]:
        """Run `task`. If it fails after a tool has run, the error carries the results, which may not be stored."""
        batch, result_ids = self.event_log.read_state(
            lambda state: (state.history.batch, set(state.history.batch.results))
        )
        try:
            return (yield from self._run_until_answered(task, caller))
        except HarnessError as error:
            if not (results := self._list_new_results(batch, result_ids)):
                raise
            cause = "was cancelled" if self.event_log.is_cancelled else f"stopped with {type(error).__name__}"
            heading = f"The sub-agent {cause} before it answered. Its last calls:"
            raise UnknownEffect("\n".join([heading, *map(format_result_as_json, results)])) from error

    @atomic
    def _list_new_results(self, old_batch: CallBatch, old_ids: set[str]) -> list[ToolResult]:
        """Return the results of those calls of the last reply that were started during this task."""
        batch = self.event_log.state.history.batch
        results = (
            result for call_id, result in batch.results.items() if batch is not old_batch or call_id not in old_ids
        )
        return [result for result in results if batch.has_started(result.call.id)]

    def _run_until_answered(self, task: str, caller: RunningCall | None) -> EffectGenerator[str]:
        suspension, decisions = _get_suspension(caller.tracker.event_log, caller.call.id) if caller else (None, [])
        if caller and suspension:
            self._resume_suspended(suspension, decisions, caller.tracker.event_log)
            result = yield from self._run_turn(None, caller)
        else:
            self._close_stale_calls()
            result = yield from self._run_turn(to_prompt_parts(task), caller)

        while result.pending:
            if caller:
                raise SuspendCall(result.pending, self._serialize_session())
            self._apply_decisions([_build_denial(call) for call in result.pending])
            result = yield from self._run_turn(None, caller)
        return result.text

    def _run_turn(self, prompt: tuple[Part, ...] | None, caller: RunningCall | None) -> EffectGenerator[RunResult[Any]]:
        stream = caller is not None and caller.events is not None
        result = yield from AgentLoop(self._components, self._config, stream=stream).run_turn(prompt)
        if stream:
            yield result
        if result.stop == "cancelled":
            raise UnknownEffect("The sub-agent was cancelled before it answered, so its task may be partly done.")
        return result

    @atomic
    def _close_stale_calls(self) -> None:
        """Close any calls that are still open from an earlier task, which the caller has abandoned."""
        commands.close_open_calls(self.event_log.engine)

    @atomic
    def _apply_decisions(self, decisions: list[NestedCallDecided]) -> None:
        """Apply `decisions`. A call that still awaits a result was withdrawn in the caller, so it is closed."""
        engine = self.event_log.engine
        for decision in decisions:
            call_id, approved = decision.nested_call_id, decision.approved
            if decision.content is None:
                commands.decide_call(
                    engine, call_id, approved=approved, reason=decision.reason, arguments=decision.arguments
                )
            else:
                record_external_result(self._components.registry, call_id, decision.content, is_error=not approved)
        commands.abandon_external_calls(engine)

    # Suspension

    def _serialize_session(self) -> str:
        """Return the sub-agent's events as text, to be stored in the caller's journal."""
        self.event_log.load_skipped_events()
        return text_format.dumps(map(records.encode_event, self._list_events_to_store()))

    @atomic
    def _list_events_to_store(self) -> list[Event]:
        """Return all events, without the nested sub-agents that completed suspensions contain."""
        active = list(self.event_log.state.history.batch.suspensions.values())
        return [
            replace(event, journal="") if isinstance(event, CallSuspended) and event not in active else event
            for event in self.event_log.engine.events
        ]

    def _resume_suspended(
        self, suspension: CallSuspended, decisions: list[NestedCallDecided], caller_log: EventLog
    ) -> None:
        """Apply `decisions` to the pending calls. After a restart, first restore the sub-agent from `suspension`."""
        if not self._is_waiting_for(suspension):
            if self.event_log.writer.journal is not None or not self._is_unused():
                raise UnknownEffect(
                    "The sub-agent has moved on since it asked for approval, so its task was left undone."
                )
            engine, _ = load_serialized(suspension.journal, self.event_log.plugins, None)
            self._restore_engine(engine, _build_missed_revocation(caller_log, suspension))
        self._apply_decisions(decisions)

    @atomic
    def _is_waiting_for(self, suspension: CallSuspended) -> bool:
        waiting_calls = [pending.call for pending in commands.iter_pending_calls(self.event_log.state)]
        return all(call in waiting_calls for call in suspension.pending_calls)

    @atomic
    def _is_unused(self) -> bool:
        """Return whether the sub-agent has sent no request. Restoring any other would discard its history."""
        ledger = self.event_log.state.ledger
        return not ledger.entries and ledger.usage == Usage()

    @atomic
    def _restore_engine(self, stored: Engine, missed_revocation: OfferChanged) -> None:
        """Continue with the `stored` history, on the current model and with no tools beyond the current ones."""
        registry, connection = self._components.registry, self._components.connection
        registry.refresh_offers()
        current_state = self.event_log.state
        self.event_log.replace_engine(stored)
        current, previous = current_state.offers, stored.state.offers
        redefined = (name for name in previous.known if current.known.get(name) != previous.known[name])
        # A tool that only an ancestor's phase excludes is revoked by the next refresh, until that phase ends.
        not_offered = previous.known.keys() - current.current.keys() - find_phase_revocations(current.revoked)
        not_offered -= current.filtered & current.scopes[-1].names - current.revoked.keys()
        skill_names = previous.instructions.keys() - current.active_instructions.keys()
        skill_names -= find_phase_revocations(current.group_cooldowns)
        stored.record_event(
            OfferChanged(
                OfferAction.REVOKE, tuple({*redefined, *not_offered} - previous.pinned), tuple(sorted(skill_names))
            )
        )
        stored.record_event(missed_revocation)
        restore_history_tool(registry)
        connection.apply_settings(connection.endpoint, current_state.settings)


def _build_denial(call: Call) -> NestedCallDecided:
    """Return the decision on a pending call of a sub-agent that cannot be suspended."""
    if call.awaits_result:
        return NestedCallDecided("", call.id, False, content=(gate.format_rejection("nobody is there to run it"),))
    return NestedCallDecided("", call.id, False, "Nobody is there to approve it.")


def _find_direct_call(handler: object) -> RunningCall | None:
    """Return the current call if `handler` is its handler. A call through other code cannot be suspended."""
    calls = call_stack.get()
    return calls[-1] if calls and calls[-1].tool.handler is handler else None


@atomic
def _get_suspension(caller_log: EventLog, call_id: str) -> tuple[CallSuspended | None, list[NestedCallDecided]]:
    """Return the suspension of the call `call_id`, if any, and the decisions on its pending calls."""
    batch = caller_log.state.history.batch
    return batch.suspensions.get(call_id), list(batch.decisions.get(call_id, ()))


@atomic
def _build_missed_revocation(caller_log: EventLog, suspension: CallSuspended) -> OfferChanged:
    """Return a revocation of all that the caller has retracted since `suspension`, which `offered=` must not undo."""
    offers = caller_log.state.offers
    later_events = takewhile(lambda event: event != suspension, reversed(caller_log.engine.events))
    retractions = [
        event for event in later_events if isinstance(event, OfferChanged) and event.action == OfferAction.RETRACT
    ]
    names = {name for event in retractions for name in event.names} & offers.retracted
    toolset_names = {name for event in retractions for name in event.groups} & offers.retracted_groups
    return OfferChanged(OfferAction.REVOKE, tuple(sorted(names)), tuple(sorted(toolset_names)))
