"""Rejection of invalid Messages requests."""

import anthropic
import pytest
from simulator.anthropic.builders import (
    AUTO_CACHE,
    CALL_MESSAGE,
    TOOL_REFERENCE,
    TOOLS,
    build_assistant,
    build_breakpoint_text,
    build_result,
    build_system,
    build_tool,
    build_tool_change,
    build_user,
)


@pytest.mark.parametrize(
    ("messages", "options", "expected_error"),
    [
        ([build_system("x"), build_user("hi")], {}, "top-level 'system'"),
        ([build_user("hi"), build_assistant("a"), build_system("x"), build_user("hi")], {}, "must follow a 'user'"),
        ([build_user("hi"), build_system("x"), build_user("hi")], {}, "must precede an 'assistant'"),
        ([build_user("hi"), CALL_MESSAGE, build_system("x"), build_user(build_result())], {}, "without `tool_result`"),
        ([build_user("hi"), CALL_MESSAGE, build_user("note", build_result())], {}, "without `tool_result`"),
        (
            [build_user("hi"), CALL_MESSAGE, build_user(build_result()), CALL_MESSAGE, build_user(build_result())],
            {},
            "ids must be unique",
        ),
        ([build_user("hi"), CALL_MESSAGE, build_user(build_result("", is_error=True))], {}, "cannot be empty"),
        (
            [build_user("hi"), CALL_MESSAGE, build_user(build_result([TOOL_REFERENCE, {"type": "text", "text": "x"}]))],
            {},
            "cannot be mixed",
        ),
        (
            [build_user("hi"), CALL_MESSAGE, build_user(build_result([TOOL_REFERENCE]))],
            {"tools": [build_tool("a")]},
            "'b' not found",
        ),
        ([build_user("hi"), build_system(build_tool_change("removal", "z"))], {}, "unknown tool 'z'"),
        (
            [build_user("hi"), build_system(build_tool_change("addition", "b"))],
            {"betas": []},
            "Input tag 'tool_addition'",
        ),
        (
            [build_user("hi"), build_system(build_tool_change("addition", "b"))],
            {"model": "claude-sonnet-5"},
            "not supported on this model",
        ),
        (
            [build_user("hi"), build_system("x")],
            {"model": "claude-haiku-4-5-20251001"},
            "role 'system' is not supported",
        ),
        ([build_user("hi"), build_system("x", clear_at="next_user_message")], {"betas": []}, "clear_at: Extra inputs"),
        (
            [build_user("hi"), build_system(build_tool_change("removal", "a"), clear_at="next_user_message")],
            {},
            "text blocks only",
        ),
        ([build_user("hi"), build_assistant("prefill")], {}, "prefill"),
        ([build_user("")], {}, "non-empty"),
        ([build_user("hi")], {"tools": TOOLS[1:]}, "All tools cannot be deferred"),
        (
            [build_user("hi")],
            {"tools": [build_tool("a"), build_tool("b", defer_loading=True, **AUTO_CACHE)]},
            "cannot use prompt caching",
        ),
        ([build_user("hi")], {"tools": [build_tool("a"), build_tool("a")]}, "must be unique"),
        ([build_user("hi")], {"tools": [build_tool("files.read")]}, "should match pattern"),
        (
            [build_user("hi")],
            {"tools": [build_tool("a", input_schema={"type": "object", "anyOf": []})]},
            "at the top level",
        ),
        ([build_user(*map(build_breakpoint_text, "abcd"), "e")], AUTO_CACHE, "Found 5"),
        ([build_user(build_breakpoint_text("a"), build_breakpoint_text("b", "1h"))], {}, "must not come after"),
        (
            [build_user("hi")],
            {"model": "claude-opus-5-6", "tool_choice": {"type": "any"}},
            "not supported for this model",
        ),
        ([build_user("hi")], {"extra_body": {"temperature": 0}}, "temperature"),
    ],
)
def test_an_invalid_request_is_rejected_without_consuming_the_script(
    sim, create_message, messages, options, expected_error
):
    sim.script("kept")
    with pytest.raises(anthropic.BadRequestError, match=expected_error):
        create_message(*messages, **options)
    assert sim.exchanges[-1].refused
    assert create_message(build_user("hi")).content[0].text == "kept"
