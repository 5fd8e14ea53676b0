"""Decides when a server's tool list is fetched again: after a change notification, and by polling."""

import asyncio
import contextlib
import random
from collections.abc import Callable, Iterator

import anyio

POLL_SECONDS = 15.0  # Finds a server that died while idle, or that changed its tools without a notification.
MIN_RETRY_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 60.0
MIN_THROTTLE_SECONDS = 0.1
# A notification this soon after a refresh may have been caused by it, so the next refresh is delayed.
THROTTLE_WINDOW_SECONDS = 1.0


def add_jitter(seconds: float) -> float:
    """Return `seconds` increased by a random 0 to 25%."""
    return seconds * random.uniform(1, 1.25)


class RefreshSchedule:
    """One task alternates between `wait_until_due` and `track_refresh`. All methods run on its event loop."""

    def __init__(self) -> None:
        self._poll_seconds = POLL_SECONDS
        self._failure_count = 0
        self._throttle_seconds = 0.0
        self._stale = asyncio.Event()
        self._has_waiter = asyncio.Event()
        self._current_refresh: asyncio.Event | None = None
        self._next_refresh = asyncio.Event()

    def mark_stale(self) -> None:
        """Request a refresh, because the tool list may have changed."""
        self._stale.set()

    def record_success(self, ttl_seconds: float) -> None:
        """Reset the backoff, and poll next after `ttl_seconds` or `POLL_SECONDS`, whichever is longer."""
        self._failure_count = 0
        self._poll_seconds = max(POLL_SECONDS, ttl_seconds)

    def record_failure(self, retry_after_seconds: float) -> None:
        """Delay the next poll with exponential backoff, by at least `retry_after_seconds`."""
        backoff_seconds = 2 * self._poll_seconds if self._failure_count else MIN_RETRY_SECONDS
        self._failure_count += 1
        self._poll_seconds = max(retry_after_seconds, min(backoff_seconds, MAX_BACKOFF_SECONDS))

    async def wait_until_due(self, is_busy: Callable[[], bool]) -> None:
        """Wait for a notification or the next poll. A healthy server is not polled while `is_busy()`."""
        start_time = anyio.current_time()
        while not self._stale.is_set():
            with anyio.move_on_after(add_jitter(self._poll_seconds)):
                await self._stale.wait()
            if self._failure_count or not is_busy():
                break
        if not self._stale.is_set() or anyio.current_time() - start_time > THROTTLE_WINDOW_SECONDS:
            self._throttle_seconds = 0
            return
        with anyio.move_on_after(self._throttle_seconds):
            await self._has_waiter.wait()
        doubled_seconds = max(2 * self._throttle_seconds, MIN_THROTTLE_SECONDS)
        self._throttle_seconds = 0 if self._has_waiter.is_set() else min(doubled_seconds, POLL_SECONDS)

    @contextlib.contextmanager
    def track_refresh(self) -> Iterator[None]:
        """Mark the `with` block as a refresh, and wake the tasks that wait for it on exit."""
        self._stale.clear()
        self._has_waiter.clear()
        refresh = self._current_refresh = self._next_refresh
        self._next_refresh = asyncio.Event()
        try:
            yield
        finally:
            refresh.set()

    async def wait_until_fresh(self) -> None:
        """Wait for the refresh that covers every notification so far. That refresh is not throttled."""
        if self._stale.is_set():
            self._has_waiter.set()
            await self._next_refresh.wait()
        elif self._current_refresh:
            await self._current_refresh.wait()

    def release_waiters(self) -> None:
        """Wake the tasks that wait for the next refresh, as after a disconnect."""
        self._next_refresh.set()
        self._next_refresh = asyncio.Event()
