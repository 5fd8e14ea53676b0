"""Compares a request with the previous one of its conversation, and predicts how the next one will differ."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import msgspec

from harness.dropin.conversation_index import ConversationMatch
from harness.dropin.request_parser import ParsedRequest
from harness.dropin.state import ClientHabits, TransientTail
from harness.dropin.system_planner import SystemPlan
from harness.model.usage import Usage
from harness.planning.pricing.cost_model import PriceRatios

MIN_INVALIDATION_STREAK = 3
"""The number of consecutive cache invalidations after which the client's own cache writes are removed."""
_RATE_DECAY_FACTOR = 0.5


def identify_application(request: ParsedRequest, system: SystemPlan) -> str:
    """Return a hash of the stable part of the system prompt, ignoring digits."""
    text: object = system.split.stable
    if not system.split.stable:
        text = [request.head.system, request.contents[: request.system_item_count]]
    return hashlib.sha256(msgspec.json.encode(text).translate(None, b"0123456789")).hexdigest()[:12]


@dataclass(frozen=True)
class RequestComparison:
    """The differences between `request` and the earlier requests in `match`, other than those of the tools.

    `habits` is what was known before this request.
    """

    request: ParsedRequest
    match: ConversationMatch
    system: SystemPlan
    habits: ClientHabits
    ratios: PriceRatios

    @property
    def is_history_edited(self) -> bool:
        """Whether the client dropped or edited an item that precedes the previous request's input."""
        return self.match.is_history_edited and not self.habits.has_harmless_edits

    @property
    def is_prefix_changed(self) -> bool:
        """Whether the system text before the history differs from that of the previous request."""
        latest = self.match.latest
        if latest is None or latest.prefix_digest == self.system.prefix_digest:
            return False
        # A request that was sent unmodified had all of its text before the history, including what could have moved.
        return bool(self.request.head.late_system) or latest.stable_system_digest != self.system.stable_digest

    @property
    def unmoved_text_reason(self) -> str | None:
        """Why a change to the system prompt invalidated the cache, or None if there was none."""
        if not self.is_prefix_changed or self.request.previous_id:
            return None
        if self.request.head.is_stored and not self.request.system_texts:
            return "the system prompt changed, and it cannot be moved in a request that the vendor stores"
        return "the system prompt changed, and the text cannot be moved on this model or would cost more"

    @property
    def invalidates_cache(self) -> bool:
        """Whether the client made a change that invalidates the cached history, and would do so again if repeated."""
        return self.is_history_edited or (self.is_prefix_changed and not self.system.is_change_moved)

    @property
    def expects_recurrence(self) -> bool:
        """Whether the next request is likely enough to extend this one that a cache write lowers the expected cost."""
        rate = self._recurrence_rates[self.invalidates_cache]
        if rate is None:  # This is the first invalidation, so assume that its interval repeats.
            rate = 1 - 1 / max(1, self.habits.request_count)
        return rate * (1 - self.ratios.read) >= self.ratios.write - 1

    @property
    def has_unread_writes(self) -> bool:
        """Whether even the client's own breakpoints in the history write entries that are not read."""
        return not self.expects_recurrence and self._invalidation_streak >= MIN_INVALIDATION_STREAK

    @cached_property
    def transient_tail(self) -> TransientTail:
        """The end of this request's history that the next request is not expected to repeat."""
        request, tails = self.request, self._transient_tails
        tail = tails.get(_get_tail_key(request.mid_loop)) or next(iter(tails.values()), TransientTail())
        end = len(request.items) - tail.item_count
        if end < max(request.input_range.start, request.system_item_count + 1):
            return TransientTail()
        return tail if tail.part_count < request.items[end - 1].part_count else TransientTail(tail.item_count)

    def update_habits(self, usage: Usage, moved_tokens: float) -> ClientHabits:
        """Return the habits after this request, which had `usage` and sent `moved_tokens` of system text uncached."""
        latest, habits = self.match.latest, self.habits
        is_stable_text_changed = latest is not None and latest.stable_system_digest != self.system.stable_digest
        is_text_unchanged = latest is not None and latest.system_text_digest == self.request.system_text_digest
        has_harmless_edits = habits.has_harmless_edits or self.is_edit_harmless(usage)
        return ClientHabits(
            layout=self.system.layout,
            has_system_changed=habits.has_system_changed or is_stable_text_changed,
            stable_system_request_count=1 if is_stable_text_changed else habits.stable_system_request_count + 1,
            moved_text_cost=is_text_unchanged * habits.moved_text_cost + moved_tokens * (1 - self.ratios.read),
            anchor_index=self.system.anchor_index,
            transient_tails={} if has_harmless_edits else self._transient_tails,
            has_harmless_edits=has_harmless_edits,
            request_count=habits.request_count + 1,
            invalidation_streak=self._invalidation_streak,
            recurrence_rates=self._recurrence_rates,
        )

    def is_edit_harmless(self, usage: Usage) -> bool:
        """Return whether `usage` shows a read of the whole previous cache entry, although the history changed."""
        latest = self.match.latest
        if latest is None or not (self.match.is_history_edited or any(self.match.changed_tail)):
            return False
        is_complete_entry = latest.history_was_cached and not any(latest.transient_tail)
        return is_complete_entry and 0 < latest.cached_tokens <= (usage.cache_read or 0)

    @cached_property
    def _transient_tails(self) -> dict[str, TransientTail]:
        latest, tails = self.match.latest, self.habits.transient_tails
        if latest is None or self.match.is_history_edited or self.habits.has_harmless_edits:
            return tails
        return {**tails, _get_tail_key(latest.was_mid_loop): self.match.changed_tail}

    @property
    def _invalidation_streak(self) -> int:
        earlier_streak = 0 if self.match.has_skipped_steps else self.habits.invalidation_streak
        return earlier_streak + 1 if self.invalidates_cache else 0

    @cached_property
    def _recurrence_rates(self) -> tuple[float | None, float | None]:
        rates = list(self.habits.recurrence_rates)
        if self.match.latest is None:
            return rates[0], rates[1]
        was_invalidation, has_recurred = self.habits.invalidation_streak > 0, not self.invalidates_cache
        observations = [(was_invalidation, has_recurred)]
        if self.match.has_skipped_steps:  # A request that could not be identified extended the latest one.
            observations = [(was_invalidation, True), (False, has_recurred)]
        for index, outcome in observations:
            rate = rates[index]
            rates[index] = _RATE_DECAY_FACTOR * (0.5 if rate is None else rate) + (1 - _RATE_DECAY_FACTOR) * outcome
        return rates[0], rates[1]


def _get_tail_key(mid_loop: bool) -> str:
    return "loop" if mid_loop else "turn"
