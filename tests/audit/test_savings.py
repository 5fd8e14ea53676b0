"""The audit's predicted saving, compared with the simulator's cost for a real run through the drop-in."""

import json
from decimal import Decimal

import pytest
from audit_support import BREAKPOINT, SAMPLES, audit_files, list_causes, run_audit_command

RECURRING_TOOL_LISTS = ["ab", "ab", "ab", "ac", "ac", "ab", "ab", "a", "a", "a"]


@pytest.mark.parametrize(
    ("kind", "stream"),
    [
        ("opus", True),
        ("sonnet", False),
        ("sonnet", True),
        ("gpt", False),
        ("chat", False),
        ("gemini", False),
        ("generate", True),
    ],
)
def test_the_predicted_saving_matches_a_real_run_through_the_dropin(record_run, kind, stream):
    record, cost_without_dropin = record_run(kind, RECURRING_TOOL_LISTS, stream=stream)
    _, cost_with_dropin = record_run(kind, RECURRING_TOOL_LISTS, stream=stream, mend=True)
    report = audit_files(record)
    assert report.saving.cost_usd == pytest.approx(cost_without_dropin - cost_with_dropin, abs=cost_with_dropin / 500)
    assert report.cost == cost_without_dropin
    assert report.request_count == 10
    assert report.conversation_count == 1


def test_a_recurring_tool_list_misses_only_the_tokens_added_since_its_last_use(record_run, sim):
    record, _ = record_run("opus", RECURRING_TOOL_LISTS, **BREAKPOINT)
    before, recurring = sim.exchanges[4:6]
    missed_tokens = before.usage.cache_read + before.usage.cache_write - recurring.usage.cache_read
    first_change, recurrence, _ = audit_files(record).breaks
    assert recurrence.location.line == 6
    assert recurrence.previous_location.line == 5
    assert recurrence.loss.tokens == pytest.approx(missed_tokens, abs=150)  # Allows for injected items.
    assert recurrence.loss.cost_usd < first_change.loss.cost_usd / 3


def test_vendor_side_misses_are_not_credited_to_the_dropin(record_run, sim):
    sim.ignore = ["cache"]
    record, cost = record_run("opus", ["ab"] * 6, **BREAKPOINT)
    report = audit_files(record)
    assert report.cost == cost
    assert list_causes(report) == [("unexplained", False)]
    assert report.cost_with_dropin >= cost


def test_simulated_counts_are_scaled_to_the_logs_usage(record_run, write_log):
    record, _ = record_run("opus", RECURRING_TOOL_LISTS)
    entries = [json.loads(line) for line in record.read_text().splitlines()]
    for entry in entries:
        entry["response"]["usage"]["input_tokens"] *= 2
    assert audit_files(write_log(*entries)).saving.cost_usd == 2 * audit_files(record).saving.cost_usd


def test_an_optimized_run_reports_no_further_saving(record_run):
    _, cost_without_dropin = record_run("opus", RECURRING_TOOL_LISTS)
    record, cost_with_dropin = record_run("opus", RECURRING_TOOL_LISTS, mend=True)
    report = audit_files(record)
    assert report.cost == report.cost_with_dropin == cost_with_dropin
    assert report.already_saved.cost_usd == cost_without_dropin - cost_with_dropin
    assert "went through the drop-in" in run_audit_command(record)


@pytest.mark.parametrize(
    "sample", ["mitmproxy.har", "litellm-payloads.jsonl", "litellm-spend.jsonl", "otel-otlp.jsonl"]
)
def test_one_run_gives_the_same_saving_in_every_format(sample):
    report = audit_files(SAMPLES / sample)
    on_claude = [prefix_break for prefix_break in report.breaks if prefix_break.model == "claude-opus-5"]
    assert [str(prefix_break.change) for prefix_break in on_claude] == ["tools.1: tool 'edit_file' removed"]
    assert report.saving.cost_usd > 0
    assert report.saving.cost_usd == pytest.approx(
        audit_files(SAMPLES / "record.jsonl").saving.cost_usd, rel=Decimal("0.02")
    )
    assert "sk-sample" not in run_audit_command(SAMPLES / sample) + run_audit_command(SAMPLES / sample, "--json")


@pytest.mark.parametrize(
    ("sample", "fields"),
    [
        ("record.jsonl", {"headers": {"Authorization": "AWS4-HMAC-SHA256 Credential=secret"}}),
        ("litellm-payloads.jsonl", {"custom_llm_provider": "bedrock"}),
    ],
)
def test_passthrough_requests_have_no_saving(write_log, sample, fields):
    path = write_log(*(json.loads(line) | fields for line in (SAMPLES / sample).read_text().splitlines()))
    report = audit_files(path)
    assert report.cost_with_dropin == report.cost
    assert ("markers", False) in list_causes(report)
    assert "3 requests went by a cloud platform's own protocol" in run_audit_command(path)


def test_requests_to_vertex_have_a_saving(write_log):
    url = "https://aiplatform.googleapis.com/v1/projects/a/publishers/anthropic/models/claude-opus-5:rawPredict"
    lines = (SAMPLES / "record.jsonl").read_text().splitlines()
    assert audit_files(write_log(*(json.loads(line) | {"url": url} for line in lines))).saving.cost_usd > 0
