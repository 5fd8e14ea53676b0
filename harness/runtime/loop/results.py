"""The result of a run, and the events of a stream."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Generic, Literal, TypeVar

from harness.model.content import Media
from harness.model.deltas import ArgumentsDelta
from harness.model.messages import Call, Citation, Message, ToolResult
from harness.model.storage_keys import stored_as
from harness.model.usage import Usage
from harness.providers.codec import ReasoningDelta, TextDelta

T = TypeVar("T")
RunStopReason = Literal["end", "length", "approval", "external", "stopped", "cancelled"]


@dataclass(frozen=True)
class RunResult(Generic[T]):
    """The result of `run()`, and the last event of `stream()`.

    Attributes:
        text: The text of the last reply or, if `stop` is "stopped", the message of the `EndRun`.
        output: The parsed structured output if the run had `output=`, and otherwise None.
        stop: "end" for a complete answer, "length" for one truncated at `max_tokens`, "approval" if the `pending`
            calls need approval, "external" if they all await `submit_result()`, "stopped" if a tool or hook raised
            `EndRun`, or "cancelled" after `cancel()`.
        pending: The calls that are waiting for `approve()`, `deny()` or `submit_result()`.
        steps: The number of replies in this run.
        cost: The cost of this run and its sub-agents in US dollars, or None if a price is unknown.
        usage: The token counts of this run and its sub-agents.
        citations: The sources cited in this run's replies, without duplicates.
        media: The images and documents in this run's replies.
    """

    text: str = field(metadata=stored_as("text"))
    output: T = field(metadata=stored_as("output"))
    stop: RunStopReason = field(metadata=stored_as("stop"))
    pending: tuple[Call, ...] = field(metadata=stored_as("pending"))
    steps: int = field(metadata=stored_as("steps"))
    cost: Decimal | None = field(metadata=stored_as("cost"))
    usage: Usage = field(default_factory=Usage, metadata=stored_as("usage"))
    citations: tuple[Citation, ...] = field(default=(), metadata=stored_as("citations"))
    media: tuple[Media, ...] = field(default=(), metadata=stored_as("media"))

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class ToolsChanged:
    """Stream event: the next request tells the model of a change to the offered set.

    Attributes:
        offered: The names of the tools that were added since the previous request.
        retracted: The names of the tools that were removed since the previous request.
        strategy: The name of the strategy that expresses the change.
    """

    offered: tuple[str, ...]
    retracted: tuple[str, ...]
    strategy: str


@dataclass(frozen=True, slots=True)
class Retry:
    """Stream event: the request is sent again. Discard what was streamed for the message `message_id`.

    Attributes:
        reason: The cause of the retry, as text for display.
        message_id: The id of the discarded message, or None if the attempt streamed nothing.
    """

    reason: str
    message_id: str | None = None


@dataclass(frozen=True, slots=True)
class StepStarted:
    """Stream event: a step starts. A step is one reply, with any retries, and the tool calls that it makes.

    Attributes:
        number: The step's number in this run, from 1.
    """

    number: int


@dataclass(frozen=True, slots=True)
class StepFinished:
    """Stream event: the step's calls have their results, or the run is about to pause or end.

    Attributes:
        number: The step's number in this run, from 1.
        usage: The token counts of the step, including its retries, compaction and sub-agents.
        cost: The cost of `usage` in US dollars, or None if a price is unknown.
    """

    number: int
    usage: Usage
    cost: Decimal | None


@dataclass(frozen=True, slots=True)
class MessageStarted:
    """Stream event: a reply starts. The deltas that follow belong to it.

    Attributes:
        message_id: The `id` that the `Message` will have.
        model: The model that writes it.
    """

    message_id: str
    model: str


@dataclass(frozen=True, slots=True)
class MessageFinished:
    """Stream event: the reply is in the history.

    Attributes:
        message: The reply, as `messages` lists it.
    """

    message: Message


@dataclass(frozen=True, slots=True)
class CompactionStarted:
    """Stream event: `auto_compact` is summarizing the history. The summary is not streamed."""


@dataclass(frozen=True, slots=True)
class CompactionFinished:
    """Stream event: the compaction has ended.

    Attributes:
        succeeded: Whether the summary replaced the history in the prompt.
    """

    succeeded: bool


@dataclass(frozen=True, slots=True)
class SubAgentEvent:
    """Stream event: an event from the run of a sub-agent.

    Attributes:
        call: This session's call, in which the sub-agent runs.
        event: The sub-agent's event. It is itself a `SubAgentEvent` if sub-agents are nested.
    """

    call: Call
    event: "StreamEvent"


StreamEvent = (
    StepStarted
    | StepFinished
    | MessageStarted
    | MessageFinished
    | TextDelta
    | ReasoningDelta
    | ArgumentsDelta
    | Call
    | ToolResult
    | ToolsChanged
    | Retry
    | CompactionStarted
    | CompactionFinished
    | SubAgentEvent
    | RunResult[Any]
)
