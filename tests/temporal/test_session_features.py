"""`DurableSession` has the features of `Session`: external tools, filters, phases, structured output and rewinding."""

import asyncio
import threading

import pytest
from pydantic import BaseModel, field_validator
from support import PNG, every_adapter, get_last_prompt, get_result_texts

from harness import (
    ClientDefinedTool,
    ConfigError,
    OutputError,
    StateError,
    Tool,
    UnknownToolError,
    aread_conversation,
    read_conversation,
)
from harness.simulator import Call, Fault, Reply
from harness.testing import assert_append_only


class Order(BaseModel):
    number: int

    @field_validator("number")
    @classmethod
    def check_number(cls, number):
        assert number != 13
        return number


def read_offered_names(store):
    return read_conversation(store["chat"]).offered


@every_adapter
def test_an_external_tool_pauses_the_run_until_its_result(runner, sim, stub_tools, model):
    async def send_commands(chat):
        paused = await chat.run("Go.")
        await chat.submit_result(paused.pending[0], {"city": "Oslo"})
        with pytest.raises(StateError, match="has one already"):
            await chat.submit_result(paused.pending[0], "Bergen")
        return paused, await chat.run()

    sim.script(Reply(calls=[Call("locate"), Call("log")]), "Done.")
    tools = [Tool("locate", external=True), stub_tools.log]
    paused, completed = runner.run_scenario(send_commands, model=model, tools=tools)
    assert paused.stop == "external"
    assert paused.pending[0].awaits_result
    assert completed.text == "Done."
    assert get_result_texts(sim) == ['{"city":"Oslo"}', "log done"]


def test_client_tools_need_no_definition_on_the_worker(runner, sim, store):
    async def send_commands(chat):
        await chat.set_client_tools([ClientDefinedTool("capture", "Take a screenshot.")])
        await chat.submit_result((await chat.run("Go.")).pending[0], ["The page.", PNG], error=True)
        await chat.run()
        await chat.run("Again.")
        return await chat.run("Never mind.")

    sim.script(Call("capture"), "Seen.", Call("capture"), "Done.")
    assert runner.run_scenario(send_commands).text == "Done."
    results = [message for message in read_conversation(store["chat"]).messages if message.role == "tool"]
    assert [message.status for message in results] == ["error", "interrupted"]
    assert results[0].content == ("The page.", PNG)


def test_the_workers_filter_applies_after_an_approval(runner, sim, stub_tools):
    async def send_commands(chat):
        await chat.approve((await chat.run("Go.")).pending[0])
        runner.arguments["context"] = set()
        await chat.run()
        del runner.arguments["tool_filter"]
        with pytest.raises(ConfigError, match="tool_filter"):
            await chat.run("Again.")

    sim.script(Call("pay"), "Done.")
    tools = [stub_tools.create_tool("pay", approval=True)]
    runner.run_scenario(send_commands, tools=tools, context={"pay"}, tool_filter=lambda tool, names: tool.name in names)
    assert stub_tools.executed == []


def test_a_phase_lasts_across_steps_and_nests(runner, sim, stub_tools, store):
    async def send_commands(chat):
        async with chat.phase("write", "test"):
            async with chat.phase("test"):
                assert read_offered_names(store) == {"test"}
            await chat.run("Go.")
        assert read_offered_names(store) == {"read"}
        with pytest.raises(UnknownToolError):
            async with chat.phase("missing"):
                pass

    sim.script(Call("write"), Call("read"), Call("test"), "Done.")
    runner.run_scenario(send_commands, tools=[stub_tools.read, stub_tools.write, stub_tools.test], offered=["read"])
    assert stub_tools.executed == ["write", "test"]


def test_an_exception_ends_the_phase(runner, stub_tools, store):
    async def send_commands(chat):
        with pytest.raises(TimeoutError):
            async with chat.phase("write"):
                raise TimeoutError
        await chat.run("Go.")

    runner.run_scenario(send_commands, tools=[stub_tools.read, stub_tools.write], offered=["read"])
    assert read_offered_names(store) == {"read"}


def test_another_client_can_end_an_open_phase(runner, stub_tools, store):
    async def send_commands(chat):
        async with chat.phase("write"):
            await chat.end_phases()
            assert read_offered_names(store) == {"read"}

    runner.run_scenario(send_commands, tools=[stub_tools.read, stub_tools.write], offered=["read"])


def test_structured_output_is_retried_and_parsed(runner, sim, stub_tools):
    async def send_commands(chat):
        return await chat.result(await chat.start("Go.", output=Order), output=Order)

    sim.script(Call("read"), '{"number": "seven"}', '```json\n{"number": 7}\n```')
    assert runner.run_scenario(send_commands, tools=[stub_tools.read]).output == Order(number=7)
    assert "does not fit the schema" in get_last_prompt(sim).last_user_text
    assert "fitting this schema" in sim.exchanges[0].prompt.text
    assert_append_only(sim)


@pytest.mark.parametrize("answers", [["No.", "No.", "No."], ['{"number": 13}']], ids=["schema", "validator"])
def test_an_invalid_answer_raises(runner, sim, answers):
    async def send_commands(chat):
        with pytest.raises(OutputError):
            await chat.run("Go.", output=Order)

    sim.script(*answers)
    runner.run_scenario(send_commands)
    assert len(sim.exchanges) == len(answers)


def test_a_rewind_removes_messages(runner, sim, store):
    async def send_commands(chat):
        await chat.run("One.")
        await chat.run("Two.")
        await chat.rewind(2)
        with pytest.raises(ConfigError, match="has 2 items"):
            await chat.rewind(5)
        await chat.run("Three.")

    runner.run_scenario(send_commands)
    assert [message.text for message in read_conversation(store["chat"]).messages[::2]] == ["One.", "Three."]


def test_a_rewind_during_a_run_raises(runner, sim):
    async def send_commands(chat):
        await chat.start("Go.")
        with pytest.raises(StateError, match="is running"):
            await chat.rewind(0)

    sim.script(Fault(429, retry_after=600))
    runner.run_scenario(send_commands)


def test_a_client_follows_a_run(runner, sim, stub_tools, store):
    has_started, may_finish = threading.Event(), threading.Event()

    def wait_for_reader():
        has_started.set()
        may_finish.wait(60)

    async def send_commands(chat):
        number = await chat.start("Go.")
        await asyncio.to_thread(has_started.wait, 60)
        during = await aread_conversation(store["chat"])
        may_finish.set()
        await chat.result(number)
        return during, await aread_conversation(store["chat"])

    sim.script(Call("wait"), "Done.")
    during, after = runner.run_scenario(send_commands, tools=[stub_tools.create_tool("wait", wait_for_reader)])
    assert during.is_running
    assert [message.role for message in during.messages] == ["user", "assistant"]
    assert not after.is_running
    assert after.messages[-1].text == "Done."
