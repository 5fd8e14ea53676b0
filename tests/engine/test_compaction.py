"""The messages and prompt after a compaction."""

import pytest
from engine.driver import EngineDriver, format_items
from engine.sample_history import ITEMS, SUMMARY, TEXTS, create_three_turn_driver, list_instructions

from harness.engine import commands
from harness.engine.events import HistoryCompacted
from harness.engine.state import DEFAULT_TEMPLATES
from harness.model.messages import Call


@pytest.fixture
def driver():
    return create_three_turn_driver()


@pytest.mark.parametrize(
    ("keep", "expected_items"),
    [
        (0, [SUMMARY, DEFAULT_TEMPLATES.summary_reply]),
        (1, [f"{SUMMARY} | Three.", "3"]),
        (2, [SUMMARY, *ITEMS[5:]]),
        (3, [f"{SUMMARY} | Two.", *ITEMS[3:]]),
        (9, [f"{SUMMARY} | One.", *ITEMS[1:]]),
    ],
)
def test_a_summary_replaces_all_but_the_kept_exchanges(driver, keep, expected_items):
    driver.plan_request("New.")
    driver.record_events(HistoryCompacted("In short.", kept_exchange_count=keep))
    request, cache = driver.plan_request(), driver.state.ledger.cache
    assert format_items(request) == [*expected_items, "New."]
    assert list_instructions(request) == ["Be brief."]
    assert driver.move.why == "compaction"
    assert driver.list_message_texts() == [*TEXTS, "New."]
    assert cache.prompt_tokens == 0
    assert cache.cumulative_history_tokens == 0
    assert cache.compaction_count == 1
    assert driver.history.call_ids == ({"a", "b"} if keep >= 3 else set())


def test_an_unfinished_turn_continues_from_its_summary(driver):
    driver.run_exchange("Four.", calls=[Call("c", "a")])
    driver.finish_call("c")
    commands.compact_history(driver.engine, "In short.")
    assert format_items(driver.plan_request()) == [f"{SUMMARY} | {DEFAULT_TEMPLATES.continuation_prompt}"]
    driver.receive_reply("4")
    assert driver.list_message_texts()[9:] == ["Four.", "", "c done", "4"]
    assert driver.history.has_pending_input is False

    # The summary was part of the request for that reply, so the rewind rebuilds the history.
    commands.rewind_history(driver.engine, -1)
    assert format_items(driver.plan_request())[-3:] == ["Four.", "<c>", "c=c done"]


@pytest.mark.parametrize(
    ("index", "expected_items"), [(9, [SUMMARY, DEFAULT_TEMPLATES.summary_reply, "New."]), (2, ["One.", "1", "New."])]
)
def test_a_rewind_keeps_a_summary_only_if_it_covers_no_removed_message(driver, index, expected_items):
    driver.record_events(HistoryCompacted("In short."))
    driver.run_exchange("Four.", "4")
    commands.rewind_history(driver.engine, index)
    request = driver.plan_request("New.")
    assert format_items(request) == expected_items
    assert list_instructions(request) == ["Be brief."]
    assert driver.list_message_texts() == [*TEXTS[:index], "New."]


def test_a_paused_turn_continues_from_its_summary():
    driver = EngineDriver()
    driver.run_exchange("Go.", "Half", stop="pause")
    commands.compact_history(driver.engine, "In short.")
    assert driver.history.has_pending_input is True
    assert driver.history.exchanges == []


def test_a_summary_replaces_the_pending_messages_that_it_covers(driver):
    driver.add_prompt("Too long to send.")
    commands.compact_history(driver.engine, "In short.", covered=list(driver.history.outbox.messages))
    assert ("Too long" in str(format_items(driver.plan_request()))) is False
    assert driver.list_message_texts() == [*TEXTS, "Too long to send."]


def test_a_rewind_past_an_unsent_summary_discards_it(driver):
    driver.run_exchange("Four.", "Half", stop="pause")
    commands.compact_history(driver.engine, "In short.")
    commands.rewind_history(driver.engine, 2)
    assert driver.history.has_pending_input is False
    assert format_items(driver.plan_request("New.")) == ["One.", "1", "New."]
