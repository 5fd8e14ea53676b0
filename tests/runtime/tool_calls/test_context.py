"""A tool's access to its session and to the application's `context=`."""

import json

import pytest
from support import OPUS, every_session_class, get_last_prompt, get_result_texts, resolve_result

from harness import AsyncSession, Context, Session, StateError, current_session
from harness.testing import Call


@every_session_class
def test_a_tool_receives_a_context_that_is_never_sent_or_stored(create_session, sim, kind):
    def describe_caller(context: Context[str]) -> str:
        return f"{len(context.value)} {context.call.name} {context.session is child}"

    child = create_session(OPUS, kind, tools=[describe_caller], context="the-secret-user").child()
    sim.script(Call("describe_caller", {"context": "forged"}), Call("describe_caller"))
    resolve_result(child.run("Go."))
    assert get_result_texts(sim)[1] == "15 describe_caller True"
    assert "the-secret-user" not in child.dumps() + str(get_last_prompt(sim).body)
    assert "context" not in str(get_last_prompt(sim).definitions)


def test_current_session_checks_the_session_class(create_session, sim, caplog):
    def get_model_name():
        return json.dumps(current_session(Session).model)

    sim.script(Call("get_model_name"), "Done.", Call("get_model_name"))
    create_session(OPUS, tools=[get_model_name]).run("Go.")
    assert get_result_texts(sim) == [f'"{OPUS}"']
    resolve_result(create_session(OPUS, AsyncSession, tools=[get_model_name]).run("Go."))
    assert "not by a Session" in caplog.text


def test_current_session_raises_outside_a_tool(create_session, sim, stub_tools):
    sim.script(Call("a"), "Done.")
    create_session(OPUS, tools=[stub_tools.a]).run("Go.")
    with pytest.raises(StateError, match="only inside a tool"):
        current_session()
