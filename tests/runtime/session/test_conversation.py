"""`Conversation`, for applications that send the requests and run the tools in a loop of their own."""

import anthropic
import openai
import pytest
from runtime_support import create_gemini_client
from support import CHAT, GEMINI, GPT, LONG_SYSTEM_PROMPT, MODELS, OPUS, get_last_prompt, get_result_texts

from harness import ConfigError, Conversation, Message, RateLimitError, StateError
from harness.testing import Call, Fault, Reply, assert_append_only


def create_request_sender(model, url):
    options = {"base_url": url, "api_key": "dummy", "max_retries": 0}
    if model == GEMINI:
        client = create_gemini_client(url)
        return lambda **request: client.interactions.create(**request)
    if model.startswith("claude"):
        return anthropic.Anthropic(**options).messages.create
    client = openai.OpenAI(**options)
    return client.responses.create if model == GPT else client.chat.completions.create


@pytest.mark.parametrize("model", MODELS)
def test_a_custom_loop_works_with_each_official_sdk(sim, stub_tools, model):
    conversation = Conversation(model, tools=[stub_tools.a, stub_tools.b], system=LONG_SYSTEM_PROMPT)
    send_request = create_request_sender(model, sim.url)
    sim.script(Reply(calls=[Call("a"), Call("b"), Call("none")], thinking="Hmm."), "One.", Call("b"), "Two.")
    for prompt in ("One.", "Two."):
        conversation.user(prompt)
        while conversation.waiting:
            for call in conversation.receive(send_request(**conversation.request())):
                conversation.retract("b")  # The second call is validated when the iterator reaches it.
                conversation.result(call, getattr(stub_tools, call.name)(**call.arguments))
        assert conversation.text == prompt
        conversation.offer("b")
    assert stub_tools.executed == ["a", "b"]
    assert [result.split(":")[-1] == "a done" for result in get_result_texts(sim)] == [True, False, False, False]
    assert conversation.usage.cache_read == sum(exchange.usage.cache_read for exchange in sim.exchanges) > 0
    assert_append_only(sim)


def test_out_of_order_method_calls_raise_descriptive_errors(sim, stub_tools):
    conversation = Conversation(OPUS, tools=[stub_tools.a, stub_tools.create_tool("pay", approval=True)])
    send_request = create_request_sender(OPUS, sim.url)
    with pytest.raises(StateError, match="nothing for the model"):
        conversation.request()
    conversation.user("Go.")
    sim.script(Reply(calls=[Call("a"), Call("pay")]))
    response = send_request(**conversation.request())
    (call,) = conversation.receive(response)
    for invalid_call, expected_text in [
        (conversation.request, "no result yet"),
        (lambda: conversation.receive(response), "No request awaits"),
    ]:
        with pytest.raises(StateError, match=expected_text):
            invalid_call()
    with pytest.raises(ConfigError, match="whole response"):
        conversation.receive("text")
    conversation.result(call, OSError("disk full"))
    with pytest.raises(StateError, match="has one already"):
        conversation.result(call, "again")
    conversation.approve(conversation.pending[0])
    (approved,) = conversation.calls()
    conversation.result(approved, {"paid": True})
    send_request(**conversation.request())
    results = get_last_prompt(sim).results
    assert [result.text for result in results] == ["The tool failed with OSError.", '{"paid":true}']
    assert [result.is_error for result in results] == [True, False]


def test_a_call_is_skipped_if_its_tool_now_requires_approval(sim, stub_tools):
    conversation = Conversation(OPUS, tools=[stub_tools.a, stub_tools.create_tool("pay")])
    send_request = create_request_sender(OPUS, sim.url)
    conversation.user("Go.")
    sim.script(Reply(calls=[Call("a"), Call("pay")]))
    started = []
    for call in conversation.receive(send_request(**conversation.request())):
        started.append(call.name)
        conversation.offer(stub_tools.create_tool("pay", approval=True))
        conversation.result(call, "done")
    assert started == ["a"]
    send_request(**conversation.request())
    assert "never started" in get_last_prompt(sim).results[1].text


def test_failed_disables_a_rejected_feature_and_raises_other_errors(sim, stub_tools):
    sim.off = ["diagnostics"]
    conversation = Conversation(OPUS, base_url=sim.url, platform="direct")
    send_request = create_request_sender(OPUS, sim.url)
    conversation.user("Go.")
    sim.script(Fault(429))
    with pytest.raises(RateLimitError):
        for _ in range(3):
            try:
                send_request(**conversation.request())
            except anthropic.APIError as error:
                conversation.failed(error)
    assert [exchange.status for exchange in sim.exchanges] == [400, 429]


@pytest.mark.parametrize("access_calls", [list, reversed, lambda calls: calls[1:], lambda calls: [*calls][-1:]])
def test_every_access_to_the_call_sequence_is_authorized(stub_tools, access_calls):
    conversation = Conversation(CHAT, tools=[stub_tools.a, stub_tools.rm])
    conversation.user("Go.")
    conversation.request()
    raw_calls = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in ("a", "rm")]
    calls = conversation.receive({"choices": [{"message": {"tool_calls": raw_calls}, "finish_reason": "tool_calls"}]})
    conversation.retract("rm")
    assert "rm" not in [call.name for call in access_calls(calls)]
    with pytest.raises(StateError, match="may no longer run"):
        calls[1]
    assert calls[0].name == "a"


@pytest.mark.parametrize("submits_result", [False, True])
def test_a_call_that_was_returned_to_the_application_is_never_reported_as_not_run(stub_tools, submits_result):
    conversation = Conversation(CHAT, tools=[stub_tools.pay])
    conversation.user("Go.")
    conversation.request()
    raw_calls = [{"id": "1", "function": {"name": "pay", "arguments": "{}"}}]
    calls = conversation.receive({"choices": [{"message": {"tool_calls": raw_calls}, "finish_reason": "tool_calls"}]})
    (call,) = calls
    conversation.retract("pay")
    assert list(calls) == []
    if submits_result:
        conversation.result(call, "Paid.")
    conversation.request()
    assert conversation.messages[-1].status == ("ok" if submits_result else "interrupted")


def test_a_conversation_is_dumped_and_loaded_with_open_calls(sim, stub_tools):
    client = anthropic.Anthropic(base_url=sim.url, api_key="dummy")
    conversation = Conversation(OPUS, tools=[stub_tools.a, stub_tools.b], messages=[Message("user", "Go.")])
    sim.script(Reply(calls=[Call("a"), Call("b")]), "Done.")
    conversation.receive(client.messages.create(**conversation.request()))[0]

    loaded = Conversation.loads(conversation.dumps(), tools=[stub_tools.a, stub_tools.b])
    (call,) = loaded.calls()  # The first call was returned before the dump, so its outcome is unknown.
    loaded.result(call, "b done")
    loaded.receive(client.messages.create(**loaded.request()))
    assert loaded.text == "Done."
    assert loaded.simulated
    assert "effect is unknown" in get_result_texts(sim)[0]
    assert_append_only(sim)
