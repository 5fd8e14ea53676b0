"""The key-value cache of `Store.values`."""

import pytest
from servers import wait_until

from harness import LimitError, Store


def test_cache_values_are_shared_isolated_by_namespace_and_expire(url, store):
    with Store(url) as other:
        first, second = (instance.values("proxy", seconds=60, max_bytes=10_000) for instance in (store, other))
        first.put("a", "old")
        second.put("a", "new \0 \ud800")
        assert first.get(["a", *map(str, range(50_000))]) == {"a": "new \0 \ud800"}
    short_ttl_cache = store.values("brief", seconds=0.05, max_bytes=10_000)
    assert short_ttl_cache.get(["a"]) == {}
    short_ttl_cache.put("a", "gone")
    wait_until(lambda: not short_ttl_cache.get(["a"]), "the value has expired", 5)


def test_the_oldest_cache_values_are_evicted_above_max_bytes(store, execute_sql):
    values = store.values("proxy", seconds=60, max_bytes=10_000)
    for number in range(100):
        values.put(str(number), "x" * 400)
    assert values.get(["0", "50", "90", "99"]).keys() == {"90", "99"}
    assert execute_sql("SELECT sum(size) FROM harness_values")[0][0] <= 11_000
    with pytest.raises(LimitError):
        values.put("large", "x" * 1000)
