"""Presents an audited log as a benchmark workload, priced from the audit's usage profile."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.audit.output.summary import REPRICING_ASSUMPTION, format_notes, format_sources
from harness.audit.ranking.candidate import CandidateModel
from harness.audit.ranking.repricing import ProfilePricer
from harness.audit.report import AuditReport
from harness.bench.plan import BenchPlan
from harness.bench.runner import RESEND, BenchJob, BenchResult, add_costs


def price_log(
    name: str, report: AuditReport, candidates: Sequence[CandidateModel], hit_rate: float, strategies: Sequence[str]
) -> Iterator[tuple[BenchJob, BenchResult]]:
    """Yield the results of the log `name` on each of `candidates`. `strategies` may contain "auto" and "resend"."""
    plan = BenchPlan(name, format_sources(report), "", [], [], (REPRICING_ASSUMPTION, *format_notes(report)))
    for candidate in candidates:
        for strategy in dict.fromkeys([*map(str.lower, strategies or ["auto"]), RESEND]):
            result = BenchResult(
                name,
                candidate.name,
                strategy,
                simulated=True,
                cache_rule=candidate.cache_rule,
                request_count=report.request_count + report.counts.usage_only,
                rewrite_count=sum(strategy == RESEND or not item.change.is_tool_change for item in report.breaks),
                conversation_count=report.conversation_count,
                price_source=candidate.price_source,
            )
            if candidate.prices:
                result = _add_estimate(result, report, candidate, hit_rate)
            yield BenchJob(plan, candidate, strategy), result


def _add_estimate(result: BenchResult, report: AuditReport, candidate: CandidateModel, hit_rate: float) -> BenchResult:
    pricer = ProfilePricer(candidate, hit_rate)
    if result.strategy == RESEND:
        estimate = pricer.estimate_cost(report.profile.iter_buckets("resend"))
    else:
        estimate = pricer.estimate_cheapest(report.profile)
    if not estimate.counts:
        return replace(result, error="the log has no token counts")
    result = add_costs(result, candidate, estimate.counts)
    return replace(
        result, cost_range=estimate.cost, oversized_count=estimate.oversized_count, cumulative_input_costs=[]
    )
