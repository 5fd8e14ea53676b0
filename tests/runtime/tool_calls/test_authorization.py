"""`harness_before_call` authorizes a call when it starts, however long the call has waited."""

import itertools

import pytest
from support import CHAT, OPUS, every_session_class, get_result_texts, resolve_result

from harness import Conversation, Session, ToolError, tool
from harness.plugin import hookimpl
from harness.testing import Call, Reply

REJECTION_TEXT = "This call was not run: Permission was revoked."


class Policy:
    def __init__(self, edit_arguments=lambda arguments: None):
        self.revoked_names = set()
        self.checked_names = []
        self.edit_arguments = edit_arguments

    @hookimpl
    def harness_before_call(self, call):
        self.checked_names.append(call.name)
        if call.name in self.revoked_names:
            raise ToolError("Permission was revoked.")
        self.edit_arguments(call.arguments)


@tool(approval=True)
def refund(amount: int, key: int = 0) -> str:
    return f"Refunded {amount} with key {key}."


def double_amount(arguments):
    arguments["amount"] *= 2


@every_session_class
@pytest.mark.parametrize("edit_arguments", [lambda arguments: None, double_amount])
def test_a_permission_revoked_during_a_pause_stops_the_approved_call(create_session, sim, kind, edit_arguments):
    policy = Policy(edit_arguments)
    session = create_session(OPUS, kind, tools=[refund], plugins=[policy])
    sim.script(Call("refund", {"amount": 5}))
    resolve_result(session.run("Go."))
    policy.revoked_names.add("refund")
    resumed = kind.loads(session.dumps(), tools=[refund], plugins=[policy], **sim.connection)
    resumed.approve(resumed.pending[0])
    resolve_result(resumed.run())
    assert get_result_texts(sim) == [REJECTION_TEXT]


def test_a_permission_revoked_while_the_approver_waits_stops_the_whole_parallel_group(create_session, sim, stub_tools):
    policy = Policy()

    def approve(call):
        policy.revoked_names |= {"read", "refund"}
        return True

    tools = [stub_tools.create_tool("read", parallel=True), tool(refund, parallel=True)]
    sim.script(Reply(calls=[Call("read"), Call("refund", {"amount": 5})]))
    create_session(OPUS, tools=tools, plugins=[policy], approve=approve).run("Go.")
    assert get_result_texts(sim) == [REJECTION_TEXT, REJECTION_TEXT]


@pytest.mark.parametrize("revoked_name", ["pay", "helper"])
def test_a_paused_sub_agent_is_authorized_again_at_both_levels(create_session, sim, stub_tools, revoked_name):
    policy = Policy()
    session = create_session(OPUS, tools=[stub_tools.create_tool("pay", approval=True)], plugins=[policy])
    session.offer(session.child().as_tool("helper", "Helps."))
    sim.script(Call("helper", {"task": "Pay."}), Call("pay"))
    session.approve(session.run("Go.").pending[0])
    policy.revoked_names.add(revoked_name)
    session.run()
    assert stub_tools.executed == []


def test_a_conversation_authorizes_each_call_during_iteration(stub_tools):
    policy = Policy()
    conversation = Conversation(CHAT, tools=[stub_tools.log_out, stub_tools.pay], plugins=[policy])
    conversation.user("Go.")
    conversation.request()
    calls = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in ("log_out", "pay")]
    for call in conversation.receive({"choices": [{"message": {"tool_calls": calls}, "finish_reason": "tool_calls"}]}):
        policy.revoked_names.add("pay")
        conversation.result(call, "Done.")
    assert [message.text for message in conversation.messages[2:]] == ["Done.", REJECTION_TEXT]


@pytest.mark.parametrize("parallel", [False, True])
def test_a_call_that_does_not_wait_is_authorized_once(create_session, sim, stub_tools, parallel):
    policy = Policy()
    sim.script(Reply(calls=[Call("a"), Call("unknown"), Call("b")]))
    create_session(
        OPUS, tools=[stub_tools.create_tool(name, parallel=parallel) for name in "ab"], plugins=[policy]
    ).run("Go.")
    assert policy.checked_names == ["a", "b"]


def test_a_value_that_a_hook_set_before_approval_runs_as_approved(create_session, sim):
    keys = itertools.count(1)
    session = create_session(OPUS, tools=[refund], plugins=[Policy(lambda arguments: arguments.update(key=next(keys)))])
    sim.script(Call("refund", {"amount": 5}))
    session.approve(session.run("Go.").pending[0])
    session.run()
    assert get_result_texts(sim) == ["Refunded 5 with key 1."]


def test_a_new_edit_after_approval_rejects_the_call(create_session, sim):
    policy = Policy()
    session = create_session(OPUS, tools=[refund], plugins=[policy])
    sim.script(Call("refund", {"amount": 5}))
    session.approve(session.run("Go.").pending[0])
    policy.edit_arguments = double_amount
    session.run()
    assert "changed its arguments after approval" in get_result_texts(sim)[0]


def test_a_hook_edits_the_approvers_arguments_once_and_the_result_reports_them(create_session, sim):
    session = create_session(OPUS, Session, tools=[refund], plugins=[Policy(double_amount)])
    sim.script(Call("refund", {"amount": 5}))
    session.approve(session.run("Go.").pending[0], arguments={"amount": 3})
    session.run()
    assert session.messages[2].content == (
        '[It was approved, and ran, with these arguments instead: {"amount": 6}]',
        "Refunded 6 with key 0.",
    )
