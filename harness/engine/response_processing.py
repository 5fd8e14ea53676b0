"""The engine's commands that accept or discard a response, and price it."""

from dataclasses import dataclass, replace

from harness.engine import replies, request_costs
from harness.engine.engine import Engine
from harness.engine.events import (
    PrefixInvalidated,
    ReplyReceived,
    UsagePurpose,
    UsageRecorded,
)
from harness.engine.history import History, PendingRequest
from harness.engine.request_planning import get_pending_request
from harness.model.messages import Receipt, Reply
from harness.model.usage import RequestCost
from harness.planning.move import Move


@dataclass(frozen=True, slots=True)
class CacheObservation:
    """The result of a request that should have read the cache. `mechanism` is how it changed tools, if it did."""

    mechanism: str | None
    missed: bool


@dataclass(frozen=True, slots=True)
class ResponseOutcome:
    """The result of `process_response`."""

    discard_reason: str = ""
    """Why the reply was discarded and the request must be retried. It is empty if the reply was accepted."""
    cache: CacheObservation | None = None
    was_prompt_truncated: bool = False
    """Whether the server appears to have silently truncated the prompt."""


def process_response(engine: Engine, reply: Reply, receipt: Receipt, *, simulated: bool) -> ResponseOutcome:
    """Add `reply` to the history, unless it must be discarded, and record the cost of `receipt`."""
    state, caps, request = engine.state, engine.caps, get_pending_request(engine)
    move, prefix, cache = request.plan.move, state.history.prefix, state.ledger.cache
    bill = compute_request_cost(engine, receipt, simulated=simulated)
    bill = request_costs.annotate_cache_miss(
        bill, receipt, request.plan, cache, caps, engine.target.get_prices(receipt.tier)
    )
    reply = replies.normalize_reply(reply, state, engine.request_codec, engine.target.issuer)

    if reason := _find_soft_removal_violation(engine, request, reply):
        engine.record_event(UsageRecorded("discarded", bill, reason, request.plan.time))
        if state.history.is_paused:  # A paused turn cannot be resumed with a different tool list.
            engine.record_event(PrefixInvalidated(reason))
        return ResponseOutcome(discard_reason=reason)

    dropped_by_rewrite = prefix.reasoning_reply_count if move.rewrites and not caps.reasoning_survives else 0
    if dropped := max(dropped_by_rewrite, receipt.dropped - state.ledger.dropped_reasoning_count):
        bill = replace(bill, dropped_reasoning_count=dropped)
    was_truncated = _is_prompt_truncated(state.history, request, bill, cache.prompt_tokens)
    engine.record_event(ReplyReceived(reply, bill, receipt.dropped))

    should_have_hit = (
        cache.hit
        and not move.rewrites
        and (not bill.miss_reason or bill.miss_reason.startswith(request_costs.UNPLANNED_MISS_PREFIX))
    )
    if not should_have_hit:
        return ResponseOutcome(was_prompt_truncated=was_truncated)
    observation = CacheObservation(
        _get_change_mechanism(move, was_masked=prefix.prompt_tools.masked), missed=bool(bill.miss_reason)
    )
    return ResponseOutcome(cache=observation, was_prompt_truncated=was_truncated)


def _is_prompt_truncated(
    history: History, request: PendingRequest, bill: RequestCost, previous_prompt_tokens: int
) -> bool:
    """Return whether an append-only request has fewer tokens than the previous one, with no legitimate cause."""
    if not 0 < bill.prompt_tokens < previous_prompt_tokens or request.plan.move.rewrites or request.input is None:
        return False
    has_reasoning_or_reminders = any(
        exchange.reply.reasoned or exchange.placement.reminders for exchange in history.exchanges
    )
    has_hosted_tools = any(tool.hosted for tool in request.prefix.prompt_tools.visible.values())
    return not (
        has_reasoning_or_reminders or request.prefix.prompt_tools.masked or request.plan.move.remove or has_hosted_tools
    )


def _find_soft_removal_violation(engine: Engine, request: PendingRequest, reply: Reply) -> str:
    """Return the reason to discard `reply` if it calls a tool that only a notice removed, or an empty string."""
    prompt_tools, offers = request.prefix.prompt_tools, engine.state.offers
    if engine.target.strategy.name != "auto" or prompt_tools.masked or reply.stop == "refusal":
        return ""
    for call in reply.calls:
        if offers.resolve_tool_name(call) in prompt_tools.soft_removed:
            return f"the reply called {call.name!r}, which only a note held back, so it is asked for again without it"
    return ""


def _get_change_mechanism(move: Move, *, was_masked: bool) -> str | None:
    if move.add or move.remove:
        return "native"
    if move.reveal:
        return "reveal"
    if move.strategy and (move.mask or was_masked):
        return "mask"
    return None


def record_auxiliary_usage(
    engine: Engine, purpose: UsagePurpose, receipt: Receipt, reason: str, now: float, *, simulated: bool
) -> None:
    """Record the cost of `receipt` for a response that is not added to the history."""
    engine.record_event(UsageRecorded(purpose, compute_request_cost(engine, receipt, simulated=simulated), reason, now))


def compute_request_cost(engine: Engine, receipt: Receipt, *, simulated: bool) -> RequestCost:
    """Price `receipt`. If the API does not split cache writes by TTL, they have the TTL that the request asked for."""
    request = engine.state.history.pending_request
    ttl = request.plan.ttl if request else engine.state.ledger.cache.ttl
    if ttl and not engine.caps.reports_long_writes:
        receipt = replace(receipt, long_writes=receipt.usage.cache_write or 0)
    return request_costs.price_receipt(receipt, engine.target.get_prices(receipt.tier), simulated=simulated)


def estimate_request_cost(
    engine: Engine, request: PendingRequest, *, output_tokens: int, simulated: bool = False
) -> RequestCost:
    """Estimate the cost of `request`, assuming that its reply has `output_tokens`."""
    receipt = request_costs.estimate_receipt(engine.state, request, engine.caps, output_tokens=output_tokens)
    return replace(
        request_costs.price_receipt(receipt, engine.target.get_prices(()), simulated=simulated), estimated=True
    )
