"""Parses a Chat Completions response's token usage, under each field name that servers use."""

from harness.plugin import JSON, Receipt, Usage

from ..common.reported_cost import parse_reported_cost

STANDARD_TIERS = (None, "", "auto", "default", "standard", "on_demand")
CACHE_READ_PATHS = (
    ("prompt_tokens_details", "cached_tokens"),
    ("prompt_cache_hit_tokens",),  # DeepSeek
    ("cached_tokens",),  # Kimi and Together
    ("num_cached_tokens",),  # Mistral
    ("cache_read_input_tokens",),  # Gateways to Claude
)
CACHE_WRITE_PATHS = (
    ("prompt_tokens_details", "cache_write_tokens"),
    ("prompt_tokens_details", "cache_creation_input_tokens"),  # Qwen
    ("cache_creation_input_tokens",),  # Gateways to Claude
)


def parse_receipt(response: JSON, *, is_cost_usd: bool = False) -> Receipt:
    """Return the token usage, service tier and cost of `response`. `is_cost_usd` gives the currency of `usage.cost`."""
    usage = response.get("usage") or (response.get("x_groq") or {}).get("usage") or {}
    tier = response.get("service_tier")
    # Groq's compound systems run several models and tools, each at its own price.
    ran_other_models = bool((response.get("usage_breakdown") or {}).get("models"))
    return Receipt(
        _parse_usage(usage),
        tier=() if tier in STANDARD_TIERS else (("service_tier", str(tier)),),
        cost=parse_reported_cost(usage, is_usd=is_cost_usd),
        unpriced=ran_other_models,
    )


def _parse_usage(usage: JSON) -> Usage:
    prompt_tokens = _get_token_count(usage, ("prompt_tokens",))
    if not prompt_tokens:  # A prompt is never empty, so 0 means that the server does not count tokens.
        return Usage(None, None, None, None)
    read_tokens = _get_token_count(usage, *CACHE_READ_PATHS)
    write_tokens = _get_token_count(usage, *CACHE_WRITE_PATHS) or 0
    output_tokens = _get_token_count(usage, ("completion_tokens",))

    if max(read_tokens or 0, write_tokens) > prompt_tokens:
        # Some gateways forward Anthropic's `input_tokens`, which excludes cached tokens.
        return Usage(prompt_tokens, read_tokens, write_tokens, output_tokens)

    # Through OpenRouter, Gemini reports newly cached tokens as both written and read. Count them only as written.
    if (read_tokens or 0) + write_tokens > prompt_tokens:
        read_tokens = max((read_tokens or 0) - write_tokens, 0)

    # Grok and Gemini exclude billed reasoning tokens from `completion_tokens`, but include them in `total_tokens`.
    total_tokens = _get_token_count(usage, ("total_tokens",))
    if output_tokens is not None and total_tokens is not None:
        output_tokens = max(output_tokens, total_tokens - prompt_tokens)
    return Usage(prompt_tokens - (read_tokens or 0) - write_tokens, read_tokens, write_tokens, output_tokens)


def _get_token_count(usage: JSON, *paths: tuple[str, ...]) -> int | None:
    """Return the largest count at any of `paths`. A server may report 0 in the standard field and also use its own."""
    counts = []
    for path in paths:
        value: object = usage
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, int | float) and value >= 0 and float(value).is_integer():
            counts.append(int(value))
    return max(counts, default=None)
