"""Mid-conversation tool changes on the Interactions API."""

from simulator.gemini.builders import (
    CALL_STEP,
    MODEL_STEP,
    PLACEHOLDER_THOUGHT,
    RESULT_STEP,
    TOOL_CHANGE_STEP,
    build_allow_list,
    build_tool,
    build_user_step,
)


def test_an_allow_list_does_not_restrict_added_tools(sim, create_interaction):
    create_interaction(
        build_user_step("hi"), MODEL_STEP, TOOL_CHANGE_STEP, build_user_step("go"), **build_allow_list("validated", "a")
    )
    assert sim.exchanges[-1].prompt.visible == {"a", "b", "c"}
    assert sim.exchanges[-1].prompt.callable == {"a", "c"}


def test_a_client_side_search_result_makes_a_tool_callable(sim, create_interaction):
    search = {"type": "tool_search", "execution": "client", "name": "a"}
    create_interaction(
        build_user_step("hi"),
        PLACEHOLDER_THOUGHT,
        CALL_STEP,
        RESULT_STEP | {"result": [build_tool("c")]},
        tools=[search],
        model="gemini-3.8-flash",
    )
    assert sim.exchanges[-1].prompt.callable == {"a", "c"}
