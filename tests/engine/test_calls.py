"""The tool call lifecycle: stage transitions, results and approvals."""

import pytest
from engine.driver import create_driver_with_calls
from support import PNG

from harness import StateError
from harness.engine import commands, gate
from harness.engine.events import (
    CallEdited,
    CallFinished,
    CallStage,
    CallStageChanged,
    CallSuspended,
    NestedCallDecided,
)
from harness.model.messages import Call

APPROVAL_REQUESTED, APPROVED, STARTED = (
    CallStageChanged("a", stage) for stage in (CallStage.AWAITING_APPROVAL, CallStage.APPROVED, CallStage.STARTED)
)
SUSPENDED = CallSuspended("a", (Call("1", "pay"), Call("2", "pay")), journal="")


@pytest.mark.parametrize(
    ("stages", "is_valid"),
    [
        ([CallStage.STARTED], True),
        ([CallStage.AWAITING_APPROVAL, CallStage.APPROVED, CallStage.STARTED], True),
        ([CallStage.STARTED, CallStage.SUSPENDED, CallStage.STARTED], True),
        ([CallStage.APPROVED], False),
        ([CallStage.AWAITING_APPROVAL, CallStage.STARTED], False),
        ([CallStage.STARTED, CallStage.STARTED], False),
        ([CallStage.AWAITING_APPROVAL, CallStage.APPROVED, CallStage.AWAITING_APPROVAL], False),
    ],
)
def test_only_listed_stage_transitions_are_valid(engine, stages, is_valid):
    for stage in stages[:-1]:
        engine.record_event(CallStageChanged("1", stage))
    event_count = len(engine.events)
    if is_valid:
        engine.record_event(CallStageChanged("1", stages[-1]))
    else:
        with pytest.raises(ValueError, match="Invalid stage transition"):
            engine.record_event(CallStageChanged("1", stages[-1]))
    assert len(engine.events) == event_count + is_valid


def test_a_finished_call_cannot_start(engine):
    engine.record_event(CallFinished("1", ("Done.",)))
    with pytest.raises(ValueError, match="already has a result"):
        engine.record_event(CallStageChanged("1", CallStage.STARTED))


@pytest.mark.parametrize(
    ("events", "closed_status", "status_if_keeping_unstarted"),
    [
        ([], "not_started", None),
        ([APPROVAL_REQUESTED], "not_started", None),
        ([APPROVAL_REQUESTED, APPROVED], "not_started", None),
        ([STARTED], "interrupted", "interrupted"),
        ([STARTED, SUSPENDED], "interrupted", None),
    ],
)
def test_a_closed_call_reports_whether_it_may_have_had_side_effects(events, closed_status, status_if_keeping_unstarted):
    for options, status in (({}, closed_status), ({"keep_unstarted": True}, status_if_keeping_unstarted)):
        driver = create_driver_with_calls("a")
        driver.record_events(*events)
        commands.close_open_calls(driver.engine, **options)
        assert driver.get_result_statuses().get("a") == status


@pytest.mark.parametrize(
    ("events", "open_count"),
    [
        ([], 0),
        ([STARTED], 0),
        ([APPROVAL_REQUESTED], 2),
        ([APPROVAL_REQUESTED, APPROVED], 2),
        ([STARTED, SUSPENDED], 2),
    ],
)
def test_a_prompt_closes_open_calls_unless_one_is_in_approval(events, open_count):
    driver = create_driver_with_calls("a", "b")
    driver.record_events(*events)
    driver.add_prompt("And another thing.")
    assert len(driver.history.batch.open_calls) == open_count
    assert driver.list_message_texts()[-1] == "And another thing."


def test_results_are_immutable_and_sent_in_call_order():
    driver = create_driver_with_calls("a", "b")
    driver.finish_call("b", "First.")
    driver.finish_call("b", "Again.")
    with pytest.raises(StateError, match="Pass one to result"):
        driver.plan_request()
    driver.finish_call("a", "Second.")
    assert [result.text for result in driver.plan_request().items[-1].results] == ["Second.", "First."]


def test_an_oversized_result_is_truncated_only_in_the_request():
    driver = create_driver_with_calls("a", "b", max_result_chars=5)
    driver.finish_call("a", "12345", PNG)
    driver.finish_call("b", "123456", PNG)
    notice = "[The tool ran, but its result has 6 characters and was cut at 5.]"
    assert [result.content for result in driver.plan_request().items[-1].results] == [
        ("12345", PNG),
        (f"12345\n{notice}", PNG),
    ]
    assert [message.content for message in driver.history.list_pending_messages()] == [("12345", PNG), ("123456", PNG)]


@pytest.mark.parametrize(
    ("by_approver", "stages", "is_reported"), [(True, [STARTED], True), (True, [], False), (False, [STARTED], False)]
)
def test_approver_arguments_are_reported_only_if_the_call_ran_with_them(by_approver, stages, is_reported):
    driver = create_driver_with_calls("a")
    driver.record_events(CallEdited("a", {"n": 2}, by_approver), *stages)
    driver.finish_call("a")
    assert ('{"n": 2}' in driver.list_message_texts()[-1]) == is_reported


def test_a_call_can_be_decided_only_once_and_only_while_pending():
    driver = create_driver_with_calls("a", "b", Call("new", "a"))
    driver.record_events(APPROVAL_REQUESTED, CallStageChanged("b", CallStage.AWAITING_APPROVAL))
    assert [call.id for call in commands.list_pending_calls(driver.engine)] == ["a", "b"]
    with pytest.raises(StateError, match="waits for approve"):
        driver.plan_request()

    commands.decide_call(driver.engine, "a", approved=True, arguments={})
    commands.decide_call(driver.engine, "b", approved=False, reason="Too expensive.")
    batch = driver.history.batch
    assert batch.get_stage("a") == CallStage.APPROVED
    assert batch.edits == {"a": CallEdited("a", {}, by_approver=True)}
    assert driver.get_result_statuses() == {"b": "refused"}
    assert driver.list_message_texts()[-1] == f"{gate.DENIED_MESSAGE} Too expensive."
    for call_id in ("a", "b", "new", "unknown"):
        with pytest.raises(StateError, match="does not wait for approval"):
            commands.decide_call(driver.engine, call_id, approved=True)


def test_nested_calls_are_decided_individually_and_reset_on_each_suspension():
    driver = create_driver_with_calls("a")
    driver.record_events(STARTED, SUSPENDED)
    commands.decide_call(driver.engine, "a/2", approved=False, reason="No.")
    assert commands.list_pending_calls(driver.engine) == [Call("a/1", "pay")]
    assert driver.history.batch.decisions == {"a": [NestedCallDecided("a", "2", False, "No.")]}
    for call_id in ("a", "a/2"):
        with pytest.raises(StateError, match="does not wait for approval"):
            commands.decide_call(driver.engine, call_id, approved=True)
    driver.record_events(STARTED, SUSPENDED)
    assert [call.id for call in commands.list_pending_calls(driver.engine)] == ["a/1", "a/2"]
