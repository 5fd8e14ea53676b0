"""Runs a strategy to plan each request, validates its move, and selects the cache TTL."""

from collections.abc import Iterable
from dataclasses import replace

from harness.model.errors import PluginError
from harness.model.settings import Settings
from harness.planning.models.capabilities import Capabilities
from harness.planning.move import Move
from harness.planning.pricing.cost_model import CacheState, PriceRatios, is_long_ttl_cost_effective
from harness.planning.strategies import Situation, Strategy

CHANGE_MECHANISMS = ("native", "reveal", "mask")
"""The capabilities that convey a tool change without rewriting the prefix."""
STRATEGY_CAPABILITIES = (
    *CHANGE_MECHANISMS,
    *("native_removal", "inline", "redefine", "deferral", "mask_added", "grammar_mask"),
)
"""The capabilities that determine the strategy. They are never disabled while a strategy is pinned."""


def get_usable_capabilities(caps: Capabilities, strategy: Strategy, dropped: Iterable[str]) -> Capabilities:
    """Return `caps` without the `dropped` features and the mechanisms that `strategy` does not use."""
    unused = [mechanism for mechanism in CHANGE_MECHANISMS if mechanism not in strategy.uses]
    return caps.without([*dropped, *unused])


def can_drop_feature(feature: str, strategy_name: str) -> bool:
    """Return whether a rejected `feature` may be disabled under the named strategy."""
    return strategy_name == "auto" or feature not in STRATEGY_CAPABILITIES


def choose_move(
    strategy: Strategy,
    context: Situation,
    *,
    rewrite_reason: str | None = None,
    effort: str | None = None,
    previous_effort: str | None = None,
) -> Move:
    """Plan the next request with `strategy`, and validate the result.

    Args:
        strategy: The strategy to run.
        context: The planning context.
        rewrite_reason: The reason that the prefix must be rewritten, or None if it can be preserved.
        effort: The reasoning effort for this request.
        previous_effort: The reasoning effort that the prompt currently specifies.

    Returns:
        The strategy's move, extended with any effort change.

    Raises:
        PluginError: The move is malformed, exposes a withheld tool, or leaves an offered tool uncallable.
    """
    move = strategy.start(context, rewrite_reason) if rewrite_reason else strategy.step(context)
    if not isinstance(move, Move):
        raise PluginError(f"The strategy {strategy.name!r} must return a Move, not {type(move).__name__}.")
    if not move.rewrites and effort != previous_effort:
        move = _apply_effort_change(move, strategy, context, effort)
    if move.rewrites:
        move = replace(move, effort=effort)
    _validate_move(move, context, strategy.name)
    return move


def _apply_effort_change(move: Move, strategy: Strategy, context: Situation, effort: str | None) -> Move:
    if not context.caps.effort_updates or effort is None:
        return strategy.start(context, "the effort changed, which this model cannot append")
    if context.mid_loop and not context.caps.effort_mid_loop:
        return move  # The effort change is postponed to the next turn.
    return replace(move, effort=effort, why=move.why or "a new effort, appended")


def _validate_move(move: Move, context: Situation, strategy_name: str) -> None:
    """Raise `PluginError` unless `move` makes every offered tool callable and exposes no withheld tool."""
    if not move.strategy:
        if context.changed or move.rewrites:
            raise PluginError(
                f"The strategy {strategy_name!r} must return a Move with `strategy` set for a tool change or a rewrite."
            )
        return
    exposable_names = (
        context.known.keys() if context.predeclare else context.offered.keys() | context.prompt_tools.visible.keys()
    )
    for tool_name in (*(move.declare or ()), *move.add, *move.reveal, *move.describe):
        if tool_name not in exposable_names:
            raise PluginError(f"The strategy {strategy_name!r} would expose the withheld tool {tool_name!r}.")
    callable_tools = context.preview_move(move).callable
    for tool_name, definition in context.offered.items():
        if callable_tools.get(tool_name) is not definition and callable_tools.get(tool_name) != definition:
            raise PluginError(f"The strategy {strategy_name!r} would leave the offered tool {tool_name!r} uncallable.")


def choose_cache_ttl(
    move: Move, settings: Settings, caps: Capabilities, cache: CacheState, ratios: PriceRatios, time: float
) -> int | None:
    """Return the long cache TTL in seconds if the request should use it, or None for the vendor's default."""
    if settings.cache_ttl:
        return caps.long_ttl if settings.cache_ttl == caps.long_ttl else None
    if not (move.rewrites or cache.is_expired(caps, time)):
        return cache.ttl  # The TTL changes only when the entire prompt is written to the cache anyway.
    if settings.keep_alive or not is_long_ttl_cost_effective(cache, caps, ratios, time):
        return None
    return caps.long_ttl
