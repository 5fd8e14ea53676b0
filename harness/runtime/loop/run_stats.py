"""The counters of one run, from which its limits and its `RunResult` are computed."""

from dataclasses import dataclass, field
from decimal import Decimal

from harness.engine.usage_tracker import sum_request_costs
from harness.model.messages import Reply
from harness.model.usage import Usage
from harness.runtime.core.event_log import EventLog, atomic


@dataclass
class RunStats:
    """The counters of one run.

    Attributes:
        usage_before: The session's total usage when the run started.
        cost_before: The session's total cost when the run started.
        replies: The replies received in the run.
        consecutive_rejections: The number of consecutive replies in which every call was rejected.
        first_event_index: The journal index of the run's first event, if known.
        invalid_output_count: The number of answers that failed validation against `output=`.
    """

    usage_before: Usage
    cost_before: Decimal | None
    replies: list[Reply] = field(default_factory=list)
    consecutive_rejections: int = 0
    first_event_index: int | None = None
    invalid_output_count: int = 0


@atomic
def create_run_stats(event_log: EventLog) -> RunStats:
    """Return the counters of a run that starts now."""
    ledger = event_log.state.ledger
    first_event_index = event_log.writer.skipped_count + len(event_log.engine.events)
    return RunStats(ledger.usage, ledger.cost, first_event_index=first_event_index)


@atomic
def compute_run_totals(event_log: EventLog, stats: RunStats) -> tuple[Usage, Decimal | None]:
    """Return the usage and the cost of the run's own requests."""
    index, skipped_count, ledger = stats.first_event_index, event_log.writer.skipped_count, event_log.state.ledger
    if index is not None and index >= skipped_count:
        return sum_request_costs(event_log.engine.events[index - skipped_count :])
    # The run started in another process, and this one has not loaded the events before the last checkpoint.
    cost = None if ledger.cost is None or stats.cost_before is None else ledger.cost - stats.cost_before
    return ledger.usage - stats.usage_before, cost
