"""A tool's `switch()` lasts beyond its step."""

import pytest
from support import GPT, OPUS, SONNET, get_result_texts

from harness import current_session
from harness.simulator import Call, Fault
from harness.testing import assert_append_only


def list_requested_models(sim):
    return [exchange.prompt.model for exchange in sim.exchanges]


def switch_model(model: str):
    current_session().switch(model, max_tokens=2_000)


async def run_two_turns(chat):
    await chat.run("One.")
    await chat.run("Two.")


@pytest.mark.parametrize("model", [SONNET, GPT])
def test_a_switch_lasts_across_steps_and_runs(runner, sim, store, model):
    sim.script(Call("switch_model", {"model": model}), "First.", "Second.")
    targets = {GPT: {**sim.connection, "api_key": "the-other-key"}}
    runner.run_scenario(run_two_turns, tools=[switch_model], max_tokens=1_000, cache_ttl="1h", switch_targets=targets)
    assert list_requested_models(sim) == [OPUS, model, model]
    body = sim.exchanges[-1].prompt.body
    assert body.get("max_tokens", body.get("max_output_tokens")) == 2_000
    del sim.exchanges[0]
    assert_append_only(sim)


def test_a_new_model_from_the_agent_function_ends_the_switch(runner, sim):
    async def send_commands(chat):
        await chat.run("One.")
        for model in (GPT, OPUS):
            runner.arguments["model"] = model
            await chat.run("Again.")

    sim.script(Call("switch_model", {"model": SONNET}))
    runner.run_scenario(send_commands, tools=[switch_model])
    assert list_requested_models(sim) == [OPUS, SONNET, GPT, OPUS]


def test_a_fallback_after_a_switch_uses_the_agents_connection_for_one_step(runner, sim):
    sim.script(Call("switch_model", {"model": GPT}), Fault(503), Fault(503), "First.", "Second.")
    runner.run_scenario(run_two_turns, tools=[switch_model], fallback=[SONNET], switch_targets={GPT: sim.connection})
    assert list_requested_models(sim) == [OPUS, GPT, OPUS, SONNET, GPT]


def test_a_switch_with_a_credential_is_rejected(runner, sim, caplog):
    def switch_with_key():
        current_session().switch(GPT, api_key="the-other-key")

    sim.script(Call("switch_with_key"))
    runner.run_scenario(lambda chat: chat.run("Go."), tools=[switch_with_key])
    assert list_requested_models(sim) == [OPUS, OPUS]
    assert "ConfigError" in get_result_texts(sim)[0]
    assert "switch_targets" in caplog.text
