"""Computes the delay before the retry of a failed model request."""

import random
from dataclasses import dataclass

from harness.model.errors import AuthenticationError, ProviderError, ReplyError

MAX_BACKOFF_EXPONENT = 32


@dataclass(frozen=True)
class BackoffPolicy:
    """The parameters of exponential backoff.

    Attributes:
        initial_seconds: The delay before the first retry. It doubles with each further retry.
        max_seconds: The upper limit of a computed delay.
        max_retry_after_seconds: The longest `retry_after` to wait for. An error with a longer one is not retried.
        allows_immediate_retry: Whether the delay can be 0. If so, a `retry_after` of 0 is honored, and the delay
            after a `ReplyError` starts at 0 and grows linearly.
    """

    initial_seconds: float = 0.5
    max_seconds: float = 8
    max_retry_after_seconds: float = 60
    allows_immediate_retry: bool = True


DEFAULT_BACKOFF = BackoffPolicy()


def compute_retry_delay(
    error: ProviderError, retry_count: int, policy: BackoffPolicy = DEFAULT_BACKOFF
) -> float | None:
    """Return the seconds to wait after `error`, given `retry_count` earlier retries, or None for no retry."""
    if not error.retryable or (isinstance(error, AuthenticationError) and retry_count):  # One token refresh suffices.
        return None
    if policy.allows_immediate_retry and isinstance(error, ReplyError):
        return min(policy.initial_seconds * retry_count / 2, policy.max_seconds)
    if error.retry_after is not None and (error.retry_after or policy.allows_immediate_retry):
        return error.retry_after if error.retry_after <= policy.max_retry_after_seconds else None
    backoff = min(policy.initial_seconds * 2.0 ** min(retry_count, MAX_BACKOFF_EXPONENT), policy.max_seconds)
    return backoff * random.uniform(0.75, 1)  # Jitter spreads out the retries of sessions that failed together.
