"""The state of the tools in a prompt, and the transitions that a `Move` applies to it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from harness.model.messages import Addition, Definition
from harness.model.storage_keys import stored_as
from harness.planning.move import Move

Definitions = Mapping[str, Definition]
"""Tool definitions, keyed by tool name."""


@dataclass(frozen=True, eq=False)
class DeclaredTools:
    """A request's top-level tool list.

    Attributes:
        loaded: The definitions that are visible to the model.
        deferred: The definitions that are sent to the vendor but are not visible to the model.
        loader: Whether the list includes the loader tool.
        dispatcher: Whether the list includes the dispatcher tool.
    """

    loaded: Definitions = field(default_factory=dict, metadata=stored_as("loaded"))
    deferred: Definitions = field(default_factory=dict, metadata=stored_as("deferred"))
    loader: bool = field(default=False, metadata=stored_as("loader"))
    dispatcher: bool = field(default=False, metadata=stored_as("dispatcher"))


@dataclass(frozen=True, slots=True)
class ToolChange:
    """The tool changes that one request conveys to the model, grouped by mechanism.

    Attributes:
        added: Tools added with a native item.
        removed: Tools removed with a native item.
        revealed: Tools added in the result of a synthetic call to the loader tool.
        described: Tools described in text, for calls through the dispatcher tool.
        soft_removed: Retracted tools that no native item removes, and that a notice must therefore name.
        restored: Tools that are offered again after a notice announced them as unavailable.
        newly_offered: All tools that were not offered before, or were offered with a different definition.
        offered: All tools that are offered after the change.
        has_first_offer: Whether a new tool list adds a tool that the model lacked in its earlier replies.
    """

    added: tuple[Addition, ...] = ()
    removed: tuple[Definition, ...] = ()
    revealed: tuple[Definition, ...] = ()
    described: tuple[Definition, ...] = ()
    soft_removed: tuple[Definition, ...] = ()
    restored: tuple[Definition, ...] = ()
    newly_offered: tuple[Definition, ...] = ()
    offered: tuple[Definition, ...] = ()
    has_first_offer: bool = False


NO_CHANGE = ToolChange()


@dataclass(frozen=True, eq=False)
class PromptToolState:
    """The tools in one prompt. `offered` is a subset of `callable`, which is a subset of `visible`.

    Attributes:
        declared: The top-level tool list.
        visible: The latest definition of each tool that appears in the prompt.
        callable: The tools that the API lets the model call, ignoring any allow-list.
        offered: The tools that the prompt presents as available.
        masked: Whether requests carry an allow-list.
        size_bytes: The size of all definitions in the prompt, including superseded and repeated ones.
        reoffered: The names of the tools that were offered again after a retraction.
        announced_unavailable: The names of the tools whose latest notice announced them as unavailable.
    """

    declared: DeclaredTools = field(default_factory=DeclaredTools, metadata=stored_as("listing"))
    visible: Definitions = field(default_factory=dict, metadata=stored_as("visible"))
    callable: Definitions = field(default_factory=dict, metadata=stored_as("callable"))
    offered: Definitions = field(default_factory=dict, metadata=stored_as("offered"))
    masked: bool = field(default=False, metadata=stored_as("masked"))
    size_bytes: int = field(default=0, metadata=stored_as("size"))
    reoffered: frozenset[str] = field(default=frozenset(), metadata=stored_as("returned"))
    announced_unavailable: frozenset[str] = field(default=frozenset(), metadata=stored_as("called_off"))

    @cached_property
    def soft_removed(self) -> Definitions:
        """The retracted tools that are still callable, and are restricted only by a notice or an allow-list."""
        return {name: tool for name, tool in self.callable.items() if name not in self.offered}

    @cached_property
    def unused_bytes(self) -> int:
        """The size of the definitions that are billed on every request but belong to no offered tool."""
        return self.size_bytes - sum_definition_bytes(self.offered.values())

    @cached_property
    def allowed(self) -> tuple[Definition, ...] | None:
        """The allow-list, or None if requests carry none."""
        return tuple(self.offered.values()) if self.masked else None

    def has_definition(self, tool: Definition) -> bool:
        """Return whether the request contains this exact definition, visible or deferred, to reference by name."""
        existing = self.visible.get(tool.name) or self.declared.deferred.get(tool.name)
        return existing is tool or existing == tool

    def clear_tool_list(self) -> "PromptToolState":
        """Return a state without any definitions, which retains only what notices in the history announced."""
        return PromptToolState(offered=self.offered, announced_unavailable=self.announced_unavailable)

    def apply_move(self, move: Move, known: Definitions, offered: Definitions) -> tuple["PromptToolState", ToolChange]:
        """Return the state after `move`, and the change that the request must convey.

        Args:
            move: The move to apply.
            known: All registered tools, offered or not.
            offered: The tools that the application currently offers.
        """
        if move.hold or not move.strategy:
            return self, NO_CHANGE
        base = self._apply_declarations(move, known)
        appended = {name: known[name] for name in (*move.add, *move.reveal, *move.describe)}
        removed = set(move.remove)
        callable_tools = {name: tool for name, tool in {**base.callable, **appended}.items() if name not in removed}

        soft_removed = {
            name: tool for name, tool in self.offered.items() if name not in offered and name not in removed
        }
        if move.rewrites:
            # Repeat the notice, since compaction or the `scope` strategy may have removed it from the history.
            soft_removed |= {name: tool for name, tool in callable_tools.items() if name not in offered}
        reoffered = {name for name in offered if name in self.visible and name not in self.offered}

        state = PromptToolState(
            declared=base.declared,
            visible={**base.visible, **appended},
            callable=callable_tools,
            offered=offered,
            masked=move.mask,
            size_bytes=base.size_bytes + sum_definition_bytes(appended.values()),
            reoffered=self.reoffered | reoffered,
            announced_unavailable=self.announced_unavailable.union(soft_removed).difference(offered),
        )
        change = ToolChange(
            added=tuple(Addition(known[name], base.has_definition(known[name])) for name in move.add),
            removed=tuple(base.callable[name] for name in move.remove),
            revealed=tuple(known[name] for name in move.reveal),
            described=tuple(known[name] for name in move.describe),
            soft_removed=tuple(soft_removed.values()),
            restored=tuple(tool for name, tool in offered.items() if name in self.announced_unavailable),
            newly_offered=tuple(offered[name] for name in diff_definitions(self.offered, offered)[0]),
            offered=tuple(offered.values()),
        )
        return state, change

    def _apply_declarations(self, move: Move, known: Definitions) -> "PromptToolState":
        """Return the state after `move.declare` and `move.defer`, before anything is appended."""
        base = self
        if move.declare is not None:
            loaded = {name: known[name] for name in move.declare}
            declared = DeclaredTools(loaded, {}, move.loader, move.dispatcher)
            base = PromptToolState(
                declared, visible=loaded, callable=loaded, size_bytes=sum_definition_bytes(loaded.values())
            )
        if move.defer:
            deferred = {**base.declared.deferred, **{name: known[name] for name in move.defer}}
            base = replace(base, declared=replace(base.declared, deferred=deferred))
        return base


def diff_definitions(before: Definitions, after: Definitions) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the names of the added or redefined tools, and the names of the removed tools."""
    if before is after:
        return (), ()
    added = tuple(name for name, tool in after.items() if before.get(name) is not tool and before.get(name) != tool)
    removed = tuple(name for name in before if name not in after)
    return added, removed


def sum_definition_bytes(definitions: Iterable[Definition]) -> int:
    """Return the approximate total size of `definitions` in a prompt, in bytes."""
    return sum(definition.size for definition in definitions)
