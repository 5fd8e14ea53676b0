"""Serializes an audit as JSON."""

from decimal import Decimal

from harness.audit.costs import TokenCost
from harness.audit.logs import LogSkipReason
from harness.audit.output.summary import format_advice, format_client_argument, format_notes, get_settings
from harness.audit.ranking.ranking import ModelRanking, RankedModel
from harness.audit.report import AuditFinding, AuditReport, Grouping, PrefixBreak, UsageTotals
from harness.model.content import JSON

_SKIP_REASON_KEYS = {
    LogSkipReason.OTHER: "other",
    LogSkipReason.FAILED: "failed",
    LogSkipReason.NO_RESPONSE: "unanswered",
    LogSkipReason.UNRECORDED: "unrecorded",
    LogSkipReason.DUPLICATE: "repeated",
    LogSkipReason.CACHED: "cached",
    LogSkipReason.TRUNCATED: "torn",
    LogSkipReason.INVALID_JSON: "damaged",
    LogSkipReason.MALFORMED: "misshapen",
    LogSkipReason.NO_MODEL: "no_model",
    LogSkipReason.STATEFUL: "stateful",
    LogSkipReason.NO_BODY: "no_body",
    LogSkipReason.NO_LITELLM_PROMPT: "no_litellm_prompt",
    LogSkipReason.NO_SPAN_CONTENT: "no_span_content",
}
"""The key of each reason in the `skipped` object of the JSON output."""


def serialize_report(report: AuditReport, ranking: ModelRanking, grouping: Grouping = "model") -> JSON:
    """Return the object that `harness audit --json` prints."""
    skipped = {entries.reason: entries.count for entries in report.skipped}
    total_loss = sum((finding.amount for finding in report.findings), TokenCost(0, Decimal(0)))
    has_unpriced_cause = any(finding.amount.cost_usd is None for finding in report.findings)
    return {
        "estimated": True,
        "complete": report.is_complete,
        "cost": report.cost,
        "input_cost": report.input_cost.cost_usd,
        "avoidable_dollars": None if report.cost is None else report.avoidable_cost,
        "cost_with_dropin": report.cost_with_dropin,
        "dollars": None if has_unpriced_cause or report.counts.unpriced else total_loss.cost_usd,
        "line": format_client_argument(report),
        "requests": report.request_count,
        "conversations": report.conversation_count,
        "usage_only": report.counts.usage_only,
        "untracked": report.counts.untracked,
        "unmarked": report.counts.without_breakpoints,
        "stateful": skipped.get(LogSkipReason.STATEFUL, 0),
        "unpriced": report.counts.unpriced.total(),
        "causes": [_serialize_finding(report, finding) for finding in report.findings],
        "ranking": [_serialize_ranked_model(ranked) for ranked in ranking.models],
        "unranked": ranking.unranked,
        "groups": [_serialize_group(grouping, *group) for group in report.list_groups(grouping)],
        "files": {program: count for program, count in report.file_counts.items() if program},
        "skipped": {_SKIP_REASON_KEYS[reason]: count for reason, count in skipped.items()},
        "notes": format_notes(report),
        "breaks": [_serialize_break(prefix_break) for prefix_break in report.breaks],
    }


def _serialize_finding(report: AuditReport, finding: AuditFinding) -> JSON:
    return {
        "cause": finding.cause.name,
        "mended_by_dropin": finding.is_saved_by_dropin,
        "tokens": finding.amount.tokens,
        "dollars": finding.amount.cost_usd,
        "requests": finding.request_count,
        "conversations": len(finding.conversation_ids),
        "advice": format_advice(report, finding),
        "avoidable_dollars": report.get_avoidable_cost(finding),
        "settings": get_settings(report, finding),
    }


def _serialize_break(prefix_break: PrefixBreak) -> JSON:
    return {
        "file": prefix_break.location.file,
        "line": prefix_break.location.line,
        "previous_file": prefix_break.previous_location.file,
        "previous_line": prefix_break.previous_location.line,
        "model": prefix_break.model,
        "path": prefix_break.change.path,
        "change": prefix_break.change.description,
        "cause": prefix_break.change.cause.name,
        "tokens": prefix_break.loss.tokens,
        "dollars": prefix_break.loss.cost_usd,
        "advice": prefix_break.change.cause.advice,
    }


def _serialize_ranked_model(ranked: RankedModel) -> JSON:
    low, expected, high = ranked.cost
    return {**ranked.serialize_fields(), "dollars": expected, "low_dollars": low, "high_dollars": high}


def _serialize_group(grouping: Grouping, name: str, totals: UsageTotals) -> JSON:
    return {
        grouping: name,
        "cost": totals.cost,
        "miss_dollars": None if totals.cost is None else totals.miss_cost,
        "requests": totals.request_count,
        "input_tokens": totals.input,
        "cache_read_tokens": totals.cache_read,
        "cache_write_tokens": totals.cache_write,
        "output_tokens": totals.output,
    }
