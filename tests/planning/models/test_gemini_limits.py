"""Sessions respect Gemini's limits on tool lists and forced calls."""

from support import (
    GEMINI,
    get_last_prompt,
)


def test_gemini_accepts_max_tools(create_session, sim, stub_tools):
    create_session(GEMINI, tools=[stub_tools.create_tool(f"t{n}") for n in range(512)]).run("Go.")
    assert len(get_last_prompt(sim).callable) == 512


def test_forced_call_on_gemini_allows_only_offered_tools(create_session, sim, stub_tools):
    session = create_session(GEMINI, tools=[stub_tools.old, stub_tools.new], offered=["old"], tool_choice="required")
    session.run("One.")
    session.retract("old")
    session.offer("new")
    session.run("Two.")
    assert get_last_prompt(sim).body["generation_config"]["tool_choice"] == {
        "allowed_tools": {"mode": "any", "tools": ["new"]}
    }
