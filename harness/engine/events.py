"""Event types: the source of truth for a conversation, and the content of its journal records.

All other engine state is derived from events, so replaying them yields the same next request. To keep that true across
releases and capability changes, an event stores all injected text and its position exactly as sent.
"""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Literal

from harness.model.content import JSON, Part
from harness.model.messages import Call, Definition, Message, Reply, ResultStatus
from harness.model.settings import Settings
from harness.model.storage_keys import stored_as
from harness.model.usage import RequestCost
from harness.planning.injected_text import EMPTY_PLACEMENT, TextPlacement
from harness.planning.layout import PrefixLayout
from harness.planning.move import Move

# Configuration. `Settings` is also an event.


@dataclass(frozen=True, slots=True)
class PromptTemplates:
    """The fixed texts that keep a history well formed. A conversation keeps the templates that it started with."""

    continuation_prompt: str = field(metadata=stored_as("go_on"))
    empty_reply: str = field(metadata=stored_as("no_reply"))
    omitted_content: str = field(metadata=stored_as("left_out"))
    fork_reply: str = field(metadata=stored_as("handover"))
    summary_heading: str = field(metadata=stored_as("summary_heading"))
    summary_reply: str = field(metadata=stored_as("summary_answer"))
    tool_history_heading: str = field(metadata=stored_as("work_heading"))


@dataclass(frozen=True, slots=True)
class FeatureDropped:
    """The capability `feature` is disabled, because the endpoint rejected it or it caused repeated cache misses."""

    feature: str = field(metadata=stored_as("feature"))
    reason: str = field(metadata=stored_as("why"))


@dataclass(frozen=True, slots=True)
class PrefixInvalidated:
    """The prompt prefix cannot be reused, so the next request declares a new tool list."""

    reason: str = field(metadata=stored_as("why"))


@dataclass(frozen=True, slots=True)
class ConversationForked:
    """The preceding events belong to the parent. Later requests may offer only `allowed_tools`."""

    allowed_tools: tuple[str, ...] = field(metadata=stored_as("limit"))
    groups: tuple[str, ...] = field(default=(), metadata=stored_as("groups"))


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """A serialized `ConversationState` that lets a reader skip earlier events, if it supports this `version`."""

    version: int = field(metadata=stored_as("shape"))
    state: str = field(repr=False, metadata=stored_as("state"))


# Tools


@dataclass(frozen=True, slots=True)
class ToolsDefined:
    """New or redefined tools. `instructions` maps a toolset name to its instructions."""

    definitions: tuple[Definition, ...] = field(metadata=stored_as("definitions"))
    instructions: dict[str, str] = field(default_factory=dict, metadata=stored_as("instructions"))


class OfferAction(StrEnum):
    """The operation that an `OfferChanged` event applies. The values are stored in journals."""

    OFFER = "offer"
    RETRACT = "retract"
    START_COOLDOWN = "back_off"
    END_COOLDOWN = "lapse"
    MARK_UNREACHABLE = "down"
    MARK_REACHABLE = "up"
    ENTER_PHASE = "enter"
    EXIT_PHASE = "leave"
    COLLAPSE_PHASES = "settle"
    """Occurs only in journals that releases up to 0.2.0 wrote."""
    PIN = "pin"
    """Offer an internal tool in every phase."""
    REVOKE = "revoke"
    """Apply an ancestor's retraction in a sub-agent."""
    END_REVOCATION = "release"
    FILTER_OUT = "filter_out"
    """Withhold tools that `tool_filter` now rejects."""
    FILTER_IN = "filter_in"
    """Stop withholding tools that `tool_filter` now accepts."""
    REMOVE_FILTER = "remove_filter"
    """Stop withholding any filtered tool, since the session was resumed with `tool_filter=None`."""


@dataclass(frozen=True, slots=True)
class OfferChanged:
    """The offered set changed: `action` applies to the tools in `names` and the toolsets in `groups`."""

    action: OfferAction = field(metadata=stored_as("action"))
    names: tuple[str, ...] = field(default=(), metadata=stored_as("names"))
    groups: tuple[str, ...] = field(default=(), metadata=stored_as("groups"))
    expires_at: float = field(default=0.0, metadata=stored_as("until"))
    phase: int = field(default=0, metadata=stored_as("phase"))
    permanent: bool = field(default=False, metadata=stored_as("for_good"))


@dataclass(frozen=True, slots=True)
class UnsupportedToolsChanged:
    """Replaces the set of tools that the endpoint does not support. `reasons` maps a tool name to the reason."""

    reasons: dict[str, str] = field(metadata=stored_as("reasons"))


# Messages and history


@dataclass(frozen=True, slots=True)
class UserMessageAdded:
    """A user message. `suffix` is text that the library appends, such as a structured output schema."""

    content: tuple[Part, ...] = field(metadata=stored_as("content"))
    suffix: str = field(default="", metadata=stored_as("addendum"))
    message_id: str | None = field(default=None, compare=False, metadata=stored_as("message_id"))
    created_at: datetime | None = field(default=None, compare=False, metadata=stored_as("created_at"))

    @classmethod
    def from_message(cls, message: Message) -> "UserMessageAdded":
        """Create the event that queues the user message `message` again."""
        return cls(message.content, message_id=message.id, created_at=message.created_at)

    def to_message(self) -> Message:
        """Return the message as the application sees it, without `suffix`."""
        return Message("user", self.content, id=self.message_id, created_at=self.created_at)

    @property
    def parts(self) -> tuple[Part, ...]:
        """The content as it is sent, including `suffix`."""
        return (*self.content, self.suffix) if self.suffix else self.content


@dataclass(frozen=True, slots=True)
class InstructionAdded:
    """An application instruction. It persists, unless `once` limits it to the next request."""

    text: str = field(metadata=stored_as("text"))
    once: bool = field(default=False, metadata=stored_as("once"))


class ResultScope(StrEnum):
    """The parts of the pending tool results that a rejection covers. The values are stored in journals."""

    NONE = "nothing"
    MEDIA = "media"
    ALL = "everything"


@dataclass(frozen=True, slots=True)
class InputRejected:
    """The vendor rejected part of the pending input, which the next user message will replace.

    Attributes:
        message_indexes: The indexes of the rejected messages in `Outbox.messages`.
        result_scope: The parts of the pending tool results to replace with a placeholder.
    """

    message_indexes: tuple[int, ...] = field(default=(), metadata=stored_as("messages"))
    result_scope: ResultScope = field(default=ResultScope.NONE, metadata=stored_as("results"))


@dataclass(frozen=True, slots=True)
class HistoryImported:
    """`messages` replace the history. Every call in them has a result, a valid name and a unique id."""

    messages: tuple[Message, ...] = field(metadata=stored_as("messages"))
    truncated_results: tuple[tuple[int, tuple[Part, ...]], ...] = field(default=(), metadata=stored_as("cut"))
    """The message index and truncated content of each result that exceeds `max_result_chars`."""


@dataclass(frozen=True, slots=True)
class HistoryRewound:
    """The messages from `index` on are removed."""

    index: int = field(metadata=stored_as("index"))


@dataclass(frozen=True, slots=True)
class HistoryCompacted:
    """A summary replaces the older part of the history.

    Attributes:
        summary: The summary text.
        covered_message_count: The number of pending user messages that the summary also replaces.
        continues_turn: Whether a turn is unfinished, so that the model is prompted to continue it.
        kept_exchange_count: The number of most recent exchanges that are kept verbatim.
    """

    summary: str = field(metadata=stored_as("summary"))
    covered_message_count: int = field(default=0, metadata=stored_as("covers"))
    continues_turn: bool = field(default=False, metadata=stored_as("goes_on"))
    kept_exchange_count: int = field(default=0, metadata=stored_as("keep"))


# Requests


@dataclass(frozen=True, slots=True)
class RunStateChanged:
    """A run started or ended. Only a session with a journal records this, for the journal's readers."""

    is_running: bool = field(metadata=stored_as("is_running"))


@dataclass(frozen=True, slots=True)
class PlannedText:
    """The text that the library generated for one request, and the placement of all injected text."""

    notice: str = field(default="", metadata=stored_as("note"))
    tool_descriptions: str = field(default="", metadata=stored_as("description"))
    skill_instructions: tuple[str, ...] = field(default=(), metadata=stored_as("guidance"))
    placement: TextPlacement = field(default=EMPTY_PLACEMENT, metadata=stored_as("placement"))
    updated_placements: tuple[tuple[int, TextPlacement], ...] = field(default=(), metadata=stored_as("earlier"))
    """New placements for earlier exchanges, by index, as after a switch to a model without system messages."""


@dataclass(frozen=True, slots=True)
class RequestPlanned:
    """A request is about to be sent. It is provisional until `ReplyReceived`. Only a rewrite has a `layout`."""

    move: Move = field(metadata=stored_as("move"))
    time: float = field(metadata=stored_as("time"))
    ttl: int | None = field(default=None, metadata=stored_as("ttl"))
    text: PlannedText | None = field(default=None, metadata=stored_as("words"))
    layout: PrefixLayout | None = field(default=None, metadata=stored_as("layout"))
    message_id: str | None = field(default=None, compare=False, metadata=stored_as("message_id"))
    """The id of the reply's message. A paused reply that this request resumes keeps its own id."""


@dataclass(frozen=True, slots=True)
class ReplyReceived:
    """The reply to the last planned request, with its cost."""

    reply: Reply = field(metadata=stored_as("reply"))
    bill: RequestCost = field(metadata=stored_as("bill"))
    vendor_dropped_reasoning_count: int = field(default=0, metadata=stored_as("unbound"))
    """The cumulative number of reasoning items that the vendor reports having dropped."""


UsagePurpose = Literal["failed", "rejected", "unusable", "discarded", "keep-alive", "compaction", "sub-agent"]


@dataclass(frozen=True, slots=True)
class UsageRecorded:
    """A request that added nothing to the history. `bill` is None if the vendor rejected it without charge.

    `provider`, `model` and `host` are set for a sub-agent's request, since its endpoint can differ from the session's.
    """

    purpose: UsagePurpose = field(metadata=stored_as("purpose"))
    bill: RequestCost | None = field(default=None, metadata=stored_as("bill"))
    reason: str = field(default="", metadata=stored_as("why"))
    time: float = field(default=0.0, metadata=stored_as("time"))
    provider: str = field(default="", metadata=stored_as("provider"))
    model: str = field(default="", metadata=stored_as("model"))
    host: str = field(default="", metadata=stored_as("host"))


# Tool calls


class CallStage(StrEnum):
    """The lifecycle stage of a tool call that has no result yet. The values are stored in journals."""

    NEW = "new"
    AWAITING_APPROVAL = "asked"
    APPROVED = "approved"
    STARTED = "began"
    SUSPENDED = "suspended"
    """The call's sub-agent awaits approvals or external results for its own calls."""
    AWAITING_RESULT = "external"
    """The call of an external tool awaits its result from the application."""


@dataclass(frozen=True, slots=True)
class CallStageChanged:
    """A call moved to `stage`. `call_batch.STAGE_TRANSITIONS` lists the valid transitions."""

    call_id: str = field(metadata=stored_as("call"))
    stage: CallStage = field(metadata=stored_as("stage"))


@dataclass(frozen=True, slots=True)
class CallEdited:
    """A hook, or the approver if `by_approver`, replaced the arguments of a call."""

    call_id: str = field(metadata=stored_as("call"))
    arguments: JSON = field(metadata=stored_as("arguments"))
    by_approver: bool = field(default=False, metadata=stored_as("by_approver"))


@dataclass(frozen=True, slots=True)
class CallSuspended:
    """The sub-agent of a call awaits approval of `pending_calls`. `journal` is the serialized sub-agent."""

    call_id: str = field(metadata=stored_as("call"))
    pending_calls: tuple[Call, ...] = field(metadata=stored_as("waiting"))
    journal: str = field(repr=False, metadata=stored_as("journal"))


@dataclass(frozen=True, slots=True)
class NestedCallDecided:
    """The approval or denial of `nested_call_id`, which the suspended call `call_id` waits for."""

    call_id: str = field(metadata=stored_as("call"))
    nested_call_id: str = field(metadata=stored_as("inner"))
    approved: bool = field(metadata=stored_as("approved"))
    reason: str = field(default="", metadata=stored_as("reason"))
    arguments: JSON | None = field(default=None, metadata=stored_as("arguments"))
    content: tuple[Part, ...] | None = field(default=None, metadata=stored_as("content"))
    """For an external call, its result, which is an error unless `approved`."""


@dataclass(frozen=True, slots=True)
class CallFinished:
    """A call's result, as it is sent to the model. If `content` was truncated, `full_text` has the original text."""

    call_id: str = field(metadata=stored_as("call"))
    content: tuple[Part, ...] = field(metadata=stored_as("content"))
    status: ResultStatus = field(default="ok", metadata=stored_as("status"))
    full_text: str = field(default="", repr=False, metadata=stored_as("whole"))
    message_id: str | None = field(default=None, compare=False, metadata=stored_as("message_id"))
    created_at: datetime | None = field(default=None, compare=False, metadata=stored_as("created_at"))


Event = (
    Settings
    | PromptTemplates
    | FeatureDropped
    | PrefixInvalidated
    | ConversationForked
    | Checkpoint
    | ToolsDefined
    | OfferChanged
    | UnsupportedToolsChanged
    | UserMessageAdded
    | InstructionAdded
    | InputRejected
    | HistoryImported
    | HistoryRewound
    | HistoryCompacted
    | RunStateChanged
    | RequestPlanned
    | ReplyReceived
    | UsageRecorded
    | CallStageChanged
    | CallEdited
    | CallSuspended
    | NestedCallDecided
    | CallFinished
)
