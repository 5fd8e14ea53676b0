"""Parsing the token usage, cost and service tier that OpenAI-compatible servers report."""

from decimal import Decimal

import pytest

from harness import Usage
from harness.adapters.openai_chat.codec import OpenAIChatCodec

CODEC = OpenAIChatCodec("m", {})
TOKEN_COUNTS = {"prompt_tokens": 100, "completion_tokens": 5}


def build_response(finish_reason="stop", usage=None, **message):
    return {"choices": [{"message": {"content": "Hi.", **message}, "finish_reason": finish_reason}], "usage": usage}


@pytest.mark.parametrize(
    ("extra_usage", "usage"),
    [
        ({}, Usage(100, None, 0, 5)),
        ({"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}}, Usage(10, 60, 30, 5)),
        ({"prompt_tokens_details": {"cached_tokens": 0}, "prompt_cache_hit_tokens": 64}, Usage(36, 64, 0, 5)),
        ({"cached_tokens": 64}, Usage(36, 64, 0, 5)),
        ({"num_cached_tokens": 64}, Usage(36, 64, 0, 5)),
        ({"cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}, Usage(10, 60, 30, 5)),
        ({"cache_read_input_tokens": 900, "total_tokens": 1005}, Usage(100, 900, 0, 5)),
        ({"prompt_tokens_details": {"cached_tokens": 90, "cache_write_tokens": 90}}, Usage(10, 0, 90, 5)),
        ({"total_tokens": 1005}, Usage(100, None, 0, 905)),
        ({"completion_tokens": None}, Usage(100, None, 0, None)),
        ({"prompt_tokens": 0}, Usage(None, None, None, None)),
        ({"prompt_tokens": -1}, Usage(None, None, None, None)),
    ],
)
def test_token_counts_are_parsed_from_each_usage_format(extra_usage, usage):
    assert CODEC.parse(build_response(usage=TOKEN_COUNTS | extra_usage))[1].usage == usage


@pytest.mark.parametrize(
    ("extra_usage", "cost"),
    [
        ({"cost": 0.25, "is_byok": False}, Decimal("0.25")),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, Decimal("0.21")),
        ({"cost": 0.01, "is_byok": True}, None),
        ({"cost_in_usd_ticks": 37_756_000}, Decimal("0.0037756")),
        ({"cost": 0.25}, None),
        ({"cost": -1, "is_byok": False}, None),
    ],
)
def test_reported_cost_is_parsed_only_in_a_known_currency(extra_usage, cost):
    assert CODEC.parse(build_response(usage=TOKEN_COUNTS | extra_usage))[1].cost == cost


@pytest.mark.parametrize(("tier", "expected"), [("on_demand", ()), ("flex", (("service_tier", "flex"),))])
def test_only_nonstandard_service_tier_is_reported(tier, expected):
    assert CODEC.parse({**build_response(usage=TOKEN_COUNTS), "service_tier": tier})[1].tier == expected
