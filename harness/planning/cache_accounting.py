"""Pure functions that update the model of the vendor's prompt cache after a response."""

from harness.model.usage import Usage
from harness.planning.pricing.cost_model import MIN_RECORDED_PAUSE_SECONDS, CacheState
from harness.planning.prompt_tools import PromptToolState, sum_definition_bytes

ASSUMED_CACHE_TTL_SECONDS = 300
"""The cache TTL that is assumed for a vendor that documents none."""


def update_cache_state(
    cache: CacheState,
    usage: Usage,
    *,
    prompt_tokens: int,
    request_time: float,
    ttl: int | None,
    is_rewrite: bool,
    unremovable_tokens: int | None = None,
) -> CacheState:
    """Return the cache state after a successful request.

    Args:
        cache: The state before the request.
        usage: The token counts in the response.
        prompt_tokens: The size of the request's prompt.
        request_time: The time at which the request was planned, in seconds.
        ttl: The long TTL that the request asked for, or None for the vendor's default.
        is_rewrite: Whether the request replaced a cached prefix, so that all of its prompt was written.
        unremovable_tokens: The part of a first request that a compaction would keep, or None for all of it.
    """
    pauses, idle_seconds = cache.pauses, request_time - cache.last_access_time
    if cache.prompt_tokens and idle_seconds > MIN_RECORDED_PAUSE_SECONDS:
        pauses += ((idle_seconds, cache.prompt_tokens),)
    baseline_tokens = cache.baseline_tokens if cache.prompt_tokens else prompt_tokens
    if unremovable_tokens is not None:
        baseline_tokens = min(baseline_tokens, unremovable_tokens)
    written_tokens = prompt_tokens if is_rewrite else max(prompt_tokens - cache.prompt_tokens, 0)
    cached_tokens = prompt_tokens
    if usage.cache_write:  # A vendor that reports cache writes does not cache the tokens after the last breakpoint.
        cached_tokens = min((usage.cache_read or 0) + usage.cache_write, prompt_tokens)
    return CacheState(
        prompt_tokens=prompt_tokens,
        cached_tokens=cached_tokens,
        output_tokens=usage.output or 0,
        hit=bool(usage.cache_read),
        last_access_time=request_time,
        ttl=ttl,
        written_tokens=cache.written_tokens + written_tokens,
        pauses=pauses,
        baseline_tokens=baseline_tokens,
        cumulative_history_tokens=cache.cumulative_history_tokens + max(prompt_tokens - baseline_tokens, 0),
        compaction_count=cache.compaction_count,
    )


def accumulate_unused_bytes(
    cumulative_bytes: float, before: PromptToolState, after: PromptToolState, *, is_rewrite: bool
) -> float:
    """Add one request to `cumulative_bytes`, the size of the unused tool definitions summed over requests.

    `before` and `after` are the tools of the previous prompt and of this one. A definition that is offered again, or
    that a rewrite removed, no longer justifies a rewrite, so its proportion of `cumulative_bytes` is subtracted.
    """
    if after is not before and before.unused_bytes:
        still_unused_bytes = sum_definition_bytes(
            tool for name, tool in before.soft_removed.items() if name in after.soft_removed
        )
        if not is_rewrite:
            # Superseded definitions and natively removed tools stay in the prompt until a rewrite.
            still_unused_bytes += before.unused_bytes - sum_definition_bytes(before.soft_removed.values())
        cumulative_bytes *= still_unused_bytes / before.unused_bytes
    return cumulative_bytes + after.unused_bytes
