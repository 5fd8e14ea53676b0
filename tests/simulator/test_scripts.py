"""Scripted replies, streams and injected faults on every API."""

import json

import anthropic
import pytest

from harness.simulator import Call, Fault, Reply, read_prompt

MESSAGES = [{"role": "user", "content": "hi"}]
APIS = ["anthropic", "openai", "openai-chat", "gemini"]


@pytest.fixture
def send_request(sim, anthropic_client, openai_client, gemini_client):
    senders = {
        "anthropic": lambda **options: anthropic_client.messages.create(
            model="claude-opus-5", max_tokens=99, messages=MESSAGES, **options
        ),
        "openai": lambda **options: openai_client.responses.create(model="gpt-6.2-sol", input="hi", **options),
        "openai-chat": lambda **options: openai_client.chat.completions.create(
            model="gpt-5.2", messages=MESSAGES, **options
        ),
        "gemini": lambda **options: gemini_client.interactions.create(
            model="gemini-4-neon", input="hi", store=False, **options
        ),
    }
    return lambda api, stream=False: list(senders[api](stream=True)) if stream else senders[api]()


def test_stream_deltas_assemble_into_the_scripted_reply(sim, send_request, anthropic_client, openai_client):
    sim.respond = lambda prompt: Reply("Let me see.", [Call("a", {"x": 1}), Call("b")], "hmm")
    with anthropic_client.messages.stream(model="claude-opus-5", max_tokens=99, messages=MESSAGES) as stream:
        thinking, text, call, _ = stream.get_final_message().content
        assert thinking.thinking == "hmm"
        assert text.text == "Let me see."
        assert call.input == {"x": 1}
    with openai_client.responses.stream(model="gpt-6.2-sol", input="hi") as stream:
        assert "".join(event.delta for event in stream if event.type == "response.output_text.delta") == "Let me see."
        assert stream.get_final_response().output[2].arguments == '{"x":1}'
    with openai_client.chat.completions.stream(model="gpt-5.2", messages=MESSAGES) as stream:
        calls = stream.get_final_completion().choices[0].message.tool_calls
        assert [call.function.arguments for call in calls] == ['{"x":1}', "{}"]
    events = send_request("gemini", stream=True)
    assert (
        "".join(getattr(event.delta, "arguments", "") for event in events if event.event_type == "step.delta")
        == '{"x":1}{}'
    )
    assert events[-1].interaction.status == "requires_action"


def test_the_output_limit_truncates_the_last_call(sim, send_request):
    sim.script(*[Reply(calls=[Call("a", {"x": 1, "y": 2})], stop="length")] * 4)
    message, response, completion, interaction = map(send_request, APIS)
    assert message.stop_reason == "max_tokens"
    assert message.content[-1].input == {"x": 1}
    assert response.incomplete_details.reason == "max_output_tokens"
    assert response.output[-1].status == "incomplete"
    assert completion.choices[0].message.tool_calls[0].function.arguments == '{"x":1'
    assert interaction.status == "incomplete"
    assert interaction.steps[-1].arguments == {"x": 1}


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", ["status", "cut", "drop", "hang"])
def test_a_fault_fails_one_request(sim, send_request, caplog, api, stream, kind):
    sim.script(Fault(503, kind=kind, seconds=0.01), "after")
    with pytest.raises(Exception):  # noqa: B017  each SDK has its own exception types
        send_request(api, stream)
    assert "after" in str(send_request(api))
    assert [bool(exchange.error) for exchange in sim.exchanges] == [True, False]
    assert [exchange.refused for exchange in sim.exchanges] == [False, False]
    assert not caplog.records


def test_faults_set_retry_after_and_corrupt_streams(sim, send_request):
    sim.script(Fault(429, retry_after=7), Fault(529, "Busy", kind="error_event"), Fault(kind="malformed"))
    with pytest.raises(anthropic.RateLimitError) as caught:
        send_request("anthropic")
    assert caught.value.response.headers["retry-after"] == "7"
    with pytest.raises(anthropic.APIStatusError, match="Busy"):
        send_request("anthropic", stream=True)
    with pytest.raises(json.JSONDecodeError):
        send_request("openai", stream=True)
    assert [exchange.status for exchange in sim.exchanges] == [429, 200, 200]


@pytest.mark.parametrize("api", APIS)
def test_responses_are_identical_after_reset(sim, send_request, api):
    first = str(send_request(api))
    sim.reset()
    assert str(send_request(api)) == first


@pytest.mark.parametrize("api", APIS)
def test_an_exchange_records_the_api_and_the_text_but_no_credentials(sim, send_request, api):
    send_request(api)
    prompt = sim.exchanges[0].prompt
    assert prompt.api == api
    assert read_prompt(prompt.body).api == api
    assert prompt.last_user_text == "hi"
    assert "dummy" not in str(prompt.headers)
