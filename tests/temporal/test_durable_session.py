"""Conversations on a real Temporal server, with the worker in this process."""

import asyncio
import re
import threading
from datetime import timedelta
from decimal import Decimal

import pytest
from servers import wait_until
from support import LONG_SYSTEM_PROMPT, PNG, ROOT, every_adapter, get_last_prompt, get_result_texts

from harness import (
    ConfigError,
    Context,
    HarnessError,
    JournalError,
    RateLimitError,
    StateError,
    StepLimitError,
    UnknownToolError,
    current_session,
    tool,
)
from harness.simulator import Call, Fault, Reply
from harness.testing import assert_append_only

pytest.importorskip("temporalio")
from temporalio.client import Client
from temporalio.worker import Replayer

from harness.temporal import ConversationWorkflow, DurableSession, make_worker


@every_adapter
def test_a_run_pauses_for_approval_and_nothing_private_enters_the_history(runner, sim, model):
    @tool(approval=True)
    def pay(to: str, context: Context) -> str:
        """Pay somebody."""
        return f"{context.value} paid {to}"

    async def send_commands(chat):
        paused = await chat.run(["A secret prompt.", PNG])
        await chat.approve(paused.pending[0], {"to": "a secret friend"})
        return paused, await chat.run(), await runner.fetch_histories()

    sim.script(Call("pay", {"to": "a secret payee"}), "A secret answer.")
    paused, completed, histories = runner.run_scenario(
        send_commands, model=model, tools=[pay], system=LONG_SYSTEM_PROMPT, context="A secret user"
    )
    assert paused.stop == "approval"
    assert paused.pending[0].arguments == {"to": "a secret payee"}
    assert completed.stop == "end"
    assert completed.text == "A secret answer."
    assert completed.steps == 1
    assert get_result_texts(sim)[0].endswith("A secret user paid a secret friend")
    assert paused.usage + completed.usage == runner.load_session().usage
    assert_append_only(sim)
    history_bytes = b"".join(event.SerializeToString() for history in histories for event in history.events)
    assert b'"conversation":"chat"' in history_bytes
    assert b"secret" not in history_bytes


def test_a_long_run_continues_as_new_with_an_activity_for_each_step(runner, sim, stub_tools):
    async def send_commands(chat):
        result, histories = await chat.run("Go."), await runner.fetch_histories()
        for history in histories:
            await Replayer(workflows=[ConversationWorkflow]).replay_workflow(history)
        return result, histories

    sim.script(*[Call("a")] * 8, "Done.")
    result, histories = runner.run_scenario(send_commands, tools=[stub_tools.a])
    assert result.text == "Done."
    assert result.steps == 9
    assert stub_tools.executed == ["a"] * 8
    assert result.cost == runner.load_session().cost > Decimal(0)
    assert len(histories) > 1
    scheduled = [
        event
        for history in histories
        for event in history.events
        if event.HasField("activity_task_scheduled_event_attributes")
    ]
    steps = [event.user_metadata.summary.data.decode().strip('"') for event in scheduled]
    assert [step for step in steps if step != "inbox"] == [*["request", "calls"] * 8, "request"]
    assert_append_only(sim)


@pytest.mark.parametrize("in_a_sub_agent", [False, True])
def test_a_retraction_blocks_a_call_that_has_not_started(runner, sim, stub_tools, store, in_a_sub_agent):
    call_started = threading.Event()

    def wait_for_retraction():
        call_started.set()
        wait_until(lambda: len(store.get_inbox("chat").get_pending_commands()) == 2, "the retraction is enqueued")

    async def delegate():
        return (await current_session().child().run("Work.")).text

    async def send_commands(chat):
        number = await chat.start("Go.")
        await asyncio.to_thread(call_started.wait, 60)
        await chat.retract(stub_tools.rm)
        await chat.result(number)
        assert "rm" not in get_last_prompt(sim).callable
        await chat.offer("rm")
        sim.script(Call("rm"))
        assert stub_tools.executed == ["slow"]
        await chat.run("Now you may.")

    if in_a_sub_agent:
        sim.script(Call("delegate"))
    sim.script(Reply(calls=[Call("slow"), Call("rm")]))
    runner.run_scenario(
        send_commands,
        tools=[
            stub_tools.create_tool("slow", wait_for_retraction),
            stub_tools.rm,
            tool(delegate, description="Delegate."),
        ],
    )
    assert stub_tools.executed == ["slow", "rm"]


def test_a_long_retry_delay_is_a_timer_that_releases_the_lease_and_accepts_commands(runner, sim, stub_tools):
    async def send_commands(chat):
        await chat.start("Go.")
        while not await runner.get_longest_timer_seconds():
            await asyncio.sleep(0.05)
        await chat.retract("a")
        return await runner.get_longest_timer_seconds()

    sim.script(Fault(429, retry_after=3600))
    assert 3500 < runner.run_scenario(send_commands, tools=[stub_tools.a]) <= 3600
    assert len(sim.exchanges) == 1
    assert runner.load_session().offered == set()


def test_retries_are_bounded_and_the_run_can_be_resumed(runner, sim):
    async def send_commands(chat):
        with pytest.raises(RateLimitError) as raised:
            await chat.run("Go.")
        assert raised.value.status == 429
        assert len(sim.exchanges) == 3
        return await chat.run()

    sim.script(Fault(500, retry_after=0.1), Fault(429, retry_after=0.1), Fault(429), Fault(kind="malformed"), "Done.")
    assert runner.run_scenario(send_commands, max_retries=2).text == "Done."


def test_errors_reach_the_client_and_the_conversation_stays_usable(runner, sim, stub_tools, caplog):
    async def send_commands(chat):
        with pytest.raises(StateError, match="no stopped run"):
            await chat.run()
        with pytest.raises(UnknownToolError):
            await chat.offer("unknown")
        with pytest.raises(StateError, match="does not wait"):
            await chat.deny("call_7")
        with pytest.raises(StepLimitError):
            await chat.run("Go.")
        runner.arguments["wrong"] = True
        with pytest.raises(ConfigError, match="no argument 'wrong'"):
            await chat.run("Lost.")
        del runner.arguments["wrong"]
        runner.arguments["tools"] = (int("a secret") for _ in "x")
        with pytest.raises(HarnessError, match=r"^The worker raised ValueError\. Its log"):
            await chat.run("Lost.")
        runner.arguments["tools"] = [stub_tools.a]
        await chat.instruct("Be brief.")
        await chat.say("And this.")
        return await chat.run()

    sim.script(Call("a"), Call("a"), "Done.")
    assert runner.run_scenario(send_commands, tools=[stub_tools.a], max_steps=2).text == "Done."
    assert [message.text for message in runner.load_session().messages if message.role == "user"] == [
        "Go.",
        "And this.",
    ]
    assert "Be brief." in get_last_prompt(sim).text
    assert "a secret" in caplog.text


def test_a_store_failure_between_two_writes_repeats_no_command_or_request(runner, sim, stub_tools, store):
    """A trigger rejects the write of each response, after the command's events have been stored."""
    execute_sql = store._database.execute_statement
    create_trigger = (
        "CREATE TRIGGER reject BEFORE UPDATE OF answer ON harness_inbox BEGIN SELECT RAISE(ABORT, 'no'); END"
    )

    async def await_with_store_failure(chat, operation):
        execute_sql(create_trigger)
        task = asyncio.create_task(operation)
        handle = runner.client.get_workflow_handle(chat.workflow_id)
        while not any(
            activity.attempt > 1 for activity in (await handle.describe()).raw_description.pending_activities
        ):
            await asyncio.sleep(0.05)
        execute_sql("DROP TRIGGER reject")
        return await task

    async def send_commands(chat):
        await chat.offer("a")
        await await_with_store_failure(chat, chat.say("One."))
        return await await_with_store_failure(chat, chat.run("Two."))

    result = runner.run_scenario(send_commands, tools=[stub_tools.a])
    assert result.steps == 1
    assert result.cost == runner.load_session().cost
    assert len(sim.exchanges) == 1
    assert [message.text for message in runner.load_session().messages] == ["One.", "Two.", result.text]


@pytest.mark.parametrize("reuses_name", [False, True])
def test_a_conversation_deleted_during_a_retry_delay_is_not_recreated(runner, sim, store, stub_tools, reuses_name):
    async def send_commands(chat):
        number = await chat.start("Go.")
        while await runner.get_longest_timer_seconds() < 3000:
            await asyncio.sleep(0.05)
        del store["chat"]
        with pytest.raises(JournalError):
            await chat.result(number)
        if reuses_name:
            assert (await chat.run("Afresh.")).steps == 1
        await runner.client.get_workflow_handle(chat.workflow_id).execute_update("answered", number)

    sim.script(Call("a"), Fault(429, retry_after=3600))
    runner.run_scenario(send_commands, tools=[stub_tools.a])
    assert ("chat" in store) == reuses_name


@pytest.mark.parametrize("options", [{}, {"graceful_shutdown_timeout": timedelta(0)}])
def test_a_run_continues_on_the_next_worker_after_a_shutdown(runner, sim, stub_tools, store, options):
    call_may_end = threading.Event()
    runner.arguments["tools"] = [stub_tools.create_tool("slow", lambda: call_may_end.wait(60))]

    async def main():
        client = await Client.connect(runner.address)
        chat = DurableSession(client, store, "chat", task_queue=runner.task_queue)
        async with make_worker(
            client, store, runner.get_agent, task_queue=runner.task_queue, max_cached_workflows=0, **options
        ):
            number = await chat.start("Go.")
            await asyncio.to_thread(wait_until, lambda: stub_tools.executed, "the call has started")
            threading.Timer(1.5, call_may_end.set).start()
        async with make_worker(client, store, runner.get_agent, task_queue=runner.task_queue), asyncio.timeout(60):
            return await chat.result(number)

    sim.script(Call("slow"), "Done.")
    assert asyncio.run(main()).text == "Done."
    assert stub_tools.executed == ["slow"]
    assert runner.load_session().messages[2].status == "ok"


def test_the_manuals_worker_and_client_work_together(temporal, sim, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", sim.url)
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/guides/temporal.md").read_text().replace("localhost:7233", temporal)
    worker, client = {}, {}
    for names, block in zip((worker, client), re.findall(r"^```py\n(.*?)^asyncio.run", page, re.M | re.S), strict=True):
        exec(block, names)

    async def main():
        worker_task = asyncio.create_task(worker["main"]())
        await asyncio.wait_for(client["main"](), 60)
        worker_task.cancel()
        await asyncio.wait([worker_task])

    sim.script(Call("refund", {"order": 7}), "It is refunded.")
    asyncio.run(main())
    assert capsys.readouterr().out == "It is refunded.\n"
    assert get_result_texts(sim) == ["Refunded."]


def test_a_wait_with_no_worker_can_time_out(temporal, store):
    async def main():
        chat = DurableSession(await Client.connect(temporal), store, "chat", task_queue="nobody")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(chat.run("Go."), 1)

    asyncio.run(main())


def test_a_system_function_keeps_the_cache_across_steps(runner, sim):
    def format_system_prompt(user):
        return f"This is request {len(sim.exchanges)} for {user}.\n\n{LONG_SYSTEM_PROMPT}"

    async def scenario(chat):
        for _ in range(3):
            await chat.run("Go.")

    runner.run_scenario(scenario, system=format_system_prompt, context="Ada")
    assert re.findall(r"request \d for Ada", get_last_prompt(sim).text) == ["request 2 for Ada"]
    assert sim.exchanges[-1].usage.cache_read > 0.9 * get_last_prompt(sim).tokens
