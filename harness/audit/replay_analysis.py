"""Attributes the cache misses of replayed requests to their causes, by comparing consecutive prompts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

from harness.audit import causes
from harness.audit.causes import PromptChange
from harness.audit.costs import ZERO_COST, ReplayCosts
from harness.audit.logs import LogLocation
from harness.audit.meter import MeteredRequest
from harness.audit.ranking.profile import PromptReuse, ToolChangeMode
from harness.audit.replay import ReplayedRequest
from harness.audit.report import AuditReport, CacheMiss, PrefixBreak
from harness.audit.tracking import REPLY_KINDS, LogConversationTracker, LoggedConversation, count_repeated_tokens
from harness.engine.request_costs import MIN_CACHE_HIT_RATIO
from harness.simulator import Prompt


@dataclass(frozen=True)
class _PreviousRequest:
    """The state that is retained from a history's latest request."""

    location: LogLocation
    time: float
    optimized: MeteredRequest
    had_tools: bool
    tool_tokens: dict[int, int]
    """The size of each tool definition that the history has had, by block key."""
    has_changed_tools: bool


@dataclass(frozen=True)
class ReplayAnalysis:
    """The result for one request. `reuse` has one entry for each tool change mode, or one under None for all."""

    history_number: int
    costs: ReplayCosts
    misses: list[CacheMiss]
    reuse: dict[ToolChangeMode | None, PromptReuse]


class ReplayAnalyzer:
    """Analyzes replayed requests in chronological order, and adds their breaks and counts to `report`."""

    def __init__(self, report: AuditReport) -> None:
        self.tracker = LogConversationTracker()
        self._report = report
        self._previous_requests: WeakKeyDictionary[LoggedConversation, _PreviousRequest] = WeakKeyDictionary()

    def analyze_request(self, replayed: ReplayedRequest) -> ReplayAnalysis:
        """Return the misses of `replayed`. Those that the drop-in saves have their gross amount."""
        request, prompt = replayed.request, replayed.as_sent.prompt
        history, earlier = self.tracker.track_request(prompt)
        previous = self._previous_requests.get(history)
        changes = causes.find_changes(earlier, prompt) if earlier else []
        costs = ReplayCosts(replayed)

        loss = costs.saving.clamp_min(ZERO_COST)
        cause, detail = causes.attribute_saving(replayed.optimizations, changes)
        misses = [CacheMiss(cause, loss, detail, is_saved_by_dropin=True)]
        if previous and earlier and (miss_causes := _find_miss_causes(previous.optimized, replayed, changes)):
            remaining_loss = costs.compute_miss_cost(_count_missed_tokens(previous.optimized, replayed.optimized))
            ratios = causes.compute_miss_ratios(miss_causes, earlier, prompt)
            for change, ratio in zip(miss_causes, ratios, strict=True):
                misses.append(CacheMiss(change.cause, remaining_loss.scale_by(ratio), str(change)))
            loss += remaining_loss
        if previous and changes:
            self._report.breaks.append(
                PrefixBreak(request.location, previous.location, request.model, changes[0], loss)
            )
        misses.append(CacheMiss(causes.UNEXPLAINED, costs.paid - costs.expected))

        tool_tokens = {block.key: block.tokens for block in prompt.blocks if block.kind == "tool"}
        all_tool_tokens = (previous.tool_tokens if previous else {}) | tool_tokens
        has_changed_tools = bool(previous and previous.has_changed_tools) or any(c.is_tool_change for c in changes)
        idle_seconds = replayed.time - previous.time if previous else math.inf
        measure_reuse = partial(_measure_reuse, replayed, costs, earlier, idle_seconds)
        reuse: dict[ToolChangeMode | None, PromptReuse] = {}
        if has_changed_tools:
            retained_tokens = sum(all_tool_tokens.values()) - sum(tool_tokens.values())
            others = [change for change in changes if not change.is_tool_change]
            reuse["append"] = measure_reuse(replayed.optimized, others, retained_tokens)
            reuse["resend"] = measure_reuse(replayed.as_sent, changes)
            has_new_tool = previous is not None and len(all_tool_tokens) > len(previous.tool_tokens)
            reuse["notice"] = reuse["resend" if has_new_tool else "append"]
        else:
            reuse[None] = measure_reuse(replayed.optimized, changes)

        had_tools = self._count_request(replayed, costs, previous)
        self._previous_requests[history] = _PreviousRequest(
            request.location, replayed.time, replayed.optimized, had_tools, all_tool_tokens, has_changed_tools
        )
        return ReplayAnalysis(history.number, costs, [miss for miss in misses if any(miss.amount.sort_key)], reuse)

    def _count_request(self, replayed: ReplayedRequest, costs: ReplayCosts, previous: _PreviousRequest | None) -> bool:
        """Update the report's savings and counters, and return whether the history has declared a tool so far."""
        report, request = self._report, replayed.request
        report.saving += costs.saving
        if request.is_optimized:
            report.already_saved += costs.as_sent - costs.optimized

        kinds = {block.kind for block in replayed.as_sent.prompt.blocks}
        has_tools = bool(request.body.get("tools")) or "change" in kinds
        had_tools = has_tools or (previous is not None and previous.had_tools)
        counts = report.counts
        counts.replayed += 1
        counts.with_tools += has_tools
        counts.tools_omitted += "call" in kinds and not had_tools
        counts.apis[request.api] += 1
        counts.without_usage += not costs.has_usage
        counts.rebuilt += request.is_rebuilt
        counts.through_gateway += replayed.through_gateway
        counts.passthrough += replayed.is_passthrough
        counts.already_optimized += request.is_optimized
        counts.without_breakpoints += replayed.as_sent.needs_breakpoints and not replayed.as_sent.has_breakpoints
        return had_tools


def _measure_reuse(
    replayed: ReplayedRequest,
    costs: ReplayCosts,
    earlier: Prompt | None,
    idle_seconds: float,
    metered: MeteredRequest,
    changes: Sequence[PromptChange],
    retained_tokens: int = 0,
) -> PromptReuse:
    """Return the reuse of a prompt that only `changes` invalidate, with `retained_tokens` of removed tools.

    `metered` is the replay that is closest to that prompt. It adds the text that the drop-in injects, and the reads of
    other histories' prefixes.
    """
    as_sent, usage, scale = replayed.as_sent, replayed.request.receipt.usage, float(costs.scale)
    offsets = [change.offset for change in changes if change.cause is not causes.MODEL]
    added_tokens = max(retained_tokens, metered.prompt.tokens - as_sent.prompt.tokens)
    shared = 0
    if earlier:
        shared = min([count_repeated_tokens(earlier, as_sent.prompt, 0), earlier.tokens, *offsets]) + retained_tokens
        # Constant system text that this API puts after the breakpoints could be at the start of the prompt.
        trailing_keys = {block.key for block in earlier.blocks if not block.is_comparable}
        shared += sum(block.tokens for block in as_sent.prompt.blocks if block.key in trailing_keys)
    prompt = round((as_sent.prompt.tokens + added_tokens) * scale)
    read = round(metered.cache_read * scale)
    max_shared = shared = min(max(round(shared * scale), read), prompt)

    actual = replayed.optimized if replayed.request.is_optimized else as_sent
    if costs.has_usage and usage.cache_read is not None:
        if usage.cache_read < MIN_CACHE_HIT_RATIO * actual.cache_read * scale:
            shared = read = min(usage.cache_read, prompt)  # The vendor missed, or the log omits what changed.
        elif metered is actual or not replayed.request.is_optimized:
            read = min(max(read, usage.cache_read), prompt)
            max_shared = shared = max(shared, read)
    is_extension = earlier is not None and not offsets and shared == max_shared
    always_cached = read if not is_extension or idle_seconds > metered.ttl else 0
    output = usage.output or 0
    if earlier and not costs.has_usage:  # The previous request's output is in this prompt.
        earlier_keys = {block.key for block in earlier.blocks}
        replies = (block for block in as_sent.prompt.blocks if block.kind in REPLY_KINDS)
        output = sum(block.tokens for block in replies if block.key not in earlier_keys)
    ttl = as_sent.ttl if as_sent.receipt.usage.cache_write else 0
    return PromptReuse(prompt, output, read, shared, max_shared, always_cached, idle_seconds, ttl, is_extension)


def _count_missed_tokens(earlier: MeteredRequest, later: MeteredRequest) -> int:
    """Count the tokens that `later` repeats from `earlier` but does not read from the cache."""
    return max(
        0, min(earlier.reusable_tokens, count_repeated_tokens(earlier.prompt, later.prompt, 0)) - later.cache_read
    )


def _find_miss_causes(
    earlier: MeteredRequest, replayed: ReplayedRequest, changes: list[PromptChange]
) -> list[PromptChange]:
    """Return the causes of a cache miss that remains with the drop-in. `changes` are the client's prompt changes."""
    later = replayed.optimized
    remaining = causes.find_first_change(earlier.prompt, later.prompt)
    miss_causes = []
    if remaining and remaining.is_tool_change:
        # The drop-in can rewrite the tool list itself, and the net saving already includes that cost.
        miss_causes = changes
    elif remaining:
        miss_causes = [change for change in changes if not change.is_tool_change] or [remaining]
    if replayed.time >= earlier.expires_at:
        # After the TTL expires, rewriting the tool list is free, so tool changes are excluded as causes.
        return [
            PromptChange(causes.TTL_EXPIRED, "", ""),
            *(change for change in miss_causes if not change.is_tool_change),
        ]
    if remaining:
        return miss_causes

    # The drop-in omits the breakpoint from a first request, because there may be no second request.
    is_first_marked = later.has_breakpoints and not earlier.has_breakpoints
    if later.needs_breakpoints and not is_first_marked:
        return [PromptChange(causes.MISSING_BREAKPOINT, "", "")]
    return []
