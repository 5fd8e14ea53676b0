"""The mechanism that the append strategies select for each tool change."""

from dataclasses import replace

import pytest
from planning.situations import (
    DEFERRING,
    INLINE,
    MASK,
    STRATEGIES,
    build_capabilities,
    build_situation,
    plan_steps,
    summarize_move,
)

from harness.model.messages import Definition
from harness.planning.models.capabilities import Capabilities
from harness.planning.prompt_tools import PromptToolState
from harness.planning.strategies.append import MAX_DEFERRED_TOOLS


@pytest.mark.parametrize(
    ("features", "steps", "move"),
    [
        (INLINE, "ab ab", ""),
        # Additions
        ("", "ab a ab", "notice"),
        ("", "a ab", "resend declare=ab"),
        ("", "ab ac", "resend declare=abc"),
        (INLINE, "a ab", "native add=b"),
        (INLINE, "ab a ab", "native add=b"),
        ("native", "a ab", "resend declare=ab"),
        ("reveal", "a ab", "reveal reveal=b"),
        (f"{INLINE} reveal", "a ab!", "native add=b"),
        (f"{INLINE} reveal -mid_loop", "a ab!", "reveal reveal=b"),
        (f"{INLINE} -mid_loop", "a ab", "native add=b"),
        (DEFERRING, "a", "native declare=a defer=bc loader"),
        (DEFERRING, "a ab", "native add=b"),
        ("native deferral", "a", "native declare=a defer=bc loader"),
        ("deferral", "a", "native declare=a"),
        # New versions
        (INLINE, "ab A", "resend declare=a"),
        (f"{INLINE} redefine", "a A", "native add=a"),
        ("reveal redefine", "a A", "resend declare=a loader"),
        # Removals
        (INLINE, "ab a", "native remove=b"),
        (f"native inline {MASK}", "ab a", "native mask"),
        (MASK, "ab a", "mask mask"),
        (MASK, "ab a ab", "mask"),
        (MASK, "ab ac", "resend declare=abc mask"),
        ("mask", "ab a", "notice"),
        ("mask_keeps_cache", "ab a", "notice"),
        (f"reveal {MASK}", "ab ac", "reveal reveal=c"),
        (f"reveal {MASK}", "ab abc ac", "notice"),
        (f"reveal {MASK} mask_added", "ab ac", "reveal reveal=c mask"),
        (f"{INLINE} -mid_loop", "ab a!", "notice"),
        (f"{INLINE} -mid_loop", "ab a! a!", ""),
        (f"{INLINE} -mid_loop", "ab a! a", "native remove=b"),
        (f"{INLINE} -mid_loop", "ab a! ab", "notice"),
        # Hosted tools
        (INLINE, "a ah", "resend declare=ah"),
        (INLINE, "ah a", "resend declare=a"),
        (DEFERRING, "ah a", "native remove=h"),
        (DEFERRING, "a ah", "resend declare=ah defer=bc loader"),
        (MASK, "ah a", "mask mask"),
        (MASK, "am a", "resend declare=a"),
        ("reveal", "am", "native declare=am loader"),
        ("reveal -reveal_beside_mcp", "am", "native declare=am"),
        ("reveal -reveal_beside_mcp", "ah", "native declare=ah loader"),
    ],
)
def test_each_change_uses_the_first_available_mechanism(features, steps, move):
    assert summarize_move(plan_steps(features, steps)[0]) == move


@pytest.mark.parametrize(
    ("features", "steps", "overrides", "move"),
    [
        (DEFERRING, "a", {"known": "abh"}, "native declare=a defer=bh loader"),
        (DEFERRING, "a ah", {"known": "abh"}, "native add=h"),
        ("reveal deferral", "a", {"known": "abh"}, "native declare=a defer=b loader"),
        (DEFERRING, "a ab", {"known": "a"}, "native defer=b add=b"),
        (f"{DEFERRING} inline", "a ab", {"known": "a"}, "native add=b"),
        ("reveal deferral", "a ab", {"known": "a"}, "reveal defer=b reveal=b"),
        (DEFERRING, "-", {"known": ""}, "native"),
        (DEFERRING, "- a", {"known": ""}, "resend declare=a loader"),
        (f"{INLINE} reveal", "a ab", {"can_append": lambda tool, mechanism: mechanism == "reveal"}, "reveal reveal=b"),
        (f"{INLINE} reveal", "a ab", {"can_append": lambda tool, mechanism: False}, "resend declare=ab loader"),
        ("", "a", {"predeclare": True, "known": "abh"}, "native declare=ab"),
        (INLINE, "a", {"predeclare": True}, "native declare=a"),
        (f"{INLINE} mask", "ab", {"strategy": "mask"}, "mask declare=ab mask"),
        (f"{INLINE} {MASK}", "ab a", {"strategy": "notice"}, "notice"),
        (INLINE, "ab a", {"strategy": "resend"}, "resend declare=a"),
        (INLINE, "ab ab", {"strategy": "resend"}, ""),
        ("", "ab a", {"strategy": "scope"}, "scope declare=a condense"),
        ("", "a", {"strategy": "dispatch"}, "dispatch declare=a dispatcher"),
        ("", "a a", {"strategy": "dispatch"}, ""),
        ("", "ab a Abc", {"strategy": "dispatch"}, "dispatch describe=ac"),
        ("", "ah a", {"strategy": "dispatch"}, "dispatch declare=a dispatcher"),
        ("", "a ah", {"strategy": "dispatch"}, "dispatch declare=ah dispatcher"),
    ],
)
def test_move_depends_on_the_strategy_and_the_context(features, steps, overrides, move):
    assert summarize_move(plan_steps(features, steps, **overrides)[0]) == move


@pytest.mark.parametrize(
    ("features", "steps", "expected_reason"),
    [
        (INLINE, "ab ac", "appended, so the prefix stays"),
        ("native inline", "ab ac", "appended + a note, so the prefix stays"),
        ("reveal", "a ab", "revealed, so the prefix stays"),
        ("", "ab a ab", "a note, so the prefix stays"),
        ("", "a ab", "the first offer of 'b' cannot be appended here"),
        ("", "a A", "a new version of 'a' cannot be appended here"),
    ],
)
def test_move_reports_its_reason(features, steps, expected_reason):
    assert plan_steps(features, steps)[0].why == expected_reason


@pytest.mark.parametrize(
    ("withheld", "deferred"), [(MAX_DEFERRED_TOOLS, MAX_DEFERRED_TOOLS), (MAX_DEFERRED_TOOLS + 1, 0)]
)
def test_tools_are_not_deferred_above_the_limit(withheld, deferred):
    context = build_situation(build_capabilities(DEFERRING), PromptToolState(), "")
    context = replace(context, known={f"t{n}": Definition(f"t{n}", f"t{n}") for n in range(withheld)})
    assert len(STRATEGIES["native"].start(context, "first request").defer) == deferred


@pytest.mark.parametrize(("limit", "declared"), [(3, "abc"), (2, "a")])
def test_withheld_tools_are_predeclared_only_within_max_tools(limit, declared):
    context = build_situation(Capabilities(max_tools=limit), PromptToolState(), "a", predeclare=True)
    assert STRATEGIES["notice"].start(context, "first request").declare == tuple(declared)


def test_allow_list_is_removed_when_the_mask_capability_is_dropped():
    _, _, prompt_tools = plan_steps(MASK, "ab a")
    assert (
        summarize_move(STRATEGIES["native"].step(build_situation(build_capabilities(""), prompt_tools, "a"))) == "mask"
    )


def test_strategy_requires_the_capability_with_its_name():
    needs = {name: strategy.needs for name, strategy in STRATEGIES.items() if strategy.needs}
    assert needs == {"native": "native", "reveal": "reveal", "mask": "mask"}
