"""The prompt's content: the committed exchanges, and the input that is pending for the next request.

The history strictly alternates inputs and replies. An input is assembled when its request is planned, and is committed
only with its reply. So a failed request leaves the history unchanged, and a tool change is always at a valid position.
"""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import NamedTuple

from harness.engine.call_batch import CallBatch
from harness.engine.events import (
    InputRejected,
    PromptTemplates,
    RequestPlanned,
    ResultScope,
    UserMessageAdded,
)
from harness.model.content import Part
from harness.model.messages import Input, Message, Reply, ResultStatus
from harness.model.storage_keys import stored_as
from harness.planning.cache_accounting import accumulate_unused_bytes
from harness.planning.injected_text import EMPTY_PLACEMENT, NO_INJECTED_TEXT, InjectedText, TextPlacement
from harness.planning.layout import PrefixLayout
from harness.planning.prompt_tools import Definitions, PromptToolState


@dataclass(frozen=True, slots=True)
class PromptPrefix:
    """The state that all requests since the last rewrite share, and statistics on the cost of keeping it."""

    prompt_tools: PromptToolState = field(default_factory=PromptToolState, metadata=stored_as("shown"))
    layout: PrefixLayout = field(default_factory=PrefixLayout, metadata=stored_as("layout"))
    start_index: int = field(default=0, metadata=stored_as("start"))
    """The index of the first exchange since the rewrite. Earlier ones are sent without native tool change items."""
    top_level_effort: str | None = field(default=None, metadata=stored_as("top_effort"))
    """The reasoning effort in the request's top-level field. Later changes are appended to the history."""
    effort: str | None = field(default=None, metadata=stored_as("effort"))
    skill_instructions: dict[str, str] = field(default_factory=dict, metadata=stored_as("skills"))
    """The active skill instructions that have been sent to the model, by skill name."""
    reasoning_reply_count: int = field(default=0, metadata=stored_as("reasoned"))
    """The number of replies since the rewrite that contain reasoning."""
    cumulative_unused_bytes: float = field(default=0, metadata=stored_as("rent"))
    """The bytes of unused tool definitions, summed over the requests that included them."""
    violation_count: int = field(default=0, metadata=stored_as("strikes"))
    """The number of replies that called a soft-removed tool."""
    prompt_tokens: int = field(default=0, metadata=stored_as("tokens"))
    """The prompt size of the last request."""


@dataclass(frozen=True, slots=True)
class HistoryExchange:
    """One input and its reply. `input` excludes the injected text, which `placement` inserts at render time."""

    input: Input = field(metadata=stored_as("input"))
    reply: Reply = field(metadata=stored_as("reply"))
    injected: InjectedText = field(default=NO_INJECTED_TEXT, metadata=stored_as("asides"))
    placement: TextPlacement = field(default=EMPTY_PLACEMENT, metadata=stored_as("placement"))
    message_count: int = field(default=0, metadata=stored_as("messages"))
    """The length of the message log after this reply was committed."""
    prefix: PromptPrefix | None = field(default=None, metadata=stored_as("prefix"))
    """The prefix after this reply was committed, which a rewind restores."""

    @property
    def moved_text(self) -> str:
        """The varying text of the system prompt in this exchange's request."""
        return self.placement.find_moved_text(self.injected)


class OutboxCounts(NamedTuple):
    """The number of outbox items of each kind in a request. More can be queued while the request is in flight."""

    messages: int
    instructions: int
    reminders: int


ZERO_COUNTS = OutboxCounts(0, 0, 0)


@dataclass(frozen=True, slots=True)
class PendingRequest:
    """The in-flight request: `exchanges` followed by `input`, which is None if it resumes a paused reply."""

    plan: RequestPlanned = field(metadata=stored_as("plan"))
    exchanges: list[HistoryExchange] = field(metadata=stored_as("exchanges"))
    input: Input | None = field(metadata=stored_as("input"))
    injected: InjectedText = field(metadata=stored_as("asides"))
    prefix: PromptPrefix = field(metadata=stored_as("prefix"))
    offered_at_request: Definitions = field(metadata=stored_as("sent"))
    """The tools that were offered when the request was planned."""
    outbox_counts: OutboxCounts = field(default=ZERO_COUNTS, metadata=stored_as("taken"))

    @property
    def placement(self) -> TextPlacement:
        """The placement of this request's injected text."""
        return self.plan.text.placement if self.plan.text else EMPTY_PLACEMENT


@dataclass
class Outbox:
    """The input that is queued for the next request, excluding tool results."""

    messages: list[UserMessageAdded] = field(default_factory=list, metadata=stored_as("said"))
    instructions: list[str] = field(default_factory=list, metadata=stored_as("instructions"))
    reminders: list[str] = field(default_factory=list, metadata=stored_as("reminders"))
    summary: str = field(default="", metadata=stored_as("summary"))
    """The summary of an unfinished turn."""
    continuation_prompt: str = field(default="", metadata=stored_as("nudge"))
    """The prompt that asks the model to continue an unfinished turn."""
    rejection: InputRejected | None = field(default=None, metadata=stored_as("blamed"))
    is_resent: bool = field(default=False, metadata=stored_as("is_resent"))
    """Whether the rejected input is in flight again, and so may still get a reply."""
    replacement_count: int = field(default=0, metadata=stored_as("withdrawals"))
    """The number of times since the last reply that a user message replaced rejected input."""

    @property
    def content(self) -> tuple[Part, ...]:
        """The parts of all queued user messages, in order."""
        return tuple(part for message in self.messages for part in message.parts)

    @property
    def injected(self) -> InjectedText:
        """The queued instructions, reminders, summary and continuation prompt."""
        if not (self.instructions or self.reminders or self.continuation_prompt):
            return NO_INJECTED_TEXT
        return InjectedText(
            tuple(self.instructions),
            tuple(self.reminders),
            summary=self.summary,
            continuation_prompt=self.continuation_prompt,
        )

    @property
    def counts(self) -> OutboxCounts:
        """The current number of queued items of each kind."""
        return OutboxCounts(len(self.messages), len(self.instructions), len(self.reminders))


@dataclass
class MessageLog:
    """The committed messages, as the application sees them. Compaction does not remove any."""

    messages: list[Message] = field(default_factory=list, metadata=stored_as("messages"))
    skipped_count: int = field(default=0, metadata=stored_as("skipped"))
    """The number of messages before `messages` that were not loaded, after restoring from a checkpoint."""
    first_live_index: int = field(default=0, metadata=stored_as("first_live"))
    """The first message that maps one-to-one to the prompt. A rewind to an earlier index rebuilds the history."""

    def __len__(self) -> int:
        return self.skipped_count + len(self.messages)

    def add_user_messages(self, events: list[UserMessageAdded]) -> None:
        """Append a user message for each of `events` that has content."""
        self.messages += [event.to_message() for event in events if event.content]

    def add_reply(self, reply: Reply, message_id: str | None, created_at: datetime | None, model: str | None) -> None:
        """Append `reply` as an assistant message."""
        content = (reply.text, *reply.media) if reply.text else reply.media
        status: ResultStatus = "interrupted" if reply.stop == "cancelled" else "ok"
        self.messages.append(Message("assistant", content, reply.calls, status, message_id, created_at, model))

    def pop_messages(self, index: int) -> list[Message]:
        """Remove and return the messages from `index` on."""
        removed = self.messages[index - self.skipped_count :]
        del self.messages[index - self.skipped_count :]
        return removed


@dataclass
class History:
    """The committed exchanges, the open tool calls, the queued input and the in-flight request."""

    exchanges: list[HistoryExchange] = field(default_factory=list, metadata=stored_as("exchanges"))
    prefix: PromptPrefix = field(default_factory=PromptPrefix, metadata=stored_as("prefix"))
    batch: CallBatch = field(default_factory=CallBatch, metadata=stored_as("batch"))
    outbox: Outbox = field(default_factory=Outbox, metadata=stored_as("outbox"))
    message_log: MessageLog = field(default_factory=MessageLog, metadata=stored_as("dialogue"))
    pending_request: PendingRequest | None = field(default=None, metadata=stored_as("draft"))
    rewrite_reason: str = field(default="first request", metadata=stored_as("needs_new_list"))
    """The reason that the next request must rewrite the prefix, or "" if the prefix is valid."""
    call_ids: set[str] = field(default_factory=set, metadata=stored_as("call_ids"))
    has_reply: bool = field(default=False, metadata=stored_as("was_answered"))
    """Whether any request has received a reply. Until then there is no cached prefix to invalidate."""
    notice_was_ignored: bool = field(default=False, metadata=stored_as("notes_failed"))
    """Whether the model has called a tool that was soft-removed by a notice alone."""

    @property
    def needs_rewrite(self) -> bool:
        """Whether the next request must rewrite the prompt prefix."""
        return bool(self.rewrite_reason)

    @property
    def last_reply(self) -> Reply | None:
        """The most recent committed reply, or None if there is none."""
        return self.exchanges[-1].reply if self.exchanges else None

    @property
    def is_paused(self) -> bool:
        """Whether the last reply has `stop == "pause"`, so that the next request must resume it."""
        return bool(self.exchanges) and self.exchanges[-1].reply.stop == "pause"

    @property
    def is_in_tool_loop(self) -> bool:
        """Whether the last reply made tool calls whose results have not been committed."""
        return bool(self.batch.calls)

    @property
    def has_pending_input(self) -> bool:
        """Whether there is a message, tool result or paused reply for the next request to send."""
        return bool(self.outbox.messages or self.outbox.continuation_prompt or self.batch.calls) or self.is_paused

    def build_pending_input(self) -> Input:
        """Build the next request's `Input` from the tool results and the queued user messages."""
        return Input(self.batch.get_ordered_results(), self.outbox.content, position=len(self.exchanges))

    def list_pending_messages(self) -> list[Message]:
        """Return the uncommitted tool results and user messages, in prompt order."""
        return [
            *self.batch.build_result_messages(),
            *(message.to_message() for message in self.outbox.messages if message.content),
        ]

    def list_message_ids(self) -> list[str | None]:
        """Return the ids of the loaded and the pending messages."""
        return [message.id for message in (*self.message_log.messages, *self.list_pending_messages())]

    def uses_feature(self, feature: str) -> bool:
        """Return whether disabling the capability `feature` would change the committed prompt."""
        inputs = [exchange.input for exchange in self.exchanges[self.prefix.start_index :]]
        placements = [exchange.placement for exchange in self.exchanges]
        match feature:
            case "native":
                return any(input.added or input.removed for input in inputs)
            case "native_removal":
                return any(input.removed for input in inputs)
            case "inline":
                return any(not addition.known for input in inputs for addition in input.added)
            case "effort_updates":
                return any(input.effort for input in inputs)
            case "reveal" | "deferral":
                return self.prefix.prompt_tools.declared.loader
            case "system_messages":
                return any(placement.system or placement.reminders for placement in placements)
            case "turn_scoped":
                return any(placement.reminders for placement in placements)
            case "reasoning_survives":
                return self.prefix.layout.keeps_reasoning
            case "strict":
                return self.prefix.layout.strict
        return feature.startswith("quirks.") and bool(self.prefix.layout.quirks.get(feature.removeprefix("quirks.")))

    # State transitions

    def add_user_message(self, message: UserMessageAdded, templates: PromptTemplates) -> None:
        """Queue `message`. If it has content, it replaces any input that the vendor rejected."""
        if self.outbox.rejection and message.content and not self.outbox.is_resent:
            self._remove_rejected_input(self.outbox.rejection, templates.omitted_content)
        self.outbox.messages.append(message)

    def _remove_rejected_input(self, rejection: InputRejected, placeholder: str) -> None:
        outbox, results = self.outbox, self.batch.results
        outbox.messages = [
            message for index, message in enumerate(outbox.messages) if index not in rejection.message_indexes
        ]
        outbox.rejection = None
        outbox.replacement_count += 1
        if rejection.result_scope == ResultScope.NONE:
            return
        keeps_text = rejection.result_scope == ResultScope.MEDIA
        for call_id, result in results.items():
            parts = (part if keeps_text and isinstance(part, str) else placeholder for part in result.content)
            results[call_id] = replace(result, content=tuple(parts))

    def commit_reply(self, reply: Reply, *, prompt_tokens: int, is_violation: bool, model: str | None = None) -> None:
        """Commit the pending request and `reply` to the history.

        Args:
            reply: The normalized reply.
            prompt_tokens: The prompt size of the request.
            is_violation: Whether `reply` called a soft-removed tool.
            model: The model that wrote `reply`.

        Raises:
            ValueError: If no request is pending.
        """
        request = self.pending_request
        if request is None:
            raise ValueError("Cannot commit a reply: no request is pending.")
        cumulative_unused_bytes = accumulate_unused_bytes(
            self.prefix.cumulative_unused_bytes,
            self.prefix.prompt_tools,
            request.prefix.prompt_tools,
            is_rewrite=request.plan.move.rewrites,
        )
        prefix = replace(
            request.prefix,
            reasoning_reply_count=request.prefix.reasoning_reply_count + int(reply.reasoned),
            cumulative_unused_bytes=cumulative_unused_bytes,
            violation_count=request.prefix.violation_count + int(is_violation),
            prompt_tokens=prompt_tokens,
        )
        if request.input is None:
            self._extend_paused_reply(reply, prefix)
        else:
            self._add_exchange(request, request.input, reply, prefix, model)

        complete_reply = self.exchanges[-1].reply
        calls = () if complete_reply.stop == "pause" else complete_reply.calls
        self.batch = CallBatch({call.id: call for call in calls}, request.offered_at_request)
        self.call_ids.update(self.batch.calls)
        self.prefix, self.pending_request = prefix, None
        self.rewrite_reason, self.has_reply = "", True
        self.outbox.rejection, self.outbox.replacement_count = None, 0

    def _add_exchange(
        self, request: PendingRequest, input: Input, reply: Reply, prefix: PromptPrefix, model: str | None
    ) -> None:
        outbox, message_log = self.outbox, self.message_log
        message_count, instruction_count, reminder_count = request.outbox_counts
        message_log.messages += self.batch.build_result_messages()
        message_log.add_user_messages(outbox.messages[:message_count])
        message_log.add_reply(reply, request.plan.message_id, datetime.fromtimestamp(request.plan.time, UTC), model)
        if outbox.summary or outbox.continuation_prompt or request.plan.move.condense:
            message_log.first_live_index = len(message_log)

        self.exchanges = request.exchanges
        self.exchanges.append(
            HistoryExchange(input, reply, request.injected, request.placement, len(message_log), prefix)
        )
        del outbox.messages[:message_count], outbox.instructions[:instruction_count], outbox.reminders[:reminder_count]
        outbox.summary = outbox.continuation_prompt = ""

    def _extend_paused_reply(self, continuation: Reply, prefix: PromptPrefix) -> None:
        first = self.exchanges[-1].reply
        items = None
        # A cancelled reply keeps only its text, since its items can have hosted calls without results.
        if continuation.stop != "cancelled" and (first.items is not None or continuation.items is not None):
            items = (*(first.items or ()), *(continuation.items or ()))
        complete_reply = replace(
            continuation,
            text=first.text + continuation.text,
            calls=() if continuation.stop == "cancelled" else first.calls + continuation.calls,
            items=items,
            citations=first.citations + continuation.citations,
            media=first.media + continuation.media,
        )
        self.exchanges[-1] = replace(self.exchanges[-1], reply=complete_reply, prefix=prefix)
        [paused] = self.message_log.pop_messages(len(self.message_log) - 1)
        self.message_log.add_reply(complete_reply, paused.id, paused.created_at, paused.model)

    def invalidate_prefix(self, reason: str, templates: PromptTemplates) -> None:
        """Force the next request to rewrite the prefix, as after a model switch, and record `reason`."""
        if self.is_paused:
            # A different prompt cannot resume a paused reply, whose hosted calls may lack results: keep only its text.
            paused = self.exchanges[-1]
            ended = replace(paused, reply=Reply(paused.reply.text or templates.empty_reply))
            self.exchanges = [*self.exchanges[:-1], ended]
            self.outbox.continuation_prompt = templates.continuation_prompt
        self.prefix = replace(
            self.prefix, prompt_tools=self.prefix.prompt_tools.clear_tool_list(), cumulative_unused_bytes=0
        )
        self.pending_request = None
        self.outbox.rejection, self.outbox.replacement_count = None, 0
        if self.has_reply:
            self.rewrite_reason = reason
