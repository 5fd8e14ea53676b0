"""Authorization and name resolution of tool calls."""

import pytest
from engine.driver import EngineDriver, create_driver_with_calls

from harness.engine import commands, gate
from harness.engine.events import (
    CallEdited,
    CallStage,
    CallStageChanged,
    CallSuspended,
    OfferAction,
    OfferChanged,
    ToolsDefined,
    UnsupportedToolsChanged,
)
from harness.model.messages import Call, Definition

APPROVAL_REQUESTED, APPROVED, STARTED = (
    CallStageChanged("a", stage) for stage in (CallStage.AWAITING_APPROVAL, CallStage.APPROVED, CallStage.STARTED)
)
SUSPENDED = CallSuspended("a", (Call("1", "pay"), Call("2", "pay")), journal="")
UNAVAILABLE = "This call was not run: the tool 'a' was not available. Available now: b."
EXIT_PHASE = OfferChanged(OfferAction.EXIT_PHASE, phase=0)


@pytest.mark.parametrize(
    ("events", "expected_rejection"),
    [
        ([], None),
        ([OfferChanged(OfferAction.RETRACT, ("a",))], UNAVAILABLE),
        ([OfferChanged(OfferAction.RETRACT, ("a",)), OfferChanged(OfferAction.OFFER, ("a",))], None),
        ([OfferChanged(OfferAction.START_COOLDOWN, ("a",), expires_at=9)], UNAVAILABLE),
        ([OfferChanged(OfferAction.REVOKE, ("a",), expires_at=9)], UNAVAILABLE),
        ([OfferChanged(OfferAction.MARK_UNREACHABLE, ("a",))], UNAVAILABLE),
        ([UnsupportedToolsChanged({"a": "unsupported"})], UNAVAILABLE),
        ([OfferChanged(OfferAction.ENTER_PHASE, ("b",))], UNAVAILABLE),
        ([ToolsDefined((Definition("a", "a", hosted={"kind": "search"}),))], UNAVAILABLE),
        ([ToolsDefined((Definition("a", "a"),))], None),
        ([ToolsDefined((Definition("a", "a", "Changed."),))], "This call was not run: the tool was redefined"),
        ([OfferChanged(OfferAction.RETRACT, ("a", "b"))], UNAVAILABLE.replace("now: b", "now: no tools")),
    ],
)
def test_a_call_is_authorized_only_if_the_same_definition_is_still_offered(events, expected_rejection):
    driver = create_driver_with_calls("a")
    driver.record_events(*events)
    rejection = driver.find_rejection("a")
    assert (rejection and rejection.partition(" in the meantime")[0]) == expected_rejection


def test_a_tool_offered_after_the_request_was_sent_is_rejected():
    driver = create_driver_with_calls("c")
    driver.change_offers(OfferAction.OFFER, "c")
    assert "'c' was not available" in driver.find_rejection("c")


@pytest.mark.parametrize(
    ("call", "options", "expected_message"),
    [
        ("a", {"stop": "refusal"}, "the reply was declined"),
        ("a", {"stop": "length"}, "the reply was cut off"),
        ("a", {"stop": "window"}, "the reply was cut off"),
        ("a", {"tool_choice": "none"}, "no tool may be called"),
        (Call("a", "a", problem="they are cut"), {}, "its arguments are wrong: they are cut"),
        (Call("a", "c", problem="they are cut"), {}, "the tool 'c' was not available"),
        (Call("a", "call_tool", problem="they are cut"), {}, "its arguments are wrong: they are cut"),
        (Call("a", "call_tool", {"name": 1}), {}, 'its arguments are wrong: they must be {"name"'),
        (Call("a", "call_tool", {"name": "a", "arguments": [1]}), {}, "its arguments are wrong: they must be a JSON"),
        (Call("a", "call_tool", {"name": "c"}), {}, "the tool 'c' was not available"),
    ],
)
def test_a_call_in_an_invalid_reply_is_rejected_with_the_reason(call, options, expected_message):
    assert (
        create_driver_with_calls(call, **options)
        .find_rejection("a")
        .startswith(f"This call was not run: {expected_message}")
    )


@pytest.mark.parametrize(("extra_tool_count", "expected_suffix"), [(38, "t36, t37."), (39, "t36, t37 and 1 more.")])
def test_a_rejection_lists_at_most_forty_tools(extra_tool_count, expected_suffix):
    driver, names = create_driver_with_calls("c"), [f"t{number}" for number in range(extra_tool_count)]
    driver.define_tools(*(Definition(name, name) for name in names))
    driver.change_offers(OfferAction.OFFER, *names)
    assert driver.find_rejection("c").endswith(expected_suffix)


@pytest.mark.parametrize(
    ("events", "is_authorized"),
    [
        ([APPROVAL_REQUESTED, EXIT_PHASE], True),
        ([APPROVAL_REQUESTED, APPROVED, EXIT_PHASE], True),
        ([STARTED, SUSPENDED, EXIT_PHASE], True),
        ([EXIT_PHASE], False),
        ([EXIT_PHASE, APPROVAL_REQUESTED], False),
        ([APPROVAL_REQUESTED, OfferChanged(OfferAction.RETRACT, ("c",)), EXIT_PHASE], False),
        ([APPROVAL_REQUESTED, EXIT_PHASE, OfferChanged(OfferAction.RETRACT, ("c",))], False),
        ([APPROVAL_REQUESTED, EXIT_PHASE, OfferChanged(OfferAction.RETRACT, ("b",))], True),
        (
            [
                APPROVAL_REQUESTED,
                EXIT_PHASE,
                OfferChanged(OfferAction.REVOKE, ("c",)),
                OfferChanged(OfferAction.END_REVOCATION, ("c",)),
            ],
            False,
        ),
        ([APPROVAL_REQUESTED, EXIT_PHASE, OfferChanged(OfferAction.MARK_UNREACHABLE, ("c",))], False),
        ([APPROVAL_REQUESTED, EXIT_PHASE, OfferChanged(OfferAction.ENTER_PHASE, ("b",), phase=1)], False),
        (
            [
                APPROVAL_REQUESTED,
                EXIT_PHASE,
                OfferChanged(OfferAction.ENTER_PHASE, ("c",), phase=1),
                OfferChanged(OfferAction.EXIT_PHASE, phase=1),
            ],
            True,
        ),
    ],
)
def test_only_a_call_in_approval_stays_authorized_after_its_phase_exits(events, is_authorized):
    driver = EngineDriver()
    driver.change_offers(OfferAction.ENTER_PHASE, "c", phase=0)
    driver.run_exchange("Go.", calls=[Call("a", "c"), Call("second", "c")])
    driver.record_events(*events)
    assert (driver.find_rejection("a") is None) == is_authorized
    assert driver.find_rejection("second")


@pytest.mark.parametrize(
    "call", [Call("1", "x_y", {"n": [1]}), Call("1", "call_tool", {"name": "x_y", "arguments": {"n": [1]}})]
)
def test_resolve_call_returns_the_application_name_and_copied_arguments(call):
    driver = create_driver_with_calls(call)
    driver.define_tools(Definition("x.y", "x_y"))
    gate.resolve_call(call, driver.state).arguments["n"].clear()
    assert gate.resolve_call(call, driver.state) == Call("1", "x.y", {"n": [1]})
    driver.record_events(CallEdited("1", {"n": [2]}))
    gate.resolve_call(call, driver.state).arguments["n"].clear()
    driver.finish_call("1")
    assert commands.get_call_result(driver.engine, call).call == Call("1", "x.y", {"n": [2]})
