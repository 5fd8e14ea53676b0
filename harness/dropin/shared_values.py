"""Limits the time that a request waits for the drop-in's store."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, TypeVar

from harness.model.errors import HarnessError, LimitError

if TYPE_CHECKING:
    from harness.stores.cache import StoreCache

log = logging.getLogger("harness")
Result = TypeVar("Result")

TIMEOUT_SECONDS = 2
COOLDOWN_SECONDS = 30


class SharedValues:
    """A `StoreCache` behind a timeout and a circuit breaker. A failure disables it for COOLDOWN_SECONDS."""

    def __init__(self, values: "StoreCache") -> None:
        self._values = values
        self._retry_time = 0.0

    def get_values(self, keys: list[str]) -> dict[str, str]:
        """Return the stored values of `keys`, or an empty dict if the store is unavailable."""
        return self._run_operation(lambda: self._values.get(keys)) or {}

    def put_value(self, key: str, text: str) -> bool:
        """Store `text` under `key`. Return False if the store is unavailable, so that a retry may succeed."""

        def write_value() -> bool:
            try:
                self._values.put(key, text)
            except LimitError as error:
                log.warning("The drop-in cannot write a record to its store: %s", error)
            return True

        return bool(self._run_operation(write_value))

    def _run_operation(self, operation: Callable[[], Result]) -> Result | None:
        if time.monotonic() < self._retry_time:
            return None
        future: Future[Result] = Future()

        def resolve_future() -> None:
            try:
                future.set_result(operation())
            except Exception as error:
                future.set_exception(error)

        # An executor's threads are joined at exit, which an unresponsive store would block.
        thread = threading.Thread(target=resolve_future, name="harness-dropin-store", daemon=True)
        thread.start()
        thread.join(TIMEOUT_SECONDS)
        try:
            if future.done():
                return future.result()
            cause = f"no response within {TIMEOUT_SECONDS} s"
        except HarnessError as error:
            cause = str(error)
        self._retry_time = time.monotonic() + COOLDOWN_SECONDS
        log.warning("The drop-in's store failed, so it uses local state for %d s: %s", COOLDOWN_SECONDS, cause)
        return None
