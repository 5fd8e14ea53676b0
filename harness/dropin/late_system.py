"""Chooses where the stable part of a late system prompt is inserted into the history, so that it is cached."""

from dataclasses import replace

from harness.dropin.comparison import RequestComparison
from harness.dropin.request_parser import ParsedRequest
from harness.dropin.request_plan import RequestPlan
from harness.dropin.state import PromptSnapshot, RequestPatch

MIN_LATE_SYSTEM_RATIO = 0.1
"""The minimum size of a late system prompt, relative to the rest of an unshared request, that justifies moving it."""


def place_late_system(plan: RequestPlan, comparison: RequestComparison, previous_patch: RequestPatch) -> PromptSnapshot:
    """Return `plan.prompt` with the position of the text. `previous_patch` is that of the previous request."""
    request, latest, digest = comparison.request, comparison.match.latest, comparison.system.stable_digest
    size = len(comparison.system.split.stable[0]) if request.head.late_system else 0
    # Deleting an item and appending one keep reasoning valid. Inserting an item before it does not.
    was_first = latest is not None and latest.leading_late_digest == digest
    can_be_first = size and plan.move.rewrites and (was_first or not any(item.signature for item in request.items))
    if previous_patch.late_system_digest == digest and not can_be_first:
        index = previous_patch.late_system_index
    elif can_be_first and (plan.is_static_prefix_shared or size >= MIN_LATE_SYSTEM_RATIO * _count_bytes(request)):
        index = 0
    elif size and plan.expects_continuation:
        index = request.first_user_index
    else:
        digest, index = "", 0
    patch = plan.prompt.patch
    if (patch.late_system_digest, patch.late_system_index) == (digest, index):
        return plan.prompt
    return replace(plan.prompt, patch=replace(patch, late_system_digest=digest, late_system_index=index))


def _count_bytes(request: ParsedRequest) -> int:
    return sum(tool.size for tool in request.offered.values()) + sum(map(len, request.contents))
