"""`harness bench`: ranks models by the cost of a workload."""

import logging
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from harness.cli.audit import audit_sources
from harness.cli.output import (
    BaseURLOption,
    JsonOption,
    PlatformOption,
    check_writable,
    create_progress_bars,
    escape_controls,
    format_list,
    format_report_table,
    wrap_text,
    write_file,
)
from harness.model.errors import ConfigError

if TYPE_CHECKING:
    from harness.bench.report.summary import BenchReport
    from harness.bench.runner import BenchJob, BenchResult


class _DuplicateLogFilter(logging.Filter):
    """Drops repeated log messages, since each conversation's session would log the same warnings."""

    def __init__(self) -> None:
        super().__init__()
        self._seen_messages: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        """Return whether the record's message has not been logged before."""
        is_new = record.getMessage() not in self._seen_messages
        self._seen_messages.add(record.getMessage())
        return is_new


def bench(
    context: typer.Context,
    workloads: Annotated[list[str] | None, Argument(help="Built-in names or YAML files.", show_default="all")] = None,
    model: Annotated[list[str] | None, Option(help="Model name. Repeatable.", show_default="four models")] = None,
    per_month: Annotated[int | None, Option(min=1, max=10**9, help="Conversations per month to price.")] = None,
    reasoning: Annotated[int | None, Option(min=0, max=10**6, help="Reasoning tokens per simulated step.")] = None,
    capabilities: Annotated[Path | None, Option(help="A file that overrides prices and capabilities.")] = None,
    strategy: Annotated[list[str] | None, Option(help='A strategy, or "all". Repeatable.', show_default="auto")] = None,
    catalog: Annotated[Path | None, Option(help="Read tool definitions from an MCP tools/list file.")] = None,
    trace: Annotated[list[Path] | None, Option(help="Replay a trace in Chat Completions format.")] = None,
    log: Annotated[list[str] | None, Option(help="Price a log that `audit` reads. Repeatable.", metavar="PATH")] = None,
    invent_changes: Annotated[bool, Option("--invent-changes", help="Add synthetic tool changes to traces.")] = False,
    predeclare: Annotated[bool, Option("--predeclare", help="Declare withheld tools to the model.")] = False,
    hit_rate: Annotated[float, Option(min=0, max=1, help="The hit rate of best-effort caches.")] = 1.0,
    live: Annotated[bool, Option("--live", help="Call the vendors' APIs. Requires --max-dollars.")] = False,
    max_dollars: Annotated[float | None, Option(min=0, max=10**6, help="The cost limit for --live.")] = None,
    base_url: BaseURLOption = None,
    platform: PlatformOption = None,
    as_json: JsonOption = False,
    csv: Annotated[Path | None, Option(help="Write the results, token counts and prices to this file.")] = None,
    html: Annotated[Path | None, Option(help="Write a self-contained page to this file.")] = None,
) -> None:
    """Rank models by the cost of your conversations. Needs no API key."""
    from harness.audit.ranking.candidate import DEFAULT_MODELS, resolve_simulated_model
    from harness.bench import suite
    from harness.bench.log_pricing import price_log
    from harness.bench.report import export, html_page
    from harness.bench.report.summary import BenchReport
    from harness.bench.workloads.catalog import read_catalog
    from harness.bench.workloads.trace import read_trace

    if live != (max_dollars is not None) or (base_url and not live):
        raise ConfigError("--live and --max-dollars must be used together, and --base-url requires both.")
    if live and reasoning is not None:
        raise ConfigError("--reasoning applies only to simulated runs, and cannot be used with --live.")
    if invent_changes and not trace:
        raise ConfigError("--invent-changes requires --trace.")
    if log and (live or reasoning is not None or predeclare or {*map(str.lower, strategy or ())} - {"auto", "resend"}):
        raise ConfigError(
            "--log prices the logged usage under auto and resend, so it cannot be used with --live, --reasoning, "
            "--predeclare or another --strategy. For those, use a workload file or --trace."
        )
    check_writable(csv, html, inputs=log or ())
    logger, duplicate_filter = logging.getLogger("harness"), _DuplicateLogFilter()
    logger.addFilter(duplicate_filter)
    context.call_on_close(lambda: logger.removeFilter(duplicate_filter))

    flags = {"predeclare": predeclare, "capabilities": capabilities, "base_url": base_url, "platform": platform}
    options: dict[str, Any] = {name: value for name, value in flags.items() if value}
    tools = read_catalog(catalog) if catalog else []
    recorded = [read_trace(path, tools, invent_changes=invent_changes) for path in trace or ()]
    jobs: list[BenchJob] = []
    results: list[BenchResult] = []
    audit = None
    if log:
        candidates = [resolve_simulated_model(name, options) for name in dict.fromkeys(model or DEFAULT_MODELS)]
        audit = audit_sources(log)
        for job, result in price_log(
            Path(log[0]).stem if "://" not in log[0] else "store", audit, candidates, hit_rate, strategy or ()
        ):
            jobs.append(job)
            results.append(result)
    if workloads or recorded or not log:
        planned = suite.build_jobs(
            workloads or (),
            model or (),
            strategy or (),
            recorded=recorded,
            catalog=tools,
            reasoning=reasoning,
            live=live,
            **options,
        )
        if jobs and any(job.plan.name == jobs[0].plan.name for job in planned):
            raise ConfigError(f"A log and a workload are both named {jobs[0].plan.name!r}. Rename one file.")
        if live:
            max_cost = Decimal(str(max_dollars))
            _check_connections(planned, max_cost, options)
            pending = suite.run_live_jobs(planned, max_cost, **options)
        else:
            pending = suite.run_simulated_jobs(planned, hit_rate, **options)
        jobs += planned
        with create_progress_bars() as progress:
            results += progress.track(pending, len(planned), description="Running")
    report = BenchReport(jobs, results, per_month=per_month, hit_rate=hit_rate)

    typer.echo(export.render_json(report) if as_json else _render_text(report))
    if csv:
        write_file(csv, export.render_csv(report))
    if html:
        write_file(html, escape_controls(html_page.render_html(report, audit)))
    if all(result.error for result in report.results):
        raise typer.Exit(1)


def _check_connections(jobs: Sequence["BenchJob"], max_cost: Decimal, options: dict[str, Any]) -> None:
    """Connect to each model, so that a missing API key or price is reported before any billed request."""
    from harness import Session

    for model in dict.fromkeys(job.candidate.name for job in jobs):
        with Session(model, budget=max_cost, **options) as session:
            session.connect()


def _render_text(report: "BenchReport") -> str:
    """Return the report for a terminal: the conclusion, the assumptions and a table for each workload."""
    from harness.bench.report.summary import RESULT_LEGEND, format_title

    blocks = ["\n".join(map(wrap_text, report.format_conclusion()))]
    if report.ranking.models:
        blocks.append(format_report_table(report.build_ranking_table()))
    blocks += [
        wrap_text(report.format_legend()),
        format_list("Assumptions", report.list_assumptions()),
        f"Prices, in dollars per million tokens\n{format_report_table(report.ranking.build_price_table())}",
        format_list("Cache rules", report.ranking.list_cache_rules()),
    ]
    for name, plan in report.plans.items():
        blocks.append(f"{wrap_text(format_title(plan))}\n{format_report_table(report.build_result_table(name))}")
    return "\n\n".join([*blocks, wrap_text(RESULT_LEGEND)])
