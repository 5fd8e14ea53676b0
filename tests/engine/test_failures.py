"""Processing a failed request: capability fallback, retries and cost estimates."""

from dataclasses import replace
from decimal import Decimal

import pytest
from engine.driver import NATIVE_CAPS, NOTICE_CAPS, create_warm_driver

from harness import ReplyError, Usage
from harness.engine import failure_processing, response_processing
from harness.engine.events import InstructionAdded, OfferAction, UsageRecorded
from harness.model.errors import RequestError, UnavailableError
from harness.model.usage import RequestCost

ALL_FEATURE_CAPS = replace(
    NATIVE_CAPS,
    reveal=True,
    effort_updates=True,
    system_messages=True,
    turn_scoped=True,
    mask=True,
    quirks={"odd": True},
)
FEATURE_USES = {
    "nothing": lambda driver: None,
    "a removal": lambda driver: driver.change_offers(OfferAction.RETRACT, "b"),
    "an addition": lambda driver: driver.change_offers(OfferAction.OFFER, "c"),
    "an effort": lambda driver: driver.update_settings(effort="high"),
    "an instruction": lambda driver: driver.record_events(InstructionAdded("Be brief.")),
    "a reminder": lambda driver: driver.record_events(InstructionAdded("Be brief.", once=True)),
}


@pytest.mark.parametrize(
    ("feature", "needed_by"),
    [
        ("native", {"a removal", "an addition"}),
        ("native_removal", {"a removal"}),
        ("inline", {"an addition"}),
        ("effort_updates", {"an effort"}),
        ("system_messages", {"an instruction", "a reminder"}),
        ("turn_scoped", {"a reminder"}),
        ("mask", set()),
        ("reveal", set(FEATURE_USES)),
        ("quirks.odd", set(FEATURE_USES)),
    ],
)
def test_a_rejected_feature_forces_a_rewrite_only_if_the_prompt_uses_it(feature, needed_by):
    for name, use in FEATURE_USES.items():
        driver = create_warm_driver(ALL_FEATURE_CAPS)
        use(driver)
        driver.run_exchange("Two.", "2")
        driver.plan_request("Three.")
        outcome = failure_processing.process_failure(
            driver.engine, RequestError("No.", status=400, code=feature), now=0
        )
        driver.plan_request()
        assert outcome.error is None
        assert outcome.dropped.feature == feature
        assert driver.engine.caps.has(feature) is False
        assert driver.move.rewrites == (name in needed_by), name


@pytest.mark.parametrize(
    ("strategy", "error", "expected_message"),
    [
        ("native", RequestError("No.", code="native"), "A pinned strategy has no fallback"),
        ("auto", RequestError("No.", code="mask"), r"^No\.$"),
        ("auto", UnavailableError("No.", code="native"), r"^No\.$"),
    ],
)
def test_other_failures_disable_no_feature(strategy, error, expected_message):
    driver = create_warm_driver(NATIVE_CAPS, strategy=strategy)
    driver.plan_request("Two.")
    with pytest.raises(type(error), match=expected_message):
        raise failure_processing.process_failure(driver.engine, error, now=0).error
    assert driver.state.dropped_features == {}
    assert driver.state.ledger.entries[-1].purpose == "failed"


@pytest.mark.parametrize(
    ("options", "status", "is_retried"),
    [
        ({"quirks": {"new": True}, "reasoning_survives": True}, 400, True),
        ({"quirks": {"new": True}, "reasoning_survives": True}, 422, True),
        ({"quirks": {"new": True}, "reasoning_survives": True}, 404, False),
        ({"quirks": {"new": True}}, 400, False),
        ({"reasoning_survives": True}, 400, False),
    ],
)
def test_outdated_quirks_trigger_a_rewrite_only_if_reasoning_survives(options, status, is_retried):
    driver = create_warm_driver()
    driver.set_target(replace(NOTICE_CAPS, **options))
    driver.plan_request("Two.")
    outcome = failure_processing.process_failure(driver.engine, RequestError("No.", status=status), now=0)
    driver.plan_request()
    assert (outcome.error is None) == is_retried
    assert driver.move.rewrites == is_retried


def test_an_interrupted_request_is_estimated_as_cached_on_retry():
    driver = create_warm_driver()
    driver.plan_request("x" * 178)
    first = response_processing.estimate_request_cost(driver.engine, driver.history.pending_request, output_tokens=3)
    failure_processing.process_failure(driver.engine, ReplyError("Cut."), now=0, bill=first)
    second = response_processing.estimate_request_cost(driver.engine, driver.history.pending_request, output_tokens=3)
    assert first.usage == Usage(90, 2010, 0, 3)
    assert first.cost == 2430
    assert second.usage == Usage(0, 2100, 0, 3)

    driver.record_events(UsageRecorded("sub-agent", RequestCost(Usage(9000), Decimal(1), simulated=True)))
    ledger = driver.state.ledger
    assert ledger.interrupted_prompt_tokens == 2100
    assert ledger.cost == 2060 + 2430 + 1
    driver.receive_reply("2")
    assert ledger.interrupted_prompt_tokens == 0
    assert ledger.estimated is True
    assert ledger.simulated is True


@pytest.mark.parametrize(("action", "falls_back"), [(OfferAction.OFFER, True), (OfferAction.RETRACT, False)])
def test_a_feature_used_only_by_the_committed_prompt_is_disabled_once(action, falls_back):
    driver, error = create_warm_driver(NATIVE_CAPS), RequestError("No.", code="native")
    driver.change_offers(action, "c")
    driver.run_exchange("Two.", "2")
    driver.set_target(NOTICE_CAPS)
    for expected in (falls_back, False):
        driver.plan_request("Three.")
        assert (failure_processing.process_failure(driver.engine, error, now=0).error is None) == expected
