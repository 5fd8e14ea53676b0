"""Accumulates the usage, cost and cache state of a conversation, request by request."""

from dataclasses import dataclass, field, replace
from decimal import Decimal

from harness.engine.events import Event, ReplyReceived, RequestPlanned, UsageRecorded
from harness.model.storage_keys import stored_as
from harness.model.usage import RequestCost, Usage
from harness.planning.cache_accounting import update_cache_state
from harness.planning.move import Move
from harness.planning.pricing.cost_model import CacheState

REQUEST_NOT_SENT = UsageRecorded("failed", reason="the request was planned but not sent")
"""The event that records that a planned request is not in flight. It creates no `RequestEntry`."""


@dataclass(frozen=True, slots=True)
class RequestEntry:
    """One element of `session.requests`.

    Attributes:
        purpose: "turn" if the response was added to the history, and otherwise why the request was made or failed.
        model: The model that the request was sent to.
        move: How the request communicated the offered tools. `move.why` is the reason.
        bill: The request's usage and cost, or None if the vendor rejected it.
        rewrite: Whether the request replaced the prompt prefix, which invalidates the cache.
        newly_offered: The names of the tools that were offered or redefined since the previous request.
        newly_retracted: The names of the tools that were retracted since the previous request.
        cache_ttl: The long cache TTL that was requested, in seconds, or None for the vendor's default.
    """

    purpose: str = field(metadata=stored_as("purpose"))
    model: str = field(metadata=stored_as("model"))
    move: Move = field(metadata=stored_as("move"))
    bill: RequestCost | None = field(metadata=stored_as("bill"))
    rewrite: bool = field(default=False, metadata=stored_as("rewrite"))
    newly_offered: tuple[str, ...] = field(default=(), metadata=stored_as("offered"))
    newly_retracted: tuple[str, ...] = field(default=(), metadata=stored_as("retracted"))
    cache_ttl: int | None = field(default=None, metadata=stored_as("ttl"))


@dataclass
class UsageTracker:
    """A conversation's requests, their total usage and cost, and the state of the vendor's cache."""

    entries: list[RequestEntry] = field(default_factory=list, metadata=stored_as("entries"))
    usage: Usage = field(default_factory=Usage, metadata=stored_as("usage"))
    cost: Decimal | None = field(default=Decimal(0), metadata=stored_as("cost"))
    simulated: bool = field(default=False, metadata=stored_as("simulated"))
    estimated: bool = field(default=False, metadata=stored_as("estimated"))
    cache: CacheState = field(default_factory=CacheState, metadata=stored_as("cache"))
    interrupted_prompt_tokens: int = field(default=0, metadata=stored_as("attempted"))
    """The prompt size of the last request if its response was interrupted. The vendor has probably cached it."""
    dropped_reasoning_count: int = field(default=0, metadata=stored_as("unbound"))
    """The vendor's latest cumulative count of the reasoning blocks that it dropped."""

    def record_response(
        self, entry: RequestEntry, plan: RequestPlanned, bill: RequestCost, unremovable_tokens: int | None = None
    ) -> None:
        """Add `entry` for a request whose response joined the history, and update the cache state.

        `unremovable_tokens` is the part of a first request that a compaction would keep, or None for all of it.
        """
        self._add_entry(entry)
        self.interrupted_prompt_tokens = 0
        self.cache = update_cache_state(
            self.cache,
            bill.usage,
            prompt_tokens=bill.prompt_tokens,
            request_time=plan.time,
            ttl=plan.ttl,
            is_rewrite=entry.rewrite,
            unremovable_tokens=unremovable_tokens,
        )

    def record_auxiliary_request(self, event: UsageRecorded, model: str) -> None:
        """Add an entry for a request to `model` that added nothing to the history, such as a keep-alive."""
        if event == REQUEST_NOT_SENT:
            return
        self._add_entry(RequestEntry(event.purpose, model, Move(why=event.reason), event.bill))
        if event.purpose == "keep-alive":
            self.cache = replace(
                self.cache,
                last_access_time=max(event.time, self.cache.last_access_time),
                keep_alive_count=self.cache.keep_alive_count + 1,
            )
        elif event.purpose == "failed" and event.bill:
            self.interrupted_prompt_tokens = event.bill.prompt_tokens

    def record_compaction(self) -> None:
        """Reset the cache state after a compaction replaced the history."""
        self.reset_history_size(0)
        self.cache = replace(self.cache, compaction_count=self.cache.compaction_count + 1)

    def reset_history_size(self, tokens: int) -> None:
        """Update the cache state after the history was truncated to `tokens`, or replaced if `tokens` is 0."""
        cumulative_tokens = self.cache.cumulative_history_tokens * tokens // max(self.cache.prompt_tokens, 1)
        self.cache = replace(
            self.cache,
            prompt_tokens=tokens,
            cached_tokens=tokens,
            output_tokens=0,
            hit=False,
            cumulative_history_tokens=cumulative_tokens,
        )
        self.interrupted_prompt_tokens = 0

    def _add_entry(self, entry: RequestEntry) -> None:
        self.entries.append(entry)
        bill = entry.bill
        if bill is None:
            return
        self.usage += bill.usage
        self.simulated |= bill.simulated
        self.estimated |= bill.estimated
        if self.cost is None or bill.cost is None:
            self.cost = None
        else:
            self.cost += bill.cost


def sum_request_costs(events: list[Event]) -> tuple[Usage, Decimal | None]:
    """Return the total usage and cost of the requests in `events`. The cost is None if any request's is."""
    bills = [event.bill for event in events if isinstance(event, ReplyReceived | UsageRecorded) and event.bill]
    costs = [bill.cost for bill in bills if bill.cost is not None]
    return sum((bill.usage for bill in bills), Usage()), sum(costs, Decimal(0)) if len(costs) == len(bills) else None
