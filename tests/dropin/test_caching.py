"""Size accounting and eviction in the drop-in's LRU cache."""

from harness.dropin.caching import SynchronizedLRUCache


def test_the_least_recently_used_entry_is_evicted_by_size():
    cache = SynchronizedLRUCache(10)
    cache.put("first", 1, size=4)
    cache.put("second", 2, size=4)
    cache.get("first")
    cache.put("third", 3, size=4)
    assert cache.get("second") is None
    assert cache.get("first") == 1
    assert cache.get("third") == 3


def test_an_oversized_value_removes_only_its_own_key():
    cache = SynchronizedLRUCache(10)
    cache.put("replaced", 1)
    cache.put("other", 2)
    cache.put("replaced", 3, size=11)
    assert cache.get("replaced") is None
    assert cache.get("other") == 2
