"""JSON hashing, and a thread-safe LRU cache with a size limit."""

import hashlib
import threading
from collections.abc import Hashable
from operator import itemgetter
from typing import Generic, TypeVar

import msgspec
from cachetools import LRUCache

Value = TypeVar("Value")


def hash_json(value: object) -> str:
    """Return a 128-bit hex digest of the JSON data `value`. It does not depend on the order of object keys."""
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:32]


class SynchronizedLRUCache(Generic[Value]):
    """A `cachetools.LRUCache` behind a lock. It evicts entries when the sum of their sizes exceeds `max_size`."""

    def __init__(self, max_size: int) -> None:
        self._entries: LRUCache[Hashable, tuple[Value, int]] = LRUCache(max_size, getsizeof=itemgetter(1))
        self._lock = threading.RLock()  # The garbage collector can finalize a request while the lock is held.

    def get(self, key: Hashable) -> Value | None:
        """Return the value of `key`, or None if it is not cached."""
        with self._lock:
            try:
                return self._entries[key][0]
            except KeyError:
                return None

    def put(self, key: Hashable, value: Value, size: int = 1) -> None:
        """Cache `value` under `key`. If `size` exceeds `max_size`, only remove the previous value."""
        with self._lock:
            if size <= self._entries.maxsize:
                self._entries[key] = (value, size)
            else:
                self._entries.pop(key, None)
