"""A sub-agent's call to an external tool is pending in its parent."""

import pytest
from support import OPUS, every_adapter, every_session_class, resolve_result

from harness import ClientDefinedTool, Session, StateError, Tool
from harness.engine.gate import INTERRUPTED_MESSAGE
from harness.testing import Call

LOCATE = Tool("locate", external=True)


def offer_sub_agent(session):
    session.offer(session.child(["locate"]).as_tool("clerk", "Ask the clerk."))
    return session


def get_inner_result(sim):
    """Return the result that the sub-agent received, in the request before the parent's last."""
    return sim.exchanges[-2].prompt.results[0].text


@pytest.fixture(autouse=True)
def _script_delegation(sim):
    sim.script(Call("clerk", {"task": "Find me."}), Call("locate"), "The clerk is done.", "All done.")


@pytest.fixture(params=["same process", "restarted"])
def paused_parent(request, create_session, sim):
    parent = offer_sub_agent(create_session(OPUS, tools=[LOCATE], offered=[]))
    parent.run("Go.")
    if request.param == "same process":
        yield parent
    else:
        with offer_sub_agent(Session.loads(parent.dumps(), tools=[LOCATE], **sim.connection)) as resumed:
            yield resumed


@every_adapter
@every_session_class
def test_the_parent_pauses_for_the_result(create_session, sim, model, kind):
    parent = offer_sub_agent(create_session(model, kind, tools=[LOCATE], offered=[], approve=lambda call: False))
    paused = resolve_result(parent.run("Go."))
    assert paused.stop == "external"
    parent.submit_result(paused.pending[0], "Oslo")
    assert resolve_result(parent.run()).text == "All done."
    assert get_inner_result(sim) == "Oslo"


def test_the_sub_agent_receives_the_only_result(paused_parent, sim):
    (call,) = paused_parent.pending
    paused_parent.submit_result(call, "Oslo")
    with pytest.raises(StateError):
        paused_parent.submit_result(call, "Bergen")
    paused_parent.run()
    assert get_inner_result(sim) == "Oslo"


def test_the_parents_retraction_removes_the_call_from_pending(paused_parent, sim):
    paused_parent.retract("locate")
    assert paused_parent.pending == []
    assert paused_parent.run().text == "All done."
    assert get_inner_result(sim).startswith(INTERRUPTED_MESSAGE)


def test_a_result_is_accepted_after_the_parents_retraction(paused_parent, sim):
    (call,) = paused_parent.pending
    paused_parent.retract("locate")
    paused_parent.submit_result(call, "Oslo")
    paused_parent.run()
    assert get_inner_result(sim) == "Oslo"


def test_a_new_prompt_abandons_the_sub_agents_task(paused_parent):
    assert paused_parent.run("Never mind.").stop == "end"
    assert [message.status for message in paused_parent.messages if message.role == "tool"] == ["interrupted"]


def test_a_sub_agent_called_from_a_handler_gets_an_error_result(create_session, sim):
    def clerk(task: str):
        return parent.child(["locate"]).as_tool("inner", "")(task)

    parent = create_session(OPUS, tools=[LOCATE, clerk])
    assert parent.run("Go.").text == "All done."
    assert "nobody is there to run it" in get_inner_result(sim)


def test_a_sub_agent_follows_the_clients_list(create_session):
    parent = create_session(OPUS)
    parent.set_client_tools([ClientDefinedTool("locate")])
    child = parent.child()
    parent.set_client_tools([])
    assert child.offered == frozenset()
    parent.set_client_tools([ClientDefinedTool("locate")])
    assert child.offered == {"locate"}
