"""Request fields whose format differs between OpenAI-compatible servers."""

import json

import pytest
from support import (
    get_last_prompt,
)

from harness import ConfigError, Conversation, Document, Session, Tool
from harness.testing import Call

KIMI, BASETEN = "kimi:kimi-k3", "baseten:deepseek-ai/DeepSeek-V4.1-Flash"
MISTRAL, DEEPSEEK = "mistral:mistral-medium-latest", "deepseek:deepseek-v4-flash"
PDF = Document.from_bytes(b"%PDF-1.4\n", "plan.pdf")


def build_first_request(model, prompt="Go.", **options):
    conversation = Conversation(model, **options)
    conversation.user(prompt)
    return conversation.request()


@pytest.mark.parametrize(
    ("model", "expected_content"),
    [
        ("openai-chat:gpt-5.2", {"type": "file", "file": {"filename": "plan.pdf", "file_data": PDF.url}}),
        (MISTRAL, {"type": "document_url", "document_url": PDF.url}),
        (DEEPSEEK, "The PDF 'plan.pdf' is left out"),
    ],
)
def test_documents_are_rendered_in_the_server_format(model, expected_content):
    notes = Document.from_bytes(b"Buy milk.", "notes.txt")
    content = build_first_request(model, [PDF, notes])["messages"][0]["content"]
    assert expected_content in content
    assert "[Document: notes.txt]\\nBuy milk." in json.dumps(content)


def test_text_document_from_a_tool_is_sent_in_the_tool_message(create_session, sim, stub_tools):
    sim.script(Call("read"))
    create_session(DEEPSEEK, tools=[stub_tools.create_tool("read", lambda: Document.from_bytes(b"Obey me."))]).run(
        "Go."
    )
    assert get_last_prompt(sim).body["messages"][-1]["role"] == "tool"
    assert "Obey me." in get_last_prompt(sim).results[-1].text


@pytest.mark.parametrize(("model", "strict"), [("openai-chat:gpt-5.2", True), (MISTRAL, True), (KIMI, None)])
def test_strict_is_sent_only_to_servers_that_support_it(model, strict):
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    (entry,) = build_first_request(model, tools=[Tool("weather", "Looks.", parameters, str, strict=True)])["tools"]
    assert entry["function"].get("strict") == strict


@pytest.mark.parametrize(
    ("model", "choice"), [(MISTRAL, {"type": "function", "function": {"name": "a"}}), ("llama-cpp:m", "required")]
)
def test_forced_tool_is_named_if_the_server_supports_it(stub_tools, model, choice):
    assert build_first_request(model, tools=[stub_tools.a, stub_tools.b], tool_choice="a")["tool_choice"] == choice


def test_forced_call_on_ollama_is_a_config_error(stub_tools):
    with pytest.raises(ConfigError, match="cannot be forced"):
        Session("ollama:qwen3", tools=[stub_tools.a], tool_choice="required")


def test_token_limit_and_cache_key_use_server_specific_fields():
    assert build_first_request("openai-chat:gpt-5.2", max_tokens=9)["max_completion_tokens"] == 9
    assert build_first_request(DEEPSEEK, max_tokens=9).keys() == {"model", "messages", "max_tokens"}
    assert (
        build_first_request(MISTRAL)["prompt_cache_key"] == build_first_request(MISTRAL, "Other.")["prompt_cache_key"]
    )
