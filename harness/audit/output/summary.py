"""The sentences and tables of an audit, shared by the text, JSON and HTML output."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

from harness.audit import causes
from harness.audit.costs import ZERO_COST, TokenCost
from harness.audit.logs.reader import MAX_LISTED_FILES
from harness.audit.ranking.tables import ReportTable, format_count, format_money, format_number, join_names
from harness.audit.report import AuditFinding, AuditReport, Grouping, UsageTotals
from harness.audit.tracking import MAX_CONVERSATIONS

MIN_SAVING_RATIO = Decimal("0.01")
"""The drop-in is recommended only if it saves more than this fraction of the input cost."""
MAX_LISTED_MODELS = 5
REPRICING_ASSUMPTION = (
    "Each model is priced on the same requests, pauses and prompt edits, with the same amount of output, at "
    "standard list prices, with caching on from the first request, and with tool changes appended where that is "
    "possible and cheaper. This compares cost alone."
)
_CLIENT_ARGUMENTS = dict.fromkeys(
    ("gemini", "gemini-generate"), 'http_options={{"httpx_client": {sync}, "httpx_async_client": {asynchronous}}}'
)


def format_client_argument(report: AuditReport) -> str | None:
    """Return the SDK client argument that enables the drop-in, or None if the saving is below `MIN_SAVING_RATIO`."""
    if not report.counts.replayed or report.saving.sort_key <= report.input_cost.scale_by(MIN_SAVING_RATIO).sort_key:
        return None
    options = 'platform="direct"' if report.counts.through_gateway else ""
    [(api, _)] = report.counts.apis.most_common(1)
    return _CLIENT_ARGUMENTS.get(api, "http_client={sync}").format(
        sync=f"harness.dropin.http_client({options})", asynchronous=f"harness.dropin.async_http_client({options})"
    )


def format_setup(report: AuditReport) -> list[str]:
    """Return the instructions for enabling the drop-in, or no lines if it is not recommended."""
    client_argument = format_client_argument(report)
    if client_argument is None:
        return []
    options = " --upstream YOUR_GATEWAY --platform direct" if report.counts.through_gateway else ""
    return [
        "To use the drop-in, give the SDK's client this argument (an async one takes async_http_client):",
        f"    {client_argument}",
        "Or, with LiteLLM or in any language, run this and use the base URL that it prints:",
        f"    harness proxy{options}",
    ]


def format_sources(report: AuditReport) -> str:
    """Return a sentence with the size of the log, its dates and the programs that wrote it."""
    request_count = report.request_count + report.counts.usage_only
    text = f"{format_count(request_count, 'request')} in {format_count(report.conversation_count, 'conversation')}"
    if days := sorted(filter(None, report.by_day)):
        text += f", on {days[0]}" if len(days) == 1 else f", from {days[0]} to {days[-1]}"
    files = [f"{program} ({format_count(count, 'file')})" for program, count in report.file_counts.items() if program]
    return f"{text}, in the logs of {join_names(files)}." if files else f"{text}."


def format_summary(report: AuditReport) -> list[str]:
    """Return the sentences that state the cost, its avoidable part and the drop-in's saving."""
    lines = [_format_actual_cost(report), *_format_avoidable_cost(report), _format_dropin_cost(report)]
    if report.lacks_tools:
        lines.append(
            "The log does not show the tools, so their changes could not be checked. If the agent has tools, record "
            "it with `harness proxy --no-mend --record FILE`."
        )
    elif report.has_unchecked_requests:
        lines.append("Part of the log could not be audited: see the notes below.")
    elif not report.findings:
        lines.append("Nothing missed the cache that could have been read from it.")
    return [line for line in lines if line]


def _format_actual_cost(report: AuditReport) -> str:
    if report.cost is None:
        token_count = report.input_cost.tokens
        return f"The run's price is unknown. {token_count:,} of its input tokens were not read from the cache."
    cost = f"at least {format_money(report.cost)}" if report.is_lower_bound else format_money(report.cost)
    if not report.counts.without_usage:
        if report.counts.from_simulator:
            cost += " (simulated)" if report.counts.from_simulator == report.request_count else " (partly simulated)"
        return f"{'These sessions' if report.counts.from_sessions else 'The run'} cost {cost}, by the usage in the log."
    if report.counts.without_usage < report.request_count + report.counts.usage_only:
        return f"The run cost {cost} (partly simulated)."
    return f"The run's input cost {cost} (simulated)."


def _format_avoidable_cost(report: AuditReport) -> list[str]:
    if not report.cost or not report.findings:
        return []
    total, title = sum((finding.amount for finding in report.findings), ZERO_COST), report.findings[0].cause.title
    if not total.cost_usd:
        return [f"Cache misses took {format_amount(total)}."]
    qualifier = ", above all" if len({finding.cause for finding in report.findings}) > 1 else ""
    misses = f"{format_money(total.cost_usd)} of that ({total.cost_usd / report.cost:.0%}) went to cache misses"
    avoidable = "No known fix would have lowered the cost."
    if cost := report.avoidable_cost:
        avoidable = f"{format_money(cost)} ({cost / report.cost:.1%}) was avoidable by the fixes below."
    return [f"{misses}{qualifier}: {title[0].lower()}{title[1:]}.", avoidable]


def _format_dropin_cost(report: AuditReport) -> str:
    saving = report.saving
    if format_client_argument(report):
        if not report.cost or not saving.cost_usd:
            return f"With the drop-in, {saving.tokens:,} more tokens would have been read from the cache (simulated)."
        cost = format_money(report.cost - saving.cost_usd)
        return f"With the drop-in it would have cost {cost} (simulated): {saving.cost_usd / report.cost:.0%} less."
    if report.counts.already_optimized:
        if _is_loss(report.already_saved):
            loss = format_amount(ZERO_COST - report.already_saved)
            return f"It went through the drop-in, which caused a loss of {loss} (simulated)."
        return f"It went through the drop-in, which saved {format_amount(report.already_saved)} (simulated)."
    if _is_loss(saving):
        return f"The drop-in would have caused a loss of {format_amount(ZERO_COST - saving)} (simulated)."
    if report.lacks_tools or not report.counts.replayed:
        return ""
    subject = "the replayed requests" if report.skipped_request_count or report.counts.from_sessions else "it"
    return f"The drop-in would not have made {subject} cheaper (simulated)."


def _is_loss(saving: TokenCost) -> bool:
    return saving.sort_key < ZERO_COST.sort_key


def build_cause_table(report: AuditReport) -> ReportTable:
    """Return a table with one row for each finding."""
    total, rows = report.cost, []
    for finding in report.findings:
        cost = finding.amount.cost_usd
        avoidable = describe_avoidability(report, finding)
        ratio = format_number(cost / total if total and cost is not None else None, ".0%")
        rows.append(
            [finding.cause.title, format_amount(finding.amount), ratio, f"{finding.request_count:,}", avoidable]
        )
    return ReportTable(["cause", "cost", "of total", "requests", "avoidable"], rows, range(1, 4))


def describe_avoidability(report: AuditReport, finding: AuditFinding) -> str:
    """Return whether `finding` was avoidable, and how."""
    if finding.is_saved_by_dropin:
        return "yes, by the drop-in"
    if finding.cause is causes.TTL_EXPIRED:
        cost = report.get_avoidable_cost(finding)
        return f"{format_money(cost)}, by the long TTL" if cost else "not by a setting"
    if finding.cause in causes.UNKNOWN_CAUSES:
        return "unknown"
    return "yes" if finding.cause.is_avoidable else "no"


def build_group_table(grouping: Grouping, groups: Sequence[tuple[str, UsageTotals]]) -> ReportTable:
    """Return a table with one row for each of `groups`."""
    rows = [
        [
            name,
            format_money(totals.cost),
            format_money(None if totals.cost is None else totals.miss_cost),
            f"{totals.request_count:,}",
            f"{totals.prompt:,}",
            format_number(totals.cache_read / totals.prompt if totals.prompt else None, ".0%"),
            f"{totals.output:,}",
        ]
        for name, totals in groups
    ]
    headings = [grouping, "cost", "misses", "requests", "input tokens", "cached", "output tokens"]
    return ReportTable(headings, rows, range(1, len(headings)))


def format_finding(report: AuditReport, finding: AuditFinding) -> list[str]:
    """Return a heading for `finding`, then its most expensive occurrence and its advice."""
    requests = format_count(finding.request_count, "request")
    conversations = format_count(len(finding.conversation_ids), "conversation")
    lines = [f"{finding.cause.title}: {format_amount(finding.amount)}, in {requests} of {conversations}."]
    if detail := finding.most_expensive.detail:
        lines.append(f"Most expensive at {finding.most_expensive_location} ({detail}).")
    elif not finding.is_saved_by_dropin:
        lines.append(f"Most expensive at {finding.most_expensive_location}.")
    return [*lines, format_advice(report, finding)]


def format_advice(report: AuditReport, finding: AuditFinding) -> str:
    """Return the fix for `finding`."""
    if finding.is_saved_by_dropin:
        return "The drop-in saves this."
    sentences = [finding.cause.advice]
    if report.counts.replayed and finding.cause.is_avoidable and "" in finding.programs:
        sentences.insert(0, "The drop-in does not save this.")
    if finding.cause is causes.TTL_EXPIRED and (saving := report.long_ttl_saving) is not None:
        effect = f"saved {format_money(saving)}" if saving > 0 else f"cost {format_money(-saving)} more"
        sentences.append(f"The vendor's long cache TTL would have {effect}, after its higher write price.")
    return " ".join(sentences)


def get_settings(report: AuditReport, finding: AuditFinding) -> dict[str, str]:
    """Return the settings that fix `finding`, by program. A request log gets those of every framework."""
    if finding.cause is causes.TTL_EXPIRED and (report.long_ttl_saving or 0) <= 0:
        return {}
    settings = causes.FRAMEWORK_SETTINGS.get(finding.cause, {})
    is_program_unknown = "" in finding.programs
    return {
        name: text
        for name, text in settings.items()
        if name in finding.programs or (is_program_unknown and name in causes.FRAMEWORKS)
    }


def format_notes(report: AuditReport) -> list[str]:
    """Return one sentence for each assumption and omission in `report`."""
    counts = report.counts
    result = []
    if report.price_sources:
        caveat = "Each cause's cost is estimated. " if report.findings else ""
        result.append(f"{caveat}Prices are from {_join_price_sources(report.price_sources)}.")
    if counts.from_sessions:
        result.append("Costs are at API prices unless the log states them. A subscription is billed differently.")
    if counts.unpriced:
        models = ", ".join(model for model, _ in counts.unpriced.most_common(MAX_LISTED_MODELS))
        if len(counts.unpriced) > MAX_LISTED_MODELS:
            models += f" and {len(counts.unpriced) - MAX_LISTED_MODELS:,} more"
        requests = format_count(counts.unpriced.total(), "request")
        result.append(f"No price is known for {requests}, excluded from the cost: {models}.")
    conditions = [
        (counts.without_usage, "had no usage in the log: input is simulated, and only the ranking estimates output"),
        (counts.from_sessions, "came from session logs, which have no bodies, so the drop-in's saving is unknown"),
        (counts.from_simulator, "went to a simulator, which no vendor billed"),
        (counts.without_time, "had no time in the log, so no cache is taken to have expired"),
        (counts.rebuilt, "had to be rebuilt from the log's own form, which may leave out settings and cache markers"),
        (counts.through_gateway, "went to an unknown host, which is taken to pass requests on to the vendor unchanged"),
        (counts.passthrough, "went by a cloud platform's own protocol, which the drop-in passes on unchanged"),
        (counts.already_optimized, "had been optimized by the drop-in"),
        (counts.partly_priced, "also had a charge with no known price, such as a hosted tool's, which is not counted"),
        (counts.usage_only, "could not be replayed: the cost and the misses come from the usage alone"),
        (counts.untracked, f"could not be compared: over {MAX_CONVERSATIONS:,} conversations were interleaved"),
    ]
    result += [f"{format_count(number, 'request')} {description}." for number, description in conditions if number]
    result += report.unreadable[:MAX_LISTED_FILES]
    if len(report.unreadable) > MAX_LISTED_FILES:
        result.append(f"{format_count(len(report.unreadable) - MAX_LISTED_FILES, 'more file')} could not be read.")
    return [*result, *map(str, report.skipped)]


def _join_price_sources(sources: Iterable[str]) -> str:
    """Join `sources`, merging those that differ only in a final parenthesis, as in "list (a, b)"."""
    details: dict[str, list[str]] = {}
    for source in sorted(sources):
        name, _, detail = source.removesuffix(")").rpartition(" (") if source.endswith(")") else (source, "", "")
        details.setdefault(name, []).extend(filter(None, [detail]))
    return "; ".join(f"{name} ({', '.join(items)})" if items else name for name, items in details.items())


def format_amount(amount: TokenCost) -> str:
    """Format `amount` in US dollars, or in tokens if it has no price."""
    return f"{amount.tokens:,} tokens (price unknown)" if amount.cost_usd is None else format_money(amount.cost_usd)
