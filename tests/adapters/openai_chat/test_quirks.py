"""Conversations on OpenAI-compatible servers, each simulated with its own validation rules."""

import json

import pytest
from support import (
    LONG_SYSTEM_PROMPT,
    OPUS,
    PNG,
    collect_events,
    get_last_body_text,
    get_last_prompt,
)

from harness import ConfigError, Conversation, Document, RequestError
from harness.simulator.openai.chat_dialects import SERVER_HEADER
from harness.testing import Call, Reply

KIMI, BASETEN = "kimi:kimi-k3", "baseten:deepseek-ai/DeepSeek-V4.1-Flash"
MISTRAL, DEEPSEEK = "mistral:mistral-medium-latest", "deepseek:deepseek-v4-flash"
OPENROUTER_CLAUDE = "openrouter:anthropic/claude-haiku-5.5"
SERVER_MODELS = [
    *(KIMI, BASETEN, MISTRAL, DEEPSEEK, OPENROUTER_CLAUDE),
    *("groq:moonshotai/kimi-k2-instruct", "cerebras:gpt-oss-120b", "xai:grok-4.7", "together:zai-org/GLM-5.3"),
    *("openrouter:z-ai/glm-4.6", "ollama:qwen3:8b", "vllm:Qwen/Qwen3-8B", "llama-cpp:granite"),
]
PDF = Document.from_bytes(b"%PDF-1.4\n", "plan.pdf")


def build_dialect_options(model):
    return {"headers": {SERVER_HEADER: model.partition(":")[0]}}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("model", SERVER_MODELS)
def test_tool_changes_and_model_switch_succeed_during_a_tool_loop(create_session, sim, stub_tools, model, stream):
    def change_tools():
        session.retract("a")
        session.offer("b")
        session.instruct("Be brief.")
        return ["Changed.", PNG, PDF]

    stub_tools.create_tool("move", lambda: session.switch(model, **sim.connection, **build_dialect_options(model)))
    stub_tools.create_tool("change", change_tools)
    session = create_session(
        OPUS,
        tools=[stub_tools.a, stub_tools.b, stub_tools.move, stub_tools.change],
        offered=["a", "move", "change"],
        system=LONG_SYSTEM_PROMPT,
    )
    sim.script(Call("move"), Reply(calls=[Call("change")], thinking="Hm."), Call("b"), Reply("Done.", thinking="So."))
    result = collect_events(session, "Go.")[-1] if stream else session.run("Go.")
    session.run("More.")

    assert result.text == "Done."
    assert stub_tools.executed == ["move", "change", "b"]
    assert session.usage.output > 0


@pytest.mark.parametrize(
    ("model", "quirks", "expected_message"),
    [
        (MISTRAL, {"call_id_length": None}, "with a length of 9"),
        (MISTRAL, {"assistant_after_results": False}, "Unexpected role 'user' after role 'tool'"),
        (DEEPSEEK, {"reasoning_with_calls": False}, "must be passed back"),
        (KIMI, {"reasoning_with_calls": False}, "reasoning_content is missing"),
    ],
)
def test_server_rejects_the_request_when_its_quirk_is_disabled(
    create_session, sim, stub_tools, model, quirks, expected_message
):
    create_session.refusals_expected = True
    stub_tools.create_tool("look", lambda: PNG if model == MISTRAL else "Seen.")
    session = create_session(model, tools=[stub_tools.look], capabilities={"quirks": quirks})
    sim.script(Call("look", id="call_from_elsewhere"))
    with pytest.raises(RequestError, match=expected_message):
        session.run("Go.")


@pytest.mark.parametrize(
    "property_schema",
    [
        {"$ref": "#/$defs/word", "description": "A word."},
        {"type": "string", "anyOf": [{"minLength": 2}, {"maxLength": 0}]},
        {"enum": ["a", "b"]},
        {"type": "array", "items": True},
    ],
)
def test_kimi_accepts_only_converted_schemas(create_session, stub_tools, property_schema):
    parameters = {"type": "object", "properties": {"x": property_schema}, "$defs": {"word": {"type": "string"}}}
    tools = [stub_tools.create_tool("odd", parameters=parameters)]
    create_session(KIMI, tools=tools).run("Go.")
    create_session.refusals_expected = True
    with pytest.raises(RequestError, match="moonshot flavored"):
        create_session(KIMI, tools=tools, capabilities={"quirks": {"schemas": None}}).run("Go.")


def test_original_property_names_are_restored_in_arguments(create_session, sim, stub_tools):
    def call_with_renamed_property(prompt):
        (name,) = prompt.definitions["find"]["parameters"]["properties"]
        assert name != "filter[id]"
        return Call("find", {name: 7})

    parameters = {"type": "object", "properties": {"filter[id]": {"type": "integer"}}}
    sim.script(call_with_renamed_property)
    create_session(
        "vllm:m", tools=[stub_tools.create_tool("find", lambda **arguments: arguments, parameters=parameters)]
    ).run("Go.")
    assert json.loads(get_last_prompt(sim).results[0].text) == {"filter[id]": 7}


def test_quirk_inferred_from_the_model_name_is_disabled_after_rejection(create_session, sim, stub_tools):
    create_session.refusals_expected = True
    sim.script(Call("a"), "Done.")
    session = create_session(
        "openai-chat:moonshotai/kimi-k2-instruct", tools=[stub_tools.a], **build_dialect_options("groq")
    )
    assert session.run("Go.").text == "Done."
    assert [exchange.refused for exchange in sim.exchanges] == [False, True, False]


def test_reasoning_is_replayed_only_to_servers_that_accept_it(create_session, sim):
    for model, is_replayed in [("cerebras:gpt-oss-120b", True), ("groq:openai/gpt-oss-120b", False), (DEEPSEEK, True)]:
        session = create_session(model, **build_dialect_options(model))
        sim.script(Reply("Hi.", thinking="A thought."))
        session.run("One.")
        session.run("Two.")
        assert ("A thought." in get_last_body_text(sim)) == is_replayed


def build_first_request(model, prompt="Go.", **options):
    conversation = Conversation(model, **options)
    conversation.user(prompt)
    return conversation.request()


@pytest.mark.parametrize(
    ("quirks", "expected_message"),
    [({"pfd": "none"}, "no quirk 'pfd'. Valid quirks: .*pdf"), ({"pdf": "x"}, "'pdf' is not valid")],
)
def test_invalid_quirk_is_named_in_the_error(quirks, expected_message):
    with pytest.raises(ConfigError, match=expected_message):
        build_first_request(DEEPSEEK, capabilities={"quirks": quirks})
