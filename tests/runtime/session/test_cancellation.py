"""A started call's result is stored if it finishes, even if the run is cancelled or the session is closed."""

import asyncio
import contextlib
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from support import OPUS, every_adapter, get_result_texts, resolve_result

from harness import AsyncSession, JournalBusyError, Session, StateError, Tool, current_session
from harness.plugin import hookimpl
from harness.runtime.session import shutdown
from harness.runtime.tool_calls import call_tracker
from harness.testing import Call, Fault, Reply

TIMEOUT_SECONDS = 30


class SlowRefund:
    """A tool handler that sets `started`, and then blocks until `release` is set."""

    def __init__(self):
        self.started, self.release = threading.Event(), threading.Event()

    def run_blocking(self):
        self.started.set()
        self.release.wait(TIMEOUT_SECONDS)
        return "Refunded."

    async def run_async(self):
        return await asyncio.to_thread(self.run_blocking)

    def create_tool(self, handler="run_blocking", **options):
        return Tool("refund", handler=getattr(self, handler), **options)

    def schedule_release(self):
        threading.Timer(0.05, self.release.set).start()

    async def cancel_once_started(self, coroutine):
        task = asyncio.create_task(coroutine)
        await asyncio.to_thread(self.started.wait, TIMEOUT_SECONDS)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task


every_handler_type = pytest.mark.parametrize("handler", ["run_blocking", "run_async"])


@pytest.fixture
def refund():
    refund = SlowRefund()
    yield refund
    refund.release.set()


@pytest.fixture
def journal_path(tmp_path):
    return tmp_path / "chat.jsonl"


@pytest.fixture
def read_results(sim, journal_path):
    """A function that polls until the journal's lock is released, and returns the journal's tool messages."""

    def read_results():
        for _ in range(TIMEOUT_SECONDS * 20):
            with contextlib.suppress(JournalBusyError), Session.resume(journal_path, **sim.connection) as session:
                return [message for message in session.messages if message.role == "tool"]
            threading.Event().wait(0.05)
        raise TimeoutError(f"{journal_path} was not released.")

    return read_results


async def consume_stream(session):
    async with session.stream("Go.") as events:
        async for _ in events:
            pass


@every_adapter
def test_cancelling_a_task_leaves_a_usable_session(create_session, sim, stub_tools, model):
    async def run_scenario():
        started, cancelled = asyncio.Event(), asyncio.Event()

        async def write():
            started.set()
            await cancelled.wait()
            return "Written."

        session = create_session(model, AsyncSession, tools=[Tool("write", handler=write), stub_tools.after])
        sim.script(Reply(calls=[Call("write"), Call("after")]), "Noted.")
        task = asyncio.create_task(session.run("Go."))
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        cancelled.set()
        async with session:
            return await session.run()

    assert resolve_result(run_scenario()).text == "Noted."
    assert stub_tools.executed == []
    assert get_result_texts(sim)[0] == "Written."
    assert "never started" in get_result_texts(sim)[1]


@every_adapter
def test_sigint_during_a_request_leaves_a_usable_session(create_session, sim, model):
    def send_sigint(prompt):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return Fault(kind="hang", seconds=5)

    session = create_session(model)
    sim.script(send_sigint, "Fine.")
    with pytest.raises(KeyboardInterrupt):
        session.run("Go.")
    assert session.run().text == "Fine."
    assert "Counted at an estimate: 1 " in session.explain()


@every_handler_type
@pytest.mark.parametrize("run", [lambda session: session.run("Go."), consume_stream])
def test_close_stores_the_result_of_a_cancelled_runs_call(
    create_session, sim, stub_tools, refund, journal_path, read_results, handler, run
):
    async def run_scenario():
        async with create_session(
            OPUS, AsyncSession, tools=[refund.create_tool(handler), stub_tools.after], journal=journal_path
        ) as session:
            await refund.cancel_once_started(run(session))
            refund.schedule_release()

    sim.script(Reply(calls=[Call("refund"), Call("after")]))
    asyncio.run(run_scenario())
    assert [message.status for message in read_results()] == ["ok", "not_started"]


@every_handler_type
def test_the_next_run_sends_the_result_of_a_cancelled_runs_call(create_session, sim, refund, handler):
    async def run_scenario():
        async with create_session(OPUS, AsyncSession, tools=[refund.create_tool(handler)]) as session:
            await refund.cancel_once_started(session.run("Go."))
            with pytest.raises(StateError, match="still running"):
                session.rewind(0)
            refund.schedule_release()
            await session.run("Did it work?")

    sim.script(Call("refund"))
    asyncio.run(run_scenario())
    assert get_result_texts(sim) == ["Refunded."]


def test_the_next_run_cancels_a_call_that_exceeds_the_grace_period(create_session, sim, refund, monkeypatch):
    monkeypatch.setattr(call_tracker, "GRACE_SECONDS", 0.01)

    async def hang():
        refund.started.set()
        try:
            await asyncio.Event().wait()
        finally:
            refund.release.set()

    async def run_scenario():
        async with create_session(OPUS, AsyncSession, tools=[Tool("hang", handler=hang)]) as session:
            await refund.cancel_once_started(session.run("Go."))
            await session.run()
            assert refund.release.is_set()

    sim.script(Call("hang"))
    asyncio.run(run_scenario())
    assert "effect is unknown" in get_result_texts(sim)[0]


@every_handler_type
def test_a_cancelled_anyio_scope_around_the_session_keeps_the_result(
    create_session, sim, refund, journal_path, read_results, handler
):
    """Starlette cancels a response this way, and every later `await` inside the scope is cancelled too."""

    async def respond():
        async with create_session(
            OPUS, AsyncSession, tools=[refund.create_tool(handler)], journal=journal_path
        ) as session:
            await consume_stream(session)

    async def run_scenario():
        async with anyio.create_task_group() as group:
            group.start_soon(respond)
            await asyncio.to_thread(refund.started.wait, TIMEOUT_SECONDS)
            group.cancel_scope.cancel()
        refund.release.set()
        return await asyncio.to_thread(read_results)

    sim.script(Call("refund"))
    assert [message.text for message in asyncio.run(run_scenario())] == ["Refunded."]


def test_a_result_that_arrives_after_cancellation_passes_through_the_hooks(
    create_session, sim, refund, journal_path, read_results
):
    class Redactor:
        @hookimpl
        async def harness_after_call(self, outcome):
            outcome.content = "[hidden]"

    async def run_scenario():
        async with create_session(
            OPUS, AsyncSession, tools=[refund.create_tool()], plugins=[Redactor()], journal=journal_path
        ) as session:
            await refund.cancel_once_started(session.run("Go."))
            refund.schedule_release()

    sim.script(Call("refund"))
    asyncio.run(run_scenario())
    assert [message.text for message in read_results()] == ["[hidden]"]


def test_a_cancelled_sub_agent_stops_and_its_parent_stores_its_partial_results(
    create_session, sim, stub_tools, refund, journal_path, read_results
):
    async def run_scenario():
        async with create_session(
            OPUS, AsyncSession, tools=[refund.create_tool(), stub_tools.after], journal=journal_path
        ) as session:
            session.offer(session.child().as_tool("helper", "Helps."))
            await refund.cancel_once_started(session.run("Go."))
            refund.schedule_release()

    sim.script(Call("helper", {"task": "Refund."}), Reply(calls=[Call("refund"), Call("after")]))
    asyncio.run(run_scenario())
    (message,) = read_results()
    assert message.status == "interrupted"
    assert "Refunded." in message.text
    assert stub_tools.executed == []


@pytest.mark.parametrize(("options", "call_count"), [({"parallel": True}, 2), ({"timeout": TIMEOUT_SECONDS}, 1)])
def test_sigint_keeps_the_results_of_calls_in_threads(
    create_session, sim, refund, journal_path, read_results, options, call_count
):
    barrier = threading.Barrier(
        call_count, lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT), TIMEOUT_SECONDS
    )

    def interrupt_and_refund():
        barrier.wait()
        return refund.run_blocking()

    sim.script(Reply(calls=[Call("refund")] * call_count))
    with create_session(
        OPUS, tools=[Tool("refund", handler=interrupt_and_refund, **options)], journal=journal_path
    ) as session:
        with pytest.raises(KeyboardInterrupt):
            session.run("Go.")
        refund.schedule_release()
    assert [message.text for message in read_results()] == ["Refunded."] * call_count


@pytest.mark.parametrize("exceeds_grace_period", [False, True])
def test_close_from_another_thread_keeps_the_result(
    create_session, sim, refund, journal_path, read_results, monkeypatch, exceeds_grace_period
):
    session = create_session(OPUS, tools=[refund.create_tool()], journal=journal_path)
    sim.script(Call("refund"))
    with ThreadPoolExecutor() as pool:
        pool.submit(session.run, "Go.")
        refund.started.wait(TIMEOUT_SECONDS)
        if exceeds_grace_period:
            monkeypatch.setattr(shutdown, "GRACE_SECONDS", 0)
        else:
            refund.schedule_release()
        session.close()
        refund.release.set()
    assert [message.text for message in read_results()] == ["Refunded."]


def test_a_tool_that_closes_its_session_has_its_result_stored(create_session, sim, journal_path, read_results):
    def log_out() -> str:
        current_session().close()
        return "Logged out."

    sim.script(Call("log_out"))
    with pytest.raises(StateError, match="closed"):
        create_session(OPUS, tools=[log_out], journal=journal_path).run("Go.")
    assert [message.text for message in read_results()] == ["Logged out."]


def test_a_parallel_calls_result_is_stored_before_a_slower_call_finishes(
    create_session, sim, stub_tools, refund, journal_path
):
    class Observer:
        @hookimpl
        def harness_event(self, event):
            if getattr(event, "content", None) == ("quick done",):  # Events are emitted after they are stored.
                refund.release.set()

    def wait_for_quick_call():
        return str(refund.release.wait(TIMEOUT_SECONDS))

    tools = [
        stub_tools.create_tool("slow", wait_for_quick_call, parallel=True),
        stub_tools.create_tool("quick", parallel=True),
    ]
    sim.script(Reply(calls=[Call("slow"), Call("quick")]))
    create_session(OPUS, tools=tools, plugins=[Observer()], journal=journal_path).run("Go.")
    assert get_result_texts(sim) == ["True", "quick done"]


def test_an_async_tool_that_exits_does_not_cancel_another_sessions_call(create_session, sim, refund):
    async def exit_process() -> None:
        raise SystemExit(2)

    session = create_session(OPUS, tools=[refund.create_tool("run_async")])
    sim.script(Call("refund"), Call("exit_process"))
    with ThreadPoolExecutor() as pool:
        pool.submit(session.run, "Go.")
        refund.started.wait(TIMEOUT_SECONDS)
        with pytest.raises(SystemExit):
            create_session(OPUS, tools=[exit_process]).run("Go.")
        refund.release.set()
    assert session.messages[2].text == "Refunded."
