"""Computes a request's cost from the vendor's receipt, or estimates it if there is no receipt."""

import json
from dataclasses import replace
from decimal import Decimal

from harness.engine.events import RequestPlanned
from harness.engine.history import HistoryExchange, PendingRequest
from harness.engine.state import ConversationState
from harness.model.content import Part
from harness.model.messages import Input, Receipt
from harness.model.usage import RequestCost, Usage
from harness.planning.cache_accounting import ASSUMED_CACHE_TTL_SECONDS
from harness.planning.models.capabilities import Capabilities
from harness.planning.pricing.cost_model import CacheState
from harness.planning.pricing.costs import compute_cost
from harness.planning.pricing.prices import ModelPrices, TokenRates

MIN_CACHE_HIT_RATIO = 0.8
"""A cache read below this ratio of the expected read counts as a miss."""
TOKENS_PER_MEDIA_PART = 1_500
PLANNED_REWRITE_REASON = "planned rewrite"
UNPLANNED_MISS_PREFIX = "unplanned"


def price_receipt(receipt: Receipt, prices: ModelPrices | None, *, simulated: bool) -> RequestCost:
    """Return the usage in `receipt` with its cost at `prices`."""
    cost = compute_cost(receipt, prices)
    return RequestCost(
        receipt.usage,
        cost.total,
        cost.input,
        simulated=simulated,
        long_write_tokens=receipt.long_writes,
        context_tokens=receipt.context,
    )


def annotate_cache_miss(
    bill: RequestCost,
    receipt: Receipt,
    plan: RequestPlanned,
    cache: CacheState,
    caps: Capabilities,
    prices: ModelPrices | None,
) -> RequestCost:
    """Return `bill` with the cause and cost of a cache miss, if it read too little of what `cache` should contain."""
    read = bill.usage.cache_read
    expected_read = min(cache.cached_tokens, bill.prompt_tokens) - caps.cache_slack
    if read is None or expected_read < caps.cache_min or read >= MIN_CACHE_HIT_RATIO * expected_read:
        return bill
    missed_tokens, miss_cost = expected_read - read, None
    if prices:
        miss_cost = _compute_miss_cost(bill, missed_tokens, prices.get_rates(bill.prompt_tokens))
    return replace(
        bill,
        miss_reason=_diagnose_cache_miss(receipt, plan, cache, caps),
        missed_tokens=missed_tokens,
        miss_cost=miss_cost,
    )


def _compute_miss_cost(bill: RequestCost, missed_tokens: int, rates: TokenRates) -> Decimal:
    """Return what `missed_tokens` cost above a cache read, at the rates that `bill` charged for them."""
    written = min(missed_tokens, bill.usage.cache_write or 0)
    long_writes = min(written, bill.long_write_tokens)
    charged = long_writes * rates.long_write + (written - long_writes) * rates.cache_write
    charged += (missed_tokens - written) * rates.input
    extra_cost = charged - missed_tokens * rates.cache_read
    # A cost that the response states can be below the list price.
    return extra_cost if bill.input_cost is None else min(extra_cost, bill.input_cost)


def _diagnose_cache_miss(receipt: Receipt, plan: RequestPlanned, cache: CacheState, caps: Capabilities) -> str:
    idle_seconds = plan.time - cache.last_access_time
    if plan.move.rewrites:
        return PLANNED_REWRITE_REASON
    if cache.is_past_ttl(caps, plan.time):
        return f"idle for {idle_seconds:,.0f} s, past the cache's lifetime"
    if not caps.cache_ttl and idle_seconds > ASSUMED_CACHE_TTL_SECONDS:
        return f"idle for {idle_seconds:,.0f} s, and the vendor promises no lifetime"
    if receipt.miss:
        return f"{UNPLANNED_MISS_PREFIX}; the vendor says {receipt.miss}"
    if plan.move.strategy:
        return f"{UNPLANNED_MISS_PREFIX}, on a {plan.move.strategy} move that should have kept the prefix"
    return f"{UNPLANNED_MISS_PREFIX}; the prefix was unchanged, and the vendor gave no reason"


def estimate_receipt(
    state: ConversationState, request: PendingRequest, caps: Capabilities, *, output_tokens: int
) -> Receipt:
    """Estimate the receipt of the pending `request`, assuming that its reply has `output_tokens`."""
    plan, cache = request.plan, state.ledger.cache
    prompt_tokens = _estimate_prompt_tokens(state, request, caps)
    if not caps.prefix_cache or prompt_tokens < caps.cache_min:
        return Receipt(Usage(prompt_tokens, 0, 0, output_tokens))

    keeps_prefix = not plan.move.rewrites and not cache.is_past_ttl(caps, plan.time)
    read = min(max(cache.cached_tokens if keeps_prefix else 0, state.ledger.interrupted_prompt_tokens), prompt_tokens)
    if not caps.breakpoints:
        return Receipt(Usage(prompt_tokens - read, read, 0, output_tokens))
    written = prompt_tokens - read
    return Receipt(Usage(0, read, written, output_tokens), long_writes=written if plan.ttl else 0)


def _estimate_prompt_tokens(state: ConversationState, request: PendingRequest, caps: Capabilities) -> int:
    """Add an estimate of the new content to the vendor's count of the previous prompt, or else estimate all of it."""
    cache, history = state.ledger.cache, state.history
    input_tokens = estimate_input_tokens(request.placement.apply_to_input(request.input), caps) if request.input else 0
    tool_bytes = request.prefix.prompt_tools.size_bytes
    if cache.prompt_tokens and not history.rewrite_reason:
        added_tool_tokens = round((tool_bytes - history.prefix.prompt_tools.size_bytes) / caps.bytes_per_token)
        return cache.prompt_tokens + cache.output_tokens + input_tokens + added_tool_tokens
    history_tokens = estimate_history_tokens(request.exchanges, caps)
    return round((tool_bytes + len(state.settings.system)) / caps.bytes_per_token + history_tokens + input_tokens)


def estimate_history_tokens(exchanges: list[HistoryExchange], caps: Capabilities) -> float:
    """Estimate the tokens of the inputs, reply texts and call arguments in `exchanges`."""
    replies = [exchange.reply for exchange in exchanges]
    character_count = sum(len(reply.text) for reply in replies)
    arguments = [call.arguments for reply in replies for call in reply.calls]
    character_count += len(json.dumps(arguments, ensure_ascii=False)) if arguments else 0
    return (
        sum(estimate_input_tokens(exchange.input, caps) for exchange in exchanges)
        + character_count / caps.bytes_per_token
    )


def estimate_input_tokens(input: Input, caps: Capabilities) -> int:
    """Estimate the tokens of `input` from its character count and its number of media parts."""
    parts: list[Part] = [*input.content, *input.instructions]
    for result in input.results:
        parts += result.content
    character_count = sum(len(part) for part in parts if isinstance(part, str))
    media_count = sum(1 for part in parts if not isinstance(part, str))
    return round(character_count / caps.bytes_per_token) + media_count * TOKENS_PER_MEDIA_PART
