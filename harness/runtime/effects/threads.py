"""Bridges between blocking and async code. All threads are daemons, so a hung tool cannot block process exit."""

import asyncio
import contextvars
import functools
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal

T = TypeVar("T")
_is_inside_portal = contextvars.ContextVar("harness_inside_the_portal", default=False)
_portal_start_lock = threading.Lock()


def start_thread(function: Callable[[], T]) -> Future[T]:
    """Call `function` in a new daemon thread with a copy of the caller's context variables, and return its future."""
    future, context = Future[T](), contextvars.copy_context()

    def run_function() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(context.run(function))
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=run_function, name="harness-worker", daemon=True).start()
    return future


def await_blocking(awaitable: Awaitable[T], timeout: float | None = None) -> T:
    """Block until `awaitable` completes, for at most `timeout` seconds, and return its result.

    One background event loop serves the whole process, because async clients bind to the first loop that uses them.
    """

    async def await_result() -> T:
        _is_inside_portal.set(True)
        try:
            async with asyncio.timeout(timeout):
                return await awaitable
        except (SystemExit, KeyboardInterrupt) as error:
            raise _WrappedExit(error) from None

    try:
        if _is_inside_portal.get():  # The caller is an async tool, which may be blocking the shared event loop.
            return start_thread(lambda: asyncio.run(await_result())).result()
        with _portal_start_lock:
            portal = _get_shared_portal(os.getpid())
        future = portal.start_task_soon(await_result)
        try:
            return future.result()
        finally:
            future.cancel()
    except _WrappedExit as wrapper:
        raise wrapper.error from None


class _WrappedExit(Exception):
    """Wraps `SystemExit` or `KeyboardInterrupt`, which would stop the shared loop and every session's calls on it."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


@functools.cache
def _get_shared_portal(pid: int) -> "BlockingPortal":
    """Return the portal of process `pid`. A forked process needs its own, since it inherits no threads.

    The portal is never closed. `start_blocking_portal` would close it at interpreter shutdown and print a traceback.
    """
    portal, _ = start_portal("harness-portal")
    return portal


def start_portal(name: str) -> tuple["BlockingPortal", threading.Thread]:
    """Start an event loop in a daemon thread called `name`. The loop runs until the returned portal is stopped."""
    import anyio
    from anyio.from_thread import BlockingPortal

    portal_future = Future[BlockingPortal]()

    async def serve_portal() -> None:
        async with BlockingPortal() as portal:
            portal_future.set_result(portal)
            await portal.sleep_until_stopped()

    thread = threading.Thread(target=anyio.run, args=[serve_portal], name=name, daemon=True)
    thread.start()
    return portal_future.result(), thread
