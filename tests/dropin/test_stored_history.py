"""Requests that continue by id from a history that the vendor stores."""

import json

import openai
import pytest
from agents import KEY, SYSTEM, build_tool_spec
from dropin.helpers import (
    run_tool_loop,
    transform_history,
)

from harness.simulator import Reply


def build_function(name):
    return {"type": "function", "strict": False, **build_tool_spec(name)}


def test_replaced_instructions_do_not_stay_in_a_stored_history(sim, client):
    responses = openai.OpenAI(base_url=f"{sim.url}/v1", api_key=KEY, http_client=client).responses
    first = responses.create(model="gpt-6.2-sol", instructions=f"PLAN MODE. {SYSTEM}", input="Hello")
    responses.create(model="gpt-6.2-sol", instructions="BUILD MODE.", input="Go on.", previous_response_id=first.id)
    assert "PLAN MODE" not in sim.exchanges[-1].prompt.text


def continue_after_addition(sim, agent, tool_names):
    """Resends a history with the new tool `edit`, and continues from that response by id with `tool_names`."""
    run_tool_loop(sim, agent, ["read"], ["read"])
    responses, tools = agent.sdk.responses, [build_function("read"), build_function("edit")]
    sim.script("Fine.")
    stored = responses.create(model=agent.model, instructions=agent.system, input=agent.history, tools=tools)
    tools = [build_function(name) for name in tool_names]
    responses.create(model=agent.model, input="Go on.", tools=tools, previous_response_id=stored.id)
    return sim.exchanges[-1].prompt


@pytest.mark.parametrize("tool_names", [[], ["read"], ["read", "edit"]])
def test_a_stored_addition_is_callable_only_while_it_is_listed(sim, create_agent, tool_names):
    assert continue_after_addition(sim, create_agent("gpt"), tool_names).callable == set(tool_names)


def test_no_addition_is_stored_after_a_continuation_by_id(sim, create_agent):
    assert "edit" in continue_after_addition(sim, create_agent("gpt"), ["read"]).visible
    assert "edit" not in continue_after_addition(sim, create_agent("gpt"), ["read"]).visible


def test_a_rejected_allow_list_falls_back_to_the_unmodified_request(sim, create_agent):
    create_agent.expects_rejections, sim.off = True, ["allowed_tools"]
    assert "tool_choice" not in continue_after_addition(sim, create_agent("gpt"), ["read"]).body


def run_chain(sim, client, tool_lists):
    responses = openai.OpenAI(base_url=f"{sim.url}/v1", api_key=KEY, http_client=client).responses
    options = {"model": "gpt-6.2-sol", "instructions": "Be brief.", "input": SYSTEM}
    for names in tool_lists:
        response = responses.create(tools=[build_function(name) for name in names], **options)
        options |= {"input": "Go on.", "previous_response_id": response.id}


@pytest.mark.parametrize("tool_names", [["read"], ["edit", "read"]])
def test_a_chain_keeps_its_cache_through_a_removal_or_a_new_order(sim, client, tool_names):
    run_chain(sim, client, [["read", "edit"], ["read", "edit"], tool_names])
    assert sim.exchanges[-1].prompt.callable == set(tool_names)
    assert sim.exchanges[-1].usage.cache_read > 0.99 * sim.exchanges[-2].prompt.tokens


def test_a_chain_stores_only_the_input_of_the_client(sim, client):
    tool_lists = [["read", "edit"], ["read"], ["read", "list"], ["edit"], ["read", "edit"], []]
    run_chain(sim, client, tool_lists)
    assert [block.text for block in sim.exchanges[-1].prompt.blocks if block.kind in ("system", "change")] == [
        "Be brief."
    ]
    assert [exchange.prompt.callable for exchange in sim.exchanges] == [set(names) for names in tool_lists]


def test_a_history_of_item_references_keeps_its_cache(sim, create_agent):
    def use_references(history):
        return [{"type": "item_reference", "id": item["id"]} if "id" in item else item for item in history]

    agent = create_agent("gpt")
    transform_history(agent, use_references)
    sim.respond = lambda prompt: Reply("Fine.", thinking_tokens=20)
    for tools in (["read", "edit"], ["read", "edit"], ["read", "list"]):
        agent.run_step(tools, SYSTEM)
    assert sim.exchanges[-1].usage.cache_read > sim.exchanges[-2].usage.cache_read > 0


@pytest.mark.parametrize(
    "item",
    [
        {"type": "configuration_update", "reasoning": {"effort": "low"}},
        {"type": "additional_tools", "role": "developer", "tools": [{"type": "web_search"}]},
    ],
)
def test_a_configuration_item_of_the_client_stays_in_place(sim, create_agent, client, item):
    agent = create_agent("gpt", store=False)
    agent.run_step(["read"], "Hello")
    agent.history.append(item)
    agent.run_step(["read"], "Go on.")
    assert sim.exchanges[-1].prompt.body["input"][-2] == item
    assert client.mender.tally.optimizations["instructions"] == 2


def test_no_addition_is_stored_where_an_allow_list_cannot_exclude_it(sim, create_agent):
    agent = create_agent("gemini")
    create = agent.sdk.interactions.create
    run_tool_loop(sim, agent, ["read"], ["read"], ["read", "list"])
    tools = [{"type": "function", **build_tool_spec(name)} for name in ("read", "list", "edit")]
    create(model=agent.model, system_instruction=agent.system, input=agent.history, tools=tools)
    assert "edit" not in json.dumps(sim.exchanges[-1].prompt.body["input"])
