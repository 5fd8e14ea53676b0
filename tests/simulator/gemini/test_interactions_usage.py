"""Cache reads and input token counts on the Interactions API."""

import pytest
from simulator.gemini.builders import (
    LONG_TEXT,
    MODEL_STEP,
    RESULT_STEP,
    TOOL_CHANGE_STEP,
    build_user_step,
)

from harness.simulator import Call, Reply


@pytest.mark.parametrize(("appended_text", "uncached_tokens"), [("go", 2050), (LONG_TEXT, 0)], ids=["short", "long"])
def test_the_tail_is_uncached_unless_enough_tokens_were_appended(create_interaction, appended_text, uncached_tokens):
    first_input_tokens = create_interaction(build_user_step(LONG_TEXT)).usage.total_input_tokens
    assert (
        create_interaction(
            build_user_step(LONG_TEXT), MODEL_STEP, TOOL_CHANGE_STEP, build_user_step(appended_text)
        ).usage.total_cached_tokens
        == first_input_tokens - uncached_tokens
    )


def test_earlier_models_hit_the_cache_with_probability_hit_rate(sim, create_interaction):
    sim.hit_rate = 0.5
    assert {
        create_interaction(build_user_step(LONG_TEXT), model="gemini-3.8-flash").usage.total_cached_tokens
        for _ in range(9)
    } == {0, 8192}
    sim.hit_rate = 0
    assert create_interaction(build_user_step(LONG_TEXT), model="gemini-3.8-flash").usage.total_cached_tokens == 0


def test_a_replayed_signature_is_billed_as_its_thinking(sim, create_interaction):
    sim.script(Reply(calls=[Call("a", id="c1")], thinking_tokens=900))
    steps = [
        step.model_dump(mode="json", exclude_none=True) for step in create_interaction(build_user_step("hi")).steps
    ]
    assert 900 < create_interaction(build_user_step("hi"), *steps, RESULT_STEP).usage.total_input_tokens < 1000
