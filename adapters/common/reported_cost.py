"""Parses the cost that some servers report in a response's usage object."""

import math
from decimal import Decimal

from harness.plugin import JSON

XAI_TICKS_PER_USD = 10**10


def parse_reported_cost(usage: JSON, *, is_usd: bool = False) -> Decimal | None:
    """Return the request's cost in USD, or None if `usage` has no cost in a known currency.

    Args:
        usage: The response's usage object.
        is_usd: Whether this server's `usage["cost"]` is known to be in USD.
    """
    ticks = _parse_amount(usage.get("cost_in_usd_ticks"))
    if ticks is not None:
        return ticks / XAI_TICKS_PER_USD

    # `cost` alone has no known currency. `is_byok` and `cost_details` identify OpenRouter, which reports USD.
    if not is_usd and "is_byok" not in usage and "cost_details" not in usage:
        return None
    cost = _parse_amount(usage.get("cost"))
    if cost is None or not usage.get("is_byok"):
        return cost

    # With BYOK (bring your own key), `cost` is only OpenRouter's fee; the upstream vendor bills the inference.
    upstream_cost = _parse_amount((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    if upstream_cost is None:
        return None
    return cost + upstream_cost


def _parse_amount(value: object) -> Decimal | None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        return None
    return Decimal(str(value))
