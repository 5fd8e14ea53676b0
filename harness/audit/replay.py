"""Meters each logged request twice: as it was sent, and as the drop-in would have sent it."""

import json
from dataclasses import dataclass

from harness.audit.logs import LoggedRequest
from harness.audit.logs.responses import format_origin, get_splicer
from harness.audit.meter import MeteredRequest, UsageMeter, parse_request
from harness.dropin import RequestOptimizer
from harness.dropin.endpoints import ModelEndpoint
from harness.simulator import Prompt
from harness.simulator.handler import VendorRequestHandler


@dataclass(frozen=True)
class ReplayedRequest:
    """A logged request, with its simulated usage with and without the drop-in."""

    request: LoggedRequest
    time: float
    endpoint: ModelEndpoint
    through_gateway: bool
    """Whether the host is unknown, and is assumed to be a pass-through gateway to the vendor."""
    prompt: Prompt
    """The prompt as it was sent, with its text."""
    as_sent: MeteredRequest
    attempts: list[MeteredRequest]
    """The requests that the drop-in sent. It retries if a reply calls a tool that the client has removed."""
    optimizations: tuple[str, ...]
    is_passthrough: bool = False
    """Whether the request used a protocol that the drop-in does not modify."""

    @property
    def optimized(self) -> MeteredRequest:
        """The drop-in's last attempt."""
        return self.attempts[-1]


class LogReplayer:
    """Holds the replay's clock and caches. A request without a timestamp does not advance the clock."""

    def __init__(self, start: float) -> None:
        self._now = start
        self._optimizer = RequestOptimizer(clock=lambda: self._now)
        self._without_dropin = UsageMeter()
        self._with_dropin = UsageMeter()

    def replay_request(self, request: LoggedRequest) -> ReplayedRequest:
        """Meter `request` with and without the drop-in."""
        if request.time is not None:
            self._now = request.time
        body = json.dumps(request.body, ensure_ascii=False).encode(errors="replace")
        original = parse_request(request.path, request.headers, body)
        as_sent = self._without_dropin.measure_request(original, self._now)
        endpoint, origin, through_gateway = self.resolve_endpoint(request)
        if not (request.is_optimizable and self._optimizer.is_model_request("POST", request.path)):
            unchanged = [self._with_dropin.measure_request(original, self._now)]
            return ReplayedRequest(
                request, self._now, endpoint, False, original.prompt, as_sent, unchanged, (), is_passthrough=True
            )
        attempts, optimizations = self._relay_request(request, origin, body, original)
        return ReplayedRequest(
            request, self._now, endpoint, through_gateway, original.prompt, as_sent, attempts, optimizations
        )

    def resolve_endpoint(self, request: LoggedRequest) -> tuple[ModelEndpoint, str, bool]:
        """Return the endpoint, the origin and a gateway flag, which is set for a vendor's model on an unknown host."""
        resolver = self._optimizer.endpoints
        splicer = get_splicer(resolver, request.api)
        default_endpoint = resolver.get_endpoint(splicer, splicer.home, request.model)
        if not request.host:
            return default_endpoint, splicer.home, False
        origin = format_origin(request.host)
        logged_endpoint = resolver.get_endpoint(splicer, origin, request.model)
        if logged_endpoint.settings.platform == "gateway" and default_endpoint.is_known_model:
            return default_endpoint, splicer.home, True
        return logged_endpoint, origin, False

    def _relay_request(
        self, request: LoggedRequest, origin: str, body: bytes, original: VendorRequestHandler
    ) -> tuple[list[MeteredRequest], tuple[str, ...]]:
        relay = self._optimizer.create_relay("POST", origin + request.path, request.headers, body)
        attempts = []
        while True:
            sent = parse_request(request.path, relay.headers, relay.body) if relay.optimizations else original
            attempts.append(self._with_dropin.measure_request(sent, self._now))
            if not relay.process_response(
                200, self._with_dropin.build_response(sent, attempts[-1], request.reply, self._now)
            ):
                return attempts, relay.optimizations
