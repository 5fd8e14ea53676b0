"""Decides whether a tool call may run, for both the agent loop and `Conversation`.

Validation checks the gate, the `harness_before_call` hooks, the argument schema and the approval rule. The last three
can be slow or run application code, so they run without the lock. The gate is checked again, under the lock, when the
call starts. If the call has waited for an approval or another call since its hooks ran, they run again first.
"""

import json
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import NamedTuple

from harness.engine import commands, gate
from harness.engine.events import CallEdited, CallStage, CallStageChanged, ReplyReceived
from harness.model.content import JSON, Part, copy_json, text_of, to_result_parts
from harness.model.errors import ConfigError, EndRun, ToolError
from harness.model.messages import Call, ResultStatus
from harness.providers.hookspecs import Outcome
from harness.runtime.core.event_log import atomic
from harness.runtime.core.hook_dispatcher import HookDispatcher
from harness.runtime.effects.effect_types import EffectGenerator
from harness.runtime.registry.tool_registry import ToolRegistry
from harness.tools.failures import describe_failure
from harness.tools.tool import Tool


@dataclass(frozen=True, slots=True)
class ValidatedCall:
    """A call that passed validation, with the state on which that result depends.

    Attributes:
        call: The call, with the tool's registered name and the arguments that it will run with.
        tool: The version of the tool that was validated.
        stage: The call's stage at validation.
        edit: The event that last replaced its arguments, if any.
        is_authorized: Whether `harness_before_call` permitted it with no wait since. If not, the hook runs at start.
    """

    call: Call
    tool: Tool
    stage: CallStage
    edit: CallEdited | None
    is_authorized: bool = False


class ReviewedResult(NamedTuple):
    """A call's result after the `harness_after_call` hooks, and the `EndRun` that a hook raised, if any."""

    content: tuple[Part, ...]
    status: ResultStatus
    end_run: EndRun | None


class CallAuthorizer:
    """Validates one session's tool calls, and records their start and their results."""

    def __init__(self, registry: ToolRegistry, hooks: HookDispatcher) -> None:
        self.event_log = registry.event_log
        self._registry = registry
        self._hooks = hooks

    # Validation

    def validate_call(self, call_id: str, *, is_starting: bool = False) -> EffectGenerator[ValidatedCall | None]:
        """Validate an open call, and mark it as pending if it needs approval. Return None if it may not run."""
        validated = self._check_gate(call_id)
        if validated and self._must_run_hooks(validated, is_starting=is_starting):
            yield from self._run_before_call_hooks(validated)
            validated = self._check_gate(call_id, is_authorized=True)
        if validated is None:
            return None
        if validated.stage == CallStage.AWAITING_RESULT:
            return None
        if error_message := validated.tool.check(validated.call.arguments):
            self.record_result(validated.call, gate.format_argument_error(error_message), "refused")
            return None
        if validated.stage == CallStage.NEW and self._needs_approval(validated):
            return self._request_approval(call_id)
        return validated

    @atomic
    def _check_gate(self, call_id: str, *, is_authorized: bool = False) -> ValidatedCall | None:
        """Return the call if it is open and the gate permits it. If the gate rejects it, record that as its result."""
        state = self.event_log.state
        batch = state.history.batch
        if not batch.is_open(call_id):
            return None
        call = gate.resolve_call(batch.calls[call_id], state)
        if rejection := self._find_rejection(call):
            self._reject_call(call, rejection)
            return None
        tool = self._registry.catalog.tools[call.name]
        return ValidatedCall(call, tool, batch.get_stage(call_id), batch.edits.get(call_id), is_authorized)

    def _find_rejection(self, call: Call) -> str | None:
        """Return the gate's rejection of `call` under the current offers, or None. The caller must hold the lock."""
        self._registry.refresh_offers(filter_only=call.name)
        if gate.find_rejection_message(call, self.event_log.state) is None:
            return None
        self._registry.refresh_offers()  # The message lists the other tools, so the filter must have checked them.
        return gate.find_rejection_message(call, self.event_log.state)

    def _needs_approval(self, validated: ValidatedCall) -> bool:
        """Evaluate the approval rule of the tool, and of its current version in each ancestor that it came from."""
        versions = dict.fromkeys([validated.tool, *self._registry.find_inherited_versions(validated.call.name)])
        return any(tool.needs_approval(validated.call) for tool in versions)

    @atomic
    def _request_approval(self, call_id: str) -> ValidatedCall | None:
        batch = self.event_log.state.history.batch
        if batch.is_open(call_id) and batch.get_stage(call_id) == CallStage.NEW:
            self.event_log.engine.record_event(CallStageChanged(call_id, CallStage.AWAITING_APPROVAL))
        return self._check_gate(call_id)

    @atomic
    def _reject_call(self, call: Call, reason: str) -> None:
        engine = self.event_log.engine
        stage = engine.state.history.batch.get_stage(call.id)
        if stage in (CallStage.SUSPENDED, CallStage.AWAITING_RESULT):  # It may already have had an effect.
            commands.finish_call(engine, call, gate.INTERRUPTED_MESSAGE, "interrupted")
        elif (
            stage != CallStage.STARTED
        ):  # The user of a `Conversation` may have run a started call, and can still add its result.
            commands.finish_call(engine, call, reason, "refused")

    # The harness_before_call hook

    def _must_run_hooks(self, validated: ValidatedCall, *, is_starting: bool) -> bool:
        if not self._hooks.has_hook("harness_before_call"):
            return False
        return validated.stage == CallStage.NEW or (
            is_starting and validated.stage in (CallStage.APPROVED, CallStage.SUSPENDED)
        )

    def _run_before_call_hooks(self, validated: ValidatedCall) -> EffectGenerator[None]:
        """Run the hooks on the arguments from the model or the approver, never on the hooks' own earlier output."""
        original_arguments = self._get_original_arguments(validated)
        call = replace(validated.call, arguments=copy_json(original_arguments))
        if error_message := validated.tool.check(call.arguments):  # Hooks receive only arguments that match the schema.
            self.record_result(call, gate.format_argument_error(error_message), "refused")
            return
        try:
            yield from self._hooks.call_hook("harness_before_call", call=call)
        except ToolError as error:
            self._reject_call(call, gate.format_rejection(str(error).rstrip(".")))
            return

        new_arguments, current_arguments = copy_json_arguments(call.arguments), validated.call.arguments
        changed_keys = _find_changed_keys(current_arguments, new_arguments)
        by_approver = bool(validated.edit and validated.edit.by_approver)
        if changed_keys and (
            validated.stage == CallStage.NEW or (by_approver and validated.stage == CallStage.APPROVED)
        ):
            self._record_edit(CallEdited(call.id, new_arguments, by_approver))
        elif changed_keys - _find_changed_keys(original_arguments, current_arguments):
            # Only approved arguments may run. A value that the hooks set before approval, such as a timestamp, is kept.
            self._reject_call(
                call, gate.format_rejection("the application changed its arguments after approval. Call it again")
            )

    @atomic
    def _get_original_arguments(self, validated: ValidatedCall) -> JSON:
        """Return the call's arguments as they were before any hook edited them."""
        if validated.edit is None:
            return validated.call.arguments
        call_id, engine = validated.call.id, self.event_log.engine
        events_since_reply = takewhile(lambda event: not isinstance(event, ReplyReceived), reversed(engine.events))
        approver_edits = [
            event
            for event in events_since_reply
            if isinstance(event, CallEdited) and event.call_id == call_id and event.by_approver
        ]
        if approver_edits:
            return approver_edits[-1].arguments
        return gate.resolve_call(engine.state.history.batch.calls[call_id], engine.state, edited=False).arguments

    @atomic
    def _record_edit(self, edit: CallEdited) -> None:
        if self.event_log.state.history.batch.is_open(edit.call_id):
            self.event_log.engine.record_event(edit)

    # Starting a call

    def start_call(self, validated: ValidatedCall | None) -> EffectGenerator[ValidatedCall | None]:
        """Record that a call starts, and revalidate it first if its state has changed. Return None if it may not."""
        while validated and not self._try_record_start(validated):
            validated = yield from self.validate_call(validated.call.id, is_starting=True)
            if (
                validated and validated.stage == CallStage.AWAITING_APPROVAL
            ):  # Its tool or arguments have changed, and now need approval.
                self.record_result(validated.call, gate.NOT_STARTED_MESSAGE, "not_started")
                return None
        return validated

    @atomic
    def _try_record_start(self, validated: ValidatedCall) -> bool:
        """Record the start of the call and return True, unless it must be validated again."""
        event_log = self.event_log
        event_log.check_open()
        if not validated.is_authorized and self._must_run_hooks(validated, is_starting=True):
            return False
        call_id = validated.call.id
        if not self._is_still_valid(validated) or event_log.state.history.batch.get_stage(call_id) != validated.stage:
            return False
        if validated.stage != CallStage.STARTED:  # The user of a `Conversation` can access one call several times.
            event_log.engine.record_event(CallStageChanged(call_id, CallStage.STARTED))
            event_log.tree.started_tool_names.add(validated.call.name)
        return True

    def _is_still_valid(self, validated: ValidatedCall) -> bool:
        call, batch = validated.call, self.event_log.state.history.batch
        return (
            batch.is_open(call.id)
            and not self._find_rejection(call)
            and self._registry.catalog.tools[call.name] is validated.tool
            and batch.edits.get(call.id) is validated.edit
        )

    @atomic
    def confirm_start(self, validated: ValidatedCall) -> bool:
        """Check the gate again after the journal write. If the call may no longer start, record that as its result."""
        event_log = self.event_log
        if not event_log.is_lineage_closed() and self._is_still_valid(validated):
            return True
        if rejection := gate.find_rejection_message(validated.call, event_log.state):
            commands.finish_call(event_log.engine, validated.call, rejection, "refused")
        else:
            commands.finish_call(event_log.engine, validated.call, gate.NOT_STARTED_MESSAGE, "not_started")
        return False

    @atomic
    def revert_start(self, validated: ValidatedCall) -> None:
        """Return a call that was recorded as started, but never invoked, to its previous stage."""
        batch = self.event_log.state.history.batch
        if batch.is_open(validated.call.id) and batch.get_stage(validated.call.id) == CallStage.STARTED:
            self.event_log.engine.record_event(CallStageChanged(validated.call.id, validated.stage))

    # Results

    def review_result(
        self, call: Call, content: tuple[Part, ...], status: ResultStatus
    ) -> EffectGenerator[ReviewedResult]:
        """Pass a result through the `harness_after_call` hooks, which can replace it or end the run."""
        if not self._hooks.has_hook("harness_after_call"):
            return ReviewedResult(content, status, None)
        is_all_text = all(isinstance(part, str) for part in content)
        outcome = Outcome(text_of(content) if is_all_text else list(content), is_error=status != "ok")
        end_run = None
        try:
            yield from self._hooks.call_hook("harness_after_call", call=call, outcome=outcome)
        except EndRun as raised:
            end_run = raised
        except ToolError as error:
            outcome = Outcome(describe_failure(error), is_error=True)

        if outcome.is_error != (status != "ok"):
            status = "error" if outcome.is_error else "ok"
        return ReviewedResult(to_result_parts(outcome.content), status, end_run)

    @atomic
    def record_result(self, call: Call, content: str | tuple[Part, ...], status: ResultStatus, hint: str = "") -> None:
        """Record the result of `call`, unless it already has one. `hint` is appended if `content` is truncated."""
        commands.finish_call(self.event_log.engine, call, content, status, hint)


def _find_changed_keys(before: JSON, after: JSON) -> set[str]:
    shared = before.keys() & after.keys()
    return (before.keys() ^ after.keys()) | {key for key in shared if json.dumps(before[key]) != json.dumps(after[key])}


def copy_json_arguments(arguments: object) -> JSON:
    """Return a deep copy of a call's replacement `arguments`. Raises `ConfigError` unless they are a JSON object."""
    try:
        copy = json.loads(json.dumps(arguments, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise ConfigError(f"A call's arguments must be plain JSON data: {error}.") from None
    if not isinstance(copy, dict):
        raise ConfigError(f"A call's arguments must be a dict, not {type(arguments).__name__}.")
    return copy
