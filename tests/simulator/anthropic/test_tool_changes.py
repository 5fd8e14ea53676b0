"""Mid-conversation tool changes and system messages on the Messages API."""

import anthropic
import pytest
from simulator.anthropic.builders import (
    AUTO_CACHE,
    CALL_MESSAGE,
    INLINE_TOOLS_BETA,
    LONG_TEXT,
    TOOL_REFERENCE,
    TOOLS,
    build_assistant,
    build_inline_addition,
    build_result,
    build_system,
    build_tool,
    build_tool_change,
    build_user,
    replay_response,
)

from harness.simulator import Reply, first_difference


def test_appended_changes_hit_the_cache_and_editing_tools_invalidates_it(sim, create_message):
    first = create_message(build_user(LONG_TEXT), **AUTO_CACHE).usage
    assert sim.exchanges[-1].prompt.visible == {"a"}
    changes = build_system(
        build_tool_change("addition", "b"), build_tool_change("removal", "a"), build_inline_addition(build_tool("c"))
    )
    history = [build_user(LONG_TEXT), build_assistant("ok"), build_user("go"), changes]
    assert create_message(*history, **AUTO_CACHE).usage.cache_read_input_tokens == first.cache_creation_input_tokens
    assert first.cache_creation_input_tokens > 6000
    assert sim.exchanges[-1].prompt.visible == {"a", "b", "c"}
    assert sim.exchanges[-1].prompt.callable == {"b", "c"}
    assert create_message(*history, tools=[*TOOLS, build_tool("d")], **AUTO_CACHE).usage.cache_read_input_tokens == 0
    initial, appended, edited = (exchange.prompt for exchange in sim.exchanges)
    assert first_difference(initial, appended) is None
    assert first_difference(appended, edited) == "tools.2: tool 'd' inserted"


def test_sonnet_5_loads_a_tool_reference_and_ignores_system_text(sim, create_message):
    create_message(
        build_user("hi"),
        CALL_MESSAGE,
        build_user(build_result([TOOL_REFERENCE])),
        build_system("secret"),
        model="claude-sonnet-5",
    )
    assert sim.exchanges[-1].prompt.callable == {"a", "b"}
    assert "secret" not in sim.exchanges[-1].prompt.text


def test_a_turn_scoped_message_is_cleared_but_must_be_resent(sim, create_message):
    reminder = build_system("hurry", clear_at="next_user_message")
    create_message(build_user(LONG_TEXT), reminder, **AUTO_CACHE)
    assert create_message(
        build_user(LONG_TEXT), reminder, build_assistant("ok"), build_user("go"), **AUTO_CACHE
    ).usage.cache_read_input_tokens
    create_message(build_user(LONG_TEXT), build_assistant("ok"), build_user("go"))
    active, cleared, dropped = (exchange.prompt for exchange in sim.exchanges)
    assert "hurry" in active.text
    assert "hurry" not in cleared.text
    assert first_difference(active, cleared) is None
    assert first_difference(active, dropped).startswith("messages.1.content.0")


def test_a_tool_change_after_a_paused_turn_is_rejected(sim, create_message):
    sim.script(Reply(stop="pause"))
    paused = create_message(build_user("hi"))
    assert paused.stop_reason == "pause_turn"
    create_message(build_user("hi"), replay_response(paused))
    with pytest.raises(anthropic.BadRequestError, match="paused turn"):
        create_message(build_user("hi"), replay_response(paused), build_system(build_tool_change("removal", "a")))


def test_a_hosted_mcp_server_is_listed_called_and_removable(sim, create_message):
    sim.script(Reply("ok", hosted=["docs"]))
    options = {
        "betas": [INLINE_TOOLS_BETA, "mcp-client-2026-09-15"],
        "mcp_servers": [{"type": "url", "name": "docs", "url": "https://mcp.example"}],
        "tools": [build_tool("a"), {"type": "mcp_toolset", "mcp_server_name": "docs"}],
    }
    reply = create_message(build_user("hi"), **options)
    assert [block.type for block in reply.content] == ["mcp_tool_listing", "mcp_tool_use", "mcp_tool_result", "text"]
    removal = {"type": "tool_removal", "tool": {"type": "mcp_toolset_reference", "server_name": "docs"}}
    create_message(build_user("hi"), replay_response(reply), build_user("go"), build_system(removal), **options)
    assert [exchange.prompt.callable for exchange in sim.exchanges] == [{"a", "docs"}, {"a"}]


@pytest.mark.parametrize("feature", ["tool_changes", "inline_tools", "system_messages", "betas"])
def test_a_disabled_feature_is_rejected_and_an_ignored_one_is_dropped(sim, create_message, feature):
    sim.off = [feature]
    with pytest.raises(anthropic.BadRequestError):
        create_message(build_user("hi"), build_system(build_inline_addition(build_tool("c"))))
    sim.off, sim.ignore = [], [feature]
    create_message(build_user("hi"), build_system(build_inline_addition(build_tool("c"))))
    assert sim.exchanges[-1].prompt.visible == {"a"}
