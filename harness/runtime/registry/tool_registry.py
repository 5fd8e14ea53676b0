"""Changes a session's offered set, and propagates the changes to its sub-agents."""

import contextlib
import weakref
from collections.abc import Iterable, Iterator
from functools import partial

from harness.engine.events import OfferAction, OfferChanged
from harness.engine.offers import RECOVERY_PHASE, OfferScope
from harness.model.errors import ConfigError, UnknownToolError
from harness.runtime.core.event_log import atomic, atomic_and_saved
from harness.runtime.core.model_connection import ModelConnection
from harness.runtime.registry import revocations
from harness.runtime.registry.catalog import ToolCatalog, build_definitions
from harness.runtime.registry.selection import SelectedTool, ToolLike, Tools, ToolSelection, flatten_tools
from harness.runtime.registry.selector import ToolSelector
from harness.runtime.registry.tool_filter import ToolFilter
from harness.tools.tool import Tool


class ToolRegistry:
    """One session's tools. It keeps the catalog of objects consistent with the definitions in the event log.

    Attributes:
        event_log: The session's event log.
        connection: The session's model connection, which determines the hosted tools that can be offered.
        catalog: The tool and toolset objects. A sub-agent starts with a copy of its parent's.
        parent: The registry of the parent session, or None for a root session.
        children: The registries of the sub-agents that still exist.
        inherited: The tools and skills that a sub-agent inherited, as opposed to those passed in `offered=`.
        tool_filter: The application's `tool_filter`, if any. A sub-agent has its parent's.
    """

    def __init__(self, connection: ModelConnection, parent: "ToolRegistry | None" = None) -> None:
        self.event_log = connection.event_log
        self.connection = connection
        self.catalog: ToolCatalog = parent.catalog.copy() if parent else ToolCatalog()
        self.parent = parent
        self.children: weakref.WeakSet[ToolRegistry] = weakref.WeakSet()
        self.inherited = OfferScope()
        self.tool_filter: ToolFilter | None = parent.tool_filter if parent else None
        if parent:
            parent.children.add(self)

    # Queries

    @atomic
    def get_offered_names(self) -> frozenset[str]:
        """Return the names of the offered tools, without the library's own."""
        self.refresh_offers()
        offers = self.event_log.state.offers
        return frozenset(offers.current.keys() - offers.pinned)

    @atomic
    def get_known_names(self) -> frozenset[str]:
        """Return the names of all registered tools, without the library's own."""
        self.refresh_offers()
        offers = self.event_log.state.offers
        return frozenset(offers.known.keys() - offers.pinned)

    def find_inherited_versions(self, name: str) -> list[Tool]:
        """Return the current version of the tool `name` in each ancestor from which it was inherited."""
        versions = []
        registry = self
        while registry.parent and name in registry.inherited.names:
            registry = registry.parent
            if name in registry.catalog.tools:
                versions.append(registry.catalog.tools[name])
        return versions

    def list_secrets(self) -> list[str | None]:
        """Return the values to redact from errors: hosted MCP servers' URLs and tokens, and the endpoint's keys."""
        hosted_secrets = [secret for address in self.catalog.hosted_addresses.values() for secret in address]
        return [*self.connection.endpoint.transport.secrets(), *hosted_secrets]

    def iter_descendants(self) -> Iterator["ToolRegistry"]:
        """Yield the registries of all sub-agents, depth first."""
        for child in list(self.children):
            yield child
            yield from child.iter_descendants()

    # Registration

    def connect_tools(self, tools: Tools, *, required: bool = True) -> list[ToolLike]:
        """Flatten `tools` and connect the MCP servers among them. The caller must not hold the lock."""
        items = list(flatten_tools(tools))
        self.catalog.attach_servers(items, required=required)
        return items

    def refresh_offers(self, *, filter_only: str | None = None) -> None:
        """Apply ancestors' phases, expired timers, changed listings and the filter. The caller must hold the lock.

        The filter is evaluated on every known tool or, before a call, only on the tool named `filter_only`.
        """
        self.apply_ancestor_phases()
        event_log = self.event_log
        offers = event_log.state.offers
        if offers.cooldowns or offers.group_cooldowns or offers.revoked:
            for change in offers.list_expirations(event_log.tree.clock()):
                event_log.engine.record_event(change)
        if self.catalog.listings and not event_log.is_closed:
            self._refresh_listings()
        self._apply_filter(filter_only)

    def _apply_filter(self, only_name: str | None = None) -> None:
        if self.tool_filter is None or self.event_log.is_closed:
            return
        tools = self.catalog.tools
        if only_name is not None:
            tools = {only_name: tools[only_name]} if only_name in tools else {}
        self.tool_filter.filter_tools(self.event_log.engine, tools)

    def apply_ancestor_phases(self) -> None:
        """Update the revocations that follow from ancestors' phases, root first. The caller must hold the lock."""
        if self.parent is not None:
            self.parent.apply_ancestor_phases()
            revocations.apply_parent_phase(self.event_log, self.parent.event_log.state.offers, self.inherited)

    def _refresh_listings(self) -> None:
        """Record the differences between each MCP server's current tool list and the registered one."""
        catalog, engine = self.catalog, self.event_log.engine
        for server in catalog.servers:
            listing = server.tools
            if listing is catalog.listings[server.name]:
                continue
            offers = engine.state.offers
            selector = ToolSelector(catalog, offers)
            listed_names = set(selector.add_listing(server, listing))
            catalog.register_selection(selector.selection, engine)
            missing_names = (name for name in offers.list_group_tools(server.name) if name not in listed_names)
            if newly_missing := tuple(name for name in missing_names if name not in offers.unreachable):
                engine.record_event(OfferChanged(OfferAction.MARK_UNREACHABLE, newly_missing))
            catalog.listings[server.name] = listing

    def select_tools(self, items: list[ToolLike]) -> ToolSelection:
        """Resolve `items` for an offer, without registering them. The caller must hold the lock."""
        self.refresh_offers()
        return ToolSelector(self.catalog, self.event_log.state.offers).select_for_offer(items)

    @atomic
    def register_tools(self, items: list[ToolLike]) -> ToolSelection:
        """Register `items` without offering them, and return their selection."""
        selection = self.select_tools(items)
        self.catalog.register_selection(selection, self.event_log.engine)
        return selection

    def register_for_offer(self, selection: ToolSelection) -> tuple[str, ...]:
        """Register `selection`, and return the names of its tools that may be offered. The caller must hold the lock.

        A toolset's member is omitted if it is destructive, or if this sub-agent may not offer it.

        Raises:
            ConfigError: An explicitly named tool may not be offered, has no handler, or cannot be hosted.
        """
        offers, catalog = self.event_log.state.offers, self.catalog
        definitions = {**offers.known, **{tool.name: tool for tool in build_definitions(selection, offers)}}
        explicit_names = set(selection.explicit_names)
        names = []
        for name in selection.names:
            is_outside_limit = offers.allowed_tools is not None and name not in offers.allowed_tools
            is_forbidden = is_outside_limit or revocations.is_permanently_revoked(offers, name)
            if name in explicit_names and is_forbidden:
                raise ConfigError(f"A sub-agent cannot offer itself {name!r}. Pass the tool to it in offered=.")
            if name not in explicit_names and (is_forbidden or definitions[name].destructive):
                continue
            has_handler = (
                name in selection.tools or name in catalog.tools or definitions[name].group in catalog.toolsets
            )
            if not has_handler:
                raise ConfigError(
                    f"The tool {name!r} was not passed when the session was resumed. Offer the object, not its name."
                )
            names.append(name)
        self.connection.endpoint.check_hosted_tools(definitions[name] for name in names)
        catalog.register_selection(selection, self.event_log.engine)
        return tuple(names)

    # Offers

    def offer_tools(self, tools: Tools) -> None:
        """Register and offer `tools`, and release their revocations in sub-agents."""
        offer = partial(self._offer_items, self.connect_tools(tools))
        names, ended_cooldowns = self.event_log.apply_or_roll_back(offer, self.catalog.create_rollback)
        if self.children:
            self.release_in_descendants(names)
            self._end_cooldowns_in_descendants(ended_cooldowns)

    def _offer_items(self, items: list[ToolLike]) -> tuple[tuple[str, ...], set[str]]:
        """Return the names of the offered tools, and of the toolsets whose cooldown the offer ended."""
        selection = self.select_tools(items)
        cooldowns_before = set(self.event_log.state.offers.group_cooldowns)
        names = self.offer_selection(selection)
        return names, cooldowns_before - self.event_log.state.offers.group_cooldowns.keys()

    def offer_selection(self, selection: ToolSelection) -> tuple[str, ...]:
        """Register and offer `selection`, and return the offered names. The caller must hold the lock."""
        event_log = self.event_log
        names = self.register_for_offer(selection)
        toolset_names = tuple(
            name for name in selection.toolsets if not revocations.is_toolset_revoked(event_log, name, names)
        )
        inherited_cooldowns = revocations.build_inherited_cooldowns(event_log, toolset_names)
        event_log.engine.record_event(OfferChanged(OfferAction.OFFER, names, toolset_names))
        for cooldown in inherited_cooldowns:  # The offer cleared every cooldown, but may not end an ancestor's.
            event_log.engine.record_event(cooldown)
        self._apply_filter()
        return names

    @atomic
    def release_in_descendants(self, names: tuple[str, ...]) -> None:
        """Release this session's revocations of the tools `names` in its sub-agents.

        A tool that was retracted with `seconds` is offered there again at once. Any other must be offered explicitly.
        Retractions by other sessions in the tree remain in effect.
        """
        offers = self.event_log.state.offers
        releasable = tuple(
            name
            for name in names
            if name not in offers.retracted and not revocations.is_permanently_revoked(offers, name)
        )
        for child in list(self.children):
            revoked_names = child.event_log.state.offers.revoked.keys() & releasable
            revocations.recompute_revocations(child.event_log, offers, revoked_names)
            child.release_in_descendants(releasable)

    @atomic
    def _end_cooldowns_in_descendants(self, toolset_names: Iterable[str]) -> None:
        for descendant in self.iter_descendants():
            event_log = descendant.event_log
            revocations.recompute_cooldowns(event_log, event_log.state.offers.group_cooldowns.keys() & toolset_names)

    # Retractions

    @atomic_and_saved
    def retract_tools(self, items: list[ToolLike], *, seconds: float | None = None, is_permanent: bool = False) -> None:
        """Retract `items` in this session and revoke them in every sub-agent, for `seconds` or until offered again."""
        self.refresh_offers()
        event_log = self.event_log
        descendants = list(self.iter_descendants())
        descendant_selections = [(descendant, _select_known(descendant, items)) for descendant in descendants]
        # An item that is registered only in a sub-agent is valid here, and must not raise UnknownToolError.
        own_items = [item for item in items if not (descendants and self._is_only_in_descendants(item, descendants))]
        selection = ToolSelector(self.catalog, event_log.state.offers).select_for_retraction(own_items)

        expires_at = 0.0 if seconds is None else float(event_log.tree.clock() + seconds)
        # A sub-agent has no journal, so the names that only it knows are stored in this session's event.
        descendant_names = (name for _, known in descendant_selections for name in known.names)
        names = tuple(dict.fromkeys([*selection.names, *descendant_names]))
        if seconds is None:
            event_log.engine.record_event(
                OfferChanged(OfferAction.RETRACT, names, tuple(selection.toolsets), permanent=is_permanent)
            )
        else:
            event_log.engine.record_event(
                OfferChanged(OfferAction.START_COOLDOWN, names, tuple(selection.toolsets), expires_at=expires_at)
            )
        if seconds == 0:
            return
        for descendant, known in descendant_selections:
            names = tuple(dict.fromkeys([*selection.names, *known.names]))
            toolset_names = (*selection.toolsets, *known.toolsets)
            descendant.event_log.engine.record_event(
                OfferChanged(OfferAction.REVOKE, names, toolset_names, expires_at=expires_at)
            )

    def _is_only_in_descendants(self, item: ToolLike, descendants: list["ToolRegistry"]) -> bool:
        def is_known_in(registry: ToolRegistry) -> bool:
            selection = _select_known(registry, [item])
            return bool(selection.names or selection.toolsets)

        return not is_known_in(self) and any(map(is_known_in, descendants))

    # Phases

    @contextlib.contextmanager
    def open_phase(self, tools: Tools) -> Iterator[None]:
        """Offer exactly `tools` inside the `with` block."""
        enter = partial(self._enter_phase, self.connect_tools(tools))
        phase_id, selection, replaced = self.event_log.apply_or_roll_back(enter, self.catalog.create_rollback)
        try:
            yield
        finally:
            self._leave_phase(phase_id, selection, replaced)

    def enter_durable_phase(self, number: int, names: Iterable[str]) -> None:
        """Offer exactly the tools `names`, across restarts, until `exit_durable_phase` with the positive `number`."""
        enter = partial(self._enter_phase, list(names), RECOVERY_PHASE - number)
        self.event_log.apply_or_roll_back(enter, self.catalog.create_rollback)

    @atomic_and_saved
    def exit_durable_phase(self, number: int | None) -> None:
        """End the durable phase `number` if it is open or, if `number` is None, every durable phase."""
        for phase_id in [scope.phase for scope in self.event_log.state.offers.scopes]:
            if phase_id is not None and phase_id < RECOVERY_PHASE and number in (None, RECOVERY_PHASE - phase_id):
                self.event_log.engine.record_event(OfferChanged(OfferAction.EXIT_PHASE, phase=phase_id))

    def _enter_phase(
        self, items: list[ToolLike], phase_id: int | None = None
    ) -> tuple[int, ToolSelection, dict[str, SelectedTool]]:
        """Return the id of the new phase, its selection, and the tool versions that the selection replaces."""
        selection = self.select_tools(items)
        engine, catalog = self.event_log.engine, self.catalog
        offers = engine.state.offers
        replaced = {
            name: SelectedTool(catalog.tools[name], offers.known[name].group)
            for name, (tool, toolset_name) in selection.tools.items()
            if catalog.tools.get(name, tool) is not tool and toolset_name not in catalog.listings
        }
        phase_id = offers.phase_count if phase_id is None else phase_id
        engine.record_event(
            OfferChanged(
                OfferAction.ENTER_PHASE, self.register_for_offer(selection), tuple(selection.toolsets), phase=phase_id
            )
        )
        if any(level.phase == RECOVERY_PHASE for level in offers.scopes):
            engine.record_event(OfferChanged(OfferAction.EXIT_PHASE, phase=RECOVERY_PHASE))
        self._apply_filter()
        return phase_id, selection, replaced

    @atomic_and_saved
    def _leave_phase(self, phase_id: int, selection: ToolSelection, replaced: dict[str, SelectedTool]) -> None:
        engine, catalog = self.event_log.engine, self.catalog
        engine.record_event(OfferChanged(OfferAction.EXIT_PHASE, phase=phase_id))
        # A replaced version is restored unless the tool was redefined during the phase.
        restored = {name: old for name, old in replaced.items() if catalog.tools[name] is selection.tools[name].tool}
        catalog.register_selection(ToolSelection(tools=restored), engine)


def _select_known(registry: ToolRegistry, items: list[ToolLike]) -> ToolSelection:
    """Select for retraction those `items` that `registry` knows, and ignore the others."""
    selector = ToolSelector(registry.catalog, registry.event_log.state.offers)
    for item in items:
        with contextlib.suppress(UnknownToolError):
            selector.select_for_retraction([item])
    return selector.selection
