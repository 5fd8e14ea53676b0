"""Builds the records that a completed request leaves for the next request of its conversation."""

from dataclasses import replace

import msgspec

from harness.dropin import savings
from harness.dropin.conversation_index import find_reply_identifiers
from harness.dropin.reminders import Reminder
from harness.dropin.request_parser import parse_item
from harness.dropin.request_plan import RequestPlan
from harness.dropin.request_planner import RequestPlanner
from harness.dropin.response_parser import PARSE_ERRORS, UpstreamResponse
from harness.dropin.state import StaticPrefixRecord, StepRecord, TransientTail
from harness.model.messages import Receipt
from harness.model.usage import Usage
from harness.planning.cache_accounting import accumulate_unused_bytes, update_cache_state
from harness.planning.pricing.cost_model import CacheState
from harness.providers.splicer import Unfamiliar

MAX_TRACKED_PAUSES = 32


def build_step_record(
    planner: RequestPlanner,
    plan: RequestPlan,
    response: UpstreamResponse,
    optimizations: tuple[str, ...],
    *,
    notice_was_ignored: bool,
) -> StepRecord:
    """Return the record of a request that was sent according to `plan` and received `response`."""
    request, previous_step, usage = planner.request, planner.previous_step, response.receipt.usage
    prompt_tools, is_rewrite = plan.prompt.prompt_tools, plan.move.rewrites
    prefix_counters = StepRecord() if is_rewrite else previous_step
    is_violation = any(call.name in prompt_tools.soft_removed for call in response.reply.calls)
    unused_bytes = accumulate_unused_bytes(
        previous_step.cumulative_unused_bytes, planner.previous_prompt.prompt_tools, prompt_tools, is_rewrite=is_rewrite
    )
    expected_read = previous_step.cached_tokens if planner.cache.expects_cache_read(plan) else 0
    if planner.previous_prompt.patch.late_system_digest not in ("", plan.prompt.patch.late_system_digest):
        expected_read = 0
    caches_history = plan.expects_continuation or (
        planner.cache.client_tracks_history if plan.is_passthrough else planner.cache.has_history_breakpoint
    )
    missed_cache = usage.prompt is not None and (usage.cache_read or 0) < expected_read / 2
    return msgspec.structs.replace(
        build_minimal_step(planner, response),
        prompt_key="" if plan.is_passthrough else plan.prompt.key,
        prefix_digest=request.system_digest if plan.is_passthrough else planner.system.prefix_digest,
        has_unchanged_tools=request.offered_digest == previous_step.offered_digest,
        cache=_compute_cache_state(planner, plan, response.receipt),
        was_cached=request.is_cacheable or plan.expects_continuation,
        history_was_cached=caches_history,
        cached_tokens=_count_cached_tokens(planner, usage),
        missed_cache=missed_cache or (previous_step.missed_cache and plan.passthrough_reason is not None),
        withheld_tokens=(usage.input or 0) if plan.withholds_write else 0,
        breakpoint_index=request.breakpoint_index,
        was_within_ttl=planner.cache.is_direct_continuation and not planner.cache.is_expired,
        cumulative_unused_bytes=unused_bytes,
        violation_count=prefix_counters.violation_count + is_violation,
        reasoning_reply_count=prefix_counters.reasoning_reply_count + response.reply.reasoned,
        notice_was_ignored=notice_was_ignored or previous_step.notice_was_ignored,
        transient_tail=TransientTail() if plan.is_passthrough else planner.cache.transient_tail,
        leading_late_digest="" if plan.prompt.patch.late_system_index else plan.prompt.patch.late_system_digest,
        marked_items=[request.items[index].identity for index in request.marked_indexes],
        reminder_keys=previous_step.reminder_keys if plan.reminders else [],
        tool_list_uses=savings.update_tool_list_uses(planner, plan, response.receipt, optimizations),
    )


def _count_cached_tokens(planner: RequestPlanner, usage: Usage) -> int:
    if planner.endpoint.caps.breakpoints or usage.cache_write:
        return (usage.cache_read or 0) + (usage.cache_write or 0)
    return usage.prompt or 0  # An implicit cache stores every prompt, and reports no writes.


def _compute_cache_state(planner: RequestPlanner, plan: RequestPlan, receipt: Receipt) -> CacheState:
    cache = update_cache_state(
        planner.previous_step.cache,
        receipt.usage,
        prompt_tokens=receipt.context or receipt.usage.prompt or 0,
        request_time=planner.now,
        ttl=plan.ttl,
        is_rewrite=plan.move.rewrites,
    )
    return replace(cache, pauses=cache.pauses[-MAX_TRACKED_PAUSES:])


def build_minimal_step(planner: RequestPlanner, response: UpstreamResponse) -> StepRecord:
    """Return a record with only the fields that identify the request's conversation and the client's habits."""
    endpoint, reply = planner.endpoint, response.reply
    try:
        items = endpoint.codec.render_reply(reply) if reply.items else []
        _, signature = find_reply_identifiers([parse_item(endpoint.splicer, item) for item in items])
    except (Unfamiliar, *PARSE_ERRORS):
        signature = ""
    return StepRecord(
        offered_digest=planner.request.offered_digest,
        call_id=reply.calls[0].id if reply.calls else "",
        signature=signature,
        response_id=reply.id if planner.request.head.is_stored else "",
        is_verified=planner.previous is not None and planner.previous.is_verified,
        was_mid_loop=planner.request.mid_loop,
        system_text_digest=planner.request.system_text_digest,
        stable_system_digest=planner.system.stable_digest,
        prefix_digest=planner.request.system_digest,
        habits=planner.comparison.update_habits(
            response.receipt.usage, len(planner.system.uncached_text) / endpoint.caps.bytes_per_token
        ),
    )


def list_reminders(planner: RequestPlanner, plan: RequestPlan) -> list[Reminder]:
    """Return the turn-scoped messages of a request that was sent according to `plan`, including its own."""
    request, moved_text = planner.request, planner.system.split.moved
    if plan.is_passthrough or not moved_text or request.head.moved_text_role != "turn_scoped":
        return plan.reminders
    return [*plan.reminders, Reminder(len(request.items), moved_text)]


def build_static_prefix_record(
    planner: RequestPlanner, plan: RequestPlan, response: UpstreamResponse
) -> StaticPrefixRecord | None:
    """Return `plan.static_prefix`, with `is_cached` set from the usage if the drop-in added its breakpoint."""
    usage = response.receipt.usage
    if plan.static_prefix is None or not plan.is_static_prefix_shared or planner.request.all_breakpoints:
        return plan.static_prefix
    is_first_write = bool(usage.cache_write) and not planner.cache.is_static_prefix_cached
    is_implicit = not planner.endpoint.caps.breakpoints
    is_cached = usage.prompt is None or bool(usage.cache_read) or is_first_write or is_implicit
    return msgspec.structs.replace(plan.static_prefix, is_cached=is_cached)
