"""The drop-in identifies a conversation by its history, and isolates it from the others."""

import itertools
import json

import pytest
from agents import SYSTEM
from dropin.helpers import (
    BREAKPOINT,
    LONG_TEXT,
    find_rewrites,
    for_each_api,
    run_tool_loop,
    run_turn,
    transform_history,
)
from support import get_last_body_text

from harness.simulator import Call, Reply


@for_each_api
@pytest.mark.parametrize("reply", ["Hello.", Call("read"), Call("read", id="call_0")])
def test_users_with_the_same_first_message_do_not_see_each_others_tools(sim, create_agent, kind, reply):
    guest, admin = create_agent(kind), create_agent(kind)
    sim.script(reply, reply)
    guest.run_step(["read"], "Hello")
    admin.run_step(["read", "delete_all"], "Hello")
    guest.run_step(["read"], "Go on.")
    assert "delete_all" not in get_last_body_text(sim)


def test_an_unrecorded_first_request_inherits_no_tools(sim, create_agent, client):
    guest = create_agent("opus", http_client=None)
    guest.run_step(["read"], "Hello")
    create_agent("opus").run_step(["read", "delete_all"], "Hello")
    guest.connect(sim.url, client)
    guest.run_step(["read"], "Go on.")
    assert "delete_all" not in get_last_body_text(sim)


def test_a_different_api_key_starts_a_new_conversation(sim, create_agent, client):
    agent = create_agent("opus")
    run_tool_loop(sim, agent, ["read", "delete_all"], ["read", "delete_all"])
    agent.connect(sim.url, client, key="the-key-of-another-user")
    run_tool_loop(sim, agent, ["read"])
    assert "delete_all" not in get_last_body_text(sim)


@pytest.mark.parametrize("kind", ["fable", "gpt"])
def test_branches_share_only_the_prefix_of_their_parent(sim, create_agent, kind):
    left = create_agent(kind, **({"store": False} if kind == "gpt" else {}))
    parent = run_tool_loop(sim, left, ["read"], ["read"])[-1]
    right = left.fork()
    first_prompts = run_tool_loop(sim, left, ["read", "left"]) + run_tool_loop(sim, right, ["read", "right"])
    second_prompts = run_tool_loop(sim, left, ["read", "left"]) + run_tool_loop(sim, right, ["read", "right"])
    for first, second, name in zip(first_prompts, second_prompts, ("left", "right"), strict=True):
        assert find_rewrites([parent, first, second]) == []
        assert second.visible == {"read", name}


@pytest.mark.parametrize("kind", ["opus", "gpt", "chat", "gemini", "generate"])
def test_call_ids_in_a_shared_example_do_not_verify_a_conversation(sim, create_agent, client, kind):
    guest = create_agent(kind, http_client=None)
    run_tool_loop(sim, guest, ["read"])
    admin = guest.fork()
    sim.respond = lambda prompt: Reply("Fine.", thinking_tokens=0)
    guest.run_step(["read"], "Hello")
    for user in (admin, guest):
        user.connect(sim.url, client)
    admin.run_step(["read", "delete_all"], "Hello")
    guest.run_step(["read"], "Go on.")
    assert "delete_all" not in json.dumps(sim.exchanges[-1].prompt.body)


@pytest.mark.parametrize("kind", ["opus", "gpt", "gemini", "generate"])
def test_a_signature_from_a_response_verifies_its_conversation(sim, create_agent, client, kind):
    sim.respond = lambda prompt: Reply("Fine.", thinking_tokens=20)
    agent = create_agent(kind)
    for tools in (["read", "edit"], ["read", "edit"], ["read"]):
        agent.run_step(tools, "Go on.")
    assert client.mender.tally.optimizations["tool changes"] == 1


def test_the_history_is_cached_when_calls_are_replayed_as_text(sim, measure_ratio):
    def convert_to_text(history):
        return [{"role": message["role"], "content": json.dumps(message["content"])} for message in history]

    def scenario(make_agent):
        agent = make_agent("opus")
        transform_history(agent, convert_to_text)
        run_turn(sim, agent, call_count=7)

    assert measure_ratio(scenario) < 0.5


def test_a_call_id_that_is_replayed_as_text_verifies_its_conversation(sim, create_agent):
    agent = create_agent("opus")
    transform_history(agent, lambda history: [{**item, "content": json.dumps(item["content"])} for item in history])
    prompts = run_tool_loop(sim, agent, ["read", "edit"], ["read", "edit"], ["read"])
    assert find_rewrites(prompts[1:]) == []


def test_the_cache_is_read_when_old_item_ids_change(sim, create_agent):
    numbers = itertools.count()

    def regenerate_ids(history):
        return [{**item, "id": f"fc_{next(numbers)}"} if "arguments" in item else item for item in history]

    agent = create_agent("gpt", store=False)
    transform_history(agent, regenerate_ids)
    for index in range(5):
        sim.script(Reply(calls=[Call("read")], thinking_tokens=0))
        agent.run_step(["read", f"tool_{index}"], LONG_TEXT)
    assert sim.exchanges[-1].usage.cache_read > 0.95 * sim.exchanges[-2].prompt.tokens


def test_a_nonce_in_the_billing_line_does_not_start_a_new_conversation(sim, create_agent):
    agent = create_agent("opus", cache_control=BREAKPOINT)
    for index, tools in enumerate([["read"], ["read"], ["read", "edit"]]):
        billing_line = f"x-anthropic-billing-header: cc_version=2; cch={index:05};"
        agent.system = [{"type": "text", "text": billing_line}, {"type": "text", "text": SYSTEM}]
        sim.script(Call("read"))
        agent.run_step(tools, "Go on.")
    body = sim.exchanges[-1].prompt.body
    assert body["messages"][-1]["content"][0]["type"] == "tool_addition"
    assert body["system"][0]["text"] == billing_line
