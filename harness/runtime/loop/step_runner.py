"""Executes a run one step at a time, for a workflow engine that can give each step to a different process.

A step is one model request, or the tool calls of one reply. It uses the ordinary agent loop, which pauses where the
next step would start.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal

from harness.engine import commands
from harness.model.content import Part
from harness.model.messages import Reply
from harness.model.storage_keys import stored_as
from harness.model.usage import Usage
from harness.runtime.components import SessionComponents
from harness.runtime.effects.drivers import arun_effects
from harness.runtime.effects.effect_types import EffectGenerator
from harness.runtime.loop.agent_loop import AgentLoop, ExclusiveRunner, RunConfig, has_open_calls
from harness.runtime.loop.results import RunResult
from harness.runtime.loop.run_stats import RunStats, create_run_stats
from harness.runtime.loop.structured_output import OutputSchema
from harness.stores.journal import Journal


@dataclass(frozen=True)
class RunProgress:
    """The state of a run that is not in its journal. It contains counters only, never content.

    Attributes:
        usage_before: The session's total usage when the run started.
        cost_before: The session's total cost when the run started.
        message_count: The number of answered messages after the last step.
        reply_count: The number of replies in the run.
        consecutive_rejections: The number of consecutive replies in which every call was rejected.
        next_step: The kind of the next step.
        first_event_index: The journal index of the run's first event. Histories written by 0.2.0 do not have it.
        invalid_output_count: The number of answers that did not match the output schema.
    """

    usage_before: Usage = field(metadata=stored_as("usage_before"))
    cost_before: Decimal | None = field(metadata=stored_as("cost_before"))
    message_count: int = field(metadata=stored_as("messages"))
    reply_count: int = field(metadata=stored_as("replies"))
    consecutive_rejections: int = field(metadata=stored_as("refused_in_a_row"))
    next_step: Literal["request", "calls"] = field(metadata=stored_as("next_step"))
    first_event_index: int | None = field(default=None, metadata=stored_as("first_event_index"))
    invalid_output_count: int = field(default=0, metadata=stored_as("invalid_outputs"))


class StepRunner:
    """Runs single steps of an async session, and exposes the journal state that a workflow engine needs."""

    def __init__(self, components: SessionComponents, config: RunConfig, run_exclusively: ExclusiveRunner) -> None:
        self._components = components
        self._event_log = components.event_log
        self._config = config
        self._run_exclusively = run_exclusively

    def add_prompt(self, content: tuple[Part, ...], output_schema: OutputSchema | None, *, joins_run: bool) -> None:
        """Add a prompt. Unless it `joins_run`, close the calls of the last reply as `Session.run` does."""
        add_message = commands.add_user_message if joins_run else commands.start_turn
        suffix = output_schema.instruction if output_schema else ""
        self._event_log.apply_or_roll_back(lambda: add_message(self._event_log.engine, content, suffix))

    def start_run(self) -> RunProgress:
        """Return the progress of a run that starts now. Store it before the first step."""
        self._event_log.record_run_state(is_running=True)
        return self._build_progress(create_run_stats(self._event_log))

    def finish_run(self) -> None:
        """Record that the run has ended, and block until all events are in the journal."""
        self._event_log.record_run_state(is_running=False)
        self.save()

    async def run_step(
        self, progress: RunProgress, output_schema: OutputSchema | None, *, is_cancelled: bool
    ) -> RunResult[Any] | RunProgress:
        """Run the step after `progress`. Return the run's result or, if the run continues, its new progress.

        If `is_cancelled`, the step sends no request and starts no call, and the run ends.
        """
        loop = AgentLoop(
            self._components, self._config, output_schema, stats=self._restore_stats(progress), single_step=True
        )

        def run_loop() -> EffectGenerator[RunResult[Any] | RunProgress]:
            if is_cancelled and self._event_log.cancellation:
                self._event_log.cancellation.cancel()
            # The previous step may have stored the final answer, in a process that exited before it reported that.
            result = loop.find_final_result() or (yield from loop.run_turn(None))
            return self._build_progress(loop.stats) if loop.is_paused else result

        outcome: RunResult[Any] | RunProgress = await arun_effects(self._run_exclusively(run_loop()))
        return outcome

    @property
    def awaits_reply(self) -> bool:
        """Whether the history has input that the model has not answered."""
        return self._event_log.read_state(lambda state: state.history.has_pending_input)

    @property
    def journal(self) -> Journal | None:
        """The journal object that the session writes to, or None once the session is closed."""
        return self._event_log.writer.journal

    @property
    def journal_lock(self) -> AbstractContextManager[object]:
        """The reentrant lock that excludes other threads' journal writes."""
        return self._event_log.writer.lock

    @property
    def event_count(self) -> int:
        """The number of events in memory, whether or not they are saved."""
        return len(self._event_log.engine.events)

    @property
    def has_unsaved_events(self) -> bool:
        """Whether the journal is missing events."""
        return self._event_log.has_unsaved_events

    def save(self) -> None:
        """Block until all events are in the journal."""
        self._event_log.save()

    def _build_progress(self, stats: RunStats) -> RunProgress:
        return RunProgress(
            usage_before=stats.usage_before,
            cost_before=stats.cost_before,
            message_count=self._count_messages(),
            reply_count=len(stats.replies),
            consecutive_rejections=stats.consecutive_rejections,
            next_step="calls" if has_open_calls(self._event_log) else "request",
            first_event_index=stats.first_event_index,
            invalid_output_count=stats.invalid_output_count,
        )

    def _restore_stats(self, progress: RunProgress) -> RunStats:
        reply_count = progress.reply_count
        if (
            self._count_messages() > progress.message_count
        ):  # A process stored a reply, and exited before it reported that.
            reply_count += 1
        replies: list[Reply] = []
        if reply_count:
            replies = self._event_log.read_state(
                lambda state: [exchange.reply for exchange in state.history.exchanges[-reply_count:]]
            )
        compacted_replies = [Reply()] * (reply_count - len(replies))
        return RunStats(
            progress.usage_before,
            progress.cost_before,
            [*compacted_replies, *replies],
            progress.consecutive_rejections,
            progress.first_event_index,
            progress.invalid_output_count,
        )

    def _count_messages(self) -> int:
        return self._event_log.read_state(lambda state: len(state.history.message_log))
