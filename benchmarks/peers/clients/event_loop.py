"""The worker's one event loop, to which its async clients are bound."""

import asyncio
from collections.abc import AsyncIterable

run_coroutine = asyncio.new_event_loop().run_until_complete


async def consume_events(events: AsyncIterable) -> object:
    """Iterate over all `events`, and return the last."""
    last_event = None
    async for event in events:
        last_event = event
    return last_event


def make_async(function):
    async def call_function(**arguments):
        return function(**arguments)

    return call_function
