"""The cancellation token of a run."""

from collections.abc import Callable


class RunCancelled(BaseException):
    """Unwinds a cancelled run. It is not an `Exception`, so that no handler mistakes it for a failure."""


class CancellationToken:
    """A flag that any thread can set. It takes no lock, so a signal handler can set it too.

    Attributes:
        is_cancelled: Whether `cancel` has been called.
        callbacks: The functions that `cancel` calls. Add a function before checking `is_cancelled`, to miss no call.
    """

    def __init__(self) -> None:
        self.is_cancelled = False
        self.callbacks: set[Callable[[], object]] = set()

    def cancel(self) -> None:
        """Set the flag, and wake the driver that waits for the run's current effect."""
        self.is_cancelled = True
        for callback in self.callbacks.copy():
            callback()

    def raise_if_cancelled(self) -> None:
        """Raise `RunCancelled` if the flag is set."""
        if self.is_cancelled:
            raise RunCancelled
