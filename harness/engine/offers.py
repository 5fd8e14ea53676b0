"""The tools that the application currently offers, independent of what has been sent to the model."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from harness.engine.events import ConversationForked, OfferAction, OfferChanged, ToolsDefined, UnsupportedToolsChanged
from harness.model.messages import DISPATCHER_TOOL, Call, Definition
from harness.model.storage_keys import stored_as

NO_EXPIRY = math.inf
RECOVERY_PHASE = -1
"""The id of the phase that replaces the phases that were open at a restart. The next `phase()` ends it.

A phase with a lower id is durable: another process opened it, so it stays open across a restart.
"""


@dataclass
class OfferScope:
    """The tools requested in one phase. A new tool of a toolset in `groups` is added to `names` automatically."""

    names: set[str] = field(default_factory=set, metadata=stored_as("names"))
    groups: set[str] = field(default_factory=set, metadata=stored_as("groups"))
    phase: int | None = field(default=None, metadata=stored_as("phase"))


@dataclass
class OfferState:
    """The known tools and their availability. A tool is offered if the innermost scope has it and it is available."""

    known: dict[str, Definition] = field(default_factory=dict, metadata=stored_as("known"))
    names_by_wire_name: dict[str, str] = field(default_factory=dict, metadata=stored_as("by_wire"))
    hosted: set[str] = field(default_factory=set, metadata=stored_as("hosted"))
    instructions: dict[str, str] = field(default_factory=dict, metadata=stored_as("instructions"))
    """The instructions of each skill or toolset, by its name."""
    revision: int = field(default=0, metadata=stored_as("revision"))
    """Incremented whenever `known` changes."""

    scopes: list[OfferScope] = field(default_factory=lambda: [OfferScope()], metadata=stored_as("levels"))
    """The base scope, followed by the scope of each open phase, innermost last."""
    pinned: set[str] = field(default_factory=set, metadata=stored_as("pinned"))
    """Internal tools that are offered in every scope."""
    phase_count: int = field(default=0, metadata=stored_as("phases_entered"))

    cooldowns: dict[str, float] = field(default_factory=dict, metadata=stored_as("timers"))
    """The time at which each tool's cooldown expires."""
    group_cooldowns: dict[str, float] = field(default_factory=dict, metadata=stored_as("group_timers"))
    """The time at which each toolset's cooldown expires. It also covers its instructions and new tools."""
    unreachable: set[str] = field(default_factory=set, metadata=stored_as("down"))
    """Tools whose server is unreachable, that their client no longer lists, or that `resume()` did not get."""
    unsupported: dict[str, str] = field(default_factory=dict, metadata=stored_as("set_aside"))
    """The reason for each tool that the endpoint does not support, by tool name."""
    filtered: set[str] = field(default_factory=set, metadata=stored_as("filtered"))
    """Tools that the session's `tool_filter` rejected when it was last evaluated."""
    has_filter: bool = field(default=False, metadata=stored_as("has_filter"))

    retracted: set[str] = field(default_factory=set, metadata=stored_as("retracted"))
    """Tools that the application retracted by name. Tool search must not offer them again."""
    retracted_groups: set[str] = field(default_factory=set, metadata=stored_as("retracted_groups"))
    permanently_retracted: set[str] = field(default_factory=set, metadata=stored_as("gone_for_good"))

    allowed_tools: frozenset[str] | None = field(default=None, metadata=stored_as("limit"))
    """In a sub-agent, the upper bound on the tools that it may offer. None in a root session."""
    revoked: dict[str, float] = field(default_factory=dict, metadata=stored_as("revoked"))
    """In a sub-agent, the expiry time of each retraction by an ancestor, by tool name."""

    @cached_property
    def current(self) -> dict[str, Definition]:
        """The offered tools in order of first definition. The same object is returned until an event is applied."""
        requested = self.scopes[-1].names
        if self.allowed_tools is not None:
            requested = requested & self.allowed_tools
        offered = (requested | self.pinned) - self.unavailable
        return {name: tool for name, tool in self.known.items() if name in offered}

    @property
    def unavailable(self) -> set[str]:
        """The tools that are not offered even if the innermost scope requests them."""
        return {*self.cooldowns, *self.unreachable, *self.unsupported, *self.revoked, *self.filtered}

    @property
    def client_tool_names(self) -> frozenset[str]:
        """The known tools that a client defined, whether or not they are offered."""
        return frozenset(name for name, definition in self.known.items() if definition.from_client)

    @property
    def undeclarable(self) -> set[str]:
        """The tools that no request may declare, not even as deferred. A filter cannot check an unreachable tool."""
        return {*self.unsupported, *self.filtered, *(self.unreachable if self.has_filter else ())}

    @property
    def temporarily_unavailable(self) -> set[str]:
        """The requested tools that are unavailable now, but will be offered again automatically."""
        return self.scopes[-1].names & {*self.unreachable, *self.cooldowns, *self.revoked}

    @property
    def active_instructions(self) -> dict[str, str]:
        """The instructions of the toolsets that are offered and not in cooldown, by toolset name."""
        groups = self.scopes[-1].groups - self.group_cooldowns.keys()
        return {group: text for group, text in self.instructions.items() if text and group in groups}

    def list_group_tools(self, group: str) -> list[str]:
        """Return the names of the known tools that belong to the toolset `group`."""
        return [name for name, tool in self.known.items() if tool.group == group]

    def resolve_tool_name(self, call: Call) -> str:
        """Return the application's name for the tool that `call` targets, unwrapping a dispatcher call."""
        wire_name = call.name
        if wire_name == DISPATCHER_TOOL.wire and isinstance(call.arguments.get("name"), str):
            wire_name = call.arguments["name"]
        return self.names_by_wire_name.get(wire_name, wire_name)

    def list_expirations(self, now: float) -> list[OfferChanged]:
        """Return the events that end the cooldowns and revocations that have expired at time `now`."""
        changes = []
        expired_tools, expired_groups = _list_expired(self.cooldowns, now), _list_expired(self.group_cooldowns, now)
        if expired_tools or expired_groups:
            changes.append(OfferChanged(OfferAction.END_COOLDOWN, expired_tools, expired_groups))
        if released := _list_expired(self.revoked, now):
            changes.append(OfferChanged(OfferAction.END_REVOCATION, released))
        return changes

    def recover_phases(self) -> list[OfferChanged]:
        """Return the events that replace the open phases after a restart, when their context managers are gone.

        A phase may have widened or narrowed the offered set, so only its intersection with the base scope and the
        durable phases is kept.
        """
        stale_phases = [
            scope.phase for scope in self.scopes if scope.phase is not None and scope.phase > RECOVERY_PHASE
        ]
        if not stale_phases:
            return []
        outer_scopes = [scope for scope in self.scopes if scope.phase is None or scope.phase < RECOVERY_PHASE]
        names = sorted(self.scopes[-1].names.intersection(*(scope.names for scope in outer_scopes)))
        groups = sorted(self.scopes[-1].groups.intersection(*(scope.groups for scope in outer_scopes)))
        # ENTER_PHASE comes first, so that a partial journal write cannot leave the wider set offered.
        enter_event = OfferChanged(OfferAction.ENTER_PHASE, tuple(names), tuple(groups), phase=RECOVERY_PHASE)
        return [enter_event, *(OfferChanged(OfferAction.EXIT_PHASE, phase=number) for number in stale_phases)]

    # State transitions

    def apply_event(self, event: ToolsDefined | OfferChanged | UnsupportedToolsChanged | ConversationForked) -> None:
        """Update the state for `event`, and invalidate the cached `current`."""
        match event:
            case ToolsDefined():
                self._define_tools(event)
            case OfferChanged():
                self._apply_change(event)
            case UnsupportedToolsChanged():
                self.unsupported = dict(event.reasons)
            case ConversationForked():
                self.allowed_tools = frozenset(event.allowed_tools)
                self.scopes = [OfferScope(set(event.allowed_tools), set(event.groups))]
        vars(self).pop("current", None)

    def _define_tools(self, event: ToolsDefined) -> None:
        self.instructions |= event.instructions
        self.revision += 1
        for tool in event.definitions:
            previous = self.known.get(tool.name)
            if previous and previous.from_client and not tool.from_client:
                # A client's offer of a name must not offer the application's tool that later takes that name.
                self._remove_from_scopes({tool.name}, ())
                previous = None
            self.known[tool.name] = tool
            self.names_by_wire_name[tool.wire] = tool.name
            if tool.hosted:
                self.hosted.add(tool.name)
            else:
                self.hosted.discard(tool.name)

            if previous is None and tool.group in self.group_cooldowns:
                self.cooldowns[tool.name] = self.group_cooldowns[tool.group]

            became_destructive = tool.destructive and not (previous and previous.destructive)
            for scope in self.scopes:
                if became_destructive:
                    scope.names.discard(tool.name)
                elif previous is None and tool.group in scope.groups:
                    scope.names.add(tool.name)

    def _apply_change(self, event: OfferChanged) -> None:
        names = set(event.names)
        match event.action:
            case OfferAction.OFFER:
                self._add_to_scopes(names, event.groups)
                self.retracted -= names
                self.retracted_groups.difference_update(event.groups)
                self.permanently_retracted -= names
                _clear_deadlines(self.cooldowns, names)
                _clear_deadlines(self.group_cooldowns, event.groups)
            case OfferAction.RETRACT:
                self._remove_from_scopes(names, event.groups)
                self.retracted |= names
                self.retracted_groups.update(event.groups)
                if event.permanent:
                    self.permanently_retracted |= names
            case OfferAction.START_COOLDOWN:
                _extend_deadlines(self.cooldowns, names, event.expires_at)
                _extend_deadlines(self.group_cooldowns, event.groups, event.expires_at)
            case OfferAction.END_COOLDOWN:
                _clear_deadlines(self.cooldowns, names)
                _clear_deadlines(self.group_cooldowns, event.groups)
            case OfferAction.MARK_UNREACHABLE:
                self.unreachable |= names
            case OfferAction.MARK_REACHABLE:
                self.unreachable -= names
            case OfferAction.FILTER_OUT:
                self.filtered |= names
                self.has_filter = True
            case OfferAction.FILTER_IN:
                self.filtered -= names
            case OfferAction.REMOVE_FILTER:
                self.filtered, self.has_filter = set(), False
            case OfferAction.ENTER_PHASE:
                self.scopes.append(OfferScope(names, set(event.groups), event.phase))
                self.phase_count += 1
                self.permanently_retracted -= names
            case OfferAction.EXIT_PHASE:  # Phases in concurrent tasks can exit in any order.
                self.scopes = [scope for scope in self.scopes if scope.phase != event.phase]
            case OfferAction.COLLAPSE_PHASES:
                self._collapse_scopes()
            case OfferAction.PIN:
                self.pinned |= names
            case OfferAction.REVOKE if event.expires_at:  # The ancestor's retraction is temporary.
                _extend_deadlines(self.revoked, names, event.expires_at)
                _extend_deadlines(self.group_cooldowns, event.groups, event.expires_at)
            case OfferAction.REVOKE:
                _extend_deadlines(self.revoked, names, NO_EXPIRY)
                self._remove_from_scopes(names, event.groups)
            case OfferAction.END_REVOCATION:  # The ancestor offered the tools again, or its cooldown expired.
                _clear_deadlines(self.revoked, names)

    def _add_to_scopes(self, names: set[str], groups: Iterable[str]) -> None:
        """Add `names` and `groups` to every scope, so that an explicit offer persists after the current phase."""
        for scope in self.scopes:
            scope.names |= names
            scope.groups.update(groups)

    def _remove_from_scopes(self, names: set[str], groups: Iterable[str]) -> None:
        for scope in self.scopes:
            scope.names -= names
            scope.groups.difference_update(groups)
        self.pinned -= names

    def _collapse_scopes(self) -> None:
        """Replay a restart inside a phase as releases up to 0.2.0 recorded it. Later ones use `recover_phases`."""
        base_scope, innermost = self.scopes[0], self.scopes[-1]
        retained = {name for name in innermost.names if name in base_scope.names or not self.known[name].destructive}
        self.scopes = [OfferScope(retained, innermost.groups)]


def _list_expired(deadlines: dict[str, float], now: float) -> tuple[str, ...]:
    return tuple(name for name, deadline in deadlines.items() if deadline <= now)


def _extend_deadlines(deadlines: dict[str, float], names: Iterable[str], deadline: float) -> None:
    for name in names:
        deadlines[name] = max(deadline, deadlines.get(name, deadline))


def _clear_deadlines(deadlines: dict[str, float], names: Iterable[str]) -> None:
    for name in names:
        deadlines.pop(name, None)
