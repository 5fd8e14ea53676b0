"""Takes one model request from planning to the recorded reply, with retries and feature downgrades."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from harness.engine import failure_processing, replies, request_planning, response_processing
from harness.engine.response_processing import CacheObservation
from harness.engine.usage_tracker import RequestEntry
from harness.model.content import JSON, copy_json
from harness.model.errors import BudgetError, HarnessError, ProviderError, ReplyError
from harness.model.messages import Receipt, Reply
from harness.planning import planner
from harness.planning.prompt_tools import diff_definitions
from harness.providers.codec import Assembler
from harness.runtime.core import budget
from harness.runtime.core.event_log import atomic
from harness.runtime.core.hook_dispatcher import HookDispatcher
from harness.runtime.core.model_connection import ModelConnection
from harness.runtime.core.telemetry import TraceSpan, start_span
from harness.runtime.effects.cancellation import RunCancelled
from harness.runtime.effects.effect_types import Disconnect, EffectGenerator, Send, SendStreaming, Sleep
from harness.runtime.loop import request_billing
from harness.runtime.loop.outgoing_request import OutgoingRequest
from harness.runtime.loop.reply_stream import ReplyStream
from harness.runtime.loop.results import ToolsChanged
from harness.runtime.loop.retry import compute_retry_delay
from harness.runtime.registry.tool_registry import ToolRegistry

logger = logging.getLogger("harness")
BUDGET_POLL_SECONDS = 0.02
MAX_BUDGET_WAIT_SECONDS = 600
_EMPTY_REPLY_REASON = "the reply was empty"


@dataclass(frozen=True, slots=True)
class _RetryAfterDelay:
    """The attempt failed with a transient error. The next attempt counts toward `max_retries`."""

    reason: str
    delay_seconds: float


@dataclass(frozen=True, slots=True)
class _ResendAfterDiscard:
    """The engine discarded the reply. The next attempt does not count toward `max_retries`."""

    reason: str


@dataclass(frozen=True, slots=True)
class _ResendDowngraded:
    """The endpoint rejected a feature or an input. The next attempt omits it, and does not count as a retry."""


_NextAttempt = _RetryAfterDelay | _ResendAfterDiscard | _ResendDowngraded


@dataclass(frozen=True)
class RecordedReply:
    """The ledger `entry` of a received reply, and the reason if the engine discarded the reply."""

    entry: RequestEntry
    discard_reason: str | None


class ModelRequester:
    """Plans and sends one session's model requests, and records their outcomes."""

    def __init__(self, connection: ModelConnection, registry: ToolRegistry, hooks: HookDispatcher) -> None:
        self.event_log = connection.event_log
        self._connection = connection
        self._registry = registry
        self._hooks = hooks

    def request_reply(
        self, *, stream: ReplyStream | None = None, parent_span: TraceSpan | None = None
    ) -> EffectGenerator[Reply]:
        """Send the pending input and return the model's reply. All kinds of failure share one retry count."""
        retry_count, announced_change = 0, None
        while True:
            yield from self._connection.detect_quirks()
            request = yield from self.prepare_request()
            is_last_attempt = retry_count >= request.endpoint.transport.retry_limit()
            try:
                yield from stream.start_attempt(request) if stream else ()
                change = (request.offered, request.retracted)
                if stream and any(change) and change != announced_change:
                    announced_change = change
                    yield ToolsChanged(*change, request.draft.plan.move.strategy)
                outcome = yield from self._attempt_request(
                    request, parent_span, stream=stream, is_last_attempt=is_last_attempt
                )
            except ProviderError as error:
                outcome = self._handle_failure(request, error, retry_count, is_last_attempt=is_last_attempt)
            except BaseException as interruption:
                if isinstance(interruption, KeyboardInterrupt):
                    request.endpoint.transport.interrupted()
                if isinstance(interruption, RunCancelled) and stream and stream.text.strip():
                    reply = request_billing.record_cancelled_reply(self._connection, request, stream.text)
                    yield from stream.finish_attempt(reply)
                else:
                    request_billing.record_abandoned_request(self._connection, request)
                raise

            if isinstance(outcome, Reply):
                yield from stream.finish_attempt(outcome) if stream else ()
                return outcome
            if stream and not isinstance(outcome, _ResendDowngraded):
                yield from stream.discard_attempt(outcome.reason)
            elif stream and stream.has_output:
                yield from stream.discard_attempt("the request is sent again in another form")
            if isinstance(outcome, _RetryAfterDelay):
                retry_count += 1
                # Save first, or a crash during the backoff would bill the failed request again as an estimate.
                yield from self.event_log.wait_until_saved()
                yield Sleep(outcome.delay_seconds)

    # Planning

    def prepare_request(self, *, reserve_cost: bool = True) -> EffectGenerator[OutgoingRequest]:
        """Run the `harness_before_request` hooks, wait for available budget, and plan the next request."""
        if self.event_log.purpose != "compaction":
            yield from self._hooks.call_hook("harness_before_request")
        for transport in self._connection.pop_unused_transports():
            yield Disconnect(transport)
        system_function = self._connection.system_function
        system = (yield from system_function.compute_prompt()) if system_function else None
        waited_seconds = 0.0
        while (request := self._plan_request(system, reserve_cost=reserve_cost)) is None:
            if waited_seconds > MAX_BUDGET_WAIT_SECONDS:
                raise BudgetError(
                    f"The remaining budget has been reserved by requests in flight for {MAX_BUDGET_WAIT_SECONDS} s. "
                    "Try again later."
                )
            waited_seconds += BUDGET_POLL_SECONDS
            yield Sleep(BUDGET_POLL_SECONDS)
        return request

    @atomic
    def _plan_request(self, system: str | None, *, reserve_cost: bool) -> OutgoingRequest | None:
        """Plan the next request, or return None if requests in flight have reserved the remaining budget."""
        event_log = self.event_log
        engine = event_log.engine
        event_log.check_open()
        self._registry.refresh_offers()
        request_planning.check_ready_to_send(engine)
        if not budget.can_send_request(event_log):
            return None
        addresses = self._registry.catalog.hosted_addresses
        body = request_planning.plan_request(
            engine,
            event_log.tree.clock(),
            servers=addresses,
            unavailable_tools=self._find_unusable_hosted_tools(),
            system=system,
        )
        if reserve_cost:
            budget.reserve_cost(event_log)
        draft = request_planning.get_pending_request(engine)
        offered, retracted = diff_definitions(
            engine.state.history.prefix.prompt_tools.offered, draft.prefix.prompt_tools.offered
        )
        return OutgoingRequest(body, self._connection.endpoint, engine.request_codec, draft, offered, retracted)

    def _find_unusable_hosted_tools(self) -> set[str]:
        """Return the hosted tools that the endpoint cannot run, or that were not passed to the resumed session."""
        offers, endpoint = self.event_log.state.offers, self._connection.endpoint
        return {
            name
            for name in offers.hosted
            if name not in self._registry.catalog.tools
            or not endpoint.supports_hosted_tool(offers.known[name].hosted or {})
        }

    def run_edit_hooks(self, request: OutgoingRequest) -> EffectGenerator[None]:
        """Let the `harness_edit_request` hooks modify a copy of the body, whose items later requests reuse."""
        if not self._hooks.has_hook("harness_edit_request"):
            return
        original, edited = request.body, copy_json(request.body)
        yield from self._hooks.call_hook("harness_edit_request", body=edited)
        # Transports cache encodings by object identity, so each unchanged item is replaced by its original.
        for key, items in edited.items():
            if isinstance(items, list) and isinstance(original.get(key), list):
                for index, (item, original_item) in enumerate(zip(items, original[key], strict=False)):
                    if item == original_item:
                        items[index] = original_item
        request.body = edited

    # Sending

    def _attempt_request(
        self,
        request: OutgoingRequest,
        parent_span: TraceSpan | None,
        *,
        stream: ReplyStream | None,
        is_last_attempt: bool,
    ) -> EffectGenerator[Reply | _NextAttempt]:
        event_log, endpoint = self.event_log, request.endpoint
        yield from self.run_edit_hooks(request)
        yield from event_log.wait_until_saved()
        event_log.check_open()
        endpoint.transport.connect(asynchronous=event_log.tree.is_async)

        with start_span("chat", endpoint.model, parent_span) as span:
            span.record_request(event_log, endpoint, request.draft)
            must_stream = stream or endpoint.transport.must_stream(request.body)
            assembler = request.codec.assembler() if must_stream else None
            reply, receipt = yield from self._send_request(request, assembler, stream=stream)
            if not is_last_attempt and self._is_empty_answer(reply):
                request_billing.record_auxiliary_usage(self._connection, "unusable", receipt, _EMPTY_REPLY_REASON)
                span.record_response(event_log.state.ledger.entries[-1], reply)
                return _RetryAfterDelay(_EMPTY_REPLY_REASON, delay_seconds=0)
            recorded = self.record_reply(request, reply, receipt)
            span.record_response(recorded.entry, reply)

        return _ResendAfterDiscard(recorded.discard_reason) if recorded.discard_reason else reply

    def _send_request(
        self, request: OutgoingRequest, assembler: Assembler | None, *, stream: ReplyStream | None
    ) -> EffectGenerator[tuple[Reply, Receipt]]:
        """Send `request` and parse the response. Any failure is raised as a `HarnessError` with secrets redacted."""
        transport = request.endpoint.transport
        try:
            body = request.body
            if preflight := request.endpoint.preflight:
                body = yield Send(preflight, body)
            self.event_log.raise_if_cancelled()
            request.was_sent = True
            if assembler is None:
                request.response = yield Send(transport, body)
                return replies.parse_response(request.codec, request.response)

            def process_chunk(chunk: JSON) -> Sequence[object]:
                if not (added := assembler.feed(chunk)):
                    return ()
                deltas = added if isinstance(added, list) else [added]
                for delta in deltas:
                    request.streamed_chars += len(delta.text)
                return stream.convert_deltas(deltas) if stream else ()

            yield SendStreaming(transport, request.codec.streaming(body), process_chunk)
            request.response = assembler.response()
            return replies.parse_response(request.codec, request.response)
        except Exception as cause:
            raise request.endpoint.map_error(cause, self._registry.list_secrets()) from None

    # Replies

    @atomic
    def _is_empty_answer(self, reply: Reply) -> bool:
        """Return whether the model ended its turn with no content, other than at the end of a paused turn."""
        return reply.stop == "end" and replies.is_empty(reply) and not self.event_log.state.history.is_paused

    @atomic
    def record_reply(self, request: OutgoingRequest, reply: Reply, receipt: Receipt) -> RecordedReply:
        """Record `reply` and its cost, and confirm the downgrades with which `request` succeeded."""
        event_log, connection = self.event_log, self._connection
        endpoint = connection.endpoint
        received = response_processing.process_response(
            event_log.engine, reply, receipt, simulated=endpoint.transport.simulated
        )
        entry = event_log.state.ledger.entries[-1]
        budget.release_reservation(event_log, entry.bill)
        connection.last_body = request.body
        if received.was_prompt_truncated:
            logger.warning(
                "%s reported fewer prompt tokens than for the previous request, so its server is probably dropping "
                "the start of the conversation. Increase the server's context window, or call compact().",
                endpoint.model,
            )
        if received.cache:
            self._record_cache_outcome(received.cache)
        while connection.unconfirmed_downgrades:
            downgrade = connection.unconfirmed_downgrades.pop()
            if event_log.tree.memory.record_unsupported_feature(
                connection.memory_key, downgrade.feature, downgrade.reason
            ):
                location = endpoint.host or endpoint.platform
                logger.warning(
                    "%s at %s: no longer using %r, as %s", endpoint.model, location, downgrade.feature, downgrade.reason
                )
        return RecordedReply(entry, received.discard_reason or None)

    def _record_cache_outcome(self, report: CacheObservation) -> None:
        """Count a cache hit or miss, and disable a tool change mechanism that repeatedly misses on this endpoint."""
        event_log, connection = self.event_log, self._connection
        is_failing = event_log.tree.memory.record_cache_result(
            connection.memory_key,
            report.mechanism,
            missed=report.missed,
            hits_are_guaranteed=event_log.engine.caps.breakpoints,
        )
        if (
            is_failing
            and report.mechanism
            and planner.can_drop_feature(report.mechanism, event_log.state.settings.strategy)
        ):
            downgrade = failure_processing.disable_feature(
                event_log.engine, report.mechanism, "it kept missing the cache"
            )
            connection.unconfirmed_downgrades.append(downgrade)
            connection.last_body = None

    # Failures

    def _handle_failure(
        self, request: OutgoingRequest, error: ProviderError, retry_count: int, *, is_last_attempt: bool
    ) -> _NextAttempt:
        """Record `error` and return the kind of the next attempt. Raises if there is to be none."""
        unresolved_error = self.record_failure(request, error)
        if unresolved_error is None:
            return _ResendDowngraded()
        was_retried_by_sdk = request.endpoint.transport.retries_itself and not isinstance(error, ReplyError)
        delay_seconds = None if was_retried_by_sdk else compute_retry_delay(error, retry_count)
        if is_last_attempt or delay_seconds is None:
            raise unresolved_error from None
        return _RetryAfterDelay(str(unresolved_error), delay_seconds)

    @atomic
    def record_failure(self, request: OutgoingRequest | None, error: HarnessError) -> HarnessError | None:
        """Record a failed request. Return the error to raise or retry, or None if the next request is downgraded."""
        event_log, connection = self.event_log, self._connection
        bill = request_billing.compute_failure_cost(connection, request, error) if request else None
        failure = failure_processing.process_failure(event_log.engine, error, event_log.tree.clock(), bill)
        budget.release_reservation(event_log, bill)
        if failure.dropped:
            connection.unconfirmed_downgrades.append(failure.dropped)
            connection.last_body = None
        elif failure.error and not isinstance(failure.error, ReplyError):
            connection.unconfirmed_downgrades.clear()
        return failure.error
