"""Thread-safe access to one session's engine, and the persistence and publication of its events.

Every function that reads or modifies the engine or the tool catalog is decorated with `@atomic`, or is called by one
that is. This is the only module that acquires the session tree's lock. No file, process or network I/O may block
while that lock is held.
"""

import asyncio
import contextlib
import functools
import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Concatenate, Literal, ParamSpec, Protocol, TypeVar

from harness.engine.engine import Engine
from harness.engine.events import Event, RunStateChanged, UnsupportedToolsChanged
from harness.engine.journal import migrations
from harness.engine.message_ids import stamp_event
from harness.engine.state import ConversationState
from harness.model.errors import JournalError, StateError
from harness.planning.strategies import Strategy
from harness.providers.plugin_registry import PluginRegistry
from harness.runtime.core.persistence import JournalWriter
from harness.runtime.core.session_tree import SessionPath, SessionTree
from harness.runtime.effects.cancellation import CancellationToken
from harness.runtime.effects.effect_types import AccessJournal, EffectGenerator

logger = logging.getLogger("harness")
ChildPurpose = Literal["sub-agent", "compaction"]
Rollback = Callable[[], None]


class EventLogUser(Protocol):
    """A component whose methods can be decorated with `atomic`."""

    event_log: "EventLog"


P = ParamSpec("P")
R = TypeVar("R")
OwnerT = TypeVar("OwnerT", bound="EventLog | EventLogUser")


def atomic(function: Callable[Concatenate[OwnerT, P], R]) -> Callable[Concatenate[OwnerT, P], R]:
    """Run `function` under the session tree's lock, then publish its events to plugins.

    The first argument of `function` must be an `EventLog` or have an `event_log` attribute.
    """

    @functools.wraps(function)
    def call_with_lock(owner: OwnerT, /, *args: P.args, **kwargs: P.kwargs) -> R:
        event_log = owner if isinstance(owner, EventLog) else owner.event_log
        tree = event_log.tree
        if tree.pid != os.getpid():
            tree.reset_after_fork()
        with tree.lock:
            event_log.engine.recover_state()
            try:
                return function(owner, *args, **kwargs)
            finally:
                event_log.publish_events()

    return call_with_lock


def atomic_and_saved(function: Callable[Concatenate[OwnerT, P], R]) -> Callable[Concatenate[OwnerT, P], R]:
    """Apply `atomic`, and then save the new events. If the write raises, the change remains in effect."""
    locked_function = atomic(function)

    @functools.wraps(function)
    def call_and_save(owner: OwnerT, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result = locked_function(owner, *args, **kwargs)
        event_log = owner if isinstance(owner, EventLog) else owner.event_log
        event_log.save_soon()
        return result

    return call_and_save


class EventLog:
    """One session's engine, together with the lock, journal writer and plugins that the pure engine must not hold.

    Attributes:
        engine: The events and the state derived from them.
        tree: The state shared with the session's ancestors and sub-agents.
        plugins: The plugins that receive published events.
        writer: Writes the events to the journal, if there is one.
        parent: The event log of the parent session, or None for a root session.
        purpose: The label of this session's requests in the parent's ledger.
        id: A random identifier, which is not stored.
        path: The ids from the root session to this one.
        is_closed: Whether the session has been closed.
        cancellation: The token of the session's run in progress, or None if there is none.
        dependent_runs: The tokens that `cancel()` sets: those of the session's run, and of its sub-agents' runs.
            They are in order of start, so that a caller is cancelled before its sub-agent can return to it.
    """

    def __init__(
        self,
        engine: Engine,
        tree: SessionTree,
        plugins: PluginRegistry,
        *,
        writer: JournalWriter | None = None,
        parent: "EventLog | None" = None,
        purpose: ChildPurpose = "sub-agent",
    ) -> None:
        engine.stamp_event = functools.partial(stamp_event, create_id=_generate_message_id, clock=tree.clock)
        self.engine = engine
        self.tree = tree
        self.plugins = plugins
        self.writer = writer or JournalWriter()
        self.parent = parent
        self.purpose = purpose
        self.id = os.urandom(8).hex()
        self.path: SessionPath = (*parent.path, self.id) if parent else (self.id,)
        self.is_closed = False
        self.cancellation: CancellationToken | None = None
        self.dependent_runs: dict[CancellationToken, None] = {}
        self._published_count = len(engine.events) if writer or parent else 0

    @property
    def state(self) -> ConversationState:
        """The current state. Outside `@atomic`, use `read_state` for a consistent view."""
        return self.engine.state

    @property
    def has_request_in_flight(self) -> bool:
        """Whether this session is waiting for a response from the model."""
        return self.path in self.tree.in_flight

    @property
    def is_cancelled(self) -> bool:
        """Whether the run in progress has been cancelled."""
        cancellation = self.cancellation
        return cancellation is not None and cancellation.is_cancelled

    def raise_if_cancelled(self) -> None:
        """Raise `RunCancelled` if the run in progress has been cancelled."""
        if cancellation := self.cancellation:
            cancellation.raise_if_cancelled()

    @atomic
    def read_state(self, select: Callable[[ConversationState], R]) -> R:
        """Return `select(state)`, evaluated under the lock."""
        return select(self.state)

    def iter_lineage(self) -> Iterator["EventLog"]:
        """Yield this event log, then those of its ancestors up to the root."""
        event_log: EventLog | None = self
        while event_log:
            yield event_log
            event_log = event_log.parent

    def is_lineage_closed(self) -> bool:
        """Return whether this session or any ancestor is closed."""
        return any(event_log.is_closed for event_log in self.iter_lineage())

    def check_open(self) -> None:
        """Raise `StateError` if this session or any ancestor is closed."""
        if self.is_closed:
            raise StateError("The session is closed. Create a new session, or continue with resume() or loads().")
        if self.parent and self.parent.is_lineage_closed():
            raise StateError("This sub-agent is closed, because its parent session is closed.")

    # The engine

    def get_strategy(self) -> Strategy:
        """Return the strategy that the settings name.

        A stored session may name the strategy of an uninstalled plugin. The result is then "auto", and the validation
        of the settings reports the error.
        """
        strategies = self.plugins.strategies
        return strategies.get(self.state.settings.strategy, strategies["auto"])

    def replace_engine(self, engine: Engine) -> None:
        """Continue with `engine`, for the same model. It must end with the events that are not yet published."""
        previous, self.engine = self.engine, engine
        self._published_count += len(engine.events) - len(previous.events)
        engine.running_call_ids, engine.stamp_event = previous.running_call_ids, previous.stamp_event
        engine.set_target(replace(previous.target, strategy=self.get_strategy()))

    @atomic
    def record_run_state(self, *, is_running: bool) -> None:
        """Record that a run has started or ended, for `read_conversation`. Without a journal, nothing is recorded."""
        if self.writer.journal is not None and self.state.is_running != is_running:
            self.engine.record_event(RunStateChanged(is_running))

    def load_skipped_events(self) -> None:
        """Replay the events before the last checkpoint, which opening a journal skips."""
        if not self.writer.skipped_count:
            return
        with self.writer.lock:
            self._prepend_events(migrations.decode_records(self.writer.read_skipped_records()))

    @atomic
    def _prepend_events(self, events: list[Event]) -> None:
        if not events:
            return
        self.replace_engine(Engine([*events, *self.engine.events]))
        self.writer.written_count += len(events)
        self.writer.skipped_count = 0

    def publish_events(self) -> None:
        """Pass each new event to the `harness_event` hook. With a journal, only saved events are published."""
        events, plugins, writer = self.engine.events, self.plugins, self.writer
        end = writer.written_count if writer.journal is not None or writer.has_released_journal else len(events)
        while self._published_count < end:
            event = events[self._published_count]
            self._published_count += 1
            if isinstance(event, UnsupportedToolsChanged):
                for name, reason in event.reasons.items():
                    logger.warning(
                        "The tool %r is excluded, as %s does not support it: %s",
                        name,
                        self.state.settings.model,
                        reason,
                    )
            if "harness_event" in plugins.implemented_hooks:
                try:
                    plugins.hook.harness_event(event=event, conversation=self.id)
                except Exception:
                    logger.exception("A plugin failed in harness_event")

    @atomic
    def _publish_saved_events(self) -> None:
        self.publish_events()

    # Persistence

    @property
    def has_unsaved_events(self) -> bool:
        """Whether a journal is missing events. Ancestors count, since they record the costs of their sub-agents."""
        for event_log in self.iter_lineage():
            if event_log.writer.journal is not None and event_log.writer.written_count < len(event_log.engine.events):
                return True
        return False

    def save(self) -> None:
        """Block until all events of this session and its ancestors are saved. The caller must not hold the lock."""
        if self.writer.journal is not None:
            with self.writer.lock:
                self.writer.write_events(self.engine.events)
            self._publish_saved_events()
        if self.parent:
            self.parent.save()

    def wait_until_saved(self) -> EffectGenerator[None]:
        """Yield an effect that saves any unsaved events. Use it before any action that depends on an event."""
        if self.has_unsaved_events:
            yield AccessJournal(self.save)

    def save_soon(self) -> None:
        """Save now or, on an event loop, start a save in a worker thread without waiting for it."""
        if not self.has_unsaved_events:
            return
        if self.tree.is_async and (loop := _find_running_loop()):
            loop.run_in_executor(None, self._save_in_background)
        else:
            self.save()

    def _save_in_background(self) -> None:
        with contextlib.suppress(JournalError):  # The save before the next request or call raises the same error.
            self.save()

    def apply_or_roll_back(self, change: Callable[[], R], create_rollback: Callable[[], Rollback] | None = None) -> R:
        """Apply `change` atomically and save it. If the write raises `JournalError`, roll the change back.

        Use this for a change that permits more than before. A restriction uses `atomic_and_saved`.

        Args:
            change: Records the events. Its return value is returned.
            create_rollback: Called before `change`. Returns a function that restores state outside the engine.
        """
        result, roll_back = self._apply_change(change, create_rollback)
        try:
            self.save_soon()
        except JournalError:
            with self.writer.lock:
                if roll_back:
                    roll_back()
            raise
        return result

    @atomic
    def _apply_change(
        self, change: Callable[[], R], create_rollback: Callable[[], Rollback] | None
    ) -> tuple[R, Rollback | None]:
        if self.writer.journal is None:
            return change(), None
        start = len(self.engine.events)
        restore = create_rollback() if create_rollback else None
        result = change()
        return result, functools.partial(self._discard_events, start, len(self.engine.events), restore)

    @atomic
    def _discard_events(self, start: int, end: int, restore: Rollback | None) -> None:
        """Remove `events[start:end]` and call `restore`, unless they are saved or later events exist."""
        if self.writer.written_count <= start and len(self.engine.events) == end:
            self.engine.truncate_events(start)
            if restore:
                restore()

    def serialize_events(self) -> str:
        """Return all events, including skipped ones, in the text format of `dumps()`."""
        with self.writer.lock:
            return self.writer.serialize_events(self._copy_events())

    @atomic
    def _copy_events(self) -> list[Event]:
        return list(self.engine.events)


def _generate_message_id() -> str:
    return f"msg_{os.urandom(12).hex()}"


def _find_running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
