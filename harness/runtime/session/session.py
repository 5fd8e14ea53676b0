"""`Session` and `AsyncSession`, which run the same agent loop with a blocking driver and an asyncio driver."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Self, TypeVar, Unpack, overload

from harness.model.content import Prompt
from harness.model.errors import HarnessError, StateError
from harness.runtime.core.hook_dispatcher import SessionReference
from harness.runtime.core.persistence import JournalLocation
from harness.runtime.effects.drivers import arun_effects, run_effects
from harness.runtime.effects.threads import start_thread
from harness.runtime.loop.keep_alive import get_keep_alive_delay, send_keep_alive
from harness.runtime.loop.results import RunResult, StreamEvent
from harness.runtime.options import Messages, ResumeOptions, SessionOptions
from harness.runtime.registry.selection import Tools
from harness.runtime.session import shutdown
from harness.runtime.session.base_session import BaseSession, KeepAliveTimer
from harness.runtime.session.streams import AsyncStream, Stream
from harness.runtime.subagents.forwarding import find_event_handler
from harness.runtime.tool_calls.call_tracker import get_current_call

T = TypeVar("T")
S = TypeVar("S", bound=BaseSession)


class Session(BaseSession):
    """A conversation with a model, whose tools can change at any time. As a context manager, it closes on exit."""

    _is_async = False

    @overload
    def run(self, prompt: Prompt | None = None, *, message_id: str | None = None) -> RunResult[None]: ...
    @overload
    def run(self, prompt: Prompt | None = None, *, output: type[T], message_id: str | None = None) -> RunResult[T]: ...
    def run(
        self, prompt: Prompt | None = None, *, output: type[Any] | None = None, message_id: str | None = None
    ) -> RunResult[Any]:
        """Send `prompt`, and execute tool calls until the model answers.

        Args:
            prompt: A string, an `Image`, a `Document`, or a list of these. If None, a stopped run continues.
            output: A pydantic model, or another type with a JSON Schema, for structured output.
            message_id: The `id` for the `Message` of `prompt`, which the history must not have yet.

        Returns:
            The answer, or the calls that are pending approval, with the run's usage and cost.

        Raises:
            ProviderError: The request failed after its retries and fallbacks, or the model refused to answer.
            StepLimitError: The run reached `max_steps`, or every call in 10 consecutive replies was rejected.
            BudgetError: The budget is spent.
            OutputError: The answer still does not match `output` after two retries.
            JournalError: The journal could not be written.
            StateError: The session is closed or running, or `prompt` is None and there is no stopped run.
        """
        on_event = find_event_handler(self._event_log)
        result: RunResult[Any] = run_effects(
            self._build_run(prompt, output, message_id, stream=bool(on_event)), on_event
        )
        return result

    def stream(
        self, prompt: Prompt | None = None, *, output: type[Any] | None = None, message_id: str | None = None
    ) -> Stream[StreamEvent]:
        """Start a run whose events are streamed. The run advances as the stream is iterated.

        Args:
            prompt: As for `run`.
            output: As for `run`.
            message_id: As for `run`.

        Returns:
            An iterator of `StreamEvent`s, of which the last is the `RunResult`. It raises the same errors as `run`.
        """
        return Stream(self._build_run(prompt, output, message_id, stream=True))

    def connect(self) -> None:
        """Create the vendor's client now, instead of in the first run. This sends no request to the model.

        Raises:
            AuthenticationError: The API key is missing.
        """
        self._components.connection.endpoint.transport.connect(asynchronous=False)

    def compact(self, instructions: str | None = None, *, keep: int = 0) -> None:
        """Replace the history in the prompt with a summary that the model writes.

        Args:
            instructions: Additional instructions for the summary.
            keep: The number of final steps to keep verbatim.

        Raises:
            StateError: The session is closed or running, or a call is pending approval.
            ProviderError: The request failed or returned no complete summary. The history is unchanged.
        """
        run_effects(self._build_compaction(instructions, keep))

    def keep_warm(self) -> float | None:
        """Send a keep-alive request, which refreshes the TTL of the prompt cache, if one is due.

        Returns:
            The seconds until the next one is due, or None if another would not be cost-effective.

        Raises:
            StateError: The session is closed.
            BudgetError: The budget is spent.
        """
        run_effects(send_keep_alive(self._components.connection, self._components.registry))
        self._schedule_keep_alive()
        return get_keep_alive_delay(self._components.connection)

    def close(self) -> None:
        """Wait for running calls, then release the journal, the MCP servers and the clients that the session created.

        No request or call starts afterwards, in this session or its sub-agents. Closing is idempotent.

        Raises:
            JournalError: The last events could not be saved.
        """
        self._cancel_keep_alive()
        try:
            shutdown.close_session(self._components)
        finally:
            for transport in self._components.connection.pop_unused_transports():
                transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @staticmethod
    def _start_keep_alive_timer(seconds: float, get_session: SessionReference) -> KeepAliveTimer:
        def refresh_cache() -> None:
            with contextlib.suppress(HarnessError):
                if session := get_session():
                    session.keep_warm()

        timer = threading.Timer(seconds, refresh_cache)
        timer.daemon = True
        timer.start()
        return timer


class AsyncSession(BaseSession):
    """`Session` for asyncio. Blocking tools and journal writes run in worker threads."""

    _is_async = True

    @classmethod
    async def acreate(
        cls,
        model: str,
        *,
        tools: Tools = (),
        offered: Tools | None = None,
        messages: Messages = (),
        journal: JournalLocation | None = None,
        **options: Unpack[SessionOptions],
    ) -> Self:
        """Create a session in a worker thread, so that creating its journal does not block the event loop.

        Args:
            model: As for `Session`.
            tools: As for `Session`.
            offered: As for `Session`.
            messages: As for `Session`.
            journal: As for `Session`.
            **options: As for `Session`.

        Returns:
            The new session. Errors are those of the constructor.
        """
        create = partial(cls, model, tools=tools, offered=offered, messages=messages, journal=journal, **options)
        return await cls._create_in_thread(create)

    @classmethod
    async def aresume(
        cls, journal: JournalLocation, *, tools: Tools = (), model: str | None = None, **options: Unpack[ResumeOptions]
    ) -> Self:
        """Call `resume` in a worker thread, so that reading the journal does not block the event loop.

        Args:
            journal: As for `resume`.
            tools: As for `resume`.
            model: As for `resume`.
            **options: As for `resume`.

        Returns:
            The resumed session. Errors are those of `resume`.
        """
        return await cls._create_in_thread(partial(cls.resume, journal, tools=tools, model=model, **options))

    @classmethod
    async def _create_in_thread(cls, create: Callable[[], Self]) -> Self:
        """Call `create` in a thread. If the caller is cancelled, release the session's resources once it exists."""
        loop = asyncio.get_running_loop()

        def release_session(future: asyncio.Future[Self]) -> None:
            if not future.cancelled() and future.exception() is None:
                loop.run_in_executor(None, cls._release_resources, future.result())

        creation = asyncio.ensure_future(asyncio.to_thread(create))
        try:
            return await asyncio.shield(creation)
        except asyncio.CancelledError:
            creation.add_done_callback(release_session)
            raise

    def _release_resources(self) -> None:
        self._components.release_resources()

    @overload
    async def run(self, prompt: Prompt | None = None, *, message_id: str | None = None) -> RunResult[None]: ...
    @overload
    async def run(
        self, prompt: Prompt | None = None, *, output: type[T], message_id: str | None = None
    ) -> RunResult[T]: ...
    async def run(
        self, prompt: Prompt | None = None, *, output: type[Any] | None = None, message_id: str | None = None
    ) -> RunResult[Any]:
        """Send `prompt`, and execute tool calls until the model answers.

        If the task is cancelled, the calls that have started continue, and their results are stored.

        Args:
            prompt: A string, an `Image`, a `Document`, or a list of these. If None, a stopped run continues.
            output: A pydantic model, or another type with a JSON Schema, for structured output.
            message_id: The `id` for the `Message` of `prompt`, which the history must not have yet.

        Returns:
            The answer, or the calls that are pending approval, with the run's usage and cost.

        Raises:
            HarnessError: The same subclasses as for `Session.run`.
        """
        on_event = find_event_handler(self._event_log)
        result: RunResult[Any] = await arun_effects(
            self._build_run(prompt, output, message_id, stream=bool(on_event)), on_event
        )
        return result

    def stream(
        self, prompt: Prompt | None = None, *, output: type[Any] | None = None, message_id: str | None = None
    ) -> AsyncStream[StreamEvent]:
        """Start a run whose events are streamed. The run advances as the stream is iterated.

        Args:
            prompt: As for `run`.
            output: As for `run`.
            message_id: As for `run`.

        Returns:
            An async iterator of `StreamEvent`s, of which the last is the `RunResult`. It raises the errors of `run`.
        """
        return AsyncStream(self._build_run(prompt, output, message_id, stream=True))

    async def compact(self, instructions: str | None = None, *, keep: int = 0) -> None:
        """Replace the history in the prompt with a summary that the model writes.

        Args:
            instructions: Additional instructions for the summary.
            keep: The number of final steps to keep verbatim.

        Raises:
            StateError: The session is closed or running, or a call is pending approval.
            ProviderError: The request failed or returned no complete summary. The history is unchanged.
        """
        await arun_effects(self._build_compaction(instructions, keep))

    async def keep_warm(self) -> float | None:
        """Send a keep-alive request, which refreshes the TTL of the prompt cache, if one is due.

        Returns:
            The seconds until the next one is due, or None if another would not be cost-effective.

        Raises:
            StateError: The session is closed.
            BudgetError: The budget is spent.
        """
        await arun_effects(send_keep_alive(self._components.connection, self._components.registry))
        self._schedule_keep_alive()
        return get_keep_alive_delay(self._components.connection)

    async def close(self) -> None:
        """Wait for running calls, then release the journal, the MCP servers and the clients that the session created.

        No request or call starts afterwards, in this session or its sub-agents. Closing is idempotent, and the journal
        and servers are released even if the task is cancelled.

        Raises:
            JournalError: The last events could not be saved.
        """
        components = self._components
        self._cancel_keep_alive()
        try:
            if shutdown.can_close_block(components):
                await asyncio.shield(asyncio.wrap_future(start_thread(partial(shutdown.close_session, components))))
            else:
                shutdown.close_session(components)
        finally:
            for transport in components.connection.pop_unused_transports():
                await transport.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    @staticmethod
    def _start_keep_alive_timer(seconds: float, get_session: SessionReference) -> KeepAliveTimer:
        return _AsyncKeepAliveTimer(seconds, get_session)


class _AsyncKeepAliveTimer:
    """Calls `keep_warm` on the event loop after a delay."""

    def __init__(self, seconds: float, get_session: SessionReference) -> None:
        self._get_session = get_session
        self._timer_handle = asyncio.get_running_loop().call_later(seconds, self._start_task)

    def _start_task(self) -> None:
        self._task = asyncio.create_task(self._refresh_cache())  # The event loop references a task only weakly.

    async def _refresh_cache(self) -> None:
        with contextlib.suppress(HarnessError):
            if session := self._get_session():
                await session.keep_warm()

    def cancel(self) -> None:
        """Cancel the keep-alive, unless it has already been sent."""
        self._timer_handle.cancel()


@overload
def current_session() -> Session | AsyncSession: ...
@overload
def current_session(kind: type[S]) -> S: ...
def current_session(kind: type[BaseSession] = BaseSession) -> BaseSession:
    """Return the session that is running the current tool. In a sub-agent's tool, that is the sub-agent.

    Args:
        kind: `Session` or `AsyncSession`, to check the session's class and narrow the return type.

    Returns:
        The session.

    Raises:
        StateError: The caller is not inside a tool, or the session is not an instance of `kind`.
    """
    session = get_current_call().session
    if not isinstance(session, kind):
        raise StateError(f"This tool is run by a {type(session).__name__}, not by a {kind.__name__}.")
    return session
