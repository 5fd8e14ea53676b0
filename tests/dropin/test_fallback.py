"""The drop-in falls back to the unmodified request when the vendor rejects an optimized one."""

import anthropic
import pytest
from dropin.helpers import (
    BREAKPOINT,
    run_tool_loop,
)
from support import get_last_body_text, get_last_prompt

from harness.simulator import Call, Fault, Reply


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("kind", "feature"), [("fable", "tool_changes"), ("gpt", "additional_tools")])
def test_a_rejected_mechanism_falls_back_and_is_disabled(sim, create_agent, client, kind, feature, stream):
    create_agent.expects_rejections, sim.off = True, [feature]
    agent = create_agent(kind)
    sim.respond = lambda prompt: Reply(calls=[Call("read")], thinking_tokens=20)
    agent.run_step(["read"], "Begin.", stream=stream)
    for count in range(5):
        tools = ["read", *(f"tool_{number}" for number in range(count))]
        assert agent.run_step(tools, stream=stream) == ["read"]
        assert get_last_prompt(sim).callable == set(tools)
    assert not any(exchange.refused for exchange in sim.exchanges[-2:])
    assert client.mender.tally.retried_count in (1, 2)


def test_an_unexplained_rejection_disables_optimization_for_the_conversation(sim, create_agent):
    agent = create_agent("opus")
    run_tool_loop(sim, agent, ["read"])
    sim.script(Fault(400, "The gateway does not like this."))
    run_tool_loop(sim, agent, ["read"], ["read", "edit"])
    assert "cache_control" not in get_last_body_text(sim)
    assert len(sim.exchanges) == 4


def test_an_error_in_the_client_request_is_returned_to_the_client(sim, create_agent):
    create_agent.expects_rejections = True
    with pytest.raises(anthropic.BadRequestError, match="Extra inputs"):
        create_agent("opus", cache_control=BREAKPOINT, extra_body={"colour": "blue"}).run_step(["read"], "Hello")
