"""The keyword arguments of a new session and of a resumed one."""

import math

import pytest
from support import CHAT, GEMINI, GPT, OPUS, every_session_class, get_last_prompt, resolve_result

from harness import ConfigError, Message, Session


@pytest.mark.parametrize(
    ("model", "options", "expected"),
    [
        (OPUS, {"stop_sequences": ["X"]}, {"output_config": {"effort": "low"}, "max_tokens": 99}),
        (GPT, {"text": {"verbosity": "low"}}, {"reasoning": {"effort": "low"}, "store": False}),
        (
            GEMINI,
            {"generation_config": {"seed": 1}},
            {"generation_config": {"thinking_level": "low", "max_output_tokens": 99, "seed": 1}, "store": False},
        ),
        (CHAT, {"temperature": 0}, {"reasoning_effort": "low"}),
    ],
)
def test_vendor_options_and_headers_are_forwarded(create_session, sim, model, options, expected):
    create_session(model, effort="low", max_tokens=99, options=options, headers={"x-team": "blue"}).run("Go.")
    assert get_last_prompt(sim).body.items() >= {**options, **expected}.items()
    assert get_last_prompt(sim).headers["x-team"] == "blue"


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ({"offerd": []}, "Did you mean 'offered'"),
        ({"temperature": 0}, "options={'temperature'"),
        ({"options": {"tools": []}}, "cannot set 'tools'"),
        ({"options": {"metadata": {"api_key": "k"}}}, "would be stored"),
        ({"strategy": "mask"}, "It has: auto, native, reveal, notice"),
        ({"strategy": "nativ"}, "Did you mean 'native'"),
        ({"timeout": "30"}, "number of seconds"),
        ({"headers": {"a": 1}}, "mapping of strings to strings"),
        ({"max_steps": 0}, "above 0"),
        ({"budget": "lots"}, "dollars"),
        ({"cache_ttl": "2h"}, "300 or 3,600"),
        ({"platform": "aws"}, "no platform"),
        ({"base_url": "localhost:80"}, "absolute URL"),
        ({"tools": [{"name": "x"}]}, r"Tool\(name="),
    ],
)
def test_an_invalid_argument_raises_an_error_that_names_the_fix(create_session, arguments, expected_text):
    with pytest.raises(ConfigError, match=expected_text):
        create_session(OPUS, **arguments)


@pytest.mark.parametrize("prompt", ["", "  ", [], 3])
def test_an_invalid_prompt_is_rejected(create_session, prompt):
    with pytest.raises(ConfigError, match="prompt"):
        create_session(OPUS).run(prompt)


@pytest.mark.parametrize("name", ["instructions", "system_prompt", "system_instruction"])
def test_another_frameworks_name_for_the_system_prompt_hints_at_system(name):
    with pytest.raises(ConfigError, match="as system="):
        Session(OPUS, **{name: "Be brief."})


@pytest.mark.parametrize(
    ("name", "value"),
    [*(("timeout", value) for value in (-1, 0, math.nan, math.inf, True)), ("max_retries", -1), ("max_retries", True)],
)
def test_an_invalid_timeout_or_retry_limit_is_rejected(name, value):
    with pytest.raises(ConfigError, match=f"{name} must be"):
        Session(OPUS, **{name: value})


@every_session_class
def test_resume_accepts_the_creation_arguments_and_keeps_the_stored_state(sim, stub_tools, tmp_path, kind):
    arguments = {
        "model": OPUS,
        "tools": [stub_tools.refund, stub_tools.write],
        "offered": ["refund", stub_tools.read],
        "messages": [Message("user", "Hello.")],
        **sim.connection,
    }
    session = kind(journal=tmp_path / "chat.jsonl", **arguments)
    session.retract("refund")
    session.offer("write")
    resolve_result(session.close())
    resumed = kind.resume(tmp_path / "chat.jsonl", **arguments)
    assert resumed.offered == {"read", "write"}
    assert len(resumed.messages) == 1
    resolve_result(resumed.close())


def test_the_cached_content_option_is_rejected(create_session, stub_tools):
    with pytest.raises(ConfigError, match="cannot set 'cached_content'"):
        create_session(GEMINI, tools=[stub_tools.a], strategy="mask", options={"cached_content": "cachedContents/x"})


def test_the_default_strategy_depends_on_the_platform_and_capability_overrides(create_session):
    def get_default_strategy(**options):
        return create_session("anthropic.claude-fable-5-2", **options).strategies[0]

    assert get_default_strategy() == "native"
    assert get_default_strategy(platform="bedrock-mantle") == "reveal"
    assert get_default_strategy(capabilities={"native": False}) == "reveal"


def test_explain_suggests_the_nearest_name_for_an_unknown_model(create_session):
    assert "Did you mean 'claude-opus-5'" in create_session("claude-opus5").explain()


def test_a_constructor_only_setting_cannot_be_assigned(create_session):
    session = create_session(OPUS)
    with pytest.raises(ConfigError, match="max_steps is set when"):
        session.max_steps = 5
