"""A sub-agent's pending approval propagates to its parent."""

import pytest
from support import OPUS, every_adapter, every_session_class, get_result_texts, resolve_result

from harness import Session, ToolResult, tool
from harness.testing import Call, Reply


def offer_sub_agent(session):
    session.offer(session.child(["pay", "log"]).as_tool("clerk", "Ask the clerk."))
    return session


def script_delegation(sim):
    inner = Reply(calls=[Call("log"), Call("pay", {"amount": 500})])
    sim.script(Call("clerk", {"task": "Pay it."}), inner, "The clerk is done.", "All done.")


@every_adapter
@every_session_class
def test_a_sub_agents_approval_pauses_its_parent(create_session, sim, stub_tools, pay, paid_amounts, model, kind):
    parent = offer_sub_agent(create_session(model, kind, tools=[pay, stub_tools.log], offered=[]))
    script_delegation(sim)
    paused = resolve_result(parent.run("Go."))
    assert paused.stop == "approval"
    assert [call.name for call in paused.pending] == ["pay"]
    assert paid_amounts == []
    assert resolve_result(parent.run()).pending == paused.pending

    parent.approve(paused.pending[0], arguments={"amount": 300})
    assert resolve_result(parent.run()).text == "All done."
    assert paid_amounts == [300]
    assert stub_tools.executed == ["log"]
    assert get_result_texts(sim) == ["The clerk is done."]
    assert parent.usage.prompt == sum(exchange.prompt.tokens for exchange in sim.exchanges)


@pytest.mark.parametrize(("decision", "expected_amounts"), [("approve", [500]), ("deny", []), ("retract", [])])
def test_a_sub_agents_approval_persists_across_a_restart(
    create_session, sim, stub_tools, pay, paid_amounts, decision, expected_amounts
):
    parent = offer_sub_agent(create_session(OPUS, tools=[pay, stub_tools.log], offered=[]))
    script_delegation(sim)
    parent.run("Go.")
    with offer_sub_agent(Session.loads(parent.dumps(), tools=[pay, stub_tools.log], **sim.connection)) as resumed:
        (call,) = resumed.pending
        (resumed.deny if decision == "deny" else resumed.approve)(call)
        if decision == "retract":
            resumed.retract("pay")
        events = list(resumed.stream())
    assert paid_amounts == expected_amounts
    assert stub_tools.executed == ["log"]
    assert events[-1].text == "All done."
    assert [event.text for event in events if isinstance(event, ToolResult)] == ["The clerk is done."]
    assert "Pay it." in sim.exchanges[2].prompt.text


def test_the_parents_callback_decides_for_an_independent_session_used_as_a_tool(
    create_session, sim, stub_tools, pay, paid_amounts
):
    clerk = create_session(OPUS, tools=[pay, stub_tools.log]).as_tool("clerk", "Ask the clerk.")
    script_delegation(sim)
    assert create_session(OPUS, tools=[clerk], approve=lambda call: call.name == "pay").run("Go.").text == "All done."
    assert paid_amounts == [500]


def test_a_sub_agent_called_from_a_handler_is_denied_because_it_cannot_be_suspended(
    create_session, sim, stub_tools, pay, paid_amounts
):
    inner = create_session(OPUS, tools=[pay, stub_tools.log]).as_tool("inner", "Ask the clerk.")
    script_delegation(sim)
    assert (
        create_session(OPUS, tools=[stub_tools.create_tool("clerk", lambda task: inner(task=task))]).run("Go.").text
        == "All done."
    )
    assert paid_amounts == []
    assert stub_tools.executed == ["clerk", "log"]


@pytest.mark.parametrize("intervening_action", ["it was answered directly", "its tool was retracted"])
def test_a_suspended_call_that_cannot_resume_is_interrupted_and_nothing_runs_twice(
    create_session, sim, stub_tools, pay, paid_amounts, intervening_action
):
    clerk = create_session(OPUS, tools=[pay, stub_tools.log])
    parent = create_session(OPUS, tools=[clerk.as_tool("clerk", "Ask the clerk.")])
    script_delegation(sim)
    (call,) = parent.run("Go.").pending
    if intervening_action == "it was answered directly":
        clerk.approve(clerk.pending[0])
        clerk.run()
    else:
        parent.retract("clerk")
    parent.approve(call)
    parent.run()
    assert len(paid_amounts) <= 1
    assert stub_tools.executed == ["log"]
    assert parent.messages[2].status == "interrupted"


def test_a_stored_sub_agent_does_not_embed_earlier_sub_agents(create_session, sim, pay):
    session, sizes = create_session(OPUS, tools=[pay]), []
    for _ in range(6):
        session.offer(session.fork(["pay"]).as_tool("clerk", "Ask the clerk."))
        sim.script(Call("clerk", {"task": "Pay it."}), Call("pay", {"amount": 500}))
        session.approve(session.run("Go.").pending[0])
        session.run()
        sizes.append(len(session.dumps()))
    assert sizes[-1] < 4 * sizes[2]


@pytest.mark.parametrize(("offered", "expected_stop"), [(None, "approval"), (["pay"], "end")])
def test_an_approval_rule_added_by_an_ancestor_applies_to_an_inherited_tool(
    create_session, sim, stub_tools, offered, expected_stop
):
    session = create_session(OPUS, tools=[stub_tools.pay])
    grandchild = session.child(offered).child()
    session.offer(tool(stub_tools.pay, approval=True))
    sim.script(Call("pay"))
    assert grandchild.run("Go.").stop == expected_stop
