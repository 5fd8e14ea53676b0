"""The values that Temporal stores in a workflow's history.

Temporal's converter would use a dataclass's field names as JSON keys. These classes are therefore passed to it as
dicts with explicit storage keys, so that existing histories replay after a field is renamed.
"""

from dataclasses import dataclass, field
from typing import Self

from harness.model.content import JSON
from harness.model.files import get_type_adapter
from harness.model.storage_keys import stored_as


class WorkflowPayload:
    """The base of the dataclasses that are sent to or from Temporal."""

    def to_payload(self) -> JSON:
        """Return the fields as a dict with their storage keys."""
        payload: JSON = get_type_adapter(type(self)).dump_python(self, by_alias=True)
        return payload

    @classmethod
    def from_payload(cls, payload: JSON) -> Self:
        """Validate and decode the result of `to_payload`."""
        value: Self = get_type_adapter(cls).validate_python(payload)
        return value


@dataclass(frozen=True)
class ActiveRun:
    """A run that has started and not yet finished.

    Attributes:
        id: The id of the command that started the run.
        progress_json: The serialized `RunProgress`, which the workflow does not parse.
        next_step: "request" or "calls". It is the summary of the next activity.
        failure_count: The number of consecutive failures of the next request.
    """

    id: str = field(metadata=stored_as("id"))
    progress_json: str = field(metadata=stored_as("progress"))
    next_step: str = field(metadata=stored_as("next_step"))
    failure_count: int = field(default=0, metadata=stored_as("failures"))


@dataclass(frozen=True)
class StepInput(WorkflowPayload):
    """The argument of the step activity, which always processes the inbox.

    Attributes:
        conversation: The conversation's name in the store.
        run: The active run, if any.
        advances_run: Whether the activity also executes the run's next step. It is False during a retry delay.
    """

    conversation: str = field(metadata=stored_as("conversation"))
    run: ActiveRun | None = field(metadata=stored_as("run"))
    advances_run: bool = field(metadata=stored_as("take_step"))


@dataclass(frozen=True)
class StepOutput(WorkflowPayload):
    """The result of the step activity.

    Attributes:
        pending_commands: The numbers of the commands that wait for the run to finish.
        run: The active run, or None if it has finished.
        delay_seconds: The delay before the run's next step.
    """

    pending_commands: list[int] = field(metadata=stored_as("unanswered"))
    run: ActiveRun | None = field(default=None, metadata=stored_as("run"))
    delay_seconds: float = field(default=0, metadata=stored_as("wait"))


@dataclass
class WorkflowState(WorkflowPayload):
    """The argument of the workflow, which it passes on when it continues as new.

    Attributes:
        conversation: The conversation's name in the store.
        heartbeat_timeout: The step activity's heartbeat timeout, in seconds.
        pending_commands: The numbers of the commands that are not known to have a response.
        run: The active run, if any.
        next_step_time: The workflow time at which the run's next step is due.
    """

    conversation: str = field(metadata=stored_as("conversation"))
    heartbeat_timeout: float = field(metadata=stored_as("heartbeat_timeout"))
    pending_commands: list[int] = field(metadata=stored_as("letters"))
    run: ActiveRun | None = field(default=None, metadata=stored_as("run"))
    next_step_time: float = field(default=0, metadata=stored_as("due"))


def build_payload_adapters() -> None:
    """Fill the adapter cache. In a workflow task, building an adapter would count toward the deadlock timeout."""
    for payload_type in (StepInput, StepOutput, WorkflowState):
        get_type_adapter(payload_type)
