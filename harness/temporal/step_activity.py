"""The work of one activity on an open conversation: process the inbox, execute a step, and report the outcome."""

import asyncio
import contextlib
import math
import time
from dataclasses import replace

from harness.model.errors import JournalBusyError, ProviderError
from harness.runtime.loop.retry import BackoffPolicy, compute_retry_delay
from harness.runtime.loop.step_runner import RunProgress
from harness.runtime.session.step_session import StepSession
from harness.stores.database import DatabaseError
from harness.temporal.commands import CommandResponse, from_json, to_json
from harness.temporal.inbox_processor import InboxProcessor, serialize_error
from harness.temporal.payloads import ActiveRun, StepInput, StepOutput

# A retry delay is a workflow timer, which occupies no worker. A delay of 0 in `StepOutput` would mean no timer.
BACKOFF_POLICY = BackoffPolicy(
    initial_seconds=1, max_seconds=300, max_retry_after_seconds=math.inf, allows_immediate_retry=False
)
CANCEL_POLL_SECONDS = 1
SAVE_RETRY_SECONDS = 2
SAVE_TIMEOUT_SECONDS = 300


class StepActivity:
    """One execution of the step activity on `session`. A failed request is retried up to `max_retries` times."""

    def __init__(self, session: StepSession, processor: InboxProcessor, max_retries: int) -> None:
        self._session, self._runner = session, session.step_runner
        self._processor, self._max_retries = processor, max_retries

    async def execute_step(self, step_input: StepInput) -> StepOutput:
        """Process the inbox, and then start, advance or finish the run that its commands request."""
        processor = self._processor
        while True:
            await asyncio.to_thread(processor.process_commands, self._session)
            if not processor.run_commands:
                return StepOutput([])
            run = step_input.run
            is_new = run is None or run.id not in processor.list_run_ids()
            if run is None or is_new:
                run = self._build_active_run(self._runner.start_run())
            if not processor.is_cancel_pending:
                break
            await self._advance_run(run)  # This finishes the run, so the commands after "cancel" can be processed.

        # Temporal must store a new run's initial usage and cost before any request is billed.
        if is_new or not step_input.advances_run:
            return StepOutput(list(processor.run_commands), run)
        return await self._advance_run(run)

    async def _advance_run(self, run: ActiveRun) -> StepOutput:
        processor, run_commands = self._processor, self._processor.run_commands
        cancel_watcher = asyncio.create_task(self._watch_for_cancel())
        try:
            progress, output_schema = from_json(RunProgress, run.progress_json), processor.build_output_schema()
            outcome = await self._runner.run_step(progress, output_schema, is_cancelled=processor.is_cancel_pending)
        except DatabaseError:
            await self._retry_save()
            raise
        except JournalBusyError:
            raise
        except Exception as error:
            if delay := self._get_retry_delay(error, run.failure_count):
                return StepOutput(list(run_commands), replace(run, failure_count=run.failure_count + 1), delay)
            return await self._finish_run(CommandResponse(error=serialize_error(error)))
        finally:
            cancel_watcher.cancel()
        if isinstance(outcome, RunProgress):
            return StepOutput(list(run_commands), self._build_active_run(outcome))
        return await self._finish_run(CommandResponse(replace(outcome, output=None)))  # The client parses `text`.

    async def _watch_for_cancel(self) -> None:
        """Cancel the step once the inbox has a "cancel" command. The workflow cannot notify a running activity."""
        while True:
            await asyncio.sleep(CANCEL_POLL_SECONDS)
            with contextlib.suppress(DatabaseError):
                if await asyncio.to_thread(self._processor.has_new_cancel_command):
                    self._session.cancel()
                    return

    async def _retry_save(self) -> None:
        """Wait for the store to recover, since only this process has the step's unsaved reply or results."""
        deadline = time.monotonic() + SAVE_TIMEOUT_SECONDS
        while self._runner.has_unsaved_events and time.monotonic() < deadline:
            await asyncio.sleep(SAVE_RETRY_SECONDS)
            with contextlib.suppress(DatabaseError):
                await asyncio.to_thread(self._runner.save)

    def _build_active_run(self, progress: RunProgress) -> ActiveRun:
        return ActiveRun(self._processor.list_run_ids()[0], to_json(progress), progress.next_step)

    async def _finish_run(self, response: CommandResponse) -> StepOutput:
        await asyncio.to_thread(self._runner.finish_run)
        await self._processor.complete_run_commands(response)
        return StepOutput([])

    def _get_retry_delay(self, error: Exception, failure_count: int) -> float | None:
        if (
            not isinstance(error, ProviderError)
            or failure_count >= self._max_retries
            or self._processor.is_cancel_pending
        ):
            return None
        if not self._runner.awaits_reply:  # The model's reply was stored but empty, so there is no request to retry.
            return None
        return compute_retry_delay(error, failure_count, BACKOFF_POLICY)
