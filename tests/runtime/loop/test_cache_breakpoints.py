"""The positions and the number of `cache_control` breakpoints in a request to Claude."""

import pytest
from support import LONG_SYSTEM_PROMPT, OPUS, SONNET, get_last_body_text, get_last_prompt

from harness.testing import Call, Reply


@pytest.mark.parametrize("model", [OPUS, SONNET])
@pytest.mark.parametrize("offered", [["a"], []])
def test_no_breakpoint_is_set_on_a_deferred_tool(create_session, sim, stub_tools, model, offered):
    create_session(model, tools=[stub_tools.a, stub_tools.b], offered=offered).run("Go.")
    assert [tool.get("defer_loading") for tool in get_last_prompt(sim).body["tools"] if "cache_control" in tool] == [
        None
    ]


def test_a_long_run_stays_within_the_breakpoint_limit(create_session, sim, stub_tools):
    sim.script(*[Reply(calls=[Call("a")] * 3)] * 5)
    create_session(OPUS, tools=[stub_tools.a], system=LONG_SYSTEM_PROMPT).run("Go.")
    assert get_last_body_text(sim).count("cache_control") == 3
