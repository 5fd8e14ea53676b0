"""Where the drop-in adds cache breakpoints and moves `instructions`, and where it does not."""

import pytest
from agents import SYSTEM
from dropin.helpers import (
    BREAKPOINT,
    LONG_TEXT,
    add_breakpoint,
    compute_prompt_cost,
    find_rewrites,
    for_each_api,
    run_tool_loop,
    run_turn,
    transform_history,
)
from support import get_last_body_text, get_last_prompt

from harness.simulator import Call, Reply


@for_each_api
def test_a_one_off_request_costs_no_more(sim, create_agent, kind):
    run_tool_loop(sim, create_agent(kind, http_client=None), ["read"])
    unmodified_cost = compute_prompt_cost(sim.exchanges)
    sim.reset()
    run_tool_loop(sim, create_agent(kind), ["read"])
    assert (
        compute_prompt_cost(sim.exchanges) <= unmodified_cost + 5
    )  # The tolerance is the token overhead of one message.


def test_one_off_requests_cache_only_their_static_prefix(sim, create_agent):
    for number in range(3):
        create_agent("opus").run_step(["read", "edit"][:: (-1) ** number], f"Document {number}. " * 500)
    first, second, third = (exchange.usage for exchange in sim.exchanges)
    assert first.cache_write == 0
    assert third.cache_write == 0
    assert third.cache_read == second.cache_write > 0


def test_a_prompt_that_never_repeats_gets_no_breakpoints(sim, create_agent):
    agent = create_agent("opus")
    for number in range(3):
        agent.system = f"The time is {number}. {SYSTEM}"
        run_tool_loop(sim, agent, ["read"])
    assert [exchange.usage.cache_write for exchange in sim.exchanges] == [0, 0, 0]


def test_a_chat_with_pauses_over_the_ttl_gets_no_breakpoints(sim, create_agent):
    agent = create_agent("opus")
    for number in range(4):
        agent.run_step([], f"Question {number}")
        sim.clock.advance(2 * 3600)
    assert [exchange.usage.cache_write for exchange in sim.exchanges] == [0] * 4


@pytest.mark.parametrize(("turns_per_list", "max_cost_ratio"), [(1, 1.0), (2, 0.9), (4, 0.65)])
def test_a_chat_without_call_ids_costs_no_more_when_its_tools_change(sim, create_agent, turns_per_list, max_cost_ratio):
    agent = create_agent("opus")
    for turn in range(12):
        sim.script(Reply("Fine.", thinking_tokens=0))
        agent.run_step([f"tool_{turn // turns_per_list}"], "Some words. " * 300)
    assert compute_prompt_cost(sim.exchanges) <= max_cost_ratio * sum(
        exchange.prompt.tokens for exchange in sim.exchanges
    )
    assert "tool_0" not in get_last_body_text(sim)


def test_no_breakpoint_is_added_to_four_client_breakpoints(sim, create_agent):
    marked = {"type": "text", "text": SYSTEM, "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    run_tool_loop(sim, create_agent("opus", system=[marked] * 4), ["read"], ["read"], ["read", "edit"])
    assert get_last_body_text(sim).count("cache_control") == 4


def test_constant_instructions_move_into_the_cached_prefix(sim, create_agent):
    run_tool_loop(sim, create_agent("gpt", store=False), *[["read"]] * 3)
    assert sim.exchanges[-1].usage.cache_read > 0.98 * get_last_prompt(sim).tokens
    assert get_last_prompt(sim).text.count(SYSTEM) == 1


def test_varying_instructions_are_not_moved(sim, create_agent):
    agent = create_agent("gpt", store=False)
    prompts = []
    for number in range(4):
        agent.system = f"The time is {number}. {SYSTEM}"
        prompts += run_tool_loop(sim, agent, ["read"])
    assert find_rewrites(prompts[1:]) == []
    assert get_last_prompt(sim).body["instructions"] == agent.system


def run_with_marked_additions(sim, agent, build_block):
    """The client appends its own additions, and has one breakpoint, on the last block of its history."""

    def mark_last_block(history):
        last_message = history[-1]
        if last_message["role"] == "system":
            last_message["content"] = [build_block(last_message["content"][0]["tool"]["definition"], BREAKPOINT)]
        else:
            add_breakpoint(last_message)
        return history

    transform_history(agent, mark_last_block)
    agent.options["extra_headers"] = {"anthropic-beta": "inline-tools-2026-09-15"}
    for index in range(9):
        if index % 3 == 2:
            definition = {"name": f"tool_{index}", "input_schema": {"type": "object"}}
            addition = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": definition}}
            agent.history.append({"role": "system", "content": [addition]})
        sim.script(Call("read"))
        agent.run_step(["read"], None if agent.history else LONG_TEXT)


def mark_addition(definition, marker):
    tool = {"type": "tool_definition", "definition": definition}
    return {"type": "tool_addition", "tool": tool, "cache_control": marker}


def mark_definition(definition, marker):
    tool = {"type": "tool_definition", "definition": {**definition, "cache_control": marker}}
    return {"type": "tool_addition", "tool": tool}


@pytest.mark.parametrize("build_block", [mark_addition, mark_definition])
def test_a_breakpoint_on_a_client_tool_addition_is_kept(sim, measure_ratio, build_block):
    assert measure_ratio(lambda make_agent: run_with_marked_additions(sim, make_agent("opus"), build_block)) <= 1.02


def test_the_history_is_cached_when_only_the_first_message_has_a_breakpoint(sim, measure_ratio):
    def mark_first_message(history):
        add_breakpoint(history[0])
        return history

    def scenario(make_agent):
        agent = make_agent("opus")
        transform_history(agent, mark_first_message)
        for _ in range(6):
            run_turn(sim, agent)

    assert measure_ratio(scenario) < 0.6
