"""Mid-conversation instructions and effort changes on the Claude models that need special handling."""

import pytest
from support import OPUS, get_last_prompt, get_rewrite_reasons

from harness.adapters.anthropic.rendering import END_OF_RESULTS
from harness.testing import Call

HAIKU = "claude-haiku-5-5"


@pytest.mark.parametrize(("model", "has_separator"), [(HAIKU, True), (OPUS, False)])
def test_only_haiku_has_a_separator_between_results_and_an_instruction(
    create_session, sim, stub_tools, model, has_separator
):
    steer = stub_tools.create_tool("steer", action=lambda: session.instruct("Answer in French."))
    session = create_session(
        model, tools=[steer, stub_tools.create_tool("unlock", action=lambda: session.offer(stub_tools.b))]
    )
    sim.script(Call("unlock"), Call("steer"))
    session.run("Go.")
    *_, results, instruction = get_last_prompt(sim).body["messages"]
    assert instruction["role"] == "system"
    assert (results["content"][-1].get("text") == END_OF_RESULTS) is has_separator
    assert get_last_prompt(sim).text.count(END_OF_RESULTS) == has_separator
    assert not get_rewrite_reasons(session)


def test_sonnet_5_5_uses_user_turn_instructions_and_native_tool_additions(create_session, sim, stub_tools):
    session = create_session("claude-sonnet-5-5", tools=[stub_tools.a])
    session.run("One.")
    session.instruct("Answer in French.")
    session.offer(stub_tools.b)
    session.run("Two.")
    assert "Answer in French." in get_last_prompt(sim).last_user_text
    assert [block["type"] for block in get_last_prompt(sim).body["messages"][-1]["content"]] == ["tool_addition"]


@pytest.mark.parametrize("model", ["claude-fable-5", "claude-mythos-5"])
def test_effort_change_uses_the_top_level_field_without_effort_updates(create_session, sim, model):
    session = create_session(model, effort="high")
    session.run("One.")
    session.effort = "low"
    session.run("Two.")
    assert get_last_prompt(sim).body["output_config"] == {"effort": "low"}


def test_rejected_effort_message_falls_back_to_the_top_level_field(create_session, sim):
    create_session.refusals_expected = True
    session = create_session("claude-fable-5", effort="high", capabilities={"effort_updates": True})
    session.run("One.")
    session.effort = "low"
    session.run("Two.")
    assert "per-turn effort" in sim.exchanges[1].error
    assert get_last_prompt(sim).body["output_config"] == {"effort": "low"}
