"""The types that describe how the drop-in rewrites one request."""

from dataclasses import dataclass, field
from enum import IntEnum, StrEnum

from harness.dropin.reminders import Reminder
from harness.dropin.state import PromptSnapshot, StaticPrefixRecord
from harness.planning.move import Move


class Optimization(StrEnum):
    """A kind of change to a request. The values appear in the record's `mended` field."""

    TOOL_CHANGES = "tool changes"
    TOOL_ORDER = "tool order"
    BREAKPOINTS_ADDED = "markers"
    INSTRUCTIONS_MOVED = "instructions"
    LOADER_ADDED = "loader"
    ALLOW_LIST = "allow-list"
    REASONING_DROPPED = "reasoning"
    SYSTEM_TEXT_MOVED = "system text"
    TTL_EXTENDED = "ttl"
    EFFORT_APPENDED = "effort"
    WRITES_REMOVED = "unread writes"


class EnforcementLevel(IntEnum):
    """The weakest mechanism that may prevent calls to a tool that the client no longer lists."""

    REWRITE = 0
    """A new tool list without the tool."""
    VENDOR = 1
    """A native removal or an allow-list."""
    NOTICE = 2
    """A text notice to the model."""


@dataclass(frozen=True)
class RequestPlan:
    """The planner's decision for one attempt of a request."""

    prompt: PromptSnapshot
    move: Move
    expects_continuation: bool
    """Whether a later request is likely to read this request's history from the cache."""
    is_static_prefix_shared: bool
    """Whether a later request is likely to read the tools and the system prompt from the cache."""
    ttl: int | None
    static_prefix: StaticPrefixRecord | None
    """The record to save for a new tool set, for other conversations that use the same set."""
    reminders: list[Reminder] = field(default_factory=list)
    """The turn-scoped messages of earlier requests, which must be resent."""
    withholds_write: bool = False
    """Whether the history would have been written to the cache if rewriting were not suspended."""
    is_passthrough: bool = False
    """Whether to send the client's request unmodified."""
    passthrough_reason: str | None = None
    """The reason to report if the request is sent unmodified."""
