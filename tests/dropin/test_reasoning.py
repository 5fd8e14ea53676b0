"""The drop-in keeps reasoning unless the vendor would reject it."""

import pytest
from dropin.helpers import (
    count_reasoning,
    run_tool_loop,
)


@pytest.mark.parametrize("kind", ["fable", "gpt"])
def test_valid_reasoning_is_kept_after_a_restart(sim, create_agent, create_dropin_client, kind):
    agent = create_agent(kind)
    run_tool_loop(sim, agent, *[["read", "edit"]] * 3)
    restarted_client = create_dropin_client()
    run_tool_loop(
        sim, create_agent(kind, restarted_client), ["edit", "read"]
    )  # Another conversation has another order.
    agent.connect(sim.url, restarted_client)
    run_tool_loop(sim, agent, ["read", "edit"])
    assert count_reasoning(sim.exchanges[-1]) == 3


def test_rejected_reasoning_is_dropped_once(sim, create_agent, create_dropin_client):
    create_agent.expects_rejections = True
    agent = create_agent("fable")
    run_tool_loop(sim, agent, ["read"], ["read"], ["read", "edit"])
    agent.connect(sim.url, restarted_client := create_dropin_client())
    run_tool_loop(sim, agent, *[["read", "edit"]] * 3)
    assert restarted_client.mender.tally.retried_count == 1
    assert count_reasoning(sim.exchanges[-1]) == 2


def test_reasoning_after_a_client_tool_addition_is_kept(sim, create_agent, client):
    agent = create_agent("fable", http_client=None, extra_headers={"anthropic-beta": "inline-tools-2026-09-15"})
    run_tool_loop(sim, agent, ["read"])
    tool = {"type": "tool_definition", "definition": {"name": "edit", "input_schema": {"type": "object"}}}
    agent.history.append({"role": "system", "content": [{"type": "tool_addition", "tool": tool}]})
    run_tool_loop(sim, agent, ["read"])
    agent.connect(sim.url, client)
    run_tool_loop(sim, agent, ["read"])
    assert count_reasoning(sim.exchanges[-1]) == 2
