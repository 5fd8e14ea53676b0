"""The proxy completes a stream with a retry if the model calls a tool that the client does not list."""

import pytest
from dropin.helpers import run_tool_loop

from harness.simulator import Call, Reply


@pytest.mark.parametrize("kind", ["sonnet", "chat"])
def test_the_client_receives_only_the_call_of_the_retry(sim, create_agent, start_proxy, kind):
    agent = create_agent(kind)
    agent.connect(start_proxy(sim.url).url, None)
    run_tool_loop(sim, agent, ["read", "edit"], ["read", "edit"], stream=True)
    sim.script(Reply("Editing.", [Call("edit")]), Call("read"))
    assert agent.run_step(["read"], stream=True) == ["read"]
