"""Rejection of invalid Interactions requests."""

import pytest
from simulator.gemini.builders import (
    CALL_STEP,
    MODEL_STEP,
    PLACEHOLDER_THOUGHT,
    RESULT_STEP,
    TOOL_CHANGE_STEP,
    build_allow_list,
    build_tool,
    build_user_step,
)


@pytest.mark.parametrize(
    ("steps", "options", "expected_error"),
    [
        ([CALL_STEP, RESULT_STEP], {}, "missing a thought_signature"),
        ([PLACEHOLDER_THOUGHT, CALL_STEP, build_user_step("go")], {}, "number of function response parts"),
        ([RESULT_STEP], {}, "comes immediately after"),
        ([PLACEHOLDER_THOUGHT, CALL_STEP, RESULT_STEP | {"name": "b"}], {}, "must be that of its call"),
        ([PLACEHOLDER_THOUGHT, CALL_STEP, RESULT_STEP | {"result": [build_tool("c")]}], {}, "client tool search"),
        ([MODEL_STEP], {}, "ending with a model turn"),
        ([MODEL_STEP, TOOL_CHANGE_STEP], {}, "followed directly"),
        (
            [PLACEHOLDER_THOUGHT, CALL_STEP, RESULT_STEP, TOOL_CHANGE_STEP, build_user_step("go")],
            {},
            "inside a tool loop",
        ),
        ([MODEL_STEP, TOOL_CHANGE_STEP, build_user_step("go")], {"model": "gemini-3.8-flash"}, "not supported"),
        ([], build_allow_list("auto", "a"), "only when function calling mode"),
        ([], build_allow_list("validated", "a") | {"tools": []}, "without function_declarations"),
        ([], {"tools": [build_tool("1a")]}, "Invalid function name"),
        ([], {"tools": [build_tool("a", x={"$ref": "#", "title": "X"})]}, "alongside"),
        ([], {"tools": [build_tool("a", x={"$ref": "#/$defs/X"})]}, "undefined schema"),
    ],
)
def test_an_invalid_request_is_rejected(create_interaction, steps, options, expected_error):
    with pytest.raises(Exception, match=expected_error) as caught:
        create_interaction(build_user_step("hi"), *steps, **options)
    assert caught.value.status_code == 400
