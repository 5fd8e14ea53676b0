"""Cache misses, usage estimates and cache accounting."""

from dataclasses import replace
from decimal import Decimal

import pytest
from support import PNG

from harness import Usage
from harness.engine import request_costs
from harness.engine.engine import Engine
from harness.engine.events import (
    OfferAction,
    OfferChanged,
    ReplyReceived,
    RequestPlanned,
    ToolsDefined,
    UsageRecorded,
    UserMessageAdded,
)
from harness.engine.usage_tracker import UsageTracker
from harness.model.messages import Call, Definition, Input, Receipt, Reply, ToolResult
from harness.model.settings import Settings
from harness.model.usage import RequestCost
from harness.planning.layout import PrefixLayout
from harness.planning.models.capabilities import Capabilities
from harness.planning.move import Move
from harness.planning.pricing.cost_model import CacheState
from harness.planning.pricing.prices import ModelPrices, TokenRates

CAPS = Capabilities(prefix_cache=True, breakpoints=True, cache_min=1000, cache_ttl=300, bytes_per_token=2)
PRICES = ModelPrices((TokenRates(*map(Decimal, (4, 1, 5, 8, 20))),))
CACHE = CacheState(prompt_tokens=10_000, cached_tokens=10_000, hit=True)
NO_CHANGE_PLAN = RequestPlanned(Move(), time=0)
FIRST_MOVE = Move("notice", declare=("a", "b"))


def annotate_miss(
    cache_read_tokens, *, plan=NO_CHANGE_PLAN, cache=CACHE, caps=CAPS, prices=PRICES, prompt=11_000, vendor_reason=""
):
    written_tokens = prompt - (cache_read_tokens or 0)
    usage = Usage(0, cache_read_tokens, written_tokens, 1)
    bill = RequestCost(usage, long_write_tokens=written_tokens if plan.ttl else 0)
    return request_costs.annotate_cache_miss(bill, Receipt(usage, miss=vendor_reason), plan, cache, caps, prices)


class EventFeeder:
    """Records hand-built events in an engine whose tools `a` and `b` are 100 and 300 bytes."""

    def __init__(self):
        self.engine = Engine.from_settings(Settings("any", "model", "direct", system="s" * 2000))
        tools = [
            Definition(name, name, "x" * (size - Definition(name, name).size))
            for name, size in (("a", 100), ("b", 300))
        ]
        self.engine.record_event(ToolsDefined(tuple(tools)))
        self.engine.record_event(OfferChanged(OfferAction.OFFER, ("a", "b")))

    def plan_request(self, move, time=0, ttl=None):
        self.engine.record_event(UserMessageAdded(("p" * 200,)))
        self.engine.record_event(RequestPlanned(move, time, ttl, layout=PrefixLayout() if move.rewrites else None))

    def run_exchange(self, move, usage=Usage(), time=0, **bill):  # noqa: B008
        self.plan_request(move, time)
        self.engine.record_event(ReplyReceived(Reply("r" * 20), RequestCost(usage, **bill)))
        return self.engine.state


@pytest.mark.parametrize(
    ("cache_read_tokens", "options", "missed_tokens", "cost"),
    [
        (8000, {}, 0, None),
        (7999, {}, 2001, 2001 * (5 - 1)),
        (0, {"plan": replace(NO_CHANGE_PLAN, ttl=3600)}, 10_000, 10_000 * (8 - 1)),
        (0, {"prices": None}, 10_000, None),
        (None, {}, 0, None),
        (0, {"prompt": 4000}, 4000, 16_000),
        (0, {"caps": replace(CAPS, cache_slack=9000)}, 1000, 4000),
        (0, {"caps": replace(CAPS, cache_slack=9001)}, 0, None),
        (4000, {"cache": replace(CACHE, cached_tokens=5000)}, 0, None),
    ],
)
def test_a_read_below_80_percent_of_the_cached_tokens_is_a_miss(cache_read_tokens, options, missed_tokens, cost):
    bill = annotate_miss(cache_read_tokens, **options)
    assert bill.missed_tokens == missed_tokens
    assert bill.miss_cost == cost


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"plan": RequestPlanned(Move("resend", declare=()), 0)}, "planned rewrite"),
        ({"plan": RequestPlanned(Move(), 301)}, "idle for 301 s, past the cache's lifetime"),
        (
            {"plan": RequestPlanned(Move(), 301), "caps": replace(CAPS, cache_ttl=None)},
            "idle for 301 s, and the vendor promises no lifetime",
        ),
        ({"vendor_reason": "tools_changed"}, "unplanned; the vendor says tools_changed"),
        ({"plan": RequestPlanned(Move("mask"), 0)}, "unplanned, on a mask move that should have kept the prefix"),
        (
            {"plan": RequestPlanned(Move(), 300), "caps": replace(CAPS, cache_ttl=None)},
            "unplanned; the prefix was unchanged, and the vendor gave no reason",
        ),
    ],
)
def test_a_miss_reports_its_cause(options, cause):
    assert annotate_miss(0, **options).miss_reason == cause


def test_unused_bytes_accumulate_until_a_tool_is_reoffered_or_pruned():
    feeder, cumulative_bytes = EventFeeder(), []
    feeder.run_exchange(FIRST_MOVE)
    for change, move in [
        (OfferChanged(OfferAction.RETRACT, ("a", "b")), Move("notice")),
        (None, Move()),
        (OfferChanged(OfferAction.OFFER, ("b",)), Move("notice")),
        (OfferChanged(OfferAction.RETRACT, ("b",)), Move("native", remove=("b",))),
        (OfferChanged(OfferAction.OFFER, ("a",)), Move("notice")),
        (None, Move("resend", declare=("a",))),
    ]:
        if change:
            feeder.engine.record_event(change)
        cumulative_bytes.append(feeder.run_exchange(move).history.prefix.cumulative_unused_bytes)
    assert cumulative_bytes == [400, 800, 800 / 4 + 100, 300 + 400, 700 * 3 / 4 + 300, 0]


def test_the_usage_tracker_updates_the_cache_state():
    feeder = EventFeeder()
    feeder.run_exchange(FIRST_MOVE, Usage(0, 0, 2000, 10), cost=Decimal(1))
    feeder.run_exchange(Move(), Usage(100, 2000, 900, 20), time=60, cost=Decimal(2))
    feeder.run_exchange(Move(), Usage(9000, 3000, 0, 30), time=121, cost=Decimal(4), context_tokens=4000)
    feeder.engine.record_event(UsageRecorded("keep-alive", RequestCost(Usage(0, 4000, 0, 0), Decimal(8)), time=200))
    ledger = feeder.engine.state.ledger
    assert ledger.cache == CacheState(4000, 4000, 30, True, 200, None, 1, 4000, ((61, 3000),), 2000, 1000 + 2000)
    assert ledger.usage == Usage(9100, 9000, 2900, 60)
    assert ledger.cost == 15

    state = feeder.run_exchange(FIRST_MOVE, Usage(100, 0, 4900, 5), time=200)
    assert state.ledger.cache.written_tokens == 9000
    assert state.ledger.cache.cached_tokens == 4900
    assert state.ledger.cost is None
    assert [entry.rewrite for entry in state.ledger.entries] == [False, False, False, False, True]


@pytest.mark.parametrize(
    ("has_reply", "plan", "caps", "usage", "long_writes"),
    [
        # The system prompt, the tools and the prompt have 2,600 bytes.
        (False, {"move": FIRST_MOVE}, CAPS, Usage(0, 0, 1300, 7), 0),
        (False, {"move": FIRST_MOVE, "ttl": 3600}, CAPS, Usage(0, 0, 1300, 7), 1300),
        (False, {"move": FIRST_MOVE}, replace(CAPS, cache_min=1301), Usage(1300, 0, 0, 7), 0),
        # After a reply, the estimate sums the vendor's last prompt count, the reply and the new prompt.
        (True, {"move": Move()}, CAPS, Usage(0, 2000, 110, 7), 0),
        (True, {"move": Move(), "time": 301}, CAPS, Usage(0, 0, 2110, 7), 0),
        (True, {"move": Move("resend", declare=("a",))}, CAPS, Usage(0, 0, 1960, 7), 0),
        (True, {"move": Move()}, replace(CAPS, breakpoints=False), Usage(110, 2000, 0, 7), 0),
        (True, {"move": Move()}, replace(CAPS, prefix_cache=False), Usage(2110, 0, 0, 7), 0),
    ],
)
def test_usage_is_estimated_for_a_request_without_a_reply(has_reply, plan, caps, usage, long_writes):
    feeder = EventFeeder()
    if has_reply:
        feeder.run_exchange(FIRST_MOVE, Usage(0, 0, 2000, 10))
    feeder.plan_request(**plan)
    state = feeder.engine.state
    receipt = request_costs.estimate_receipt(state, state.history.pending_request, caps, output_tokens=7)
    assert receipt.usage == usage
    assert receipt.long_writes == long_writes


@pytest.mark.parametrize(
    ("usage", "cached_tokens", "written_tokens"),
    [
        (Usage(100, 2000, 900, 0), 2900, 3000),
        (Usage(100, None, 900, None), 900, 2000),
        (Usage(3000, 0, 0, 0), 3000, 3000),
    ],
)
def test_cached_tokens_are_reads_plus_writes_or_else_the_whole_prompt(usage, cached_tokens, written_tokens):
    feeder = EventFeeder()
    feeder.run_exchange(FIRST_MOVE, Usage(0, 0, 2000, 10))
    cache = feeder.run_exchange(Move(), usage).ledger.cache
    assert cache.cached_tokens == cached_tokens
    assert cache.written_tokens == written_tokens
    assert cache.output_tokens == 0


def test_a_rewind_scales_down_the_cumulative_history_tokens():
    cache = CacheState(
        prompt_tokens=4000,
        cached_tokens=3900,
        output_tokens=9,
        hit=True,
        baseline_tokens=500,
        cumulative_history_tokens=8000,
    )
    ledger = UsageTracker(cache=cache, interrupted_prompt_tokens=4100)
    ledger.reset_history_size(1000)
    assert ledger.cache == CacheState(
        prompt_tokens=1000, cached_tokens=1000, baseline_tokens=500, cumulative_history_tokens=2000
    )
    assert ledger.interrupted_prompt_tokens == 0


def test_input_tokens_are_estimated_from_text_and_media():
    input = Input((ToolResult(Call("1", "a"), ("r" * 200, PNG)),), ("c" * 20, PNG), instructions=("ii",))
    assert request_costs.estimate_input_tokens(input, CAPS) == 111 + 2 * 1500
