"""Tool changes in a session, on each vendor's API."""

import pytest
from support import (
    APPENDING_MODELS,
    CHAT,
    GEMINI,
    GPT,
    LONG_SYSTEM_PROMPT,
    OPUS,
    SONNET,
    every_appending_model,
    every_model,
    get_last_body_text,
    get_last_prompt,
    get_result_texts,
    get_rewrite_reasons,
)

from harness import ProviderError
from harness.testing import Call, Fault, Reply, assert_append_only


def get_system_messages(sim):
    return [message for message in get_last_prompt(sim).body["messages"] if message["role"] == "system"]


@every_appending_model
@pytest.mark.parametrize("mid_loop", [False, True])
def test_additions_and_removals_preserve_the_prefix_and_the_cache(create_session, sim, stub_tools, model, mid_loop):
    changes = iter([(["b", stub_tools.new], ["a"]), (["a"], ["b", "new"]), ([], ["a", "step"]), (["b"], [])])

    def apply_change():
        add, remove = next(changes, ([], []))
        session.offer(add)
        session.retract(remove)

    session = create_session(
        model,
        tools=[stub_tools.a, stub_tools.b, stub_tools.create_tool("step", apply_change)],
        offered=["a", "step"],
        system=LONG_SYSTEM_PROMPT,
    )
    if mid_loop:
        sim.script(*[Call("step")] * 3)
    session.run("Go.")
    for _ in range(1 if mid_loop else 4):
        apply_change()
        session.run("More.")
    assert_append_only(sim)
    assert "b" in get_last_prompt(sim).callable
    assert all(exchange.usage.cache_read > 0.7 * exchange.prompt.tokens for exchange in sim.exchanges[1:])
    assert not get_rewrite_reasons(session)
    assert "cache miss" not in session.explain()


def test_claude_gets_one_system_message_with_the_net_change(create_session, sim, stub_tools):
    session = create_session(OPUS, tools=[stub_tools.a, stub_tools.b, stub_tools.c], offered=["a"])
    session.run("One.")
    declared = get_last_prompt(sim).body["tools"]
    deferral_flags = [(tool["name"], tool.get("defer_loading")) for tool in declared if len(tool["name"]) == 1]
    assert deferral_flags == [("a", None), ("b", True), ("c", True)]
    session.offer("b", "c", stub_tools.new)
    session.retract("a", "c")
    session.run("Two.")
    (message,) = get_system_messages(sim)
    blocks = [(block["type"], block["tool"]["type"]) for block in message["content"]]
    assert blocks == [
        ("tool_removal", "tool_reference"),
        ("tool_addition", "tool_reference"),
        ("tool_addition", "tool_definition"),
    ]
    assert {exchange.prompt.headers["anthropic-beta"] for exchange in sim.exchanges} == {"inline-tools-2026-09-15"}


@every_model
def test_change_is_conveyed_after_a_failed_request(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a, stub_tools.b], offered=["a"], max_retries=0)
    sim.script("One.", Fault(500))
    session.run("One.")
    session.offer("b")
    with pytest.raises(ProviderError):
        session.run("Two.")
    session.retract("b")
    session.offer(stub_tools.c)
    session.run("Three.")
    assert "c" in get_last_prompt(sim).callable
    assert "b" not in get_last_prompt(sim).visible
    assert get_last_prompt(sim).last_user_text.split()[-2:] == ["Two.", "Three."]


@pytest.mark.parametrize("model", [OPUS, GEMINI])
def test_changes_are_postponed_during_a_paused_turn_but_enforced_immediately(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a, stub_tools.b], offered=["a"])

    def change_tools_and_pause(prompt):
        session.retract("a")
        session.offer("b")
        return Reply("First half. ", stop="pause")

    sim.script(
        change_tools_and_pause, Reply("Second half.", [Call("a")]), "Done.", Reply("One ", stop="pause"), "answer."
    )
    session.run("Go.")
    assert [("b" in exchange.prompt.callable) for exchange in sim.exchanges] == [False, False, True]
    assert stub_tools.executed == []
    assert "First half." in get_last_prompt(sim).text
    assert session.run("More.").text == "One answer."


@every_model
def test_session_can_start_with_no_offered_tools(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a], offered=[])
    session.run("One.")
    session.offer("a")
    sim.script(Call("a"))
    session.run("Two.")
    assert stub_tools.executed == ["a"]
    assert bool(get_rewrite_reasons(session)) == (model not in APPENDING_MODELS)


def test_gemini_sends_a_mid_loop_removal_at_the_next_user_turn(create_session, sim, stub_tools):
    session = create_session(GEMINI, tools=[stub_tools.create_tool("a", lambda: session.retract("a")), stub_tools.b])
    sim.script(Call("a"))
    session.run("One.")
    assert "No longer available" in get_result_texts(sim)[0]
    session.run("Two.")
    assert get_last_prompt(sim).body["input"][-2] == {
        "type": "system_input",
        "removed_tools": [{"type": "function", "name": "a"}],
    }


def test_older_gpt_never_combines_added_tools_with_an_allow_list(create_session, sim, stub_tools):
    session = create_session("gpt-5.4", tools=[stub_tools.a, stub_tools.b])
    for apply_change in (lambda: None, lambda: session.retract("a"), lambda: session.offer(stub_tools.c)):
        apply_change()
        session.run("Go.")
    assert ["tool_choice" in exchange.prompt.body for exchange in sim.exchanges] == [False, True, False]
    assert not get_rewrite_reasons(session)


def test_configuration_update_is_opt_in(create_session, sim, stub_tools):
    session = create_session(GPT, tools=[stub_tools.a, stub_tools.b], capabilities={"native_removal": True})
    session.run("One.")
    with session.phase("a"):
        session.run("Two.")
    session.run("Three.")
    assert [exchange.prompt.callable for exchange in sim.exchanges] == [{"a", "b"}, {"a"}, {"a", "b"}]
    assert get_last_body_text(sim).count("configuration_update") == 2
    assert "allowed_tools" not in get_last_body_text(sim)


@every_model
def test_redefined_tool_replaces_the_old_definition(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a])
    session.run("One.")
    session.offer(stub_tools.create_tool("a", parameters={"type": "object", "required": ["n"]}))
    sim.script(Reply(calls=[Call("a"), Call("a", {"n": 1})]))
    session.run("Two.")
    assert stub_tools.executed == ["a"]
    assert get_last_prompt(sim).definitions["a"]["parameters"]["required"] == ["n"]
    assert bool(get_rewrite_reasons(session)) == (model in (SONNET, CHAT))
