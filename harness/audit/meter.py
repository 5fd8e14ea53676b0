"""Computes usage with the simulator's parsers and caches. Validation is off, since the vendor accepted the requests."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic_core import from_json, to_json

from harness.audit.tracking import BLOCK_KINDS, strip_text
from harness.model import messages
from harness.model.usage import Usage
from harness.simulator import Call, Prompt, Reply
from harness.simulator.cache import SimulatedCache, SimulatedCacheLookup, SimulatedUsage
from harness.simulator.handler import VendorError, VendorRequestHandler
from harness.simulator.routes import route_request


@dataclass(frozen=True)
class MeteredRequest:
    """The simulated usage of one request, and the cache state after it."""

    prompt: Prompt
    """The prompt without its text."""
    receipt: messages.Receipt
    needs_breakpoints: bool
    has_breakpoints: bool
    reusable_tokens: int
    """The tokens that the next request could read from the cache, assuming an optimal breakpoint."""
    expires_at: float
    ttl: int
    """The TTL of the last cache breakpoint, explicit or implicit."""

    @property
    def cache_read(self) -> int:
        """The number of tokens read from the cache."""
        return self.receipt.usage.cache_read or 0


def parse_request(path: str, headers: Mapping[str, str], body: bytes) -> VendorRequestHandler:
    """Parse a request with the simulator. Raises `ValueError` if `path` or `body` is invalid for every API."""
    handler = route_request(path, from_json(body), headers=dict(headers), check=False)
    if handler is None:
        raise ValueError("The request path matches no supported API.")
    try:
        handler.parse_request()
    except VendorError as rejection:
        raise ValueError(rejection.message) from None
    # A block's kind is its message's role, so an invalid role would break conversation tracking.
    if any(block.kind not in BLOCK_KINDS for block in handler.prompt.blocks):
        raise ValueError("A message has an unsupported role.")
    if not all(isinstance(block.text, str) for block in handler.prompt.blocks):
        raise ValueError("A block's text is not a string.")
    return handler


class UsageMeter:
    """Computes the usage of requests against one set of simulated prompt caches."""

    def __init__(self) -> None:
        self._cache = SimulatedCache(seed=0)

    def measure_request(self, handler: VendorRequestHandler, now: float) -> MeteredRequest:
        """Compute the usage of a parsed request at time `now`, and update the caches."""
        prompt = handler.prompt
        simulated = self._create_lookup(handler, now).compute_usage()
        needs_breakpoints = handler.model.cache_rule == "markers"
        if not needs_breakpoints:
            reusable_tokens = self._create_lookup(handler, now).compute_usage().cache_read
        elif prompt.cumulative_tokens[-1] >= handler.model.min_cacheable_tokens:
            reusable_tokens = prompt.cumulative_tokens[-1]
        else:
            reusable_tokens = 0
        self._cache.evict_expired(now)

        ttls = [block.ttl for block in prompt.blocks if block.ttl]
        ttl = ttls[-1] if ttls else handler.cache_policy.ttl
        usage = Usage(simulated.input, simulated.cache_read, simulated.cache_write)
        receipt = messages.Receipt(usage, long_writes=simulated.long_write)
        return MeteredRequest(
            strip_text(prompt), receipt, needs_breakpoints, bool(ttls), reusable_tokens, now + ttl, ttl
        )

    def build_response(
        self, handler: VendorRequestHandler, metered: MeteredRequest, logged: messages.Reply | None, now: float
    ) -> bytes:
        """Build a response body with the usage of `metered` and the logged calls, which the drop-in tracks."""
        logged = logged or messages.Reply()
        calls = [Call(call.name, {}, call.id) for call in logged.calls]
        # The simulated signature differs from the logged one. Without a call id, the drop-in would detect a branch.
        reply = Reply(logged.text or ".", calls, thinking="" if logged.reasoned and calls else None)
        counts = metered.receipt.usage
        usage = SimulatedUsage(
            counts.input or 0, metered.cache_read, counts.cache_write or 0, 0, metered.receipt.long_writes
        )
        return to_json(
            handler.write_response(handler.complete_reply(reply, usage), usage, self._create_lookup(handler, now))
        )

    def _create_lookup(self, handler: VendorRequestHandler, now: float) -> SimulatedCacheLookup:
        return SimulatedCacheLookup(
            self._cache, handler.prompt, handler.model, handler.cache_policy, now, handler.api_name, hit_rate=1
        )
