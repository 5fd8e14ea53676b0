"""The workflow, which schedules a step activity while any command is pending, and waits out retry delays.

Its state, and therefore Temporal's history, contains only the conversation's name, command numbers and counters.
"""

import contextlib
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from harness.model.content import JSON
from harness.temporal.payloads import StepInput, StepOutput, WorkflowState

# These names are stored in workflow histories.
WORKFLOW_NAME = "harness.conversation"
STEP_ACTIVITY_NAME = "harness.step"
COMMAND_SIGNAL_NAME = "posted"
COMMAND_UPDATE_NAME = "answered"

IDLE_TIMEOUT = timedelta(minutes=10)
"""An idle workflow completes after this time. The next command starts a new one."""
STEP_TIMEOUT = timedelta(days=7)
# Retries are safe: the journal records which tool calls have started, and a step never restarts one.
STEP_RETRY_POLICY = RetryPolicy(maximum_interval=timedelta(seconds=5))


# The sandbox would reimport the library for each workflow run, and this code reads no clock or file.
@workflow.defn(name=WORKFLOW_NAME, sandboxed=False)
class ConversationWorkflow:
    """The workflow of one conversation. `make_worker` registers it, and `DurableSession` starts it."""

    @workflow.init
    def __init__(self, payload: JSON) -> None:
        self._state = WorkflowState.from_payload(payload)
        self._new_commands = list(self._state.pending_commands)
        self._is_ending = False

    @workflow.signal(name=COMMAND_SIGNAL_NAME)
    def add_command(self, command_number: int) -> None:
        """Record that the inbox has the command `command_number`, so that an activity processes it."""
        self._state.pending_commands.append(command_number)
        self._new_commands.append(command_number)

    @workflow.update(name=COMMAND_UPDATE_NAME)
    async def wait_for_command(self, command_number: int) -> bool:
        """Add a command, and return True once it has a response, or False if the workflow continues as new first."""
        self.add_command(command_number)
        await workflow.wait_condition(lambda: self._is_ending or command_number not in self._state.pending_commands)
        return command_number not in self._state.pending_commands

    @workflow.run
    async def run(self, payload: JSON) -> None:
        """Execute activities until the workflow is idle or continues as new. `__init__` has decoded `payload`."""
        while await self._wait_for_work():
            await self._execute_activity()
            if workflow.info().is_continue_as_new_suggested():
                break
        self._is_ending = True
        await workflow.wait_condition(workflow.all_handlers_finished)
        if self._state.pending_commands:
            workflow.continue_as_new(self._state.to_payload())

    async def _wait_for_work(self) -> bool:
        """Wait for a new command, the run's next step or the idle timeout. Return whether any command is pending."""
        state = self._state
        seconds = state.next_step_time - workflow.time() if state.run else IDLE_TIMEOUT.total_seconds()
        if seconds > 0 and not self._new_commands:
            with contextlib.suppress(TimeoutError):
                await workflow.wait_condition(lambda: bool(self._new_commands), timeout=seconds)
        return bool(state.pending_commands)

    async def _execute_activity(self) -> None:
        state, self._new_commands = self._state, []
        step = state.run.next_step if state.run and workflow.time() >= state.next_step_time else None
        payload = await workflow.execute_activity(
            STEP_ACTIVITY_NAME,
            StepInput(state.conversation, state.run, advances_run=step is not None).to_payload(),
            summary=step or "inbox",
            start_to_close_timeout=STEP_TIMEOUT,
            heartbeat_timeout=timedelta(seconds=state.heartbeat_timeout),
            retry_policy=STEP_RETRY_POLICY,
        )
        output = StepOutput.from_payload(payload)
        if step or output.run != state.run:
            state.next_step_time = workflow.time() + output.delay_seconds
        state.run = output.run
        state.pending_commands = sorted({*output.pending_commands, *self._new_commands})
