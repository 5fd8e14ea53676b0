"""A key-value cache in a store's database, with a TTL and a size limit."""

import json
import time
from collections.abc import Iterable

from harness.model.errors import LimitError
from harness.stores.database import Database, validate_name

ROW_OVERHEAD_BYTES = 100
"""The approximate size of a row, excluding its key and value."""
EVICTION_INTERVAL_SECONDS = 600

_GET = """
SELECT key, value FROM harness_values
WHERE space = :space AND key IN (SELECT value FROM {each}) AND expires > {now}
"""
_PUT = """
INSERT INTO harness_values VALUES (:space, :key, {now} + :seconds, :size, :value)
ON CONFLICT (space, key) DO UPDATE SET expires = excluded.expires, size = excluded.size, value = excluded.value
"""
_EVICT = """
DELETE FROM harness_values WHERE space = :space AND (expires <= {now} OR key IN (
    SELECT key FROM (
        SELECT key, sum(size) OVER (ORDER BY expires DESC, key) AS total FROM harness_values WHERE space = :space
    ) AS newest_first WHERE total > :max_bytes
))
"""


class StoreCache:
    """One cache namespace. Between two eviction passes, each process can exceed `max_bytes` by a tenth."""

    def __init__(self, database: Database, namespace: str, ttl_seconds: float, max_bytes: int) -> None:
        self._database, self._namespace = database, namespace
        self._ttl_seconds, self._max_bytes = ttl_seconds, max_bytes
        self._bytes_since_eviction = 0
        self._next_eviction_time = 0.0

    def get(self, keys: Iterable[str]) -> dict[str, str]:
        """Look up several keys in one query.

        Args:
            keys: The keys, each of 1 to 255 printable characters.

        Returns:
            The values by key. Missing and expired keys are omitted.

        Raises:
            ConfigError: A key is invalid.
            JournalError: The database failed.
        """
        keys_json = json.dumps([validate_name(key, "A cache key") for key in keys])
        rows = self._database.execute_statement(_GET, space=self._namespace, list=keys_json).rows
        return {key: value.decode(errors="surrogatepass") for key, value in rows}

    def put(self, key: str, value: str) -> None:
        """Store a value, and restart its TTL.

        Args:
            key: The key, of 1 to 255 printable characters.
            value: The string to store.

        Raises:
            ConfigError: `key` is invalid.
            LimitError: The entry exceeds a tenth of `max_bytes`.
            JournalError: The database failed.
        """
        data = value.encode(errors="surrogatepass")
        size = len(validate_name(key, "A cache key")) + len(data) + ROW_OVERHEAD_BYTES
        max_value_bytes = self._max_bytes // 10
        if size > max_value_bytes:
            raise LimitError(
                f"The cache entry has {size:,} bytes, but the limit is {max_value_bytes:,}, a tenth of max_bytes."
            )
        self._database.execute_statement(
            _PUT, space=self._namespace, key=key, seconds=self._ttl_seconds, size=size, value=data
        )

        self._bytes_since_eviction += size
        if self._bytes_since_eviction > max_value_bytes or time.monotonic() > self._next_eviction_time:
            self._bytes_since_eviction, self._next_eviction_time = 0, time.monotonic() + EVICTION_INTERVAL_SECONDS
            self._database.execute_statement(_EVICT, space=self._namespace, max_bytes=self._max_bytes)
