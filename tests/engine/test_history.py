"""Queued input, paused replies and condensed histories."""

import json
from dataclasses import replace

import pytest
from engine.driver import NATIVE_CAPS, EngineDriver, format_items
from engine.sample_history import (
    SYSTEM_MESSAGE_CAPS,
    list_instructions,
)
from support import PNG

from harness.engine.events import (
    InstructionAdded,
    OfferAction,
    PrefixInvalidated,
)
from harness.engine.state import DEFAULT_TEMPLATES
from harness.model.messages import Call, Citation


def test_condensing_keeps_messages_and_instructions_and_serializes_the_open_tool_loop():
    driver = EngineDriver(SYSTEM_MESSAGE_CAPS, strategy="scope")
    driver.record_events(InstructionAdded("Be brief."))
    driver.run_exchange("One.", "Looking.", calls=["a"])
    driver.finish_call("a")
    driver.run_exchange(None, "1")
    driver.run_exchange("Two.", "Again.", calls=["b"])
    driver.finish_call("b", "seen", PNG)
    driver.change_offers(OfferAction.RETRACT, "a")
    request = driver.plan_request()
    assert format_items(request)[:2] == ["One.", "1"]
    assert list_instructions(request)[0] == "Be brief."
    question, image, tool_history = request.items[2].content[-3:]
    heading, *steps = tool_history.split("\n")
    assert question == "Two."
    assert image == PNG
    assert heading == DEFAULT_TEMPLATES.tool_history_heading
    expected_steps = [{"you said": "Again."}, {"tool": "b", "arguments": {}, "status": "ok", "result": "seen"}]
    assert [*map(json.loads, steps)] == expected_steps

    driver.receive_reply(calls=[Call("c", "b")])
    driver.finish_call("c")
    driver.change_offers(OfferAction.OFFER, "a")
    later_tool_history = driver.plan_request().items[2].content[-1]
    assert later_tool_history.startswith(tool_history) is True
    assert later_tool_history.count("\n") == 3
    assert later_tool_history.count(heading) == 1


def test_input_queued_during_a_request_is_sent_in_the_next():
    driver = EngineDriver(replace(SYSTEM_MESSAGE_CAPS, turn_scoped=True))
    for number in "12":
        driver.record_events(InstructionAdded(f"Lasting {number}."), InstructionAdded(f"Once {number}.", once=True))
        driver.add_prompt(f"Said {number}.")
        if number == "1":
            driver.plan_request()
    driver.receive_reply("1")
    sent = [(item.content, item.instructions, item.reminders) for item in driver.plan_request().items[::2]]
    assert sent == [((f"Said {number}.",), (f"Lasting {number}.",), (f"Once {number}.",)) for number in "12"]
    assert driver.list_message_texts() == ["Said 1.", "1", "Said 2."]


def test_a_paused_reply_is_merged_with_its_continuation():
    driver, first_citation, second_citation = EngineDriver(NATIVE_CAPS), Citation("one"), Citation("two")
    driver.run_exchange(
        "Go.", "Half ", calls=["a"], stop="pause", items=({"n": 1},), citations=(first_citation,), media=(PNG,)
    )
    driver.change_offers(OfferAction.RETRACT, "b")
    request = driver.plan_request()
    assert format_items(request) == ["Go.", "Half <a>"]
    assert request.paused.text == "Half "
    assert request.end == 1
    assert driver.history.batch.calls == {}
    driver.receive_reply("whole.", calls=["b"], items=({"n": 2},), citations=(second_citation,))
    merged_reply = driver.history.last_reply
    assert merged_reply.items == ({"n": 1}, {"n": 2})
    assert merged_reply.citations == (first_citation, second_citation)
    assert merged_reply.media == (PNG,)
    assert driver.list_message_texts() == ["Go.", "Half whole."]
    driver.finish_call("a")
    driver.finish_call("b")
    assert format_items(driver.plan_request())[1] == "Half whole.<a><b>"
    assert driver.move.remove == ("b",)


def test_a_paused_reply_that_cannot_be_resumed_keeps_only_its_text():
    driver = EngineDriver()
    driver.run_exchange("One.", "1")
    driver.run_exchange("Two.", "Half", calls=["a"], stop="pause")
    driver.record_events(PrefixInvalidated("a test"))
    assert format_items(driver.plan_request()) == ["One.", "1", "Two.", "Half", DEFAULT_TEMPLATES.continuation_prompt]


@pytest.mark.parametrize(("first_items", "continuation_items"), [(({},), None), (None, ({},))])
def test_a_paused_reply_keeps_the_items_of_a_part_without_text(first_items, continuation_items):
    driver = EngineDriver()
    driver.run_exchange("Go.", stop="pause", items=first_items)
    driver.run_exchange(None, items=continuation_items)
    assert driver.history.last_reply.items == ({},)
