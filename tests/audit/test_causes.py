"""Attribution of cache misses to causes and to conversations."""

import json
from decimal import Decimal

import pytest
from agents import SYSTEM
from audit_support import BREAKPOINT, LONG_TEXT, audit_files, build_body, list_causes, run_audit_command


def test_missing_breakpoints_are_the_first_finding(record_run):
    record, _ = record_run("opus", ["ab"] * 5 + ["a"] * 5)
    assert list_causes(audit_files(record)) == [("markers", True), ("tool changes", True)]
    text = run_audit_command(record)
    assert text.index("would have cost") < text.index("harness.dropin.http_client(") < text.index("1. No cache marker")


@pytest.mark.parametrize("options", [BREAKPOINT, {}], ids=["marked", "unmarked"])
def test_a_changing_system_prompt_gets_advice_and_no_dropin_recommendation(record_run, options):
    def add_timestamp(agent, step):
        agent.system = f"It is {step} o'clock. {SYSTEM}"

    record, _ = record_run("opus", ["ab"] * 4, before_step=add_timestamp, **options)
    assert list_causes(audit_files(record))[0] == ("system prompt", False)
    assert "Keep it fixed" in run_audit_command(record)
    assert "http_client" not in run_audit_command(record)


def test_a_breakpoint_on_only_the_system_prompt_is_a_finding(record_run):
    record, _ = record_run("opus", ["ab"] * 5, system=[{"type": "text", "text": SYSTEM, **BREAKPOINT}])
    assert {name for name, _ in list_causes(audit_files(record))} == {"markers"}


def test_timestamps_reveal_ttl_expiry(record_run, sim):
    record, _ = record_run("opus", ["ab"] * 3, before_step=lambda agent, step: sim.clock.advance(400), **BREAKPOINT)
    assert list_causes(audit_files(record)) == [("pause", False)]


def test_a_miss_costs_the_difference_between_the_write_and_read_rates(write_log):
    [prefix_break] = audit_files(write_log(build_body(0), build_body(1, system="It is noon."))).breaks
    assert prefix_break.change.path == "system.0"
    assert prefix_break.change.cause.name == "system prompt"
    assert 10_000 < prefix_break.loss.tokens < 10_500
    assert prefix_break.loss.cost_usd == prefix_break.loss.tokens * (Decimal("6.25") - Decimal("0.50")) / 1_000_000


def test_each_kind_of_break_has_its_cause(write_log):
    edited = build_body(3, "ba")
    edited["messages"][0]["content"] += " It is noon."
    later = [edited | {"tool_choice": {"type": "none"}}, edited | {"model": "claude-sonnet-5"}]
    report = audit_files(write_log(build_body(1), build_body(2, "ba"), edited, *later))
    assert [prefix_break.change.cause.name for prefix_break in report.breaks] == [
        "tool order",
        "history",
        "setting",
        "model",
    ]
    assert {("tool order", True), ("history", False), ("setting", False), ("model", False)} <= set(list_causes(report))


def test_interleaved_conversations_retries_and_forks_are_not_breaks(write_log):
    other, fork = {"task": "Review it.", "tools": "c"}, build_body(2)
    fork["messages"][-1]["content"] = "Try another way."
    lines = [
        build_body(0),
        build_body(0, **other),
        build_body(0, "d"),
        build_body(1),
        build_body(1),
        build_body(1, **other),
        build_body(2),
        fork,
        build_body(3),
    ]
    report = audit_files(write_log(*lines, build_body(2, task="Review it.", tools="ce")))
    assert [(prefix_break.location.line, prefix_break.previous_location.line) for prefix_break in report.breaks] == [
        (10, 6)
    ]


def test_a_shared_long_reply_does_not_merge_two_conversations(write_log):
    def build_request(system, *texts):
        messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
        return build_body(0, system=system) | {"messages": messages}

    lines = [
        build_request(name, *["Go.", name, "On.", LONG_TEXT, "Next."][:length]) for name in "AB" for length in (1, 3, 5)
    ]
    report = audit_files(write_log(*lines))
    assert report.conversation_count == 2
    assert report.breaks == []


def test_a_missing_timestamp_does_not_cause_ttl_expiry(write_log):
    assert audit_files(write_log(build_body(0), {"time": "2027-01-02T15:00:00Z", "body": build_body(1)})).findings == []


def test_causes_are_grouped_over_conversations_and_files(record_run):
    records = [record_run("opus", ["ab", "ab", "a"], system=name + SYSTEM, **BREAKPOINT)[0] for name in "xyz"]
    report = json.loads(run_audit_command(*records, "--json"))
    [cause] = report["causes"]
    assert cause["cause"] == "tool changes"
    assert cause["conversations"] == 3
    assert cause["mended_by_dropin"] is True
    assert cause["dollars"] == report["dollars"] == pytest.approx(report["cost"] - report["cost_with_dropin"])
    locations = [
        (prefix_break["file"], prefix_break["line"], prefix_break["previous_line"]) for prefix_break in report["breaks"]
    ]
    assert locations == [(str(record), 3, 2) for record in records]


def test_a_request_log_gets_the_settings_of_every_framework(write_log):
    report = json.loads(run_audit_command(write_log(build_body(0), build_body(1, system="It is noon.")), "--json"))
    assert report["causes"][0]["settings"].keys() == {"Agno", "Google ADK"}
