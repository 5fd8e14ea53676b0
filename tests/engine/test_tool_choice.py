"""The tool choice and allow-list of a request."""

from dataclasses import replace

import pytest
from engine.driver import MASK_CAPS, NATIVE_CAPS, NOTICE_CAPS, REVEAL_CAPS, EngineDriver, create_warm_driver

from harness.engine.events import (
    OfferAction,
)
from harness.model.errors import UnknownToolError


@pytest.mark.parametrize(
    ("caps", "tool_choice", "offered", "choice", "allowed", "rewrites"),
    [
        (MASK_CAPS, "auto", "a", "auto", "a", False),
        (MASK_CAPS, "auto", "", "none", None, False),
        (MASK_CAPS, "none", "a", "none", None, False),
        (NOTICE_CAPS, "required", "ab", "required", None, False),
        (NOTICE_CAPS, "required", "", "none", None, False),
        (NOTICE_CAPS, ("a", "c"), "ab", "required", "a", False),
        (NOTICE_CAPS, ("c",), "ab", "none", None, False),
        (NATIVE_CAPS, "required", "abc", "required", None, False),
        (NATIVE_CAPS, ("c",), "abc", "required", "c", True),
        (NATIVE_CAPS, ("a",), "abc", "required", "a", False),
        (replace(NATIVE_CAPS, mask_added=True), ("c",), "abc", "required", "c", False),
        (replace(NATIVE_CAPS, deferral=True), ("c",), "abc", "required", "c", False),
        (replace(NATIVE_CAPS, deferral=True, forces_added=False), ("c",), "abc", "required", "c", True),
        (replace(NATIVE_CAPS, forces_added=False), "required", "abc", "required", None, True),
        (replace(NOTICE_CAPS, mask=True, forces_added=False), "required", "a", "required", "a", False),
        (replace(NOTICE_CAPS, mask=True, forces_added=False), "required", "ab", "required", None, False),
        (replace(NOTICE_CAPS, mask=True), "required", "a", "required", None, False),
    ],
)
def test_tool_choice_forces_only_offered_tools(caps, tool_choice, offered, choice, allowed, rewrites):
    driver = create_warm_driver(caps, tool_choice=tool_choice)
    driver.change_offers(OfferAction.ENTER_PHASE, *offered)
    request = driver.plan_request("Two.")
    allowed_names = None if request.allowed is None else "".join(tool.name for tool in request.allowed)
    assert request.choice == choice
    assert allowed_names == allowed
    assert driver.move.rewrites == rewrites


def test_only_the_first_request_of_a_turn_is_forced():
    driver = EngineDriver(NATIVE_CAPS, tool_choice=("a", "c"))
    driver.run_exchange("Go.", calls=["a"])
    driver.finish_call("a")
    driver.change_offers(OfferAction.OFFER, "c")
    assert driver.plan_request().choice == "auto"
    assert driver.move.rewrites is False
    with pytest.raises(UnknownToolError):
        EngineDriver(tool_choice=("typo",)).plan_request("Go.")


@pytest.mark.parametrize(("caps", "choice"), [(NOTICE_CAPS, "auto"), (REVEAL_CAPS, "none")])
def test_tool_choice_none_is_sent_only_with_a_non_empty_tool_list(caps, choice):
    driver = EngineDriver(caps, tool_choice="none")
    driver.change_offers(OfferAction.RETRACT, "a", "b")
    assert driver.plan_request("Go.").choice == choice
