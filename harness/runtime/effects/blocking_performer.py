"""Performs effects in blocking code.

A request that a cancellation cannot abort runs in a worker thread, while the run's own thread waits on a queue. Any
other request runs inline, which saves two context switches.
"""

import contextlib
import contextvars
import inspect
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent import futures
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from harness.providers.transport import AbortableRequest, Transport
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
    SendStreaming,
    Sleep,
    WatchCancellation,
)
from harness.runtime.effects.threads import await_blocking, start_thread

CANCEL_DELAY_SECONDS = 0.1
"""The delay between the timeout of an async tool in a blocking session and its cancellation."""
_END_OF_STREAM = object()


class BlockingPerformer:
    """Performs the effects of one generator. Its waits raise `RunCancelled` once the run is cancelled."""

    def __init__(self) -> None:
        self._cancellation = CancellationToken()
        self._inbox = SimpleQueue[Any]()
        """The queue on which the run's thread waits. A None item only wakes it."""
        self._worker: _RequestWorker | None = None
        self._request: AbortableRequest | None = None

    def perform_effect(self, effect: Effect) -> Any:
        """Perform an effect that has no stream events, and return its result."""
        match effect:
            case Send():
                return self._send_request(effect)
            case Invoke(is_interruptible=True):
                return self._call_in_worker(partial(_invoke_with_timeout, effect))
            case Invoke():
                return _invoke_with_timeout(effect)
            case AccessJournal():
                effect.access_journal()
            case Sleep():
                self._sleep_unless_cancelled(effect.seconds)
            case Disconnect():
                effect.transport.close()
            case WatchCancellation():
                self._cancellation = effect.cancellation
                effect.cancellation.callbacks.add(self._interrupt_effect)
        return None

    def stream_response(self, effect: SendStreaming) -> Iterator[Any]:
        """Send a streamed request, and yield the events of its chunks."""
        with self._open_request(effect.transport) as request:
            chunks = (request or effect.transport).stream(effect.body)
            if not (request and request.is_connected):
                chunks = self._iter_in_worker(chunks)
            with contextlib.closing(chunks):
                for chunk in chunks:
                    self._cancellation.raise_if_cancelled()
                    yield from effect.on_chunk(chunk)

    def join_workers(self, workers: Sequence[futures.Future[Any]], events: EventChannel | None) -> Iterator[Any]:
        """Yield `events` until all `workers` are done, and then raise their first exception."""
        for worker in workers:
            worker.add_done_callback(lambda _: self._wake_run_thread())
        events = events or EventChannel()
        events.notify_reader = self._wake_run_thread
        while not (self._cancellation.is_cancelled or all(worker.done() for worker in workers)):
            yield from events.pop_events()
            self._inbox.get()
        _, running_workers = futures.wait(workers, CANCEL_GRACE_SECONDS)
        yield from events.pop_events()
        if running_workers:
            raise RunCancelled
        for worker in workers:
            worker.result()

    def close(self) -> None:
        """Let the worker thread exit, and discard the remaining output of its job."""
        if self._worker:
            self._worker.stop()
            self._worker, self._inbox = None, SimpleQueue()

    def _interrupt_effect(self) -> None:
        if request := self._request:
            request.abort()
        self._wake_run_thread()

    def _wake_run_thread(self) -> None:
        self._inbox.put(None)

    def _sleep_unless_cancelled(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        with contextlib.suppress(Empty):
            while not self._cancellation.is_cancelled:
                self._inbox.get(timeout=max(deadline - time.monotonic(), 0))
        self._cancellation.raise_if_cancelled()

    def _send_request(self, effect: Send) -> Any:
        with self._open_request(effect.transport) as request:
            if request and request.is_connected:
                return request.send(effect.body)
            return self._call_in_worker(partial((request or effect.transport).send, effect.body))

    @contextlib.contextmanager
    def _open_request(self, transport: Transport) -> Iterator[AbortableRequest | None]:
        """Yield a request that is aborted by a cancellation, or if the block ends before the response does."""
        self._request = request = transport.create_abortable_request()
        try:
            self._cancellation.raise_if_cancelled()
            yield request
            self._cancellation.raise_if_cancelled()  # An aborted response can appear to be complete.
        except Exception:
            self._cancellation.raise_if_cancelled()
            raise
        finally:
            self._request = None
            if request:
                request.abort()

    def _iter_in_worker(self, chunks: Generator[Any, None, None]) -> Generator[Any, None, None]:
        self._start_job(partial(_read_chunks, chunks))
        try:
            while (chunk := self._receive_item()) is not _END_OF_STREAM:
                yield chunk
        except BaseException:
            self.close()
            raise

    def _call_in_worker(self, function: Callable[[], Any]) -> Any:
        self._start_job(lambda worker: function())
        try:
            return self._receive_item()
        except BaseException:
            self.close()
            raise

    def _start_job(self, job: "_Job") -> None:
        self._cancellation.raise_if_cancelled()
        self._worker = self._worker or _RequestWorker(self._inbox)
        self._worker.submit_job(job)

    def _receive_item(self) -> Any:
        """Return the next item of the worker's job, or raise the job's exception."""
        while not self._cancellation.is_cancelled:
            if message := self._inbox.get():
                item, error = message
                if error:
                    raise error
                return item
        raise RunCancelled


class _RequestWorker:
    """A thread that runs jobs in order, and puts `(item, None)` or `(None, exception)` into `output` for each."""

    def __init__(self, output: SimpleQueue[Any]) -> None:
        self.output = output
        self.is_stopped = False
        self._jobs = SimpleQueue[Callable[[], Any] | None]()
        threading.Thread(target=self._run_jobs, name="harness-request", daemon=True).start()

    def submit_job(self, job: "_Job") -> None:
        self._jobs.put(partial(contextvars.copy_context().run, job, self))

    def stop(self) -> None:
        self.is_stopped = True
        self._jobs.put(None)

    def _run_jobs(self) -> None:
        for job in iter(self._jobs.get, None):
            try:
                self.output.put((job(), None))
            except BaseException as error:
                self.output.put((None, error))


_Job = Callable[[_RequestWorker], Any]


def _read_chunks(chunks: Generator[Any, None, None], worker: _RequestWorker) -> object:
    with contextlib.closing(chunks):
        for chunk in chunks:
            if worker.is_stopped:
                break
            worker.output.put((chunk, None))
    return _END_OF_STREAM


def _invoke_with_timeout(effect: Invoke) -> Any:
    if effect.timeout is None:
        return _call_and_wait(effect, None)
    worker = start_thread(partial(_call_and_wait, effect, effect.timeout + CANCEL_DELAY_SECONDS))
    futures.wait([worker], effect.timeout)
    if not worker.done():
        raise InvokeTimeoutError
    return worker.result()


def _call_and_wait(effect: Invoke, timeout: float | None) -> Any:
    result = effect.call_function()
    return effect.convert_result(await_blocking(result, timeout)) if inspect.isawaitable(result) else result
