"""Creates sub-agents: copies the parent's events, and fixes the set of tools that the sub-agent may offer."""

from collections.abc import Callable
from dataclasses import replace

from harness.engine.engine import Engine
from harness.engine.events import (
    Checkpoint,
    ConversationForked,
    Event,
    FeatureDropped,
    OfferAction,
    OfferChanged,
    ToolsDefined,
)
from harness.engine.offers import OfferScope
from harness.model.errors import LimitError
from harness.model.options import apply_options
from harness.providers.endpoint import Endpoint
from harness.runtime.components import SessionComponents
from harness.runtime.core.event_log import ChildPurpose, EventLog, atomic
from harness.runtime.core.hook_dispatcher import SessionReference
from harness.runtime.core.model_connection import KeywordOptions, reset_vendor_settings
from harness.runtime.core.system_function import create_system_function
from harness.runtime.registry import revocations
from harness.runtime.registry.selection import ToolLike, Tools
from harness.runtime.registry.tool_registry import ToolRegistry

MAX_SUBAGENT_DEPTH = 8


def spawn_subagent(
    parent: SessionComponents,
    get_session: SessionReference,
    offered: Tools | None,
    *,
    fork: bool,
    endpoint: Endpoint | None,
    options: KeywordOptions,
) -> SessionComponents:
    """Create a sub-agent, which has the parent's history if `fork` is true. It cannot change the parent's tools.

    It uses `endpoint`, or else the parent's. `options` has the settings that differ from the parent's, and "context".
    """
    if len(parent.event_log.path) > MAX_SUBAGENT_DEPTH:
        raise LimitError(
            f"Sub-agents can nest {MAX_SUBAGENT_DEPTH} deep at most. Omit the tool that creates them from offered=."
        )
    if fork:
        parent.event_log.load_skipped_events()
    select_events = _get_all_events if fork else _build_events_without_history
    child = _create_child(parent, select_events, get_session, "sub-agent", endpoint)
    with child.release_on_error():
        child.connection.system_function = (
            create_system_function(options["system"], options["context"])
            if "system" in options
            else parent.connection.system_function
        )
        items = None if offered is None else child.registry.connect_tools(offered)
        _restrict_child(child.registry, items, fork=fork, options=options)
    return child


def spawn_summarizer(parent: SessionComponents, *, fork: bool) -> SessionComponents:
    """Create the internal sub-agent that summarizes the parent. Hooks receive the parent as its session."""
    select_events = _get_events_since_checkpoint if fork else _build_events_without_history
    child = _create_child(parent, select_events, parent.get_session, "compaction")
    _restrict_child(child.registry, None if fork else [], fork=fork, options={})
    return child


@atomic
def _create_child(
    parent: SessionComponents,
    select_events: Callable[[Engine], list[Event]],
    get_session: SessionReference,
    purpose: ChildPurpose,
    endpoint: Endpoint | None = None,
) -> SessionComponents:
    """Copy the parent's tools and add the child to the tree in one atomic step, so that it misses no retraction."""
    parent_log = parent.event_log
    parent_log.check_open()
    parent.registry.refresh_offers()
    engine = Engine(select_events(parent_log.engine))
    event_log = EventLog(engine, parent_log.tree, parent_log.plugins, parent=parent_log, purpose=purpose)
    return SessionComponents(event_log, endpoint or parent.connection.endpoint, get_session, parent)


def _get_all_events(engine: Engine) -> list[Event]:
    return engine.events


def _get_events_since_checkpoint(engine: Engine) -> list[Event]:
    events = engine.events
    checkpoint_indexes = (index for index in reversed(range(len(events))) if isinstance(events[index], Checkpoint))
    return events[next(checkpoint_indexes, 0) :]


def _build_events_without_history(engine: Engine) -> list[Event]:
    """Return events that reproduce the settings and the current tool state of `engine`, with an empty history."""
    state = engine.state
    offers, innermost_phase = state.offers, state.offers.scopes[-1]
    events: list[Event] = [
        state.settings,
        state.templates,
        ToolsDefined(tuple(offers.known.values()), dict(offers.instructions)),
    ]
    events += [FeatureDropped(feature, reason) for feature, reason in state.dropped_features.items()]
    if offers.allowed_tools is not None:
        events.append(ConversationForked(tuple(offers.allowed_tools)))
    events.append(OfferChanged(OfferAction.ENTER_PHASE, tuple(innermost_phase.names), tuple(innermost_phase.groups)))
    events.append(OfferChanged(OfferAction.MARK_UNREACHABLE, tuple(offers.unreachable)))
    if offers.has_filter:
        events.append(OfferChanged(OfferAction.FILTER_OUT, tuple(offers.filtered)))
    events += [
        OfferChanged(OfferAction.START_COOLDOWN, (name,), expires_at=expires_at)
        for name, expires_at in offers.cooldowns.items()
    ]
    events += [
        OfferChanged(OfferAction.START_COOLDOWN, groups=(name,), expires_at=expires_at)
        for name, expires_at in offers.group_cooldowns.items()
    ]
    events += [revocations.build_revocation(name, expires_at) for name, expires_at in offers.revoked.items()]
    return events


@atomic
def _restrict_child(
    registry: ToolRegistry, offered: list[ToolLike] | None, *, fork: bool, options: KeywordOptions
) -> None:
    """Fix the set of tools that the sub-agent of `registry` may ever offer, and apply its settings."""
    event_log = registry.event_log
    offers = event_log.state.offers
    if offered is None:
        names = tuple(name for name in offers.current if name not in offers.pinned)
        skill_names = tuple(offers.active_instructions)
        registry.inherited = OfferScope(set(names), set(skill_names))
    else:
        selection = registry.select_tools(offered)
        names = registry.register_for_offer(selection)
        skill_names = tuple(name for name, toolset in selection.toolsets.items() if toolset.instructions)
    revocations.convert_timers_to_revocations(event_log)
    event_log.engine.record_event(ConversationForked(names, skill_names))

    endpoint = registry.connection.endpoint
    settings = replace(reset_vendor_settings(event_log.state.settings, endpoint), budget=None, keep_alive=False)
    if not fork:
        settings = replace(settings, predeclare=False, tool_choice="auto")
    registry.connection.apply_settings(endpoint, apply_options(settings, options))
