"""Validation of workload files, and their conversion to benchmark plans."""

import json
from dataclasses import replace

import pytest
from support import GPT

from harness import ConfigError
from harness.bench import runner
from harness.bench.workloads import spec
from harness.bench.workloads.catalog import read_catalog

TWO_STRETCHES = """
system: 5000
tools: {a: {count: 2}, b: {count: 1}}
stretches:
  - {tools: [a], steps: 2}
  - {tools: [b], steps: 2, pause: 30}
"""


@pytest.fixture
def load_plan(tmp_path):
    def load_plan(text, catalog=()):
        (tmp_path / "mine.yaml").write_bytes(text.encode())
        return spec.build_plan(*spec.read_workload(str(tmp_path / "mine.yaml")), catalog)

    return load_plan


def test_a_stretch_is_a_turn_unless_it_begins_in_mid_loop(load_plan):
    def summarize_steps(plan):
        return [(step.prompt is not None, step.result is not None, step.pause) for step in plan.steps]

    plan = load_plan(TWO_STRETCHES)
    assert summarize_steps(plan) == [(True, True, 5), (False, False, 5), (True, True, 35), (False, False, 5)]
    assert [step.offered for step in plan.steps[1:3]] == [("work", "a_0", "a_1"), ("work", "b_0")]
    assert len(plan.system) == 4 * 5000
    assert plan.change_indexes == [2]
    joined = load_plan(TWO_STRETCHES.replace("pause: 30", "mid_loop: true"))
    assert summarize_steps(joined) == [(True, True, 5), (False, True, 5), (False, True, 5), (False, False, 5)]


def test_a_bom_and_crlf_do_not_change_the_plan(load_plan):
    assert load_plan("\ufeff" + TWO_STRETCHES.replace("\n", "\r\n")) == load_plan(TWO_STRETCHES)


def test_a_short_catalog_is_reused_with_suffixed_names(load_plan, tmp_path):
    listed = [{"name": name, "inputSchema": {"type": "object"}} for name in ("find_3", "find")]
    (tmp_path / "tools.json").write_text(json.dumps({"jsonrpc": "2.0", "result": {"tools": listed}}))
    plan = load_plan(TWO_STRETCHES, read_catalog(tmp_path / "tools.json"))
    assert [tool["name"] for tool in plan.tools] == ["work", "find_3", "find", "find_3_3"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TWO_STRETCHES.replace("[a]", "[x]"), "stretch 1 names 'x'"),
        (TWO_STRETCHES.replace("steps: 2}", "step: 2}"), "stretches.0.step: unknown key"),
        (TWO_STRETCHES.replace("pause: 30", "pick: {a: 3}"), "stretch 2 picks more"),
        (TWO_STRETCHES.replace("pause: 30", "back_off: true, for_good: true"), "keep one"),
        (TWO_STRETCHES.replace("steps: 2}", "steps: 2, forks: 2}"), "forks is valid only on the last"),
        (TWO_STRETCHES + "system: 1", "'system' is given twice"),
        (TWO_STRETCHES.replace("5000", "5,000"), "system: write a whole number"),
        (TWO_STRETCHES.replace("  - {tools: [a]", "\t- {tools: [a]"), "line 5.*not tabs"),
        (TWO_STRETCHES + "repeat: 9999", "20,000 steps"),
        (TWO_STRETCHES + "repeat: 1000\nresult: 1000000", "100,000,000 tokens"),
        ("", "empty"),
        (f"```yaml{TWO_STRETCHES}```", "Markdown fence"),
    ],
)
def test_an_invalid_workload_error_names_the_cause(load_plan, text, message):
    with pytest.raises(ConfigError, match=message):
        load_plan(text)


@pytest.mark.parametrize("name", spec.list_builtin_workloads())
def test_every_builtin_workload_runs_to_completion(name):
    plan = spec.build_plan(*spec.read_workload(name))
    result = runner.simulate_plan(plan, GPT, "auto")
    assert result.error == ""
    assert result.request_count == len(plan.steps)


def test_permanent_retraction_lowers_the_cost():
    plans = [spec.build_plan(*spec.read_workload(name)) for name in ("shed", "shed-for-good")]
    assert [replace(step, is_permanent=False) for step in plans[1].steps] == plans[0].steps
    default_cost, permanent_cost = (runner.simulate_plan(plan, GPT, "auto").total_cost for plan in plans)
    assert permanent_cost < default_cost
