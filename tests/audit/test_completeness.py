"""The report states what the audit could not check or price."""

import json

import pytest
from audit_support import BREAKPOINT, NO_MISSES_TEXT, audit_files, build_body, rank_report, run_audit_command

from harness import ConfigError
from harness.audit.logs import LogLocation, LogSkipReason, SkippedEntries
from harness.audit.output.export import serialize_report
from harness.audit.report import AuditReport


def test_a_fully_cached_run_reports_no_misses(record_run):
    record, _ = record_run("opus", ["ab"] * 4, **BREAKPOINT)
    assert NO_MISSES_TEXT in run_audit_command(record)


def test_a_log_without_tool_definitions_is_incomplete(record_run, write_log):
    record, _ = record_run("opus", ["ab"] * 3, **BREAKPOINT)
    bodies = [json.loads(line)["request"] | {"tools": []} for line in record.read_text().splitlines()]
    for lines in (bodies, [*bodies, build_body(0)], [build_body(0, ""), build_body(1, "")]):
        text = run_audit_command(write_log(*lines))
        assert "does not show the tools" in text
        assert NO_MISSES_TEXT not in text
        assert json.loads(run_audit_command(write_log(*lines), "--json"))["complete"] is False


@pytest.mark.parametrize(
    "line",
    [
        '{"model": "claude-opus-5", "messages": [',
        {"model": "claude-opus-5", "messages": [{"role": "user"}]},
        {"model": "claude-opus-5", "messages": [{"role": "User", "content": "Hello."}]},
        {"model": "gpt-6-sol", "input": "Go on.", "previous_response_id": "resp_1"},
    ],
    ids=["truncated", "malformed", "role", "stateful"],
)
def test_a_skipped_request_is_located_and_makes_the_report_incomplete(write_log, line):
    assert NO_MISSES_TEXT in run_audit_command(write_log(build_body(0), build_body(1)))
    text = run_audit_command(write_log(build_body(0), build_body(1), line))
    assert NO_MISSES_TEXT not in text
    assert "log.jsonl, line 3" in text
    with pytest.raises(ConfigError, match=r"contains no requests to replay\. 1 skipped"):
        audit_files(write_log(line))


def test_control_characters_are_escaped_and_unknown_prices_are_null(write_log):
    model = "\x1b[2J[red]\nx"
    path = write_log(build_body(0, model=model), build_body(1, "a", model))
    text = run_audit_command(path)
    assert r"\x1b[2J[red]\nx" in text
    assert "price unknown" in text
    assert "$" not in text.partition("cheapest")[0]
    report = json.loads(run_audit_command(path, "--json"))
    assert report["dollars"] is None
    assert report["cost"] is None
    assert report["breaks"][0]["dollars"] is None


def test_every_skip_reason_has_a_stable_json_key():
    report = AuditReport(skipped=[SkippedEntries(reason, LogLocation("log", 1), 1) for reason in LogSkipReason])
    expected = """other failed unanswered unrecorded repeated cached torn damaged misshapen no_model stateful no_body
        no_litellm_prompt no_span_content"""
    assert list(serialize_report(report, rank_report(report))["skipped"]) == expected.split()
