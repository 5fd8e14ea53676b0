"""The default strategy."""

from collections.abc import Collection, Iterable

from typing_extensions import override

from harness.model.messages import Definition
from harness.planning.move import Move
from harness.planning.pricing.cost_model import compute_rewrite_cost
from harness.planning.prompt_tools import PromptToolState, sum_definition_bytes
from harness.planning.strategies.append import AppendStrategy, list_removable_tools
from harness.planning.strategies.base import Situation
from harness.planning.strategies.resend import ResendStrategy

MIN_PRUNE_TOKENS = 1024
"""The minimum size of unused definitions that can justify a rewrite."""
MIN_SOFT_REMOVAL_TOKENS = 256
"""The minimum size at which tools that are likely to be offered again are soft-removed instead of removed."""
MAX_RETAINED_TOKENS = 4096
"""The size up to which definitions of tools that are not offered are cheap enough to keep in the tool list."""
MAX_VIOLATIONS = 2
"""The number of replies that call a soft-removed tool after which the allow-list is considered unenforced."""
EXPECTED_REMAINING_REQUESTS = 50
"""The assumed remaining length of a conversation, for estimating the read cost of permanently retracted tools."""


class AutoStrategy(AppendStrategy):
    """Appends tool changes where possible, and rewrites when that is cheaper or soft removal is unreliable."""

    def __init__(self) -> None:
        super().__init__("auto", uses={"native", "reveal", "mask"})

    @override
    def start(self, context: Situation, reason: str) -> Move:
        preferred = context.caps.strategies[0]
        if preferred == "resend":
            return ResendStrategy().start(context, reason)
        return self.plan_rewrite(context, reason, label=preferred)

    @override
    def step(self, context: Situation) -> Move:
        if context.caps.strategies[0] == "resend" and context.changed:
            return ResendStrategy().start(context, "nothing is known of this model's cache")
        move = self.plan_append(context)
        if move.rewrites:
            return move
        prompt_tools = context.preview_move(move)
        reason = _find_enforcement_reason(context, prompt_tools) or self._find_pruning_reason(context, prompt_tools)
        if reason:
            return self.plan_rewrite(context, reason, label="resend")
        return move

    def _find_pruning_reason(self, context: Situation, prompt_tools: PromptToolState) -> str | None:
        """Return the reason to prune unused definitions now, or None if keeping them is cheaper."""
        costs, bytes_per_token = context.cache_costs, context.caps.bytes_per_token
        unused_tokens = prompt_tools.unused_bytes / bytes_per_token
        if not unused_tokens or self.should_predeclare(context):
            return None
        if context.caps.max_tools and len(context.offered) > context.caps.max_tools:
            return None  # A new tool list would exceed `max_tools`.
        if costs.rewrite_discards_reasoning and context.mid_loop:
            return None
        if costs.expired:
            return f"the cache had expired, so {unused_tokens:,.0f} tokens of dead definitions were shed for free"
        if unused_tokens < MIN_PRUNE_TOKENS:
            return None

        rewrite_cost = compute_rewrite_cost(
            costs.prompt_tokens - unused_tokens, costs.read_ratio, costs.write_ratio, context.caps
        )
        cumulative_read_cost = (costs.cumulative_unused_bytes / bytes_per_token + unused_tokens) * costs.read_ratio
        if cumulative_read_cost > rewrite_cost:
            return f"the rent on {unused_tokens:,.0f} tokens of dead definitions passed the price of a rewrite"
        permanent_tokens = _estimate_tokens(
            context,
            (prompt_tools.visible[name] for name in context.permanently_retracted if name in prompt_tools.visible),
        )
        if permanent_tokens * costs.read_ratio * EXPECTED_REMAINING_REQUESTS > rewrite_cost:
            return (
                f"{permanent_tokens:,.0f} tokens of definitions are gone for good, "
                "and would cost more to keep than to shed"
            )
        return None

    @override
    def should_predeclare(self, context: Situation) -> bool:
        """Also predeclare small withheld tools, which cost less in the shared prefix than as repeated additions."""
        if not context.predeclare or _is_soft_removal_unreliable(context):
            return False
        if super().should_predeclare(context):
            return True
        withheld = (tool for name, tool in context.known.items() if name not in context.offered)
        return _estimate_tokens(context, withheld) <= MAX_RETAINED_TOKENS

    @override
    def list_pending_removals(self, context: Situation) -> list[str]:
        if _is_soft_removal_unreliable(context):
            return list_removable_tools(context)
        return super().list_pending_removals(context)

    @override
    def select_removals(self, context: Situation, removable: list[str]) -> tuple[str, ...]:
        """Exclude large tools that are likely to be offered again, since each native addition is billed again."""
        if _is_soft_removal_unreliable(context):
            return tuple(removable)
        tools = [context.prompt_tools.callable[name] for name in removable]
        retained = [tool for tool in tools if not tool.hosted and tool.name not in context.permanently_retracted]
        if not self.should_predeclare(context):
            retained = [
                tool
                for tool in retained
                if tool.name in context.returning or tool.name in context.prompt_tools.reoffered
            ]
            if _estimate_tokens(context, retained) < MIN_SOFT_REMOVAL_TOKENS:
                retained = []
        retained_names = {tool.name for tool in retained}
        return tuple(name for name in removable if name not in retained_names)

    @override
    def select_retained_tools(self, context: Situation) -> Collection[str]:
        """Retain unused definitions only if that costs less than the rewrite that offering them again would need."""
        if _is_soft_removal_unreliable(context):
            return ()
        reofferable = context.prompt_tools.visible.keys() - context.offered.keys() - context.permanently_retracted
        tokens = _estimate_tokens(context, (context.prompt_tools.visible[name] for name in reofferable))
        if tokens > max(context.cache_costs.prompt_tokens - tokens, MAX_RETAINED_TOKENS):
            return ()
        return reofferable


def _is_soft_removal_unreliable(context: Situation) -> bool:
    return context.notice_was_ignored or context.cache_costs.violation_count >= MAX_VIOLATIONS


def _find_enforcement_reason(context: Situation, prompt_tools: PromptToolState) -> str | None:
    """Return the reason to rewrite without the soft-removed tools if the model has called them, or else None."""
    if not prompt_tools.soft_removed:
        return None
    if context.notice_was_ignored and not prompt_tools.masked:
        return "the model has called a tool that a note had retracted, so notes are no longer relied on"
    if context.cache_costs.violation_count >= MAX_VIOLATIONS:
        return "the model kept calling a retracted tool, in spite of the allow-list"
    return None


def _estimate_tokens(context: Situation, tools: Iterable[Definition]) -> float:
    return sum_definition_bytes(tools) / context.caps.bytes_per_token
