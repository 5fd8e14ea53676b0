"""Repricing a log on other models, compared with running the same conversation on them."""

import json
from decimal import Decimal

import pytest
from audit_support import BREAKPOINT, audit_files, get_candidate, rank_report, run_audit_command
from session_log_support import Transcript
from support import GEMINI, GPT, OPUS, ROOT

from harness.audit.ranking.ranking import ModelCost, ModelRanking
from harness.audit.ranking.repricing import CostRange
from harness.testing import Call

MODELS = [OPUS, "claude-haiku-4-5", GPT, "gpt-5.4", GEMINI]
CODE = (ROOT / "harness/audit/report.py").read_text()[:6000]


def get_range(report, model):
    return next(ranked.cost for ranked in rank_report(report, [model]).models if ranked.name == model)


def test_a_journal_repriced_on_each_model_covers_a_run_on_that_model(create_session, sim, stub_tools, tmp_path):
    costs, reports = {}, {}
    for model in MODELS:
        sim.reset()
        path, tools = tmp_path / f"{model}.jsonl", [stub_tools.create_tool("read", lambda: CODE)]
        with create_session(model, system=CODE * 4, tools=tools, journal=path) as session:
            for pause in (0, 20, 900):
                sim.clock.advance(pause)
                sim.script(*[Call("read")] * 3, CODE[:900])
                session.run("Go on.")
        costs[model], reports[model] = session.cost, audit_files(path)
    for source, report in reports.items():
        for ranked in rank_report(report, MODELS).models:
            assert ranked.cost.low <= costs[ranked.name] <= ranked.cost.high, (source, ranked.name)


@pytest.mark.parametrize("is_long_ttl", [False, True])
def test_a_session_on_its_own_model_has_its_logged_cost(tmp_path, is_long_ttl):
    transcript = Transcript(is_long_ttl=is_long_ttl).add_responses(20).add_responses(2, 4000, is_miss=True)
    report = audit_files(transcript.add_responses(is_miss=True).write_file(tmp_path))
    assert get_range(report, OPUS).expected == report.cost


def test_an_added_tool_invalidates_the_cache_only_on_a_model_that_cannot_append_it(record_run):
    def compute_overhead(model):
        return get_range(changing, model).expected / get_range(constant, model).expected

    changing = audit_files(record_run("opus", ["a", "a", "ab", "ab", "abc", "abc"], **BREAKPOINT)[0])
    constant = audit_files(record_run("opus", ["abc"] * 6, **BREAKPOINT)[0])
    assert compute_overhead(GPT) < 1.05
    assert compute_overhead("openai-chat:gpt-5.4") > 1.3


def test_a_long_prompt_is_priced_in_the_long_context_tier(tmp_path):
    def compute_price_per_token(size):
        return get_range(audit_files(Transcript(size=size).add_responses().write_file(tmp_path)), GPT).expected / size

    assert compute_price_per_token(800_000) == pytest.approx(2 * compute_price_per_token(200_000), rel=Decimal("0.03"))


def test_a_model_whose_window_is_exceeded_is_flagged(tmp_path):
    path = Transcript(size=400_000).add_responses(2).write_file(tmp_path)
    text = run_audit_command(path, "--model", "claude-haiku-4-5")
    assert "claude-haiku-4-5 (window exceeded)" in text
    assert "could not run 2 requests" in text


def test_the_logs_main_model_joins_the_ranking_once(tmp_path):
    path = Transcript(model="claude-opus-4-5-20251101").add_responses(2).write_file(tmp_path)

    def list_ranked(model):
        return {row["model"] for row in json.loads(run_audit_command(path, "--model", model, "--json"))["ranking"]}

    assert list_ranked(GPT) == {GPT, "claude-opus-4-5-20251101"}
    assert list_ranked("claude-opus-4-5") == {"claude-opus-4-5"}


def test_overlapping_ranges_are_a_tie():
    bounds = {OPUS: (8, 10, 12), GPT: (11, 13, 15), GEMINI: (14, 16, 18), "gpt-5.4": (19, 20, 21)}
    costs = [ModelCost(get_candidate(model), CostRange(*map(Decimal, cost))) for model, cost in bounds.items()]
    ranking = ModelRanking([], costs, {})
    assert [ranked.is_cheapest for ranked in ranking.models] == [True, True, False, False]
    assert [list(ranked.tied_with.values()) for ranked in ranking.models] == [[GPT], [OPUS, GEMINI], [GPT], []]
    assert ranking.format_conclusion()[0] == f"{OPUS} and {GPT} tie as the cheapest of 4 models, from $10.00."


def test_a_model_that_overlaps_only_the_first_is_not_given_a_ratio():
    bounds = {GEMINI: (5, 10, 20), GPT: (10, 11, 12), OPUS: (18, 19, 20)}
    costs = [ModelCost(get_candidate(model), CostRange(*map(Decimal, cost))) for model, cost in bounds.items()]
    conclusion = ModelRanking([], costs, {}).format_conclusion()
    assert conclusion[1] == f"{OPUS} is tied with {GEMINI}, but costs more than {GPT}."
