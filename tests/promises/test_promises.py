"""The library's guarantees hold under random sequences of session operations."""

import pytest
from machine import MODELS, run_state_machine


@pytest.mark.parametrize("model", MODELS)
def test_random_operation_sequences_preserve_the_guarantees(sim, model):
    """A failure prints its operations. `shrink=True` finds a shorter sequence, but can take minutes."""
    counts = run_state_machine(sim, [model], examples=6, steps=40, random_seed=MODELS.index(model), shrink=False)
    assert counts["requests"] > 10
