"""Runs effect generators, with the blocking or the asyncio performer."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable, Generator
from functools import partial
from typing import Any, TypeVar

from harness.runtime.effects.async_performer import AsyncPerformer
from harness.runtime.effects.blocking_performer import BlockingPerformer
from harness.runtime.effects.effect_types import Effect, EffectGenerator, Gather, SendStreaming
from harness.runtime.effects.threads import start_thread

T = TypeVar("T")
EventHandler = Callable[[Any], None]
_background_tasks: set[asyncio.Task[Any]] = set()
"""Strong references to running tasks, which an event loop references only weakly."""


def _advance_generator(generator: EffectGenerator[None], result: object, error: BaseException | None) -> Any:
    """Resume `generator` with `result` or `error`. Return its next effect or event, or None if it is exhausted."""
    try:
        return generator.throw(error) if error else generator.send(result)
    except StopIteration:
        return None


# Blocking driver


def iter_events(generator: EffectGenerator[None]) -> Generator[Any, None, None]:
    """Perform the effects of `generator` and yield its stream events. Closing this iterator closes `generator`."""
    result, error = None, None
    with contextlib.closing(generator), contextlib.closing(BlockingPerformer()) as performer:
        while (item := _advance_generator(generator, result, error)) is not None:
            result, error = None, None
            try:
                if not isinstance(item, Effect):
                    yield item
                elif isinstance(item, SendStreaming):
                    yield from performer.stream_response(item)
                elif isinstance(item, Gather):
                    workers = [start_thread(partial(run_effects, generator)) for generator in item.generators]
                    yield from performer.join_workers(workers, item.events)
                else:
                    result = performer.perform_effect(item)
            except GeneratorExit:
                raise
            except BaseException as raised:
                error = raised


def run_effects(generator: EffectGenerator[None], on_event: EventHandler | None = None) -> Any:
    """Run `generator` to completion, pass each stream event to `on_event`, and return the last one or None."""
    last_event = None
    for last_event in iter_events(generator):
        if on_event:
            on_event(last_event)
    return last_event


def run_to_result(generator: EffectGenerator[T]) -> T:
    """Run `generator` with the blocking driver, and return its return value."""

    def yield_result() -> EffectGenerator[None]:
        yield ((yield from generator),)  # A tuple, since the driver treats a yielded None as the end of the generator.

    result: T = run_effects(yield_result())[0]
    return result


# Asyncio driver


async def aiter_events(generator: EffectGenerator[None]) -> AsyncGenerator[Any, None]:
    """Perform the effects of `generator` on the running event loop, and yield its stream events."""
    result, error, performer = None, None, AsyncPerformer()
    with contextlib.closing(generator):
        while (item := _advance_generator(generator, result, error)) is not None:
            result, error = None, None
            try:
                if not isinstance(item, Effect):
                    yield item
                elif isinstance(item, SendStreaming):
                    async with contextlib.aclosing(item.transport.astream(item.body)) as chunks:
                        while True:
                            with performer:
                                chunk = await anext(chunks, None)
                            if chunk is None:
                                break
                            for event in item.on_chunk(chunk):
                                yield event
                elif isinstance(item, Gather):
                    tasks = [_start_task(generator) for generator in item.generators]
                    async with contextlib.aclosing(performer.join_tasks(tasks, item.events)) as events:
                        async for event in events:
                            yield event
                else:
                    result = await performer.perform_effect(item)
            except GeneratorExit:
                raise
            except BaseException as raised:
                error = raised


async def arun_effects(generator: EffectGenerator[None], on_event: EventHandler | None = None) -> Any:
    """The asyncio variant of `run_effects`."""
    last_event = None
    async for last_event in aiter_events(generator):
        if on_event:
            on_event(last_event)
    return last_event


def _start_task(generator: EffectGenerator[None]) -> asyncio.Task[BaseException | None]:
    task = asyncio.create_task(_run_and_capture_error(generator))
    _background_tasks.add(task)
    task.add_done_callback(_background_tasks.discard)
    return task


async def _run_and_capture_error(generator: EffectGenerator[None]) -> BaseException | None:
    """Return the exception of `generator`, as `SystemExit` or `KeyboardInterrupt` in a task stops the event loop."""
    try:
        await arun_effects(generator)
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        return error
    return None
