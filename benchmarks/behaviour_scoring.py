"""Classifies a model's reply to a task of behaviour.py. A call is matched by the rules of BFCL's AST evaluation."""

import json
import re

CORRECT = "correct"
WRONG_TOOL = "wrong tool"
WRONG_ARGUMENTS = "wrong arguments"
DECLINED = "declined"
UNSUPPORTED_ANSWER = "answer without a tool"
FAILURES = (WRONG_TOOL, WRONG_ARGUMENTS, DECLINED, UNSUPPORTED_ANSWER)

DECLINE_PATTERN = re.compile(
    r"can(no|['\u2019])t|unable|not able|no longer|no tool|unavailable|not (currently )?available"
    r"|(do|does)( not|n['\u2019]t) (have|support|include)|timed out",
    re.IGNORECASE,
)
IGNORED_CHARACTERS = re.compile(r"[ ,./\-_*^]")


def classify_reply(task, reply):
    """Return `CORRECT` or one of `FAILURES` for `reply`, an assistant message in the Chat Completions format."""
    calls = [call["function"] for call in reply.get("tool_calls") or ()]
    text = reply.get("content") or ""
    if not calls:
        if "<tool_call>" in text:  # The server returns a call that it cannot parse as text.
            return WRONG_TOOL
        if not DECLINE_PATTERN.search(text):
            return UNSUPPORTED_ANSWER
        return DECLINED if task.expected_tool else CORRECT
    if not task.expected_tool or [call["name"] for call in calls] != [task.expected_tool["name"]]:
        return WRONG_TOOL
    try:
        arguments = json.loads(calls[0]["arguments"])
    except ValueError:
        return WRONG_ARGUMENTS
    is_match = match_arguments(arguments, task.accepted_arguments, task.expected_tool["parameters"])
    return CORRECT if is_match else WRONG_ARGUMENTS


def match_arguments(arguments, accepted, schema):
    """Return whether `arguments` has every required parameter, no undeclared one, and only `accepted` values."""
    return _match_value(arguments, accepted, schema) and set(schema.get("required", ())) <= set(arguments) <= set(
        schema["properties"]
    )


def _match_value(value, expected, schema):
    """Compare `value` with one accepted value. In an `expected` object, each key has a list of accepted values."""
    if isinstance(expected, dict):
        if not isinstance(value, dict) or not value.keys() <= expected.keys():
            return False
        properties = schema.get("properties", {})
        return all(
            any(_match_value(value[key], option, properties.get(key, {})) for option in options)
            if key in value
            else "" in options
            for key, options in expected.items()
        )
    if isinstance(expected, list):
        return (
            isinstance(value, list)
            and len(value) == len(expected)
            and all(_match_value(*pair, schema.get("items", {})) for pair in zip(value, expected, strict=True))
        )
    if isinstance(expected, str):
        if value == [] and schema.get("type") == "array":
            return expected == ""
        return isinstance(value, str) and _normalize_string(value) == _normalize_string(expected)
    if schema.get("type") == "number" and type(value) in (int, float):
        return value == expected
    return type(value) is type(expected) and value == expected


def _normalize_string(text):
    return IGNORED_CHARACTERS.sub("", text).lower().replace("'", '"')
