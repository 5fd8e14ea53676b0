"""The layout of a prompt prefix, and the tool list and inputs that a codec renders under it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from harness.model.content import JSON
from harness.model.errors import LimitError
from harness.model.messages import DISPATCHER_TOOL, LOADER, NO_OP_TOOL, Definition, Input
from harness.model.storage_keys import stored_as
from harness.planning.models.capabilities import Capabilities
from harness.planning.move import Move
from harness.planning.prompt_tools import DeclaredTools, Definitions

_OPT_IN_FIELDS = ("instructions", "reminders", "added", "removed", "revealed", "effort")


@dataclass(frozen=True, slots=True)
class PrefixLayout:
    """The internal tools and rendering options that are fixed from one prefix rewrite to the next."""

    loaded_tools: tuple[Definition, ...] = field(default=(), metadata=stored_as("listed"))
    """The internal tools that follow the application's tools in the tool list."""
    deferred_tools: tuple[Definition, ...] = field(default=(), metadata=stored_as("deferred"))
    """The internal deferred tools, which precede the application's deferred tools."""
    keeps_reasoning: bool = field(default=False, metadata=stored_as("keeps_reasoning"))
    """Whether the replies from before the rewrite are sent with their reasoning."""
    strict: bool = field(default=False, metadata=stored_as("strict"))
    """Whether the vendor is asked to enforce the schemas of strict tools."""
    quirks: JSON = field(default_factory=dict, metadata=stored_as("quirks"))
    """The quirks of the codec that renders the prefix."""

    def has_outdated_quirks(self, quirks: Mapping[str, object], names: Iterable[str]) -> bool:
        """Return whether the prefix was rendered with one of the quirks `names` that has another value in `quirks`."""
        return any(self.quirks.get(name) and self.quirks[name] != quirks.get(name) for name in names)


def build_prefix_layout(move: Move, known: Definitions, caps: Capabilities) -> PrefixLayout | None:
    """Return the layout for the tool list that `move` declares from `known`, or None if it declares no list."""
    if move.declare is None:
        return None
    loaded, deferred = [], []
    if move.dispatcher:
        loaded.append(DISPATCHER_TOOL)
    if move.loader:
        has_function_tool = move.dispatcher or any(not known[name].hosted for name in move.declare)
        if not has_function_tool:  # Vendors reject a list in which every function tool is deferred.
            loaded.append(NO_OP_TOOL)
        if caps.deferral:
            deferred.append(LOADER)
        else:
            loaded.append(LOADER)
    return PrefixLayout(tuple(loaded), tuple(deferred), caps.reasoning_survives, caps.strict, dict(caps.quirks))


def list_request_tools(
    declared: DeclaredTools, layout: PrefixLayout, max_tools: int | None
) -> tuple[tuple[Definition, ...], tuple[Definition, ...]]:
    """Return a request's loaded tools and deferred tools: those in `declared` and the internal ones in `layout`.

    Raises:
        LimitError: There are more than `max_tools` loaded tools.
    """
    loaded = (
        *(_apply_strict_to_tool(tool, layout.strict) for tool in declared.loaded.values()),
        *map(_intern_internal_tool, layout.loaded_tools),
    )
    deferred = (
        *map(_intern_internal_tool, layout.deferred_tools),
        *(_apply_strict_to_tool(tool, layout.strict) for tool in declared.deferred.values()),
    )
    if max_tools and len(loaded) > max_tools:
        raise LimitError(
            f"This model takes {max_tools} tools, and the request would list {len(loaded)}. "
            "Retract some, or pass them as findable= for the model to search."
        )
    return loaded, deferred


def apply_strict_mode(input: Input, strict: bool) -> Input:
    """Return `input`. Unless `strict` is true, `Definition.strict` is cleared in the tools that it adds or reveals."""
    if not (input.added or input.revealed):
        return input
    added = tuple(
        replace(addition, definition=_apply_strict_to_tool(addition.definition, strict)) for addition in input.added
    )
    return replace(input, added=added, revealed=tuple(_apply_strict_to_tool(tool, strict) for tool in input.revealed))


def add_used_fields(input: Input, used_fields: frozenset[str]) -> frozenset[str]:
    """Return `used_fields` plus the opt-in fields that `input` sets, as the value of `Request.uses`."""
    names = [name for name in _OPT_IN_FIELDS if getattr(input, name)]
    if any(not addition.known for addition in input.added):
        names.append("inline")
    return used_fields.union(names) if names else used_fields


def _apply_strict_to_tool(tool: Definition, strict: bool) -> Definition:
    return replace(tool, strict=False) if tool.strict and not strict else tool


def _intern_internal_tool(stored: Definition) -> Definition:
    """Return the module constant that equals `stored`, if there is one, because codecs may compare by identity."""
    return next((tool for tool in (LOADER, NO_OP_TOOL, DISPATCHER_TOOL) if tool == stored), stored)
