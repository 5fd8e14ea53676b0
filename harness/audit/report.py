"""The data types of an audit's result."""

import datetime
from array import array
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal, NamedTuple

from harness.audit.causes import TTL_EXPIRED, UNKNOWN_CAUSE, MissCause, PromptChange
from harness.audit.costs import ZERO_COST, TokenCost
from harness.audit.logs import LoggedRequest, LogLocation, SkippedEntries
from harness.audit.ranking.candidate import CandidateModel
from harness.audit.ranking.profile import UsageProfile
from harness.model.usage import Usage

Grouping = Literal["conversation", "day", "model"]
MAX_TIMESTAMP = 10**10
"""A later time, like one before 1970, is a logger's placeholder and has no date."""


@dataclass(frozen=True)
class PrefixBreak:
    """A request that did not extend its predecessor's prefix. `loss` includes what the drop-in would have saved."""

    location: LogLocation
    previous_location: LogLocation
    model: str
    change: PromptChange
    loss: TokenCost


class CacheMiss(NamedTuple):
    """The cost of one cause in one request. `detail` describes the change, and never quotes a message."""

    cause: MissCause
    amount: TokenCost
    detail: str = ""
    is_saved_by_dropin: bool = False


class AuditedRequest(NamedTuple):
    """The part of a request that the report aggregates."""

    location: LogLocation
    time: float | None
    program: str
    project: str
    model: str
    usage: Usage
    cost: Decimal | None
    misses: Sequence[CacheMiss]

    @classmethod
    def from_request(
        cls, request: LoggedRequest, usage: Usage, cost: Decimal | None, misses: Sequence[CacheMiss]
    ) -> "AuditedRequest":
        """Combine the identifying fields of `request` with the results of its analysis."""
        time = request.time if request.time and 0 < request.time < MAX_TIMESTAMP else None
        return cls(request.location, time, request.program, request.project, request.model, usage, cost, misses)


@dataclass
class AuditFinding:
    """The total cost of one cause: either the part that the drop-in saves, or the remainder."""

    cause: MissCause
    is_saved_by_dropin: bool
    most_expensive: CacheMiss
    most_expensive_location: LogLocation
    amount: TokenCost = ZERO_COST
    request_count: int = 0
    conversation_ids: set[Hashable] = field(default_factory=set)
    programs: set[str] = field(default_factory=set)
    """The programs whose session logs have this cause, and "" for a request log."""


@dataclass(slots=True)
class UsageTotals:
    """The sums over a group of requests. `cost` is None if none of them has a price."""

    request_count: int = 0
    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    cost: Decimal | None = None
    miss_cost: Decimal = Decimal(0)

    @property
    def prompt(self) -> int:
        """The sum of the prompt sizes."""
        return self.input + self.cache_read + self.cache_write


@dataclass(slots=True)
class AuditedConversation:
    """A top-level conversation, with the data for its chart."""

    name: str
    start_time: float | None
    totals: UsageTotals = field(default_factory=UsageTotals)
    tokens: "array[int]" = field(default_factory=lambda: array("q"))
    """For each request in turn, the tokens that were read from the cache, written to it and uncached."""
    misses: list[tuple[int, CacheMiss]] = field(default_factory=list)
    """Each miss, with the index of its request."""


@dataclass
class RequestCounts:
    """Request counts for each condition that limits the accuracy of the report."""

    replayed: int = 0
    from_sessions: int = 0
    """Requests from session logs, which have usage and no bodies."""
    from_simulator: int = 0
    """Those of `from_sessions` that a simulator answered."""
    usage_only: int = 0
    """Requests from request logs that could not be replayed, but have usage."""
    without_usage: int = 0
    without_time: int = 0
    with_tools: int = 0
    tools_omitted: int = 0
    """Requests with tool calls in the history, in a conversation that never declares a tool."""
    rebuilt: int = 0
    through_gateway: int = 0
    passthrough: int = 0
    already_optimized: int = 0
    without_breakpoints: int = 0
    partly_priced: int = 0
    """Requests that also incurred a charge with no known price, such as a hosted tool's."""
    untracked: int = 0
    """Requests that continue a conversation that was evicted at `MAX_CONVERSATIONS`."""
    unpriced: Counter[str] = field(default_factory=Counter)
    """Requests with no known price, by model."""
    apis: Counter[str] = field(default_factory=Counter)


@dataclass
class AuditReport:
    """The result of an audit. Costs cover the requests whose model has a price, and are None if no request does."""

    input_cost: TokenCost = ZERO_COST
    """The cost of the input tokens."""
    saving: TokenCost = ZERO_COST
    """The cost that the drop-in would have saved. Negative if the drop-in would have cost more."""
    already_saved: TokenCost = ZERO_COST
    long_ttl_saving: Decimal | None = None
    """The net saving from the long TTL, or None if no request could have changed to it."""
    breaks: list[PrefixBreak] = field(default_factory=list)
    skipped: list[SkippedEntries] = field(default_factory=list)
    counts: RequestCounts = field(default_factory=RequestCounts)
    price_sources: set[str] = field(default_factory=set)
    file_counts: Counter[str] = field(default_factory=Counter)
    """The number of session logs that were read, by program."""
    unreadable: list[str] = field(default_factory=list)
    """A sentence for each file that was found in a directory but could not be read."""
    models: dict[str, CandidateModel] = field(default_factory=dict)
    profile: UsageProfile = field(default_factory=UsageProfile)
    conversations: dict[Hashable, AuditedConversation] = field(default_factory=dict)
    by_day: defaultdict[datetime.date | None, UsageTotals] = field(default_factory=lambda: defaultdict(UsageTotals))
    by_model: defaultdict[str, UsageTotals] = field(default_factory=lambda: defaultdict(UsageTotals))
    _findings: dict[tuple[MissCause, bool], AuditFinding] = field(default_factory=dict)

    def add_request(self, conversation_id: Hashable, request: AuditedRequest) -> None:
        """Add `request` to the findings, and to the totals of its conversation, its local date and its model."""
        conversation = self.conversations.get(conversation_id)
        if conversation is None:
            name = _format_conversation_name(conversation_id, request)
            conversation = self.conversations[conversation_id] = AuditedConversation(name, request.time)
        miss_cost = None
        for miss in request.misses:
            self._add_miss(conversation_id, request, miss)
            conversation.misses.append((conversation.totals.request_count, miss))
            if miss.amount.cost_usd:
                miss_cost = miss.amount.cost_usd + (miss_cost or 0)

        usage, cost = request.usage, request.cost
        read, written, uncached = usage.cache_read or 0, usage.cache_write or 0, usage.input or 0
        conversation.tokens.extend((read, written, uncached))
        day = None if request.time is None else datetime.date.fromtimestamp(request.time)
        for totals in (conversation.totals, self.by_day[day], self.by_model[request.model]):
            totals.request_count += 1
            totals.input += uncached
            totals.cache_read += read
            totals.cache_write += written
            totals.output += usage.output or 0
            if cost is not None:
                totals.cost = cost if totals.cost is None else totals.cost + cost
            if miss_cost:
                totals.miss_cost += miss_cost

    def _add_miss(self, conversation_id: Hashable, request: AuditedRequest, miss: CacheMiss) -> None:
        key = (miss.cause, miss.is_saved_by_dropin)
        if key not in self._findings:
            self._findings[key] = AuditFinding(*key, miss, request.location)
        finding = self._findings[key]
        finding.amount += miss.amount
        finding.request_count += 1
        finding.conversation_ids.add(conversation_id)
        finding.programs.add(request.program)
        if miss.amount.sort_key > finding.most_expensive.amount.sort_key:
            finding.most_expensive, finding.most_expensive_location = miss, request.location

    @property
    def findings(self) -> list[AuditFinding]:
        """The findings by descending cost."""
        return sorted(self._findings.values(), key=lambda finding: finding.amount.sort_key, reverse=True)

    def list_conversations(self) -> list[AuditedConversation]:
        """Return the conversations by descending cost."""
        return sorted(self.conversations.values(), key=lambda item: _get_sort_key(item.totals), reverse=True)

    def list_groups(self, grouping: Grouping) -> list[tuple[str, UsageTotals]]:
        """Return the name and the totals of each group: days in order, and the others by descending cost."""
        if grouping == "day":
            return sorted((str(day or "unknown"), totals) for day, totals in self.by_day.items())
        if grouping == "model":
            return sorted(self.by_model.items(), key=lambda item: _get_sort_key(item[1]), reverse=True)
        return [(conversation.name, conversation.totals) for conversation in self.list_conversations()]

    @property
    def request_count(self) -> int:
        """The number of requests, without those that are only in `counts.usage_only`."""
        return self.counts.replayed + self.counts.from_sessions

    @property
    def conversation_count(self) -> int:
        """The number of top-level conversations."""
        return len(self.conversations)

    @property
    def cost(self) -> Decimal | None:
        """The total cost."""
        costs = [totals.cost for totals in self.by_model.values() if totals.cost is not None]
        return sum(costs, Decimal(0)) if costs else None

    def get_avoidable_cost(self, finding: AuditFinding) -> Decimal | None:
        """Return the saving from the fix for `finding`, or None if it has no price. An expiry's fix is the long TTL."""
        cost = finding.amount.cost_usd
        if cost is None or finding.is_saved_by_dropin:
            return cost
        if finding.cause is TTL_EXPIRED:
            return min(max(self.long_ttl_saving or Decimal(0), Decimal(0)), cost)
        return cost if finding.cause.is_avoidable else Decimal(0)

    @property
    def avoidable_cost(self) -> Decimal:
        """The sum of `get_avoidable_cost` over the findings, in US dollars."""
        return sum(filter(None, map(self.get_avoidable_cost, self.findings)), Decimal(0))

    @property
    def cost_with_dropin(self) -> Decimal | None:
        """The total cost minus the saving, or None if the cost is unknown or the log has only sessions."""
        if self.cost is None or (self.counts.from_sessions and not self.counts.replayed):
            return None
        return self.cost - (self.saving.cost_usd or 0)

    @property
    def lacks_tools(self) -> bool:
        """Whether the replayed requests appear to omit the tool definitions."""
        return (self.counts.replayed > 0 and not self.counts.with_tools) or self.counts.tools_omitted > 0

    @property
    def skipped_request_count(self) -> int:
        """The number of skipped entries that may be billed requests."""
        return sum(skipped.count for skipped in self.skipped if skipped.reason.may_be_billed)

    @property
    def is_lower_bound(self) -> bool:
        """Whether `cost` omits something that may have been billed."""
        counts = self.counts
        is_incomplete = bool(counts.unpriced or counts.partly_priced or self.unreadable)
        return is_incomplete or self.skipped_request_count > counts.usage_only

    @property
    def has_unchecked_requests(self) -> bool:
        """Whether some request could not be read, or compared with its predecessor."""
        return bool(self.skipped_request_count or self.counts.untracked or self.unreadable)

    @property
    def is_complete(self) -> bool:
        """Whether every request was checked, and every miss has a known cause."""
        return not (self.lacks_tools or self.has_unchecked_requests or (UNKNOWN_CAUSE, False) in self._findings)


def _get_sort_key(totals: UsageTotals) -> tuple[Decimal, int]:
    return totals.cost or Decimal(0), totals.prompt


def _format_conversation_name(conversation_id: Hashable, first_request: AuditedRequest) -> str:
    if not first_request.program:
        return str(first_request.location)
    return f"{conversation_id} ({first_request.project})" if first_request.project else str(conversation_id)
