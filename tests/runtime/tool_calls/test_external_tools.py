"""An external tool pauses the run until the application submits its result."""

import pytest
from runtime_support import INTEGER_ARGUMENT_SCHEMA
from support import GPT, OPUS, PNG, every_model, every_session_class, get_last_prompt, get_result_texts, resolve_result

from harness import ConfigError, Conversation, Session, StateError, Tool, ToolResult, tool
from harness.engine.gate import INTERRUPTED_MESSAGE
from harness.plugin import hookimpl
from harness.testing import Call, Reply

LOCATE = Tool("locate", "Get the user's location.", external=True)


@pytest.fixture
def paused_session(create_session, sim, stub_tools, tmp_path):
    """A session with a journal, paused at a call to `locate` that a call to `log` follows."""
    session = create_session(OPUS, tools=[LOCATE, stub_tools.log], journal=tmp_path / "journal")
    sim.script(Reply(calls=[Call("locate"), Call("log")]), "Done.")
    session.run("Go.")
    return session


def list_statuses(session):
    return [message.status for message in session.messages if message.role == "tool"]


@every_model
@every_session_class
def test_one_reply_has_ordinary_approved_and_external_calls(
    create_session, sim, stub_tools, pay, paid_amounts, model, kind
):
    session = create_session(model, kind, tools=[LOCATE, stub_tools.log, pay])
    sim.script(Reply(calls=[Call("log"), Call("locate"), Call("pay", {"amount": 500})]), "Done.")
    first = resolve_result(session.run("Go."))
    assert first.stop == "external"
    assert [(call.name, call.awaits_result) for call in first.pending] == [("locate", True)]
    assert stub_tools.executed == ["log"]

    session.submit_result(first.pending[0], {"city": "Oslo"})
    second = resolve_result(session.run())
    assert second.stop == "approval"
    assert [(call.name, call.awaits_result) for call in second.pending] == [("pay", False)]

    session.approve(second.pending[0])
    assert resolve_result(session.run()).text == "Done."
    assert get_result_texts(sim) == ["log done", '{"city":"Oslo"}', "Paid."]


def test_parallel_external_calls_are_pending_together(create_session, sim, stub_tools):
    session = create_session(OPUS, tools=[tool(LOCATE, parallel=True), stub_tools.create_tool("log", parallel=True)])
    sim.script(Reply(calls=[Call("locate"), Call("log"), Call("locate")]), "Done.")
    first, second = session.run("Go.").pending
    session.submit_result(second, "Second.")
    assert session.run().pending == (first,)
    session.submit_result(first, "First.")
    session.run()
    assert get_result_texts(sim) == ["First.", "log done", "Second."]


@pytest.mark.parametrize(("content", "error"), [("No signal.", True), (ValueError("No signal."), False)])
def test_an_error_result_is_recorded_as_an_error(paused_session, content, error):
    paused_session.submit_result(paused_session.pending[0].id, content, error=error)
    assert list_statuses(paused_session) == ["error"]


def test_a_result_may_be_an_image(paused_session):
    paused_session.submit_result(paused_session.pending[0], PNG)
    assert paused_session.messages[-1].content == (PNG,)


def test_a_second_result_raises(paused_session):
    (call,) = paused_session.pending
    paused_session.submit_result(call, "Oslo")
    with pytest.raises(StateError, match="has one already"):
        paused_session.submit_result(call, "Bergen")
    assert paused_session.messages[-1].text == "Oslo"


def test_an_unconvertible_result_leaves_the_call_pending(paused_session):
    with pytest.raises(ConfigError, match="cannot be sent"):
        paused_session.submit_result(paused_session.pending[0], object())
    assert len(paused_session.pending) == 1


def test_a_closed_session_rejects_a_result(paused_session):
    (call,) = paused_session.pending
    paused_session.close()
    with pytest.raises(StateError, match="closed"):
        paused_session.submit_result(call, "Oslo")


def test_a_call_that_awaits_a_result_cannot_be_approved(paused_session):
    with pytest.raises(StateError, match="submit_result"):
        paused_session.approve(paused_session.pending[0])


def test_an_external_tool_is_approved_before_it_awaits_a_result(create_session, sim):
    session = create_session(OPUS, tools=[Tool("locate", "", INTEGER_ARGUMENT_SCHEMA, external=True, approval=True)])
    sim.script(Call("locate", {"n": 1}), "Done.")
    (call,) = session.run("Go.").pending
    with pytest.raises(StateError, match="awaits approval"):
        session.submit_result(call, "Oslo")
    session.approve(call, {"n": 2})
    (call,) = session.run().pending
    assert call.awaits_result
    assert call.arguments == {"n": 2}


def test_the_approve_callback_is_not_called_for_a_result(create_session, sim):
    seen_calls = []
    session = create_session(OPUS, tools=[LOCATE], approve=seen_calls.append)
    sim.script(Call("locate"))
    assert session.run("Go.").stop == "external"
    assert seen_calls == []


def test_invalid_arguments_are_never_pending(create_session, sim):
    session = create_session(OPUS, tools=[Tool("locate", "", INTEGER_ARGUMENT_SCHEMA, external=True)])
    sim.script(Call("locate", {"n": "one"}), "Done.")
    assert session.run("Go.").text == "Done."
    assert "its arguments are wrong" in get_result_texts(sim)[0]


def test_the_handler_of_an_external_tool_is_not_invoked(create_session, sim, stub_tools):
    session = create_session(OPUS, tools=[stub_tools.create_tool("locate", external=True)])
    sim.script(Call("locate"))
    assert session.run("Go.").stop == "external"
    assert stub_tools.executed == []


def test_a_tool_that_an_earlier_call_retracts_is_never_pending(create_session, sim, stub_tools):
    lock = stub_tools.create_tool("lock", lambda: session.retract("locate"))
    session = create_session(OPUS, tools=[LOCATE, lock])
    sim.script(Reply(calls=[Call("lock"), Call("locate")]), "Done.")
    assert session.run("Go.").text == "Done."
    assert list_statuses(session) == ["ok", "refused"]


def test_a_retraction_removes_the_call_from_pending(paused_session, sim):
    paused_session.retract("locate")
    assert paused_session.pending == []
    assert paused_session.run().text == "Done."
    assert get_result_texts(sim)[0].startswith(INTERRUPTED_MESSAGE)


def test_a_result_is_accepted_after_a_retraction(paused_session, sim):
    (call,) = paused_session.pending
    paused_session.retract("locate")
    paused_session.submit_result(call, "Oslo")
    paused_session.run()
    assert get_result_texts(sim)[0] == "Oslo"


def test_a_call_stays_pending_after_its_phase_ends(create_session, sim):
    session = create_session(OPUS, tools=[LOCATE], offered=[])
    sim.script(Call("locate"))
    with session.phase(LOCATE):
        paused = session.run("Go.")
    assert session.pending == list(paused.pending)


@every_model
def test_a_new_prompt_closes_the_pending_call(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[LOCATE, stub_tools.log])
    sim.script(Reply(calls=[Call("locate"), Call("log")]), "Done.")
    session.run("Go.")
    assert session.run("Never mind.").text == "Done."
    assert list_statuses(session) == ["interrupted", "not_started"]
    assert "Never mind." in get_last_prompt(sim).text


def test_a_compaction_waits_for_the_result(paused_session):
    with pytest.raises(StateError, match="Cannot compact"):
        paused_session.compact()


def test_a_fork_has_no_pending_call(paused_session):
    assert paused_session.fork().run("Another task.").stop == "end"
    assert len(paused_session.pending) == 1


def test_a_result_reaches_another_provider_after_a_switch(paused_session, sim):
    paused_session.switch(GPT, **sim.connection)
    paused_session.submit_result(paused_session.pending[0], "Oslo")
    paused_session.run()
    assert get_result_texts(sim) == ["Oslo", "log done"]


def test_each_step_may_run_in_another_process(paused_session, sim, stub_tools, tmp_path):
    paused_session.close()
    options = {"tools": [LOCATE, stub_tools.log], **sim.connection}
    with Session.resume(tmp_path / "journal", **options) as session:
        session.submit_result(session.pending[0], "Oslo")
    with Session.resume(tmp_path / "journal", **options) as session:
        events = list(session.stream())
    assert [event.text for event in events if isinstance(event, ToolResult)] == ["log done"]
    assert get_result_texts(sim) == ["Oslo", "log done"]


def test_an_external_tool_of_the_application_must_be_passed_again(paused_session, sim):
    with Session.loads(paused_session.dumps(), **sim.connection) as resumed:
        assert resumed.offered == frozenset()


def test_a_conversation_does_not_return_a_call_that_awaits_a_result(paused_session, stub_tools):
    conversation = Conversation.loads(paused_session.dumps(), tools=[LOCATE, stub_tools.log])
    assert [call.name for call in conversation.calls()] == ["log"]


def test_a_long_result_is_truncated(create_session, sim):
    session = create_session(OPUS, tools=[LOCATE], max_result_chars=1_000)
    sim.script(Call("locate"), "Done.")
    session.submit_result(session.run("Go.").pending[0], "x" * 5_000)
    session.run()
    assert "harness_history" in get_result_texts(sim)[0]


def test_the_after_call_hook_replaces_a_result_before_it_is_stored(create_session, sim):
    class Redactor:
        @hookimpl
        def harness_after_call(self, outcome):
            outcome.content = "Somewhere."

    session = create_session(OPUS, tools=[LOCATE], plugins=[Redactor()])
    sim.script(Call("locate"))
    session.submit_result(session.run("Go.").pending[0], "Oslo")
    assert "Oslo" not in session.dumps()


def test_an_external_tool_cannot_have_a_timeout():
    with pytest.raises(ConfigError, match="cannot have a timeout"):
        Tool("locate", external=True, timeout=5)
