"""API keys and other secrets never reach errors, logs, journals or the model."""

import logging
import traceback

import pytest
from support import (
    GEMINI,
    GPT,
    OPUS,
    every_adapter,
    every_session_class,
    get_last_prompt,
    get_result_texts,
    resolve_result,
)

from harness import AuthenticationError, RequestError, ToolError
from harness.testing import Call, Fault, Reply

SECRET = "sk-test-0123456789abcdef"


@every_adapter
@every_session_class
@pytest.mark.parametrize(("status", "error"), [(401, AuthenticationError), (400, RequestError), (404, RequestError)])
def test_a_key_never_reaches_an_error_a_log_or_a_journal(create_session, sim, caplog, model, kind, status, error):
    session = create_session(model, kind, api_key=SECRET)
    sim.script(Fault(status, f"Incorrect key {SECRET}."))
    with caplog.at_level(logging.DEBUG, "harness"), pytest.raises(error, match=r"\[redacted\]") as raised:
        resolve_result(session.run("Go."))
    outputs = [
        *traceback.format_exception(raised.value),
        caplog.text,
        session.dumps(),
        session.explain(),
        repr(session),
    ]
    assert SECRET not in "".join(outputs)
    assert resolve_result(session.run()).stop == "end"
    assert get_last_prompt(sim).last_user_text == "Go."


@pytest.mark.parametrize(
    ("model", "variable"), [(OPUS, "ANTHROPIC_API_KEY"), (GPT, "OPENAI_API_KEY"), (GEMINI, "GEMINI_API_KEY")]
)
def test_a_missing_key_error_names_the_environment_variable(create_session, sim, monkeypatch, model, variable):
    session = create_session(model, api_key=None)
    with pytest.raises(AuthenticationError, match=variable):
        session.run("Lost?")
    monkeypatch.setenv(variable, f"{SECRET}\n")
    with pytest.raises(AuthenticationError, match="line break"):
        session.run("Lost?")
    monkeypatch.setenv(variable, "dummy")
    session.run("Go.")
    assert get_last_prompt(sim).last_user_text == "Go."


def test_a_key_in_the_url_is_redacted(create_session, sim):
    session = create_session(OPUS, base_url=sim.url.replace("//", f"//user:{SECRET}@"))
    sim.script(Fault(404, f"Unknown login {SECRET}."))
    with pytest.raises(RequestError, match="redacted"):
        session.run("Go.")
    assert SECRET not in session.dumps()


def test_a_tool_exceptions_message_reaches_neither_the_vendor_nor_the_journal(create_session, sim, stub_tools, caplog):
    def connect():
        raise OSError("cannot reach postgresql://app:hunter2secret@db/orders")

    def find_order():
        raise ToolError("There is no such order.")

    session = create_session(OPUS, tools=[connect, find_order])
    sim.script(Reply(calls=[Call("connect"), Call("find_order")]))
    session.run("Go.")
    assert get_result_texts(sim) == ["The tool failed with OSError.", "There is no such order."]
    assert "hunter2secret" not in session.dumps() + caplog.text
    assert "Traceback" in caplog.text
    assert "cannot reach postgresql://" in caplog.text
