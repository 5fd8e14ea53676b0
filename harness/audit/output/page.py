"""Renders the report of `harness audit` or `harness bench` as a self-contained HTML page with no scripts."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from harness.audit.output import summary
from harness.audit.output.charts import build_chart
from harness.audit.ranking import tables
from harness.audit.ranking.ranking import RANGE_LEGEND, ModelRanking, format_range, format_ties
from harness.audit.ranking.tables import ReportTable
from harness.audit.report import AuditReport

MAX_CHARTS = 10
MAX_LISTED_MISSES = 500
"""The limit on the misses that are listed under one chart."""


@dataclass(frozen=True)
class RankingSection:
    """A ranking with its text. `table` has more columns than the chart, or is None."""

    ranking: ModelRanking
    conclusion: list[str]
    heading: str
    legend: str
    assumptions: list[str]
    table: ReportTable | None = None


@dataclass(frozen=True)
class CostPlot:
    """One model's cumulative input cost under each strategy. Coordinates are percentages of the plot size."""

    model: str
    max_cost: float
    step_count: int
    lines: dict[str, str]
    change_positions: list[float]


@dataclass(frozen=True)
class WorkloadSection:
    """The results of one benchmark workload."""

    title: str
    table: ReportTable
    legend: str
    plots: list[CostPlot]


def render_audit_page(report: AuditReport, ranking: ModelRanking) -> str:
    """Return the page for `harness audit`."""
    notes = [summary.REPRICING_ASSUMPTION, *summary.format_notes(report)]
    section = RankingSection(ranking, ranking.format_conclusion(), "Cost on each model", RANGE_LEGEND, notes)
    return render_page(section, report)


def render_page(section: RankingSection, audit: AuditReport | None, workloads: Sequence[WorkloadSection] = ()) -> str:
    """Return a page with a ranking, and the parts for `audit` and `workloads`. With workloads, the ranking is first."""
    loader = FileSystemLoader(Path(__file__).parent)
    environment = Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined
    )
    environment.globals.update(
        summary=summary,
        format_money=tables.format_money,
        format_count=tables.format_count,
        format_range=format_range,
        format_ties=format_ties,
        format_time=lambda seconds: f"{datetime.datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M}",
        max_listed_misses=MAX_LISTED_MISSES,
    )
    charts = [build_chart(item) for item in audit.list_conversations()[:MAX_CHARTS]] if audit else []
    return environment.get_template("page.html.jinja").render(
        section=section, audit=audit, charts=charts, workloads=workloads, date=datetime.date.today()
    )
