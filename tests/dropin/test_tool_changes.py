"""The drop-in appends tool changes, so that the prompt prefix stays cached."""

import pytest
from agents import build_tool_spec
from dropin.helpers import (
    BREAKPOINT,
    find_rewrites,
    for_each_api,
    run_tool_loop,
)
from support import get_last_body_text, get_last_prompt

from harness.simulator import Call


@pytest.mark.parametrize("kind", ["opus", "sonnet", "fable", "gpt", "gemini"])
def test_adding_and_removing_tools_preserves_the_prefix(sim, create_agent, kind):
    tool_lists = [["read"], ["read"], ["read", "edit"], ["read", "review"], ["read"], ["read", "edit"]]
    prompts = run_tool_loop(sim, create_agent(kind, store=False) if kind == "gpt" else create_agent(kind), *tool_lists)
    assert find_rewrites(prompts[2 if kind == "gemini" else 1 :]) == []
    assert all(set(tools) <= prompt.callable for tools, prompt in zip(tool_lists, prompts, strict=True))
    assert sim.exchanges[-1].usage.cache_read > 0.6 * get_last_prompt(sim).tokens
    assert [exchange.dropped_reasoning for exchange in sim.exchanges] == [0] * len(tool_lists)
    assert get_last_prompt(sim).definitions["review"]["parameters"] == build_tool_spec("review")["parameters"]


@for_each_api
def test_removing_and_reordering_tools_preserves_the_prefix(sim, create_agent, kind):
    first = ["read", "edit", "list"]
    prompts = run_tool_loop(
        sim, create_agent(kind), first, first[::-1], ["edit", "read", "list"], ["list", "read"], first
    )
    assert find_rewrites(prompts[1:]) == []
    assert "edit" not in prompts[3].callable or "`edit`" in prompts[3].text
    assert prompts[4].callable >= set(first)


@pytest.mark.parametrize("kind", ["opus", "gpt", "chat"])
def test_a_stream_preserves_the_prefix_with_vendor_enforced_removal(sim, create_agent, kind):
    prompts = run_tool_loop(sim, create_agent(kind), *[["read", "edit"]] * 2, ["read"], ["read", "edit"], stream=True)
    assert find_rewrites(prompts[1:]) == []


@for_each_api
def test_a_call_to_a_soft_removed_tool_is_not_returned_to_the_client(sim, create_agent, kind):
    agent = create_agent(kind)
    run_tool_loop(sim, agent, ["read", "edit"], ["read", "edit"])
    sim.respond = lambda prompt: Call("edit" if "edit" in prompt.visible else "read")
    assert agent.run_step(["read"]) == ["read"]
    assert agent.run_step(["read"]) == ["read"]
    assert len(sim.exchanges) == 5


def test_an_appended_tool_keeps_every_field_of_the_client_entry(sim, create_agent):
    entry = {"name": "edit", "input_schema": {"type": "object"}, "input_examples": [{}]}
    agent = create_agent("opus")
    run_tool_loop(sim, agent, ["read"], ["read"])
    agent.options["tools"] = [entry]
    run_tool_loop(sim, agent, ["read"])
    assert get_last_prompt(sim).body["messages"][-1]["content"][0]["tool"]["definition"] == entry


def test_hosted_tools_keep_their_index(sim, create_agent):
    agent = create_agent("opus", tools=[{"type": "web_search_20250305", "name": "web_search"}])
    prompts = run_tool_loop(sim, agent, ["read"], ["read"], ["read", "edit"])
    assert find_rewrites(prompts[1:]) == []
    assert get_last_prompt(sim).callable == {"web_search", "read", "edit"}


@pytest.mark.parametrize(
    ("choice", "expected_callable"), [("required", {"read", "list"}), ({"type": "function", "name": "list"}, {"list"})]
)
def test_the_client_tool_choice_is_preserved(sim, create_agent, choice, expected_callable):
    agent = create_agent("gpt")
    run_tool_loop(sim, agent, ["read", "edit"], ["read", "edit"])
    agent.options["tool_choice"] = choice
    run_tool_loop(sim, agent, ["read", "list"])
    sent = get_last_prompt(sim).body["tool_choice"]
    assert get_last_prompt(sim).callable == expected_callable
    assert sent == choice or sent["mode"] == choice


def test_deleting_a_client_tool_addition_preserves_the_prefix(sim, create_agent):
    """pydantic-ai adds a deferred tool with a native item, and deletes the item and the tool to remove it."""
    agent = create_agent("fable", cache_control=BREAKPOINT)
    prompts = run_tool_loop(sim, agent, ["read"])
    addition = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "edit"}}
    agent.history.append(item := {"role": "system", "content": [addition]})
    agent.options["tools"] = [{"name": "edit", "input_schema": {"type": "object"}, "defer_loading": True}]
    prompts += run_tool_loop(sim, agent, ["read"])
    agent.history.remove(item)
    del agent.options["tools"]
    prompts += run_tool_loop(sim, agent, ["read"])
    assert find_rewrites(prompts) == []
    assert [prompt.callable for prompt in prompts] == [{"read"}, {"read", "edit"}, {"read"}]


def test_an_unknown_host_gets_only_portable_optimizations(sim, create_agent, create_dropin_client):
    run_tool_loop(
        sim, create_agent("opus", http_client=create_dropin_client(platform=None)), ["read"], ["read"], ["read", "edit"]
    )
    assert [tool["name"] for tool in get_last_prompt(sim).body["tools"]] == ["read", "edit"]
    assert "cache_control" in get_last_body_text(sim)
