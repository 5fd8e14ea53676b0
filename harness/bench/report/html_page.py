"""Fills the report page with a benchmark's results."""

from collections.abc import Sequence

from harness.audit.output.page import CostPlot, RankingSection, WorkloadSection, render_page
from harness.audit.report import AuditReport
from harness.bench.report.summary import RESULT_LEGEND, BenchReport, format_title
from harness.bench.runner import BenchResult


def render_html(report: BenchReport, audit: AuditReport | None = None) -> str:
    """Return the HTML page for `report`, with the findings of `audit` if a workload is a log."""
    ranking = RankingSection(
        report.ranking,
        report.format_conclusion(),
        "Cost of one conversation",
        report.format_legend(),
        report.list_assumptions(),
        report.build_ranking_table(),
    )
    workloads = [
        WorkloadSection(
            format_title(plan),
            report.build_result_table(name),
            RESULT_LEGEND,
            _build_plots(report.get_results(name)),
        )
        for name, plan in report.plans.items()
    ]
    return render_page(ranking, audit, workloads)


def _build_plots(results: Sequence[BenchResult]) -> list[CostPlot]:
    by_model: dict[str, list[BenchResult]] = {}
    for result in results:
        if result.input_cost and result.cumulative_input_costs:
            by_model.setdefault(result.model, []).append(result)
    plots = []
    for model, model_results in by_model.items():
        max_cost = max(result.cumulative_input_costs[-1] for result in model_results)
        steps = max(len(result.cumulative_input_costs) for result in model_results)
        lines = {
            result.strategy: _format_points(result.cumulative_input_costs, max_cost, steps) for result in model_results
        }
        change_positions = [100 * index / steps for index in model_results[0].change_indexes]
        plots.append(CostPlot(model, max_cost, steps, lines, change_positions))
    return plots


def _format_points(curve: Sequence[float], max_cost: float, steps: int) -> str:
    """Format `curve` as the `points` attribute of an SVG polyline, whose y axis points down."""
    points = (f"{100 * step / steps:.1f},{100 - 100 * cost / max_cost:.1f}" for step, cost in enumerate([0, *curve]))
    return " ".join(points)
