"""Ollama truncates a long prompt silently, so a session checks the context window first."""

import pytest
from support import PNG, collect_events, every_session_class, resolve_result

from harness import ContextWindowError, Session
from harness.providers.endpoint import Endpoint
from harness.providers.plugin_registry import load_installed_plugins
from harness.simulator import Simulator
from harness.testing import Call

CONTEXT_WINDOW = 4096
OLLAMA = "ollama:granite"
LONG_TEXT = "word " * 2000  # About 2,400 tokens.


@pytest.fixture
def sim():
    with Simulator(ollama_context_length=CONTEXT_WINDOW) as simulator:
        yield simulator


@every_session_class
def test_overflow_raises_before_the_request_is_sent(create_session, sim, kind):
    session = create_session(OLLAMA, kind)
    with pytest.raises(ContextWindowError, match=r"4,096 tokens.*OLLAMA_CONTEXT_LENGTH"):
        resolve_result(session.run(LONG_TEXT * 2))
    assert sim.exchanges == []


def test_overflow_raises_in_a_stream(create_session):
    with pytest.raises(ContextWindowError):
        collect_events(create_session(OLLAMA), LONG_TEXT * 2)


def test_overflow_from_a_tool_result_raises(create_session, sim, stub_tools):
    session = create_session(OLLAMA, tools=[stub_tools.create_tool("read", lambda **arguments: LONG_TEXT)])
    sim.script(Call("read", {"path": "a"}), Call("read", {"path": "b"}))
    with pytest.raises(ContextWindowError):
        session.run(["Read both.", PNG])
    assert stub_tools.executed == ["read", "read"]


def test_auto_compact_keeps_every_prompt_within_the_window(create_session, sim):
    session = create_session(OLLAMA, auto_compact=True)
    for _ in range(3):
        assert session.run(LONG_TEXT).stop == "end"
    assert max(exchange.prompt.tokens for exchange in sim.exchanges) <= CONTEXT_WINDOW


@pytest.mark.parametrize("prompt", ["Hello.", LONG_TEXT], ids=["short", "long"])
def test_reply_cannot_exceed_the_window(create_session, sim, prompt):
    create_session(OLLAMA).run("Load the model.")
    create_session(OLLAMA).run(prompt)
    last_prompt = sim.exchanges[-1].prompt
    assert last_prompt.tokens + last_prompt.body["max_tokens"] <= CONTEXT_WINDOW


def test_smaller_max_tokens_is_kept(create_session, sim):
    create_session(OLLAMA, max_tokens=50).run(LONG_TEXT)
    assert sim.exchanges[-1].prompt.body["max_tokens"] == 50


def test_cloud_model_is_not_checked(create_session):
    assert create_session("ollama:gpt-oss:120b-cloud").run(LONG_TEXT * 2).stop == "end"


def test_request_succeeds_without_the_native_api(simulator):
    with Session(OLLAMA, **simulator.connection) as session:
        assert session.run("Hello.").stop == "end"


@pytest.mark.parametrize(
    ("model", "base_url", "expected_check"),
    [("openai-chat:granite", "http://127.0.0.1:11434/v1", True), (OLLAMA, "https://ollama.com", False)],
)
def test_base_url_determines_whether_preflight_runs(model, base_url, expected_check):
    assert (Endpoint(model, {"base_url": base_url}, load_installed_plugins()).preflight is not None) is expected_check
