"""A client's calls to the Temporal service. They carry only the numbers of inbox commands."""

import asyncio
import contextlib
import time
from typing import Any

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import Client, WithStartWorkflowOperation, WorkflowUpdateHandle, WorkflowUpdateStage
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from harness.model.errors import HarnessError, JournalBusyError, JournalError
from harness.temporal.payloads import WorkflowState
from harness.temporal.workflow import COMMAND_SIGNAL_NAME, COMMAND_UPDATE_NAME, ConversationWorkflow

SIGNAL_FALLBACK_SECONDS = 1
UPDATE_RETRY_SECONDS = 30
FAILURE_CHECKS_PER_TIMEOUT = 6
_STEP_ERRORS = {error_type.__name__: error_type for error_type in (HarnessError, JournalError, JournalBusyError)}


class WorkflowClient:
    """Starts, notifies and monitors the workflow of `conversation` on `task_queue`."""

    def __init__(self, client: Client, conversation: str, task_queue: str, *, heartbeat_timeout: float) -> None:
        self.workflow_id = f"harness/{task_queue}/{conversation}"
        self._client, self._task_queue = client, task_queue
        self._initial_state = WorkflowState(conversation, heartbeat_timeout, pending_commands=[]).to_payload()

    async def send_signal(self, number: int) -> None:
        """Notify the workflow of the command `number`, and start the workflow if it is not running."""
        await self._client.start_workflow(
            ConversationWorkflow.run,
            self._initial_state,
            id=self.workflow_id,
            task_queue=self._task_queue,
            start_signal=COMMAND_SIGNAL_NAME,
            start_signal_args=[number],
        )

    async def wait_for_completion(self, number: int, update_id: str | None) -> None:
        """Notify the workflow, and return once a worker's store has no pending command `number`.

        Calls with the same `update_id` share one update.
        """
        while True:
            is_completed = await (await self._start_update(number, update_id)).result()
            # A shared update may have completed for a deleted conversation of the same name, so it is confirmed.
            if is_completed and update_id is None:
                return
            update_id = None

    async def _start_update(self, number: int, update_id: str | None) -> WorkflowUpdateHandle[bool]:
        """Start an update, and also send a signal if Temporal's limit on in-flight updates delays its acceptance."""
        update = asyncio.create_task(self._retry_update_until_accepted(number, update_id))
        try:
            done, _ = await asyncio.wait([update], timeout=SIGNAL_FALLBACK_SECONDS)
            if not done:
                await self.send_signal(number)
            return await update
        finally:
            update.cancel()
            await asyncio.gather(update, return_exceptions=True)

    async def _retry_update_until_accepted(self, number: int, update_id: str | None) -> WorkflowUpdateHandle[bool]:
        while True:
            try:
                return await self._send_update(number, update_id)
            except RPCError as error:
                if error.status != RPCStatusCode.RESOURCE_EXHAUSTED:
                    raise
            await asyncio.sleep(UPDATE_RETRY_SECONDS)

    async def _send_update(self, number: int, update_id: str | None) -> WorkflowUpdateHandle[bool]:
        start: WithStartWorkflowOperation[Any, None] = WithStartWorkflowOperation(
            ConversationWorkflow.run,
            self._initial_state,
            id=self.workflow_id,
            task_queue=self._task_queue,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
        )
        try:
            return await self._client.start_update_with_start_workflow(
                COMMAND_UPDATE_NAME,
                number,
                id=update_id,
                result_type=bool,
                start_workflow_operation=start,
                wait_for_stage=WorkflowUpdateStage.ACCEPTED,
            )
        except Exception:
            # The SDK also sets the error on this future, and asyncio logs an exception that is never retrieved.
            with contextlib.suppress(Exception, asyncio.CancelledError):
                async with asyncio.timeout(0):
                    await start.workflow_handle()
            raise

    async def monitor_failures(self, number: int, timeout: float) -> None:
        """Raise once one step has kept failing for `timeout` seconds.

        A worker cannot report a failure of its store through that store, so this reads the error from Temporal.
        """
        first_failure_times: dict[tuple[str, str], float] = {}
        while True:
            await asyncio.sleep(timeout / FAILURE_CHECKS_PER_TIMEOUT)
            try:
                description = await self._client.get_workflow_handle(self.workflow_id).describe()
            except RPCError:  # `wait_for_completion` reports failures of Temporal itself.
                continue
            for step in description.raw_description.pending_activities:
                error_type = _STEP_ERRORS.get(step.last_failure.application_failure_info.type)
                if error_type is None:
                    continue
                since = first_failure_times.setdefault((description.run_id, step.activity_id), time.monotonic())
                is_running = step.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
                if time.monotonic() - since >= timeout and not is_running:
                    raise error_type(
                        f"The workers have failed for {timeout:g} s: {step.last_failure.message} "
                        f"They keep retrying, and request {number} stays queued, so do not send it again."
                    )
