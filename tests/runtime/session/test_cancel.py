"""`session.cancel()`: what it interrupts, what it keeps, and the state in which it leaves the session."""

import asyncio
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from raw_server import RawResponse, RawServer
from support import CHAT, OPUS, collect_events, every_adapter, every_session_class, get_last_prompt, resolve_result

from harness import (
    ArgumentsDelta,
    AsyncSession,
    MessageFinished,
    ReasoningDelta,
    Retry,
    Session,
    StateError,
    SubAgentEvent,
    TextDelta,
    ToolResult,
)
from harness.testing import Call, Fault, Reply

LONG_TEXT = "One word after another. " * 20
TIMEOUT_SECONDS = 30


def stream_and_cancel(session, should_cancel):
    """Return the events of a run in which `cancel()` is called at each event that satisfies `should_cancel`."""
    events = []

    def handle_event(event):
        events.append(event)
        if should_cancel(event):
            session.cancel()

    async def read_events():
        async for event in session.stream("Go."):
            handle_event(event)

    if isinstance(session, AsyncSession):
        asyncio.run(read_events())
    else:
        for event in session.stream("Go."):
            handle_event(event)
    return events


def is_event_of(event_class):
    return lambda event: isinstance(event, event_class)


def join_text(events):
    return "".join(event.text for event in events if isinstance(event, TextDelta))


@pytest.fixture
def release():
    """An event that blocked tools and responses wait for. It is set at teardown."""
    event = threading.Event()
    yield event
    event.set()


@every_adapter
@every_session_class
@pytest.mark.parametrize("event_class", [TextDelta, ArgumentsDelta])
def test_the_streamed_text_is_kept_without_the_call(create_session, sim, stub_tools, model, kind, event_class):
    session = create_session(model, kind, tools=[stub_tools.a])
    sim.script(Reply(LONG_TEXT, [Call("a", {"text": LONG_TEXT})], thinking="Hmm."), "Next.")
    events = stream_and_cancel(session, is_event_of(event_class))
    message = session.messages[-1]
    assert events[-1].stop == "cancelled"
    assert message.text == events[-1].text == join_text(events)
    assert message.calls == ()
    assert message.status == "interrupted"
    assert MessageFinished(message) in events
    assert events[-1].usage.output > 0
    assert session.estimated

    assert resolve_result(session.run("Continue.")).text == "Next."
    assert message.text in get_last_prompt(sim).text
    assert stub_tools.executed == []


@every_session_class
def test_a_reply_without_text_is_not_kept(create_session, sim, kind):
    session = create_session(OPUS, kind)
    sim.script(Reply("Late.", thinking=LONG_TEXT), "Again.")
    result = stream_and_cancel(session, is_event_of(ReasoningDelta))[-1]
    assert [message.role for message in session.messages] == ["user"]
    assert result.cost > 0
    assert resolve_result(session.run()).text == "Again."


def test_a_resumed_paused_reply_keeps_both_parts(create_session, sim):
    session = create_session(OPUS)
    sim.script(Reply("First.", stop="pause"), LONG_TEXT, "Next.")
    events = stream_and_cancel(session, lambda event: isinstance(event, TextDelta) and len(sim.exchanges) > 1)
    assert [message.text for message in session.messages] == ["Go.", join_text(events)]
    assert session.run("Continue.").text == "Next."
    assert "(rewrite): a paused reply was cancelled" in session.explain()


@every_adapter
@every_session_class
def test_another_thread_ends_a_blocked_request(create_session, sim, release, model, kind):
    def cancel_and_block(prompt):
        session.cancel()
        release.wait(TIMEOUT_SECONDS)
        return "Too late."

    session = create_session(model, kind)
    sim.script(cancel_and_block)
    assert resolve_result(session.run("Go.")).stop == "cancelled"
    assert [entry.bill.estimated for entry in session.requests] == [True]


@every_adapter
@pytest.mark.parametrize("streams", [False, True])
def test_a_blocked_request_on_an_open_connection_is_aborted(create_session, sim, release, model, streams):
    def cancel_and_block(prompt):
        session.cancel()
        timeouts.append(not release.wait(TIMEOUT_SECONDS))
        return "Too late."

    timeouts, session, other = [], create_session(model), create_session(model, max_retries=0)
    session.run("Hello.")
    sim.script(cancel_and_block)
    assert (collect_events(session, "Go.")[-1] if streams else session.run("Go.")).stop == "cancelled"
    assert timeouts == []
    release.set()
    assert other.run("Afterwards.").stop == "end"


@every_session_class
def test_the_server_sees_the_disconnection(kind):
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as executor:

        def cancel_and_read_to_end():
            with listener.accept()[0] as connection:
                connection.settimeout(TIMEOUT_SECONDS)
                request = connection.recv(1 << 16)
                session.cancel()
                return b"".join([request, *iter(lambda: connection.recv(1 << 16), b"")])

        session = kind(CHAT, base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", api_key="dummy")
        received = executor.submit(cancel_and_read_to_end)
        assert resolve_result(session.run("Go.")).stop == "cancelled"
        assert received.result().startswith(b"POST")


@every_session_class
def test_another_thread_ends_a_stalled_stream(release, kind):
    def send_and_stall():
        yield f"data: {json.dumps({'choices': [{'delta': {'content': 'Seen.'}}]})}\n\n"
        release.wait(TIMEOUT_SECONDS)

    with RawServer() as server:
        server.response = RawResponse(200, send_and_stall)
        session = kind(CHAT, base_url=server.url, api_key="dummy", max_retries=0)
        timer = threading.Timer(0.02, session.cancel)
        events = stream_and_cancel(session, lambda event: isinstance(event, TextDelta) and timer.start())
    assert events[-1].stop == "cancelled"
    assert session.messages[-1].text == "Seen."


@every_session_class
def test_another_thread_ends_a_backoff(create_session, sim, kind):
    session = create_session(OPUS, kind)
    sim.script(Fault(429, retry_after=TIMEOUT_SECONDS))
    timer = threading.Timer(0.02, session.cancel)
    assert stream_and_cancel(session, lambda event: isinstance(event, Retry) and timer.start())[-1].stop == "cancelled"
    assert len(sim.exchanges) == 1


@every_session_class
def test_a_tool_that_cancels_keeps_its_result_and_no_later_call_starts(create_session, sim, stub_tools, kind):
    session = create_session(OPUS, kind, tools=[stub_tools.create_tool("stop", lambda: session.cancel()), stub_tools.b])
    sim.script(Reply(calls=[Call("stop"), Call("b")]))
    events = collect_events(session, "Go.")
    assert events[-1].stop == "cancelled"
    assert [event.status for event in events if isinstance(event, ToolResult)] == ["ok", "not_started"]
    assert stub_tools.executed == ["stop"]


@every_session_class
def test_a_slow_call_outlives_the_run_and_its_result_is_stored(create_session, sim, stub_tools, release, kind):
    def cancel_and_block():
        session.cancel()
        return release.wait(TIMEOUT_SECONDS) and "Finished."

    async def run_twice():
        results = [await result if kind is AsyncSession else result for result in [session.run("Go.")]]
        release.set()
        await session.run() if kind is AsyncSession else session.run()
        return results[0]

    session = create_session(OPUS, kind, tools=[stub_tools.create_tool("slow", cancel_and_block, timeout=60)])
    sim.script(Call("slow"))
    assert asyncio.run(run_twice()).stop == "cancelled"
    assert session.messages[2].text == "Finished."


@every_session_class
def test_a_call_that_was_approved_after_the_cancellation_does_not_start(create_session, sim, stub_tools, kind):
    tools = [stub_tools.create_tool("pay", approval=True)]
    session = create_session(OPUS, kind, tools=tools, approve=lambda call: session.cancel() or True)
    sim.script(Call("pay"))
    assert resolve_result(session.run("Go.")).stop == "cancelled"
    assert stub_tools.executed == []
    assert session.pending == []


@every_session_class
def test_it_reaches_a_sub_agent(create_session, sim, release, kind):
    def cancel_and_block(prompt):
        session.cancel()
        release.wait(TIMEOUT_SECONDS)
        return "Too late."

    session = create_session(OPUS, kind)
    session.offer(session.child().as_tool("ask", "Asks."))
    sim.script(Call("ask", {"task": "Look."}), cancel_and_block)
    events = collect_events(session, "Go.")
    assert [event.event for event in events if isinstance(event, SubAgentEvent)][-1].stop == "cancelled"
    assert events[-1].stop == "cancelled"
    assert session.messages[-1].status == "interrupted"
    assert [entry.purpose for entry in session.requests] == ["turn", "sub-agent"]


def test_cancelling_a_sub_agent_does_not_cancel_its_parent(create_session, sim, stub_tools):
    session = create_session(OPUS, tools=[stub_tools.create_tool("stop", lambda: child.cancel())])
    child = session.child()
    session.offer(child.as_tool("ask", "Asks."))
    sim.script(Call("ask", {"task": "Look."}), Call("stop"), "Done.")
    assert session.run("Go.").text == "Done."
    assert "was cancelled" in session.messages[2].text


def test_a_cancelled_compaction_raises_and_changes_nothing(create_session, sim):
    session = create_session(OPUS)
    sim.script("Hello.", lambda prompt: session.cancel() or "A summary.")
    session.run("Go.")
    with pytest.raises(StateError, match="cancelled"):
        session.compact()
    session.run("Again.")
    assert "Hello." in get_last_prompt(sim).text


@every_session_class
def test_without_a_run_it_has_no_effect(create_session, kind):
    session = create_session(OPUS, kind)
    session.cancel()
    assert not session.is_running
    assert resolve_result(session.run("Go.")).stop == "end"


def test_the_kept_text_survives_a_restart(create_session, sim, tmp_path):
    session = create_session(OPUS, journal=tmp_path / "chat.jsonl")
    sim.script(LONG_TEXT)
    stream_and_cancel(session, is_event_of(TextDelta))
    session.close()
    with Session.resume(tmp_path / "chat.jsonl", **sim.connection) as resumed:
        assert resumed.messages == session.messages
        assert resumed.cost == session.cost


def test_task_cancellation_takes_precedence(create_session, sim, release):
    async def run_and_cancel_both():
        loop, task = asyncio.get_running_loop(), asyncio.current_task()

        def cancel_and_block(prompt):
            loop.call_soon_threadsafe(lambda: (session.cancel(), loop.call_soon(task.cancel)))
            return release.wait(TIMEOUT_SECONDS) and "Too late."

        sim.script(cancel_and_block)
        await session.run("Go.")

    session = create_session(OPUS, AsyncSession)
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(run_and_cancel_both())
