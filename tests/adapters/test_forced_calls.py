"""Forced tool calls after a tool change, on Gemini and GPT."""

import pytest
from support import GEMINI, GPT, LONG_SYSTEM_PROMPT

from harness.testing import Call


@pytest.mark.parametrize(
    ("model", "choice"), [(GEMINI, "required"), (GEMINI, ["early", "late"]), (GPT, ["early", "late"])]
)
def test_forced_call_after_a_tool_swap_targets_an_offered_tool(create_session, sim, stub_tools, model, choice):
    session = create_session(
        model,
        tools=[stub_tools.early, stub_tools.late],
        offered=["early"],
        system=LONG_SYSTEM_PROMPT,
        tool_choice=choice,
    )
    sim.script(Call("early"), "Done.", Call("late"))
    session.run("One.")
    session.retract("early")
    session.offer("late")
    session.run("Two.")
    forced_prompt = sim.exchanges[2].prompt
    assert forced_prompt.callable - {"harness_load_tools"} == {"late"}
    assert "'late'" in str(forced_prompt.body.get("generation_config") or forced_prompt.body["tool_choice"])
