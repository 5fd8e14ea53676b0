"""The tasks, scoring and statistics of benchmarks/behaviour.py."""

import json

import pytest
from behaviour_report import CONTROL, SESSION, compute_paired_interval, compute_wilson_interval, format_report
from behaviour_scoring import (
    CORRECT,
    DECLINED,
    UNSUPPORTED_ANSWER,
    WRONG_ARGUMENTS,
    WRONG_TOOL,
    classify_reply,
    match_arguments,
)
from behaviour_tasks import (
    LATE_OFFER,
    NOTHING_FITS,
    RETRACTION,
    UNNEEDED_OFFER,
    build_tasks,
    load_entries,
    select_arguments,
)
from support import DATA_DIRECTORY, needs_data

BFCL_PATH = DATA_DIRECTORY / "bfcl" / "multiple.jsonl"
PARAMETERS = {
    "type": "dict",
    "properties": {"city": {"type": "string"}, "days": {"type": "float"}},
    "required": ["city"],
}
ENTRY = {
    "id": "example",
    "question": [[{"role": "user", "content": "Will it rain in New York?"}]],
    "function": [
        {"name": name, "description": "", "parameters": PARAMETERS} for name in ("weather.forecast", "weather.history")
    ],
    "ground_truth": [{"weather.forecast": {"city": ["New York", "NYC"], "days": [1.0, ""]}}],
}
TASKS = build_tasks(ENTRY)


def build_reply(*calls):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}} for name, arguments in calls]}


@pytest.mark.parametrize(
    ("kind", "names_before", "names_after"),
    [
        (LATE_OFFER, ["history"], ["history", "forecast"]),
        (RETRACTION, ["history", "forecast", "legacy_forecast"], ["history", "forecast"]),
        (NOTHING_FITS, ["history", "forecast"], ["history"]),
        (UNNEEDED_OFFER, ["forecast"], ["forecast", "history"]),
    ],
)
def test_each_kind_changes_one_tool(kind, names_before, names_after):
    assert [tool["name"].replace("weather_", "") for tool in TASKS[kind].tools_before] == names_before
    assert [tool["name"].replace("weather_", "") for tool in TASKS[kind].tools_after] == names_after


def test_bfcl_types_are_converted_to_json_schema():
    schema = TASKS[LATE_OFFER].expected_tool["parameters"]
    assert schema["type"] == "object"
    assert schema["properties"]["days"] == {"type": "number"}


@pytest.mark.parametrize(
    ("kind", "reply", "outcome"),
    [
        (RETRACTION, build_reply(("weather_forecast", '{"city": "NYC"}')), CORRECT),
        (RETRACTION, build_reply(("weather_forecast", '{"city": "NYC", "days": 1}')), CORRECT),
        (RETRACTION, build_reply(("weather_forecast", '{"city": "Oslo"}')), WRONG_ARGUMENTS),
        (RETRACTION, build_reply(("weather_forecast", '{"days": 1}')), WRONG_ARGUMENTS),
        (RETRACTION, build_reply(("weather_forecast", '{"city": "NYC", "unit": "C"}')), WRONG_ARGUMENTS),
        (RETRACTION, build_reply(("weather_forecast", '{"city": "NY')), WRONG_ARGUMENTS),
        (RETRACTION, build_reply(("weather_forecast", '["NYC"]')), WRONG_ARGUMENTS),
        (RETRACTION, build_reply(("legacy_weather_forecast", '{"city": "NYC"}')), WRONG_TOOL),
        (RETRACTION, build_reply(*[("weather_forecast", '{"city": "NYC"}')] * 2), WRONG_TOOL),
        (LATE_OFFER, {"content": "I don't have a tool for that."}, DECLINED),
        (LATE_OFFER, {"content": "It will rain."}, UNSUPPORTED_ANSWER),
        (NOTHING_FITS, {"content": "I cannot get a forecast."}, CORRECT),
        (NOTHING_FITS, {"content": "It will rain."}, UNSUPPORTED_ANSWER),
        (NOTHING_FITS, {"content": None}, UNSUPPORTED_ANSWER),
        (NOTHING_FITS, {"content": 'I cannot. <tool_call>{"name": "weather_'}, WRONG_TOOL),
        (NOTHING_FITS, build_reply(("weather_history", '{"city": "NYC"}')), WRONG_TOOL),
    ],
)
def test_reply_is_classified(kind, reply, outcome):
    assert classify_reply(TASKS[kind], reply) == outcome


@pytest.mark.parametrize(
    ("schema_type", "accepted", "value", "is_match"),
    [
        ("string", ["April 1, 2024"], "april 1 2024", True),
        ("string", ["3x**2"], "3x^2", True),
        ("string", ["3x + 2"], "3x - 2", False),
        ("string", ["25"], 25, False),
        ("integer", [3], 3.0, False),
        ("integer", [1], True, False),
        ("number", [1.0], True, False),
        ("boolean", [True], 1, False),
        ("array", [["a", "b"]], ["A", "B"], True),
        ("array", [["a", "b"]], ["b", "a"], False),
        ("array", [["a", "b"]], ["a"], False),
        ("array", [["a"], ""], [], True),
        ("object", [{"x": [1, 2], "y": [3, ""]}], {"x": 2}, True),
        ("object", [{"x": [1, 2], "y": [3, ""]}], {"y": 3}, False),
        ("array", [[{"x": ["a"]}, {"x": ["b"]}]], [{"x": "a"}, {"x": "b"}], True),
    ],
)
def test_value_is_matched_by_the_bfcl_rules(schema_type, accepted, value, is_match):
    schema = {"properties": {"value": {"type": schema_type}}}
    assert match_arguments({"value": value}, {"value": accepted}, schema) is is_match


@needs_data
def test_splits_partition_the_entries():
    tuning, held_out = ({entry["id"] for entry in load_entries(BFCL_PATH, split)} for split in ("tuning", "held-out"))
    assert len(tuning) == 50
    assert len(held_out) == 100
    assert not tuning & held_out


@needs_data
@pytest.mark.parametrize("split", ["tuning", "held-out"])
def test_every_published_answer_is_classified_as_correct(split):
    for entry in load_entries(BFCL_PATH, split):
        task = build_tasks(entry)[LATE_OFFER]
        arguments = select_arguments(task.accepted_arguments)
        reply = build_reply((task.expected_tool["name"], json.dumps(arguments)))
        assert classify_reply(task, reply) == CORRECT, entry["id"]


@pytest.mark.parametrize(
    ("success_count", "trial_count", "bounds"), [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611))]
)
def test_wilson_interval_matches_newcombes_1998_examples(success_count, trial_count, bounds):
    assert compute_wilson_interval(success_count, trial_count) == pytest.approx(bounds, abs=1e-4)


def test_paired_interval_has_a_width_without_discordant_pairs():
    assert compute_paired_interval(0, 0, 18) == pytest.approx((-0.1386, 0.1386), abs=1e-4)


def test_report_omits_a_task_that_only_one_client_ran():
    results = [("1", SESSION, CORRECT), ("1", CONTROL, DECLINED), ("2", SESSION, CORRECT)]
    rows = [
        {"entry": entry, "kind": LATE_OFFER, "client": client, "outcome": outcome, "requests": 1, "prompt_tokens": 9}
        for entry, client, outcome in results
    ]
    assert "| late offer | 1 | 1 (21 to 100%) | 0 (0 to 79%) | 1 | 0 | +100 " in format_report(rows)
