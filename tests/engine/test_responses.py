"""Processing a response: discarded replies, cache observations and usage."""

import pytest
from engine.driver import (
    MASK_CAPS,
    NATIVE_CAPS,
    NOTICE_CAPS,
    REVEAL_CAPS,
    EngineDriver,
    build_receipt,
    create_warm_driver,
)

from harness.engine.events import OfferAction
from harness.engine.response_processing import CacheObservation
from harness.model.messages import Receipt


def test_the_cumulative_dropped_reasoning_count_is_recorded_as_deltas():
    driver = EngineDriver()
    for count in (2, 2, 3):
        driver.run_exchange("Go.", "Yes.", receipt=build_receipt(0, dropped=count))
    assert [entry.bill.dropped_reasoning_count for entry in driver.state.ledger.entries] == [2, 0, 1]


@pytest.mark.parametrize(
    ("caps", "strategy", "reply", "discarded", "violation_count"),
    [
        (NOTICE_CAPS, "auto", {"calls": ["a", "b"]}, True, 0),
        (NOTICE_CAPS, "auto", {"calls": ["a", "c"]}, False, 0),
        (NOTICE_CAPS, "auto", {"calls": ["b"], "stop": "refusal"}, False, 1),
        (NOTICE_CAPS, "notice", {"calls": ["b"]}, False, 1),
        (MASK_CAPS, "auto", {"calls": ["b"]}, False, 1),
        (NATIVE_CAPS, "auto", {"calls": ["b"]}, False, 0),
    ],
)
def test_a_reply_is_discarded_only_if_it_calls_a_tool_removed_by_notice_alone(
    caps, strategy, reply, discarded, violation_count
):
    driver = create_warm_driver(caps, strategy=strategy)
    driver.change_offers(OfferAction.RETRACT, "b")
    outcome, history = driver.run_exchange("Two.", receipt=build_receipt(2000), **reply), driver.history
    assert bool(outcome.discard_reason) == discarded
    assert history.notice_was_ignored == discarded
    assert history.prefix.violation_count == violation_count
    assert history.pending_request is None
    assert len(history.exchanges) == (1 if discarded else 2)
    assert driver.state.ledger.cost == 2 * 2060


@pytest.mark.parametrize(
    ("caps", "action", "cache_read_tokens", "now", "expected_observation"),
    [
        (NATIVE_CAPS, None, 2000, 0, CacheObservation(None, missed=False)),
        (NATIVE_CAPS, OfferAction.RETRACT, 0, 0, CacheObservation("native", missed=True)),
        (NATIVE_CAPS, OfferAction.OFFER, 2000, 0, CacheObservation("native", missed=False)),
        (REVEAL_CAPS, OfferAction.OFFER, 0, 0, CacheObservation("reveal", missed=True)),
        (MASK_CAPS, OfferAction.RETRACT, 0, 0, CacheObservation("mask", missed=True)),
        (NOTICE_CAPS, OfferAction.RETRACT, 0, 0, CacheObservation(None, missed=True)),
        (NOTICE_CAPS, OfferAction.OFFER, 2000, 0, None),
        (NATIVE_CAPS, OfferAction.RETRACT, 0, 301, None),
    ],
)
def test_a_cache_observation_is_reported_only_if_a_hit_was_expected(
    caps, action, cache_read_tokens, now, expected_observation
):
    driver = create_warm_driver(caps)
    if action:
        driver.change_offers(action, "b", "c")
    assert (
        driver.run_exchange(
            "Two.", "2", now=now, receipt=build_receipt(cache_read_tokens, 2100 - cache_read_tokens)
        ).cache
        == expected_observation
    )
    assert (driver.run_exchange("Three.", "3", now=now, receipt=build_receipt(2100)).cache is None) == (
        cache_read_tokens == 0
    )


@pytest.mark.parametrize(
    ("caps", "retracted", "reasoned", "tokens", "is_truncated"),
    [
        (NOTICE_CAPS, "", False, 2009, True),
        (NOTICE_CAPS, "", False, 2010, False),
        (NOTICE_CAPS, "", False, 0, False),
        (NOTICE_CAPS, "", True, 2009, False),
        (NOTICE_CAPS, "b", False, 1, True),
        (MASK_CAPS, "b", False, 2009, False),
        (NATIVE_CAPS, "b", False, 2009, False),
    ],
)
def test_an_unexplained_drop_in_prompt_tokens_is_reported_as_truncation(
    caps, retracted, reasoned, tokens, is_truncated
):
    driver = EngineDriver(caps)
    driver.run_exchange("One.", "1", items=({},), reasoned=reasoned, receipt=build_receipt(2000))
    driver.change_offers(OfferAction.RETRACT, *retracted)
    assert driver.run_exchange("Two.", "2", receipt=build_receipt(0, tokens)).was_prompt_truncated == is_truncated


def test_a_response_without_usage_resets_the_cache_state():
    driver = create_warm_driver()
    driver.run_exchange("Two.", "2", receipt=Receipt())
    assert driver.state.ledger.cache.prompt_tokens == 0
    assert driver.state.ledger.cost is None
