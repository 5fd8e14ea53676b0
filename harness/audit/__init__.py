"""Analyzes a log of requests: their cost, their prompt cache misses, and their cost on other models."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal

from harness.audit.auditor import build_report
from harness.audit.causes import TTL_EXPIRED
from harness.audit.logs import LoggedRequest, RequestLog
from harness.audit.ranking.candidate import CandidateModel
from harness.audit.ranking.ranking import ModelCost, ModelRanking
from harness.audit.ranking.repricing import ProfilePricer, compute_long_ttl_saving
from harness.audit.report import AuditReport

MIN_RANKED_COST_RATIO = Decimal("0.1")
"""A model in the log is added to the ranking if it has at least this fraction of the cost."""


def audit_log(
    log: RequestLog, progress: Callable[[Iterator[LoggedRequest]], Iterable[LoggedRequest]] = iter
) -> AuditReport:
    """Report the cost and the cache misses of `log`.

    Args:
        log: The requests to audit.
        progress: Wraps the iterator of requests, for example to display a progress bar.

    Raises:
        ConfigError: If `log` has neither a replayable request nor usage to count.
    """
    report = build_report(log, progress(log.read_all_requests()))
    if not report.conversations:
        raise log.create_empty_error()
    report.skipped = list(log.skipped.values())
    report.file_counts, report.unreadable = log.file_counts, log.unreadable
    if any(finding.cause is TTL_EXPIRED for finding in report.findings):
        report.long_ttl_saving = compute_long_ttl_saving(report.profile)
    return report


def rank_models(report: AuditReport, candidates: Sequence[CandidateModel]) -> ModelRanking:
    """Price all the requests of `report` on each of `candidates` and of the log's main models."""
    models = list(candidates)
    for name, totals in report.list_groups("model"):
        model = report.models[name]
        is_main = totals.cost and totals.cost >= MIN_RANKED_COST_RATIO * (report.cost or 0)
        if is_main and model.prices and all(model.model != other.model for other in models):
            models.append(model)

    costs, unranked = [], {}
    for model in models:
        if model.prices is None:
            unranked[model.name] = "it has no known price. Give it one in a capabilities file"
        elif (estimate := ProfilePricer(model).estimate_cheapest(report.profile)).counts:
            costs.append(ModelCost(model, estimate.cost, estimate.oversized_count))
    return ModelRanking(models, costs, unranked)
