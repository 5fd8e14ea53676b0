"""Rejection of invalid Responses requests."""

import openai
import pytest
from simulator.openai.builders import (
    CALL_ITEM,
    OUTPUT_ITEM,
    build_addition,
    build_allow_list,
    build_message,
    build_tool,
    build_update,
)


@pytest.mark.parametrize(
    ("items", "options", "expected_error"),
    [
        ([CALL_ITEM], {}, "No tool output found"),
        ([OUTPUT_ITEM], {}, "No tool call found"),
        ([CALL_ITEM | {"id": "toolu_1"}, OUTPUT_ITEM], {}, "begins with 'fc'"),
        ([CALL_ITEM | {"call_id": "c" * 65}], {}, "maximum length 64"),
        ([CALL_ITEM | {"async_": None}, OUTPUT_ITEM], {}, "Unknown parameter"),
        ([], build_allow_list("z"), "'z' not found"),
        ([], build_allow_list(), "empty array"),
        ([build_addition("c")], build_allow_list("c") | {"model": "gpt-5.5"}, "'c' not found"),
        ([build_addition("c"), CALL_ITEM | {"name": "c"}, OUTPUT_ITEM], {"model": "gpt-5.4"}, "Missing namespace"),
        ([build_update(replace=[])], {"model": "gpt-5.6"}, "not supported with this model"),
        ([build_update(replace=[]), build_update(replace=[])], {}, "Consecutive"),
        ([], {"tools": [build_tool("a", defer_loading=True)]}, "require tools.tool_search"),
        ([], {"tools": [build_tool("files.read")]}, "does not match pattern"),
        ([], {"tools": [build_tool("a", strict=True)]}, "additionalProperties"),
        ([], {"prompt_cache_key": "k" * 65}, "too long"),
        ([build_message("x", prompt_cache_breakpoint={"mode": "explicit"})], {"model": "gpt-5.4"}, "not supported"),
    ],
)
def test_an_invalid_request_is_rejected(create_response, items, options, expected_error):
    with pytest.raises(openai.BadRequestError, match=expected_error):
        create_response(build_message("hi"), *items, **options)
