"""Conversion of a trace in Chat Completions format to a benchmark plan."""

import json

import pytest
from support import DATA_DIRECTORY, OPUS, needs_data

from harness import ConfigError
from harness.bench import runner
from harness.bench.plan import BenchStep
from harness.bench.workloads.catalog import read_catalog
from harness.bench.workloads.trace import read_trace

MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "User", "content": [{"type": "text", "text": "Read it."}]},
    {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "read", "arguments": "{}"}}]},
    {"role": "tool", "content": "Its text."},
    {"role": "assistant", "content": "Read."},
    {"role": "user", "content": "Thanks."},
    {"role": "assistant", "content": "Bye."},
]
TOOLS = [{"type": "function", "function": {"name": name}} for name in ("read", "never_called")]


def read_trace_plan(tmp_path, **trace):
    (tmp_path / "run.json").write_text(json.dumps(trace))
    return read_trace(tmp_path / "run.json")


def test_a_trace_keeps_its_texts_tools_and_pauses(tmp_path):
    plan = read_trace_plan(tmp_path, tools=TOOLS, messages=MESSAGES, usage=[{"at": 0}, {"at": 3}, {"at": 903}])
    offered = ("work", "read", "never_called")
    assert plan.system == "Be brief."
    assert plan.steps == [
        BenchStep(offered, "read {}", "Its text.", "Read it.", pause=5),
        BenchStep(offered, "Read.", None, None, pause=3),
        BenchStep(offered, "Bye.", None, "Thanks.", pause=900),
    ]


def test_a_top_level_system_field_is_the_system_prompt(tmp_path):
    assert read_trace_plan(tmp_path, system="Be brief.", messages=MESSAGES[1:]) == read_trace_plan(
        tmp_path, messages=MESSAGES
    )


@pytest.mark.parametrize(
    ("messages", "message"),
    [
        (MESSAGES[:2], "no assistant message"),
        ([{"role": "model", "content": "Hello."}], r"messages\.0\.role"),
        ([{"role": "assistant", "content": [{"type": "tool_use", "name": "read"}]}], r"messages\.0\.content\.0\.type"),
    ],
)
def test_an_invalid_trace_is_rejected(tmp_path, messages, message):
    with pytest.raises(ConfigError, match=message):
        read_trace_plan(tmp_path, messages=messages)


@needs_data
def test_real_traces_are_read_completely():
    paths = [*(DATA_DIRECTORY / "traces").iterdir(), *(DATA_DIRECTORY / "long-traces").iterdir()]
    assert paths
    for path in paths:
        messages = json.loads(path.read_text(encoding="utf-8"))["messages"]
        plan = read_trace(path)
        assert len(plan.steps) == sum(message["role"] == "assistant" for message in messages)
        assert plan.change_indexes == []


@needs_data
def test_a_real_trace_runs_with_a_real_catalog():
    catalog = read_catalog(DATA_DIRECTORY / "catalogs/git.json")
    plan = read_trace(DATA_DIRECTORY / "traces/swe-agent-pandas-53652.json", catalog, invent_changes=True)
    result = runner.simulate_plan(plan, OPUS, "auto")
    assert result.error == ""
    assert result.request_count == 37
    assert result.change_indexes[0] == 5


def test_images_that_are_not_priced_are_counted_in_the_caveats(tmp_path):
    messages = [{"role": "user", "content": [{"type": "image_url"}]}, {"role": "assistant", "content": "A cat."}]
    (tmp_path / "run.json").write_text(json.dumps({"messages": messages}))
    assert read_trace(tmp_path / "run.json").caveats == ("The images, audio and files in run.json (1) are not priced.",)
