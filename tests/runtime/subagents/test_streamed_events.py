"""A sub-agent's events appear in its parent's stream, wrapped in `SubAgentEvent`."""

import threading

import pytest
from support import OPUS, collect_events, every_adapter, every_session_class

from harness import AsyncSession, Session, StateError, SubAgentEvent, TextDelta, current_session, tool
from harness.testing import Call, Reply

ASK = Call("ask", {"task": "Look."})


def join_text(events):
    return "".join(event.text for event in events if isinstance(event, TextDelta))


def unwrap_events(events):
    return [event.event for event in events if isinstance(event, SubAgentEvent)]


@every_adapter
@every_session_class
def test_each_level_has_only_its_own_text(create_session, sim, model, kind):
    session = create_session(model, kind)
    child = session.child([session.child().as_tool("dig", "Digs.")])
    session.offer(child.as_tool("ask", "Asks."))
    sim.script(ASK, Call("dig", {"task": "Dig."}), "Grandchild.", "Child.", "Parent.")
    events = collect_events(session, "Go.")
    assert join_text(events) == "Parent."
    assert join_text(unwrap_events(events)) == "Child."
    assert join_text(unwrap_events(unwrap_events(events))) == "Grandchild."
    assert {event.call.name for event in events if isinstance(event, SubAgentEvent)} == {"ask"}
    assert session.messages[2].text == "Child."


@pytest.mark.parametrize("parallel", [False, True])
def test_events_arrive_while_the_sub_agent_runs(create_session, sim, stub_tools, parallel):
    has_seen_text = threading.Event()
    session = create_session(OPUS, tools=[stub_tools.create_tool("wait", lambda: has_seen_text.wait(10))])
    ask = tool(session.child().as_tool("ask", "Asks."), parallel=True)
    session.offer(ask, stub_tools.create_tool("other", parallel=True))
    sim.script(Reply(calls=[ASK, Call("other")] if parallel else [ASK]), Reply("Working.", [Call("wait")]))
    statuses = []
    for event in session.stream("Go."):
        if join_text(unwrap_events([event])):
            statuses.append(len(sim.exchanges))
            has_seen_text.set()
    assert statuses[0] == 2


def test_a_sub_agent_runs_its_tools_on_the_thread_of_the_stream(create_session, sim, stub_tools):
    threads = []
    session = create_session(
        OPUS, tools=[stub_tools.create_tool("look", lambda: threads.append(threading.get_ident()))]
    )
    session.offer(session.child().as_tool("ask", "Asks."))
    sim.script(ASK, Call("look"))
    for _ in session.stream("Go."):
        with pytest.raises(StateError):
            current_session()
    assert threads == [threading.get_ident()]


@every_session_class
def test_a_pause_for_approval_is_reported_at_both_levels(create_session, sim, pay, paid_amounts, kind):
    session = create_session(OPUS, kind)
    session.offer(session.child([pay]).as_tool("ask", "Asks."))
    sim.script(ASK, Call("pay", {"amount": 500}), "Child.", "Parent.")
    events = collect_events(session, "Go.")
    last = [event for event in events if isinstance(event, SubAgentEvent)][-1]
    assert last.event.stop == "approval"
    assert [call.id for call in events[-1].pending] == [f"{last.call.id}/{last.event.pending[0].id}"]

    session.approve(events[-1].pending[0])
    assert join_text(unwrap_events(collect_events(session))) == "Child."
    assert paid_amounts == [500]


@every_session_class
def test_a_fork_that_a_tool_runs_is_streamed(create_session, sim, kind):
    def review() -> str:
        return current_session(Session).fork([]).run("Review.").text

    async def review_async() -> str:
        return (await current_session(AsyncSession).fork([]).run("Review.")).text

    session = create_session(OPUS, kind, tools=[tool(review if kind is Session else review_async, name="review")])
    sim.script(Call("review"), "Fine.", "Parent.")
    assert join_text(unwrap_events(collect_events(session, "Go."))) == "Fine."


def test_an_unrelated_session_in_a_tool_is_not_streamed(create_session, sim, stub_tools):
    session = create_session(
        OPUS, tools=[stub_tools.create_tool("check", lambda: create_session(OPUS).run("Hi.").text)]
    )
    sim.script(Call("check"))
    assert unwrap_events(collect_events(session, "Go.")) == []


def test_closing_the_stream_during_a_sub_agent_frees_both_sessions(create_session, sim):
    session = create_session(OPUS)
    child = session.child()
    session.offer(child.as_tool("ask", "Asks."))
    sim.script(ASK, "Some words.")
    for event in session.stream("Go."):
        if join_text(unwrap_events([event])):
            break
    assert session.messages[-1].status == "interrupted"
    assert not child.is_running
    assert not session.is_running
