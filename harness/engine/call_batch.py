"""Tracks the tool calls of the last reply through approval and execution to their results."""

from dataclasses import dataclass, field

from harness.engine.events import (
    CallEdited,
    CallFinished,
    CallStage,
    CallStageChanged,
    CallSuspended,
    NestedCallDecided,
)
from harness.model.messages import Call, Message, ToolResult
from harness.model.storage_keys import stored_as
from harness.planning.prompt_tools import Definitions

# The valid next stages for each stage. A call can also receive its result, which is terminal, at any stage.
STAGE_TRANSITIONS: dict[CallStage, tuple[CallStage, ...]] = {
    CallStage.NEW: (CallStage.AWAITING_APPROVAL, CallStage.STARTED),
    CallStage.AWAITING_APPROVAL: (CallStage.APPROVED,),
    CallStage.APPROVED: (CallStage.STARTED,),
    # A call reverts to NEW or APPROVED only if writing STARTED to the journal failed, so that it was never executed.
    CallStage.STARTED: (CallStage.SUSPENDED, CallStage.AWAITING_RESULT, CallStage.NEW, CallStage.APPROVED),
    CallStage.AWAITING_RESULT: (),
    CallStage.SUSPENDED: (CallStage.STARTED,),
}
PENDING_STAGES: tuple[CallStage, ...] = (CallStage.AWAITING_APPROVAL, CallStage.AWAITING_RESULT, CallStage.SUSPENDED)
"""The stages at which a call pauses the run until the application approves it or submits a result."""


@dataclass
class CallBatch:
    """The tool calls of one reply. A call is open until it has a result. All dicts of calls are keyed by call id."""

    calls: dict[str, Call] = field(default_factory=dict, metadata=stored_as("calls"))
    """The calls as the model made them, before any edits."""
    offered_at_request: Definitions = field(default_factory=dict, metadata=stored_as("sent"))
    """The tools that were offered when the request was sent."""
    stages: dict[str, CallStage] = field(default_factory=dict, metadata=stored_as("stages"))
    edits: dict[str, CallEdited] = field(default_factory=dict, metadata=stored_as("edits"))
    suspensions: dict[str, CallSuspended] = field(default_factory=dict, metadata=stored_as("suspensions"))
    decisions: dict[str, list[NestedCallDecided]] = field(default_factory=dict, metadata=stored_as("decisions"))
    withdrawn_tools: dict[str, set[str]] = field(default_factory=dict, metadata=stored_as("withdrawn"))
    """For each suspended call, the names of the tools that stopped being offered after its suspension."""
    retained_tools: set[str] = field(default_factory=set, metadata=stored_as("spared"))
    """Tools that stay callable after their phase ended, because a call to them was pending or approved."""
    results: dict[str, ToolResult] = field(default_factory=dict, metadata=stored_as("results"))
    full_texts: dict[str, str] = field(default_factory=dict, metadata=stored_as("whole_texts"))
    """The original text of each truncated result."""

    @property
    def open_calls(self) -> list[Call]:
        """The calls that have no result yet."""
        return [call for call in self.calls.values() if call.id not in self.results]

    def is_open(self, call_id: str) -> bool:
        """Return whether `call_id` is in this batch and has no result."""
        return call_id in self.calls and call_id not in self.results

    def get_stage(self, call_id: str) -> CallStage:
        """Return the lifecycle stage of `call_id`."""
        return self.stages.get(call_id, CallStage.NEW)

    def list_open_calls(self, *stages: CallStage) -> list[Call]:
        """Return the open calls that are at any of `stages`."""
        return [call for call in self.open_calls if self.get_stage(call.id) in stages]

    def has_started(self, call_id: str) -> bool:
        """Return whether the call's handler was invoked or, for an external tool, the application received the call."""
        return self.get_stage(call_id) in (CallStage.STARTED, CallStage.AWAITING_RESULT)

    def get_ordered_results(self) -> tuple[ToolResult, ...]:
        """Return the available results in call order."""
        return tuple(self.results[call_id] for call_id in self.calls if call_id in self.results)

    def build_result_messages(self) -> list[Message]:
        """Return the available results as tool messages, with untruncated text."""
        messages = []
        for result in self.get_ordered_results():
            content = result.content
            if full_text := self.full_texts.get(result.call.id):
                content = (full_text, *(part for part in content if not isinstance(part, str)))
            messages.append(
                Message("tool", content, (result.call,), result.status, result.message_id, result.created_at)
            )
        return messages

    def list_undecided_calls(self, call_id: str) -> list[Call]:
        """Return the sub-agent's calls that the suspended call `call_id` still needs a decision or result for."""
        decided = {decision.nested_call_id for decision in self.decisions.get(call_id, ())}
        return [call for call in self.suspensions[call_id].pending_calls if call.id not in decided]

    def apply_event(
        self, event: CallStageChanged | CallEdited | CallSuspended | NestedCallDecided | CallFinished
    ) -> None:
        """Update the call that `event` refers to. Raises `ValueError` for a closed call or an invalid transition."""
        if not self.is_open(event.call_id):
            raise ValueError(f"Call {event.call_id!r} is not in the current batch, or already has a result.")
        match event:
            case CallStageChanged():
                self._set_stage(event.call_id, event.stage)
            case CallEdited():
                self.edits[event.call_id] = event
            case CallSuspended():
                self._set_stage(event.call_id, CallStage.SUSPENDED)
                self.suspensions[event.call_id] = event
                self.decisions[event.call_id] = []
                self.withdrawn_tools[event.call_id] = set()
            case NestedCallDecided():
                self.decisions[event.call_id].append(event)
            case CallFinished():
                self.results[event.call_id] = ToolResult(
                    self.calls[event.call_id], event.content, event.status, event.message_id, event.created_at
                )
                if event.full_text:
                    self.full_texts[event.call_id] = event.full_text

    def _set_stage(self, call_id: str, stage: CallStage) -> None:
        if stage not in STAGE_TRANSITIONS[self.get_stage(call_id)]:
            raise ValueError(f"Invalid stage transition for call {call_id!r}: {self.get_stage(call_id)} to {stage}.")
        self.stages[call_id] = stage
