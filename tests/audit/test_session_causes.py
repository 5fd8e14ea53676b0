"""Causes of cache misses in logs that have usage and no request bodies."""

import json
from decimal import Decimal

import pytest
from audit_support import NO_MISSES_TEXT, audit_files, list_causes, rank_report, run_audit_command
from session_log_support import START, Transcript
from support import OPUS

from harness import ConfigError
from harness.testing import Call

WRITE_PREMIUM = (Decimal("6.25") - Decimal("0.50")) / 1_000_000


def test_a_session_without_misses_says_so(tmp_path):
    assert NO_MISSES_TEXT in run_audit_command(Transcript().add_responses(5).write_file(tmp_path))


def test_an_expiry_costs_the_write_premium_on_the_previous_prompt(tmp_path):
    path = Transcript().add_responses(3).add_responses(pause=600, is_miss=True).write_file(tmp_path)
    report = audit_files(path)
    assert list_causes(report) == [("pause", False)]
    assert report.findings[0].amount.cost_usd == 26_000 * WRITE_PREMIUM


@pytest.mark.parametrize(("pause", "is_recommended"), [(600, True), (7200, False)])
def test_the_long_ttl_is_recommended_only_if_it_saves_money(tmp_path, pause, is_recommended):
    path = Transcript().add_responses().add_responses(3, pause, is_miss=True).write_file(tmp_path)
    assert ("promptCacheTtl" in run_audit_command(path)) is is_recommended
    assert (audit_files(path).avoidable_cost > 0) is is_recommended


def test_the_avoidable_cost_of_expiry_equals_the_difference_to_a_session_with_the_long_ttl(tmp_path):
    short = Transcript().add_responses().add_responses(3, 600, is_miss=True).write_file(tmp_path, "short.jsonl")
    long = Transcript(is_long_ttl=True).add_responses().add_responses(3, 600).write_file(tmp_path, "long.jsonl")
    assert audit_files(short).avoidable_cost == audit_files(short).cost - audit_files(long).cost


def test_a_miss_within_the_long_ttl_has_an_unknown_cause(tmp_path):
    path = Transcript(is_long_ttl=True).add_responses(2).add_responses(pause=600, is_miss=True).write_file(tmp_path)
    report = json.loads(run_audit_command(path, "--json"))
    assert [cause["cause"] for cause in report["causes"]] == ["unknown"]
    assert report["avoidable_dollars"] == 0
    assert report["complete"] is False


def test_a_model_switch_is_named(tmp_path):
    transcript = Transcript().add_responses(2)
    transcript.model = "claude-sonnet-5"
    assert list_causes(audit_files(transcript.add_responses(is_miss=True).write_file(tmp_path))) == [("model", False)]


def test_a_compaction_is_named_and_is_not_avoidable(tmp_path):
    report = audit_files(Transcript().add_responses(3).compact_history(8000).add_responses().write_file(tmp_path))
    assert list_causes(report) == [("compaction", False)]
    assert report.avoidable_cost == 0


def test_the_dropin_is_not_recommended_without_a_replay(tmp_path):
    path = Transcript().add_responses(3, is_miss=True).write_file(tmp_path)
    report = json.loads(run_audit_command(path, "--json"))
    assert report["line"] is None
    assert report["cost_with_dropin"] is None


def test_interleaved_sessions_are_not_limited_in_number(tmp_path):
    for index in range(1100):
        Transcript(f"session-{index}").add_responses().add_responses(pause=600, is_miss=True).write_file(
            tmp_path, f"{index}.jsonl"
        )
    [finding] = audit_files(tmp_path).findings
    assert len(finding.conversation_ids) == 1100


def test_a_journal_has_the_sessions_cost_and_its_recorded_miss(create_session, sim, stub_tools, tmp_path):
    path = tmp_path / "journal.jsonl"
    with create_session(OPUS, system="Be careful. " * 2000, tools=[stub_tools.test], journal=path) as session:
        sim.script(Call("test"), "Done.", "Bye.")
        session.run("Go.")
        sim.clock.advance(5000)
        session.run("Thanks.")
    report, bill = audit_files(path), session.requests[-1].bill
    [finding] = report.findings
    assert report.cost == session.cost
    assert finding.most_expensive.detail == bill.miss_reason
    assert finding.amount.cost_usd == pytest.approx(bill.miss_cost, rel=Decimal("0.01"))


def test_the_cost_of_a_simulated_session_is_labelled(create_session, tmp_path):
    with create_session(OPUS, journal=tmp_path / "journal.jsonl") as session:
        session.run("Go.")
    assert "(simulated), by the usage in the log" in run_audit_command(tmp_path / "journal.jsonl")


@pytest.mark.parametrize("alias", ["gpt-4o", "claude-sonnet-4-5", "gemini-3-flash-preview"])
def test_a_local_model_with_a_vendors_name_has_no_price(create_session, tmp_path, alias):
    with create_session(f"vllm:{alias}", journal=tmp_path / "journal.jsonl") as session:
        session.run("Go.")
    assert audit_files(tmp_path / "journal.jsonl").cost is None


def test_a_journal_that_resends_its_tools_is_repriced_with_appended_changes(create_session, sim, stub_tools, tmp_path):
    def run_session(strategy):
        sim.reset()
        options = {"system": "Be careful. " * 6000, "strategy": strategy, "journal": tmp_path / strategy}
        with create_session(OPUS, tools=[stub_tools.test], **options) as session:
            session.run("Go.")
            session.offer(stub_tools.review)
            session.run("Go on.")
        return session.cost

    run_session("resend")
    report = audit_files(tmp_path / "resend")
    [ranked] = rank_report(report, [OPUS]).models
    assert list_causes(report) == [("tool changes", False)]
    # The journal does not show the text that the vendor adds for an appended tool.
    assert ranked.cost.expected == pytest.approx(run_session("auto"), rel=Decimal("0.03"))


@pytest.fixture
def two_sessions(tmp_path):
    Transcript("old").add_responses(2).write_file(tmp_path, "old.jsonl")
    Transcript("new", START + 3 * 86400, model="claude-sonnet-5").add_responses(3).write_file(tmp_path, "new.jsonl")
    return tmp_path


@pytest.mark.parametrize("grouping", ["conversation", "day", "model"])
def test_the_groups_sum_to_the_total(two_sessions, grouping):
    report = json.loads(run_audit_command(two_sessions, "--by", grouping, "--json"))
    assert [group["requests"] for group in report["groups"]] == [2, 3]
    assert sum(group["cost"] for group in report["groups"]) == pytest.approx(report["cost"])
    assert report["groups"][0][grouping] in run_audit_command(two_sessions, "--by", grouping)


def test_since_skips_earlier_requests(two_sessions):
    assert json.loads(run_audit_command(two_sessions, "--since", "2027-01-06", "--json"))["requests"] == 3


@pytest.mark.parametrize("since", ["yesterday", "7", "-7d", "999999w", ""])
def test_an_invalid_since_names_the_accepted_forms(two_sessions, since):
    with pytest.raises(ConfigError, match="--since must be a date"):
        run_audit_command(two_sessions, f"--since={since}")


def test_without_arguments_the_home_directory_is_searched(home_directory):
    Transcript().add_responses(2).write_file(home_directory / ".claude/projects/shop")
    assert "in the logs of Claude Code (1 file)" in run_audit_command()


def test_an_empty_period_suggests_an_earlier_since(two_sessions):
    with pytest.raises(ConfigError, match="Pass an earlier --since"):
        run_audit_command(two_sessions, "--since", "2099-01-01")
