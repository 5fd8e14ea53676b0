"""The messages, prompt and cache state after a rewind."""

import pytest
from engine.driver import format_items
from engine.sample_history import ITEMS, TEXTS, create_three_turn_driver, list_instructions

from harness import ConfigError, StateError
from harness.engine import commands, gate
from harness.engine.events import OfferAction, PrefixInvalidated
from harness.model.messages import Call


@pytest.fixture
def driver():
    return create_three_turn_driver()


@pytest.mark.parametrize(
    ("index", "expected_items", "cached_tokens"),
    [
        (9, [*ITEMS, "New."], 400),
        (8, [*ITEMS[:6], "Three. | New."], 300),
        (-2, [*ITEMS[:6], "New."], 300),
        (6, [*ITEMS[:4], f"{ITEMS[4]} | New."], 200),
        (3, [*ITEMS[:2], "Two. | New."], 100),
        (1, ["One. | New."], 0),
        (0, ["New."], 0),
        (-9, ["New."], 0),
    ],
)
def test_a_rewind_restores_the_earlier_prefix(driver, index, expected_items, cached_tokens):
    commands.rewind_history(driver.engine, index)
    assert driver.list_message_texts() == TEXTS[:index]
    assert driver.state.ledger.cache.prompt_tokens == cached_tokens
    request = driver.plan_request("New.")
    assert format_items(request) == expected_items
    assert list_instructions(request) == ["Be brief."]
    assert driver.move.rewrites == (not cached_tokens)


@pytest.mark.parametrize("index", [10, -10, True, "1"])
def test_a_rewind_rejects_an_invalid_index(driver, index):
    with pytest.raises(ConfigError, match="which has 9 items"):
        commands.rewind_history(driver.engine, index)


def test_a_call_whose_result_is_rewound_never_runs_again(driver):
    commands.rewind_history(driver.engine, 5)
    assert driver.get_result_statuses() == {"a": "ok", "b": "interrupted"}
    assert driver.list_message_texts()[4:] == [TEXTS[4], driver.list_message_texts()[5]]
    assert gate.RESULT_MISSING_MESSAGE in driver.list_message_texts()[5]


def test_rewinding_a_pending_message_keeps_the_others_and_cancels_the_request(driver):
    driver.run_exchange("Four.", calls=[Call("c", "a")])
    driver.finish_call("c")
    driver.add_prompt("Five.")
    driver.plan_request("Six.")
    commands.rewind_history(driver.engine, -1)
    with pytest.raises(StateError, match="No request awaits"):
        driver.receive_reply("Too late.")
    assert format_items(driver.plan_request())[-1] == "c=c done | Five."
    assert driver.move.rewrites is False


@pytest.mark.parametrize(("index", "rewrites"), [(11, False), (9, True)])
def test_a_rewind_past_the_last_rewrite_forces_a_rewrite(driver, index, rewrites):
    driver.record_events(PrefixInvalidated("a test"))
    driver.run_exchange("Four.", "4")
    driver.run_exchange("Five.", "5")
    commands.rewind_history(driver.engine, index)
    driver.plan_request("New.")
    assert driver.move.rewrites == rewrites


def test_a_rewound_tool_change_is_sent_again(driver):
    driver.change_offers(OfferAction.RETRACT, "a")
    driver.run_exchange("Four.", "4")
    commands.rewind_history(driver.engine, 9)
    driver.plan_request("New.")
    assert driver.move.remove == ("a",)
