"""Enforces a session's budget across its own requests and the concurrent requests of its sub-agents.

The caller of each function must hold the session tree's lock.
"""

from decimal import Decimal

from harness.engine import request_planning, response_processing
from harness.engine.events import RequestPlanned, UsageRecorded
from harness.model.errors import BudgetError
from harness.model.usage import RequestCost
from harness.runtime.core.event_log import EventLog

DEFAULT_RESERVED_OUTPUT_TOKENS = 16_000
"""The output tokens for which budget is reserved when a request has no `max_tokens`."""


def has_budget(event_log: EventLog) -> bool:
    """Return whether the session or any ancestor has a budget."""
    return any(owner.state.settings.budget is not None for owner in event_log.iter_lineage())


def can_send_request(event_log: EventLog) -> bool:
    """Return False if the remainder of a budget is reserved for requests that are in flight.

    Raises:
        BudgetError: A budget is spent, or the cost so far is unknown.
    """
    can_send = True
    for owner in event_log.iter_lineage():
        budget, spent = owner.state.settings.budget, owner.state.ledger.cost
        if budget is None:
            continue
        if spent is None:
            raise BudgetError(
                f"The budget of ${budget} cannot be enforced, because a response had no usage or no known price."
            )
        if spent >= budget:
            raise BudgetError(
                f"The budget of ${budget} is spent (${spent:.4f}). Increase session.budget, then call run() to resume."
            )
        reserved = sum(amount for sender_path, amount in event_log.tree.in_flight.items() if owner.id in sender_path)
        can_send = can_send and spent + reserved < budget
    return can_send


def reserve_cost(event_log: EventLog) -> None:
    """Mark the planned request as in flight, and reserve its maximum expected cost."""
    amount = None
    if has_budget(event_log):
        engine = event_log.engine
        output_tokens = event_log.state.settings.max_tokens or DEFAULT_RESERVED_OUTPUT_TOKENS
        amount = response_processing.estimate_request_cost(
            engine, request_planning.get_pending_request(engine), output_tokens=output_tokens
        ).cost
    event_log.tree.in_flight[event_log.path] = amount or Decimal(0)


def release_reservation(event_log: EventLog, bill: RequestCost | None) -> None:
    """Remove the reservation of a completed request, and charge its actual cost, `bill`, to the ancestors."""
    event_log.tree.in_flight.pop(event_log.path, None)
    charge_ancestors(event_log, bill)


def charge_ancestors(event_log: EventLog, bill: RequestCost | None) -> None:
    """Record a sub-agent's `bill` in the ledger of each ancestor. The audit matches these copies by their time."""
    if bill is None or event_log.parent is None:
        return
    request_time = next(
        event.time
        for event in reversed(event_log.engine.events)
        if isinstance(event, RequestPlanned) or (isinstance(event, UsageRecorded) and event.bill is bill)
    )
    child, settings = event_log, event_log.state.settings
    while parent := child.parent:
        parent.engine.record_event(
            UsageRecorded(child.purpose, bill, "", request_time, settings.provider, settings.model, settings.host)
        )
        parent.publish_events()
        child = parent
