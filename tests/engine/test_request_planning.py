"""Planning a request: prefix rewrites, offsets and provider switches."""

from dataclasses import replace

import pytest
from engine.driver import NATIVE_CAPS, NOTICE_CAPS, EngineDriver, build_receipt, create_warm_driver

from harness import StateError
from harness.engine import failure_processing
from harness.engine.events import InstructionAdded, OfferAction, PrefixInvalidated
from harness.model.messages import Call, Definition


def test_planning_without_pending_input_raises_state_error():
    with pytest.raises(StateError, match="nothing for the model to answer"):
        create_warm_driver().plan_request()


# Pruning costs 8,000 * (write - read), and each request costs 2,000 * read. The read rate is 1, and write 5 or 8.
@pytest.mark.parametrize(("ttl", "expected_rewrite_index"), [(None, 17), (3600, 29)])
def test_a_rewrite_is_priced_at_the_current_ttl(ttl, expected_rewrite_index):
    driver = EngineDriver(replace(NOTICE_CAPS, long_ttl=3600), cache_ttl=ttl)
    driver.define_tools(Definition("b", "b", "x" * (4000 - Definition("b", "b").size)))
    driver.run_exchange("Go.", "Yes.", receipt=build_receipt(9990))
    driver.change_offers(OfferAction.RETRACT, "b")
    for _ in range(30):
        driver.run_exchange("Go.", "Yes.", receipt=build_receipt(9990))
    assert [number for number, entry in enumerate(driver.state.ledger.entries) if entry.rewrite] == [
        expected_rewrite_index
    ]


@pytest.mark.parametrize(
    ("reasoned", "survives", "is_rewrite"), [(True, False, False), (True, True, True), (False, False, True)]
)
def test_a_free_rewrite_does_not_discard_reasoning_in_a_tool_loop(reasoned, survives, is_rewrite):
    driver = EngineDriver(replace(NOTICE_CAPS, expiry_certain=True, reasoning_survives=survives))
    driver.run_exchange("Go.", calls=["a"], items=({},), reasoned=reasoned, receipt=build_receipt(2000))
    driver.finish_call("a")
    driver.change_offers(OfferAction.RETRACT, "b")
    driver.plan_request(now=301)
    assert driver.move.rewrites == is_rewrite


def test_a_request_reports_its_item_offsets_and_used_fields():
    driver = create_warm_driver(replace(NATIVE_CAPS, effort_updates=True, long_ttl=3600), effort="low", cache_ttl=3600)
    driver.change_offers(OfferAction.OFFER, "c")
    driver.update_settings(effort="high")
    driver.run_exchange("Two.", "2", id="second")
    request = driver.plan_request("Three.")
    assert request.previous == 3
    assert request.end == 5
    assert request.last_id == "second"
    assert request.long_cache is True
    assert request.uses == {"added", "inline", "effort"}
    assert request.effort == "low"
    assert [item.effort for item in request.items[::2]] == [None, "high", None]

    driver.record_events(PrefixInvalidated("a test"))
    request = driver.plan_request()
    assert request.uses == set()
    assert request.effort == "high"
    assert request.tools == ["a", "b", "c"]


@pytest.mark.parametrize(("survives", "items", "dropped"), [(True, ({"own": 1},), 0), (False, None, 1)])
def test_a_rewrite_keeps_reasoning_only_if_it_stays_valid(survives, items, dropped):
    driver = EngineDriver(replace(NOTICE_CAPS, reasoning_survives=survives))
    driver.run_exchange("One.", "1", items=({"own": 1},), reasoned=True)
    driver.run_exchange("Two.", "2")
    driver.change_offers(OfferAction.OFFER, "c")
    assert driver.plan_request("Three.").items[1].items == items
    driver.receive_reply("3")
    assert [entry.bill.dropped_reasoning_count for entry in driver.state.ledger.entries] == [0, 0, dropped]


def test_a_provider_switch_resets_raw_items_call_ids_and_placements():
    driver = EngineDriver(
        replace(NOTICE_CAPS, system_messages=True, reasoning_survives=True, long_ttl=3600), cache_ttl=3600
    )
    driver.record_events(InstructionAdded("Be brief."))
    driver.run_exchange(
        "Go.", calls=[Call("odd:id", "a")], items=({"own": 1},), id="first", receipt=build_receipt(2000, dropped=1)
    )
    driver.finish_call("odd:id")
    assert driver.plan_request().items[1].calls[0].id == "odd:id"
    failure_processing.disable_feature(driver.engine, "mask", "a test")

    driver.update_settings(provider="other")
    driver.set_target(replace(NOTICE_CAPS, reasoning_survives=True), issuer="other")
    state, request = driver.state, driver.plan_request()
    first, reply, results = request.items
    assert first.instructions == ()
    assert first.content[0].endswith("Be brief.") is True
    assert reply.items is None
    assert request.last_id == ""
    assert driver.move.why == "switched to model on direct"
    assert reply.calls[0].id == results.results[0].call.id != "odd:id"
    assert state.dropped_features == {}
    assert state.has_changed_provider is True
    assert state.ledger.cache.hit is False
    assert state.ledger.cache.ttl is None
    assert state.ledger.dropped_reasoning_count == 0


@pytest.mark.parametrize(
    ("setting", "rewrites"), [({"system": "New."}, True), ({"predeclare": True}, True), ({"max_tokens": 9}, False)]
)
def test_only_prefix_settings_force_a_rewrite(setting, rewrites):
    driver = create_warm_driver()
    driver.update_settings(**setting)
    driver.plan_request("Two.")
    assert driver.move.rewrites == rewrites
    assert driver.state.has_changed_provider is False
