"""`DurableSession.cancel()` ends a run, wherever it waits."""

import asyncio
import threading

from servers import wait_until

from harness import aread_conversation, read_conversation
from harness.simulator import Call, Fault, Reply


def wait_for_two_commands(store):
    wait_until(lambda: len(store.get_inbox("chat").get_pending_commands()) == 2, "the cancel command")


def test_a_request_in_flight_is_cancelled(runner, sim):
    has_started, may_finish = threading.Event(), threading.Event()

    def respond_when_released(prompt):
        has_started.set()
        may_finish.wait(60)
        return "Late."

    async def send_commands(chat):
        number = await chat.start("Go.")
        await asyncio.to_thread(has_started.wait, 60)
        await chat.cancel()
        may_finish.set()
        return await chat.result(number), await chat.run("Again.")

    sim.script(respond_when_released, "Done.")
    cancelled, completed = runner.run_scenario(send_commands)
    assert cancelled.stop == "cancelled"
    assert completed.text == "Done."


def test_no_call_starts_after_the_command_is_stored(runner, sim, stub_tools, store):
    def wait_for_cancel_command():
        has_started.set()
        wait_for_two_commands(store)

    async def send_commands(chat):
        number = await chat.start("Go.")
        await asyncio.to_thread(has_started.wait, 60)
        await chat.cancel()
        return await chat.result(number)

    has_started = threading.Event()
    sim.script(Reply(calls=[Call("first"), Call("second")]))
    tools = [stub_tools.create_tool("first", wait_for_cancel_command), stub_tools.second]
    assert runner.run_scenario(send_commands, tools=tools).stop == "cancelled"
    assert stub_tools.executed == ["first"]
    assert [message.status for message in read_conversation(store["chat"]).messages[2:]] == ["ok", "not_started"]


def test_a_retry_delay_is_cancelled(runner, sim, store):
    async def send_commands(chat):
        number = await chat.start("Go.")
        await asyncio.to_thread(wait_until, lambda: sim.exchanges, "the first request")
        await chat.say("Hurry.")  # It returns after the failed step has ended.
        assert (await aread_conversation(store["chat"])).is_running
        await chat.cancel()
        assert not (await aread_conversation(store["chat"])).is_running
        return await chat.result(number)

    sim.script(Fault(429, retry_after=600))
    assert runner.run_scenario(send_commands).stop == "cancelled"
    assert len(sim.exchanges) == 1


def test_only_the_run_of_earlier_commands_is_cancelled(runner, sim, store):
    worker_may_start = threading.Event()

    def get_agent(name):
        worker_may_start.wait(60)
        return runner.arguments

    async def send_commands(chat):
        first = await chat.start("One.")
        cancellation = asyncio.create_task(chat.cancel())
        await asyncio.to_thread(wait_for_two_commands, store)
        second = await chat.start("Two.")
        worker_may_start.set()
        await cancellation
        return await chat.result(first), await chat.result(second)

    runner.get_agent = get_agent
    first, second = runner.run_scenario(send_commands)
    assert first.stop == "cancelled"
    assert second.stop == "end"
    assert len(sim.exchanges) == 1


def test_without_a_run_nothing_is_cancelled(runner, sim, stub_tools):
    async def send_commands(chat):
        paused = await chat.run("Go.")
        await chat.cancel()
        await chat.approve(paused.pending[0])
        return await chat.run()

    sim.script(Call("pay"), "Done.")
    assert runner.run_scenario(send_commands, tools=[stub_tools.create_tool("pay", approval=True)]).text == "Done."
