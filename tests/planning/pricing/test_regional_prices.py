"""Prices that depend on the host, or on an alias that the price list resolves incorrectly."""

from decimal import Decimal

import anthropic
import pytest
from google import genai
from google.oauth2.credentials import Credentials
from support import GEMINI, GPT, OPUS

from harness.providers.endpoint import Endpoint
from harness.providers.plugin_registry import load_installed_plugins


def get_input_price(model, **options):
    return Endpoint(model, options, load_installed_plugins()).get_prices().get_rates(0).input * 1_000_000


@pytest.mark.parametrize(
    ("model", "host", "expected_factor"),
    [
        (GPT, "eu.api.openai.com", "1.1"),
        ("openai-chat:gpt-5.4", "us.api.openai.com", "1.1"),
        (GPT, "api.openai.com", "1"),
        ("gpt-5.2", "eu.api.openai.com", "1"),
    ],
)
def test_openai_regional_surcharge(model, host, expected_factor):
    assert get_input_price(model, base_url=f"https://{host}/v1") == get_input_price(model) * Decimal(expected_factor)


@pytest.mark.parametrize(("region", "expected_factor"), [("us-east5", "1.1"), ("eu", "1.1"), ("global", "1")])
@pytest.mark.parametrize("model", [OPUS, GEMINI])
def test_vertex_regional_surcharge(model, region, expected_factor):
    if model == OPUS:
        client = anthropic.AnthropicVertex(region=region, project_id="test", access_token="dummy")
    else:
        client = genai.Client(vertexai=True, project="test", location=region, credentials=Credentials("dummy"))
    assert get_input_price(model, client=client) == get_input_price(model) * Decimal(expected_factor)


def test_configured_price_has_no_surcharge():
    capabilities = {"price": {"input": 1, "output": 8}}
    assert get_input_price(GPT, base_url="https://eu.api.openai.com/v1", capabilities=capabilities) == 1


@pytest.mark.parametrize(
    ("alias", "model"),
    [("mistral:mistral-large-latest", "mistral:mistral-large-4"), ("gemini-4-helium", "gemini-helium")],
)
def test_alias_has_the_price_of_its_model(alias, model):
    assert get_input_price(alias) == get_input_price(model)
