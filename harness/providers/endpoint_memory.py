"""A cache of each endpoint's unsupported features, detected quirks and cache misses, which sessions can share."""

import hashlib
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from cachetools import TTLCache

from harness.model.content import JSON
from harness.model.errors import validate_seconds
from harness.providers.endpoint import Endpoint

MAX_ENTRIES = 10_000
MIN_CONSECUTIVE_MISSES = 3
SIGNIFICANCE_LEVEL = 1e-4
"""A mechanism is disabled only if its consecutive cache misses have a lower probability than this by chance."""


@dataclass
class _CacheMissStats:
    baseline_requests: int = 0
    baseline_misses: int = 0
    consecutive_misses: Counter[str] = field(default_factory=Counter)


class EndpointMemory:
    """A thread-safe cache of the features that each endpoint has rejected.

    Pass one instance to several sessions as `memory=`, so that only the first sends a request with an unsupported
    feature. Entries are keyed by a hash of the model, address and credentials; no credential is stored.
    """

    def __init__(self, *, seconds: float = 3600, clock: Callable[[], float] = time.monotonic) -> None:
        """Create an empty cache.

        Args:
            seconds: The TTL of an entry, measured from the rejection.
            clock: A function that returns monotonic time in seconds.

        Raises:
            ConfigError: `seconds` is not a valid duration.
        """
        ttl = validate_seconds(seconds, "seconds")
        self._rejections: TTLCache[tuple[bytes, str], str] = TTLCache(MAX_ENTRIES, ttl, clock)
        self._miss_stats: TTLCache[bytes, _CacheMissStats] = TTLCache(MAX_ENTRIES, ttl, clock)
        self._detected_quirks: TTLCache[bytes, JSON] = TTLCache(MAX_ENTRIES, ttl, clock)
        self._lock = threading.Lock()

    @staticmethod
    def compute_key(endpoint: Endpoint) -> bytes:
        """Return the cache key for `endpoint`: a hash of its provider, address, platform, model and credentials."""
        credentials = sorted({secret for secret in endpoint.transport.secrets() if secret})
        identity = (endpoint.provider, endpoint.address, endpoint.platform, endpoint.model, credentials)
        return hashlib.sha256(ascii(identity).encode()).digest()

    def get_unsupported_features(self, key: bytes) -> dict[str, str]:
        """Return the unsupported features of the endpoint with `key`, each mapped to the recorded reason."""
        with self._lock:
            features = [feature for endpoint_key, feature in self._rejections if endpoint_key == key]
            # An entry can expire between the two lookups.
            return {
                feature: reason for feature in features if (reason := self._rejections.get((key, feature))) is not None
            }

    def record_unsupported_feature(self, key: bytes, feature: str, reason: str) -> bool:
        """Record that the endpoint with `key` rejected `feature`, and return whether the entry is new."""
        with self._lock:
            is_new = (key, feature) not in self._rejections
            self._rejections[key, feature] = reason
            return is_new

    def get_detected_quirks(self, key: bytes) -> JSON | None:
        """Return the quirks that were detected on the endpoint with `key`, or None if it must be checked."""
        with self._lock:
            return self._detected_quirks.get(key)

    def record_detected_quirks(self, key: bytes, quirks: JSON) -> None:
        """Record the result of `Endpoint.detector` for the endpoint with `key`."""
        with self._lock:
            self._detected_quirks[key] = quirks

    def record_cache_result(
        self, key: bytes, mechanism: str | None, *, missed: bool, hits_are_guaranteed: bool
    ) -> bool:
        """Record the result of a request that was expected to read from the prompt cache.

        Args:
            key: The result of `compute_key`.
            mechanism: The mechanism that conveyed the request's tool change, or None if it had no change.
            missed: Whether the request missed the cache.
            hits_are_guaranteed: Whether the vendor guarantees cache hits within the TTL.

        Returns:
            True if the consecutive misses of `mechanism` are significant, given the endpoint's baseline miss rate.
        """
        with self._lock:
            stats = self._miss_stats.setdefault(key, _CacheMissStats())
            if mechanism is None:
                stats.baseline_requests += 1
                stats.baseline_misses += missed
                return False
            if not missed:
                stats.consecutive_misses[mechanism] = 0
                return False
            stats.consecutive_misses[mechanism] += 1
            miss_count = stats.consecutive_misses[mechanism]
            # The prior miss rate is 1% if hits are guaranteed, and 50% otherwise.
            prior_misses = 0.02 if hits_are_guaranteed else 1
            miss_rate = (stats.baseline_misses + prior_misses) / (stats.baseline_requests + 2)
            return miss_count >= MIN_CONSECUTIVE_MISSES and miss_rate**miss_count < SIGNIFICANCE_LEVEL
