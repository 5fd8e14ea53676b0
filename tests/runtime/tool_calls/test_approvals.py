"""Approval of tool calls by callback or by pausing the run, with optional edits to the arguments."""

import pytest
from runtime_support import INTEGER_ARGUMENT_SCHEMA
from support import OPUS, every_adapter, every_session_class, get_last_prompt, get_result_texts, resolve_result

import harness
from harness import ConfigError, Session, StateError, tool
from harness.testing import Call, Reply


@every_adapter
@every_session_class
def test_a_callback_approves_or_denies_each_valid_call(create_session, sim, stub_tools, model, kind):
    requested_values = []

    def approve(call):
        requested_values.append(call.arguments["n"])
        if call.arguments["n"] == 3:
            session.retract("pay")  # The call is validated again after its approval.
        return call.arguments["n"] != 2

    session = create_session(
        model,
        kind,
        tools=[stub_tools.create_tool("pay", parameters=INTEGER_ARGUMENT_SCHEMA, approval=True)],
        approve=approve,
    )
    sim.script(Reply(calls=[Call("pay", {"n": n}) for n in (1, 2, "bad", 3, 4)]), "Done.")
    resolve_result(session.run("Go."))
    assert requested_values == [1, 2, 3]
    assert stub_tools.executed == ["pay"]
    assert "approval was refused" in get_result_texts(sim)[1]


@every_adapter
@every_session_class
def test_a_run_without_a_callback_pauses_for_each_approval(create_session, sim, stub_tools, model, kind):
    session = create_session(model, kind, tools=[stub_tools.create_tool("pay", approval=True), stub_tools.log])
    sim.script(Reply(calls=[Call("log"), Call("pay", {"n": 1}), Call("pay", {"n": 2}), Call("log")]), "Done.")
    paused = resolve_result(session.run("Go."))
    assert paused.stop == "approval"
    assert paused.pending[0].arguments == {"n": 1}
    assert stub_tools.executed == ["log"]
    assert resolve_result(session.run()).pending == paused.pending
    session.approve(paused.pending[0])
    session.deny(resolve_result(session.run()).pending[0].id, "Too much.")
    assert resolve_result(session.run()).text == "Done."
    assert stub_tools.executed == ["log", "pay", "log"]
    assert "Too much." in get_result_texts(sim)[2]
    with pytest.raises(StateError, match="does not wait"):
        session.approve(paused.pending[0])


@pytest.mark.parametrize("callback_result", [1, "yes", [True], None, object()])
def test_only_true_approves_a_call(create_session, sim, stub_tools, callback_result):
    sim.script(Call("pay"))
    create_session(
        OPUS, tools=[stub_tools.create_tool("pay", approval=True)], approve=lambda call: callback_result
    ).run("Go.")
    assert stub_tools.executed == []
    assert "approval was refused" in get_result_texts(sim)[0]


@every_session_class
def test_a_predicate_selects_the_calls_that_require_approval(create_session, sim, pay, paid_amounts, kind):
    session = create_session(OPUS, kind, tools=[pay])
    sim.script(Call("pay", {"amount": 5}), Call("pay", {"amount": 500}))
    result = resolve_result(session.run("Go."))
    assert paid_amounts == [5]
    assert [call.arguments for call in result.pending] == [{"amount": 500}]


@every_adapter
def test_edited_arguments_persist_across_a_restart_and_the_result_reports_them(
    create_session, sim, pay, paid_amounts, model
):
    session = create_session(model, tools=[pay])
    sim.script(Call("pay", {"amount": 500}))
    session.approve(session.run("Go.").pending[0], arguments={"amount": 200})
    with Session.loads(session.dumps(), tools=[pay], **sim.connection) as loaded:
        loaded.run()
    assert paid_amounts == [200]
    assert '{"amount": 200}' in get_result_texts(sim)[0]


@pytest.mark.parametrize("arguments", [{"amount": "all"}, {}, {"amount": 1, "user": "root"}])
def test_edited_arguments_are_validated_again(create_session, sim, pay, paid_amounts, arguments):
    session = create_session(OPUS, tools=[pay])
    sim.script(Call("pay", {"amount": 500}))
    (call,) = session.run("Go.").pending
    with pytest.raises(ConfigError, match="plain JSON"):
        session.approve(call, arguments={"amount": object()})
    session.approve(call, arguments=arguments)
    session.run()
    assert paid_amounts == []
    assert "arguments are wrong" in get_result_texts(sim)[0]


def test_a_callback_can_edit_arguments_or_deny_with_a_reason(create_session, sim, pay, paid_amounts):
    def approve(call):
        if call.arguments["amount"] > 1000:
            session.deny(call, "Far too much.")
        else:
            session.approve(call, arguments={"amount": 101})

    session = create_session(OPUS, tools=[pay], approve=approve)
    sim.script(Call("pay", {"amount": 500}), Call("pay", {"amount": 5000}))
    session.run("Go.")
    assert paid_amounts == [101]
    assert "Far too much." in get_result_texts(sim)[1]


@every_adapter
def test_a_denial_reason_with_a_lone_surrogate_can_be_sent(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.create_tool("pay", approval=True)])
    sim.script(Call("pay"))
    session.deny(session.run("Go.").pending[0], "No \ud83d.")
    assert session.run().stop == "end"


@every_adapter
def test_a_message_is_queued_while_an_approval_is_pending(create_session, sim, pay, paid_amounts, model):
    session = create_session(model, tools=[pay])
    sim.script(Call("pay", {"amount": 500}))
    first = session.run("Go.")
    second = session.run("And hurry.")
    assert second.stop == "approval"
    assert second.pending == first.pending
    assert len(sim.exchanges) == 1
    session.approve(second.pending[0])
    session.run("Thanks.")
    assert paid_amounts == [500]
    assert get_last_prompt(sim).last_user_text.split() == ["And", "hurry.", "Thanks."]


def test_breaking_out_of_a_stream_keeps_a_pending_approval(create_session, sim, stub_tools, pay):
    session = create_session(OPUS, tools=[tool(pay, parallel=True), stub_tools.create_tool("look", parallel=True)])
    sim.script(Reply(calls=[Call("pay", {"amount": 500}), Call("look")]))
    for event in session.stream("Go."):
        if isinstance(event, harness.Call) and event.name == "look":
            break
    assert [call.name for call in session.pending] == ["pay"]


@pytest.mark.parametrize(
    ("intervening_action", "is_executed"),
    [("nothing", True), ("restart", True), ("retract", False), ("back off", False), ("another phase", False)],
)
def test_a_call_approved_after_its_phase_ends_runs_unless_its_tool_is_revoked(
    create_session, sim, stub_tools, intervening_action, is_executed
):
    tools = [stub_tools.read, stub_tools.create_tool("rm", destructive=True, approval=True)]
    session = create_session(OPUS, tools=tools)
    sim.script(Call("rm"), Call("rm"))
    with session.phase("rm"):
        (call,) = session.run("Go.").pending
        text = session.dumps()
    if intervening_action == "restart":
        session = Session.loads(text, tools=tools, **sim.connection)
    elif intervening_action == "retract":
        session.retract("rm")
    elif intervening_action == "back off":
        session.retract("rm", seconds=60)
    elif intervening_action == "another phase":
        session.phase("read").__enter__()
    session.approve(call)
    assert session.run().stop == "end"
    # The model's second call is made after the phase ends, so it is always rejected.
    assert stub_tools.executed == ["rm"] * is_executed
