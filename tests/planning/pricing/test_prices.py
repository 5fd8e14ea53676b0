"""The resolution of list prices, service tiers and rule prices."""

from decimal import Decimal

import pytest
from support import GPT, OPUS

from harness import ConfigError
from harness.providers.endpoint import Endpoint
from harness.providers.plugin_registry import load_installed_plugins


def get_model_prices(model, tier=None, **options):
    return Endpoint(model, options, load_installed_plugins()).get_prices(tuple((tier or {}).items()))


def format_rates_per_million(model_prices, tokens=0):
    rates = model_prices.get_rates(tokens)
    values = (rates.input, rates.cache_read, rates.cache_write, rates.long_write, rates.output)
    return " ".join(f"{float(value * 10**6):g}" for value in values)


@pytest.mark.parametrize(
    ("model", "tier", "tokens", "expected"),
    [
        (OPUS, {}, 0, "5 0.5 6.25 10 25"),
        (OPUS, {"inference_geo": "us"}, 0, "5.5 0.55 6.875 11 27.5"),
        (OPUS, {"speed": "fast", "inference_geo": "us"}, 0, "11 1.1 13.75 22 55"),
        ("claude-mythos-5", {"inference_geo": "us"}, 0, "11 1.1 13.75 22 55"),
        (GPT, {}, 272_000, "2 0.1 2.5 5 10"),
        (GPT, {}, 272_001, "4 0.2 5 10 15"),
        (GPT, {"service_tier": "flex"}, 0, "1 0.05 1.25 2.5 5"),
        (GPT, {"service_tier": "priority"}, 0, "4 0.2 5 10 20"),
        ("openai-chat:gpt-5.2", {"service_tier": "flex"}, 0, "0.875 0.0875 0.875 0.875 7"),
        ("openrouter:anthropic/claude-opus-5", {}, 0, "5 0.5 6.25 10 25"),
        ("kimi:kimi-k3", {}, 0, "3 0.3 3 6 15"),
    ],
)
def test_list_prices_depend_on_tier_and_prompt_size(model, tier, tokens, expected):
    assert format_rates_per_million(get_model_prices(model, tier), tokens) == expected


@pytest.mark.parametrize(("tier", "factor"), [("flex", "0.5"), ("priority", "1.8")])
@pytest.mark.parametrize("model", ["gemini-3.8-flash", "gemini-4-hydrogen"])
def test_gemini_service_tier_multiplies_the_list_price(model, tier, factor):
    assert get_model_prices(model, {"service_tier": tier}).get_rates(0).output == get_model_prices(model).get_rates(
        0
    ).output * Decimal(factor)


def test_unknown_tier_or_self_hosted_model_has_no_price():
    local = {"base_url": "http://127.0.0.1:1"}
    assert get_model_prices(GPT, {"service_tier": "scale"}) is None
    assert get_model_prices(GPT, {"service_tier": "scale"}, capabilities={"price": {"input": 1, "output": 1}}) is None
    for model in ("gpt-oss-120b", "openai-chat:gpt-oss-120b", "vllm:gpt-oss-120b", "ollama:gpt-5.2"):
        assert get_model_prices(model, **local) is None
    assert get_model_prices("groq:openai/gpt-oss-120b").source.endswith("(groq)")


@pytest.mark.parametrize(
    ("model", "price", "tier", "tokens", "expected"),
    [
        (OPUS, {"input": 4, "output": 20}, {}, 0, "4 0.4 5 8 20"),
        (OPUS, {"input": 4, "output": 21, "cache_read": 1, "cache_write": 6}, {}, 0, "4 1 6 8 21"),
        (OPUS, {"input": 0, "output": 0}, {}, 0, "0 0 0 0 0"),
        (GPT, {"input": 1, "output": 8}, {}, 300_000, "2 0.1 2.5 5 12"),
        (GPT, {"input": 1, "output": 8}, {"service_tier": "priority"}, 0, "2 0.1 2.5 5 16"),
        ("ollama:m", {"input": 1, "output": 2, "cache_read": 0.5}, {}, 0, "1 0.5 1 1 2"),
    ],
)
def test_rule_price_keeps_the_list_price_ratios(caplog, model, price, tier, tokens, expected):
    model_prices = get_model_prices(model, tier, capabilities={"price": price})
    assert format_rates_per_million(model_prices, tokens) == expected
    assert model_prices.source.startswith("capabilities")
    assert caplog.messages == []


def test_missing_cache_read_price_logs_a_warning(caplog):
    model_prices = get_model_prices("ollama:m", capabilities={"price": {"input": 1, "output": 2}})
    assert "cached tokens at the price of plain input" in model_prices.source
    assert "has no cache_read" in caplog.text


@pytest.mark.parametrize(
    ("rule_model", "is_typo"),
    [
        ("claude-opus5", True),
        ("claude-opsu-5", True),
        ("claud-opus-5", True),
        ("claude-opus-5-7", False),
        ("claude-fable-5", False),
    ],
)
def test_mistyped_model_in_a_rule_is_rejected(rule_model, is_typo):
    rule = {"models": rule_model, "price": {"input": 4, "output": 20}}
    if is_typo:
        with pytest.raises(ConfigError, match=f"{rule_model!r}, so it does not apply to 'claude-opus-5'"):
            get_model_prices(OPUS, capabilities=rule)
    else:
        assert get_model_prices(OPUS, capabilities=rule).source.startswith("genai-prices")


def test_tier_factor_applies_only_to_its_listed_models():
    assert get_model_prices("gemini-2.5-flash") is not None
    assert get_model_prices("gemini-2.5-flash", {"service_tier": "priority"}) is None
