"""The format-independent representation of a logged request, and the reasons for skipping an entry."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from enum import Enum
from typing import Literal, NamedTuple

from harness.model.content import JSON
from harness.model.messages import Receipt, Reply

_MAX_UNIX_SECONDS = 10**11  # A larger Unix timestamp is in milliseconds or a smaller unit.


class LogLocation(NamedTuple):
    """The file and the line at which a log entry starts."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


class LogSkipReason(Enum):
    """The reason that an entry was skipped. The value is the text in reports."""

    OTHER = "not a request for a model's reply"
    FAILED = "the request failed"
    NO_RESPONSE = "no response was logged, though the request may have been billed"
    UNRECORDED = "the drop-in could not write the request to its record"
    DUPLICATE = "the same request is in the log twice"
    CACHED = "answered by a gateway's own cache"
    TRUNCATED = "the file ends in the middle of an entry"
    INVALID_JSON = "not valid JSON"
    MALFORMED = "not in the shape that its API takes"
    NO_MODEL = "no model is named, in the body or in a 'url', 'path' or 'model' beside it"
    STATEFUL = "the history is stored at the vendor, not in the log"
    NO_BODY = "logged without the request's body"
    NO_LITELLM_PROMPT = (
        "logged by LiteLLM without the messages (set store_prompts_in_spend_logs, and not turn_off_message_logging)"
    )
    NO_SPAN_CONTENT = (
        "a span without gen_ai.input.messages (set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY)"
    )

    @property
    def may_be_billed(self) -> bool:
        """Whether the entry may represent a billed request that is in no other entry."""
        return self not in (LogSkipReason.OTHER, LogSkipReason.FAILED, LogSkipReason.DUPLICATE, LogSkipReason.CACHED)


RequestPurpose = Literal["reply", "compaction", "keep-alive", "failed", "auxiliary"]
LoggedChange = Literal["compaction", "history", "tools", "system", "setting"]


@dataclass(slots=True, repr=False)
class LoggedRequest:
    """One request that received a response. `host`, `path` and `headers` contain no credentials.

    A request log gives its `body`. A session log, such as a journal or a coding agent's transcript, has no bodies, and
    gives `program` and the fields after it instead.
    """

    location: LogLocation
    api: str
    """The name of the wire API. If a session log gives none that is known, the reader derives it from `model`."""
    model: str
    body: JSON = field(default_factory=dict)
    path: str = ""
    host: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    time: float | None = None
    reply: Reply | None = None
    receipt: Receipt = field(default_factory=Receipt)
    is_optimized: bool = False
    """Whether the drop-in modified the request. `receipt` then applies to the modified request."""
    is_optimizable: bool = True
    """False if it used a protocol that the drop-in cannot modify, which `path` and `body` do not indicate."""
    is_rebuilt: bool = False
    """Whether `body` was reconstructed from a logging tool's own format."""
    id: str = ""
    """The deduplication key, for formats that can log one request twice with different timestamps."""
    skip_reason: LogSkipReason | None = None
    """The reason that it cannot be replayed. `receipt` still counts, and `body` is empty or lacks the history."""
    previous_id: str = ""
    """The id of the response that it continues, if the vendor stores the history."""
    conversation_id: str = ""
    span_id: str = ""
    is_outside_run: bool = False
    """Whether a session sent it outside `run()`, as for a compaction, whose `conversation_id` may be a fork's."""
    program: str = ""
    """The `LogFormat.name` of a session log, which the reader sets, or "" for a request log."""
    project: str = ""
    """The name of the working directory, which labels the conversation."""
    parent_id: str = ""
    """The conversation that started `conversation_id`. The reader merges the two."""
    agent_id: str = ""
    """The sub-agent that sent it, or "" for the main agent. Each agent of a conversation has its own history."""
    purpose: RequestPurpose = "reply"
    """Only a "reply" extends the agent's history."""
    changes: tuple[LoggedChange, ...] = ()
    """The changes to the cached prefix since the agent's previous reply, as far as the log states them."""
    miss_reason: str = ""
    """The cause of a cache miss, as a journal recorded it."""
    is_simulated: bool = False
    """Whether the log states that the usage came from a simulator."""


class SkipEntryError(Exception):
    """Raised for an entry that has neither a replayable request nor usage to count."""

    def __init__(self, reason: LogSkipReason) -> None:
        self.reason = reason


def parse_timestamp(value: object) -> float | None:
    """Convert a timestamp to Unix seconds, or return None if it is invalid.

    Args:
        value: ISO 8601 or an HTTP date, by default in UTC, or a Unix time in seconds or a smaller unit.
    """
    if not isinstance(value, str | int | float):
        return None
    if not (isinstance(value, str) and ":" in value):
        with suppress(ValueError, OverflowError):
            return _convert_to_seconds(float(value))
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        try:
            timestamp = parse(str(value).strip())
            return (timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)).timestamp()
        except (ValueError, OverflowError):
            continue
    return None


def _convert_to_seconds(number: float) -> float | None:
    if not 0 <= number < math.inf:
        return None
    while number > _MAX_UNIX_SECONDS:
        number /= 1000
    return number
