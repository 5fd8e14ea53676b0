"""Tracks running tool calls, which can outlive a cancelled run, and identifies the call that a tool's code is in."""

import asyncio
import contextlib
from collections.abc import Iterable, Iterator
from concurrent import futures
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial

from harness.engine import commands, gate
from harness.engine.events import CallStage
from harness.model.errors import StateError
from harness.model.messages import Call
from harness.runtime.core.event_log import EventLog, atomic
from harness.runtime.effects.cancellation import CancellationToken, RunCancelled
from harness.runtime.effects.effect_types import EffectGenerator, EventChannel, Invoke
from harness.runtime.registry.tool_registry import ToolRegistry
from harness.tools.tool import Tool

GRACE_SECONDS = 25.0
"""The time that `run()` and `close()` wait for a running call whose tool has no longer `timeout`."""


@dataclass(eq=False)
class RunningCall:
    """A tool call from the time it is scheduled until its outcome is recorded.

    Attributes:
        tracker: The call tracker of the session that runs the call.
        registry: The tool registry of that session, for the built-in tools.
        call: The call, with its final arguments once `is_invoked` is set.
        tool: The tool to invoke.
        session: A strong reference to the session, which would release its journal if it were garbage collected.
        events: The channel for the events of its sub-agents, if its run is streamed.
        is_inline: Whether it runs on the run's own thread.
        continuation: The remainder of an inline handler, which yields stream events and returns the result.
        is_invoked: Whether the tool's handler has been started.
        is_detached: Whether its run was cancelled or interrupted. The call continues, and its result is still stored.
        is_timed_out: Whether it exceeded the tool's `timeout`.
        task: The asyncio task that runs it, in an async session.
        completion: Resolved once the outcome is recorded.
    """

    tracker: "CallTracker"
    registry: ToolRegistry
    call: Call
    tool: Tool
    session: object
    events: EventChannel | None = None
    is_inline: bool = False
    continuation: EffectGenerator[object] | None = None
    is_invoked: bool = False
    is_detached: bool = False
    is_timed_out: bool = False
    task: asyncio.Task[object] | None = None
    completion: futures.Future[None] = field(default_factory=futures.Future)


class CallTracker:
    """One session's running calls. `running_calls` maps each call id to its `RunningCall`."""

    def __init__(self, event_log: EventLog) -> None:
        self.event_log = event_log
        self.running_calls: dict[str, RunningCall] = {}
        event_log.engine.running_call_ids = self.running_calls

    @atomic
    def register_call(self, running_call: RunningCall) -> bool:
        """Start tracking `running_call`. Return False, without tracking it, if its run has already stopped."""
        if not running_call.is_detached:
            self.running_calls[running_call.call.id] = running_call
        return not running_call.is_detached

    @atomic
    def unregister_call(self, running_call: RunningCall) -> None:
        """Stop tracking `running_call`. If it started and has no result, record it as interrupted."""
        call = running_call.call
        if self.running_calls.get(call.id) is running_call:
            del self.running_calls[call.id]
            if self.event_log.state.history.batch.get_stage(call.id) == CallStage.STARTED:
                commands.finish_call(self.event_log.engine, call, gate.INTERRUPTED_MESSAGE, "interrupted")

    def join_running_calls(self) -> EffectGenerator[None]:
        """Wait for the calls that a cancelled run left running, so that the model receives their results."""
        if calls := list(self.running_calls.values()):
            with contextlib.suppress(RunCancelled):  # The run then ends at its first check.
                yield Invoke(partial(wait_for_calls, calls, GRACE_SECONDS), is_interruptible=True)
                abandon_calls(calls)


call_stack: ContextVar[tuple[RunningCall, ...]] = ContextVar("harness_running", default=())
"""The calls that enclose the current code, innermost last. A sub-agent's call is nested in its parent's."""


def get_current_call() -> RunningCall:
    """Return the innermost call that encloses the current code. Raises `StateError` outside a tool."""
    if not call_stack.get():
        raise StateError("current_session() works only inside a tool that a session is running.")
    return call_stack.get()[-1]


def check_enclosing_calls() -> None:
    """Raise `StateError`, to stop a sub-agent, if a call that encloses it has timed out or been cancelled."""
    if any(call.is_detached or call.is_timed_out for call in call_stack.get()):
        raise StateError("The tool call that started this run has timed out or been cancelled.")


@contextlib.contextmanager
def track_run(event_log: EventLog) -> Iterator[CancellationToken]:
    """Yield the token of a new run, which its ancestors and the sessions of the enclosing calls can cancel too."""
    callers = [call.tracker.event_log for call in call_stack.get()]
    owners = {owner for member in (event_log, *callers) for owner in member.iter_lineage()}
    cancellation = CancellationToken()
    try:
        for owner in owners:
            owner.dependent_runs[cancellation] = None
        event_log.cancellation = cancellation
        if any(caller.is_cancelled for caller in callers):
            cancellation.cancel()
        yield cancellation
    finally:
        event_log.cancellation = None
        for owner in owners:
            owner.dependent_runs.pop(cancellation, None)


def wait_for_calls(calls: list[RunningCall], default_timeout: float) -> None:
    """Block until `calls` complete, for at most `default_timeout` seconds or their tools' longest `timeout`."""
    timeout = max((call.tool.timeout or 0 for call in calls), default=0)
    futures.wait([call.completion for call in calls], max(timeout, default_timeout))


def abandon_calls(calls: Iterable[RunningCall]) -> None:
    """Record the incomplete `calls` as interrupted, and cancel their tasks. A thread cannot be cancelled."""
    for call in calls:
        if call.completion.done():
            continue
        call.is_detached = True
        call.tracker.unregister_call(call)
        if call.task:
            with contextlib.suppress(RuntimeError):  # Raised if the task's event loop is closed.
                call.task.get_loop().call_soon_threadsafe(call.task.cancel)
