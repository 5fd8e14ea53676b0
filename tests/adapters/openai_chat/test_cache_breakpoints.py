"""Cache breakpoints for Claude on OpenRouter's Chat Completions API."""

import pytest
from support import (
    LONG_SYSTEM_PROMPT,
    get_last_body_text,
)


@pytest.mark.parametrize(("capabilities", "expected_hit"), [({}, True), ({"breakpoints": False}, False)])
def test_claude_on_openrouter_chat_is_cached_only_with_breakpoints(create_session, sim, capabilities, expected_hit):
    options = {"system": LONG_SYSTEM_PROMPT, "platform": "openrouter", "capabilities": capabilities}
    session = create_session("openai-chat:anthropic/claude-haiku-4.5", **options)
    session.run("One.")
    session.run("Two.")
    create_session("openai-chat:anthropic/claude-haiku-4.5", **options).run("Another conversation.")
    assert [exchange.usage.cache_read > 9000 for exchange in sim.exchanges] == [False, expected_hit, expected_hit]


def test_rejected_breakpoints_are_omitted(create_session, sim):
    create_session.refusals_expected = True
    sim.off = "auto_cache"
    create_session("openai-chat:anthropic/claude-haiku-4.5", system=LONG_SYSTEM_PROMPT, platform="openrouter").run(
        "One."
    )
    assert "cache_control" not in get_last_body_text(sim)
