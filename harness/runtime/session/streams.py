"""The iterators that `stream()` returns. Exiting a loop over one stops the run and frees the session."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from typing import Generic, Self, TypeVar

from harness.runtime.effects.drivers import aiter_events, iter_events
from harness.runtime.effects.effect_types import EffectGenerator

E = TypeVar("E")


class Stream(Generic[E]):
    """An iterator over a run's events. Exiting a `for` or `with` block over it has the effect of `close()`."""

    def __init__(self, generator: EffectGenerator[None]) -> None:
        self._events: Generator[E, None, None] = iter_events(generator)

    def __iter__(self) -> Iterator[E]:
        yield from self._events

    def __next__(self) -> E:
        return next(self._events)

    def close(self) -> None:
        """Stop the run, close its response, and free the session for another run."""
        self._events.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncStream(Generic[E]):
    """An async iterator over a run's events. Exiting an `async for` or `async with` block over it stops the run."""

    def __init__(self, generator: EffectGenerator[None]) -> None:
        self._generator = generator
        self._events: AsyncGenerator[E, None] = aiter_events(generator)

    def __aiter__(self) -> "_AsyncStreamIterator[E]":
        return _AsyncStreamIterator(self, self._stop_run)

    def __anext__(self) -> Awaitable[E]:
        return anext(self._events)

    async def aclose(self) -> None:
        """Stop the run, close its response, and free the session for another run."""
        await self._events.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def _stop_run(self) -> None:
        """Free the session synchronously. The event loop closes the response when it finalizes the old generator."""
        if not self._events.ag_running:  # type: ignore[attr-defined]
            self._generator.close()
            self._events = aiter_events(self._generator)

    __del__ = _stop_run


class _AsyncStreamIterator(Generic[E]):
    """The iterator of one `async for`. It is finalized at a `break`, whereas an async generator is closed later."""

    def __init__(self, stream: AsyncStream[E], on_finalize: Callable[[], None]) -> None:
        self._stream = stream
        self._on_finalize = on_finalize

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Awaitable[E]:
        return self._stream.__anext__()

    def __del__(self) -> None:
        self._on_finalize()
