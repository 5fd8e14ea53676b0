"""`max_steps=` and `budget=` stop a run."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from support import CHAT, LONG_SYSTEM_PROMPT, OPUS, every_adapter, get_result_texts

from harness import AsyncSession, BudgetError, ConfigError, StepLimitError
from harness.testing import Call, Fault, assert_append_only


@every_adapter
def test_max_steps_stops_with_the_history_intact(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a], max_steps=2)
    sim.script(Call("a"), Call("a"), "Done.")
    with pytest.raises(StepLimitError):
        session.run("Go.")
    assert session.run().text == "Done."
    assert get_result_texts(sim) == ["a done"] * 2
    assert_append_only(sim)


def test_the_budget_is_checked_before_every_request(create_session, sim, stub_tools):
    session = create_session(OPUS, tools=[stub_tools.a], system=LONG_SYSTEM_PROMPT, budget=0.01)
    sim.script(Call("a"), "Done.")
    with pytest.raises(BudgetError, match=r"\$0.01 is spent"):
        session.run("Go.")
    assert len(sim.exchanges) == 1
    session.budget = 5
    assert session.run().text == "Done."
    assert session.budget == Decimal(5)


def test_a_budget_requires_a_model_with_a_known_price(create_session):
    with pytest.raises(ConfigError, match="no known price"):
        create_session(CHAT, budget=1)


def test_requests_in_flight_count_against_the_budget(create_session, sim):
    parent = create_session(OPUS, system=LONG_SYSTEM_PROMPT, budget="0.10")

    def run_child(child):
        try:
            return child.run("Go.").cost
        except BudgetError:
            return 0

    with ThreadPoolExecutor(32) as pool:
        costs = list(pool.map(run_child, [parent.child(system=f"{n} {LONG_SYSTEM_PROMPT}") for n in range(32)]))
    assert parent.cost == sum(costs)
    assert Decimal("0.10") <= parent.cost < Decimal("0.10") + max(costs)


def test_requests_run_concurrently_while_the_budget_allows(create_session, sim):
    async def run_scenario():
        parent = create_session(OPUS, AsyncSession, budget=100)
        sim.script(Fault(kind="hang", seconds=30))
        hanging_task = asyncio.create_task(parent.child().run("Hang."))
        while not sim.exchanges:
            await asyncio.sleep(0.01)
        result = await asyncio.wait_for(parent.child().run("Go."), 10)
        hanging_task.cancel()
        await asyncio.wait([hanging_task])
        return result.stop

    assert asyncio.run(run_scenario()) == "end"


def test_sub_agents_share_the_budget(create_session):
    parent = create_session(OPUS, system=LONG_SYSTEM_PROMPT, budget=0.05)
    grandchild = parent.child().fork()
    grandchild.run("One.")
    assert parent.cost == grandchild.cost
    for session in (parent, grandchild):
        with pytest.raises(BudgetError):
            session.run("Two.")


def test_a_sub_agent_under_a_budget_cannot_switch_to_an_unpriced_model(create_session, sim):
    with pytest.raises(ConfigError, match="no known price"):
        create_session(OPUS, budget=5).child().switch("openai-chat:local-model", **sim.connection)
