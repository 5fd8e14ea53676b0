"""Runs a session for a request, and formats the protocol's events as server-sent events."""

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, Callable, Iterable

import anyio

from harness.model.content import JSON
from harness.model.errors import EndRun, HarnessError
from harness.model.messages import Message
from harness.runtime.session.session import AsyncSession
from harness.ui.request import RunRequest, apply_request
from harness.ui.writer import RunWriter

KEEP_ALIVE_SECONDS = 15
logger = logging.getLogger("harness")
_encode_json = json.JSONEncoder(separators=(",", ":")).encode


def stream_request(writer: RunWriter, request: RunRequest, trailer: str = "") -> AsyncGenerator[str, None]:
    """Apply `request` now. Return the run's server-sent events, followed by `trailer`."""
    session = writer.session
    if not isinstance(session, AsyncSession):  # A `ConfigError` would be returned to the browser as its own error.
        raise TypeError(f"session must be an AsyncSession, not {type(session).__name__}.")
    try:
        prompt = apply_request(session, request)
        should_run = prompt is not None or _has_stopped_run(session)
    except EndRun:  # A hook raised it for a result from the browser.
        prompt, should_run = None, False
    first_chunk = _format_events(writer.write_start(prompt))
    if should_run:
        return _stream_run(writer, prompt, first_chunk, trailer)
    return _yield_chunk(first_chunk + _format_events(writer.write_end(None)) + trailer)


def _has_stopped_run(session: AsyncSession) -> bool:
    messages = session.messages
    return bool(messages) and (messages[-1].role != "assistant" or bool(messages[-1].calls))


async def _yield_chunk(chunk: str) -> AsyncGenerator[str, None]:
    yield chunk


def _format_events(events: Iterable[JSON]) -> str:
    return "".join([f"data: {_encode_json(event)}\n\n" for event in events])


async def _stream_run(
    writer: RunWriter, prompt: Message | None, first_chunk: str, trailer: str
) -> AsyncGenerator[str, None]:
    """Run the session in its own task, so that a disconnect can `cancel()` it, which keeps the text on screen.

    The events that arrive while the consumer is busy are joined into one chunk.
    """
    buffer, has_changed = [first_chunk], asyncio.Event()

    def send_text(text: str) -> None:
        if text:
            buffer.append(text)
            has_changed.set()

    run = asyncio.create_task(_run_session(writer, prompt, send_text))
    keep_alive = asyncio.create_task(_send_keep_alives(send_text))
    run.add_done_callback(lambda _: keep_alive.cancel())
    run.add_done_callback(lambda _: has_changed.set())
    try:
        while not run.done():
            if buffer:
                chunk = "".join(buffer)
                buffer.clear()
                yield chunk
            else:
                has_changed.clear()
                await has_changed.wait()
    finally:
        with anyio.CancelScope(shield=True):
            await asyncio.sleep(0)  # `cancel()` has no effect until the task has started the run.
            if not run.done():
                writer.session.cancel()
                await asyncio.shield(run)
    run.result()
    if chunk := "".join(buffer) + trailer:
        yield chunk


async def _send_keep_alives(send_text: Callable[[str], None]) -> None:
    """Send comments, since a proxy closes an idle connection during a long tool call, which would cancel the run."""
    while True:
        await asyncio.sleep(KEEP_ALIVE_SECONDS)
        send_text(": keep-alive\n\n")


async def _run_session(writer: RunWriter, prompt: Message | None, send_text: Callable[[str], None]) -> None:
    session = writer.session
    try:
        stream = session.stream(prompt.content, message_id=prompt.id) if prompt else session.stream()
        async with stream as events:
            async for event in events:
                send_text(_format_events(writer.write_event(event)))
    except Exception as error:  # The HTTP status has been sent, and the message can name a host or an account.
        is_expected = isinstance(error, HarnessError)
        logger.warning("A front end's run failed: %s: %s", type(error).__name__, error, exc_info=not is_expected)
        send_text(_format_events(writer.write_error(type(error).__name__ if is_expected else "InternalError")))
