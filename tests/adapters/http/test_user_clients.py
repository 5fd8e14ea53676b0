"""Sending requests through a user-supplied SDK client."""

from operator import attrgetter

import anthropic
import openai
import pytest
from google import genai
from google.oauth2.credentials import Credentials
from raw_server import RawResponse
from sdk_clients import create_sdk_client
from support import (
    CHAT,
    GEMINI,
    GPT,
    OPUS,
    collect_events,
    every_adapter,
    every_session_class,
    get_last_prompt,
    resolve_result,
)

from harness import AsyncSession, ConfigError, Conversation, RateLimitError, Session, UnavailableError
from harness.testing import Call, Fault


@every_adapter
@every_session_class
@pytest.mark.parametrize(("max_retries", "expected_request_count"), [(None, 2), (0, 1)])
def test_user_client_sets_max_retries_but_only_the_session_retries(
    sim, model, kind, max_retries, expected_request_count
):
    session = kind(model, client=create_sdk_client(model, sim.url, kind=kind, retries=1), max_retries=max_retries)
    sim.respond = lambda prompt: Fault(503, retry_after=0)
    with pytest.raises(UnavailableError):
        resolve_result(session.run("Go."))
    assert len(sim.exchanges) == expected_request_count


@every_adapter
@every_session_class
def test_user_client_supports_streaming(sim, stub_tools, model, kind):
    session = kind(
        model,
        client=create_sdk_client(model, sim.url, kind=kind, retries=0),
        tools=[stub_tools.a],
        headers={"X-Team": "a"},
    )
    sim.script(Call("a"), "Done.")
    assert collect_events(session, "Go.")[-1].text == "Done."
    assert stub_tools.executed == ["a"]
    assert session.simulated is True
    assert get_last_prompt(sim).headers["x-team"] == "a"


def test_user_gemini_client_is_not_modified(sim):
    client = create_sdk_client(GEMINI, sim.url, retries=0)
    with Session(GEMINI, client=client) as session:
        session.run("Go.")
    sim.script("Still mine.")
    reply = client.interactions.create(model=GEMINI, input="Hello.", api_version="v1beta")
    assert reply.output_text == "Still mine."


def test_vertex_client_uses_its_url_and_current_token(server):
    credentials = Credentials("first-token")
    options = {"base_url": server.url}
    client = genai.Client(vertexai=True, project="p", location="global", credentials=credentials, http_options=options)
    server.response = RawResponse(
        200, {"status": "completed", "steps": [{"type": "model_output", "content": [{"text": "."}]}]}
    )
    session = Session(GEMINI, client=client)
    session.run("One.")
    credentials.token = "second-token"
    session.run("Two.")
    assert [request.headers["authorization"] for request in server.requests] == [
        "Bearer first-token",
        "Bearer second-token",
    ]
    assert server.requests[0].path == "/v1beta1/projects/p/locations/global/interactions"


def test_bedrock_client_decodes_its_event_stream(sim):
    keys = {"aws_access_key": "dummy", "aws_secret_key": "dummy", "aws_region": "us-east-1"}
    session = Session("global.anthropic.claude-opus-5", client=anthropic.AnthropicBedrock(base_url=sim.url, **keys))
    sim.script("Whole.", "Streamed.")
    assert session.run("One.").text == "Whole."
    assert collect_events(session, "Two.")[-1].text == "Streamed."


def test_beta_headers_from_client_user_and_codec_are_merged(sim, stub_tools):
    headers = {"anthropic-beta": "compact-2026-09-04"}
    client = anthropic.Anthropic(base_url=sim.url, api_key="dummy", default_headers=headers)
    session_headers = {"Anthropic-Beta": "mcp-client-2026-09-15, compact-2026-09-04"}
    with Session(OPUS, client=client, headers=session_headers, tools=[stub_tools.a], platform="direct") as session:
        session.run("Go.")
    assert (
        get_last_prompt(sim).headers["anthropic-beta"]
        == "compact-2026-09-04,mcp-client-2026-09-15,inline-tools-2026-09-15"
    )
    assert not client.is_closed()


@pytest.mark.parametrize(
    ("model", "kind", "expected_message"),
    [(OPUS, Session, "anthropic package"), (GEMINI, Session, "genai.Client"), (CHAT, AsyncSession, "an async client")],
)
def test_wrong_client_type_error_names_the_required_type(sim, model, kind, expected_message):
    with pytest.raises(ConfigError, match=expected_message):
        resolve_result(kind(model, client=openai.OpenAI(base_url=sim.url, api_key="dummy")).run("Go."))


@every_adapter
def test_error_from_a_typed_sdk_method_is_mapped(sim, model):
    client = create_sdk_client(model, sim.url, retries=0)
    methods = {OPUS: "messages", GPT: "responses", CHAT: "chat.completions", GEMINI: "interactions"}
    conversation = Conversation(model)
    conversation.user("Go.")
    request = conversation.request()
    common_arguments = {key: request[key] for key in request.keys() & {"model", "messages", "input", "max_tokens"}}
    sim.script(Fault(429, "Slow down.", retry_after=7))
    with pytest.raises(Exception, match="Slow down") as sdk_error:
        attrgetter(methods[model])(client).create(**common_arguments)
    with pytest.raises(RateLimitError) as raised:
        conversation.failed(sdk_error.value)
    assert raised.value.retry_after == 7
