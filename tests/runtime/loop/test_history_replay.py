"""Stored replies, calls and results are replayed in a form that the vendor accepts."""

import json

import httpx2
import openai
import pytest
from support import CHAT, FABLE, GEMINI, GPT, OPUS, every_adapter, get_last_body_text, get_last_prompt

from harness import Conversation, Session, StepLimitError
from harness.plugin import Connection
from harness.providers.plugin_registry import load_installed_plugins
from harness.testing import Call, Reply


@pytest.mark.parametrize("model", [FABLE, GPT])
@pytest.mark.parametrize("strategy", ["auto", "resend"])
def test_prefix_bound_reasoning_is_kept_or_its_loss_is_reported(create_session, sim, stub_tools, model, strategy):
    session = create_session(model, tools=[stub_tools.a], strategy=strategy)
    sim.script(Reply("One.", thinking="Hmm."))
    session.run("One.")
    session.offer(stub_tools.b)
    session.run("Two.")
    is_reasoning_kept = any(block.kind == "reasoning" for block in get_last_prompt(sim).blocks)
    assert is_reasoning_kept == (strategy == "auto")
    assert ("reasoning lost" in session.explain()) == (not is_reasoning_kept)


@pytest.mark.parametrize("model", [GPT, "gpt-5.6-sol"])
@pytest.mark.parametrize("strategy", ["resend", "scope"])
def test_reasoning_and_the_next_items_id_are_kept_or_dropped_together(create_session, sim, stub_tools, model, strategy):
    def fork_and_offer():
        session.fork().run("A side task.")
        session.offer(stub_tools.b)

    session = create_session(model, tools=[stub_tools.create_tool("a", fork_and_offer)], strategy=strategy)
    sim.script(Reply(calls=[Call("a")], thinking="Hmm."))
    session.run("Go.")
    items = get_last_prompt(sim).body["input"]
    assert any(item.get("type") == "reasoning" for item in items) == any(
        item.get("id", "").startswith("fc") for item in items
    )


def test_a_call_namespace_is_replayed(create_session, sim, stub_tools):
    session = create_session("gpt-5.4", tools=[stub_tools.a])
    session.run("One.")
    session.offer(stub_tools.b)
    sim.script(Call("b"))
    session.run("Two.")
    assert '"namespace": "b"' in get_last_body_text(sim)


@pytest.mark.parametrize(
    ("model", "path", "items"),
    [
        (OPUS, "messages", "content"),
        (GPT, "responses", "output"),
        (GEMINI, "interactions", "steps"),
        (CHAT, "chat/completions", "choices"),
    ],
)
def test_unknown_response_fields_are_replayed(sim, model, path, items):
    conversation = Conversation(model)
    conversation.user("One.")
    body = {
        key: value
        for key, value in conversation.request().items()
        if key not in ("api_version", "automatic_continuation")
    }
    response = httpx2.post(f"{sim.url}/{'v1beta' if model == GEMINI else 'v1'}/{path}", json=body).json()
    response[items][-1].get("message", response[items][-1])["brand_new"] = {"z": 1, "a": None}
    conversation.receive(response)
    conversation.user("Two.")
    assert '"brand_new": {"z": 1, "a": null}' in json.dumps(conversation.request())


@every_adapter
@pytest.mark.parametrize("name", ["functions.a", "x" * 300, "files.read"])
def test_an_invalid_call_name_is_never_replayed(create_session, sim, stub_tools, model, name):
    session = create_session(model, tools=[stub_tools.a, stub_tools.create_tool("files.read"), stub_tools.files_read])
    sim.script(Reply(calls=[Call(name)], thinking="Hmm."), "Fine.")
    assert session.run("Go.").text == "Fine."
    assert stub_tools.executed == [name] * (name == "files.read")


@pytest.mark.parametrize(
    ("call", "raw_usage", "expected_input_tokens", "expected_output_tokens"),
    [
        ({"id": None, "function": {"name": None}}, {"prompt_tokens": 10.0, "completion_tokens": 2}, 10, 2),
        ({"id": 1, "function": {"name": "a", "arguments": '{"x": "\\ud83d"}'}}, {"prompt_tokens": 10}, 10, None),
        ({"id": "c", "function": {"name": "a", "arguments": '{"x": 1e999}'}}, {"prompt_tokens": -1}, None, None),
    ],
)
def test_a_malformed_reply_can_be_stored_and_replayed(
    create_session, sim, stub_tools, call, raw_usage, expected_input_tokens, expected_output_tokens
):
    reply = {"id": 7, "usage": raw_usage, "choices": [{"message": {"content": "Cut \ud83d", "tool_calls": [call]}}]}
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, content=json.dumps(reply)))
    client = openai.OpenAI(api_key="dummy", base_url="http://127.0.0.1", http_client=httpx2.Client(transport=transport))
    session = Session(CHAT, client=client, tools=[stub_tools.a], max_steps=1)
    with pytest.raises(StepLimitError):
        session.run("Go.")
    assert session.usage.input == expected_input_tokens
    assert session.usage.output == expected_output_tokens
    assert stub_tools.executed == []
    with Session.loads(session.dumps(), tools=[stub_tools.a], **sim.connection) as loaded:
        loaded.switch(OPUS, **sim.connection)
        assert loaded.run().stop == "end"


def test_a_generated_call_id_never_collides_with_an_earlier_one(create_session, sim, stub_tools):
    sim.script(Call("a", id="call_2_0"), Call("a", id="same"), Call("a", id="same"))
    create_session(OPUS, tools=[stub_tools.a]).run("Go.")
    ids = [result.call_id for result in get_last_prompt(sim).results]
    assert len(ids) == 3
    assert len(set(ids)) == 3


@pytest.mark.parametrize("ids", [("c1", "c2"), (None, None), ("same", "same")])
def test_two_streamed_calls_with_the_same_index_are_not_merged(stub_tools, ids):
    fragments = [
        {"index": 0, "id": id, "function": {"name": "read", "arguments": json.dumps({"path": n})}}
        for n, id in enumerate(ids)
    ]
    chunks = [
        *({"choices": [{"delta": {"tool_calls": [fragment]}}]} for fragment in fragments),
        {"choices": [{"finish_reason": "tool_calls"}]},
    ]
    assembler = load_installed_plugins().get_provider("openai-chat")("any", Connection()).make_codec({}).assembler()
    for chunk in chunks:
        assembler.feed(chunk)
    conversation = Conversation(CHAT, tools=[stub_tools.read])
    conversation.user("Go.")
    conversation.request()
    calls = conversation.receive(assembler.response())
    assert [call.arguments for call in calls] == [{"path": 0}, {"path": 1}]
    assert len({call.id for call in calls}) == 2
