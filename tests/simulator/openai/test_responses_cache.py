"""Prompt caching on the Responses API."""

import pytest
from simulator.openai.builders import (
    LONG_TEXT,
    build_addition,
    build_allow_list,
    build_message,
    build_tool,
    build_update,
    get_cached_tokens,
)

from harness.simulator import first_difference


def test_additions_allow_lists_and_updates_hit_the_cache(sim, create_response):
    written_tokens = create_response(build_message(LONG_TEXT)).usage.input_tokens_details.cache_write_tokens
    assert (
        get_cached_tokens(create_response(build_message(LONG_TEXT), build_addition("c"), **build_allow_list("a", "c")))
        == written_tokens
    )
    assert written_tokens > 4000
    assert (
        get_cached_tokens(
            create_response(build_message(LONG_TEXT), build_update(remove=[{"type": "function", "name": "a"}]))
        )
        == written_tokens
    )
    assert [exchange.prompt.callable for exchange in sim.exchanges] == [{"a", "b"}, {"a", "c"}, {"b"}]
    assert get_cached_tokens(create_response(build_message(LONG_TEXT), tools=[build_tool("b")])) == 0
    assert first_difference(sim.exchanges[0].prompt, sim.exchanges[-1].prompt) == "tools.0: tool 'a' removed"
    sim.ignore = ["mask_cache"]
    assert [
        bool(get_cached_tokens(create_response(build_message(LONG_TEXT), **build_allow_list("a")))) for _ in range(2)
    ] == [False, True]


@pytest.mark.parametrize("breakpoint_fields", [{}, {"prompt_cache_breakpoint": {"mode": "explicit"}}])
def test_conversations_share_a_prefix_only_at_an_explicit_breakpoint(create_response, breakpoint_fields):
    create_response(build_message(LONG_TEXT, "developer", **breakpoint_fields), build_message("one"))
    assert bool(
        get_cached_tokens(
            create_response(build_message(LONG_TEXT, "developer", **breakpoint_fields), build_message("two"))
        )
    ) is bool(breakpoint_fields)


@pytest.mark.parametrize(("ttl", "expects_hit"), [("30m", False), ("12h", True)])
def test_an_entry_expires_after_its_ttl(sim, create_response, ttl, expects_hit):
    create_response(build_message(LONG_TEXT), prompt_cache_options={"ttl": ttl})
    sim.clock.advance(1801)
    assert bool(get_cached_tokens(create_response(build_message(LONG_TEXT)))) is expects_hit


@pytest.mark.parametrize(("model", "expects_hit"), [("gpt-6.1-sol", True), ("gpt-6.2-sol", False)])
def test_instructions_are_not_cached_from_gpt_6_2(create_response, model, expects_hit):
    create_response(build_message("hi"), instructions=LONG_TEXT, model=model)
    assert (
        bool(get_cached_tokens(create_response(build_message("hi"), instructions=LONG_TEXT, model=model)))
        is expects_hit
    )


@pytest.mark.parametrize(("model", "expected_read"), [("gpt-5.5", 4096), ("gpt-5.4-2026-03-05", 4736)])
def test_earlier_models_round_reads_down_and_bill_no_writes(create_response, model, expected_read):
    assert (
        create_response(
            build_message(LONG_TEXT), build_message("one"), model=model
        ).usage.input_tokens_details.cache_write_tokens
        == 0
    )
    assert (
        get_cached_tokens(create_response(build_message(LONG_TEXT), build_message("two"), model=model)) == expected_read
    )


def test_diagnostics_compare_a_request_with_a_prewarming_request(create_response):
    first = create_response(build_message(LONG_TEXT), prompt_cache_options={"prewarm": True})
    options = {"prompt_cache_options": {"comparison_response_id": first.id}}
    assert first.output == []
    assert create_response(build_message(LONG_TEXT), **options).prompt_cache_diagnostics.type == "cache_hit"
    assert (
        create_response(build_message(LONG_TEXT), tools=[build_tool("a")], **options).prompt_cache_diagnostics.reason
        == "tools_changed"
    )
