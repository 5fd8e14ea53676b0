"""The scope and expiry of `EndpointMemory` entries, and its cache miss statistics."""

import random

import pytest
from support import GPT, OPUS

from harness import EndpointMemory


def test_rejection_is_scoped_to_memory_model_and_key_and_expires(create_session, sim, stub_tools):
    create_session.refusals_expected, sim.off = True, ["diagnostics"]
    memory = EndpointMemory(seconds=100, clock=sim.clock)
    create_session(OPUS, memory=memory).run("Go.")

    def is_feature_disabled(model=OPUS, **options):
        return "Not using 'diagnostics'" in create_session(model, **options).explain()

    assert is_feature_disabled(memory=memory)
    assert not is_feature_disabled()
    assert not is_feature_disabled(GPT, memory=memory)
    assert not is_feature_disabled(memory=memory, api_key="other")
    sim.clock.advance(101)
    assert not is_feature_disabled(memory=memory)


@pytest.mark.parametrize("seed", range(20))
def test_random_misses_disable_no_mechanism(seed):
    memory, generator = EndpointMemory(), random.Random(seed)
    for _ in range(70):
        for mechanism in (None, "native", None, "native", "reveal"):
            assert not memory.record_cache_result(
                b"key", mechanism, missed=generator.random() < 0.2, hits_are_guaranteed=False
            )


@pytest.mark.parametrize(("guaranteed", "baseline_hits", "miss_count"), [(True, 0, 3), (False, 0, 14), (False, 30, 3)])
def test_mechanism_is_disabled_once_its_misses_are_significant(guaranteed, baseline_hits, miss_count):
    memory = EndpointMemory()
    for _ in range(baseline_hits):
        memory.record_cache_result(b"key", None, missed=False, hits_are_guaranteed=guaranteed)
    results = [
        memory.record_cache_result(b"key", "native", missed=True, hits_are_guaranteed=guaranteed)
        for _ in range(miss_count)
    ]
    assert results == [False] * (miss_count - 1) + [True]


def test_rejection_expires_one_hour_after_it_occurred(sim):
    memory = EndpointMemory(clock=sim.clock)
    memory.record_unsupported_feature(b"key", "strict", "rejected first")
    sim.clock.advance(3590)
    memory.record_unsupported_feature(b"key", "native", "rejected later")
    sim.clock.advance(3590)
    assert memory.get_unsupported_features(b"key") == {"native": "rejected later"}
    sim.clock.advance(20)
    assert memory.get_unsupported_features(b"key") == {}
