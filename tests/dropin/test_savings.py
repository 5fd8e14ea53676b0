"""The estimate of what the unmodified requests would have cost."""

import pytest
from agents import AGENTS, SYSTEM
from dropin.helpers import (
    BREAKPOINT,
    LONG_TEXT,
    run_tool_lists,
)

from harness.simulator import Call, Reply


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {}) for kind in AGENTS if kind != "fable"),  # It rejects the unmodified requests.
        ("gpt", {"store": False}),
        ("opus", {"cache_control": BREAKPOINT}),
        ("sonnet", {"cache_control": BREAKPOINT}),
        ("opus", {"system": [{"type": "text", "text": SYSTEM, "cache_control": BREAKPOINT}]}),
    ],
    ids=lambda value: value if isinstance(value, str) else "-".join(value),
)
def test_the_estimate_is_close_to_the_unmodified_cost(sim, create_agent, create_dropin_client, kind, options):
    stats = []
    for mend in (False, True):
        sim.reset()
        sim.respond = lambda prompt: Reply(calls=[Call("read")], thinking_tokens=0)
        client = create_dropin_client(mend=mend)
        agent = create_agent(kind, client, **options)
        for tools in [["read", "edit"]] * 3 + [["read"]] * 2 + [["read", "list"]] * 3:
            agent.run_step(tools, LONG_TEXT)
        stats.append(client.mender.tally)
    assert float(stats[1].unmodified_cost) == pytest.approx(float(stats[0].cost), rel=0.1)


@pytest.mark.parametrize(("kind", "options"), [("opus", {}), ("gpt", {"store": False})])
def test_the_estimated_saving_is_close_to_the_measured_saving(sim, create_agent, create_dropin_client, kind, options):
    stats = []
    for mend in (False, True):
        sim.reset()
        client = create_dropin_client(mend=mend)
        run_tool_lists(sim, create_agent(kind, http_client=client, **options))
        stats.append(client.mender.tally)
    unmodified, optimized = stats
    assert optimized.cost / unmodified.cost < 0.7
    assert float(optimized.unmodified_cost) == pytest.approx(float(unmodified.cost), rel=0.15)
    assert "a saving of $" in optimized.summary()
