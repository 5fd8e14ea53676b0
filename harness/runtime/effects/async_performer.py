"""Performs effects on an asyncio event loop."""

import asyncio
import contextlib
import inspect
from collections.abc import AsyncGenerator, Callable, Sequence
from functools import partial
from typing import Any

from harness.runtime.effects.cancellation import CancellationToken, RunCancelled
from harness.runtime.effects.effect_types import (
    CANCEL_GRACE_SECONDS,
    AccessJournal,
    Disconnect,
    Effect,
    EventChannel,
    Invoke,
    InvokeTimeoutError,
    Send,
    Sleep,
    WatchCancellation,
)
from harness.runtime.effects.threads import start_thread


class AsyncPerformer:
    """Performs the effects of one generator.

    As a context manager, it makes the block raise `RunCancelled` once the run is cancelled. The block must not yield a
    stream event, since the cancellation could then reach the consumer's own code.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._cancellation = CancellationToken()
        self._waiting_task: asyncio.Task[Any] | None = None
        self._earlier_cancel_count: int | None = None
        """The task's `cancelling()` before this object cancelled it, or None if it has not done so."""

    def __enter__(self) -> None:
        self._cancellation.raise_if_cancelled()
        self._waiting_task = asyncio.current_task(self._loop)

    def __exit__(self, error_class: type[BaseException] | None, *details: object) -> None:
        task, earlier_count = self._waiting_task, self._earlier_cancel_count
        self._waiting_task = self._earlier_cancel_count = None
        # If the application has also cancelled the task, its `CancelledError` must propagate.
        if task and earlier_count is not None and task.uncancel() <= earlier_count:
            raise RunCancelled

    async def perform_effect(self, effect: Effect) -> Any:
        """Perform an effect that has no stream events, and return its result."""
        match effect:
            case Send():
                with self:
                    return await effect.transport.asend(effect.body)
            case Invoke():
                with self:
                    return await _invoke_with_timeout(effect)
            case AccessJournal():
                await asyncio.to_thread(effect.access_journal)
            case Sleep():
                with self:
                    await asyncio.sleep(effect.seconds)
            case Disconnect():
                await effect.transport.aclose()
            case WatchCancellation():
                self._cancellation = effect.cancellation
                effect.cancellation.callbacks.add(partial(self._call_on_loop, self._interrupt_task))
        return None

    async def join_tasks(
        self, tasks: Sequence[asyncio.Task[BaseException | None]], events: EventChannel | None
    ) -> AsyncGenerator[Any, None]:
        """Yield `events` until all `tasks` are done, and then raise the first exception that one returned."""
        wakeup = asyncio.Event()
        for task in tasks:
            task.add_done_callback(lambda _: wakeup.set())
        events = events or EventChannel()
        events.notify_reader = partial(self._call_on_loop, wakeup.set)
        try:
            while not all(task.done() for task in tasks):
                with self:
                    await wakeup.wait()
                wakeup.clear()
                for event in events.pop_events():
                    yield event
        except RunCancelled:
            await asyncio.wait(tasks, timeout=CANCEL_GRACE_SECONDS)
        for event in events.pop_events():
            yield event
        if not all(task.done() for task in tasks):
            raise RunCancelled
        for task in tasks:
            if error := task.result():
                raise error

    def _call_on_loop(self, function: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):  # The event loop is closed.
            self._loop.call_soon_threadsafe(function)

    def _interrupt_task(self) -> None:
        if self._waiting_task and self._earlier_cancel_count is None:
            self._earlier_cancel_count = self._waiting_task.cancelling()
            self._waiting_task.cancel()


async def _invoke_with_timeout(effect: Invoke) -> Any:
    if effect.timeout is None:
        return await _call_and_await(effect)
    deadline = asyncio.timeout(effect.timeout)
    try:
        async with deadline:
            return await _call_and_await(effect)
    except TimeoutError:
        if deadline.expired():
            raise InvokeTimeoutError from None
        raise


async def _call_and_await(effect: Invoke) -> Any:
    if effect.is_blocking:
        result = await asyncio.wrap_future(start_thread(effect.call_function))
    else:
        result = effect.call_function()
    return effect.convert_result(await result) if inspect.isawaitable(result) else result
