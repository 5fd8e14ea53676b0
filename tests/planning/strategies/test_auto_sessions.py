"""The cost decisions of `auto` in a session."""

import pytest
from support import (
    FABLE,
    LONG_SYSTEM_PROMPT,
    OPUS,
    SONNET,
    every_appending_model,
    every_model,
    get_last_prompt,
    get_rewrite_reasons,
    get_strategies_used,
)

from harness import Tool
from harness.testing import Call, Reply, assert_append_only


def create_large_tool(name, tokens):
    return Tool(name, "word " * tokens)


@every_model
def test_auto_prunes_unused_definitions_once_their_read_cost_exceeds_a_rewrite(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a, create_large_tool("big", 12_000)], system=LONG_SYSTEM_PROMPT)
    session.run("One.")
    session.retract("big")
    for _ in range(30):
        session.run("More.")
    assert not session.requests[1].rewrite
    assert ["rent" in reason for reason in get_rewrite_reasons(session)] == [True]
    assert "big" not in get_last_prompt(sim).visible


def test_auto_does_not_prune_inside_a_tool_loop_if_that_discards_reasoning(create_session, sim, stub_tools):
    session = create_session(
        FABLE, tools=[stub_tools.create_tool("a", lambda: session.retract("big")), create_large_tool("big", 15_000)]
    )
    sim.script(*[Reply(calls=[Call("a")], thinking="Hmm.")] * 25)
    session.run("Go.")
    assert not get_rewrite_reasons(session)
    session.run("Next.")
    assert session.requests[-1].rewrite
    assert "reasoning lost from 26" in session.explain()


@every_appending_model
def test_auto_assumes_cache_expiry_only_on_claude(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a, stub_tools.b], system=LONG_SYSTEM_PROMPT)
    session.run("One.")
    session.retract("b")
    sim.clock.advance(7200)
    session.run("Two.")
    assert bool(get_rewrite_reasons(session)) == (model in (OPUS, SONNET))
    assert ("expired" if get_rewrite_reasons(session) else "idle for 7,200 s") in session.explain()


def test_temporarily_retracted_large_tool_is_soft_removed(create_session, sim, stub_tools):
    session = create_session(OPUS, tools=[stub_tools.a, create_large_tool("big", 2000)], system=LONG_SYSTEM_PROMPT)
    session.run("One.")
    session.retract("big", seconds=10)
    session.run("Two.")
    sim.clock.advance(10)
    session.run("Three.")
    assert get_strategies_used(session) == ["native", "notice", "notice"]
    assert get_last_prompt(sim).tokens < sim.exchanges[0].prompt.tokens + 200


@every_appending_model
@pytest.mark.parametrize("tokens", [100, 10_000])
def test_auto_predeclares_only_small_tools_if_it_can_append_them(create_session, sim, stub_tools, model, tokens):
    session = create_session(
        model, tools=[stub_tools.a, create_large_tool("late", tokens)], offered=["a"], predeclare=True
    )
    session.run("One.")
    session.offer("late")
    session.run("Two.")
    assert ("late" in sim.exchanges[0].prompt.visible) == (tokens == 100)
    assert_append_only(sim)
