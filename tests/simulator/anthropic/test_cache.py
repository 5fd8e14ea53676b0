"""Prompt caching on the Messages API."""

import pytest
from simulator.anthropic.builders import (
    AUTO_CACHE,
    LONG_TEXT,
    TOOLS,
    build_breakpoint_text,
    build_system,
    build_tool_change,
    build_user,
)


@pytest.mark.parametrize(("appended_count", "expects_hit"), [(19, True), (20, False)])
def test_a_breakpoint_looks_back_20_positions(create_message, appended_count, expects_hit):
    create_message(build_user(LONG_TEXT), **AUTO_CACHE)
    assert (
        bool(create_message(build_user(LONG_TEXT, *"x" * appended_count), **AUTO_CACHE).usage.cache_read_input_tokens)
        is expects_hit
    )


@pytest.mark.parametrize(
    ("ttl", "idle_seconds", "expects_hit"), [("5m", 299, True), ("5m", 301, False), ("1h", 3599, True)]
)
def test_each_cache_read_refreshes_the_ttl(sim, create_message, ttl, idle_seconds, expects_hit):
    assert (
        getattr(
            create_message(build_user(build_breakpoint_text(LONG_TEXT, ttl))).usage.cache_creation,
            f"ephemeral_{ttl}_input_tokens",
        )
        > 6000
    )
    for _ in range(2):
        sim.clock.advance(idle_seconds)
        assert (
            bool(create_message(build_user(build_breakpoint_text(LONG_TEXT, ttl))).usage.cache_read_input_tokens)
            is expects_hit
        )


def test_a_prefix_below_the_minimum_is_not_cached(create_message):
    assert create_message(build_user("hi"), **AUTO_CACHE).usage.cache_creation_input_tokens == 0


def test_a_longer_ttl_rewrites_the_cached_prefix(create_message):
    create_message(build_user(build_breakpoint_text(LONG_TEXT)))
    assert create_message(build_user(LONG_TEXT, build_breakpoint_text("more", "1h"))).usage.cache_read_input_tokens == 0


def test_prewarming_writes_the_cache_without_consuming_the_script(sim, create_message):
    sim.script("kept")
    assert create_message(build_user(LONG_TEXT), max_tokens=0, **AUTO_CACHE).content == []
    reply = create_message(build_user(LONG_TEXT), **AUTO_CACHE)
    assert reply.content[0].text == "kept"
    assert reply.usage.cache_read_input_tokens


def test_diagnostics_name_the_changed_section(create_message):
    first = create_message(build_user(LONG_TEXT), diagnostics={"previous_message_id": None}, **AUTO_CACHE)
    options = {"diagnostics": {"previous_message_id": first.id}, **AUTO_CACHE}
    assert create_message(build_user(LONG_TEXT, "more"), **options).diagnostics is None
    assert (
        create_message(build_user(LONG_TEXT), tools=TOOLS[:1], **options).diagnostics.cache_miss_reason.type
        == "tools_changed"
    )
    assert (
        create_message(build_user(LONG_TEXT), system="new", **options).diagnostics.cache_miss_reason.type
        == "system_changed"
    )


def test_the_change_cache_fault_misses_after_each_tool_change(sim, create_message):
    sim.ignore = ["change_cache"]
    history = [build_user(LONG_TEXT), build_system(build_tool_change("addition", "b"))]
    reads = [create_message(*history[:n], **AUTO_CACHE).usage.cache_read_input_tokens for n in (1, 2, 2)]
    assert [bool(read) for read in reads] == [False, False, True]
