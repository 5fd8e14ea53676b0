"""Providers that a rule adds or modifies."""

import json

import pytest

from harness import ConfigError, Session
from harness.planning.models.table import ModelTable
from harness.plugin import hookimpl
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


def build_acme_rule(url):
    price = {"input": 1, "output": 2, "cache_read": 0.1}
    return {"provider": "Acme", "url": url, "key_variable": "ACME_KEY", "price": price, "quirks": {"pdf": "none"}}


@pytest.mark.parametrize("rule_source", ["file", "plugin", "argument"])
def test_rule_adds_a_provider(monkeypatch, tmp_path, sim, rule_source):
    class Plugin:
        @hookimpl
        def harness_capabilities(self):
            return [build_acme_rule(sim.url)]

    path = tmp_path / "mine.yaml"
    path.write_text(json.dumps({"rules": [build_acme_rule(sim.url)]}))
    options_by_source = {
        "file": {"capabilities": path},
        "plugin": {"plugins": [Plugin()]},
        "argument": {"capabilities": build_acme_rule(sim.url)},
    }
    monkeypatch.setenv("ACME_KEY", "its-own-key")
    with Session("acme:model-1", **options_by_source[rule_source]) as session:
        session.run("Go.")
        assert session.cost * 10**6 == session.usage.input + 2 * session.usage.output > 0


def test_new_provider_has_no_prices_and_a_relocated_one_keeps_its_prices():
    assert (
        create_endpoint("acme:gpt-5.2", capabilities={"provider": "acme", "url": "http://127.0.0.1:1"}).get_prices()
        is None
    )
    moved = create_endpoint("xai:grok-4.7", capabilities={"provider": "xai", "url": "http://127.0.0.1:1/v1"})
    assert moved.address == "127.0.0.1:1"
    assert moved.get_prices() == create_endpoint("xai:grok-4.7").get_prices()


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ({"url": "api.acme.example"}, "absolute HTTP"),
        ({"url": "https://me:secret-key@api.acme.example"}, "no credential"),
        ({"key_variable": "gsk_secret"}, "name of an environment variable"),
        ({"api_key": "secret-key"}, "Did you mean 'key_variable'"),
        ({"base_url": "x"}, "Did you mean 'url'"),
        ({"api": "openai_chat"}, "Did you mean 'openai-chat'"),
        ({"provider": "openai"}, "is an adapter"),
        ({"provider": "my acme"}, "letters, digits and dashes"),
    ],
)
def test_invalid_provider_rule_is_rejected_without_quoting_the_key(change, expected_message):
    with pytest.raises(ConfigError, match=expected_message) as raised:
        create_endpoint("acme:m", capabilities=build_acme_rule("http://127.0.0.1:1") | change)
    assert "secret" not in str(raised.value)
