"""The parsing of model specs, and the suggestions for invalid ones."""

import pytest

from harness import ConfigError
from harness.planning.models.table import ModelTable
from harness.providers.endpoint import Endpoint
from harness.providers.plugin_registry import load_installed_plugins

SERVERS = ModelTable().servers


def create_endpoint(spec, **options):
    """Resolve `spec` without sending a request."""
    return Endpoint(spec, options, load_installed_plugins())


@pytest.fixture(autouse=True)
def _clear_server_variables(monkeypatch):
    for server in SERVERS.values():
        for variable in filter(None, (*server.key_variable, server.url_variable)):
            monkeypatch.delenv(variable, raising=False)


@pytest.mark.parametrize(
    ("spec", "provider", "model"),
    [
        ("DeepSeek:deepseek-v4-pro", "deepseek", "deepseek-v4-pro"),
        ("google:gemini-4-neon", "gemini", "gemini-4-neon"),
        ("google_genai:gemini-4-neon", "gemini", "gemini-4-neon"),
        ("gemini/gemini-4-neon", "gemini", "gemini-4-neon"),
        ("models/gemini-4-neon", "gemini", "models/gemini-4-neon"),
        ("anthropic/claude-opus-5", "anthropic", "claude-opus-5"),
        ("openai-responses:gpt-5.4", "openai", "gpt-5.4"),
        ("moonshotai:kimi-k3", "kimi", "kimi-k3"),
        ("llama.cpp:granite", "llama-cpp", "granite"),
        ("ollama_chat/qwen3:8b", "ollama", "qwen3:8b"),
        ("ollama:hf.co/org/model:Q4", "ollama", "hf.co/org/model:Q4"),
        ("together_ai/openai/gpt-oss-120b", "together", "openai/gpt-oss-120b"),
        ("openrouter/anthropic/claude-opus-5", "openrouter", "anthropic/claude-opus-5"),
        ("us.anthropic.claude-opus-4-6-v1:0", "anthropic", "us.anthropic.claude-opus-4-6-v1:0"),
    ],
)
def test_spec_resolves_to_provider_and_model(spec, provider, model):
    resolved = create_endpoint(spec)
    assert resolved.provider == provider
    assert resolved.model == model
    restored = create_endpoint(f"{resolved.provider}:{resolved.model}", platform=resolved.platform)
    assert restored.issuer == resolved.issuer
    assert restored.address == resolved.address
    assert restored.caps == resolved.caps


@pytest.mark.parametrize(
    ("spec", "expected_message"),
    [
        ("deepsek:m", "Did you mean 'deepseek'"),
        ("deepseek-v4-pro", "Did you mean 'deepseek:deepseek-v4-pro'"),
        ("cluade-opus-5", "Did you mean 'claude-opus-5'"),
        ("bedrock:us.anthropic.claude-opus-5", "AnthropicBedrock"),
        ("azure/my-deployment", "AzureOpenAI"),
        ("google-vertex:gemini-4-neon", "vertexai=True"),
        ("qwen3", "provider:model.*ollama"),
        ("ollama:", "Cannot infer"),
    ],
)
def test_invalid_spec_error_includes_a_suggestion(spec, expected_message):
    with pytest.raises(ConfigError, match=expected_message):
        create_endpoint(spec)


def test_gateway_model_id_keeps_its_prefix():
    assert create_endpoint("anthropic/claude-opus-5", base_url="http://127.0.0.1:1").model == "anthropic/claude-opus-5"
    with pytest.raises(ConfigError, match='"openai-chat:mistralai/Mistral-7B"'):
        create_endpoint("mistralai/Mistral-7B", base_url="http://127.0.0.1:1")


@pytest.mark.parametrize(
    ("spec", "expected_suggestion"),
    [
        ("claude-opus-4.8", "claude-opus-4-8"),
        ("anthropic:cluade-opus-5", "claude-opus-5"),
        ("kimi:kimi-k3-1-pro", "kimi-k3.1-pro"),
        ("xai:grok-4.3", None),
        ("openrouter:anthropic/claude-opus-4.8", None),
        ("openai:my-deployment", None),
        ("claude-haiku-4-5-20251001", None),
    ],
)
def test_probable_typo_logs_a_warning(caplog, spec, expected_suggestion):
    create_endpoint(spec)
    assert [f"Did you mean {expected_suggestion!r}" in message for message in caplog.messages] == (
        [True] if expected_suggestion else []
    )
