"""Computes which tools a sub-agent's ancestors have revoked, and when each revocation expires.

A revocation is an ancestor's retraction or phase as recorded in a sub-agent. The ancestor's offer releases it, and the
sub-agent's offer does not. A toolset or skill has a cooldown while it is retracted for a number of seconds.
The caller of each function must hold the session tree's lock.
"""

from collections.abc import Mapping
from enum import Enum, auto
from itertools import takewhile

from harness.engine.events import ConversationForked, OfferAction, OfferChanged
from harness.engine.offers import NO_EXPIRY, OfferScope, OfferState
from harness.runtime.core.event_log import EventLog

_PHASE_END_TIME = 1e15
"""The stored `expires_at` of a phase revocation. No clock reaches it, so only `apply_parent_phase` releases one."""


class RevocationExpiry(Enum):
    """The condition on which a revocation ends."""

    TIMER = auto()
    PHASE_END = auto()
    NEVER = auto()

    @classmethod
    def from_time(cls, expires_at: float) -> "RevocationExpiry":
        """Decode an expiry time of `OfferState.revoked` or `OfferState.group_cooldowns`."""
        if expires_at == _PHASE_END_TIME:
            return cls.PHASE_END
        return cls.TIMER if expires_at < _PHASE_END_TIME else cls.NEVER


def build_revocation(name: str, expires_at: float) -> OfferChanged:
    """Return the event that revokes the tool `name` until an expiry time, which may be `NO_EXPIRY`."""
    return OfferChanged(OfferAction.REVOKE, (name,), expires_at=0.0 if expires_at == NO_EXPIRY else expires_at)


def is_permanently_revoked(offers: OfferState, name: str) -> bool:
    """Return whether an ancestor has retracted the tool `name` without a time limit."""
    return offers.revoked.get(name) == NO_EXPIRY


def find_phase_revocations(expiry_times: Mapping[str, float]) -> set[str]:
    """Return the names in `expiry_times` that are revoked until an ancestor's phase ends."""
    return {name for name in expiry_times if _get_expiry(expiry_times, name) is RevocationExpiry.PHASE_END}


def _get_expiry(expiry_times: Mapping[str, float], name: str) -> RevocationExpiry:
    """Return the expiry of `name`. An absent name is equivalent to an expired timer."""
    return RevocationExpiry.from_time(expiry_times.get(name, 0))


def _list_ancestor_offers(event_log: EventLog) -> list[OfferState]:
    return [ancestor.state.offers for ancestor in event_log.iter_lineage() if ancestor is not event_log]


def is_toolset_revoked(event_log: EventLog, toolset_name: str, permitted_names: tuple[str, ...]) -> bool:
    """Return whether an ancestor has retracted the toolset, and none of its tools is in `permitted_names`."""
    if not any(toolset_name in offers.retracted_groups for offers in _list_ancestor_offers(event_log)):
        return False
    return set(permitted_names).isdisjoint(event_log.state.offers.list_group_tools(toolset_name))


def build_inherited_cooldowns(event_log: EventLog, toolset_names: tuple[str, ...]) -> list[OfferChanged]:
    """Return the events that would reapply the ancestors' cooldowns of `toolset_names` to this sub-agent."""
    names_in_cooldown = [name for name in toolset_names if name in event_log.state.offers.group_cooldowns]
    return [
        OfferChanged(OfferAction.REVOKE, groups=(name,), expires_at=offers.group_cooldowns[name])
        for offers in _list_ancestor_offers(event_log)
        for name in names_in_cooldown
        if name in offers.group_cooldowns
    ]


def recompute_cooldowns(event_log: EventLog, toolset_names: set[str]) -> None:
    """Rebuild the timers of `toolset_names` from the retractions that still apply.

    A timer holds only the latest expiry time, so one retraction cannot be removed from it directly.
    """
    if not toolset_names:
        return
    sorted_names = tuple(sorted(toolset_names))
    cooldowns = build_inherited_cooldowns(event_log, sorted_names)
    not_offered_since = set(toolset_names)
    for event in takewhile(lambda event: not isinstance(event, ConversationForked), reversed(event_log.engine.events)):
        if isinstance(event, OfferChanged) and event.action == OfferAction.OFFER:
            not_offered_since.difference_update(event.groups)
        elif isinstance(event, OfferChanged) and event.action == OfferAction.START_COOLDOWN:
            retracted_names = tuple(name for name in event.groups if name in not_offered_since)
            if retracted_names and event.expires_at > event_log.tree.clock():
                cooldowns.append(OfferChanged(OfferAction.REVOKE, groups=retracted_names, expires_at=event.expires_at))
    for change in (OfferChanged(OfferAction.END_COOLDOWN, groups=sorted_names), *cooldowns):
        event_log.engine.record_event(change)


def recompute_revocations(event_log: EventLog, parent_offers: OfferState, names: set[str]) -> None:
    """Release the tools `names`, then revoke again those that are still unavailable in the parent."""
    if names:
        event_log.engine.record_event(OfferChanged(OfferAction.END_REVOCATION, tuple(sorted(names))))
    for name in sorted(names):
        if expires_at := max(parent_offers.cooldowns.get(name, 0), parent_offers.revoked.get(name, 0)):
            event_log.engine.record_event(build_revocation(name, expires_at))


def convert_timers_to_revocations(event_log: EventLog) -> None:
    """Convert the timers that a new sub-agent copied from its parent, so that only the parent can end them early."""
    timers = dict(event_log.state.offers.cooldowns)
    for name, expires_at in timers.items():
        event_log.engine.record_event(OfferChanged(OfferAction.REVOKE, (name,), expires_at=expires_at))
    if timers:
        event_log.engine.record_event(OfferChanged(OfferAction.END_COOLDOWN, tuple(timers)))


def apply_parent_phase(event_log: EventLog, parent_offers: OfferState, inherited: OfferScope) -> None:
    """Revoke the `inherited` tools that an ancestor's phase excludes, and release those that it no longer excludes."""
    offers = event_log.state.offers
    names = find_phase_revocations(parent_offers.revoked)
    toolset_names = find_phase_revocations(parent_offers.group_cooldowns)
    if len(parent_offers.scopes) > 1:
        names |= inherited.names - parent_offers.scopes[-1].names
        toolset_names |= inherited.groups - parent_offers.scopes[-1].groups
    # A client's tool that is no longer listed is treated like a tool that a phase excludes: it may return.
    names |= {name for name in parent_offers.unreachable if name in offers.known and offers.known[name].from_client}

    recompute_revocations(event_log, parent_offers, find_phase_revocations(offers.revoked) - names)
    recompute_cooldowns(event_log, find_phase_revocations(offers.group_cooldowns) - toolset_names)

    new_names = _find_expiring_by_timer(offers.revoked, names)
    new_toolset_names = _find_expiring_by_timer(offers.group_cooldowns, toolset_names)
    if new_names or new_toolset_names:
        event_log.engine.record_event(
            OfferChanged(OfferAction.REVOKE, new_names, new_toolset_names, expires_at=_PHASE_END_TIME)
        )


def _find_expiring_by_timer(expiry_times: Mapping[str, float], names: set[str]) -> tuple[str, ...]:
    """Return, sorted, the `names` that have no revocation or only a timed one."""
    return tuple(sorted(name for name in names if _get_expiry(expiry_times, name) is RevocationExpiry.TIMER))
