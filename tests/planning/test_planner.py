"""Move validation, effort changes and cache TTL selection."""

import pytest
from planning.situations import (
    STRATEGIES,
    build_capabilities,
    build_situation,
    plan_steps,
)

from harness.model.errors import PluginError
from harness.model.settings import Settings
from harness.planning import planner
from harness.planning.models.capabilities import Capabilities
from harness.planning.move import Move
from harness.planning.pricing.cost_model import CacheState, PriceRatios
from harness.planning.strategies import Strategy


class FixedStrategy(Strategy):
    name = "fixed"

    def __init__(self, move):
        self.move = move

    def start(self, context, reason):
        return self.move


@pytest.mark.parametrize(
    ("offered", "move", "expected_message"),
    [
        ("ab", None, "must return a Move, not NoneType"),
        ("ab", Move(), "must return a Move with `strategy` set"),
        ("a", Move(declare=("a",)), "must return a Move with `strategy` set"),
        ("ab", Move("fixed"), "leave the offered tool 'b' uncallable"),
        ("A", Move("fixed"), "leave the offered tool 'a' uncallable"),
        ("ab", Move("fixed", add=("b",), remove=("a",)), "leave the offered tool 'a' uncallable"),
        *(
            ("a", Move("fixed", **{mechanism: ("a", "c")}), "expose the withheld")
            for mechanism in ("declare", "add", "reveal", "describe")
        ),
    ],
)
def test_invalid_move_raises_plugin_error(offered, move, expected_message):
    context = build_situation(build_capabilities(""), plan_steps("", "a")[2], offered)
    with pytest.raises(PluginError, match=expected_message):
        planner.choose_move(FixedStrategy(move), context, rewrite_reason="a test")


@pytest.mark.parametrize(
    ("features", "mid_loop", "effort", "rewrites", "expected_effort"),
    [
        ("", False, "low", False, None),
        ("", False, "high", True, "high"),
        ("effort_updates", True, "high", False, "high"),
        ("effort_updates", False, None, True, None),
        ("effort_updates -effort_mid_loop", False, "high", False, "high"),
        ("effort_updates -effort_mid_loop", True, "high", False, None),
    ],
)
def test_effort_change_is_appended_postponed_or_rewritten(features, mid_loop, effort, rewrites, expected_effort):
    context = build_situation(build_capabilities(features), plan_steps("", "a")[2], "a", mid_loop=mid_loop)
    move = planner.choose_move(STRATEGIES["native"], context, effort=effort, previous_effort="low")
    assert move.rewrites == rewrites
    assert move.effort == expected_effort
    assert bool(move.why) == (rewrites or bool(expected_effort))


REWRITE = Move("resend", declare=())


# The long TTL is cost-effective after an idle period of 400 s, and not without one.
@pytest.mark.parametrize(
    ("move", "settings", "cache", "timestamp", "expected_ttl"),
    [
        (Move(), {"cache_ttl": 3600}, {}, 0, 3600),
        (Move(), {"cache_ttl": 300}, {"ttl": 3600}, 400, None),
        (Move(), {}, {"ttl": 3600}, 0, 3600),
        (Move(), {}, {"pauses": ((400, 1000),)}, 0, None),
        (REWRITE, {}, {"pauses": ((400, 1000),)}, 0, 3600),
        (REWRITE, {}, {"ttl": 3600}, 0, None),
        (Move(), {}, {}, 400, 3600),
        (Move(), {"keep_alive": True}, {}, 400, None),
    ],
)
def test_cache_ttl_changes_only_when_the_entire_prompt_is_written(move, settings, cache, timestamp, expected_ttl):
    caps = Capabilities(cache_ttl=300, long_ttl=3600, expiry_certain=True)
    settings, cache = Settings("any", "model", "direct", **settings), CacheState(prompt_tokens=1000, **cache)
    assert planner.choose_cache_ttl(move, settings, caps, cache, PriceRatios(0.125, 1.25, 2), timestamp) == expected_ttl
