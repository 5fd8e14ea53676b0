"""Formats the report that `Session.explain()` returns: each request's move, usage, cost and cache misses."""

from collections.abc import Iterator

from harness.engine.state import ConversationState
from harness.engine.usage_tracker import RequestEntry, UsageTracker
from harness.model.usage import RequestCost, Usage, format_cost

MAX_NAMED_TOOLS = 6


def format_explanation(state: ConversationState, hint: str = "") -> str:
    """Return the report for `state`. `hint` is a configuration hint to print under the header."""
    lines = [*_format_header(state, hint)]
    ttl = None
    for number, entry in enumerate(state.ledger.entries, 1):
        lines.append(f"{number}. {_format_request(entry)}")
        if entry.bill:
            lines += [f"   {line}" for line in _format_costs(entry.bill)]
        if entry.purpose == "turn" and entry.cache_ttl != ttl:
            ttl = entry.cache_ttl
            ttl_text = f"{ttl:,} s" if ttl else "the default"
            lines.append(f"   cache lifetime: {ttl_text} from here on")
    return "\n".join([*lines, *_format_totals(state.ledger)])


def _format_header(state: ConversationState, hint: str) -> Iterator[str]:
    settings = state.settings
    yield f"{settings.model} ({settings.provider}, {settings.platform}), strategy {settings.strategy}"
    if hint:
        yield hint
    for feature, reason in state.dropped_features.items():
        yield f"Not using {feature!r}: {reason}"
    for name, reason in state.offers.unsupported.items():
        yield f"The tool {name!r} is set aside: {reason}"


def _format_request(entry: RequestEntry) -> str:
    labels = [entry.purpose]
    if entry.purpose == "turn":
        labels = [entry.move.strategy or "no change"]
    if entry.rewrite:
        labels.append("(rewrite)")
    line = " ".join(
        [*labels, *_format_tool_names("+", entry.newly_offered), *_format_tool_names("-", entry.newly_retracted)]
    )
    return f"{line}: {entry.move.why}" if entry.move.why else line


def _format_tool_names(sign: str, names: tuple[str, ...]) -> Iterator[str]:
    for name in names[:MAX_NAMED_TOOLS]:
        yield sign + (name if name.isprintable() else ascii(name))
    if len(names) > MAX_NAMED_TOOLS:
        yield f"{sign}{len(names) - MAX_NAMED_TOOLS} more"


def _format_costs(bill: RequestCost) -> Iterator[str]:
    label = "tokens (estimated)" if bill.estimated else "tokens"
    yield f"{label}: {_format_usage(bill.usage)}; {format_cost(bill.cost)}"
    if bill.miss_reason:
        yield f"cache miss: {bill.miss_reason}; {bill.missed_tokens:,} tokens, {format_cost(bill.miss_cost)} extra"
    if bill.dropped_reasoning_count:
        yield f"reasoning lost from {bill.dropped_reasoning_count} earlier replies, as it was bound to the old prompt"


def _format_totals(ledger: UsageTracker) -> Iterator[str]:
    label = "Total (simulated)" if ledger.simulated else "Total"
    yield f"{label}: {_format_usage(ledger.usage)}; {format_cost(ledger.cost)}"
    if estimated_count := sum(1 for entry in ledger.entries if entry.bill and entry.bill.estimated):
        yield f"Counted at an estimate: {estimated_count} requests whose replies broke off or were abandoned."
    if failed_count := sum(1 for entry in ledger.entries if entry.bill is None):
        yield f"Not counted: {failed_count} failed requests, which the vendor did not begin to answer."


def _format_usage(usage: Usage) -> str:
    counts = {"read": usage.cache_read, "written": usage.cache_write, "plain": usage.input, "output": usage.output}
    return ", ".join(f"{_format_count(count)} {label}" for label, count in counts.items())


def _format_count(count: int | None) -> str:
    return "unknown" if count is None else f"{count:,}"
