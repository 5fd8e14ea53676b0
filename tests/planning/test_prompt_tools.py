"""The prompt state and the tool change that result from applying a move."""

import pytest
from planning.situations import (
    DEFERRING,
    INLINE,
    TOOLS,
    get_definitions,
    plan_steps,
)

from harness.model.messages import Addition


@pytest.mark.parametrize(
    ("features", "steps", "soft_removed", "restored", "reoffered", "unused_count"),
    [
        ("", "abc a", "bc", "", "", 2),
        ("", "abc a ab", "", "b", "b", 1),
        ("", "ab a ab ab a", "b", "", "b", 1),
        ("", "ab a ac", "b", "", "", 1),  # A rewrite repeats the notice for soft-removed tools.
        (INLINE, "ab a", "", "", "", 1),
        (INLINE, "ab a ab", "", "", "b", 1),
        (f"{INLINE} -mid_loop", "ab a! a ab", "", "b", "b", 1),
    ],
)
def test_notice_covers_the_changes_that_native_items_omit(
    features, steps, soft_removed, restored, reoffered, unused_count
):
    _, change, prompt_tools = plan_steps(features, steps)
    assert change.soft_removed == tuple(get_definitions(soft_removed).values())
    assert change.restored == tuple(get_definitions(restored).values())
    assert prompt_tools.reoffered == set(reoffered)
    assert prompt_tools.unused_bytes == unused_count * TOOLS["a"].size


@pytest.mark.parametrize(
    ("features", "steps", "known"), [(INLINE, "a ab", False), (INLINE, "ab a ab", True), (DEFERRING, "a ab", True)]
)
def test_addition_is_by_reference_if_the_request_has_the_definition(features, steps, known):
    change = plan_steps(features, steps)[1]
    assert change.added == (Addition(TOOLS["b"], known),)
    assert change.newly_offered == (TOOLS["b"],)
