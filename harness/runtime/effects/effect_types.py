"""Effects: the I/O that the agent loop requests, described as data.

The loop is one generator for both blocking and asyncio code. It yields an effect, and receives the effect's result
through `send()` or its exception through `throw()`. Any other value that it yields is a stream event.
`drivers.py` performs the effects.
"""

import inspect
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from harness.model.content import JSON
from harness.providers.transport import Transport
from harness.runtime.effects.cancellation import CancellationToken

T = TypeVar("T")
EffectGenerator = Generator[Any, Any, T]
"""A generator that yields effects and stream events, and returns a `T`."""
CANCEL_GRACE_SECONDS = 0.5
"""The time that a cancelled `Gather` waits, for sub-agents to stop and for a tool that cancelled it to return."""


class Effect:
    """Base class of all effects."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class WatchCancellation(Effect):
    """From now on, interrupt requests and waits with `RunCancelled` once `cancellation` is set."""

    cancellation: CancellationToken


@dataclass(frozen=True, slots=True)
class AccessJournal(Effect):
    """Call `access_journal`, which blocks while it writes or reads the journal. It is never interrupted."""

    access_journal: Callable[[], None]


@dataclass(frozen=True, slots=True)
class Send(Effect):
    """Send `body` over `transport`. The result is the response JSON."""

    transport: Transport
    body: JSON


@dataclass(frozen=True, slots=True)
class SendStreaming(Effect):
    """Send `body` and pass each response chunk to `on_chunk`. It returns the stream events of the chunk."""

    transport: Transport
    body: JSON
    on_chunk: Callable[[JSON], Sequence[object]]


@dataclass(frozen=True, slots=True)
class Disconnect(Effect):
    """Close `transport`."""

    transport: Transport


@dataclass(frozen=True, slots=True)
class Sleep(Effect):
    """Wait for `seconds`."""

    seconds: float


def return_unchanged(value: object) -> object:
    """Return `value`."""
    return value


@dataclass(frozen=True, slots=True)
class Invoke(Effect):
    """Call application code, and await its return value if that is awaitable.

    Attributes:
        function: The code to call.
        is_blocking: Whether an asyncio driver must call `function` in a worker thread.
        timeout: The seconds after which the driver raises `InvokeTimeoutError`.
        convert_result: Maps the return value of `function` to the result of the effect.
        is_interruptible: Whether a blocking driver calls `function` in a worker thread, to allow cancellation.
    """

    function: Callable[[], Any]
    is_blocking: bool = True
    timeout: float | None = None
    convert_result: Callable[[Any], Any] = return_unchanged
    is_interruptible: bool = False

    def call_function(self) -> Any:
        """Return the converted result of `function`, or the awaitable that it returned."""
        try:
            result = self.function()
            return result if inspect.isawaitable(result) else self.convert_result(result)
        except StopIteration as error:  # StopIteration cannot propagate through a generator or a future.
            raise RuntimeError("The function raised StopIteration.") from error


class EventChannel:
    """Passes stream events from other threads or tasks to the driver that waits for them."""

    def __init__(self) -> None:
        self.notify_reader: Callable[[], None] = lambda: None
        self._events = deque[object]()

    def put_event(self, event: object) -> None:
        """Queue `event`, and wake the driver."""
        self._events.append(event)
        self.notify_reader()

    def pop_events(self) -> Iterator[object]:
        """Remove and yield the queued events."""
        while self._events:
            yield self._events.popleft()


@dataclass(frozen=True, slots=True)
class Gather(Effect):
    """Run `generators` concurrently to completion, then raise the first exception, if any.

    The generators continue if the wait for them is cancelled or interrupted. The driver yields `events` meanwhile.
    """

    generators: Sequence[EffectGenerator[None]]
    events: EventChannel | None = None


class InvokeTimeoutError(Exception):
    """An `Invoke` exceeded its timeout. This is distinct from `TimeoutError`, which application code may raise."""
