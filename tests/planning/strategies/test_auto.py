"""The thresholds at which `auto` prunes, removes or retains tools."""

from dataclasses import replace

import pytest

from harness.model.messages import Definition
from harness.planning.models.capabilities import Capabilities
from harness.planning.move import Move
from harness.planning.prompt_tools import PromptToolState
from harness.planning.strategies import CacheCosts, Situation
from harness.planning.strategies.auto import AutoStrategy

NOTICE_CAPS = Capabilities(prefix_cache=True, cache_min=1000, bytes_per_token=2)
NATIVE_CAPS = replace(NOTICE_CAPS, native=True, native_removal=True, inline=True)
CACHE_COSTS = CacheCosts(
    prompt_tokens=10_000,
    cumulative_unused_bytes=0,
    read_ratio=0.125,
    write_ratio=1.125,
    expired=False,
    rewrite_discards_reasoning=False,
    violation_count=0,
)


def build_definition(name, tokens):
    padding = 2 * tokens - Definition(name, name).size
    return Definition(name, name, "x" * padding)


def build_retraction_context(tokens, *, caps=NOTICE_CAPS, new=(), costs=None, **overrides):
    """Return the planning context just after the retraction of the tool `old`, whose size is `tokens`."""
    listed = {"kept": build_definition("kept", 50), "old": build_definition("old", tokens)}
    prompt_tools, _ = PromptToolState().apply_move(Move("notice", declare=tuple(listed)), listed, listed)
    offered = {"kept": listed["kept"], **{name: build_definition(name, 50) for name in new}}
    overrides = {"returning": set(), "mid_loop": False, "predeclare": False, **overrides}
    costs = replace(CACHE_COSTS, **(costs or {}))
    return Situation(caps, prompt_tools, {**listed, **offered}, offered, cache_costs=costs, **overrides)


# Pruning 2,000 of 10,000 tokens costs 8,000 * (1.125 - 0.125). That equals the read cost of 64,000 tokens, of which
# this request accounts for 2,000. `cumulative_unused_bytes` counts 2 bytes per token.
@pytest.mark.parametrize(
    ("tokens", "costs", "overrides", "is_pruned"),
    [
        (2000, {"cumulative_unused_bytes": 124_000}, {}, False),
        (2000, {"cumulative_unused_bytes": 124_002}, {}, True),
        (2000, {"cumulative_unused_bytes": 124_002, "write_ratio": 2}, {}, False),
        (1023, {"cumulative_unused_bytes": 10**9}, {}, False),
        (1024, {"cumulative_unused_bytes": 10**9}, {}, True),
        (50, {"expired": True}, {}, True),
        (2000, {"cumulative_unused_bytes": 10**9, "rewrite_discards_reasoning": True}, {"mid_loop": True}, False),
        (2000, {"cumulative_unused_bytes": 10**9, "rewrite_discards_reasoning": True}, {}, True),
        (2000, {"cumulative_unused_bytes": 10**9}, {"mid_loop": True}, True),
        (2000, {"cumulative_unused_bytes": 10**9}, {"predeclare": True}, False),
        (50, {}, {"notice_was_ignored": True}, True),
        (50, {"violation_count": 1}, {}, False),
        (50, {"violation_count": 2}, {}, True),
    ],
)
def test_unused_definitions_are_pruned_once_their_read_cost_exceeds_the_rewrite_cost(
    tokens, costs, overrides, is_pruned
):
    move = AutoStrategy().step(build_retraction_context(tokens, costs=costs, **overrides))
    assert move.declare == (("kept",) if is_pruned else None)
    assert move.strategy == ("resend" if is_pruned else "notice")


# Reading 2,000 tokens in 50 more requests costs 12,500.
@pytest.mark.parametrize(("prompt_tokens", "is_pruned"), [(14_499, True), (14_500, False)])
def test_permanently_retracted_tools_are_pruned_by_expected_read_cost(prompt_tokens, is_pruned):
    context = build_retraction_context(2000, costs={"prompt_tokens": prompt_tokens}, permanently_retracted={"old"})
    assert AutoStrategy().step(context).rewrites == is_pruned


@pytest.mark.parametrize(
    ("tokens", "overrides", "removed"),
    [
        (5000, {}, True),
        (255, {"returning": {"old"}}, True),
        (256, {"returning": {"old"}}, False),
        (1024, {"returning": {"old"}, "notice_was_ignored": True}, True),
        (4096, {"predeclare": True}, False),
        (4097, {"predeclare": True}, True),
        (50, {"predeclare": True, "permanently_retracted": {"old"}}, True),
    ],
)
def test_tool_is_removed_natively_unless_soft_removal_is_cheaper(tokens, overrides, removed):
    move = AutoStrategy().step(build_retraction_context(tokens, caps=NATIVE_CAPS, **overrides))
    assert move.remove == (("old",) if removed else ())
    assert move.rewrites is False


@pytest.mark.parametrize(
    ("tokens", "prompt_tokens", "overrides", "is_retained"),
    [
        (5000, 10_000, {}, True),
        (5001, 10_000, {}, False),
        (4096, 5000, {}, True),
        (4097, 5000, {}, False),
        (50, 10_000, {"permanently_retracted": {"old"}}, False),
        (50, 10_000, {"notice_was_ignored": True}, False),
    ],
)
def test_rewrite_retains_retracted_tools_while_that_is_cheaper(tokens, prompt_tokens, overrides, is_retained):
    move = AutoStrategy().step(
        build_retraction_context(tokens, new=["new"], costs={"prompt_tokens": prompt_tokens}, **overrides)
    )
    assert move.declare == (("kept", "old", "new") if is_retained else ("kept", "new"))


def test_allow_list_is_still_used_after_a_notice_was_ignored():
    move = AutoStrategy().step(
        build_retraction_context(
            50, caps=replace(NOTICE_CAPS, mask=True, mask_keeps_cache=True), notice_was_ignored=True
        )
    )
    assert move.mask is True
    assert move.rewrites is False
    assert move.why == "an allow-list + a note, so the prefix stays"


@pytest.mark.parametrize(("limit", "loader"), [(3, True), (2, False)])
def test_loader_is_omitted_when_the_tool_list_is_full(limit, loader):
    context = build_retraction_context(50, caps=replace(NOTICE_CAPS, reveal=True, max_tools=limit), new=["new"])
    move = AutoStrategy().start(context, "first request")
    assert move.declare == ("kept", "new")
    assert move.loader == loader


@pytest.mark.parametrize(("violation_count", "declared"), [(1, ("kept", "old", "new")), (2, ("kept", "new"))])
def test_retracted_tools_are_omitted_after_repeated_violations(violation_count, declared):
    assert (
        AutoStrategy()
        .step(build_retraction_context(50, new=["new"], costs={"violation_count": violation_count}))
        .declare
        == declared
    )


@pytest.mark.parametrize(
    ("caps", "label"), [(NATIVE_CAPS, "native"), (NOTICE_CAPS, "notice"), (Capabilities(), "resend")]
)
def test_first_move_is_labelled_with_the_preferred_strategy(caps, label):
    assert AutoStrategy().start(build_retraction_context(50, caps=caps), "first request").strategy == label
