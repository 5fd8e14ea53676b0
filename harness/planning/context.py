"""Builds the planning context (`Situation`) that a strategy receives, for both the engine and the drop-in."""

from collections.abc import Callable, Set
from typing import Protocol

from harness.model.messages import Definition
from harness.planning.models.capabilities import Capabilities
from harness.planning.pricing.cost_model import CacheState, PriceRatios
from harness.planning.prompt_tools import Definitions, PromptToolState
from harness.planning.strategies import CacheCosts, Situation


class PrefixCounters(Protocol):
    """Totals over the requests that share the current prompt prefix."""

    @property
    def cumulative_unused_bytes(self) -> float:
        """The size of the unused tool definitions, summed over the requests."""

    @property
    def reasoning_reply_count(self) -> int:
        """The number of replies that contain reasoning."""

    @property
    def violation_count(self) -> int:
        """The number of replies that called a soft-removed tool."""


def _compute_cache_costs(
    cache: CacheState, counters: PrefixCounters, caps: Capabilities, ratios: PriceRatios, now: float
) -> CacheCosts:
    """Return the inputs from which a strategy compares keeping the prefix with rewriting it at time `now`."""
    return CacheCosts(
        prompt_tokens=cache.prompt_tokens,
        cumulative_unused_bytes=counters.cumulative_unused_bytes,
        read_ratio=ratios.read,
        write_ratio=ratios.get_write_ratio(cache.ttl),
        expired=cache.is_expired(caps, now),
        rewrite_discards_reasoning=bool(counters.reasoning_reply_count) and not caps.reasoning_survives,
        violation_count=counters.violation_count,
    )


def build_planning_context(
    *,
    caps: Capabilities,
    prompt_tools: PromptToolState,
    known: Definitions,
    offered: Definitions,
    cache: CacheState,
    counters: PrefixCounters,
    ratios: PriceRatios,
    now: float,
    mid_loop: bool,
    notice_was_ignored: bool,
    can_append: Callable[[Definition, str], bool],
    predeclare: bool = False,
    returning: Set[str] = frozenset(),
    permanently_retracted: Set[str] = frozenset(),
) -> Situation:
    """Return the context of the request that is planned at time `now`.

    `cache`, `counters` and `ratios` determine its `cache_costs`. The other parameters are fields of `Situation`.
    """
    return Situation(
        caps=caps,
        prompt_tools=prompt_tools,
        known=known,
        offered=offered,
        returning=returning,
        mid_loop=mid_loop,
        predeclare=predeclare,
        cache_costs=_compute_cache_costs(cache, counters, caps, ratios, now),
        permanently_retracted=permanently_retracted,
        notice_was_ignored=notice_was_ignored,
        can_append=can_append,
    )
