"""Creates the Temporal worker, and defines its step activity."""

import asyncio
import contextlib
import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

from harness.model.content import JSON
from harness.model.errors import ConfigError, JournalBusyError
from harness.providers.transport import Connection
from harness.runtime.session.step_session import StepSession
from harness.stores.database import DatabaseError
from harness.stores.inbox import Inbox
from harness.stores.leases import RENEWALS_PER_LEASE
from harness.stores.store import Store
from harness.temporal.commands import CommandResponse, InboxCommand, SerializedError, from_json, to_json
from harness.temporal.inbox_processor import InboxProcessor, serialize_error
from harness.temporal.payloads import StepInput, StepOutput, build_payload_adapters
from harness.temporal.step_activity import StepActivity
from harness.temporal.workflow import STEP_ACTIVITY_NAME, ConversationWorkflow

SessionArguments = Mapping[str, Any]
AgentFunction = Callable[[str], SessionArguments | Awaitable[SessionArguments]]
DEFAULT_MAX_RETRIES = 10
DEFAULT_GRACE_PERIOD = timedelta(seconds=30)
"""The time that running steps get to finish on shutdown. Temporal's default of 0 would interrupt every call."""
RETRYABLE_STORE_ERRORS = (DatabaseError, JournalBusyError)
"""Temporal retries a step after these. Any other `JournalError`, such as a corrupt record, goes to the client."""


def make_worker(client: Client, store: Store, agent: AgentFunction, *, task_queue: str, **options: Any) -> Worker:
    """Create a Temporal worker that runs the conversations of a task queue.

    Args:
        client: A connected Temporal client.
        store: The store, which must be the same database as the clients'.
        agent: A function, sync or async, that takes a conversation's name and returns a dict of its `Session`
            arguments. It is called before each step. The dict must have "model" and must not have "journal". It may
            have "switch_targets", which maps a model name to its connection arguments for a tool's `switch()`.
        task_queue: The task queue to poll.
        **options: Options of Temporal's `Worker`. `workflows` and `activities` are added to the library's own.

    Returns:
        The worker, not yet running.
    """
    build_payload_adapters()
    workflows = [ConversationWorkflow, *options.pop("workflows", ())]
    grace_period = options.setdefault("graceful_shutdown_timeout", DEFAULT_GRACE_PERIOD)
    activities = [_ConversationActivities(store, agent, grace_period).run_step, *options.pop("activities", ())]
    return Worker(client, task_queue=task_queue, workflows=workflows, activities=activities, **options)


class _ConversationActivities:
    def __init__(self, store: Store, agent: AgentFunction, grace_period: timedelta) -> None:
        self._store, self._agent, self._grace_period = store, agent, grace_period

    @activity.defn(name=STEP_ACTIVITY_NAME)
    async def run_step(self, payload: JSON) -> JSON:
        """Execute the step that the `StepInput` in `payload` describes, and return the `StepOutput` payload."""
        step_input = StepInput.from_payload(payload)
        heartbeat_task = asyncio.create_task(_send_heartbeats())
        try:
            output = await self._cancel_only_on_shutdown(asyncio.create_task(self._open_and_run_step(step_input)))
            return output.to_payload()
        except Exception as error:  # The inbox could not record it. Temporal retries, and clients monitor the failures.
            failure = serialize_error(error)
            raise ApplicationError(failure.message, type=failure.type_name) from None
        finally:
            heartbeat_task.cancel()

    async def _cancel_only_on_shutdown(self, step: asyncio.Task[StepOutput]) -> StepOutput:
        """Await `step`, and pass a cancellation on to it only if the worker is shutting down.

        Temporal also cancels an activity whose heartbeats are lost, or whose workflow is terminated. The step still has
        its lease then, so it continues, and its reply or results are stored.
        """
        try:
            return await asyncio.shield(step)
        except asyncio.CancelledError:
            if not activity.is_worker_shutdown():
                shutdown = asyncio.create_task(activity.wait_for_worker_shutdown())
                await asyncio.wait([step, shutdown], return_when=asyncio.FIRST_COMPLETED)
                shutdown.cancel()
                await asyncio.wait([step], timeout=self._grace_period.total_seconds())
            step.cancel()
            return await step

    async def _open_and_run_step(self, step_input: StepInput) -> StepOutput:
        name = step_input.conversation
        inbox = self._store.get_inbox(name)
        commands = await asyncio.to_thread(inbox.get_pending_commands)
        if not commands:  # Opening a deleted conversation would recreate it.
            return StepOutput([])
        processor = InboxProcessor(inbox)
        try:
            arguments = await self._get_session_arguments(name)
            max_retries = Connection(max_retries=arguments.get("max_retries")).max_retries  # Validates the value.
            arguments = {**arguments, "max_retries": 0}  # The workflow retries, on a timer.
            session = await StepSession.open(self._store[name], arguments, before_call=processor.process_commands)
        except RETRYABLE_STORE_ERRORS:
            raise
        except Exception as error:
            await asyncio.to_thread(_reject_commands, inbox, commands, serialize_error(error))
            return StepOutput([])
        max_retries = DEFAULT_MAX_RETRIES if max_retries is None else max_retries
        async with session:
            return await StepActivity(session, processor, max_retries).execute_step(step_input)

    async def _get_session_arguments(self, name: str) -> SessionArguments:
        arguments = await asyncio.to_thread(self._agent, name)
        if inspect.isawaitable(arguments):
            arguments = await arguments
        if not isinstance(arguments, Mapping) or "model" not in arguments or "journal" in arguments:
            raise ConfigError(
                'agent must return a dict of Session arguments that has "model" and does not have "journal".'
            )
        return arguments


def _reject_commands(inbox: Inbox, commands: Mapping[int, str], failure: SerializedError) -> None:
    """Report that the conversation could not be opened. A command that restricts tools stays queued."""
    deferral = replace(failure, message=f"{failure.message} The request is stored, and applies before any call starts.")
    for number, body in commands.items():
        if _is_restriction(body):
            inbox.defer_command(number, to_json(CommandResponse(error=deferral)))
        else:
            inbox.complete_command(number, to_json(CommandResponse(error=failure)))


def _is_restriction(body: str) -> bool:
    with contextlib.suppress(ValueError):
        return from_json(InboxCommand, body).action in ("retract", "deny", "exit_phase")
    return False


async def _send_heartbeats() -> None:
    timeout = activity.info().heartbeat_timeout
    while timeout:
        activity.heartbeat()
        await asyncio.sleep(timeout.total_seconds() / RENEWALS_PER_LEASE)
