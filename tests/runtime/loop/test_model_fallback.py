"""`fallback=` switches to another model when the current one is unavailable."""

import pytest
from support import GEMINI, GPT, OPUS, SONNET, collect_events, every_session_class, get_last_prompt

from harness import ConfigError, RequestError, Retry, UnavailableError
from harness.testing import Call, Fault


@every_session_class
@pytest.mark.parametrize("status", [429, 529])
def test_an_unavailable_model_is_replaced_during_a_run(create_session, sim, stub_tools, kind, status):
    fallback = [SONNET, {"model": GPT, **sim.connection}]
    settings = {
        "effort": "low",
        "max_tokens": 777,
        "cache_ttl": "1h",
        "options": {"stop_sequences": ["X"]},
        "strategy": "native",
    }
    session = create_session(OPUS, kind, tools=[stub_tools.a], fallback=fallback, max_retries=0, **settings)
    sim.script(Call("a"), Fault(status), Fault(status), "Done.")
    events = collect_events(session, "Go.")

    assert [exchange.prompt.model for exchange in sim.exchanges] == [OPUS, OPUS, SONNET, GPT]
    assert events[-1].text == "Done."
    assert session.model == GPT
    assert stub_tools.executed == ["a"]
    assert sum(isinstance(event, Retry) for event in events) == 2
    sonnet_body, gpt_body = sim.exchanges[2].prompt.body, get_last_prompt(sim).body
    assert sonnet_body["stop_sequences"] == ["X"]
    assert sonnet_body["max_tokens"] == 777
    assert gpt_body["reasoning"] == {"effort": "low"}
    assert gpt_body["max_output_tokens"] == 777
    assert "stop_sequences" not in gpt_body


def test_the_primary_model_is_a_fallback_for_the_others_and_its_settings_are_restored(create_session, sim):
    fallback = [{"model": GEMINI, "max_retries": 0, **sim.connection}]
    session = create_session(OPUS, fallback=fallback, max_retries=0, options={"stop_sequences": ["X"]})
    sim.script(Fault(503), "One.", Fault(503), "Two.", Fault(503), Fault(503))
    assert session.run("Go.").text == "One."
    assert session.run("Go.").text == "Two."
    assert get_last_prompt(sim).model == OPUS
    assert get_last_prompt(sim).body["stop_sequences"] == ["X"]
    with pytest.raises(UnavailableError):
        session.run("Go.")
    assert len(sim.exchanges) == 6


def test_a_fallback_without_an_api_key_is_skipped(create_session, sim, caplog):
    session = create_session(OPUS, fallback=[GPT, SONNET], max_retries=0)
    sim.script(Fault(503))
    session.run("Go.")
    assert [exchange.prompt.model for exchange in sim.exchanges] == [OPUS, SONNET]
    assert "OPENAI_API_KEY" in caplog.text


def test_a_rejected_request_does_not_trigger_a_fallback(create_session, sim):
    sim.script(Fault(400))
    with pytest.raises(RequestError):
        create_session(OPUS, fallback=[SONNET]).run("Go.")
    assert len(sim.exchanges) == 1


@pytest.mark.parametrize("fallback", [["no-such-model"], [{"api_key": "x"}], [{"model": GPT, "max_tokens": -1}], [3]])
def test_an_invalid_fallback_is_rejected_at_construction(create_session, fallback):
    with pytest.raises(ConfigError):
        create_session(OPUS, fallback=fallback)


def test_a_fallbacks_settings_do_not_apply_to_other_models(create_session, sim):
    fallback = {"model": GPT, "effort": "low", "max_tokens": 77, "max_retries": 0, **sim.connection}
    session = create_session(OPUS, effort="high", max_retries=0, fallback=[fallback])
    sim.script(Fault(503), "One.", Fault(503), "Two.")
    session.run("Go.")
    session.run("Go.")
    assert session.model == OPUS
    assert session.effort == "high"
    assert get_last_prompt(sim).body["max_tokens"] == 16_000
