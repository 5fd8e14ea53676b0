"""`harness audit`: reports a log's cost, its prompt cache misses and its cost on other models."""

import datetime
import json
import re
from collections.abc import Sequence
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer
from typer import Argument, Option

from harness.cli.output import (
    JsonOption,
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
    from harness.audit.ranking.ranking import ModelRanking
    from harness.audit.report import AuditReport, Grouping

MAX_LISTED_CONVERSATIONS = 20
_LOGS_HELP = "Request logs, journals, coding agents' logs, directories of them, or store URLs."
_API_HELP = "anthropic, openai, openai-chat, gemini or gemini-generate. By default, detected from each request."
_SINCE_HELP = "Skip requests before a local date or time, such as 2027-01-05, or older than 12h, 7d or 4w."
_AGE = re.compile(r"(\d{1,6}) ?([hdw])", re.IGNORECASE)
_AGE_UNITS = {"h": "hours", "d": "days", "w": "weeks"}


class GroupingOption(StrEnum):
    """The values of `--by`. typer supports `Literal` only from 0.19."""

    CONVERSATION = "conversation"
    DAY = "day"
    MODEL = "model"


def audit(
    logs: Annotated[list[str] | None, Argument(help=_LOGS_HELP, show_default="your coding agents' logs")] = None,
    since: Annotated[str | None, Option(help=_SINCE_HELP, metavar="WHEN")] = None,
    by: Annotated[GroupingOption | None, Option(help="Add a table of totals.")] = None,
    model: Annotated[list[str] | None, Option(help="A model to rank. Repeatable.", show_default="four models")] = None,
    html: Annotated[Path | None, Option(help="Write a self-contained page to this file.")] = None,
    as_json: JsonOption = False,
    api: Annotated[str | None, Option(help=_API_HELP)] = None,
) -> None:
    """Report what a log cost, how much was avoidable, and what other models would cost. Sends nothing."""
    from harness.audit import rank_models
    from harness.audit.output.export import serialize_report
    from harness.audit.ranking.candidate import DEFAULT_MODELS, resolve_simulated_model

    check_writable(html, inputs=logs or ())
    candidates = [resolve_simulated_model(name, {}) for name in dict.fromkeys(model or DEFAULT_MODELS)]
    report = audit_sources(logs or None, api, None if since is None else parse_since(since))
    ranking = rank_models(report, candidates)
    grouping = cast("Grouping | None", by and by.value)
    if as_json:
        typer.echo(json.dumps(serialize_report(report, ranking, grouping or "model"), indent=2, default=float))
    else:
        typer.echo(render_text(report, ranking, grouping))
    if html:
        from harness.audit.output.page import render_audit_page

        write_file(html, escape_controls(render_audit_page(report, ranking)))


def parse_since(text: str) -> float:
    """Convert an ISO 8601 date or time, or an age such as "7d", to Unix seconds. The default time zone is local."""
    try:
        if age := _AGE.fullmatch(text.strip()):
            delta = datetime.timedelta(**{_AGE_UNITS[age[2].lower()]: int(age[1])})
            return (datetime.datetime.now(datetime.UTC) - delta).timestamp()
        return datetime.datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError):
        examples = "a date such as 2027-01-05, a time such as 2027-01-05T14:00, or an age such as 12h, 7d or 4w"
        raise ConfigError(f"--since must be {examples}, not {text!r}.") from None


def audit_sources(sources: Sequence[str] | None, api: str | None = None, since: float | None = None) -> "AuditReport":
    """Read and audit `sources`, or the logs under the home directory if it is None, with progress bars."""
    from harness.audit import audit_log
    from harness.audit.logs import read_logs

    with create_progress_bars() as progress:
        task = progress.add_task("Reading", total=None)

        def update_progress(completed_bytes: int, total_bytes: int) -> None:
            progress.update(task, completed=completed_bytes, total=total_bytes)

        with read_logs(sources, api, since=since, on_progress=update_progress) as log:
            progress.remove_task(task)
            return audit_log(log, partial(progress.track, total=log.request_count, description="Analyzing"))


def render_text(report: "AuditReport", ranking: "ModelRanking", grouping: "Grouping | None" = None) -> str:
    """Return the report for a terminal. The cost, the causes and the ranking come first, and the fixes follow."""
    from harness.audit.output import summary
    from harness.audit.ranking.ranking import RANGE_LEGEND

    blocks = ["\n".join(map(wrap_text, [summary.format_sources(report), *summary.format_summary(report)]))]
    if report.findings:
        blocks.append(format_report_table(summary.build_cause_table(report)))
    blocks.append("\n".join(map(wrap_text, ranking.format_conclusion())))
    if ranking.models:
        blocks.append(format_report_table(ranking.build_table("would cost")))
    if grouping:
        groups = report.list_groups(grouping)
        listed = groups[:MAX_LISTED_CONVERSATIONS] if grouping == "conversation" else groups
        omitted = f"\nAnd {len(groups) - len(listed):,} cheaper ones, which --json lists." if listed != groups else ""
        blocks.append(format_report_table(summary.build_group_table(grouping, listed)) + omitted)
    blocks.append("\n".join(summary.format_setup(report)))
    for number, finding in enumerate(report.findings, 1):
        heading, *details = summary.format_finding(report, finding)
        settings = [f"{name}: {text}" for name, text in summary.get_settings(report, finding).items()]
        lines = [wrap_text(line, "   ") for line in details] + [wrap_text(line, "   - ") for line in settings]
        blocks.append("\n".join([wrap_text(f"{number}. {heading}"), *lines]))
    blocks.append(format_list("Notes", [*summary.format_notes(report), summary.REPRICING_ASSUMPTION, RANGE_LEGEND]))
    return "\n\n".join(filter(None, blocks))
