"""The token counts and the cost of one benchmark job."""

from collections import Counter
from decimal import Decimal
from statistics import mean

import pytest
from support import GEMINI, GPT, OPUS

from harness.audit.ranking import candidate
from harness.audit.ranking.charges import Charge, SizedCounts, compute_total_cost, itemize_charges
from harness.bench import runner
from harness.bench.driver import PlanDriver
from harness.bench.workloads.spec import Workload, build_plan
from harness.planning.pricing import prices
from harness.testing import Simulator


def build_test_plan(*stretches, **keys):
    return build_plan("test", Workload(tools={"a": {}, "b": {}}, stretches=list(stretches), **keys))


def run_on_new_simulator(plan, model, **simulator_options):
    """Run `plan` on a new simulator, and return the sessions' cost and the usage of each request."""
    with Simulator(**simulator_options) as sim:
        driver = PlanDriver(plan, sim)
        sim.respond = driver.build_reply
        driver.run_plan(model, {**sim.connection, "clock": sim.clock})
    return driver.total_cost, [exchange.usage for exchange in sim.exchanges]


@pytest.mark.parametrize("model", [OPUS, GPT, GEMINI])
def test_the_charges_match_the_simulators_usage_and_the_sessions_cost(model):
    pauses = [{"tools": [group], "steps": 2, "pause": 2000} for group in "ababab"]
    plan = build_test_plan(*pauses, reasoning=50)
    result = runner.simulate_plan(plan, model, "auto")
    session_cost, usages = run_on_new_simulator(plan, model)
    tokens = {charge.kind: charge.tokens for charge in result.charges}
    assert tokens["long_write"] == sum(usage.long_write for usage in usages)
    assert tokens["long_write"] > 0 or model != OPUS
    assert tokens["cache_read"] == sum(usage.cache_read for usage in usages)
    assert result.total_cost == session_cost


def test_a_hit_rate_gives_the_mean_of_many_random_runs():
    plan = build_test_plan({"tools": ["a"], "steps": 5}, system=20_000)
    always, mostly, never = (runner.simulate_plan(plan, GEMINI, "auto", rate) for rate in (1, 0.75, 0))
    assert never.cached_ratio == 0
    assert float(mostly.total_cost) == pytest.approx(float(3 * always.total_cost + never.total_cost) / 4, 1e-4)
    samples = [float(run_on_new_simulator(plan, GEMINI, hit_rate=0.75, seed=seed)[0]) for seed in range(20)]
    assert float(mostly.total_cost) == pytest.approx(mean(samples), rel=0.1)


def test_a_hit_rate_does_not_affect_a_cache_with_breakpoints():
    plan = build_test_plan({"tools": ["a"], "steps": 3})
    assert runner.simulate_plan(plan, OPUS, "auto", 0.5) == runner.simulate_plan(plan, OPUS, "auto")


@pytest.mark.parametrize(
    ("capabilities", "pause", "expected"),
    [
        ({}, 10**6, {"input": 100, "cache_read": 2000}),
        ({"prefix_cache": False}, 5, {"input": 2100}),
        ({"cache_min": 4096}, 5, {"input": 2100}),
        ({"cache_ttl": 300}, 300, {"input": 100, "cache_read": 2000}),
        ({"cache_ttl": 300}, 301, {"input": 2100}),
        (
            {"price": {"input": 4, "cache_read": 1, "cache_write": 5, "output": 8}},
            5,
            {"cache_write": 100, "cache_read": 2000},
        ),
    ],
)
def test_an_assumed_cache_follows_the_providers_capabilities(capabilities, pause, expected):
    server = candidate.resolve_simulated_model("vllm:mine", {"capabilities": capabilities})
    assert server.compute_expected_counts(Counter(input=100, cache_read=2000), pause, hit_rate=1) == Counter(expected)


def test_each_long_context_tier_has_its_own_charges():
    requests = [
        SizedCounts(Counter(input=272_000, output=10), 272_000),
        SizedCounts(Counter(input=1, cache_read=272_000, output=20), 272_001),
    ]
    model_prices = prices.lookup_prices("openai", GPT)
    charges = itemize_charges(requests, model_prices)
    assert [charge for charge in charges if charge.tokens] == [
        Charge("input", 272_000, 2),
        Charge("input", 1, 4),
        Charge("cache_read", 272_000, Decimal("0.2")),
        Charge("output", 10, 10),
        Charge("output", 20, 15),
    ]
    assert compute_total_cost(requests, model_prices) == Decimal("0.598804")
