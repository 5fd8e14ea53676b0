"""The cost of a request, compared with precomputed values."""

from decimal import Decimal

import pytest
from support import OPUS

from harness import Conversation, Usage
from harness.planning.pricing.costs import UsageCost, compute_cost
from harness.planning.pricing.prices import ModelPrices, TokenRates
from harness.plugin import Receipt
from harness.providers.endpoint import Endpoint
from harness.providers.plugin_registry import load_installed_plugins

# Each rate is a distinct power of ten, so the digits of a total identify the rate applied to each count.
SHORT_PROMPT_RATES = TokenRates(*map(Decimal, (1, 10, 100, 1000, 10_000)), search=Decimal(100_000))
LONG_PROMPT_RATES = TokenRates(*map(Decimal, (2, 20, 200, 2000, 20_000)))
PRICES = ModelPrices((SHORT_PROMPT_RATES, LONG_PROMPT_RATES), thresholds=(10,))
USAGE = Usage(input=1, cache_read=2, cache_write=7, output=5)


@pytest.mark.parametrize(
    ("receipt", "total", "input"),
    [
        (Receipt(USAGE), 50_721, 721),
        (Receipt(USAGE, long_writes=4), 54_321, 4321),
        (Receipt(USAGE, searches=6), 650_721, 721),
        (Receipt(Usage(2, 2, 7, 1)), 21_444, 1444),  # One token over the threshold, counting cached ones.
        (Receipt(Usage(2, 2, 7, 1), context=6), 10_722, 722),  # Several passes, each under it.
        (Receipt(Usage(2, 2, 7, 1), searches=1), None, 1444),
        (Receipt(Usage(3, None, None, 1)), 10_003, 3),
        (Receipt(Usage(3, 0, 0, None)), None, None),
        (Receipt(), None, None),
        (Receipt(USAGE, unpriced=True), None, 721),
        (Receipt(USAGE, cost=Decimal(900), unpriced=True), 900, 721),
        (Receipt(USAGE, cost=Decimal(0)), 0, 0),
        (Receipt(cost=Decimal(9)), 9, None),
    ],
)
def test_cost_applies_the_matching_rate_to_each_count(receipt, total, input):
    assert compute_cost(receipt, PRICES) == UsageCost(total, input)


def test_without_prices_only_a_reported_cost_is_known():
    assert compute_cost(Receipt(USAGE), None) == UsageCost(None, None)
    assert compute_cost(Receipt(USAGE, cost=Decimal(9)), None) == UsageCost(9, None)


def get_model_prices(model, tier=None, **options):
    return Endpoint(model, options, load_installed_plugins()).get_prices(tuple((tier or {}).items()))


CHAT_RESPONSE = {
    "choices": [{"message": {"content": "Hi."}}],
    "usage": {"prompt_tokens": 100_000, "completion_tokens": 10_000},
}
RESPONSES_API_RESPONSE = {
    "status": "completed",
    "output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi."}]}],
    "usage": {"input_tokens": 100_000, "output_tokens": 10_000},
}


@pytest.mark.parametrize(
    ("model", "response"), [("openai-chat:gpt-5.2", CHAT_RESPONSE), ("openai:gpt-5.2", RESPONSES_API_RESPONSE)]
)
@pytest.mark.parametrize(("tier", "cost"), [("default", "0.315"), ("flex", "0.1575"), ("priority", "0.63")])
def test_conversation_is_billed_at_the_reported_service_tier(model, response, tier, cost):
    conversation = Conversation(model)
    conversation.user("Go.")
    conversation.request()
    conversation.receive({**response, "service_tier": tier})
    assert conversation.cost == Decimal(cost)


def test_searches_and_a_fully_cached_prompt_are_billed_at_list_prices():
    receipt = Receipt(Usage(0, 1_000_000, 0, 0), searches=1000)
    assert compute_cost(receipt, get_model_prices(OPUS)) == UsageCost(Decimal("10.5"), Decimal("0.5"))
