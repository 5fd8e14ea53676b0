"""Decides which text of a request's system prompt stays in the cached prefix, and which follows the history."""

from dataclasses import dataclass
from typing import Literal

from harness.dropin.caching import hash_json
from harness.dropin.habits import SharedHabits
from harness.dropin.request_parser import ParsedRequest
from harness.dropin.state import OptimizerState, StepRecord
from harness.planning.models.capabilities import Capabilities
from harness.planning.pricing.cost_model import PriceRatios, compute_rewrite_cost
from harness.planning.system_prompt import (
    SystemLayout,
    SystemSplit,
    build_outline,
    find_varying_text,
    is_worth_moving,
    split_system_prompt,
)

MoveSystemMode = Literal["auto", "all", "none"]
"""The varying system text that may be moved. "all" also moves paragraphs where they lose system authority."""


@dataclass(frozen=True)
class SystemPlan:
    """The system prompt of one request, as it is sent."""

    layout: SystemLayout
    split: SystemSplit
    stable_digest: str
    """A hash of `split.stable`."""
    prefix_digest: str
    """A hash of the system text that precedes the history."""
    is_split: bool = False
    """Whether `layout` was applied."""
    is_change_moved: bool = False
    """Whether `layout` has just been extended to all the text that changed since the previous request."""
    anchor_index: int | None = None
    """The index of the history item to which `split.moved` is added. If None, that text follows the history."""

    @property
    def uncached_text(self) -> str:
        """The moved text that every request is billed for, even if it has not changed."""
        return self.split.moved if self.anchor_index is None else ""


class SystemPlanner:
    """Plans the system prompt of `request`. `latest` is the record of the previous request, if there is one."""

    def __init__(
        self,
        request: ParsedRequest,
        latest: StepRecord | None,
        caps: Capabilities,
        ratios: PriceRatios,
        mode: MoveSystemMode,
    ) -> None:
        self._request, self._latest, self._caps, self._ratios = request, latest, caps, ratios
        self._texts = request.system_texts
        self._is_late = bool(request.head.late_system)
        self._lines_only = request.head.moved_text_role == "user" and mode != "all"
        self._needs_anchor = request.head.moved_text_role == "user" and request.head.merges_notices
        is_allowed = mode != "none" and not (self._needs_anchor and self._find_anchor_index() is None)
        # The text of a late system prompt is never moved: its varying part stays where the client put it.
        self._can_split = self._is_late or bool(self._texts and request.input_range and is_allowed)

    def plan_system_prompt(self, state: OptimizerState, shared_habits: SharedHabits) -> SystemPlan:
        """Return the plan, given the outlines in `state` and other conversations' layouts in `shared_habits`."""
        latest, request = self._latest, self._request
        layout = latest.habits.layout if latest else SystemLayout()
        if not self._can_split:
            return self._build_plan(layout)
        if latest is None:
            return self._build_plan(layout if self._has_bound_reasoning else shared_habits.find_layout(self._texts))

        if latest.system_text_digest == request.system_text_digest:
            if self._has_bound_reasoning:  # Only the prompt under which it was generated keeps it valid.
                return self._build_plan(layout if latest.prompt_key else SystemLayout())
            rewrite_cost = compute_rewrite_cost(
                latest.cache.prompt_tokens, self._ratios.read, self._ratios.write, self._caps
            )
            return self._build_plan(layout if latest.habits.moved_text_cost <= rewrite_cost else SystemLayout())

        plan = self._build_plan(layout)
        if plan.stable_digest == latest.stable_system_digest:
            return plan
        outline = state.get_outline(latest.system_text_digest)
        return self._extend_layout(plan, find_varying_text(outline, build_outline(self._texts))) if outline else plan

    def _extend_layout(self, plan: SystemPlan, change: SystemLayout) -> SystemPlan:
        """Return `plan` with all of `change` moved, or only its numeric lines, or none, whichever costs least."""
        for rules in (change, SystemLayout(change.numeric_lines)):
            if not rules or (rules.regions and self._lines_only):
                continue
            extended = self._build_plan(plan.layout.merge(rules), is_change_moved=rules == change)
            if self._is_late or (extended.is_split and self._is_worth_moving(plan, extended)):
                return extended
        return plan

    def _is_worth_moving(self, plan: SystemPlan, extended: SystemPlan) -> bool:
        assert self._latest is not None
        habits, prompt_tokens = self._latest.habits, self._latest.cache.prompt_tokens
        moved_tokens = (len(extended.split.moved) - len(plan.split.moved)) / self._caps.bytes_per_token
        interval = habits.stable_system_request_count
        return is_worth_moving(
            moved_tokens, prompt_tokens, interval, self._ratios, has_changed_before=habits.has_system_changed
        )

    def _build_plan(self, layout: SystemLayout, *, is_change_moved: bool = False) -> SystemPlan:
        request = self._request
        if layout and self._can_split:
            split = split_system_prompt(self._texts, layout, lines_only=self._lines_only)
            if self._is_late or any(split.stable):
                digest = hash_json([request.head.moved_text_role, *filter(None, split.stable)])
                prefix_digest = request.system_digest if self._is_late else digest
                anchor_index = self._find_anchor_index() if self._needs_anchor and split.moved else None
                return SystemPlan(layout, split, digest, prefix_digest, True, is_change_moved, anchor_index)
        return SystemPlan(layout, SystemSplit(self._texts), request.system_text_digest, request.system_digest)

    def _find_anchor_index(self) -> int | None:
        """Return the index of the item that has the moved text if that is unchanged, or else of the last eligible one.

        By default only a user message that already has a reply is eligible. In the newest input, the text can draw a
        small model to the wrong tool, or be reported instead of a tool's result.
        """
        latest, items = self._latest, self._request.items
        kinds, end = (
            (("user",), self._request.input_range.start) if self._lines_only else (("user", "result"), len(items))
        )
        is_unchanged = latest is not None and latest.system_text_digest == self._request.system_text_digest
        index = latest.habits.anchor_index if latest and is_unchanged else None
        if index is not None and index < end and items[index].kind in kinds:
            return index
        return next((index for index in reversed(range(end)) if items[index].kind in kinds), None)

    @property
    def _has_bound_reasoning(self) -> bool:
        """Whether a change to the text before the history would invalidate reasoning in it."""
        if self._is_late or self._caps.reasoning_survives:
            return False
        return any(item.signature for item in self._request.items)
