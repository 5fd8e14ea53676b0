"""Helpers that run a strategy on a planning context, without a session."""

from harness.model.messages import Definition
from harness.planning import planner
from harness.planning.models.capabilities import Capabilities
from harness.planning.prompt_tools import PromptToolState
from harness.planning.strategies import BUILT_IN_STRATEGIES, CacheCosts, Situation

STRATEGIES = {strategy.name: strategy for strategy in BUILT_IN_STRATEGIES}
CACHE_COSTS = CacheCosts(
    prompt_tokens=10_000,
    cumulative_unused_bytes=0,
    read_ratio=0.125,
    write_ratio=1.125,
    expired=False,
    rewrite_discards_reasoning=False,
    violation_count=0,
)
TOOLS = {
    **{name: Definition(name, name) for name in "abc"},
    "A": Definition("a", "a", "A new version."),
    "h": Definition("h", "h", hosted={"kind": "search"}),
    "m": Definition("m", "m", hosted={"kind": "mcp", "tool": "m"}),
}
MASK = "mask mask_keeps_cache"
INLINE = "native native_removal inline"
DEFERRING = "native native_removal deferral reveal"


def get_definitions(letters):
    """Return the definitions for `letters`, each a key in `TOOLS`."""
    return {TOOLS[letter].name: TOOLS[letter] for letter in letters}


def build_capabilities(features):
    """Enable each of the space-separated `features`, or disable it if it has the prefix "-"."""
    return Capabilities(prefix_cache=True, **{name.lstrip("-"): name[0] != "-" for name in features.split()})


def build_situation(caps, prompt_tools, offered, known="abc", **overrides):
    """Build a planning context. `offered` and `known` are strings of keys in `TOOLS`."""
    overrides = {"returning": set(), "mid_loop": False, "predeclare": False, **overrides}
    return Situation(
        caps,
        prompt_tools,
        get_definitions(known + offered),
        get_definitions(offered),
        cache_costs=CACHE_COSTS,
        **overrides,
    )


def plan_steps(features, steps, *, strategy="native", known="abc", **overrides):
    """Plan one request for each tool set in `steps`, and return the last move, tool change and prompt state.

    A set that ends in "!" is offered inside a tool loop, and "-" is the empty set.
    """
    caps, prompt_tools = (
        planner.get_usable_capabilities(build_capabilities(features), STRATEGIES[strategy], ()),
        PromptToolState(),
    )
    for index, step in enumerate(steps.split()):
        context = build_situation(caps, prompt_tools, step.strip("!-"), known, mid_loop=step.endswith("!"), **overrides)
        move = planner.choose_move(STRATEGIES[strategy], context, rewrite_reason=None if index else "first request")
        prompt_tools, change = prompt_tools.apply_move(move, context.known, context.offered)
    return move, change, prompt_tools


def summarize_move(move):
    """Format the strategy and the non-empty fields of `move` as one string."""
    fields = [name for name in ("declare", "defer", "add", "remove", "reveal", "describe") if getattr(move, name)]
    flags = [name for name in ("loader", "dispatcher", "mask", "condense") if getattr(move, name)]
    return " ".join([move.strategy, *(f"{name}={''.join(getattr(move, name))}" for name in fields), *flags])
