"""Chat Completions on OpenAI's models and on a local server."""

import openai
import pytest

CHAT_TOOLS = [{"type": "function", "function": {"name": name}} for name in "ab"]
ALLOW_LIST = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": CHAT_TOOLS[:1]}}
REQUEST = {"messages": [{"role": "user", "content": "hi"}], "tools": CHAT_TOOLS, "tool_choice": ALLOW_LIST}


def test_a_local_server_ignores_the_allow_list_and_caches_any_prefix(sim, openai_client):
    replies = [openai_client.chat.completions.create(model=model, **REQUEST) for model in ("gpt-5.2", "local", "local")]
    assert [exchange.prompt.callable for exchange in sim.exchanges[:2]] == [{"a"}, {"a", "b"}]
    assert replies[2].usage.prompt_tokens_details.cached_tokens == replies[2].usage.prompt_tokens - 3


def test_function_tools_are_rejected_on_a_responses_only_model(sim, openai_client):
    with pytest.raises(openai.BadRequestError, match="use /v1/responses"):
        openai_client.chat.completions.create(model="gpt-6.2-sol", **REQUEST)


def test_a_tool_message_without_a_call_is_rejected(sim, openai_client):
    with pytest.raises(openai.BadRequestError, match="must be a response"):
        openai_client.chat.completions.create(
            model="local", messages=[{"role": "tool", "tool_call_id": "c", "content": "x"}]
        )
