"""Records the cost of requests that have no complete reply: auxiliary, failed, cancelled and unanswered ones."""

import contextlib
from dataclasses import replace

from harness.engine import failure_processing, replies, request_costs, response_processing
from harness.engine.events import PrefixInvalidated, ReplyReceived, UsagePurpose, UsageRecorded
from harness.engine.usage_tracker import REQUEST_NOT_SENT
from harness.model.content import replace_surrogates
from harness.model.errors import ConfigError, HarnessError, ProviderError, ReplyError
from harness.model.messages import Receipt, Reply
from harness.model.usage import RequestCost
from harness.providers.endpoint import Endpoint
from harness.runtime.core import budget
from harness.runtime.core.event_log import atomic
from harness.runtime.core.model_connection import ModelConnection
from harness.runtime.loop.outgoing_request import OutgoingRequest


@atomic
def record_auxiliary_usage(
    connection: ModelConnection,
    purpose: UsagePurpose,
    receipt: Receipt,
    reason: str = "",
    timestamp: float | None = None,
) -> None:
    """Record the cost of a response that is not added to the history. `timestamp` defaults to the current time."""
    event_log = connection.event_log
    if timestamp is None:
        timestamp = event_log.tree.clock()
    is_simulated = connection.endpoint.transport.simulated
    response_processing.record_auxiliary_usage(
        event_log.engine, purpose, receipt, reason, timestamp, simulated=is_simulated
    )
    bill = event_log.state.ledger.entries[-1].bill
    if purpose == "keep-alive":  # It has no reservation, and a concurrent request's reservation must remain.
        budget.charge_ancestors(event_log, bill)
    else:
        budget.release_reservation(event_log, bill)


def compute_failure_cost(
    connection: ModelConnection, request: OutgoingRequest, error: HarnessError
) -> RequestCost | None:
    """Return the reported cost of a failed request, or an estimate if generation may have started, or else None."""
    receipt = replies.read_receipt(request.codec, request.response)
    if receipt.usage.prompt and receipt.usage.output is not None:
        is_simulated = connection.endpoint.transport.simulated
        return response_processing.compute_request_cost(connection.event_log.engine, receipt, simulated=is_simulated)
    is_timeout = isinstance(error, ProviderError) and error.code == "timeout"
    may_have_generated = is_timeout or request.streamed_chars or isinstance(error, ReplyError)
    return _estimate_cost(connection, request) if may_have_generated else None


@atomic
def record_abandoned_request(connection: ModelConnection, request: OutgoingRequest) -> None:
    """Record that the run stopped during `request`. If it was in flight, estimate the cost that the vendor bills."""
    event_log = connection.event_log
    bill = None
    if not request.was_sent:
        event_log.engine.record_event(REQUEST_NOT_SENT)  # Otherwise a resume would charge it as a request in flight.
    elif event_log.has_request_in_flight:
        bill = _estimate_cost(connection, request)
        reason = "the run was stopped before the reply was in"
        event_log.engine.record_event(UsageRecorded("failed", bill, reason, event_log.tree.clock()))
    budget.release_reservation(event_log, bill)


@atomic
def record_cancelled_reply(connection: ModelConnection, request: OutgoingRequest, text: str) -> Reply:
    """Add the streamed `text` of `request` to the history, at its estimated cost, and return it as a reply.

    The reply has no raw items, since a vendor rejects an incomplete call and reasoning without its signature.
    """
    engine = connection.event_log.engine
    reply = Reply(replace_surrogates(text), stop="cancelled", issuer=engine.target.issuer)
    bill = _estimate_cost(connection, request)
    engine.record_event(ReplyReceived(reply, bill, engine.state.ledger.dropped_reasoning_count))
    if request.draft.input is None:  # The request contained the raw items of the paused part, which are now dropped.
        engine.record_event(PrefixInvalidated("a paused reply was cancelled"))
    budget.release_reservation(connection.event_log, bill)
    connection.last_body = request.body
    return reply


@atomic
def record_unanswered_request(connection: ModelConnection) -> None:
    """On resume, record an estimate for the request that was in flight when the previous process exited, if any."""
    engine = connection.event_log.engine
    state = failure_processing.find_unanswered_request(engine.events)
    if state is None or state.history.pending_request is None:
        return
    stored, endpoint = state.settings, connection.endpoint
    if (stored.provider, stored.model) != (endpoint.provider, endpoint.model):
        with contextlib.suppress(ConfigError):  # Its plugin may be uninstalled. The current model's prices then apply.
            previous = Endpoint(f"{stored.provider}:{stored.model}", {"platform": stored.platform}, endpoint.plugins)
            endpoint = previous if previous.get_prices() else endpoint
    receipt = request_costs.estimate_receipt(state, state.history.pending_request, endpoint.caps, output_tokens=0)
    bill = replace(
        request_costs.price_receipt(receipt, endpoint.get_prices(), simulated=state.ledger.simulated), estimated=True
    )
    reason = "the process exited before the reply was stored"
    engine.record_event(UsageRecorded("failed", bill, reason, state.history.pending_request.plan.time))


def _estimate_cost(connection: ModelConnection, request: OutgoingRequest) -> RequestCost:
    engine = connection.event_log.engine
    output_tokens = round(request.streamed_chars / engine.caps.bytes_per_token)
    is_simulated = connection.endpoint.transport.simulated
    return response_processing.estimate_request_cost(
        engine, request.draft, output_tokens=output_tokens, simulated=is_simulated
    )
