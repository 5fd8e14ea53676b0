"""`session.messages`, `export()` and `say()`."""

import pytest
from pydantic import BaseModel
from runtime_support import TWO_TURN_MESSAGES, summarize_messages
from support import ADAPTER_MODELS, OPUS, PNG, every_adapter, every_session_class, resolve_result

from harness import Session
from harness.simulator import read_prompt
from harness.testing import Call, Reply, assert_append_only


@every_adapter
@pytest.mark.parametrize("strategy", ["auto", "scope"])
def test_messages_contain_the_full_history_without_injected_text(create_two_turn_session, sim, model, strategy):
    session = create_two_turn_session(model, strategy=strategy)
    assert summarize_messages(session) == TWO_TURN_MESSAGES
    assert session.messages[0].content == ("One.", PNG)
    session.compact()
    with Session.loads(session.dumps(), **sim.connection) as loaded:
        assert summarize_messages(session) == TWO_TURN_MESSAGES
        assert summarize_messages(loaded) == TWO_TURN_MESSAGES


def test_structured_output_instructions_are_not_listed_as_messages(create_session, sim):
    class Answer(BaseModel):
        n: int

    session = create_session(OPUS)
    sim.script("Seven.", '{"n": 7}')
    session.run("How many?", output=Answer)
    assert [message.text for message in session.messages] == ["How many?", "Seven.", '{"n": 7}']


def test_mutating_a_returned_message_does_not_change_the_history(create_session, sim, stub_tools):
    session = create_session(OPUS, tools=[stub_tools.a])
    sim.script(Call("a", {"path": "kept"}))
    session.run("Go.")
    session.messages[1].calls[0].arguments.clear()
    assert session.messages[1].calls[0].arguments == {"path": "kept"}


@pytest.mark.parametrize(
    ("model", "api"), list(zip(ADAPTER_MODELS, ["anthropic", "openai", "gemini", "openai-chat"], strict=True))
)
def test_an_export_is_valid_input_for_its_api(create_two_turn_session, model, api):
    items = create_two_turn_session(OPUS).export(api)[:-1]
    field = "messages" if api in ("anthropic", "openai-chat") else "input"
    body = {"model": model.rpartition(":")[2], field: items, **({"max_tokens": 9} if api == "anthropic" else {})}
    prompt = read_prompt(body, api, check=True)
    assert [result.text for result in prompt.results] == ["files.read done", "b done"]
    assert "Be brief." not in prompt.text
    assert "[Tool change]" not in prompt.text


@every_adapter
@every_session_class
def test_say_adds_a_user_message_during_a_run(create_session, sim, stub_tools, model, kind):
    session = create_session(
        model, kind, tools=[stub_tools.create_tool("a", lambda: session.say("From a tool.")), stub_tools.b]
    )
    sim.script(
        Reply(calls=[Call("a"), Call("b")]), lambda prompt: session.say("While it answers.") or "Early.", "Late."
    )
    assert resolve_result(session.run("Go.")).text == "Late."
    assert [exchange.prompt.last_user_text for exchange in sim.exchanges] == [
        "Go.",
        "From a tool.",
        "While it answers.",
    ]
    assert [message.role for message in session.messages][1:] == [
        "assistant",
        "tool",
        "tool",
        *["user", "assistant"] * 2,
    ]
    assert_append_only(sim)
