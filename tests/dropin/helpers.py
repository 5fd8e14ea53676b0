"""Helpers that the drop-in's tests share."""

import copy
import gzip
import json
from itertools import pairwise

import pytest
from agents import AGENTS

from harness.simulator import Call, Reply, first_difference

for_each_api = pytest.mark.parametrize("kind", AGENTS)
BREAKPOINT = {"type": "ephemeral"}
LONG_TEXT = "Some words. " * 400
TOOL_LISTS = [["read"], ["read"], ["read", "edit"], ["read", "review"], ["read"]]


def run_tool_loop(sim, agent, *tool_lists, stream=False):
    """Send one request for each of `tool_lists`, and return the prompts that the simulator accepted."""
    start_index = len(sim.exchanges)
    for tools in tool_lists:
        sim.script(Reply(calls=[Call("read")], thinking_tokens=20))
        agent.run_step(tools, None if agent.history else "Begin.", stream=stream)
    return [exchange.prompt for exchange in sim.exchanges[start_index:] if not exchange.refused]


def run_tool_lists(sim, agent, *, stream=False):
    sim.respond = lambda prompt: Call("read")
    for number, tools in enumerate(TOOL_LISTS):
        agent.run_step(tools, None if number else "Begin.", stream=stream)


def run_turn(sim, agent, tools=("read",), call_count=1):
    sim.script(*[Call("read")] * call_count, "Fine.")
    agent.run_step(tools, LONG_TEXT)
    for _ in range(call_count):
        agent.run_step(tools)


def transform_history(agent, transform):
    """Makes the agent send `transform(a copy of its history)`."""
    send_request = agent.send_request
    agent.send_request = lambda history, *arguments: send_request(transform(copy.deepcopy(history)), *arguments)


def add_breakpoint(message):
    if isinstance(message["content"], str):
        message["content"] = [{"type": "text", "text": message["content"]}]
    message["content"][-1]["cache_control"] = BREAKPOINT


def compute_prompt_cost(exchanges):
    """The prompts' cost in plain input tokens."""
    return sum(
        exchange.usage.input + 0.1 * exchange.usage.cache_read + 1.25 * exchange.usage.cache_write
        for exchange in exchanges
    )


def count_reasoning(exchange):
    return sum(block.kind == "reasoning" for block in exchange.prompt.blocks)


def find_rewrites(prompts):
    """Return the first difference of each prompt that does not extend the previous one."""
    return [difference for earlier, later in pairwise(prompts) if (difference := first_difference(earlier, later))]


def read_records(path):
    data = path.read_bytes()
    return [json.loads(line) for line in (gzip.decompress(data) if path.suffix == ".gz" else data).splitlines()]
