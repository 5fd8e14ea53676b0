"""Incremental rendering, and invalidation of the cached wire items."""

from dataclasses import replace

import pytest
from engine.driver import NATIVE_CAPS, NOTICE_CAPS, EngineDriver, PassthroughCodec, format_items

from harness.engine import failure_processing
from harness.engine.events import OfferAction, PrefixInvalidated
from harness.model.messages import Call


class CountingCodec(PassthroughCodec):
    def __init__(self):
        self.operations = []

    def render_tools(self, tools):
        self.operations.append("tools")
        return super().render_tools(tools)

    def render_reply(self, reply):
        self.operations.append(reply.text)
        return super().render_reply(reply)

    def unfit(self, tool):
        self.operations.append(f"check {tool.name}")


def test_each_reply_and_tool_is_rendered_and_validated_once():
    driver, codecs = EngineDriver(), []
    driver.engine.set_target(
        replace(driver.engine.target, make_codec=lambda quirks: codecs.append(CountingCodec()) or codecs[-1])
    )
    state = driver.state
    for number in "1234":
        driver.run_exchange("Go.", number)
    driver.plan_request("Go.")
    driver.plan_request()
    assert [codec.operations for codec in codecs] == [["check a", "check b", "check c", "tools", "1", "2", "3", "4"]]
    assert driver.state is state  # The state was not rebuilt by a replay.


def test_raw_items_are_resent_verbatim_until_reasoning_is_rejected():
    driver = EngineDriver(replace(NOTICE_CAPS, reasoning_survives=True))
    driver.run_exchange("One.", "1", items=({"own": 1},))
    driver.record_events(PrefixInvalidated("a test"))
    assert driver.plan_request("Two.").items[1].items == ({"own": 1},)
    driver.receive_reply("2", items=({"own": 2},))
    failure_processing.disable_feature(driver.engine, "reasoning_survives", "a test")
    driver.run_exchange("Three.", "3", items=({"own": 3},))
    assert [reply.items for reply in driver.plan_request("Four.").items[1::2]] == [None, None, ({"own": 3},)]


def test_a_result_keeps_the_call_id_that_the_vendor_issued():
    driver = EngineDriver()
    driver.run_exchange("Go.", calls=[Call("odd:id", "a")])
    driver.finish_call("odd:id", "Done.")
    assert format_items(driver.plan_request())[1:] == ["<odd:id>", "odd:id=Done."]


@pytest.mark.parametrize("strategy", ["native", "resend", "scope"])
def test_skill_instructions_appear_in_the_prompt_once(strategy):
    driver = EngineDriver(NATIVE_CAPS, strategy=strategy)
    driver.define_tools(style="Write plainly.")
    driver.change_offers(OfferAction.OFFER, groups=("style",))
    driver.run_exchange("One.", "1")
    driver.change_offers(OfferAction.OFFER, "c")
    driver.run_exchange("Two.", "2")
    assert str(format_items(driver.plan_request("Three."))).count("Write plainly.") == 1
