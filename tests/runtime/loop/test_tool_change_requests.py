"""Tool changes are appended to the prompt, so that the cached prefix stays valid."""

import pytest
from support import OPUS, every_adapter, every_appending_model, every_model, get_last_prompt, get_result_texts

from harness import ProviderError, Toolset
from harness.testing import Call, Fault, Reply, assert_append_only


@every_model
def test_a_change_between_two_user_messages_is_deferred_to_a_valid_position(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a, stub_tools.b], max_retries=0)
    session.run("Zero.")
    session.retract("b")
    sim.script(Fault())
    with pytest.raises(ProviderError):
        session.run("One.")
    session.run("Two.")
    if model == OPUS:
        roles = [message["role"] for message in get_last_prompt(sim).body["messages"]]
        assert roles == ["user", "assistant", "user", "system"]
    assert_append_only(sim)


@every_model
def test_a_change_during_a_batch_is_sent_after_all_its_results(create_session, sim, stub_tools, model):
    session = create_session(
        model, tools=[stub_tools.create_tool("a", lambda: session.retract("x") or "a done"), stub_tools.b, stub_tools.x]
    )
    sim.script(Reply(calls=[Call("a"), Call("b")]))
    session.run("Go.")
    assert [text[:6] for text in get_result_texts(sim)] == ["a done", "b done"]


@every_model
def test_a_retracted_tool_stays_declared(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a, stub_tools.b])
    session.run("One.")
    session.retract("b")
    session.run("Two.")
    assert get_last_prompt(sim).body["tools"] == sim.exchanges[0].prompt.body["tools"]


@every_adapter
def test_offering_an_equivalent_toolset_sends_no_change(create_session, sim, stub_tools, model):
    session = create_session(
        model,
        tools=[
            Toolset("A", [stub_tools.create_tool("a", parameters={"type": "object", "title": "A"}), stub_tools.b]),
            stub_tools.c,
        ],
    )
    session.run("One.")
    session.offer(
        Toolset(
            "A", [stub_tools.create_tool("b"), stub_tools.create_tool("a", parameters={"title": "A", "type": "object"})]
        )
    )
    session.run("Two.")
    assert session.requests[-1].move.strategy == ""
    assert_append_only(sim)


@every_model
def test_retracting_and_offering_a_tool_again_appends_two_changes(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a, stub_tools.b])
    for names in ("ab", "a", "ab"):
        with session.phase(*names):
            session.run("Go.")
    assert [entry.newly_retracted for entry in session.requests[1:]] == [("b",), ()]
    assert [entry.newly_offered for entry in session.requests[1:]] == [(), ("b",)]
    assert_append_only(sim)


@every_appending_model
def test_the_first_offer_does_not_change_the_tool_list(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a, stub_tools.b], offered=["a"])
    session.run("One.")
    session.offer("b")
    session.run("Two.")
    assert get_last_prompt(sim).body["tools"] == sim.exchanges[0].prompt.body["tools"]
    assert_append_only(sim)


@every_model
def test_changes_that_cancel_out_are_not_sent(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a, stub_tools.b], offered=["a"])
    session.run("One.")
    session.offer("b", "a")
    session.retract("a", "b")
    session.offer("a")
    session.run("Two.")
    assert session.requests[-1].move.strategy == ""
    assert "b" not in get_last_prompt(sim).visible
