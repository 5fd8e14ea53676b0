"""The tools that a request declares, and their validation against the codec."""

from dataclasses import replace

import pytest
from engine.driver import NATIVE_CAPS, NOTICE_CAPS, REVEAL_CAPS, EngineDriver, PassthroughCodec

from harness import ConfigError
from harness.engine.events import OfferAction
from harness.model.errors import LimitError
from harness.model.messages import Definition

HOSTED_SEARCH = Definition("h", "h", hosted={"kind": "search"})


def test_an_unsupported_tool_is_excluded_until_it_is_redefined():
    driver = EngineDriver()
    driver.define_tools(Definition("b", "b", "unsupported"), Definition("c", "c", "unsupported"))
    assert driver.plan_request("Go.").tools == ["a"]
    assert set(driver.state.offers.unsupported) == {"b", "c"}
    driver.define_tools(Definition("b", "b"))
    assert driver.plan_request().tools == ["a", "b"]
    assert set(driver.state.offers.unsupported) == {"c"}


def test_an_unavailable_hosted_tool_is_removed_even_if_deferred():
    driver = EngineDriver(replace(NATIVE_CAPS, deferral=True))
    driver.define_tools(HOSTED_SEARCH)
    assert "h" in driver.plan_request("One.").tools
    driver.receive_reply("1")
    assert ("h" in driver.plan_request("Two.", unavailable_tools={"h"}).tools) is False
    assert driver.move.why == "a hosted tool is gone"


def test_hosted_tool_search_is_rejected_while_any_tool_is_withheld():
    driver = EngineDriver()
    driver.define_tools(replace(HOSTED_SEARCH, hosted={"entries": {"any": {"type": "tool_search_regex"}}}))
    driver.change_offers(OfferAction.OFFER, "h")
    with pytest.raises(ConfigError, match="could find tools that are withheld"):
        driver.plan_request("Go.")
    driver.change_offers(OfferAction.OFFER, "c")
    assert driver.plan_request().tools == ["a", "b", "c", "h"]


def test_the_tool_list_may_reach_but_not_exceed_max_tools():
    assert EngineDriver(replace(NOTICE_CAPS, max_tools=2)).plan_request("Go.").tools == ["a", "b"]
    with pytest.raises(LimitError):
        EngineDriver(replace(NOTICE_CAPS, max_tools=1)).plan_request("Go.")


@pytest.mark.parametrize(
    ("caps", "strategy", "offered", "tools"),
    [
        (REVEAL_CAPS, "auto", "a", ["a", "harness_load_tools"]),
        (REVEAL_CAPS, "auto", "h", ["h", "harness_no_op", "harness_load_tools"]),
        (replace(REVEAL_CAPS, deferral=True), "auto", "", ["harness_no_op", "harness_load_tools", "a", "b", "c"]),
        (NOTICE_CAPS, "dispatch", "a", ["a", "call_tool"]),
    ],
)
def test_internal_tools_are_declared_for_the_strategy(caps, strategy, offered, tools):
    driver = EngineDriver(caps, strategy=strategy)
    driver.define_tools(HOSTED_SEARCH)
    driver.change_offers(OfferAction.ENTER_PHASE, *offered)
    assert driver.plan_request("Go.").tools == tools


@pytest.mark.parametrize("enforced", [False, True])
def test_a_tool_is_sent_as_strict_only_if_the_vendor_supports_it(enforced):
    driver = EngineDriver(replace(NATIVE_CAPS, strict=enforced))
    driver.define_tools(Definition("a", "a", strict=True), Definition("c", "c", strict=True))
    driver.run_exchange("One.", "1")
    driver.change_offers(OfferAction.OFFER, "c")
    request = driver.plan_request("Two.")
    assert request.listing.loaded[0].strict == enforced
    assert request.items[-1].added[0].definition.strict == enforced


def test_a_new_target_revalidates_the_tools():
    class RestrictiveCodec(PassthroughCodec):
        def unfit(self, tool):
            return "it is unsupported" if tool.name == "b" else None

    driver = EngineDriver()
    driver.plan_request("Go.")
    driver.engine.set_target(replace(driver.engine.target, make_codec=lambda quirks: RestrictiveCodec()))
    assert driver.plan_request().tools == ["a"]


@pytest.mark.parametrize(("deferral", "loaded", "deferred"), [(False, 3, 0), (True, 2, 2)])
def test_the_loader_is_deferred_if_the_vendor_supports_deferral(deferral, loaded, deferred):
    listing = EngineDriver(replace(NOTICE_CAPS, reveal=True, deferral=deferral)).plan_request("Go.").listing
    assert len(listing.loaded) == loaded
    assert len(listing.deferred) == deferred


@pytest.mark.parametrize(("withheld_count", "is_checked"), [(256, True), (257, False)])
def test_a_catalog_too_large_to_send_is_not_validated(withheld_count, is_checked):
    driver = EngineDriver()
    driver.define_tools(
        *(Definition(f"t{number}", f"t{number}", "unsupported") for number in range(withheld_count - 1))
    )
    driver.plan_request("Go.")
    assert bool(driver.state.offers.unsupported) == is_checked
