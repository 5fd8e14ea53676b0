"""`tool_choice=` and allow lists restrict the tools that the model can call."""

import pytest
from support import CHAT, GEMINI, GPT, every_adapter, get_last_prompt, get_result_texts

from harness import WebSearch
from harness.testing import Call


@every_adapter
def test_tool_choice_is_intersected_with_the_offered_set(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a, stub_tools.b, stub_tools.c], tool_choice=["a", "b"])
    session.retract("b")
    sim.script(Call("a"), "Done.")
    session.run("Go.")
    first_choice, second_choice = (
        exchange.prompt.body.get("tool_choice") or exchange.prompt.body.get("generation_config")
        for exchange in sim.exchanges
    )
    assert "'a'" in str(first_choice)
    assert "'b'" not in str(first_choice)
    assert not second_choice
    session.retract("a")
    session.run("Again.")
    assert get_last_prompt(sim).callable.isdisjoint("abc")


def test_no_call_runs_under_tool_choice_none(create_session, sim, stub_tools):
    sim.script(Call("a"))
    create_session(CHAT, tools=[stub_tools.a], tool_choice="none").run("Go.")
    assert stub_tools.executed == []
    assert "no tool may be called" in get_result_texts(sim)[0]


@pytest.mark.parametrize("model", [GPT, GEMINI, "openai-chat:gpt-5.2"])
def test_an_allow_list_has_each_tools_type_and_is_never_empty(create_session, sim, stub_tools, model):
    session = create_session(
        model, tools=[stub_tools.a, stub_tools.b, *[WebSearch()] * (model == GPT)], strategy="mask"
    )
    session.run("One.")
    session.retract("b")
    session.run("Two.")
    if model == GPT:
        allow_list = get_last_prompt(sim).body["tool_choice"]["tools"]
        assert allow_list == [{"type": "function", "name": "a"}, {"type": "web_search"}]
    session.retract(session.offered)
    session.run("Three.")
    assert get_last_prompt(sim).callable == set()
