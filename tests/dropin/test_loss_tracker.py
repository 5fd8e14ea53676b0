"""The drop-in suspends rewriting for an application whose cost it raises."""

import pytest
from agents import SYSTEM
from dropin.helpers import (
    run_turn,
)

from harness.simulator import Call

SUSPENSION_REASON = "rewrites were raising this application's bill"


def run_with_timestamps(sim, agent, build_system=lambda turn: f"The time is 10:{turn:02}. {SYSTEM}"):
    for turn in range(12):
        agent.system = build_system(turn)
        run_turn(sim, agent)


@pytest.mark.parametrize(
    "build_system",
    [
        pytest.param(lambda turn: f"The time is 10:{turn:02}. {SYSTEM}", id="timestamp"),
        pytest.param(lambda turn: f"The topic is {chr(97 + turn) * 5}. {SYSTEM}", id="text"),
    ],
)
def test_a_system_prompt_that_changes_each_turn_costs_at_most_2_percent_more(sim, measure_ratio, build_system):
    assert measure_ratio(lambda make_agent: run_with_timestamps(sim, make_agent("opus"), build_system)) <= 1.02


def test_conversations_of_two_requests_cost_at_most_2_percent_more(sim, measure_ratio):
    def scenario(make_agent):
        for index in range(10):
            run_turn(sim, make_agent("opus", system=f"Document {index}. {SYSTEM}"))

    assert measure_ratio(scenario) <= 1.02


@pytest.mark.parametrize("kind", ["generate", "gpt"])
def test_removed_tools_are_not_kept_where_the_cache_is_never_read(sim, measure_ratio, kind):
    def scenario(make_agent):
        agent = make_agent(kind)
        for turn in range(12):
            tools = [f"tool_{index}" for index in range(30 if turn < 1 else 0)]
            run_turn(sim, agent, ["read", *tools], call_count=int(turn < 1))
            sim.clock.advance(4000)

    assert measure_ratio(scenario) <= 1.02


def test_a_server_that_never_reads_its_cache_stops_getting_writes(sim, create_agent):
    """The simulator, like a third-party server, counts the billing line as part of the prefix."""
    agent = create_agent("opus")
    for index in range(9):
        agent.system = f"x-anthropic-billing-header: cch={index};\n{SYSTEM}"
        sim.script(Call("read"))
        agent.run_step(["read"], "Go on.")
    assert [exchange.usage.cache_write > 0 for exchange in sim.exchanges] == [False, True, True, *[False] * 6]


def test_the_summary_reports_a_loss_and_the_suspension(sim, create_agent, client):
    for index in range(3):
        run_turn(sim, create_agent("opus", system=f"Document {index}. {SYSTEM}"))
    summary = client.mender.tally.summary()
    assert "a loss of $" in summary
    assert f"passed unchanged: {SUSPENSION_REASON}" in summary


def test_a_losing_application_does_not_suspend_one_that_saves(sim, create_agent):
    run_turn(sim, create_agent("opus", system=f"Stable. {SYSTEM}"), call_count=3)
    run_with_timestamps(sim, create_agent("opus"))
    run_turn(sim, create_agent("opus", system=f"Stable. {SYSTEM}"), call_count=2)
    assert sim.exchanges[-1].usage.cache_read > 0


def test_a_saving_application_does_not_hide_one_that_loses(sim, create_agent):
    run_turn(sim, create_agent("opus", system=f"Stable. {SYSTEM}"), call_count=10)
    run_with_timestamps(sim, create_agent("opus"))
    assert sim.exchanges[-1].usage.cache_write == 0


def test_rewrites_resume_once_they_would_save(sim, create_agent):
    agent = create_agent("opus")
    run_with_timestamps(sim, agent)
    run_turn(sim, agent, call_count=8)
    assert sim.exchanges[-1].usage.cache_read > 0
