"""The inputs with which a test controls the simulator: scripted replies, injected faults and the clock."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from pydantic_core import from_json, to_json

FaultKind = Literal["status", "cut", "error_event", "malformed", "drop", "hang"]


@dataclass(frozen=True)
class Call:
    """A scripted tool call.

    Attributes:
        name: The tool's name as it appears in the request.
        arguments: The arguments. A string is sent as raw JSON text, even if it is malformed. For one of GPT's
            custom tools, it is the input text.
        id: The call id. By default the simulator generates one.
    """

    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)
    id: str | None = None

    def serialize_arguments(self, truncate: bool = False) -> str:
        """Return the arguments as JSON text.

        Args:
            truncate: Whether to return only the first half, as if the output token limit had been reached.
        """
        text = self.arguments if isinstance(self.arguments, str) else to_json(dict(self.arguments)).decode()
        return text[: len(text) // 2] if truncate else text

    def parse_arguments(self, truncate: bool = False) -> dict[str, Any] | None:
        """Return the arguments as a dict, or None if they are not a valid JSON object.

        Args:
            truncate: Whether to omit the last field, as if the output token limit had been reached.
        """
        try:
            value = from_json(self.serialize_arguments())
        except ValueError:
            return None
        if not isinstance(value, dict):
            return None
        if truncate and value:
            value.popitem()
        return value


@dataclass(frozen=True)
class Reply:
    """A scripted model response.

    Attributes:
        text: The assistant's text.
        calls: The tool calls.
        thinking: The reasoning text. If None, signed reasoning is added only where the model requires it.
        thinking_tokens: The billed reasoning tokens. If 0, they are estimated from `thinking`.
        stop: The stop reason: "length", "refusal", "pause", "context" or a vendor-specific value.
        hosted: The names of the hosted (server-side) tools that ran.
    """

    text: str = ""
    calls: Sequence[Call] = ()
    thinking: str | None = None
    thinking_tokens: int = 0
    stop: str | None = None
    hosted: Sequence[str] = ()


@dataclass(frozen=True)
class Fault:
    """An injected failure of one request.

    Attributes:
        status: The HTTP status of the error.
        message: The error message. The default is the reason phrase of `status`.
        code: The vendor's error code.
        retry_after: The value of the Retry-After header, in seconds.
        kind: The failure mode. "status" sends an error response, and "hang" sends it after `seconds`. "drop" closes the
            connection without a response. The others send a 200 whose body is truncated ("cut"), contains invalid JSON
            ("malformed") or ends with an error ("error_event").
        seconds: The delay of a "hang".

    Raises:
        ValueError: `kind` is unknown, or `status` is not an error status for a kind that sends it.
    """

    status: int = 500
    message: str | None = None
    code: str | None = None
    retry_after: float | None = None
    kind: FaultKind = "status"
    seconds: float = 0

    def __post_init__(self) -> None:
        if not 400 <= self.status <= 599 and self.kind in ("status", "hang"):
            raise ValueError(f"Fault status must be in the range 400 to 599, got {self.status}.")
        if self.kind not in get_args(FaultKind):
            raise ValueError(f"Unknown fault kind {self.kind!r}. Choose from: {', '.join(get_args(FaultKind))}.")


class SimulatedClock:
    """A manually advanced clock. Call it to get the time in seconds.

    Args:
        source: The base time, such as `time.time`. By default it is constant, so only `advance` changes the time.
    """

    def __init__(self, source: Callable[[], float] = lambda: 0.0) -> None:
        self._source = source
        self._offset_seconds = 0.0

    def __call__(self) -> float:
        """Return the current time in seconds."""
        return self._source() + self._offset_seconds

    def advance(self, seconds: float) -> None:
        """Move the clock forward.

        Args:
            seconds: The duration to add.
        """
        self._offset_seconds += seconds
