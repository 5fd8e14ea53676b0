"""Servers that reject a `tool_choice` which forces a call."""

import pytest
from support import get_last_prompt

from harness import ConfigError, RequestError

DEEPSEEK, KIMI_K2 = "deepseek:deepseek-v4-pro", "kimi:kimi-k2.6"
THINKING_DISABLED = {"thinking": {"type": "disabled"}}


@pytest.mark.parametrize(
    "model", [DEEPSEEK, KIMI_K2, "deepseek:deepseek-reasoner", "together:deepseek-ai/DeepSeek-V4-Pro"]
)
def test_forced_call_is_a_config_error(create_session, stub_tools, model):
    with pytest.raises(ConfigError, match="cannot be forced"):
        create_session(model, tools=[stub_tools.read], tool_choice="required")


def test_error_names_the_options_that_allow_it(create_session, stub_tools):
    with pytest.raises(ConfigError, match=r"options=.*'thinking'.*'disabled'"):
        create_session(DEEPSEEK, tools=[stub_tools.read], tool_choice="required")


@pytest.mark.parametrize(
    ("model", "options"),
    [(DEEPSEEK, THINKING_DISABLED), (DEEPSEEK, {"extra_body": THINKING_DISABLED}), ("kimi:kimi-k3", {})],
)
def test_forced_call_is_sent_where_it_is_accepted(create_session, sim, stub_tools, model, options):
    create_session(model, tools=[stub_tools.read], tool_choice="required", options=options).run("Go.")
    assert get_last_prompt(sim).body["tool_choice"] == "required"


@pytest.mark.parametrize("model", [DEEPSEEK, KIMI_K2])
def test_simulator_rejects_a_forced_call(create_session, stub_tools, model):
    create_session.refusals_expected = True
    session = create_session(
        model, tools=[stub_tools.read], tool_choice="required", capabilities={"forced_choice": True}
    )
    with pytest.raises(RequestError, match="tool_choice"):
        session.run("Go.")
