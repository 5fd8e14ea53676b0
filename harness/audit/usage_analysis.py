"""Finds cache misses from the usage alone, for requests whose bodies are not in the log."""

import math
from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

from harness.audit import causes
from harness.audit.causes import MissCause
from harness.audit.costs import TokenCost
from harness.audit.logs import LoggedRequest
from harness.audit.models import LoggedModel
from harness.audit.ranking.profile import PromptReuse
from harness.audit.report import CacheMiss
from harness.engine.request_costs import MIN_CACHE_HIT_RATIO, PLANNED_REWRITE_REASON
from harness.model.messages import Receipt
from harness.model.usage import Usage
from harness.planning.cache_accounting import ASSUMED_CACHE_TTL_SECONDS
from harness.planning.pricing.costs import compute_cost

MAX_COMPACTED_RATIO = 0.6
"""A prompt that shrinks below this fraction of the previous one was compacted, even if the log does not state it."""
_STATED_CAUSES = {
    "history": causes.HISTORY,
    "tools": causes.TOOL_CHANGES,
    "system": causes.SYSTEM_PROMPT,
    "setting": causes.SETTING,
}


class _HistoryState(NamedTuple):
    """The model, time and cache state of a history's latest request."""

    model: LoggedModel
    time: float | None
    prompt_tokens: int
    cached_tokens: int
    """The tokens up to the last cache breakpoint, or the entire prompt if the usage shows no write."""
    has_writes: bool
    ttl: int


class UsageAnalyzer:
    """Compares each request's cache read with the size of the previous prompt of its history."""

    def __init__(self) -> None:
        self._states: dict[Hashable, _HistoryState] = {}
        self._latest_time = -math.inf

    def analyze_request(
        self, history: Hashable, request: LoggedRequest, model: LoggedModel
    ) -> tuple[PromptReuse, CacheMiss | None]:
        """Return the reusable part of the prompt of `request`, and its cache miss if it had one."""
        receipt, time, caps = request.receipt, request.time, model.candidate.capabilities
        usage = receipt.usage
        read, written, output = usage.cache_read or 0, usage.cache_write or 0, usage.output or 0
        prompt = (usage.input or 0) + read + written
        previous = self._states.get(history)
        ttl = previous.ttl if previous else 0
        if written:
            ttl = (caps.long_ttl if 2 * receipt.long_writes > written else caps.cache_ttl) or 0
        if request.purpose == "reply":
            size = receipt.context or prompt
            self._states[history] = _HistoryState(
                model, time, size, read + written if written else size, written > 0, ttl
            )
        elif previous and read:  # Any read, such as a keep-alive's, restarts the TTL.
            self._states[history] = previous._replace(time=time)
        latest_time, self._latest_time = self._latest_time, time or self._latest_time

        trailing = prompt - read - written if written else 0
        if previous is None or request.purpose != "reply":
            # A best-effort cache may have missed a prefix that this prompt shares with another history.
            max_shared = read if caps.breakpoints or time is None else prompt
            idle_seconds = time - latest_time if time else 0
            return PromptReuse(prompt, output, read, read, max_shared, read, idle_seconds, ttl, False, trailing), None

        idle_seconds = time - previous.time if time and previous.time else 0
        repeated = max(min(previous.prompt_tokens, prompt), read)
        cached = max(min(previous.cached_tokens, prompt), read)
        expected_read = cached - caps.cache_slack
        if not request.miss_reason and (read >= MIN_CACHE_HIT_RATIO * expected_read or expected_read < caps.cache_min):
            shared = cached if read >= expected_read or expected_read < caps.cache_min else read
            return PromptReuse(prompt, output, read, shared, repeated, 0, idle_seconds, ttl, True, trailing), None

        cause, detail = _diagnose_miss(request, model, previous, idle_seconds)
        is_prefix_unchanged = (
            cause in (causes.TTL_EXPIRED, causes.MODEL, causes.MISSING_BREAKPOINT) and not request.changes
        )
        shared = cached if is_prefix_unchanged else read
        max_shared = repeated if cause is causes.UNKNOWN_CAUSE else shared
        reuse = PromptReuse(
            prompt,
            output,
            read,
            shared,
            max_shared,
            read,
            idle_seconds,
            ttl,
            is_prefix_unchanged,
            trailing,
            cause is causes.TTL_EXPIRED,
        )
        if usage.cache_read is None or expected_read <= read or not (caps.prefix_cache or caps.breakpoints):
            return reuse, None
        amount = _compute_miss_cost(receipt, model, expected_read - read)
        return reuse, CacheMiss(cause, amount, request.miss_reason or detail)


def _diagnose_miss(
    request: LoggedRequest, model: LoggedModel, previous: _HistoryState, idle_seconds: float
) -> tuple[MissCause, str]:
    """Return the cause of a miss and a description. An expiry takes precedence over a stated change."""
    usage, earlier = request.receipt.usage, previous.model.candidate
    is_shorter = (usage.prompt or 0) < MAX_COMPACTED_RATIO * previous.prompt_tokens
    if "compaction" in request.changes or (is_shorter and not request.changes):
        return causes.COMPACTION, f"from {previous.prompt_tokens:,} to {usage.prompt:,} tokens"
    if model.needs_breakpoints and usage.input and not (usage.cache_write or previous.has_writes):
        return causes.MISSING_BREAKPOINT, ""
    if idle_seconds > (previous.ttl or earlier.capabilities.cache_ttl or ASSUMED_CACHE_TTL_SECONDS):
        return causes.TTL_EXPIRED, f"idle for {_format_duration(idle_seconds)}"
    if earlier.model != model.candidate.model:
        return causes.MODEL, f"from {earlier.name} to {model.candidate.name}"
    if request.changes:
        return _STATED_CAUSES[request.changes[0]], ""
    if request.miss_reason == PLANNED_REWRITE_REASON:
        return causes.PLANNED_REWRITE, ""
    return causes.UNKNOWN_CAUSE, ""


def _compute_miss_cost(receipt: Receipt, model: LoggedModel, missed_tokens: int) -> TokenCost:
    """Return how much less the request would have cost if it had read `missed_tokens` more from the cache."""
    usage, prices = receipt.usage, model.get_prices(receipt.tier)
    written = min(missed_tokens, usage.cache_write or 0)
    remaining_writes = (usage.cache_write or 0) - written
    hit_usage = Usage(
        (usage.input or 0) - (missed_tokens - written), (usage.cache_read or 0) + missed_tokens, remaining_writes, 0
    )
    hit = replace(receipt, usage=hit_usage, long_writes=min(receipt.long_writes, remaining_writes), cost=None)
    list_cost, hit_cost = compute_cost(replace(receipt, cost=None), prices).input, compute_cost(hit, prices).input
    if list_cost is None or hit_cost is None:
        return TokenCost(missed_tokens)
    # A cost that the log states can be below the list price.
    paid = compute_cost(receipt, prices).input or list_cost * 0
    return TokenCost(missed_tokens, (list_cost - hit_cost) * paid / list_cost if list_cost else list_cost)


def _format_duration(seconds: float) -> str:
    if seconds < 2 * 3600:
        return f"{seconds / 60:,.0f} minutes"
    return f"{seconds / 3600:,.0f} hours" if seconds < 2 * 86400 else f"{seconds / 86400:,.0f} days"
