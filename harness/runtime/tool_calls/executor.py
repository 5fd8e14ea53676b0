"""Executes the tool calls of one reply in order, with approval, authorization, timeouts and parallel groups."""

import asyncio
import contextlib
import inspect
import logging
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from harness.engine import commands, gate
from harness.engine.call_batch import PENDING_STAGES
from harness.engine.events import CallStage, CallStageChanged, CallSuspended, OfferAction, OfferChanged
from harness.model.content import Part, to_result_parts
from harness.model.errors import BackOff, EndRun, JournalError, StateError, ToolError, UnknownEffect, redact_secrets
from harness.model.messages import Call, ResultStatus, ToolResult
from harness.runtime.core.event_log import atomic
from harness.runtime.core.hook_dispatcher import SessionReference
from harness.runtime.core.telemetry import TraceSpan, start_span
from harness.runtime.effects.effect_types import EffectGenerator, EventChannel, Gather, Invoke, InvokeTimeoutError
from harness.runtime.registry.tool_registry import ToolRegistry
from harness.runtime.tool_calls import history_tool
from harness.runtime.tool_calls.authorization import CallAuthorizer, ValidatedCall
from harness.runtime.tool_calls.call_tracker import CallTracker, RunningCall, call_stack, check_enclosing_calls
from harness.tools.context import Context
from harness.tools.failures import describe_failure, mask_credentials

logger = logging.getLogger("harness")
MAX_PARALLEL_CALLS = 64
Approver = Callable[[Call], bool | Awaitable[bool]]


class SuspendCall(Exception):
    """Raised by the tool of `as_tool()` when its sub-agent has `pending_calls`."""

    def __init__(self, pending_calls: tuple[Call, ...], serialized_session: str) -> None:
        self.pending_calls = pending_calls
        self.serialized_session = serialized_session


@dataclass(frozen=True)
class ExecutorConfig:
    """The application's settings for tool calls.

    Attributes:
        approve: The session's `approve` callback. If it is None, a call that needs approval pauses the run.
        context: The value that tools receive as `Context.value`.
        before_call: Applies commands from other processes just before each call starts. It may block.
    """

    approve: Approver | None = None
    context: Any = None
    before_call: Callable[[], None] | None = None


class CallExecutor:
    """Executes the tool calls of one run. With `stream`, it also yields each `Call` and its `ToolResult`."""

    def __init__(
        self,
        registry: ToolRegistry,
        authorizer: CallAuthorizer,
        tracker: CallTracker,
        get_session: SessionReference,
        config: ExecutorConfig,
        *,
        parent_span: TraceSpan,
        stream: bool,
    ) -> None:
        self.event_log = registry.event_log
        self._registry = registry
        self._authorizer = authorizer
        self._tracker = tracker
        self._get_session = get_session
        self._config = config
        self._parent_span = parent_span
        self._stream = stream
        self._unreported_calls: list[Call] = []

    def run_open_calls(self) -> EffectGenerator[bool]:
        """Run each call that has no result. Return False if one is pending."""
        event_log = self.event_log
        while group := self._take_next_group():
            validated_calls: list[ValidatedCall] = []
            for call in group:
                event_log.raise_if_cancelled()
                if self._stream and self._is_new(call):
                    yield call
                if validated := (yield from self._validate_and_approve(call, validated_calls)):
                    validated_calls.append(validated)
            event_log.raise_if_cancelled()
            if list_pending_calls(self._registry):
                return False

            check_enclosing_calls()
            yield from self._run_group(validated_calls)
            if self._stream:
                yield from event_log.wait_until_saved()
                yield from self._list_results(group)
        return True

    def list_unreported_results(self) -> list[ToolResult]:
        """Return the results that were not yielded because `run_open_calls` raised."""
        return self._list_results(self._unreported_calls)

    @atomic
    def _take_next_group(self) -> list[Call]:
        """Return the next open call, together with the following calls that may run in parallel with it."""
        engine = self.event_log.engine
        state, batch = engine.state, engine.state.history.batch
        group: list[Call] = []
        self._unreported_calls = batch.open_calls
        for call in self._unreported_calls:
            if (
                batch.get_stage(call.id) == CallStage.STARTED
            ):  # It started in a run that was stopped, and must not run twice.
                commands.finish_call(engine, call, gate.INTERRUPTED_MESSAGE, "interrupted")
                continue
            tool = self._registry.catalog.tools.get(state.offers.resolve_tool_name(call))
            is_parallel = tool is not None and tool.parallel
            if group and not is_parallel:
                break
            group.append(gate.resolve_call(call, state))
            if not is_parallel or len(group) == MAX_PARALLEL_CALLS:
                break
        return group

    @atomic
    def _is_new(self, call: Call) -> bool:
        return self.event_log.state.history.batch.get_stage(call.id) == CallStage.NEW

    @atomic
    def _list_results(self, calls: list[Call]) -> list[ToolResult]:
        return [result for call in calls if (result := commands.get_call_result(self.event_log.engine, call))]

    # Approval

    def _validate_and_approve(
        self, call: Call, earlier_calls: list[ValidatedCall]
    ) -> EffectGenerator[ValidatedCall | None]:
        """Validate `call`, and invoke the `approve` callback only if it is valid and needs approval.

        `earlier_calls` wait for that callback too, so they are updated in place to run their hooks again.
        """
        approve = self._config.approve
        validated = yield from self._authorizer.validate_call(call.id)
        if (
            validated is None
            or approve is None
            or validated.stage not in (CallStage.AWAITING_APPROVAL, CallStage.SUSPENDED)
        ):
            return validated
        earlier_calls[:] = [replace(earlier, is_authorized=False) for earlier in earlier_calls]
        for pending in list_pending_calls(self._registry):
            if not pending.awaits_result and (pending.id == call.id or pending.id.startswith(f"{call.id}/")):
                decision = yield Invoke(partial(approve, pending), is_blocking=not inspect.iscoroutinefunction(approve))
                self._record_decision(pending, approved=decision is True)
        return (yield from self._authorizer.validate_call(call.id))

    @atomic
    def _record_decision(self, call: Call, *, approved: bool) -> None:
        """Record the callback's decision, unless the callback has already called `approve()` or `deny()` itself."""
        engine = self.event_log.engine
        if any(pending.id == call.id for pending in commands.list_pending_calls(engine)):
            commands.decide_call(engine, call.id, approved=approved)

    # Scheduling

    def _run_group(self, group: list[ValidatedCall]) -> EffectGenerator[None]:
        """Run each call in a task or thread that outlives a cancelled run.

        A single call without a timeout in a blocking session runs inline, so that Ctrl-C interrupts the tool itself.
        """
        is_inline = len(group) == 1 and not self.event_log.tree.is_async and group[0].tool.timeout is None
        events = EventChannel() if self._stream else None
        running_calls = [
            RunningCall(
                self._tracker, self._registry, validated.call, validated.tool, self._get_session(), events, is_inline
            )
            for validated in group
        ]
        generators = [
            self._run_tracked_call(validated, running_call, is_parallel=len(group) > 1)
            for validated, running_call in zip(group, running_calls, strict=True)
        ]
        try:
            if is_inline:
                yield from generators[0]
                yield from events.pop_events() if events else ()
            elif group:
                yield Gather(generators, events)
        except BaseException:
            for validated, running_call in zip(group, running_calls, strict=True):
                self._detach_call(validated, running_call)
            raise

    @atomic
    def _detach_call(self, validated: ValidatedCall, running_call: RunningCall) -> None:
        """Detach a call from its stopped run. An invoked tool continues, but its sub-agents start nothing new."""
        running_call.is_detached = True
        if not running_call.is_invoked:
            self._authorizer.revert_start(validated)

    def _run_tracked_call(
        self, validated: ValidatedCall, running_call: RunningCall, *, is_parallel: bool
    ) -> EffectGenerator[None]:
        try:
            if not self._tracker.register_call(running_call):
                return
            if self.event_log.tree.is_async:
                running_call.task = asyncio.current_task()
            try:
                yield from self._run_call(validated, running_call)
            except Exception as error:
                if not running_call.is_detached:
                    raise
                if not isinstance(error, EndRun | StateError):  # The run has ended, so no caller can receive the error.
                    name = running_call.call.name
                    logger.warning("%s was raised for %r after its run was cancelled.", type(error).__name__, name)
            if is_parallel or running_call.is_detached:  # The run's next save may be much later, or never happen.
                with contextlib.suppress(JournalError):
                    yield from self.event_log.wait_until_saved()
        finally:
            self._tracker.unregister_call(running_call)
            running_call.completion.set_result(None)

    # One call

    def _run_call(self, candidate: ValidatedCall, running_call: RunningCall) -> EffectGenerator[None]:
        authorizer = self._authorizer
        validated = yield from authorizer.start_call(candidate)
        if validated is None or not (yield from self._save_and_confirm_start(validated, running_call)):
            return

        call, end_run = validated.call, None
        if validated.tool.external:
            self._record_pause(CallStageChanged(call.id, CallStage.AWAITING_RESULT))
            return
        with start_span("execute_tool", call.name, self._parent_span) as span:
            status: ResultStatus = "ok"
            try:
                content = yield from self._invoke_tool(running_call)
            except SuspendCall as suspension:
                self._record_pause(CallSuspended(call.id, suspension.pending_calls, suspension.serialized_session))
                return
            except EndRun as raised:
                content, end_run = to_result_parts(str(raised)), raised
            except Exception as error:
                content, status = self._build_error_result(validated, error)
                span.record_error("TimeoutError" if isinstance(error, InvokeTimeoutError) else type(error).__name__)
            content, status, hook_end_run = yield from authorizer.review_result(call, content, status)
            span.record_call(call, content)
        hint = history_tool.build_truncation_hint(self._registry, call, content)
        authorizer.record_result(call, content, status, hint)
        if end_run := end_run or hook_end_run:
            raise end_run

    def _save_and_confirm_start(self, validated: ValidatedCall, running_call: RunningCall) -> EffectGenerator[bool]:
        """Save the call's start. Return False if its tool was retracted, or its run cancelled, during that wait."""
        before_call = self._config.before_call
        has_waited = bool(self.event_log.has_unsaved_events or before_call)
        try:
            yield from self.event_log.wait_until_saved()
            if before_call:
                yield Invoke(before_call)
        except BaseException:
            self._authorizer.revert_start(validated)
            raise
        return self._mark_invoked(validated, running_call, has_waited=has_waited)

    @atomic
    def _mark_invoked(self, validated: ValidatedCall, running_call: RunningCall, *, has_waited: bool) -> bool:
        if running_call.is_detached or self.event_log.is_cancelled:
            self._authorizer.revert_start(validated)
        elif not has_waited or self._authorizer.confirm_start(validated):
            running_call.call, running_call.tool, running_call.is_invoked = validated.call, validated.tool, True
        return running_call.is_invoked

    def _invoke_tool(self, running_call: RunningCall) -> EffectGenerator[tuple[Part, ...]]:
        call, tool = running_call.call, running_call.tool
        function = tool.bind_arguments(call.arguments, Context(self._config.context, call, running_call.session))
        try:
            token = call_stack.set((*call_stack.get(), running_call))
            try:
                content: tuple[Part, ...] = yield Invoke(function, not tool.is_async, tool.timeout, to_result_parts)
            finally:
                call_stack.reset(token)
            if running_call.continuation:
                content = to_result_parts((yield from running_call.continuation))
        except InvokeTimeoutError:
            running_call.is_timed_out = True
            raise
        except StateError:
            if running_call.is_detached:  # A sub-agent inside the tool was stopped partway through its task.
                raise UnknownEffect(gate.INTERRUPTED_MESSAGE) from None
            raise
        return content

    @atomic
    def _record_pause(self, event: CallSuspended | CallStageChanged) -> None:
        if self.event_log.state.history.batch.is_open(event.call_id):
            self.event_log.engine.record_event(event)

    def _build_error_result(self, validated: ValidatedCall, error: Exception) -> tuple[tuple[Part, ...], ResultStatus]:
        """Return the content and status that the model receives for `error`, and log the traceback."""
        name, tool = validated.call.name, validated.tool
        if isinstance(error, InvokeTimeoutError):
            return (f"It timed out after {tool.timeout:g} s. {gate.INTERRUPTED_MESSAGE}",), "interrupted"

        text = describe_failure(error, tool.handler or tool)
        if isinstance(error, BackOff):
            self._start_cooldown(name, error)
            text += f" It is unavailable for {error.seconds:g} s."
        elif not isinstance(error, ToolError):
            trace = mask_credentials("".join(traceback.format_exception(error)))
            # An error whose message the model receives is part of a normal run. Any other appears only in the log.
            level = logging.INFO if str(error) and mask_credentials(str(error)) in text else logging.WARNING
            logger.log(
                level, "The tool %r failed.\n%s", name, redact_secrets(trace, self._registry.list_secrets()).rstrip()
            )
        status: ResultStatus = "interrupted" if isinstance(error, UnknownEffect) else "error"
        return to_result_parts(redact_secrets(text, self._registry.list_secrets())), status

    @atomic
    def _start_cooldown(self, name: str, back_off: BackOff) -> None:
        event_log = self.event_log
        offers = event_log.state.offers
        toolset_name = offers.known[name].group if back_off.toolset else None
        names, toolset_names = (
            (tuple(offers.list_group_tools(toolset_name)), (toolset_name,)) if toolset_name else ((name,), ())
        )
        expires_at = event_log.tree.clock() + back_off.seconds
        event_log.engine.record_event(
            OfferChanged(OfferAction.START_COOLDOWN, names, toolset_names, expires_at=expires_at)
        )


@atomic
def list_pending_calls(registry: ToolRegistry) -> list[Call]:
    """Return the calls that await approval or a result, including those of suspended sub-agents."""
    if not registry.event_log.state.history.batch.list_open_calls(*PENDING_STAGES):
        return []
    registry.refresh_offers()
    return commands.list_pending_calls(registry.event_log.engine)
