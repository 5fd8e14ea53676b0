"""`retract(for_good=True)` allows the tool's definition to be pruned from the prompt."""

import pytest
from support import GEMINI, GPT, LONG_SYSTEM_PROMPT, OPUS

from harness import ConfigError


@pytest.mark.parametrize("model", [OPUS, GPT])
def test_a_permanently_retracted_tool_is_pruned_immediately(create_session, sim, stub_tools, model):
    rewrite_flags = []
    for for_good in (False, True):
        session = create_session(
            model,
            tools=[stub_tools.a, stub_tools.create_tool("big", description="Large. " * 5000)],
            system=LONG_SYSTEM_PROMPT,
        )
        session.run("One.")
        session.retract("big", for_good=for_good)
        session.run("Two.")
        rewrite_flags.append(session.requests[-1].rewrite)
    assert rewrite_flags == [False, True]


def test_a_retraction_cannot_be_both_timed_and_permanent(create_session, stub_tools):
    session = create_session(OPUS, tools=[stub_tools.a])
    with pytest.raises(ConfigError, match="not both"):
        session.retract("a", seconds=1, for_good=True)


def test_tools_are_not_pruned_if_the_remainder_would_exceed_max_tools(create_session, sim, stub_tools):
    small_tools = [stub_tools.create_tool(f"t{n}") for n in range(6)]
    big = stub_tools.create_tool("big", description="word " * 3000)
    session = create_session(GEMINI, tools=[big, *small_tools], offered=["big", "t0"], capabilities={"max_tools": 4})
    session.run("One.")
    session.offer(small_tools)
    session.run("Two.")
    session.retract(big, for_good=True)
    assert session.run("Three.").stop == "end"
    assert session.requests[-1].rewrite is False
