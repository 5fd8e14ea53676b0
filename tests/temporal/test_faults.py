"""Failures of the store, the agent function and the worker: clients get an error, and no data is lost."""

import asyncio
import contextlib
import gc
import sqlite3
import threading
import uuid
from datetime import timedelta

import pytest
from servers import wait_until
from support import OPUS

from harness import ConfigError, HarnessError, JournalBusyError, JournalError, Session, Store
from harness.simulator import Call, Fault, Reply

pytest.importorskip("temporalio")
from temporalio.client import Client

from harness.temporal import DurableSession, make_worker

REJECT_RECORDS = "CREATE TRIGGER reject BEFORE INSERT ON harness_records BEGIN SELECT RAISE(ABORT, 'disk full'); END"


class Deployment:
    """A task queue, its store, and an agent function that first raises each of `agent_errors`."""

    def __init__(self, address, directory, sim):
        self.address, self.path, self.task_queue = address, directory / "store.db", uuid.uuid4().hex
        self.store = Store(f"sqlite:///{self.path}")
        self.arguments, self.agent_errors = {"model": OPUS, **sim.connection}, []

    def get_agent(self, name):
        if self.agent_errors:
            raise self.agent_errors.pop()
        return self.arguments

    def create_worker(self, **options):
        return make_worker(
            self.client, self.store, self.get_agent, task_queue=self.task_queue, max_cached_workflows=0, **options
        )

    def create_chat(self, store):
        return DurableSession(self.client, store, "chat", task_queue=self.task_queue)

    def create_chat_with_short_timeout(self):
        return self.create_chat(Store(f"sqlite:///{self.path}", hold=2, timeout=0.5))

    def run_scenario(self, scenario, *, start_worker=True):
        async def main():
            self.client = await Client.connect(self.address)
            async with self.create_worker() if start_worker else contextlib.nullcontext(), asyncio.timeout(120):
                return await scenario(self.create_chat(self.store))

        return asyncio.run(main())

    def execute_sql(self, statement):
        with contextlib.closing(sqlite3.connect(self.path, isolation_level=None)) as connection:
            return connection.execute(statement).fetchall()

    def resume_session(self):
        return Session.resume(self.store["chat"], **self.get_agent("chat"))

    def get_call_statuses(self):
        with self.resume_session() as session:
            return [message.status for message in session.messages if message.role == "tool"]


@pytest.fixture
def deployment(temporal, tmp_path, sim):
    deployment = Deployment(temporal, tmp_path, sim)
    with deployment.store:
        yield deployment


def test_a_corrupt_journal_is_an_error(deployment):
    async def send_commands(chat):
        await chat.run("Hello.")
        deployment.execute_sql("UPDATE harness_records SET records = 'said {' WHERE position > 0")
        with pytest.raises(JournalError, match=r"The conversation 'chat'"):
            await chat.run("Again.")

    deployment.run_scenario(send_commands)


def test_a_client_with_another_store_gets_an_error(deployment, tmp_path):
    async def send_commands(_):
        with Store(f"sqlite:///{tmp_path}/other.db") as other_store:
            chat = deployment.create_chat(other_store)
            with pytest.raises(ConfigError, match="the same store"):
                await chat.run("Hello.")
            with pytest.raises(ConfigError, match="the same store"):
                await chat.result(await chat.start("Hello."))

    deployment.run_scenario(send_commands)


def test_a_persistent_store_fault_is_an_error_and_the_request_stays_queued(deployment, sim):
    async def send_commands(_):
        chat = deployment.create_chat_with_short_timeout()
        assert list(deployment.store) == []
        deployment.execute_sql(REJECT_RECORDS)
        number = await chat.start("Go.")
        with pytest.raises(JournalError, match=f"disk full.*request {number} stays queued"):
            await chat.result(number)
        deployment.execute_sql("DROP TRIGGER reject")
        return await deployment.create_chat(deployment.store).result(number)

    sim.script("Done.")
    assert deployment.run_scenario(send_commands).text == "Done."


def test_a_conversation_that_another_session_keeps_open_is_an_error(deployment):
    async def send_commands(_):
        with pytest.raises(JournalBusyError, match="Another session holds"):
            await deployment.create_chat_with_short_timeout().run("Go.")

    with Session(journal=deployment.store["chat"], **deployment.arguments):
        deployment.run_scenario(send_commands)


def test_a_result_is_stored_after_a_store_outage_during_its_call(deployment, sim, stub_tools):
    def start_outage():
        deployment.execute_sql(REJECT_RECORDS)
        threading.Timer(1, deployment.execute_sql, ["DROP TRIGGER reject"]).start()

    deployment.arguments["tools"] = [stub_tools.create_tool("pay", start_outage)]
    sim.script(Call("pay"), "Done.")
    deployment.run_scenario(lambda chat: chat.run("Go."))
    assert deployment.get_call_statuses() == ["ok"]


def test_a_retraction_applies_although_the_agent_function_raised(deployment, sim, stub_tools):
    async def send_commands(chat):
        await chat.run("Hello.")
        deployment.agent_errors += [ConnectionError(), ConnectionError()]
        with pytest.raises(HarnessError, match="applies before any call starts"):
            await chat.retract("rm")
        with pytest.raises(HarnessError, match="ConnectionError"):
            await chat.run("Rejected.")
        sim.script(Call("rm"), "Done.")
        await chat.run("Go.")
        assert stub_tools.executed == []
        await chat.offer("rm")
        sim.script(Call("rm"), "Done.")
        await chat.run("Go.")
        assert stub_tools.executed == ["rm"]

    deployment.arguments["tools"] = [stub_tools.rm]
    deployment.run_scenario(send_commands)
    assert deployment.execute_sql("SELECT body FROM harness_inbox WHERE body <> ''") == []


def test_a_denial_applies_although_the_agent_function_raised(deployment, sim, stub_tools):
    async def send_commands(chat):
        [call] = (await chat.run("Go.")).pending
        deployment.agent_errors.append(ConnectionError())
        with pytest.raises(HarnessError):
            await chat.deny(call)
        return await chat.run()

    deployment.arguments["tools"] = [stub_tools.create_tool("pay", approval=True)]
    sim.script(Call("pay"), "Done.")
    assert deployment.run_scenario(send_commands).text == "Done."
    assert stub_tools.executed == []


def test_a_retraction_applies_to_a_tool_that_the_agent_function_omitted_at_the_time(deployment, sim, stub_tools):
    async def send_commands(chat):
        await chat.run("Hello.")
        deployment.arguments["tools"] = []
        await chat.retract("rm")
        deployment.arguments["tools"] = [stub_tools.rm]
        sim.script(Call("rm"), "Done.")
        await chat.run("Go.")

    deployment.arguments["tools"] = [stub_tools.rm]
    deployment.run_scenario(send_commands)
    assert stub_tools.executed == []


def test_offered_tools_are_callable_in_every_step_and_the_agents_arguments_resume(deployment, sim, stub_tools):
    deployment.arguments["offered"] = [stub_tools.a]
    sim.script(Call("a"), "Done.")
    deployment.run_scenario(lambda chat: chat.run("Go."))
    assert deployment.get_call_statuses() == ["ok"]


def test_an_invalid_max_retries_is_an_error(deployment):
    deployment.arguments["max_retries"] = "3"
    with pytest.raises(ConfigError, match="max_retries"):
        deployment.run_scenario(lambda chat: chat.run("Go."))


def test_a_shutdown_during_a_call_leaves_the_later_calls_to_the_next_worker(deployment, sim, stub_tools):
    call_may_end = threading.Event()

    async def send_commands(chat):
        async with deployment.create_worker(graceful_shutdown_timeout=timedelta(0)):
            number = await chat.start("Go.")
            await asyncio.to_thread(wait_until, lambda: stub_tools.executed, "the first call has started")
            threading.Timer(1.5, call_may_end.set).start()
        async with deployment.create_worker():
            await chat.result(number)

    deployment.arguments["tools"] = [stub_tools.create_tool("build", lambda: call_may_end.wait(60)), stub_tools.a]
    sim.script(Reply(calls=[Call("build"), Call("a")]), "Done.")
    deployment.run_scenario(send_commands, start_worker=False)
    assert stub_tools.executed == ["build", "a"]


def test_a_request_that_a_shutdown_interrupts_counts_in_the_cost(deployment, sim):
    request_started, worker_stopped = threading.Event(), threading.Event()

    def respond(prompt):
        request_started.set()
        worker_stopped.wait(60)
        return "Lost."

    async def send_commands(chat):
        async with deployment.create_worker(graceful_shutdown_timeout=timedelta(0)):
            number = await chat.start("Go.")
            await asyncio.to_thread(request_started.wait, 60)
        worker_stopped.set()
        async with deployment.create_worker():
            return await chat.result(number)

    sim.script(respond, "Done.")
    result = deployment.run_scenario(send_commands, start_worker=False)
    with deployment.resume_session() as session:
        assert session.estimated
        assert result.cost == session.cost


def test_an_activity_cancellation_does_not_cancel_a_request(deployment, sim):
    """Termination cancels the activity at its next heartbeat, as a heartbeat timeout does."""
    request_started, request_may_end = threading.Event(), threading.Event()

    def respond(prompt):
        request_started.set()
        request_may_end.wait(60)
        return "Done."

    async def send_commands(_):
        chat = deployment.create_chat_with_short_timeout()
        number = await chat.start("Go.")
        await asyncio.to_thread(request_started.wait, 60)
        await deployment.client.get_workflow_handle(chat.workflow_id).terminate()
        await asyncio.sleep(2.5)
        request_may_end.set()
        return await deployment.create_chat(deployment.store).result(number)

    sim.script(respond, "The request was sent twice.")
    assert deployment.run_scenario(send_commands).text == "Done."


@pytest.mark.parametrize("method", ["result", "run"])
def test_cancelled_waits_do_not_block_a_retraction(deployment, sim, stub_tools, method):
    async def send_commands(chat):
        number = await chat.start("Go.")
        await asyncio.to_thread(wait_until, lambda: sim.exchanges, "the request has failed")
        for _ in range(8):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(chat.result(number) if method == "result" else chat.run("More."), 0.2)
        await chat.retract("rm")

    deployment.arguments["tools"] = [stub_tools.rm]
    sim.script(Fault(429, retry_after=3600))
    deployment.run_scenario(send_commands)
    wait_until(lambda: not deployment.execute_sql("SELECT 1 FROM harness_holds"), "the worker has closed the session")
    with deployment.resume_session() as session:
        assert session.offered == set()


def test_a_cancelled_wait_logs_no_error(deployment, caplog):
    async def send_commands(chat):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(chat.run("Go."), 0.5)

    deployment.run_scenario(send_commands, start_worker=False)
    gc.collect()
    assert "never retrieved" not in caplog.text
