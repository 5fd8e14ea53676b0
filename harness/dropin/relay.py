"""Manages the attempts of one client request: planning, fallback after a rejection, and recording the outcome."""

import logging
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from harness.dropin import credentials, request_writer, savings, step_records
from harness.dropin.caching import hash_json
from harness.dropin.conversation import TrackedConversation
from harness.dropin.endpoints import DetectedCapabilities, ModelEndpoint
from harness.dropin.recorder import RecordedRequest
from harness.dropin.request_parser import ParsedRequest, RawRequestBody
from harness.dropin.request_plan import EnforcementLevel, Optimization, RequestPlan
from harness.dropin.request_planner import RequestPlanner
from harness.dropin.request_writer import UpstreamRequest
from harness.dropin.response_parser import NO_RESPONSE_STATUS, PARSE_ERRORS, UpstreamResponse, parse_upstream_response
from harness.dropin.stored_history import StoredHistoryTracker
from harness.dropin.token_rotation import RotatingScope, create_rotating_scope
from harness.model.errors import RequestError
from harness.model.messages import Receipt
from harness.providers.splicer import JsonPoster, Splicer, Unfamiliar
from harness.providers.stream_filter import StreamFilter

if TYPE_CHECKING:
    from harness.dropin.optimizer import RequestOptimizer

log = logging.getLogger("harness")

MAX_BODY_BYTES = 64 * 2**20
MAX_REASON_LENGTH = 120
REJECTION_STATUSES = (400, 413, 422)
_REASONING_FEATURE = "reasoning_survives"


class RequestRelay:
    """One client request. Send `headers` and `body`, and repeat while `process_response` returns True.

    The first attempt is optimized. If the model calls a tool that the client does not list, the next attempt uses a
    stricter `EnforcementLevel`. If the vendor rejects an attempt, the next is the unmodified request, and after that
    the request without its reasoning.
    """

    def __init__(
        self, optimizer: "RequestOptimizer", splicer: Splicer | None, url: str, original: UpstreamRequest
    ) -> None:
        self._optimizer, self._url = optimizer, url
        self._original = self._attempt = original
        self._start_time = optimizer.clock()
        self._attempt_count = 1
        self._discarded_receipts: list[Receipt] = []
        self._enforcement = EnforcementLevel.NOTICE
        self._suspected_features: tuple[str, ...] | None = None
        """The features named in the vendor's rejection of an optimized attempt. None if there was no rejection."""
        self._endpoint: ModelEndpoint | None = None
        self._planner: RequestPlanner | None = None
        self._plan: RequestPlan | None = None
        self._scope = ""
        self._rotating_scope: RotatingScope | None = None
        self._splicer = splicer
        self.passthrough_reason: str | None = None
        """Why the request is sent unmodified. It is None if the request is rewritten, or needs no rewrite."""
        self.outcome: RecordedRequest | None = None
        """The final status, usage and cost. It is None until the response has ended."""
        if splicer:
            self._run_or_pass_through(lambda: self._prepare_request(splicer))

    @property
    def headers(self) -> dict[str, str]:
        """The headers of the current attempt."""
        return {**self._attempt.headers, "content-length": str(len(self.body))}

    @property
    def body(self) -> bytes:
        """The body of the current attempt."""
        return self._attempt.body

    @property
    def optimizations(self) -> tuple[str, ...]:
        """The optimizations in the current attempt. It is empty if the request is unmodified."""
        return self._attempt.optimizations

    @property
    def must_validate_response(self) -> bool:
        """Whether the response must be passed to `process_response` before the client receives any of it."""
        return self._planner is not None and not self._planner.request.head.stream

    @property
    def blocked_names(self) -> set[str]:
        """The tools that the client does not list, and that only the drop-in kept in the current attempt's prompt."""
        if not (self._planner and self._plan):
            return set()
        prompt = self._plan.prompt
        declared_names = (tool.wire for tool in (*prompt.layout.loaded_tools, *prompt.layout.deferred_tools))
        return {*prompt.prompt_tools.visible, *declared_names} - self._planner.request.offered.keys()

    @property
    def needs_detection(self) -> bool:
        """Whether to call `detect_quirks` before the first attempt is sent."""
        return self._planner is not None and self._planner.endpoint.needs_detection

    def detect_quirks(self, post_json: JsonPoster) -> None:
        """Detect the server's quirks with `post_json`, and plan the first attempt again."""
        if endpoint := self._endpoint:
            self._optimizer.servers.detect_quirks(self._capability_key, endpoint, self._url, post_json)
            self._run_or_pass_through(lambda: self._prepare_request(endpoint.splicer))

    def identify_platform(self, response_headers: Mapping[str, str]) -> None:
        """Record the platform that the headers of a successful response identify, for later requests."""
        if self._splicer:
            self._optimizer.servers.identify_platform(self._splicer, self._url, response_headers)

    def create_stream_filter(self) -> StreamFilter | None:
        """Return a filter for the streamed response, or None if it needs none or its API has none."""
        filter_class = self._splicer.stream_filter if self._splicer else None
        return filter_class() if filter_class and self.blocked_names else None

    def discard_stream(self, data: bytes) -> None:
        """Plan the next attempt, since the filter found a call to one of `blocked_names` in the stream `data`."""
        assert self._endpoint is not None
        self._replan_after_unlisted_call(parse_upstream_response(self._endpoint.codec, data), is_detected=True)
        self._attempt_count += 1

    def begin_stream(self) -> None:
        """Save the step when a stream starts, since the client's next request can arrive before `finish_stream`."""
        with self._optimizer.tally.suppress_errors():
            self._save_state(UpstreamResponse())

    def finish_stream(self, status: int, data: bytes) -> None:
        """Record the response `data` that was streamed to the client. `status` is 0 if no response arrived."""
        self._record_outcome(
            status, parse_upstream_response(self._endpoint.codec, data) if self._endpoint else UpstreamResponse()
        )

    def process_response(self, status: int, data: bytes) -> bool:
        """Process a response's `status` and `data`. Return whether to discard it and send the next attempt."""
        if self._endpoint is None:
            self._record_outcome(status, UpstreamResponse())
            return False
        response = parse_upstream_response(self._endpoint.codec, data) if _is_success(status) else UpstreamResponse()
        is_signed = credentials.has_body_signature(self._original.headers)
        if status in REJECTION_STATUSES and self._optimizer.is_enabled and not is_signed:
            must_retry = self._fall_back_after_rejection(self._endpoint, status, data)
        else:
            must_retry = self._replan_after_unlisted_call(response)
        if must_retry:
            self._attempt_count += 1
        else:
            self._record_outcome(status, response)
        return must_retry

    # Planning attempts

    def _pass_through(self, reason: str) -> None:
        log.debug("A request is sent unmodified: %s", reason)
        self._attempt, self._plan, self.passthrough_reason = self._original, None, reason

    def _run_or_pass_through(self, operation: Callable[[], None]) -> None:
        try:
            operation()
        except Unfamiliar as error:
            self._pass_through(str(error)[:MAX_REASON_LENGTH])
        except Exception as error:
            self._optimizer.tally.add_internal_error(error)
            self._pass_through("the drop-in had an internal error")

    def _prepare_request(self, splicer: Splicer) -> None:
        if "content-encoding" in self._original.headers:
            raise Unfamiliar("the request's content-encoding cannot be decoded")
        if len(self._original.body) > MAX_BODY_BYTES:
            raise Unfamiliar(f"the request is larger than {MAX_BODY_BYTES // 2**20} MiB")
        try:
            request = self._parse_request(splicer)
        except PARSE_ERRORS as error:
            raise Unfamiliar(f"the request cannot be parsed ({type(error).__name__})") from None
        if request and self._endpoint:
            self._rotating_scope = create_rotating_scope(
                self._optimizer.state, self._endpoint, self._url, self._original.headers
            )
            if self._rotating_scope:
                self._scope = self._rotating_scope.find_scope(request) or self._scope
            self._plan_request(self._endpoint, request)

    def _parse_request(self, splicer: Splicer) -> ParsedRequest | None:
        optimizer, headers, path = self._optimizer, self._original.headers, urlsplit(self._url).path
        self._body = RawRequestBody.from_bytes(self._original.body, splicer)
        origin, model = credentials.get_origin(self._url), splicer.model(path, self._body.fields)
        secrets = credentials.find_secrets(self._url, headers)
        self._scope = hash_json([splicer.name, origin, model, secrets, credentials.find_account_ids(headers)])
        self._capability_key = self._scope.encode()
        detected = DetectedCapabilities(
            optimizer.servers.get_platform(splicer, origin),
            optimizer.servers.get_quirks(self._capability_key),
            tuple(optimizer.capability_cache.get_unsupported_features(self._capability_key)),
        )
        self._endpoint = endpoint = optimizer.endpoints.get_endpoint(splicer, origin, model, detected)
        if not optimizer.is_enabled:
            return None
        if not endpoint.is_known_model:
            raise Unfamiliar("the model is not in the model table")
        if credentials.has_body_signature(headers):
            raise Unfamiliar("the request's body is signed")
        self._stored_history = StoredHistoryTracker(optimizer.state, self._scope)
        if self._body.fields.get(splicer.previous_id_field or ""):
            self._stored_history.record_continuation()
            if self._stored_history.has_tool_changes():
                self.passthrough_reason = "the stored history may have a tool that the drop-in added"
                self._attempt = request_writer.add_allow_list(self._original, splicer)
                return None
        return optimizer.parser.parse_request(endpoint, path, self._body)

    def _plan_request(self, endpoint: ModelEndpoint, request: ParsedRequest) -> None:
        may_be_continued = request.head.is_stored and self._stored_history.has_continuations()
        self._conversation = TrackedConversation(self._optimizer, endpoint, self._scope, request)
        self._planner = self._conversation.create_planner(self._start_time, may_be_continued=may_be_continued)
        if self._planner.previous_step.is_optimization_disabled:
            raise Unfamiliar("the vendor rejected an earlier rewritten request of this conversation")
        self._apply_plan(self._planner)

    def _apply_plan(self, planner: RequestPlanner) -> None:
        self._plan = planner.plan_request(self._enforcement)
        self._attempt = request_writer.build_optimized_request(self._original, planner, self._plan)
        self.passthrough_reason = self._plan.passthrough_reason or planner.comparison.unmoved_text_reason

    def _replan_after_unlisted_call(self, response: UpstreamResponse, *, is_detected: bool = False) -> bool:
        """Replan if `response` calls one of `blocked_names`, or if `is_detected`. Return whether to retry."""
        planner, plan = self._planner, self._plan
        unlisted_names = {call.name for call in response.reply.calls} & self.blocked_names
        if not (planner and plan and (unlisted_names or is_detected)):
            return False
        prompt_tools = plan.prompt.prompt_tools
        is_notice_violation = (
            self._enforcement == EnforcementLevel.NOTICE
            and not prompt_tools.masked
            and unlisted_names <= prompt_tools.soft_removed.keys()
        )
        self._enforcement = EnforcementLevel.VENDOR if is_notice_violation else EnforcementLevel.REWRITE
        self._discarded_receipts.append(response.receipt)
        self._run_or_pass_through(lambda: self._apply_plan(planner))
        return True

    def _fall_back_after_rejection(self, endpoint: ModelEndpoint, status: int, data: bytes) -> bool:
        """Prepare a more conservative attempt after the error response `data`. Return whether there is one."""
        suspected_features = endpoint.codec.refused(RequestError(data.decode(errors="replace"), status=status))
        planner = self._planner
        was_planned = bool(self._plan and self.optimizations)

        def drop_reasoning() -> None:
            self._attempt, self._plan = request_writer.strip_reasoning(self._original, endpoint, self._body), None

        if was_planned and planner and planner.reasoning_was_rejected:
            self._suspected_features = suspected_features
            self._run_or_pass_through(drop_reasoning)
            return True
        if was_planned or Optimization.ALLOW_LIST in self.optimizations:
            self._suspected_features = suspected_features
            self._pass_through("the vendor rejected the rewritten request")
            return True
        if self.optimizations or _REASONING_FEATURE not in suspected_features:
            return False

        can_plan = self._suspected_features in (None, suspected_features) and not endpoint.caps.reasoning_survives
        if (
            planner
            and can_plan
            and not (planner.previous_step.is_optimization_disabled or planner.reasoning_was_rejected)
        ):
            planner.reasoning_was_rejected = True  # The plan persists the dropped range for later requests.
            self._run_or_pass_through(lambda: self._apply_plan(planner))
        if not self.optimizations:
            self._run_or_pass_through(drop_reasoning)
        return bool(self.optimizations)

    # Recording the outcome

    def _record_outcome(self, status: int, response: UpstreamResponse) -> None:
        optimizer, endpoint = self._optimizer, self._endpoint
        if self._splicer is None:
            return
        cost = unmodified_cost = None
        with self._optimizer.tally.suppress_errors():
            if endpoint:
                cost = savings.sum_costs(endpoint, [*self._discarded_receipts, response.receipt])
            if endpoint and _is_success(status):
                self._save_state(response)
                if self._rotating_scope and self._planner:
                    self._rotating_scope.save_scope(
                        self._scope, step_records.build_minimal_step(self._planner, response)
                    )
                self._record_unsupported_feature(endpoint)
                unmodified_cost = self._compare_costs(endpoint, response.receipt)
        reason = None if self.optimizations else self.passthrough_reason
        if reason:
            optimizer.tally.add_passthrough(reason)
        if _is_success(status):
            optimizer.tally.add_success(
                self.optimizations, attempt_count=self._attempt_count, cost=cost, unmodified_cost=unmodified_cost
            )
        else:
            discarded_cost = savings.sum_costs(endpoint, self._discarded_receipts) if endpoint else None
            optimizer.tally.add_failure(has_response=status != NO_RESPONSE_STATUS, discarded_cost=discarded_cost)
        self.outcome = RecordedRequest(
            splicer=self._splicer,
            url=self._url,
            headers=self._original.headers,
            body=self._original.body,
            time=self._start_time,
            duration_seconds=optimizer.clock() - self._start_time,
            model=endpoint.settings.model if endpoint else None,
            status=status,
            response=response,
            cost=cost,
            optimizations=self.optimizations,
            attempt_count=self._attempt_count,
            passthrough_reason=reason,
        )
        if optimizer.recorder:
            optimizer.recorder.write_request(self.outcome)

    def _compare_costs(self, endpoint: ModelEndpoint, receipt: Receipt) -> Decimal | None:
        """Update the application's loss balance, and return the estimated cost of the unmodified request."""
        planner, plan = self._planner, self._plan
        if not (planner and plan) or receipt.usage.prompt is None:
            return savings.sum_costs(endpoint, [receipt])
        unmodified = (
            savings.estimate_unmodified_receipt(planner, plan, receipt, self.optimizations)
            if self.optimizations
            else receipt
        )
        self._conversation.loss_tracker.add_request(
            savings.estimate_loss(planner, plan, [*self._discarded_receipts, receipt], unmodified)
        )
        return savings.price_estimate(endpoint, unmodified, receipt)

    def _save_state(self, response: UpstreamResponse) -> None:
        planner, plan = self._planner, self._plan
        if planner is None:
            return
        if plan is None:
            self._conversation.save_unplanned_request(planner, response, was_rejected=self._suspected_features == ())
            return
        notice_was_ignored = self._enforcement < EnforcementLevel.NOTICE
        self._conversation.save_request(
            planner, plan, response, self.optimizations, notice_was_ignored=notice_was_ignored
        )
        if planner.request.head.is_stored and (plan.move.add or plan.move.reveal):
            self._stored_history.record_tool_change()

    def _record_unsupported_feature(self, endpoint: ModelEndpoint) -> None:
        """Disable the suspected feature, since the vendor rejected the optimized attempt and accepted a later one."""
        feature = next((feature for feature in self._suspected_features or () if endpoint.caps.has(feature)), None)
        if feature and self._optimizer.capability_cache.record_unsupported_feature(
            self._capability_key, feature, "the endpoint refused it"
        ):
            log.warning("%s rejected %r, so the drop-in disables it for an hour.", endpoint.settings.model, feature)


def _is_success(status: int) -> bool:
    return 200 <= status < 300
