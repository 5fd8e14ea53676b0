"""The payloads and handler names in frozen workflow histories match the current classes."""

import json

import frozen_agent
import pytest

pytest.importorskip("temporalio")
from temporalio.client import WorkflowHistory

from harness.runtime.loop.step_runner import RunProgress
from harness.temporal import workflow
from harness.temporal.commands import from_json
from harness.temporal.payloads import StepInput, StepOutput, WorkflowState

HISTORIES = [
    WorkflowHistory.from_json("harness/sqlite/durable", path.read_text())
    for path in sorted((frozen_agent.FIXTURE_DIRECTORY / "temporal").glob("*.json"))
]


def get_event_attributes(event_type):
    name = f"{event_type}_event_attributes"
    return [getattr(event, name) for history in HISTORIES for event in history.events if event.HasField(name)]


def read_payloads(event_type, field_name):
    return [json.loads(getattr(event, field_name).payloads[0].data) for event in get_event_attributes(event_type)]


@pytest.mark.parametrize(
    ("payload_type", "event_type", "field_name"),
    [
        (WorkflowState, "workflow_execution_started", "input"),
        (StepInput, "activity_task_scheduled", "input"),
        (StepOutput, "activity_task_completed", "result"),
    ],
)
def test_a_stored_payload_round_trips_with_the_same_keys_and_values(payload_type, event_type, field_name):
    payloads = read_payloads(event_type, field_name)
    assert any(payload["run"] for payload in payloads)
    assert [payload_type.from_payload(payload).to_payload() for payload in payloads] == payloads


def test_a_stored_run_progress_is_decoded():
    outputs = map(StepOutput.from_payload, read_payloads("activity_task_completed", "result"))
    runs = [output.run for output in outputs if output.run]
    stored_counts = [json.loads(run.progress_json)["replies"] for run in runs]
    assert any(stored_counts)
    assert [from_json(RunProgress, run.progress_json).reply_count for run in runs] == stored_counts


def test_the_signal_keeps_its_stored_name():
    names = {event.signal_name for event in get_event_attributes("workflow_execution_signaled")}
    assert names == {workflow.COMMAND_SIGNAL_NAME}


def test_the_update_keeps_its_stored_name():
    names = {event.accepted_request.input.name for event in get_event_attributes("workflow_execution_update_accepted")}
    assert names == {workflow.COMMAND_UPDATE_NAME}
