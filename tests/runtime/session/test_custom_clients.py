"""`client=` takes an SDK client that the application created."""

import anthropic
import openai
import pytest
from runtime_support import create_gemini_client
from support import (
    GEMINI,
    GPT,
    LONG_SYSTEM_PROMPT,
    OPUS,
    collect_events,
    every_session_class,
    get_last_body_text,
    get_last_prompt,
    get_rewrite_reasons,
    get_strategies_used,
    resolve_result,
)

from harness import AsyncSession, Session
from harness.testing import Call

DUMMY_AWS_CREDENTIALS = {"aws_access_key": "dummy", "aws_secret_key": "dummy", "aws_region": "us-east-1"}
CLOUD_CLIENTS = {
    "bedrock": ("global.anthropic.claude-opus-5", anthropic, "AnthropicBedrock", DUMMY_AWS_CREDENTIALS),
    "bedrock-mantle": ("anthropic.claude-opus-5", anthropic, "AnthropicBedrockMantle", DUMMY_AWS_CREDENTIALS),
    "vertex": (OPUS, anthropic, "AnthropicVertex", {"access_token": "dummy", "project_id": "p", "region": "global"}),
    "foundry": (OPUS, anthropic, "AnthropicFoundry", {"api_key": "dummy"}),
    "azure": (GPT, openai, "AzureOpenAI", {"api_key": "dummy", "api_version": "preview"}),
    "azure-chat": ("openai-chat:gpt-5.2", openai, "AzureOpenAI", {"api_key": "dummy", "api_version": "preview"}),
}


@every_session_class
@pytest.mark.parametrize("name", CLOUD_CLIENTS)
def test_a_cloud_client_uses_its_platforms_capabilities(sim, stub_tools, name, kind):
    model, sdk, client, credentials = CLOUD_CLIENTS[name]
    endpoint_options = {"azure_endpoint": sim.url} if sdk is openai else {"base_url": sim.url}
    client = getattr(sdk, f"Async{client}" if kind is AsyncSession else client)(**credentials, **endpoint_options)

    def change_tools():
        session.offer("b", stub_tools.new)
        session.retract("a")

    async def run_and_stream():
        await session.run("One.")
        return [event async for event in session.stream("Two.")]

    session = kind(
        model,
        client=client,
        tools=[stub_tools.create_tool("a", change_tools), stub_tools.b],
        offered=["a"],
        system=LONG_SYSTEM_PROMPT,
    )
    sim.script(Call("a"), "One.", Call("new"), "Two.")
    events = (
        resolve_result(run_and_stream())
        if kind is AsyncSession
        else session.run("One.") and collect_events(session, "Two.")
    )
    assert events[-1].text == "Two."
    assert stub_tools.executed == ["a", "new"]
    assert f"{name.removesuffix('-chat')})" in session.explain()
    assert session.cost > 0
    assert sim.exchanges[-1].usage.cache_read
    if sdk is anthropic:
        assert get_strategies_used(session)[1] == "native"
        assert get_rewrite_reasons(session) == []
        assert ("tool_definition" in get_last_body_text(sim)) == (name == "foundry")
    else:
        assert "additional_tools" not in get_last_body_text(sim)


@every_session_class
def test_a_custom_gemini_client_runs_tools(sim, stub_tools, kind):
    session = kind(GEMINI, client=create_gemini_client(sim.url), tools=[stub_tools.a], platform="direct")
    sim.script(Call("a"), "Done.")
    assert collect_events(session, "Go.")[-1].text == "Done."
    assert stub_tools.executed == ["a"]
    assert Session(GEMINI, client=create_gemini_client(sim.url)).strategies[0] == "notice"


def test_a_custom_client_keeps_its_beta_headers_and_is_not_closed(sim, stub_tools):
    client = anthropic.Anthropic(
        base_url=sim.url, api_key="dummy", default_headers={"anthropic-beta": "compact-2026-09-04"}
    )
    with Session(OPUS, client=client, tools=[stub_tools.a], platform="direct") as session:
        session.run("Go.")
    assert get_last_prompt(sim).headers["anthropic-beta"] == "compact-2026-09-04,inline-tools-2026-09-15"
    assert not client.is_closed()
