"""Decides where one request's cache breakpoints belong, and which TTL they have."""

from dataclasses import dataclass
from functools import cached_property

from harness.dropin.comparison import RequestComparison
from harness.dropin.endpoints import ModelEndpoint
from harness.dropin.request_plan import RequestPlan
from harness.dropin.state import StaticPrefixRecord, StepRecord, TransientTail
from harness.planning import planner
from harness.planning.cache_accounting import ASSUMED_CACHE_TTL_SECONDS
from harness.planning.move import Move


@dataclass(frozen=True)
class CachePolicy:
    """The cache decisions for the request in `comparison`, which continues `previous_step` at time `now`."""

    endpoint: ModelEndpoint
    comparison: RequestComparison
    previous_step: StepRecord
    static_prefix: StaticPrefixRecord | None
    now: float

    # Existing cache entries

    @property
    def is_expired(self) -> bool:
        """Whether the previous step's cache entry has certainly been evicted."""
        return self.previous_step.cache.is_expired(self.endpoint.caps, self.now)

    @property
    def may_be_expired(self) -> bool:
        """Whether the TTL of that entry has elapsed. Some vendors retain an entry for longer."""
        return self.now - self.previous_step.cache.last_access_time > self._get_ttl(self.previous_step)

    def _get_ttl(self, step: StepRecord) -> int:
        return step.cache.ttl or self.endpoint.caps.cache_ttl or ASSUMED_CACHE_TTL_SECONDS

    @property
    def is_direct_continuation(self) -> bool:
        """Whether the request extends the previous step by one reply."""
        previous = self.comparison.match.previous
        return previous is not None and not previous.unseen_replies

    @property
    def is_static_prefix_cached(self) -> bool:
        """Whether the drop-in wrote a cache entry for the tools and the system prompt, and it has not expired."""
        return self.static_prefix is not None and self.static_prefix.is_cached and self.is_static_prefix_recent

    @property
    def is_static_prefix_recent(self) -> bool:
        """Whether a request with the same tools and system prompt was sent within the cache TTL."""
        ttl = self.endpoint.caps.cache_ttl or ASSUMED_CACHE_TTL_SECONDS
        return self.static_prefix is not None and self.now - self.static_prefix.time <= ttl

    def continues_cached_history(self, move: Move) -> bool:
        """Return whether the conversation has a cache entry to read, or will probably read the one `move` writes."""
        step, previous = self.previous_step, self.comparison.match.previous
        if not (previous and previous.prompt and step.history_was_cached and step.cached_tokens):
            return False
        if self.may_be_expired or step.missed_cache:
            return False
        if previous.prompt.layout.deferred_tools and self.client_tracks_history:
            return True  # The client writes anyway, and removing the loader would invalidate the cached tools.
        if self.comparison.invalidates_cache:
            return False
        return not move.rewrites or (step.has_unchanged_tools and not self.comparison.is_prefix_changed)

    @property
    def has_unmodified_entry(self) -> bool:
        """Whether the latest request was sent unmodified, and cached the same tools and system prompt."""
        latest, request = self.comparison.match.latest, self.comparison.request
        if latest is None or latest.prompt_key or not request.is_cacheable:
            return False
        is_recent = self.now - latest.cache.last_access_time <= self._get_ttl(latest)
        return is_recent and next(reversed(latest.tool_list_uses), None) == request.prefix_versions[-1]

    @property
    def continues_unmodified_history(self) -> bool:
        """Whether the unmodified request would read all that its predecessor, which was also unmodified, cached."""
        match, request = self.comparison.match, self.comparison.request
        if not self.is_direct_continuation or any(match.changed_tail) or request.head.late_system:
            return False
        return self.has_unmodified_entry and self.previous_step.history_was_cached and self.client_tracks_history

    def expects_cache_read(self, plan: RequestPlan) -> bool:
        """Return whether a request that is sent according to `plan` should read the previous step's entry."""
        previous = self.comparison.match.previous
        is_entry_repeated = previous is not None and previous.changed_tail <= self.previous_step.transient_tail
        is_effort_kept = (
            previous
            and previous.prompt
            and previous.prompt.patch.top_level_effort == plan.prompt.patch.top_level_effort
        )
        return (
            is_entry_repeated
            and bool(is_effort_kept)
            and not (plan.is_passthrough or plan.move.rewrites or self.may_be_expired)
        )

    def get_cached_item_count(self, move: Move) -> tuple[int, bool]:
        """Return the number of the client's items in the previous step's entry, and whether it has the next splices."""
        step, previous = self.previous_step, self.comparison.match.previous
        if previous is None or move.rewrites or self.is_expired or not step.history_was_cached:
            return 0, False
        if previous.changed_tail > step.transient_tail:
            return 0, False
        item_count = step.history.base_count + len(step.history.tail) - step.transient_tail.item_count
        return item_count, not any(step.transient_tail)

    # New cache entries

    def expects_continuation(self, ttl: int | None) -> bool:
        """Return whether a later request is likely to read this request's history if it is cached with `ttl`."""
        comparison = self.comparison
        if not ((self.is_direct_continuation or comparison.match.is_history_edited) and comparison.expects_recurrence):
            return False
        return bool(comparison.request.mid_loop or ttl or not self.is_expired or self.previous_step.was_within_ttl)

    @cached_property
    def client_ttl(self) -> int | None:
        """The long TTL if every breakpoint of the client requests it, and otherwise None."""
        breakpoints = self.comparison.request.all_breakpoints
        is_long = breakpoints and all(map(self.endpoint.splicer.is_long, breakpoints))
        return self.endpoint.caps.long_ttl if is_long else None

    def choose_ttl(self, move: Move, *, is_losing: bool) -> int | None:
        """Return the long TTL if the client requests it or the conversation's pauses justify it, and otherwise None."""
        endpoint, cache = self.endpoint, self.previous_step.cache
        if self.client_ttl or (self.comparison.request.all_breakpoints and not self._can_replace_breakpoints):
            return self.client_ttl
        if not self.comparison.expects_recurrence or (is_losing and (move.rewrites or self.is_expired)):
            return None
        return planner.choose_cache_ttl(move, endpoint.settings, endpoint.caps, cache, self.comparison.ratios, self.now)

    def extends_ttl(self, ttl: int | None) -> bool:
        """Return whether `ttl` replaces the TTL of the client's own breakpoints."""
        return ttl != self.client_ttl and bool(self.comparison.request.all_breakpoints)

    # The client's breakpoints

    @property
    def client_tracks_history(self) -> bool:
        """Whether the client's last breakpoint is at the end of the history, or has moved since the previous step."""
        request = self.comparison.request
        index = request.breakpoint_index
        return index == len(request.items) or index not in (0, self.previous_step.breakpoint_index)

    @property
    def has_history_breakpoint(self) -> bool:
        """Whether the request keeps a breakpoint of the client that tracks the end of the history."""
        return self.client_tracks_history and not self.replaces_breakpoints

    @property
    def history_breakpoint_count(self) -> int:
        """The number of the client's breakpoints in the history, including an automatic one."""
        request = self.comparison.request
        return len(request.history_breakpoints) + request.head.marks_end

    @cached_property
    def transient_tail(self) -> TransientTail:
        """The end of the history that the drop-in excludes from the cache entry."""
        if not self._can_replace_breakpoints:
            return TransientTail()
        is_last_item_changed = self.adds_user_text and self.comparison.request.items[-1].kind == "user"
        return max(self.comparison.transient_tail, TransientTail(int(is_last_item_changed)))

    @cached_property
    def replaces_breakpoints(self) -> bool:
        """Whether the client's last breakpoint would write an entry that the next request cannot read."""
        request, tail = self.comparison.request, self.transient_tail
        if not (self._can_replace_breakpoints and request.breakpoint_index):
            return False
        if self.comparison.has_unread_writes:
            return True
        if request.head.marks_end and self.adds_user_text:
            return True
        return any(tail) and request.breakpoint_index > self._recurring_item_count

    @cached_property
    def removed_breakpoint_indexes(self) -> frozenset[int]:
        """The indexes of the client's items whose breakpoints are removed."""
        request, latest = self.comparison.request, self.comparison.match.latest
        if not (self.replaces_breakpoints and request.head.needs_markers):
            return frozenset()
        if latest and self.comparison.has_unread_writes:  # A breakpoint that stays on one item may still be read.
            indexes = request.marked_indexes
            return frozenset(index for index in indexes if request.items[index].identity not in latest.marked_items)
        return frozenset(index for index in request.marked_indexes if index >= self._recurring_item_count)

    @property
    def misses_unmodified_history(self) -> bool:
        """Whether every history entry that the client's own breakpoints wrote has a tail that it has since changed."""
        comparison = self.comparison
        if not (self._can_replace_breakpoints and any(comparison.match.changed_tail) and self.replaces_breakpoints):
            return False
        return not comparison.habits.has_harmless_edits and self.removed_breakpoint_indexes.issuperset(
            comparison.request.marked_indexes
        )

    @property
    def adds_user_text(self) -> bool:
        """Whether moved text is added to the last item, which the next request therefore does not repeat."""
        return self.comparison.request.head.moved_text_role == "user" and bool(self.comparison.system.uncached_text)

    @property
    def _recurring_item_count(self) -> int:
        """The number of leading items that the next request is expected to repeat completely."""
        tail = self.transient_tail
        return len(self.comparison.request.items) - tail.item_count - bool(tail.part_count)

    @property
    def _can_replace_breakpoints(self) -> bool:
        request, endpoint = self.comparison.request, self.endpoint
        # Where breakpoints are optional, a client that sets any controls the cache itself.
        is_client_controlled = bool(request.previous_id or (request.all_breakpoints and not request.head.needs_markers))
        return endpoint.splicer.places_markers and endpoint.caps.breakpoints and not is_client_controlled
