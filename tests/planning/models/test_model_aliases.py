"""Aliases and variants of a model id keep the model's capabilities."""

import pytest
from support import get_rewrite_reasons, get_strategies_used

from harness.planning.models.table import lookup_capabilities


@pytest.mark.parametrize(
    ("model", "expected_strategy"),
    [
        ("claude-opus-5@default", "native"),
        ("gpt-6.2-sol-healthcare", "native"),
        ("gpt-6.3-astra-law", "native"),
        ("gpt-6.2-cyber", "native"),
        ("gpt-6-rosalind", "native"),
        ("gemini-4-helium", "native"),
        ("gemini-flash-latest", "reveal"),
        ("kimi:kimi-k3.1-pro-highspeed", "native"),
        ("openrouter:~anthropic/claude-opus-latest", "native"),
    ],
)
def test_offer_keeps_the_prefix(create_session, stub_tools, caplog, model, expected_strategy):
    session = create_session(model, tools=[stub_tools.read, stub_tools.write], offered=["read"])
    session.run("One.")
    session.offer("write")
    session.run("Two.")
    assert get_strategies_used(session)[-1] == expected_strategy
    assert get_rewrite_reasons(session) == []
    assert "not in the model table" not in caplog.text


@pytest.mark.parametrize("model", ["gemini-pro-latest", "gemini-flash-lite-latest", "gemini-4-neon-cyber-permissive"])
def test_gemini_alias_has_a_prefix_cache(model):
    assert lookup_capabilities("gemini", model).prefix_cache
