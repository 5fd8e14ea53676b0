"""Refreshes the TTL of the vendor's prompt cache during a pause, while that costs less than a cache miss."""

from harness.engine import replies, request_planning
from harness.engine.events import UsageRecorded
from harness.model.content import JSON
from harness.planning.pricing.cost_model import compute_keep_alive_delay
from harness.runtime.core import budget
from harness.runtime.core.event_log import atomic
from harness.runtime.core.model_connection import ModelConnection
from harness.runtime.effects.effect_types import EffectGenerator, Send
from harness.runtime.loop.request_billing import record_auxiliary_usage
from harness.runtime.registry.tool_registry import ToolRegistry

MAX_REASON_CHARS = 300


@atomic
def get_keep_alive_delay(connection: ModelConnection) -> float | None:
    """Return the seconds until the next keep-alive is due, or None if one would not be cost-effective."""
    event_log = connection.event_log
    state, engine = event_log.state, event_log.engine
    if connection.last_body is None or event_log.has_request_in_flight or state.history.rewrite_reason:
        return None
    return compute_keep_alive_delay(
        state.ledger.cache, engine.caps, request_planning.get_price_ratios(engine), event_log.tree.clock()
    )


def send_keep_alive(connection: ModelConnection, registry: ToolRegistry) -> EffectGenerator[None]:
    """Send a keep-alive if one is due. After a failure, none is sent until the next successful request."""
    body = _build_body_if_due(connection)
    if body is None:
        return
    event_log, endpoint = connection.event_log, connection.endpoint
    codec, timestamp = event_log.engine.codec, event_log.tree.clock()
    endpoint.transport.connect(asynchronous=event_log.tree.is_async)
    try:
        _, receipt = replies.parse_response(codec, (yield Send(endpoint.transport, body)))
    except Exception as cause:
        _record_failure(connection, f"a keep-alive: {endpoint.map_error(cause, registry.list_secrets())}", timestamp)
    else:
        record_auxiliary_usage(connection, "keep-alive", receipt, timestamp=timestamp)
    yield from event_log.wait_until_saved()


@atomic
def _build_body_if_due(connection: ModelConnection) -> JSON | None:
    event_log = connection.event_log
    event_log.check_open()
    delay = get_keep_alive_delay(connection)
    if delay is None or delay > 0 or connection.last_body is None or not budget.can_send_request(event_log):
        return None
    return event_log.engine.codec.prewarm(connection.last_body)


@atomic
def _record_failure(connection: ModelConnection, reason: str, timestamp: float) -> None:
    connection.last_body = None
    connection.event_log.engine.record_event(UsageRecorded("failed", reason=reason[:MAX_REASON_CHARS], time=timestamp))
