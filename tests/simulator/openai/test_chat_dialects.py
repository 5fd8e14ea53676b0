"""The dialects of OpenAI-compatible servers, on requests that the library never sends."""

import pytest

from harness.simulator import read_prompt
from harness.simulator.openai.chat_dialects import SERVER_HEADER

USER = {"role": "user", "content": "Go."}
TOOL = {"type": "function", "function": {"name": "late", "parameters": {"type": "object"}}}


def parse_request(server, *messages, model="m", **body):
    body = {"model": model, "messages": [USER, *messages], **body}
    return read_prompt(body, "openai-chat", headers={SERVER_HEADER: server}, check=True)


def build_call_messages(result="ok", arguments="{}", **fields):
    call = {"id": "abcDEF123", "type": "function", "function": {"name": "f", "arguments": arguments}}
    result_message = {"role": "tool", "tool_call_id": "abcDEF123", "content": result}
    return [{"role": "assistant", "content": None, "tool_calls": [call], **fields}, result_message]


@pytest.mark.parametrize(
    ("server", "messages", "expected_error"),
    [
        ("groq", build_call_messages(channel="analysis"), "'channel' is unsupported"),
        ("cerebras", build_call_messages(reasoning_content="Hm."), "'reasoning_content' is unsupported"),
        ("mistral", build_call_messages(reasoning_content="Hm."), "'reasoning_content' is unsupported"),
        ("mistral", [{"role": "assistant", "content": "Hi."}], "Expected last role"),
        ("ollama", build_call_messages(arguments=""), "invalid tool call arguments"),
        ("kimi", [{"role": "system", "tools": [TOOL], "content": None}], "no content"),
        ("deepseek", [{"role": "system", "tools": [TOOL]}], "got null"),
        ("deepseek", [{"role": "user", "content": [{"type": "file", "file": {}}]}], "Invalid value: 'file'"),
        ("baseten", build_call_messages([{"type": "tool_reference", "tool_name": "late"}]), "unknown tool"),
        ("baseten", build_call_messages([{"type": "tool_reference", "name": "late"}]), "tool_name"),
    ],
)
def test_a_server_rejects_messages_that_violate_its_dialect(server, messages, expected_error):
    with pytest.raises(ValueError, match=expected_error):
        parse_request(server, *messages)


@pytest.mark.parametrize(
    ("server", "model", "expected_visible"),
    [("baseten", "m", {"late"}), ("openrouter", "anthropic/claude-haiku-5.5", set())],
)
def test_a_reference_loads_a_deferred_tool_only_on_baseten(server, model, expected_visible):
    options = {"model": model, "tools": [{**TOOL, "defer_loading": True}]}
    assert parse_request(server, **options).visible == set()
    assert (
        parse_request(
            server, *build_call_messages([{"type": "tool_reference", "tool_name": "late"}]), **options
        ).visible
        == expected_visible
    )


def test_an_untyped_tool_and_an_openrouter_tool_are_accepted():
    untyped = {"function": TOOL["function"]}
    assert set(parse_request("mistral", tools=[untyped]).callable) == {"late"}
    assert set(parse_request("openrouter", tools=[{"type": "openrouter:web_search"}, TOOL]).callable) == {"late"}
