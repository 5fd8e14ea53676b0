"""Credentials from the environment are sent only to trusted hosts, and are redacted from errors."""

import pytest
from raw_server import RawResponse, RawServer
from sdk_clients import create_sdk_client
from support import CHAT, GEMINI, GPT, OPUS, every_adapter, every_session_class, resolve_result

from harness import AuthenticationError, ConfigError, RequestError, Session
from harness.adapters.http.endpoint import HttpEndpoint
from harness.adapters.openai.transport import VENDOR
from harness.plugin import Connection

ENVIRONMENT_KEY = "key-from-the-environment"
ENVIRONMENT = {
    "ANTHROPIC_API_KEY": ENVIRONMENT_KEY,
    "ANTHROPIC_CUSTOM_HEADERS": "X-Team: team-from-the-environment",
    "OPENAI_API_KEY": ENVIRONMENT_KEY,
    "OPENAI_ADMIN_KEY": "admin-from-the-environment",
    "OPENAI_ORG_ID": "org-from-the-environment",
    "OPENAI_PROJECT_ID": "project-from-the-environment",
    "OPENAI_CUSTOM_HEADERS": "X-Team: team-from-the-environment",
    "GEMINI_API_KEY": ENVIRONMENT_KEY,
    "GOOGLE_GENAI_USE_VERTEXAI": "true",
    "GOOGLE_GENAI_USE_ENTERPRISE": "true",
    "GOOGLE_CLOUD_PROJECT": "project-from-the-environment",
    "GOOGLE_CLOUD_LOCATION": "location-from-the-environment",
}
URL_VARIABLES = {
    OPUS: "ANTHROPIC_BASE_URL",
    GPT: "OPENAI_BASE_URL",
    CHAT: "OPENAI_BASE_URL",
    GEMINI: "GOOGLE_GEMINI_BASE_URL",
}


@pytest.fixture
def environment(monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


def capture_request_text(server, model, kind=Session, **connection):
    """Send one request, and return its path, headers and body as text."""
    session = kind(model, **connection)
    with pytest.raises(RequestError, match="Seen"):
        resolve_result(session.run("Go."))
    return str(server.requests[-1])


@every_adapter
@every_session_class
def test_untrusted_host_receives_only_the_explicit_key(server, environment, model, kind):
    request_text = capture_request_text(server, model, kind, base_url=server.url, api_key="its-own-key")
    assert "its-own-key" in request_text
    assert "from-the-environment" not in request_text


@pytest.mark.parametrize("model", [OPUS, GPT])
@pytest.mark.parametrize("header", ["Authorization", "authorization", "x-api-key"])
def test_credential_in_environment_headers_is_not_sent_to_an_untrusted_host(server, monkeypatch, model, header):
    for variable in ("ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS"):
        monkeypatch.setenv(variable, f"{header}: Bearer {ENVIRONMENT_KEY}")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", ENVIRONMENT_KEY)
    request_text = capture_request_text(server, model, base_url=server.url, api_key="its-own-key")
    assert "its-own-key" in request_text
    assert ENVIRONMENT_KEY not in request_text


@pytest.mark.parametrize("model", [OPUS, GPT, GEMINI])
@pytest.mark.parametrize("platform", [None, "gateway"])
def test_untrusted_host_without_an_explicit_key_receives_no_request(server, environment, model, platform):
    with pytest.raises(AuthenticationError, match=f"Pass api_key=.*{URL_VARIABLES[model]}"):
        Session(model, base_url=server.url, platform=platform).run("Go.")
    assert server.requests == []


@pytest.mark.parametrize("platform", [None, "gateway"])
def test_local_chat_server_receives_no_environment_credentials(server, environment, platform):
    assert "from-the-environment" not in capture_request_text(server, CHAT, base_url=server.url, platform=platform)


def test_openrouter_platform_is_not_trusted_with_openai_credentials(server, environment, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "its-own-key")
    assert "from-the-environment" not in capture_request_text(server, CHAT, base_url=server.url, platform="openrouter")


def test_401_without_a_key_explains_how_to_pass_one(server, environment):
    server.response = RawResponse(401, {"error": "Unauthorized"})
    with pytest.raises(AuthenticationError, match=r"Unauthorized\. No key was sent\. Pass api_key="):
        Session(CHAT, base_url=server.url).run("Go.")


@every_adapter
@pytest.mark.parametrize("trust_source", ["variable", "variable and base_url", "platform"])
def test_trusted_host_receives_the_environment_key(server, environment, monkeypatch, model, trust_source):
    connection = {}
    if "variable" in trust_source:
        monkeypatch.setenv(URL_VARIABLES[model], server.url)
    if trust_source != "variable":
        connection["base_url"] = f"{server.url}/v1"
    if trust_source == "platform":
        connection["platform"] = "direct"
    request_text = capture_request_text(server, model, **connection)
    assert ENVIRONMENT_KEY in request_text
    assert ("org-from-the-environment" in request_text) == (model in (GPT, CHAT))


@every_adapter
def test_stored_platform_does_not_make_a_new_host_trusted(server, environment, create_session, model):
    original_session = create_session(model)
    original_session.run("Go.")
    other_host = server.url.replace("127.0.0.1", "localhost")
    session = Session.loads(original_session.dumps(), base_url=other_host, api_key="its-own-key")
    with pytest.raises(RequestError, match="Seen"):
        session.run("Again.")
    assert "from-the-environment" not in str(server.requests)


@every_adapter
def test_url_variable_does_not_make_another_port_trusted(server, environment, monkeypatch, model):
    with RawServer() as other_server:
        monkeypatch.setenv(URL_VARIABLES[model], other_server.url)
        assert "from-the-environment" not in capture_request_text(
            server, model, base_url=server.url, api_key="its-own-key"
        )


@pytest.mark.parametrize(
    ("url", "trusted"),
    [
        ("https://api.openai.com/v1", True),
        ("https://EU.api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example.test/v1", False),
        ("https://api.openai.com@example.test/v1", False),
        ("https://example.test/api.openai.com", False),
        ("https://anyone.openai.azure.com/openai/v1", False),
    ],
)
def test_only_https_urls_in_the_vendor_domain_are_trusted(url, trusted):
    assert HttpEndpoint(VENDOR, Connection(base_url=url)).trusted == trusted


@every_adapter
@pytest.mark.parametrize("has_user_client", [False, True])
def test_redirect_is_reported_and_not_followed(server, model, has_user_client):
    with RawServer() as other_server:
        server.response = RawResponse(307, "", {"location": f"{other_server.url}/elsewhere?token=private"})
        connection = {"base_url": server.url, "api_key": "dummy"}
        if has_user_client:
            connection = {"client": create_sdk_client(model, server.url)}
        with pytest.raises(RequestError, match=rf"redirects to {other_server.url}/elsewhere\. "):
            Session(model, **connection).run("Go.")
    assert len(server.requests) == 1
    assert other_server.requests == []


@pytest.mark.parametrize(
    ("model", "variable"),
    [
        (OPUS, "ANTHROPIC_API_KEY"),
        (OPUS, "ANTHROPIC_AUTH_TOKEN"),
        (GPT, "OPENAI_API_KEY"),
        (GEMINI, "GEMINI_API_KEY"),
        (GEMINI, "GOOGLE_API_KEY"),
    ],
)
def test_missing_or_malformed_key_raises_until_it_is_corrected(create_session, monkeypatch, model, variable):
    session = create_session(model, api_key=None)
    with pytest.raises(AuthenticationError, match=r"Set \w+_API_KEY"):
        session.run("Go.")
    monkeypatch.setenv(variable, f"{ENVIRONMENT_KEY}\n")
    with pytest.raises(AuthenticationError, match="line break"):
        session.run("Go.")
    monkeypatch.setenv(variable, ENVIRONMENT_KEY)
    assert session.run("Go.").stop == "end"


@pytest.mark.parametrize("secret_source", ["url", "header", "client", "genai client"])
def test_credential_echoed_by_the_server_is_redacted(server, secret_source):
    secret = "secret-0123456789"
    connections = {
        "url": {"base_url": server.url.replace("//", f"//user:{secret}@")},
        "header": {"base_url": server.url, "headers": {"X-Token": f"Bearer {secret}"}},
        "client": {"client": create_sdk_client(CHAT, server.url, key=secret)},
        "genai client": {"client": create_sdk_client(GEMINI, server.url, key=secret)},
    }
    server.response = RawResponse(404, f"Unknown login {secret}.")
    session = Session(GEMINI if secret_source == "genai client" else CHAT, **connections[secret_source])
    with pytest.raises(RequestError, match=r"login \[redacted\]"):
        session.run("Go.")
    assert secret not in session.dumps()


def test_invalid_url_error_names_its_source(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "localhost:8080")
    with pytest.raises(ConfigError, match="OPENAI_BASE_URL must be an absolute URL"):
        Session(GPT)
    with pytest.raises(ConfigError, match="base_url must be an absolute URL"):
        Session(GPT, base_url="127.0.0.1/v1")
