"""Appending tools on OpenAI-compatible servers without invalidating the prompt cache."""

import pytest
from support import (
    LONG_SYSTEM_PROMPT,
    get_last_body_text,
    get_last_prompt,
    get_rewrite_reasons,
    get_strategies_used,
)

from harness import Session
from harness.adapters.openai_chat.codec import OpenAIChatCodec
from harness.simulator import first_difference
from harness.testing import Call

KIMI, BASETEN = "kimi:kimi-k3", "baseten:deepseek-ai/DeepSeek-V4.1-Flash"
OPENROUTER_CLAUDE = "openrouter:anthropic/claude-haiku-5.5"


@pytest.mark.parametrize("model", [KIMI, BASETEN])
def test_appended_tool_is_callable_after_resume(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a, stub_tools.b], offered=["a"], system=LONG_SYSTEM_PROMPT)
    session.run("One.")
    session.offer("b")
    session.run("Two.")
    with Session.loads(
        session.dumps(), tools=[stub_tools.a, stub_tools.b], clock=sim.clock, **sim.connection
    ) as resumed:
        resumed.run("Three.")
    assert "b" in get_last_prompt(sim).callable
    assert first_difference(sim.exchanges[-2].prompt, get_last_prompt(sim)) is None


def run_with_two_offers(create_session, sim, stub_tools, model, **options):
    """Offer two large tools, one between turns and one during a tool loop, and return the session."""
    large_tools = [stub_tools.create_tool(name, description=f"The {name} tool. " * 600) for name in ("kv", "sql")]
    stub_tools.create_tool("open", lambda: session.offer("sql"))
    session = create_session(
        model, tools=[stub_tools.open, *large_tools], offered=["open"], system=LONG_SYSTEM_PROMPT, **options
    )
    session.run("One.")
    assert get_last_prompt(sim).visible.isdisjoint({"kv", "sql"})
    session.offer("kv")
    sim.script(Call("open"), Call("sql"), "Done.")
    session.run("Two.")
    assert {"kv", "sql"} <= get_last_prompt(sim).callable
    assert stub_tools.executed[-1] == "sql"
    return session


@pytest.mark.parametrize(
    ("model", "strategy", "cache_granularity"),
    [(KIMI, "native", 1), (BASETEN, "reveal", 256), (OPENROUTER_CLAUDE, "native", 1)],
)
def test_offer_preserves_the_cached_prefix(create_session, sim, stub_tools, model, strategy, cache_granularity):
    session = run_with_two_offers(create_session, sim, stub_tools, model)
    assert get_strategies_used(session)[:3] == [strategy] * 3
    assert get_rewrite_reasons(session) == []
    for before, after in zip(sim.exchanges, sim.exchanges[1:], strict=False):
        assert 0 <= before.prompt.tokens - after.usage.cache_read < cache_granularity + 4


@pytest.mark.parametrize("model", [KIMI, BASETEN, OPENROUTER_CLAUDE])
def test_resend_strategy_invalidates_the_cache(create_session, sim, stub_tools, model):
    run_with_two_offers(create_session, sim, stub_tools, model, strategy="resend")
    assert [exchange.usage.cache_read > 9000 for exchange in sim.exchanges] == [False, False, False, True]


@pytest.mark.parametrize(("model", "feature"), [(KIMI, "additional_tools"), (BASETEN, "defer_loading")])
def test_rejected_loading_mechanism_falls_back_to_resend(create_session, sim, stub_tools, model, feature):
    create_session.refusals_expected = True
    sim.off = feature
    session = run_with_two_offers(create_session, sim, stub_tools, model)
    assert sum(exchange.refused for exchange in sim.exchanges) == 1
    assert get_strategies_used(session)[-2] == "resend"


@pytest.mark.parametrize("model", [KIMI, BASETEN, OPENROUTER_CLAUDE])
def test_unknown_host_uses_resend(create_session, sim, stub_tools, model):
    session = run_with_two_offers(create_session, sim, stub_tools, model, platform=None)
    assert get_strategies_used(session)[1:3] == ["resend", "resend"]
    assert 'platform="direct"' in session.explain()


def test_claude_on_openrouter_uses_the_messages_api_by_reference(create_session, sim, stub_tools):
    run_with_two_offers(create_session, sim, stub_tools, OPENROUTER_CLAUDE)
    assert get_last_prompt(sim).api == "anthropic"
    assert get_last_prompt(sim).body["model"] == "anthropic/claude-haiku-5.5"
    assert "tool_addition" in get_last_body_text(sim)
    assert "tool_definition" not in get_last_body_text(sim)


def test_codec_without_quirks_supports_no_optional_capability():
    expected = {"native", "inline", "reveal", "deferral", "breakpoints", "strict", "grammar_mask"}
    assert OpenAIChatCodec("kimi-k3", {}).lacks == expected
