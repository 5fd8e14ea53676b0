"""Estimates from the vendor's usage what the client's unmodified requests would have cost."""

from dataclasses import replace
from decimal import Decimal
from operator import attrgetter

import msgspec

from harness.dropin.endpoints import ModelEndpoint
from harness.dropin.loss_tracker import RequestLoss
from harness.dropin.request_plan import Optimization, RequestPlan
from harness.dropin.request_planner import RequestPlanner
from harness.dropin.state import ToolListUse
from harness.model.messages import Receipt
from harness.model.usage import Usage
from harness.planning.cache_accounting import ASSUMED_CACHE_TTL_SECONDS
from harness.planning.pricing.cost_model import PriceRatios
from harness.planning.pricing.costs import compute_cost

MAX_TRACKED_TOOL_LISTS = 8
_COVERAGE_CHANGES = frozenset({Optimization.SYSTEM_TEXT_MOVED, Optimization.WRITES_REMOVED})
"""The optimizations that leave tokens uncached which the unmodified request would have written."""


def estimate_unmodified_receipt(
    planner: RequestPlanner, plan: RequestPlan, receipt: Receipt, optimizations: tuple[str, ...]
) -> Receipt:
    """Estimate from `receipt` the receipt of the unmodified request. Its `cost` is None."""
    usage = receipt.usage
    prompt_tokens = _estimate_unmodified_prompt_tokens(planner, plan, receipt)
    cacheable_tokens = _estimate_cacheable_tokens(planner, plan, receipt, optimizations)
    read_tokens = min(cacheable_tokens, _estimate_unmodified_cache_read(planner, plan, usage, optimizations))
    write_tokens = cacheable_tokens - read_tokens if planner.endpoint.caps.breakpoints else 0
    long_writes = write_tokens if planner.cache.client_ttl else 0
    usage = Usage(prompt_tokens - read_tokens - write_tokens, read_tokens, write_tokens, usage.output)
    return replace(receipt, usage=usage, long_writes=long_writes, cost=None)


def sum_costs(endpoint: ModelEndpoint, receipts: list[Receipt]) -> Decimal | None:
    """Return the total cost of `receipts` in US dollars, or None if any cost is unknown."""
    costs = [compute_cost(receipt, endpoint.get_prices(receipt.tier)).total for receipt in receipts]
    return None if None in costs else sum(filter(None, costs), Decimal(0))


def price_estimate(endpoint: ModelEndpoint, estimated: Receipt, billed: Receipt) -> Decimal | None:
    """Return the cost of `estimated`. If `billed` reports a cost, scale that by the ratio of their list prices."""
    cost = sum_costs(endpoint, [estimated])
    if billed.cost is None or estimated is billed:
        return cost
    list_price_cost = sum_costs(endpoint, [replace(billed, cost=None)])
    return billed.cost * cost / list_price_cost if cost is not None and list_price_cost else None


def estimate_loss(
    planner: RequestPlanner, plan: RequestPlan, attempts: list[Receipt], unmodified: Receipt
) -> RequestLoss:
    """Compare the cost of all `attempts` with that of the `unmodified` request, in uncached input tokens."""
    unmodified_cost = _compute_token_cost(unmodified, planner.ratios)
    billed_cost = sum(_compute_token_cost(receipt, planner.ratios) for receipt in attempts)
    withheld_loss = _estimate_withheld_loss(planner, plan, attempts[-1].usage)
    return RequestLoss(unmodified_cost, billed_cost - unmodified_cost, withheld_loss)


def _compute_token_cost(receipt: Receipt, ratios: PriceRatios) -> float:
    usage = receipt.usage
    short_writes = (usage.cache_write or 0) - receipt.long_writes
    writes = short_writes * ratios.write + receipt.long_writes * ratios.long_write
    return (usage.input or 0) + (usage.cache_read or 0) * ratios.read + writes + (usage.output or 0) * ratios.output


def _estimate_withheld_loss(planner: RequestPlanner, plan: RequestPlan, usage: Usage) -> float:
    """Estimate the cost that the withheld breakpoints would have added. A negative value helps end the suspension."""
    if not plan.withholds_write:
        return 0
    uncached_tokens, ratios = usage.input or 0, planner.ratios
    could_append = planner.endpoint.caps.native and planner.previous is not None and planner.previous.is_verified
    would_read = not (planner.cache.is_expired or planner.comparison.is_prefix_changed) and (
        could_append or planner.previous_step.offered_digest == planner.request.offered_digest
    )
    read_tokens = min(uncached_tokens, planner.previous_step.withheld_tokens) if would_read else 0
    return (uncached_tokens - read_tokens) * (ratios.write - 1) - read_tokens * (1 - ratios.read)


def _estimate_unmodified_prompt_tokens(planner: RequestPlanner, plan: RequestPlan, receipt: Receipt) -> int:
    overhead_tokens = plan.prompt.estimate_overhead_tokens(planner.endpoint.caps.bytes_per_token)
    prompt_tokens = receipt.usage.prompt or 0
    # A count that does not exceed the estimated overhead cannot include it, so it is no evidence of a loss.
    return prompt_tokens - overhead_tokens if prompt_tokens > overhead_tokens else prompt_tokens


def _estimate_text_tokens(planner: RequestPlanner, text: str) -> int:
    return round(len(text) / planner.endpoint.caps.bytes_per_token)


def _estimate_cached_late_tokens(planner: RequestPlanner, plan: RequestPlan) -> int:
    """Estimate the size of the late system text in the history, which the unmodified request would not cache."""
    return _estimate_text_tokens(planner, planner.system.split.stable[0]) if plan.prompt.patch.late_system_digest else 0


def _estimate_cacheable_tokens(
    planner: RequestPlanner, plan: RequestPlan, receipt: Receipt, optimizations: tuple[str, ...]
) -> int:
    """Estimate the number of tokens up to the last breakpoint of the unmodified request."""
    request, usage = planner.request, receipt.usage
    prompt_tokens = _estimate_unmodified_prompt_tokens(planner, plan, receipt)
    if not request.is_cacheable or prompt_tokens < planner.endpoint.caps.cache_min:
        return 0
    if not request.head.needs_markers:  # The vendor's count also excludes a late system prompt that was left in place.
        changes_coverage = plan.prompt.patch.late_system_digest or not _COVERAGE_CHANGES.isdisjoint(optimizations)
        counts_writes = planner.endpoint.caps.breakpoints and not changes_coverage
        uncached_tokens = (
            (usage.input or 0) if counts_writes else _estimate_text_tokens(planner, request.head.late_system)
        )
        return max(0, prompt_tokens - uncached_tokens)
    if request.breakpoint_index == len(request.items):
        return prompt_tokens
    if Optimization.BREAKPOINTS_ADDED not in optimizations and _COVERAGE_CHANGES.isdisjoint(optimizations):
        return max(0, prompt_tokens - (usage.input or 0))
    last_use = _find_last_use(planner)
    if last_use and request.breakpoint_index == planner.previous_step.breakpoint_index:
        return min(prompt_tokens, last_use.tokens)
    tool_bytes = sum(tool.size for tool in request.offered.values())
    system_bytes = len(msgspec.json.encode(request.head.system))
    item_bytes = [len(msgspec.json.encode(content)) for content in request.contents]
    covers_system = bool(request.head.markers or request.breakpoint_index)
    covered_bytes = tool_bytes + system_bytes * covers_system + sum(item_bytes[: request.breakpoint_index])
    return round(prompt_tokens * covered_bytes / (tool_bytes + system_bytes + sum(item_bytes)))


def _estimate_unmodified_cache_read(
    planner: RequestPlanner, plan: RequestPlan, usage: Usage, optimizations: tuple[str, ...]
) -> int:
    """Estimate the unmodified request's cache read from the latest request that had the identical static prefix."""
    endpoint, step, cache = planner.endpoint, planner.previous_step, planner.cache
    late_tokens = _estimate_cached_late_tokens(planner, plan)
    observed_read = max(0, (usage.cache_read or 0) - late_tokens)
    # With only the loader added, to this prompt and to the previous one, both have the client's own hits and misses.
    is_equivalent = set(optimizations) == {Optimization.LOADER_ADDED} and not plan.move.rewrites
    if is_equivalent or not step.tool_list_uses or planner.comparison.is_history_edited:
        return observed_read
    if cache.misses_unmodified_history and not planner.comparison.is_edit_harmless(usage):
        has_static_breakpoint = len(planner.request.all_breakpoints) > cache.history_breakpoint_count
        return min(observed_read, step.cache.baseline_tokens) if has_static_breakpoint else 0

    is_text_moved = Optimization.SYSTEM_TEXT_MOVED in optimizations
    if last_use := _find_last_use(planner):
        step_distance = _get_request_number(planner) - last_use.request_number
        ttl = cache.client_ttl or endpoint.caps.cache_ttl or ASSUMED_CACHE_TTL_SECONDS
        is_within_ttl = planner.now - last_use.time <= ttl
        if not is_within_ttl and cache.extends_ttl(plan.ttl):
            return 0
        # The unmodified request would have missed too, unless the drop-in changed the prompt or failed to cache it.
        is_prompt_changed = plan.prompt is not planner.previous_prompt
        changes_last_item = is_text_moved and planner.cache.adds_user_text
        may_have_caused_miss = (
            plan.move.rewrites
            or changes_last_item
            or (endpoint.caps.breakpoints and (is_prompt_changed or step.cached_tokens < last_use.tokens / 2))
        )
        if step_distance == 1 and not (is_within_ttl and may_have_caused_miss):
            moved_tokens = _estimate_text_tokens(planner, planner.system.split.moved) if is_text_moved else 0
            return min(usage.cache_read + moved_tokens if usage.cache_read else 0, last_use.tokens)
        if is_within_ttl and step_distance <= (endpoint.splicer.lookback or step_distance):
            return last_use.tokens
    if is_text_moved:
        return _estimate_read_before_moved_text(planner, observed_read)
    if plan.move.rewrites and {Optimization.TOOL_CHANGES, Optimization.TOOL_ORDER}.isdisjoint(optimizations):
        return observed_read
    # The static prefix, approximated by the size of the first request, may still have its own cache entry.
    return max(0, step.cache.baseline_tokens - late_tokens) if cache.is_static_prefix_recent else 0


def _estimate_read_before_moved_text(planner: RequestPlanner, observed_read: int) -> int:
    """Estimate the read of an unmodified request whose system prompt has changed."""
    request, caps = planner.request, planner.endpoint.caps
    has_static_breakpoint = len(request.all_breakpoints) > planner.cache.history_breakpoint_count
    if request.offered_digest != planner.previous_step.offered_digest or (
        caps.breakpoints and not has_static_breakpoint
    ):
        return 0
    size = sum(tool.size for tool in request.offered.values()) + planner.system.split.prefix_length
    return min(round(size / caps.bytes_per_token), observed_read)


def _get_request_number(planner: RequestPlanner) -> int:
    return 1 + max((use.request_number for use in planner.previous_step.tool_list_uses.values()), default=0)


def _find_last_use(planner: RequestPlanner) -> ToolListUse | None:
    """Return the latest request of which the unmodified request is an extension, including by appended tool changes."""
    uses = map(planner.previous_step.tool_list_uses.get, planner.request.prefix_versions)
    return max(filter(None, uses), key=attrgetter("request_number"), default=None)


def update_tool_list_uses(
    planner: RequestPlanner, plan: RequestPlan, receipt: Receipt, optimizations: tuple[str, ...]
) -> dict[str, ToolListUse]:
    """Return the previous step's `tool_list_uses` with this request added, limited to MAX_TRACKED_TOOL_LISTS."""
    list_key = planner.request.prefix_versions[-1]
    other_uses = [pair for pair in planner.previous_step.tool_list_uses.items() if pair[0] != list_key]
    use = ToolListUse(
        _estimate_cacheable_tokens(planner, plan, receipt, optimizations), planner.now, _get_request_number(planner)
    )
    return dict([*other_uses[1 - MAX_TRACKED_TOOL_LISTS :], (list_key, use)])
