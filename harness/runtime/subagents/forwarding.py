"""Forwards a sub-agent's stream events to the stream of the call in which it runs."""

import contextvars
from collections.abc import Generator
from typing import Any

from harness.runtime.core.event_log import EventLog
from harness.runtime.effects.drivers import EventHandler, iter_events, run_effects
from harness.runtime.effects.effect_types import EffectGenerator
from harness.runtime.loop.results import SubAgentEvent
from harness.runtime.tool_calls.call_tracker import RunningCall, call_stack


def find_event_handler(event_log: EventLog) -> EventHandler | None:
    """Return the handler for a run of `event_log`, if it is inside a streamed call of a session in the same tree."""
    calls = call_stack.get()
    return create_event_handler(calls[-1]) if calls and calls[-1].tracker.event_log.tree is event_log.tree else None


def create_event_handler(caller: RunningCall | None) -> EventHandler | None:
    """Return a function that adds a sub-agent's event to the stream of `caller`, or None if that is not streamed."""
    if caller is None or (channel := caller.events) is None:
        return None

    def forward_event(event: Any) -> None:
        if not isinstance(event, str):  # The last event of a delegated task is its answer.
            channel.put_event(SubAgentEvent(caller.call, event))

    return forward_event


def run_blocking_task(task: EffectGenerator[None], caller: RunningCall | None) -> Any:
    """Run `task` as the handler of `caller`, and return its answer.

    A handler on the stream's own thread would delay every event until it returns. So `task` is then left to the
    executor, as `caller.continuation`, and its tools still run on that thread.
    """
    if caller is None or caller.events is None or not caller.is_inline:
        return run_effects(task, create_event_handler(caller))
    caller.continuation = _iter_wrapped_events(iter_events(task), caller, contextvars.copy_context())
    return ""


def _iter_wrapped_events(
    events: Generator[Any, None, None], caller: RunningCall, context: contextvars.Context
) -> EffectGenerator[str]:
    """Advance `events` in the handler's `context`, which the stream's consumer must not see, and return the answer."""
    try:
        while not isinstance(event := context.run(next, events), str):
            yield SubAgentEvent(caller.call, event)
        return event
    finally:
        context.run(events.close)
