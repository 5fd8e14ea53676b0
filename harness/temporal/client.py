"""`DurableSession`: the client of a conversation that Temporal workers run."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from typing import Any, TypeVar, overload

from temporalio.client import Client

from harness.model.content import JSON, Prompt, to_prompt_parts
from harness.model.errors import ConfigError, validate_seconds
from harness.model.messages import Call
from harness.runtime.loop.results import RunResult
from harness.runtime.loop.structured_output import TypedOutputSchema
from harness.runtime.registry.client_tools import to_client_tool_list
from harness.runtime.registry.selection import Tools, flatten_tools
from harness.runtime.session.call_controls import get_call_id
from harness.runtime.tool_calls.authorization import copy_json_arguments
from harness.runtime.tool_calls.external_results import convert_output
from harness.stores.store import Store
from harness.temporal.commands import CommandResponse, InboxCommand, from_json, to_json
from harness.temporal.workflow_client import WorkflowClient
from harness.tools.tool import ClientDefinedTool

T = TypeVar("T")
MIN_POLL_SECONDS = 0.25
MAX_POLL_SECONDS = 10


class DurableSession:
    """A stateless client of a durable conversation, with the methods of `AsyncSession`.

    Any process can create one at any time. Each method except `start` returns once a worker has executed the command,
    and raises the `HarnessError` that occurred there. Cancelling a method does not cancel its command.

    Attributes:
        name: The conversation's name in the store.
        workflow_id: The id of the conversation's workflow.
    """

    def __init__(self, client: Client, store: Store, name: str, *, task_queue: str) -> None:
        """Create a client. The first command creates the conversation if it does not exist.

        Args:
            client: A connected Temporal client.
            store: The store, which must be the same database as the workers'.
            name: The conversation's name in `store`.
            task_queue: The task queue of the workers.

        Raises:
            ConfigError: `name` is invalid.
        """
        self.name = name
        self._store, self._inbox, self._task_queue = store, store.get_inbox(name), task_queue
        self._workflow = WorkflowClient(client, name, task_queue, heartbeat_timeout=store.hold)
        self.workflow_id = self._workflow.workflow_id

    @overload
    async def run(self, prompt: Prompt | None = None) -> RunResult[None]: ...
    @overload
    async def run(self, prompt: Prompt | None = None, *, output: type[T]) -> RunResult[T]: ...
    async def run(self, prompt: Prompt | None = None, *, output: type[Any] | None = None) -> RunResult[Any]:
        """Run the agent loop on the workers, and wait for its result.

        Args:
            prompt: The user's message, or None to resume a stopped run. During a run, it joins that run.
            output: A type with a JSON Schema, for structured output. Pass it again to resume a stopped run.

        Returns:
            The result of the run.

        Raises:
            HarnessError: The run failed, or the workers cannot use the store.
        """
        number = await self._enqueue_command(_build_run_command(prompt, output))
        return self._get_run_result(number, await self._wait_for_response(number), output)

    async def start(self, prompt: Prompt | None = None, *, output: type[Any] | None = None) -> int:
        """Start a run without waiting for it.

        Args:
            prompt: The user's message, or None to resume a stopped run.
            output: As for `run`. Pass it to `result` too.

        Returns:
            The command's number, to pass to `result`.
        """
        number = await self._enqueue_command(_build_run_command(prompt, output))
        await self._workflow.send_signal(number)
        return number

    @overload
    async def result(self, number: int) -> RunResult[None]: ...
    @overload
    async def result(self, number: int, *, output: type[T]) -> RunResult[T]: ...
    async def result(self, number: int, *, output: type[Any] | None = None) -> RunResult[Any]:
        """Wait for a run that any process started.

        Args:
            number: The return value of `start`.
            output: The type that was passed to `start`.

        Returns:
            The result of the run.

        Raises:
            HarnessError: The run failed, or `number` is not that of a run.
        """
        # An update stays in flight after its wait is cancelled. With a shared id, repeated polls use only one.
        response = await self._wait_for_response(number, update_id=f"result-{number}")
        return self._get_run_result(number, response, output)

    def _get_run_result(self, number: int, response: CommandResponse, output: type[Any] | None) -> RunResult[Any]:
        if response.result is None:
            raise ConfigError(f"number={number} was not returned by start() for conversation {self.name!r}.")
        result = response.result
        if output is None or result.stop not in ("end", "length"):
            return result
        return replace(result, output=TypedOutputSchema(output).parse_answer(result.text))

    async def cancel(self) -> None:
        """End the run that earlier commands started, with `stop == "cancelled"`. Without a run, this does nothing."""
        await self._execute_command(InboxCommand("cancel"))

    async def rewind(self, index: int) -> None:
        """Remove `messages[index:]`.

        Args:
            index: An index into the conversation's `messages`. A negative one counts from the end.

        Raises:
            ConfigError: `index` is not an integer, or is out of range.
            StateError: A run is in progress.
        """
        if isinstance(index, bool) or not isinstance(index, int):
            raise ConfigError(f"index must be an integer, not {type(index).__name__}.")
        await self._execute_command(InboxCommand("rewind", index=index))

    async def say(self, text: Prompt) -> None:
        """Add a user message without starting a run.

        Args:
            text: The message: a string, or a list of strings, images and documents.
        """
        await self._execute_command(InboxCommand("say", content=to_prompt_parts(text)))

    async def instruct(self, text: str) -> None:
        """Add an instruction with the application's authority.

        Args:
            text: The instruction.

        Raises:
            ConfigError: `text` is not a string.
        """
        if not isinstance(text, str):
            raise ConfigError(f"text must be a string, not {type(text).__name__}.")
        await self._execute_command(InboxCommand("instruct", text=text))

    async def offer(self, *tools: Tools) -> None:
        """Offer tools that the agent function lists. Only their names are sent.

        Args:
            *tools: Tools, toolsets or their names.

        Raises:
            UnknownToolError: The workers have no tool with one of the names.
        """
        await self._execute_command(InboxCommand("offer", tool_names=_get_tool_names(tools)))

    async def retract(self, *tools: Tools, seconds: float | None = None, for_good: bool = False) -> None:
        """Retract tools. Once the command is stored, no further call to them starts, even before this returns.

        Args:
            *tools: Tools, toolsets or their names.
            seconds: The duration of a temporary retraction.
            for_good: Whether the tools will not be offered again, so that their definitions can be pruned.

        Raises:
            ConfigError: `seconds` is invalid, or is combined with `for_good`.
        """
        if seconds is not None:
            validate_seconds(seconds, "seconds")
        await self._execute_command(
            InboxCommand("retract", tool_names=_get_tool_names(tools), seconds=seconds, is_permanent=bool(for_good))
        )

    @contextlib.asynccontextmanager
    async def phase(self, *tools: Tools) -> AsyncIterator[None]:
        """Offer exactly `tools` inside an `async with` block. If this process crashes there, the phase stays open.

        Args:
            *tools: Tools that the agent function lists, toolsets or their names.

        Raises:
            UnknownToolError: The workers have no tool with one of the names.
        """
        number = await self._enqueue_command(InboxCommand("enter_phase", tool_names=_get_tool_names(tools)))
        exit_command = InboxCommand("exit_phase", phase_number=number)
        try:
            await self._wait_for_response(number)
            yield
        except BaseException:  # This does not wait for a worker, as the caller may have timed out for lack of one.
            await self._workflow.send_signal(await self._enqueue_command(exit_command))
            raise
        await self._execute_command(exit_command)

    async def end_phases(self) -> None:
        """End every open `phase()`, including those of a client that crashed inside its block."""
        await self._execute_command(InboxCommand("exit_phase"))

    async def set_client_tools(self, tools: Iterable[ClientDefinedTool]) -> None:
        """Offer the tools that a client lists now, and withdraw those that it listed before.

        Args:
            tools: The complete list. The definitions are sent, so the agent function need not list them.

        Raises:
            ConfigError: A name is repeated, or belongs to a tool or toolset of the workers.
        """
        definitions = tuple(
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in to_client_tool_list(tools)
        )
        await self._execute_command(InboxCommand("set_client_tools", client_tools=definitions))

    async def approve(self, call: Call | str, arguments: JSON | None = None) -> None:
        """Approve a pending call. It executes on the next `run()`.

        Args:
            call: The call or its id.
            arguments: Arguments that replace the model's.

        Raises:
            StateError: `call` is not pending.
        """
        edited = None if arguments is None else copy_json_arguments(arguments)
        await self._execute_command(InboxCommand("approve", call_id=get_call_id(call), arguments=edited))

    async def deny(self, call: Call | str, reason: str = "") -> None:
        """Deny a pending call.

        Args:
            call: The call or its id.
            reason: The explanation that the model receives.

        Raises:
            StateError: `call` is not pending.
        """
        await self._execute_command(InboxCommand("deny", call_id=get_call_id(call), text=str(reason)))

    async def submit_result(self, call: Call | str, content: object, *, error: bool = False) -> None:
        """Record the result of an external tool's call. The model receives it on the next `run()`.

        Args:
            call: The call or its id.
            content: Any value that a tool may return. An exception is recorded as an error result.
            error: Whether to record `content` as an error result.

        Raises:
            StateError: `call` awaits no result.
            ConfigError: `content` cannot be converted to a result.
        """
        parts, status = convert_output(content, error)
        await self._execute_command(
            InboxCommand("submit_result", content=parts, call_id=get_call_id(call), is_error=status != "ok")
        )

    def __repr__(self) -> str:
        return f"<DurableSession {self.name!r} on {self._task_queue!r}>"

    async def _execute_command(self, command: InboxCommand) -> None:
        await self._wait_for_response(await self._enqueue_command(command))

    async def _enqueue_command(self, command: InboxCommand) -> int:
        return await asyncio.to_thread(self._inbox.enqueue_command, to_json(command))

    async def _wait_for_response(self, number: int, update_id: str | None = None) -> CommandResponse:
        text = await asyncio.to_thread(self._inbox.get_response, number)
        if text is None:
            # A crashed worker's lease lasts for up to `hold`, and other workers fail until then.
            failure_timeout = self._store.hold + self._store.timeout
            tasks = [
                asyncio.create_task(self._workflow.wait_for_completion(number, update_id)),
                asyncio.create_task(self._workflow.monitor_failures(number, failure_timeout)),
            ]
            try:
                text = await self._poll_response(number, tasks)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
        response = from_json(CommandResponse, text)
        if response.error:
            raise response.error.to_exception()
        return response

    async def _poll_response(self, number: int, tasks: list[asyncio.Task[None]]) -> str:
        """Read the response when one of `tasks` ends, and with backoff in case Temporal rejects the update."""
        delay = MIN_POLL_SECONDS
        while True:
            done, _ = await asyncio.wait(tasks, timeout=delay, return_when=asyncio.FIRST_COMPLETED)
            if (text := await asyncio.to_thread(self._inbox.get_response, number)) is not None:
                return text
            if done:
                done.pop().result()
                raise ConfigError(
                    f"The workers of {self._task_queue!r} cannot find request {number} of {self.name!r}, which is in "
                    f"{self._store!r}. Clients and workers must use the same store. A relative SQLite path "
                    "depends on the working directory."
                )
            delay = min(delay * 2, MAX_POLL_SECONDS)


def _build_run_command(prompt: Prompt | None, output: type[Any] | None) -> InboxCommand:
    output_schema = None if output is None else TypedOutputSchema(output).json_schema
    return InboxCommand("run", content=() if prompt is None else to_prompt_parts(prompt), output_schema=output_schema)


def _get_tool_names(tools: Tools) -> tuple[str, ...]:
    names = []
    for tool in flatten_tools(tools):
        name = getattr(tool, "name", tool)
        if not isinstance(name, str):
            raise ConfigError(f"Expected a Tool, a Toolset or a tool's name, not {tool!r:.80}.")
        names.append(name)
    return tuple(names)
