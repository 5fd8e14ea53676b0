"""The strategies that preserve the prompt prefix: `native`, `reveal`, `mask` and `notice`.

They share one algorithm, and differ only in which capabilities are enabled. Each added or removed tool uses the first
mechanism that is available for it:

    Addition                                        Removal
    1. a notice, if the tool is still callable      1. a native removal item
    2. a native addition item                       2. an allow-list and a notice
    3. the result of a synthetic tool call          3. a notice alone
    4. a new tool list                              4. a new tool list, for a hosted tool
"""

from collections.abc import Collection
from enum import Enum, auto

from typing_extensions import override

from harness.model.messages import Definition
from harness.planning.move import Move
from harness.planning.strategies.base import Situation, Strategy

MAX_DEFERRED_TOOLS = 256
"""The maximum number of withheld tools to send in advance. Above it, each tool is sent when it is offered."""


class AdditionMechanism(Enum):
    """The mechanisms that make a tool callable, from cheapest to most expensive."""

    NOTICE = auto()
    NATIVE = auto()
    REVEAL = auto()
    REWRITE = auto()


def choose_addition_mechanism(context: Situation, tool: Definition) -> AdditionMechanism:
    """Return the cheapest available mechanism that makes `tool` callable."""
    caps, prompt_tools = context.caps, context.prompt_tools
    if prompt_tools.callable.get(tool.name) == tool:
        return AdditionMechanism.NOTICE
    if tool.hosted:
        by_reference = prompt_tools.has_definition(tool) and can_remove_natively(context, tool)
        return AdditionMechanism.NATIVE if by_reference else AdditionMechanism.REWRITE
    if caps.deferral and not prompt_tools.declared.loader:
        # The first deferred tool changes the prefix, and the current tool list has none.
        return AdditionMechanism.REWRITE
    if not (caps.adds_to_empty_list or prompt_tools.declared.loaded):
        return AdditionMechanism.REWRITE
    is_new_version = prompt_tools.visible.get(tool.name, tool) != tool
    if is_new_version and not (caps.native and caps.redefine):
        return AdditionMechanism.REWRITE
    if accepts_native_items(context) and (caps.inline or caps.deferral) and context.can_append(tool, "native"):
        return AdditionMechanism.NATIVE
    if caps.reveal and prompt_tools.declared.loader and context.can_append(tool, "reveal"):
        return AdditionMechanism.REVEAL
    return AdditionMechanism.REWRITE


def can_remove_natively(context: Situation, tool: Definition) -> bool:
    """Return whether a native item can remove `tool` in this request."""
    if not (accepts_native_items(context) and context.caps.native_removal):
        return False
    # Hosted tools are removed by reference, which requires the `deferral` capability.
    return context.caps.deferral or not tool.hosted


def accepts_native_items(context: Situation) -> bool:
    """Return whether this request can carry native tool change items. Some APIs accept them only between turns."""
    return context.caps.native and (context.caps.mid_loop or not context.mid_loop)


def can_append_tools(context: Situation) -> bool:
    """Return whether an undeclared tool can be added without a rewrite."""
    return context.caps.native or context.caps.reveal


class AppendStrategy(Strategy):
    """Appends tool changes with the mechanisms in `uses`, and rewrites the prefix only when none of them applies."""

    def __init__(self, name: str, *, uses: Collection[str] = ()) -> None:
        self.name = name
        self.uses = frozenset(uses)
        self.needs = name if name in uses else None

    @override
    def start(self, context: Situation, reason: str) -> Move:
        return self.plan_rewrite(context, reason, label=self.name)

    @override
    def step(self, context: Situation) -> Move:
        return self.plan_append(context)

    # Appending changes

    def plan_append(self, context: Situation) -> Move:
        """Return a move that appends the tool change, or a rewrite if any part of it cannot be appended."""
        prompt_tools = context.prompt_tools
        pending_removals = self.list_pending_removals(context)
        mask_was_dropped = prompt_tools.masked and not context.caps.mask
        if not (context.changed or pending_removals or mask_was_dropped):
            return Move()
        if context.caps.grammar_mask and not context.offered:
            return self.plan_fallback_rewrite(context, "no tool is left, and an empty allow-list is not enforced")
        has_appended = any(
            prompt_tools.declared.loaded.get(name) != tool for name, tool in prompt_tools.callable.items()
        )
        if mask_was_dropped and has_appended and not can_append_tools(context):
            return self.plan_fallback_rewrite(context, "the appended tools are not callable without an allow-list")

        mechanisms = {name: choose_addition_mechanism(context, context.known[name]) for name in context.new}
        for name, mechanism in mechanisms.items():
            if mechanism is AdditionMechanism.REWRITE:
                subject = "a new version of" if name in prompt_tools.visible else "the first offer of"
                return self.plan_fallback_rewrite(context, f"{subject} {name!r} cannot be appended here")
        add = tuple(name for name, mechanism in mechanisms.items() if mechanism is AdditionMechanism.NATIVE)
        reveal = tuple(name for name, mechanism in mechanisms.items() if mechanism is AdditionMechanism.REVEAL)

        removable = [
            name
            for name in (*context.gone, *pending_removals)
            if can_remove_natively(context, prompt_tools.callable[name])
        ]
        remove = self.select_removals(context, removable)
        offered_or_removed = {*context.offered, *remove}
        soft_removed = [tool for name, tool in prompt_tools.callable.items() if name not in offered_or_removed]
        has_unlisted = bool(add or reveal) or not prompt_tools.callable.keys() <= prompt_tools.declared.loaded.keys()
        needs_mask = bool(soft_removed) or (context.caps.grammar_mask and (has_appended or bool(add)))
        mask = self.should_send_allow_list(context, needed=needs_mask, has_unlisted=has_unlisted)
        if any(_bypasses_soft_removal(tool, masked=mask) for tool in soft_removed):
            return self.plan_fallback_rewrite(context, "a note cannot retract a hosted tool")

        if not context.changed and not remove and mask == prompt_tools.masked:
            return Move()
        uses_notice = AdditionMechanism.NOTICE in mechanisms.values() or not set(context.gone) <= set(remove)
        return Move(
            strategy=_get_strategy_label(context, native=bool(add or remove), reveal=bool(reveal), mask=mask),
            why=_format_reason(native=bool(add or remove), reveal=bool(reveal), mask=mask, notice=uses_notice),
            defer=_list_unsent_tools(context, add, reveal),
            add=add,
            remove=remove,
            reveal=reveal,
            mask=mask,
        )

    def list_pending_removals(self, context: Situation) -> list[str]:
        """Return the tools that were soft-removed inside a tool loop and can now be removed with a native item."""
        if context.caps.mid_loop:
            return []
        return list_removable_tools(context)

    def select_removals(self, context: Situation, removable: list[str]) -> tuple[str, ...]:
        """Return the tools in `removable` to remove with a native item. The others are soft-removed."""
        return tuple(removable)

    def should_send_allow_list(self, context: Situation, *, needed: bool, has_unlisted: bool) -> bool:
        """Return whether the request should carry an allow-list.

        Args:
            context: The planning context.
            needed: Whether the tools that the API would let the model call differ from the offered ones.
            has_unlisted: Whether the allow-list would have to name a tool that is not in the top-level tool list.
        """
        caps = context.caps
        if self.name == "mask":
            # Send it from the first request, since changing the `tool_choice` mode may invalidate the cache.
            return True
        if has_unlisted and not caps.mask_added:
            return False
        return needed and caps.mask and caps.mask_keeps_cache

    # Rewriting the tool list

    def plan_fallback_rewrite(self, context: Situation, reason: str) -> Move:
        """Return a rewrite for a tool change that cannot be appended."""
        return self.plan_rewrite(context, reason, label="resend", keep=self.select_retained_tools(context))

    def plan_rewrite(self, context: Situation, reason: str, *, label: str, keep: Collection[str] = ()) -> Move:
        """Return a move that declares the offered tools, and the loader and deferred tools for later additions.

        Args:
            context: The planning context.
            reason: The value of `Move.why`.
            label: The value of `Move.strategy`.
            keep: The names of retracted tools that may remain declared.
        """
        caps = context.caps
        also_listed: Collection[str] = keep
        if self.should_predeclare(context):
            also_listed = context.known
        elif can_append_tools(context):
            also_listed = ()
        declare = tuple(
            name
            for name, tool in context.known.items()
            if name in context.offered or (name in also_listed and not tool.hosted)
        )
        if (caps.max_tools and len(declare) > caps.max_tools) or (caps.grammar_mask and not context.offered):
            declare = tuple(context.offered)

        loader = _should_declare_loader(context, declare)
        defer = _select_deferred_tools(context, set(declare)) if loader and caps.deferral else ()
        mask = self.should_send_allow_list(context, needed=len(declare) > len(context.offered), has_unlisted=False)
        return Move(label, reason, declare=declare, loader=loader, defer=defer, mask=mask)

    def should_predeclare(self, context: Situation) -> bool:
        """Return whether the tool list should also declare the withheld tools."""
        return context.predeclare and not can_append_tools(context)

    def select_retained_tools(self, context: Situation) -> Collection[str]:
        """Return the tools that remain declared after a fallback rewrite, so that a notice can restore them."""
        return context.prompt_tools.visible


def list_removable_tools(context: Situation) -> list[str]:
    """Return the soft-removed tools that a native item can remove in this request."""
    if not (accepts_native_items(context) and context.caps.native_removal):
        return []
    return [name for name in context.prompt_tools.soft_removed if name not in context.offered]


def _bypasses_soft_removal(tool: Definition, *, masked: bool) -> bool:
    """Return whether `tool` could still run after a soft removal.

    The gate cannot block a hosted tool, and an allow-list cannot name an individual tool of a hosted MCP server.
    """
    if not tool.hosted:
        return False
    return not masked or "tool" in tool.hosted


def _should_declare_loader(context: Situation, declare: tuple[str, ...]) -> bool:
    """Return whether the loader tool is usable, and fits in the tool list in addition to `declare`."""
    caps = context.caps
    if not context.known:
        return False
    if caps.deferral:
        return caps.reveal or caps.native
    if caps.max_tools and len(declare) >= caps.max_tools:
        return False
    has_hosted_mcp = any((context.known[name].hosted or {}).get("kind") == "mcp" for name in declare)
    return caps.reveal and (caps.reveal_beside_mcp or not has_hosted_mcp)


def _select_deferred_tools(context: Situation, listed: set[str]) -> tuple[str, ...]:
    """Return the withheld tools to send as deferred definitions, so that they can later be added by reference."""
    withheld = [tool for name, tool in context.known.items() if name not in listed]
    is_within_limit = len(withheld) <= MAX_DEFERRED_TOOLS
    hosted = {tool.name for tool in withheld if tool.hosted and context.caps.native}
    return tuple(tool.name for tool in withheld if tool.name in hosted or (is_within_limit and not tool.hosted))


def _list_unsent_tools(context: Situation, add: tuple[str, ...], reveal: tuple[str, ...]) -> tuple[str, ...]:
    """Return the tools in `add` and `reveal` that are added by reference but whose definitions were never sent."""
    by_reference: list[str] = []
    if context.caps.deferral:
        by_reference += reveal
    if not context.caps.inline:
        by_reference += add
    return tuple(name for name in by_reference if not context.prompt_tools.has_definition(context.known[name]))


def _get_strategy_label(context: Situation, *, native: bool, reveal: bool, mask: bool) -> str:
    """Return the strategy name that `explain()` reports for a move that uses these mechanisms."""
    if native:
        return "native"
    if reveal:
        return "reveal"
    if mask or context.prompt_tools.masked:
        # On an API without a removal item, the `native` strategy removes tools with an allow-list.
        return "native" if context.caps.native else "mask"
    return "notice"


def _format_reason(*, native: bool, reveal: bool, mask: bool, notice: bool) -> str:
    mechanisms = {"appended": native, "revealed": reveal, "an allow-list": mask, "a note": notice}
    return " + ".join(mechanism for mechanism, used in mechanisms.items() if used) + ", so the prefix stays"
