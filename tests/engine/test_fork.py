"""The history and usage of a forked conversation."""

import pytest
from engine.driver import format_items
from engine.sample_history import ITEMS, TEXTS, build_uncached_receipt, create_three_turn_driver

from harness.engine import commands
from harness.engine.events import ConversationForked
from harness.engine.state import DEFAULT_TEMPLATES
from harness.model.messages import Call


@pytest.fixture
def driver():
    return create_three_turn_driver()


def test_a_fork_replaces_an_unfinished_reply_with_a_final_one(driver):
    driver.run_exchange("Four.", calls=[Call("c", "a")], receipt=build_uncached_receipt(500))
    driver.record_events(ConversationForked(("a", "b")))
    ledger = driver.state.ledger
    assert ledger.entries == []
    assert ledger.cost == 0
    assert ledger.cache.prompt_tokens == 500
    assert driver.list_message_texts() == [*TEXTS, "Four."]
    assert format_items(driver.plan_request("New.")) == [*ITEMS, "Four.", DEFAULT_TEMPLATES.fork_reply, "New."]
    assert driver.move.rewrites is False
    driver.receive_reply("5")
    commands.rewind_history(driver.engine, 10)
    assert format_items(driver.plan_request("Other."))[-3:] == ["Four.", DEFAULT_TEMPLATES.fork_reply, "Other."]


def test_a_fork_between_turns_keeps_the_last_reply(driver):
    driver.plan_request("New.")
    driver.record_events(ConversationForked(("a", "b")))
    assert driver.history.pending_request is None
    assert format_items(driver.plan_request()) == [*ITEMS, "New."]
