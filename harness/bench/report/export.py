"""Serializes a benchmark report as JSON or CSV, including the token counts and prices behind each total."""

import csv
import io
import json
from decimal import Decimal

from harness.audit.ranking.charges import TOKEN_KIND_LABELS, Charge
from harness.audit.ranking.ranking import RankedModel
from harness.audit.ranking.tables import format_decimal
from harness.bench.report.summary import BenchReport
from harness.bench.runner import FREE, RESEND, BenchResult
from harness.model.content import JSON

_CHARGE_COLUMNS = tuple(f"{kind}_{part}" for kind in TOKEN_KIND_LABELS for part in ("tokens", "per_million"))


def render_json(report: BenchReport) -> str:
    """Return the text that `harness bench --json` prints."""
    document = {
        "date": report.date.isoformat(),
        "simulated": report.simulated,
        "conclusion": " ".join(report.format_conclusion()),
        "per_month": report.per_month,
        "hit_rate": report.hit_rate,
        "ranking": [_serialize_ranked_model(report, ranked) for ranked in report.ranking.models],
        "unranked": report.ranking.unranked,
        "assumptions": report.list_assumptions(),
        "cache_rules": {name: candidate.cache_note for name, candidate in report.candidates.items()},
        "workloads": {name: plan.description for name, plan in report.plans.items()},
        "cells": [_serialize_result(result) for result in report.results],
    }
    return json.dumps(document, default=float)


def render_csv(report: BenchReport) -> str:
    """Return CSV with one row for each result. The `working` column is the formula for the total cost."""
    output = io.StringIO()
    metric_columns = _serialize_metrics(report.results[0]).keys()
    writer = csv.DictWriter(output, [*metric_columns, *_CHARGE_COLUMNS, "working", "date"])
    writer.writeheader()
    for result in report.results:
        row = _serialize_metrics(result)
        row |= _build_charge_columns(result.charges)
        row |= {"working": _format_cost_formula(result.charges), "date": report.date}
        writer.writerow({name: _format_csv_value(value) for name, value in row.items()})
    return output.getvalue()


def _serialize_ranked_model(report: BenchReport, ranked: RankedModel) -> JSON:
    low, expected, high = ranked.cost
    return {
        **ranked.serialize_fields(),
        "strategy": report.get_ranked_strategy(ranked.name),
        "dollars_per_conversation": expected,
        "low_dollars_per_conversation": low,
        "high_dollars_per_conversation": high,
        "dollars_per_month": expected * report.per_month if report.per_month else None,
        "dollars_with_no_changes": report.compute_baseline_cost(ranked.name, FREE),
        "dollars_with_resend": report.compute_baseline_cost(ranked.name, RESEND),
    }


def _serialize_metrics(result: BenchResult) -> JSON:
    """Map the scalar fields of `result` to the keys that JSON and CSV share."""
    return {
        "workload": result.workload,
        "model": result.model,
        "strategy": result.strategy,
        "simulated": result.simulated,
        "cache_rule": result.cache_rule,
        "input_dollars": result.input_cost,
        "total_dollars": result.total_cost,
        "cached_share": result.cached_ratio,
        "requests": result.request_count,
        "rewrites": result.rewrite_count,
        "times_cheaper_than_resend": result.resend_cost_ratio,
        "times_free": result.ratio_to_free,
        "error": result.error,
        "conversations": result.conversation_count,
        "price_source": result.price_source,
        "low_dollars": result.cost_range.low if result.cost_range else result.total_cost,
        "high_dollars": result.cost_range.high if result.cost_range else result.total_cost,
    }


def _serialize_result(result: BenchResult) -> JSON:
    charges = [
        {"kind": charge.kind, "tokens": charge.tokens, "dollars_per_million": charge.price_per_million}
        for charge in result.charges
    ]
    return {
        **_serialize_metrics(result),
        "charges": charges,
        "curve": result.cumulative_input_costs,
        "changes": result.change_indexes,
    }


def _build_charge_columns(charges: list[Charge]) -> dict[str, object]:
    columns: dict[str, object] = {}
    for kind in dict.fromkeys(charge.kind for charge in charges):
        kind_charges = [charge for charge in charges if charge.kind == kind]
        columns[f"{kind}_tokens"] = sum(charge.tokens for charge in kind_charges)
        columns[f"{kind}_per_million"] = _compute_mean_price(kind_charges)
    return columns


def _compute_mean_price(kind_charges: list[Charge]) -> Decimal | None:
    """Return the price per million for one token kind, weighted by token count if there are several price tiers."""
    tokens = sum(charge.tokens for charge in kind_charges)
    if len(kind_charges) == 1 or not tokens:
        return kind_charges[0].price_per_million
    weighted_sum = Decimal(0)
    for charge in kind_charges:
        if charge.price_per_million is None:
            return None
        weighted_sum += charge.tokens * charge.price_per_million
    return weighted_sum / tokens


def _format_cost_formula(charges: list[Charge]) -> str:
    terms = [
        f"{charge.tokens} * {format_decimal(charge.price_per_million)}"
        for charge in charges
        if charge.tokens and charge.price_per_million is not None
    ]
    return f"({' + '.join(terms)}) / 1000000" if terms else ""


def _format_csv_value(value: object) -> object:
    if isinstance(value, Decimal):
        return format_decimal(value)
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # Prevents CSV formula injection.
    return value
