"""The commands and responses in a store's inbox, and their JSON encoding."""

import json
import os
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from harness.model import errors
from harness.model.content import JSON, Part
from harness.model.errors import HarnessError, ProviderError, StateError
from harness.model.files import get_type_adapter
from harness.model.storage_keys import stored_as
from harness.runtime.loop.results import RunResult
from harness.runtime.loop.structured_output import OutputSchema
from harness.runtime.session.step_session import StepSession
from harness.tools.tool import ClientDefinedTool

T = TypeVar("T")
CommandAction = Literal[
    "run",
    "cancel",
    "rewind",
    "say",
    "instruct",
    "offer",
    "retract",
    "enter_phase",
    "exit_phase",
    "set_client_tools",
    "approve",
    "deny",
    "submit_result",
]


@dataclass(frozen=True)
class InboxCommand:
    """One call of a `DurableSession` method. `action` is the operation, and the other fields are its arguments."""

    action: CommandAction = field(metadata=stored_as("action"))
    content: tuple[Part, ...] = field(default=(), metadata=stored_as("content"))
    text: str = field(default="", metadata=stored_as("text"))
    tool_names: tuple[str, ...] = field(default=(), metadata=stored_as("tools"))
    seconds: float | None = field(default=None, metadata=stored_as("seconds"))
    is_permanent: bool = field(default=False, metadata=stored_as("for_good"))
    call_id: str = field(default="", metadata=stored_as("call"))
    arguments: JSON | None = field(default=None, metadata=stored_as("arguments"))
    is_error: bool = field(default=False, metadata=stored_as("is_error"))
    index: int = field(default=0, metadata=stored_as("index"))
    phase_number: int | None = field(default=None, metadata=stored_as("phase"))
    """The number of the command that entered the phase to exit, or None to exit every phase."""
    client_tools: tuple[JSON, ...] = field(default=(), metadata=stored_as("client_tools"))
    """The keyword arguments of each `ClientDefinedTool`."""
    output_schema: JSON | None = field(default=None, metadata=stored_as("output_schema"))
    id: str = field(default_factory=lambda: os.urandom(8).hex(), metadata=stored_as("id"))
    """A random id. Unlike the command's number, it is not reused after the conversation is deleted and recreated."""

    def apply_to_session(self, session: StepSession, number: int, *, is_running: bool) -> None:
        """Call the method of `session` that `action` names. A "run" command only adds its prompt.

        Args:
            session: The open conversation.
            number: This command's number in the inbox.
            is_running: Whether an earlier "run" command is still pending.
        """
        match self.action:
            case "run" if self.content:
                session.step_runner.add_prompt(self.content, self.build_output_schema(), joins_run=is_running)
            case "rewind" if is_running:
                raise StateError("The conversation is running. Call rewind() after the run, or after cancel().")
            case "rewind":
                session.rewind(self.index)
            case "say":
                session.say(self.content)
            case "instruct":
                session.instruct(self.text)
            case "offer":
                session.offer(*self.tool_names)
            case "retract":
                session.retract(*self.tool_names, seconds=self.seconds, for_good=self.is_permanent)
            case "enter_phase":
                session.enter_phase(number, self.tool_names)
            case "exit_phase":
                session.exit_phase(self.phase_number)
            case "set_client_tools":
                session.set_client_tools(ClientDefinedTool(**arguments) for arguments in self.client_tools)
            case "approve":
                session.approve(self.call_id, self.arguments)
            case "deny":
                session.deny(self.call_id, self.text)
            case "submit_result":
                content = self.content[0] if len(self.content) == 1 else self.content
                session.submit_result(self.call_id, content, error=self.is_error)

    def build_output_schema(self) -> OutputSchema | None:
        """Return the schema of the `output=` of a "run" command, if it has one."""
        return None if self.output_schema is None else OutputSchema(self.output_schema)


@dataclass(frozen=True)
class SerializedError:
    """A `HarnessError` in a form that another process can raise."""

    type_name: str = field(metadata=stored_as("kind"))
    message: str = field(metadata=stored_as("message"))
    details: JSON = field(metadata=stored_as("details"))

    @classmethod
    def from_exception(cls, error: HarnessError) -> "SerializedError":
        """Serialize `error` as its nearest base class in `harness.model.errors`."""
        error_type = next(base for base in type(error).__mro__ if base.__module__ == errors.__name__)
        details: JSON = {}
        if isinstance(error, ProviderError):
            details = {
                name: getattr(error, name) for name in ("status", "code", "retry_after", "request_id", "retryable")
            }
        return cls(error_type.__name__, str(error), details)

    def to_exception(self) -> HarnessError:
        """Return the reconstructed exception."""
        error: HarnessError = getattr(errors, self.type_name)(self.message)
        for name, value in self.details.items():
            setattr(error, name, value)
        return error


@dataclass(frozen=True)
class CommandResponse:
    """The outcome of a command. Both fields are None if a command other than "run" succeeded."""

    result: RunResult[Any] | None = field(default=None, metadata=stored_as("result"))
    error: SerializedError | None = field(default=None, metadata=stored_as("failure"))


def to_json(value: object) -> str:
    """Serialize the dataclass instance `value` with its storage keys."""
    return json.dumps(get_type_adapter(type(value)).dump_python(value, by_alias=True), default=str)


def from_json(value_type: type[T], text: str) -> T:
    """Parse and validate `text` as an instance of `value_type`."""
    value: T = get_type_adapter(value_type).validate_python(json.loads(text))
    return value
