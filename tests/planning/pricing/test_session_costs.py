"""The costs that a session reports."""

from decimal import Decimal

import pytest
from support import (
    CHAT,
    GEMINI,
    GPT,
    LONG_SYSTEM_PROMPT,
    OPUS,
)


@pytest.mark.parametrize(
    ("model", "prices"), [(OPUS, (5, 0.5, 6.25, 25)), (GPT, (2, 0.1, 2.5, 10)), (GEMINI, (1.5, 0.075, 0, 7.5))]
)
def test_cost_equals_reported_usage_at_list_prices(create_session, sim, model, prices):
    session = create_session(model, system=LONG_SYSTEM_PROMPT)
    session.run("One.")
    result = session.run("Two.")
    counts = [
        (usage.input, usage.cache_read, usage.cache_write, usage.output)
        for usage in (exchange.usage for exchange in sim.exchanges)
    ]
    costs = [sum(n * Decimal(str(price)) for n, price in zip(row, prices, strict=True)) / 10**6 for row in counts]
    assert session.cost == sum(costs)
    assert result.cost == costs[1]
    assert "Total (simulated)" in session.explain()


def test_cost_is_none_unless_a_price_is_configured(create_session):
    unknown, priced = create_session(CHAT), create_session(CHAT, capabilities={"price": {"input": 1, "output": 2}})
    assert unknown.run("Go.").cost is unknown.cost is None
    assert "price unknown" in unknown.explain()
    assert priced.run("Go.").cost == Decimal(priced.usage.prompt + 2 * priced.usage.output) / 10**6


def test_long_prompt_is_billed_at_the_higher_tier(create_session):
    session = create_session("claude-haiku-5-5", system=LONG_SYSTEM_PROMPT * 8)
    session.run("Go.")
    assert session.usage.cache_write > 100_000
    assert session.cost > session.usage.cache_write * Decimal("0.625") / 10**6
