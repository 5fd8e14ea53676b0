"""Replies that end in a refusal, or are truncated by a limit."""

import pytest
from support import GEMINI, GPT, OPUS, collect_events, every_adapter, get_result_texts

from harness import ContextWindowError, RefusalError, ReplyError
from harness.testing import Call, Reply


@every_adapter
@pytest.mark.parametrize("stream", [False, True])
def test_a_refusal_raises_refusal_error_and_executes_no_call(create_session, sim, stub_tools, model, stream):
    session = create_session(model, tools=[stub_tools.a])
    sim.script(Reply("No.", [Call("a")], stop="refusal"), "Yes.")
    with pytest.raises(RefusalError):
        collect_events(session, "Go.") if stream else session.run("Go.")
    assert session.run("Something else.").text == "Yes."
    assert stub_tools.executed == []
    assert len(sim.exchanges) == 2


@every_adapter
def test_a_length_stop_is_never_reported_as_a_complete_reply(create_session, sim, model):
    session = create_session(model)
    sim.script(Reply("Half an ans", stop="length"), Reply(thinking="Long thoughts.", stop="length"))
    assert session.run("Go.").stop == "length"
    with pytest.raises(ReplyError, match="Raise max_tokens"):
        session.run("Again.")
    assert session.run("Once more.").stop == "end"


@pytest.mark.parametrize(
    ("model", "stop"),
    [
        *(
            (OPUS, stop)
            for stop in ("max_tokens", "server_timeout", "schema_enforcement_failed", "model_context_window_exceeded")
        ),
        *((GPT, stop) for stop in ("max_output_tokens", "max_messages", "steered", "reasoning_deadline_exceeded")),
        *((GEMINI, stop) for stop in ("incomplete", "budget_exceeded")),
    ],
)
def test_no_call_in_an_incomplete_reply_is_executed(create_session, sim, stub_tools, model, stop):
    sim.script(Reply(calls=[Call("a")], stop=stop), "Fine.")
    assert create_session(model, tools=[stub_tools.a]).run("Go.").text == "Fine."
    assert stub_tools.executed == []


@every_adapter
@pytest.mark.parametrize("stream", [False, True])
def test_a_truncated_call_gets_an_error_result_and_is_not_executed(create_session, sim, stub_tools, model, stream):
    session = create_session(model, tools=[stub_tools.write])
    sim.script(Reply(calls=[Call("write", {"path": "a", "text": "b"})], stop="length"))
    collect_events(session, "Go.") if stream else session.run("Go.")
    assert stub_tools.executed == []
    assert "cut off" in get_result_texts(sim)[0]


def test_exhausting_the_context_window_during_a_reply_raises(create_session, sim):
    sim.script(Reply("Part", stop="context"))
    with pytest.raises(ContextWindowError):
        create_session(OPUS).run("Go.")
