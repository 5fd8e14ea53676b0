"""The URL and the API key that each provider's requests use."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support import GPT, ROOT

from harness import AuthenticationError, ConfigError, Conversation, Session, WebSearch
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


@pytest.fixture
def recording_server():
    """A loopback server that records each request's path and headers, and returns HTTP 401."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            server.seen.append(f"{self.path}\n{self.headers}")
            self.send_response(401)
            self.send_header("content-length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", SERVERS)
def test_each_server_uses_its_own_url_and_key(monkeypatch, name):
    server = SERVERS[name]
    monkeypatch.setenv("OPENAI_API_KEY", "openais-key")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1")
    assert create_endpoint(f"{name}:m").adapter.connection.api_key == "unused"
    monkeypatch.setenv(server.key_variable[-1], "its-own-key")
    connection = create_endpoint(f"{name}:m").adapter.connection
    assert connection.base_url == server.url
    assert connection.api_key == "its-own-key"
    assert f"`{name}`" in (ROOT / "docs/reference/providers.md").read_text()


@pytest.mark.parametrize(
    ("spec", "options", "url"),
    [
        ("openrouter:anthropic/claude-opus-5", {}, "https://openrouter.ai/api"),
        (
            "openrouter:anthropic/claude-opus-5",
            {"base_url": "https://openrouter.ai/api/v1/"},
            "https://openrouter.ai/api",
        ),
        ("openai-chat:m", {"platform": "openrouter"}, "https://openrouter.ai/api/v1"),
        ("ollama:m", {"base_url": "http://127.0.0.1:1/"}, "http://127.0.0.1:1/v1"),
        ("groq:m", {"base_url": "http://127.0.0.1:1"}, "http://127.0.0.1:1"),
    ],
)
def test_base_url_is_normalized_for_the_sdk(spec, options, url):
    assert create_endpoint(spec, **options).adapter.connection.base_url == url


@pytest.mark.parametrize("spec", ["openrouter:m", "openrouter:anthropic/claude-opus-5"])
@pytest.mark.parametrize(("platform", "is_key_sent"), [(None, False), ("gateway", False), ("direct", True)])
def test_key_is_sent_to_another_host_only_if_it_is_trusted(monkeypatch, recording_server, spec, platform, is_key_sent):
    for variable in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(variable, "another-vendors")
    monkeypatch.setenv("OPENROUTER_API_KEY", "its-own-key")
    with (
        Session(spec, base_url=recording_server.url, platform=platform) as session,
        pytest.raises(AuthenticationError) as raised,
    ):
        session.run("Go.")
    (request,) = recording_server.seen
    assert "another-vendors" not in request
    assert ("its-own-key" in request) == is_key_sent
    assert ("OPENROUTER_API_KEY is not sent to 127.0.0.1" in str(raised.value)) != is_key_sent


def test_host_in_the_url_variable_is_trusted(monkeypatch, recording_server):
    monkeypatch.setenv("VLLM_BASE_URL", recording_server.url)
    monkeypatch.setenv("VLLM_API_KEY", "its-own-key")
    with Session("vllm:m") as session, pytest.raises(AuthenticationError):
        session.run("Go.")
    assert recording_server.seen[0].startswith("/v1/chat/completions\n")
    assert "Bearer its-own-key" in recording_server.seen[0]


def test_missing_key_raises_before_a_request_is_sent(monkeypatch, recording_server):
    monkeypatch.setenv("OPENAI_API_KEY", "openais-key")
    session = Session("deepseek:m", base_url=recording_server.url, platform="direct")
    with session, pytest.raises(AuthenticationError, match="Set DEEPSEEK_API_KEY"):
        session.run("Go.")
    assert recording_server.seen == []


def test_known_host_on_the_generic_adapter_uses_its_server_entry(monkeypatch):
    monkeypatch.setenv("MOONSHOT_API_KEY", "its-own-key")
    resolved = create_endpoint("openai-chat:kimi-k3", base_url="https://api.moonshot.cn/v1")
    named = create_endpoint("kimi:kimi-k3")
    assert resolved.caps.quirks == named.caps.quirks
    assert resolved.caps.strategies == named.caps.strategies
    assert resolved.get_prices() == named.get_prices()
    assert resolved.get_configuration_hint() == ""
    assert resolved.adapter.connection.api_key == "its-own-key"
    assert resolved.provider == "openai-chat"
    assert resolved.issuer == "openai-chat/gateway"  # The values that release 0.1.0 stored.


@pytest.mark.parametrize("url", ["https://api.moonshot.ai.example/v1", "http://127.0.0.1:8000/v1"])
def test_unknown_host_matches_no_server_entry(monkeypatch, url):
    monkeypatch.setenv("MOONSHOT_API_KEY", "its-own-key")
    monkeypatch.setenv("VLLM_API_KEY", "its-own-key")
    resolved = create_endpoint("openai-chat:kimi-k3", base_url=url)
    assert resolved.adapter.connection.api_key is None
    assert resolved.caps.native is False


def test_provider_name_is_restored_on_resume(create_session, sim):
    session = create_session("deepseek:deepseek-v4-pro")
    session.run("One.")
    with Session.loads(session.dumps(), **sim.connection) as resumed:
        resumed.run("Two.")
        assert "deepseek" in resumed.explain().splitlines()[0].replace("deepseek-v4-pro", "")
    assert sim.exchanges[-1].prompt.text.startswith(sim.exchanges[0].prompt.text)


def test_compatible_server_rejects_hosted_tools():
    with pytest.raises(ConfigError, match="cannot run on openrouter"):
        Conversation("openrouter:anthropic/claude-opus-5", tools=[WebSearch()])


def test_unsupported_cache_ttl_is_rejected():
    Conversation(GPT, cache_ttl="12h")
    with pytest.raises(ConfigError, match="must be 300 or 3,600 seconds"):
        Conversation("claude-opus-5", cache_ttl="12h")
    with pytest.raises(ConfigError, match="cannot be set"):
        Conversation("ollama:m", cache_ttl="12h")
