"""Closes a session without losing the results of the calls that are still running."""

import os
from functools import partial

from harness.runtime.components import SessionComponents
from harness.runtime.core.event_log import EventLog, atomic
from harness.runtime.effects.threads import start_thread
from harness.runtime.tool_calls.call_tracker import (
    GRACE_SECONDS,
    RunningCall,
    abandon_calls,
    call_stack,
    wait_for_calls,
)

MAX_BACKGROUND_SECONDS = 600.0
"""The time that a closed session keeps its journal and servers for a running call whose tool has no longer timeout."""


def close_session(components: SessionComponents) -> None:
    """Prevent new requests and calls in the session and its sub-agents, wait for running calls, and release it."""
    event_log = components.event_log
    if event_log.tree.pid != os.getpid():
        event_log.is_closed = True
        return
    _mark_closed(event_log)
    calls = _list_running_calls(components)
    try:
        # A tool that closes its own session must not wait for itself.
        wait_for_calls([call for call in calls if call not in call_stack.get()], GRACE_SECONDS)
    finally:
        if all(call.completion.done() for call in calls):
            _save_and_release(components)
        else:
            start_thread(partial(_release_after_calls, components, calls))
            event_log.save()


def can_close_block(components: SessionComponents) -> bool:
    """Return whether `close_session` may wait for a call, a journal write or an MCP server's process."""
    return bool(
        components.registry.catalog.attached_servers
        or components.children
        or components.tracker.running_calls
        or components.event_log.writer.journal is not None
    )


@atomic
def _mark_closed(event_log: EventLog) -> None:
    event_log.is_closed = True
    if event_log.cancellation:  # The run ends only after the journal has been released.
        event_log.record_run_state(is_running=False)


@atomic
def _list_running_calls(components: SessionComponents) -> list[RunningCall]:
    return [call for member in components.iter_subtree() for call in member.tracker.running_calls.values()]


def _release_after_calls(components: SessionComponents, calls: list[RunningCall]) -> None:
    wait_for_calls(calls, MAX_BACKGROUND_SECONDS)
    abandon_calls(calls)
    _save_and_release(components)


def _save_and_release(components: SessionComponents) -> None:
    try:
        components.event_log.save()
    finally:
        for member in list(components.iter_subtree()):
            member.release_resources()
