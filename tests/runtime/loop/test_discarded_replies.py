"""A reply that calls a tool that only a notice retracted is discarded and requested again."""

import openai
import pytest
from support import (
    CHAT,
    GEMINI,
    GPT,
    LONG_SYSTEM_PROMPT,
    OPUS,
    SONNET,
    collect_events,
    every_session_class,
    get_last_prompt,
    get_result_texts,
    get_rewrite_reasons,
    resolve_result,
)

from harness import Conversation, Retry, Session
from harness.testing import Call, Reply

# With these capabilities, each model can retract a tool only by a notice in the prompt.
every_notice_only_model = pytest.mark.parametrize(
    ("model", "capabilities"),
    [(SONNET, {}), (CHAT, {}), (GPT, {"mask": False}), ("gemini-3.5-flash", {}), (OPUS, {"native": False})],
)


def get_request_purposes(session):
    return [entry.purpose for entry in session.requests]


@every_notice_only_model
@every_session_class
@pytest.mark.parametrize("stream", [False, True])
def test_the_entire_reply_is_discarded_and_requested_again_without_the_tool(
    create_session, sim, stub_tools, model, capabilities, kind, stream
):
    session = create_session(
        model,
        kind,
        tools=[stub_tools.old, stub_tools.new],
        system=LONG_SYSTEM_PROMPT,
        capabilities=capabilities,
        max_retries=0,
    )
    resolve_result(session.run("One."))
    session.retract("old")
    sim.script(Reply("Using the old one.", [Call("new"), Call("old")]), Call("new"), "Done.")
    events = collect_events(session, "Two.") if stream else [resolve_result(session.run("Two."))]

    assert events[-1].text == "Done."
    assert events[-1].steps == 2
    assert stub_tools.executed == ["new"]
    assert ["old" in exchange.prompt.callable for exchange in sim.exchanges] == [True, True, False, False]
    assert "Using the old one." not in get_last_prompt(sim).text
    assert sum(isinstance(event, Retry) for event in events) == stream
    assert get_request_purposes(session) == ["turn", "discarded", "turn", "turn"]
    assert session.usage.prompt == sum(exchange.prompt.tokens for exchange in sim.exchanges)
    assert "the reply called 'old', which only a note held back" in session.explain()


@every_notice_only_model
def test_notices_are_not_used_again_after_a_violation(create_session, sim, stub_tools, model, capabilities):
    tools = [stub_tools.a, stub_tools.b, stub_tools.c]
    session = create_session(model, tools=tools, capabilities=capabilities)
    session.run("One.")
    session.retract("a")
    sim.script(Call("a"))
    session.run("Two.")

    with Session.loads(session.dumps(), tools=tools, capabilities=capabilities, **sim.connection) as resumed:
        resumed.retract("b")
        resumed.run("Three.")
    assert {"a", "b", "c"} & get_last_prompt(sim).callable == {"c"}


def test_native_removal_is_used_after_a_violation_if_supported(create_session, sim, stub_tools):
    session = create_session(
        OPUS,
        tools=[stub_tools.a, stub_tools.create_tool("big", description="Large. " * 1000)],
        system=LONG_SYSTEM_PROMPT,
    )
    session.run("One.")
    session.retract("big", seconds=600)  # The retraction expires, so a notice costs less than native removal.
    session.run("Two.")
    sim.script(Call("big"))
    session.run("Three.")
    assert get_request_purposes(session) == ["turn", "turn", "discarded", "turn"]
    assert "big" not in get_last_prompt(sim).callable
    assert get_rewrite_reasons(session) == []


def test_a_discard_during_a_run_resends_the_results_and_reruns_no_tool(create_session, sim, stub_tools):
    session = create_session(
        GEMINI, tools=[stub_tools.create_tool("swap", lambda: session.retract("old")), stub_tools.old, stub_tools.new]
    )
    sim.script(Call("swap"), Call("old"), Call("new"), "Done.")
    assert session.run("Go.").text == "Done."
    assert stub_tools.executed == ["swap", "new"]
    assert get_result_texts(sim)[-1] == "new done"
    assert "old" not in get_last_prompt(sim).callable


def test_a_predeclared_tool_that_is_called_is_removed_from_the_tool_list(create_session, sim, stub_tools):
    session = create_session(CHAT, tools=[stub_tools.a, stub_tools.withheld], offered=["a"], predeclare=True)
    sim.script(Call("withheld"), "Fine.")
    session.run("Go.")
    assert [exchange.prompt.callable for exchange in sim.exchanges] == [{"a", "withheld"}, {"a"}]


@pytest.mark.parametrize("model", [OPUS, GEMINI])
def test_a_paused_turns_continuation_is_not_requested_indefinitely(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a, stub_tools.b], capabilities={"native": False})
    session.run("One.")
    session.retract("b")
    sim.script(Reply("Part one.", stop="pause"))
    sim.respond = lambda prompt: Call("b") if "b" in prompt.callable else "Done."
    assert session.run("Two.").text == "Done."
    assert len(sim.exchanges) == 4


def test_a_conversation_requests_a_discarded_reply_again(sim, stub_tools):
    client = openai.OpenAI(base_url=sim.url, api_key="dummy")
    conversation = Conversation(CHAT, tools=[stub_tools.old, stub_tools.new])
    sim.script("Hello.", Call("old"), Call("new"), "Done.")
    called_names = []
    for prompt in ("One.", "Two."):
        conversation.user(prompt)
        while conversation.waiting:
            for call in conversation.receive(client.chat.completions.create(**conversation.request())):
                called_names.append(call.name)
                conversation.result(call, "ok")
        conversation.retract("old")
    assert called_names == ["new"]
    assert conversation.text == "Done."
    assert get_last_prompt(sim).callable == {"new"}
    assert get_request_purposes(conversation) == ["turn", "discarded", "turn", "turn"]


def test_a_pinned_strategy_rejects_the_call_and_keeps_the_reply(create_session, sim, stub_tools):
    session = create_session(CHAT, tools=[stub_tools.a, stub_tools.b], strategy="notice")
    session.run("One.")
    session.retract("b")
    sim.script(Call("b"))
    session.run("Two.")
    assert stub_tools.executed == []
    assert get_rewrite_reasons(session) == []
    assert "was not available" in get_result_texts(sim)[0]


def test_an_ignored_allow_list_causes_a_prefix_rewrite(create_session, sim, stub_tools):
    session = create_session(GPT, tools=[stub_tools.a, stub_tools.b])
    session.run("One.")
    session.retract("b")
    sim.script(Call("b"), Call("b"))
    session.run("Two.")
    assert ["b" in exchange.prompt.visible for exchange in sim.exchanges] == [True, True, True, False]
    assert stub_tools.executed == []
    assert "kept calling" in get_rewrite_reasons(session)[0]
