"""The agent loop: request a reply, execute its tool calls, and repeat until the model answers."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from harness.engine import commands
from harness.engine.replies import is_empty
from harness.model.content import Part
from harness.model.errors import (
    ContextWindowError,
    EndRun,
    JournalError,
    MediaError,
    OutputError,
    RateLimitError,
    RefusalError,
    ReplyError,
    StateError,
    StepLimitError,
    UnavailableError,
)
from harness.model.messages import Call, Reply
from harness.runtime.components import SessionComponents
from harness.runtime.core.event_log import EventLog, atomic
from harness.runtime.core.telemetry import TraceSpan, start_span
from harness.runtime.effects.cancellation import RunCancelled
from harness.runtime.effects.effect_types import EffectGenerator
from harness.runtime.loop.compaction import Compactor
from harness.runtime.loop.fallback import FallbackChain
from harness.runtime.loop.model_request import ModelRequester
from harness.runtime.loop.reply_stream import ReplyStream
from harness.runtime.loop.results import (
    CompactionFinished,
    CompactionStarted,
    Retry,
    RunResult,
    RunStopReason,
    StepFinished,
    StepStarted,
)
from harness.runtime.loop.run_stats import RunStats, compute_run_totals, create_run_stats
from harness.runtime.loop.structured_output import OutputSchema
from harness.runtime.tool_calls.call_tracker import check_enclosing_calls
from harness.runtime.tool_calls.executor import CallExecutor, ExecutorConfig

MAX_CONSECUTIVE_REJECTIONS = 10
MAX_OUTPUT_RETRIES = 2
ExclusiveRunner = Callable[[EffectGenerator[Any]], EffectGenerator[None]]
"""Wraps a generator so that it cannot overlap another run of its session, and yields its result as the last event."""


@dataclass(frozen=True)
class RunConfig:
    """The settings and collaborators of one session's runs. None of them is stored in the journal.

    Attributes:
        executor: The settings for tool calls. Sub-agents inherit them.
        fallbacks: The models to try during an outage. Sub-agents inherit them.
        compactor: Compacts this session's history.
        after_reply: Called after each reply, to reschedule this session's keep-alive.
    """

    executor: ExecutorConfig
    fallbacks: FallbackChain
    compactor: Compactor
    after_reply: Callable[[], None]


class AgentLoop:
    """One call of `run()` or `stream()`.

    With `single_step`, the loop stops after one request or after the calls of one reply. If the run is incomplete,
    `is_paused` is set, and another `AgentLoop` can continue it with the same `stats`.
    """

    def __init__(
        self,
        components: SessionComponents,
        config: RunConfig,
        output_schema: OutputSchema | None = None,
        *,
        stream: bool = False,
        stats: RunStats | None = None,
        single_step: bool = False,
    ) -> None:
        self.event_log = components.event_log
        self.stats = stats or create_run_stats(self.event_log)
        self.is_paused = False
        self._components = components
        self._connection = components.connection
        self._requester = ModelRequester(components.connection, components.registry, components.hooks)
        self._config = config
        self._output_schema = output_schema
        self._stream = ReplyStream(self.event_log) if stream else None
        self._open_step: tuple[int, RunStats] | None = None
        self._single_step = single_step
        self._output_retry_reason: str | None = None
        self._allows_optional_compaction = True
        self._span = TraceSpan()

    def run_turn(
        self, prompt: tuple[Part, ...] | None, message_id: str | None = None
    ) -> EffectGenerator[RunResult[Any]]:
        """Add `prompt` and run the loop. If `prompt` is None, continue a stopped run."""
        event_log = self.event_log
        self._connection.endpoint.transport.connect(asynchronous=event_log.tree.is_async)
        self._open_turn(prompt, self._output_schema.instruction if self._output_schema else "", message_id)
        try:
            self._record_run_state(is_running=True)
            with start_span("invoke_agent", "") as self._span:
                self._span.record_session(event_log, self._connection.endpoint)
                result = yield from self._run_steps()
                yield from self._finish_step()
        except BaseException as error:
            is_journal_error = isinstance(error, JournalError)
            # Another worker retries a cancelled step, and runs the calls that have not started.
            is_step_cancelled = self._single_step and not isinstance(error, Exception)
            self._close_open_calls(keep_unstarted=is_journal_error or is_step_cancelled)
            self._record_run_state(is_running=False)
            if not is_journal_error:  # A second attempt would double the wait for a store that does not respond.
                with contextlib.suppress(JournalError):  # `error` takes precedence, and the next run raises this one.
                    event_log.save_soon()
            raise
        self._record_run_state(is_running=False)
        yield from event_log.wait_until_saved()
        return result

    def _record_run_state(self, *, is_running: bool) -> None:
        if not self._single_step:  # Only the caller knows when a run of many steps starts and ends.
            self.event_log.record_run_state(is_running=is_running)

    def _run_steps(self) -> EffectGenerator[RunResult[Any]]:
        components = self._components
        executor = CallExecutor(
            components.registry,
            components.authorizer,
            components.tracker,
            components.get_session,
            self._config.executor,
            parent_span=self._span,
            stream=self._stream is not None,
        )
        has_taken_step, earlier_reply = has_open_calls(self.event_log), self.event_log.state.history.last_reply
        try:
            while True:
                if not (yield from executor.run_open_calls()):
                    paused = self._build_result("approval")
                    is_external = all(call.awaits_result for call in paused.pending)
                    return replace(paused, stop="external") if is_external else paused
                yield from self._finish_step()
                if result := self.find_final_result():
                    return result
                self.event_log.raise_if_cancelled()
                if self._single_step and has_taken_step:
                    return self._pause_run()

                self._check_limits()
                yield from self._start_step()
                self.stats.replies.append((yield from self._request_with_fallback()))
                self._config.after_reply()
                has_taken_step = True
                if self._single_step and has_open_calls(self.event_log):
                    return self._pause_run()
        except EndRun as end_run:
            self._close_open_calls(keep_unstarted=False)
            return self._build_result("stopped", text=str(end_run))
        except RunCancelled:
            self._close_open_calls(keep_unstarted=False)
            if self._stream:
                yield from (*self._stream.finish_paused_message(), *executor.list_unreported_results())
            return self._build_cancelled_result(earlier_reply)

    def _start_step(self) -> Iterator[Retry | StepStarted]:
        reason, self._output_retry_reason = self._output_retry_reason, None
        if self._stream:
            if reason:
                yield Retry(reason, self._stream.last_message_id)
            self._open_step = (len(self.stats.replies) + 1, create_run_stats(self.event_log))
            yield StepStarted(self._open_step[0])

    def _finish_step(self) -> Iterator[StepFinished]:
        if self._open_step:
            (number, step_stats), self._open_step = self._open_step, None
            yield StepFinished(number, *compute_run_totals(self.event_log, step_stats))

    @atomic
    def _open_turn(self, prompt: tuple[Part, ...] | None, suffix: str, message_id: str | None = None) -> None:
        if prompt is not None:
            commands.start_turn(self.event_log.engine, prompt, suffix, message_id)
        elif not self.event_log.state.history.has_pending_input:
            raise StateError("There is no stopped run to continue. Pass a prompt.")

    def _check_limits(self) -> None:
        stats = self.stats
        results, max_steps = self.event_log.read_state(
            lambda state: (state.history.batch.get_ordered_results(), state.settings.max_steps)
        )
        if results and all(result.status == "refused" for result in results):
            stats.consecutive_rejections += 1
        else:
            stats.consecutive_rejections = 0
        if stats.consecutive_rejections >= MAX_CONSECUTIVE_REJECTIONS:
            raise StepLimitError(
                f"Every tool call in {stats.consecutive_rejections} replies in a row was rejected. "
                "Call run() to continue."
            )
        if len(stats.replies) >= max_steps:
            raise StepLimitError(
                f"The run reached max_steps={max_steps}. The history is intact. Call run() to continue."
            )
        check_enclosing_calls()

    # One request

    def _request_with_fallback(self) -> EffectGenerator[Reply]:
        """Return the next reply. If the model is unavailable or rate limited, try each fallback model in turn."""
        switches: Iterator[str] | None = None
        while True:
            try:
                return (yield from self._request_with_compaction())
            except (UnavailableError, RateLimitError) as error:
                switches = switches or self._config.fallbacks.iter_switches(self._connection, error)
                model = next(switches, None)
                if model is None:
                    raise
                reason = f"{error} Falling back to {model}."
            if self._stream:
                yield from self._stream.discard_attempt(reason)

    def _request_with_compaction(self) -> EffectGenerator[Reply]:
        """Return the next reply. With `auto_compact`, compact and resend once if the history is rejected."""
        yield from self._compact_if_due()
        try:
            return (yield from self._requester.request_reply(stream=self._stream, parent_span=self._span))
        except (ContextWindowError, MediaError) as error:
            state = self.event_log.state
            # A compaction removes the media in the history, but must not discard a new prompt's or a new result's.
            is_new_media = isinstance(error, MediaError) and state.history.outbox.rejection is not None
            if is_new_media or not state.settings.auto_compact:
                raise
        if self._stream:
            yield from self._stream.discard_attempt("the request is sent again after a compaction")
        yield from self._compact_history(kept_steps=0)
        return (yield from self._requester.request_reply(stream=self._stream, parent_span=self._span))

    def _compact_if_due(self) -> EffectGenerator[None]:
        due = self._config.compactor.find_due_compaction()
        if due is None or (due.is_optional and not self._allows_optional_compaction):
            return
        try:
            yield from self._compact_history(due.kept_steps)
        except (ReplyError, RefusalError):
            if not due.is_optional:
                raise
            self._allows_optional_compaction = False  # A failed cost optimization must not fail the run.

    def _compact_history(self, kept_steps: int) -> EffectGenerator[None]:
        if not self._stream:
            return (yield from self._config.compactor.compact_history(keep=kept_steps))
        yield CompactionStarted()
        try:
            yield from self._config.compactor.compact_history(keep=kept_steps)
        except (Exception, RunCancelled):
            yield CompactionFinished(succeeded=False)
            raise
        yield CompactionFinished(succeeded=True)

    # The end of a run

    def find_final_result(self) -> RunResult[Any] | None:
        """Return the result if the last reply belongs to this run and is the model's final answer, or else None."""
        if not self.stats.replies:
            return None
        reply, awaits_reply = self.event_log.read_state(
            lambda state: (state.history.last_reply, state.history.has_pending_input)
        )
        if reply is None:
            return None
        if reply.stop == "refusal":
            model = self._connection.endpoint.model
            raise RefusalError(f"{model} declined to answer ({reply.detail}). The session is intact.")
        if awaits_reply:
            return None
        _check_reply_complete(reply)

        stop: RunStopReason = "end" if reply.stop == "end" else "length"
        if self._output_schema is None:
            return self._build_result(stop)
        try:
            return self._build_result(stop, self._output_schema.parse_answer(reply.text))
        except OutputError as error:
            self.stats.invalid_output_count += 1
            if self.stats.invalid_output_count > MAX_OUTPUT_RETRIES:
                raise
            self._open_turn((), f"{error} {self._output_schema.instruction}")
            self._output_retry_reason = str(error)
            return None

    def _build_cancelled_result(self, earlier_reply: Reply | None) -> RunResult[Any]:
        """Return the result of a cancelled run. `earlier_reply` was the history's last reply when the run started."""
        last_reply, replies = self.event_log.state.history.last_reply, self.stats.replies
        if last_reply and last_reply is not earlier_reply and last_reply.stop == "cancelled":
            replies.append(last_reply)
            self._config.after_reply()
        return self._build_result("cancelled", text=replies[-1].text if replies else "")

    def _pause_run(self) -> RunResult[Any]:
        self.is_paused = True
        return self._build_result("stopped")

    def _build_result(self, stop: RunStopReason, output: Any = None, text: str | None = None) -> RunResult[Any]:
        replies = self.stats.replies
        last_reply, pending = self._get_last_reply_and_pending()
        usage, cost = compute_run_totals(self.event_log, self.stats)
        return RunResult(
            text=last_reply.text if text is None else text,
            output=output,
            stop=stop,
            pending=tuple(pending),
            steps=len(replies),
            cost=cost,
            usage=usage,
            citations=tuple(dict.fromkeys(citation for reply in replies for citation in reply.citations)),
            media=tuple(item for reply in replies for item in reply.media),
        )

    @atomic
    def _get_last_reply_and_pending(self) -> tuple[Reply, list[Call]]:
        return self.event_log.state.history.last_reply or Reply(), commands.list_pending_calls(self.event_log.engine)

    @atomic
    def _close_open_calls(self, *, keep_unstarted: bool) -> None:
        """Close the calls of a stopped run. Unstarted calls stay open if one awaits the application."""
        engine = self.event_log.engine
        has_approver = self._config.executor.approve is not None
        awaits_application = any(call.awaits_result or not has_approver for call in commands.list_pending_calls(engine))
        commands.close_open_calls(engine, keep_unstarted=keep_unstarted or awaits_application)


def has_open_calls(event_log: EventLog) -> bool:
    """Return whether any call of the last reply has no result yet."""
    return event_log.read_state(lambda state: bool(state.history.batch.open_calls))


def _check_reply_complete(reply: Reply) -> None:
    if reply.stop == "window":
        raise ContextWindowError("The context window was exceeded during the reply. Call compact(), then run again.")
    if is_empty(reply) and reply.stop == "length":
        raise ReplyError(
            "The model reached its output token limit before it answered. Raise max_tokens. The session is intact."
        )
    if is_empty(reply):
        raise ReplyError("The model's reply contained nothing on every attempt. The session is intact.")
