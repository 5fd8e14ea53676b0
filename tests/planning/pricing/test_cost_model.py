"""The cost model. Each test case is just above or below a threshold that a comment derives."""

from dataclasses import replace
from decimal import Decimal

import pytest

from harness.planning.models.capabilities import Capabilities
from harness.planning.pricing.cost_model import (
    CacheState,
    PriceRatios,
    compute_keep_alive_delay,
    compute_rewrite_cost,
    is_compaction_cost_effective,
    is_long_ttl_cost_effective,
)
from harness.planning.pricing.prices import ModelPrices, TokenRates

CAPS = Capabilities(cache_min=1000, cache_ttl=300, long_ttl=3600, expiry_certain=True, prewarm=True)
RATIOS = PriceRatios(read=0.125, write=1.25, long_write=2, output=5)


def build_rates(*numbers):
    return TokenRates(*map(Decimal, numbers))


def test_ratios_depend_on_the_prompt_size():
    prices = ModelPrices((build_rates(4, 1, 5, 8, 20), build_rates(8, 1, 12, 24, 32)), thresholds=(100,))
    assert PriceRatios.from_prices(prices, 100) == PriceRatios(0.25, 1.25, 2, 5)
    assert PriceRatios.from_prices(prices, 101) == PriceRatios(0.125, 1.5, 3, 4)
    assert (
        PriceRatios.from_prices(None, 0)
        == PriceRatios.from_prices(ModelPrices((build_rates(0, 0, 0, 0, 0),)), 0)
        == PriceRatios(0.1, 1, 2, 5)
    )
    assert RATIOS.get_write_ratio(None) == 1.25
    assert RATIOS.get_write_ratio(3600) == 2


@pytest.mark.parametrize(("kept_tokens", "expected_cost"), [(8000, 9000), (1000, 1125), (10, 1125)])
def test_rewrite_cost_is_the_write_cost_minus_the_read_cost(kept_tokens, expected_cost):
    assert compute_rewrite_cost(kept_tokens, 0.125, 1.25, CAPS) == expected_cost


@pytest.mark.parametrize(
    ("cache", "caps", "now", "is_past_ttl", "is_expired"),
    [
        (CacheState(prompt_tokens=1, last_access_time=10), CAPS, 310, False, False),
        (CacheState(prompt_tokens=1, last_access_time=10), CAPS, 311, True, True),
        (CacheState(prompt_tokens=1, last_access_time=10, ttl=3600), CAPS, 311, False, False),
        (CacheState(prompt_tokens=0), CAPS, 311, False, False),
        (CacheState(prompt_tokens=1), replace(CAPS, expiry_certain=False), 311, True, False),
        (CacheState(prompt_tokens=1), replace(CAPS, cache_ttl=None), 99999, False, False),
    ],
)
def test_cache_expiry_depends_on_ttl_and_expiry_certain(cache, caps, now, is_past_ttl, is_expired):
    assert cache.is_past_ttl(caps, now) == is_past_ttl
    assert cache.is_expired(caps, now) == is_expired


# An idle period within the long TTL saves 1.125 per token, and each written token costs 0.75 more.
@pytest.mark.parametrize(
    ("written_tokens", "pauses", "now", "expected"),
    [
        (499, (), 400, True),  # 1,125 saved, against (499 + 1,000) * 0.75.
        (500, (), 400, False),
        (0, (), 300, False),  # Within the default TTL.
        (0, (), 3600, True),
        (0, (), 3601, False),  # Beyond the long TTL.
        (3499, ((400, 2000),), 400, True),  # 3,375 saved, against (3,499 + 1,000) * 0.75.
        (3500, ((400, 2000),), 400, False),
        (399, ((3601, 100),), 400, True),  # Tokens that expire under either TTL are written again.
        (400, ((3601, 100),), 400, False),
        (649, ((3600, 100),), 400, True),
    ],
)
def test_long_ttl_is_cost_effective_above_the_break_even_point(written_tokens, pauses, now, expected):
    cache = CacheState(prompt_tokens=1000, written_tokens=written_tokens, pauses=pauses, last_access_time=1000)
    assert is_long_ttl_cost_effective(cache, CAPS, RATIOS, 1000 + now) == expected


@pytest.mark.parametrize("overrides", [{"cache_ttl": None}, {"long_ttl": None}, {"expiry_certain": False}])
def test_long_ttl_requires_both_ttls_and_certain_expiry(overrides):
    assert not is_long_ttl_cost_effective(CacheState(prompt_tokens=1000), replace(CAPS, **overrides), RATIOS, 400)


# A miss costs 1.125, or nine keep-alives. With the long TTL it costs 1.875, or fifteen.
@pytest.mark.parametrize(
    ("overrides", "now", "expected_delay"),
    [
        ({}, 110, 260),
        ({"keep_alive_count": 8}, 110, 260),
        ({"keep_alive_count": 9}, 110, None),
        ({"keep_alive_count": 14, "ttl": 3600}, 110, 3230),
        ({"keep_alive_count": 15, "ttl": 3600}, 110, None),
        ({"prompt_tokens": 999}, 110, None),
        ({}, 401, None),
    ],
)
def test_keep_alives_stop_once_they_cost_as_much_as_a_miss(overrides, now, expected_delay):
    cache = replace(CacheState(prompt_tokens=1000, last_access_time=100), **overrides)
    assert compute_keep_alive_delay(cache, CAPS, RATIOS, now) == expected_delay
    assert compute_keep_alive_delay(cache, replace(CAPS, prewarm=False), RATIOS, now) is None


# The history is 40,000 tokens above a baseline of 2,000. 20,000 would be retained, so half of its read cost counts.
# The summary costs 42,000 / 8 + 3,000 * 5, and the restart 20,000 * 1.25 + 3 * 22,000 / 8, for a total of 53,500.
# That equals the counted read cost of 53,500 * 16 = 856,000 tokens.
@pytest.mark.parametrize(
    ("overrides", "mid_loop", "now", "threshold"),
    [
        ({}, True, 0, 4 * 856_000),
        ({"compaction_count": 1}, True, 0, 1.5 * 856_000),
        ({"compaction_count": 1}, False, 0, 856_000),
        ({"compaction_count": 1}, True, 301, 856_000),
        ({"compaction_count": 1, "ttl": 3600}, False, 0, 856_000 + 16 * 20_000 * 0.75),
    ],
)
def test_compaction_is_cost_effective_above_the_break_even_multiplier(overrides, mid_loop, now, threshold):
    caches = [
        CacheState(
            prompt_tokens=42_000, baseline_tokens=2000, cumulative_history_tokens=threshold + excess, **overrides
        )
        for excess in (0, 1)
    ]
    results = [
        is_compaction_cost_effective(cache, CAPS, RATIOS, now, kept_tokens=2000, mid_loop=mid_loop) for cache in caches
    ]
    assert results == [False, True]


def test_compaction_that_removes_nothing_is_never_cost_effective():
    cache = CacheState(prompt_tokens=22_000, baseline_tokens=2000, cumulative_history_tokens=10**12)
    assert not is_compaction_cost_effective(cache, CAPS, RATIOS, 0, kept_tokens=2000, mid_loop=False)
