"""The environment that `harness run` gives its command. These tests send nothing."""

from urllib.parse import urlsplit

import pytest

from harness import ConfigError
from harness.dropin.proxy.environment import ClientEnvironment
from harness.dropin.proxy.routing import UpstreamRouter

PROXY_URL = "http://127.0.0.1:1"


def build_variables(**variables):
    return ClientEnvironment(variables, None, {}).build_variables(PROXY_URL)


def resolve_url(variables, name, path, upstream=None):
    """Return the URL that a request reaches if the client appends `path` to the rewritten variable `name`."""
    environment = ClientEnvironment(variables, upstream, {})
    base_path = urlsplit(environment.build_variables(PROXY_URL)[name]).path.rstrip("/")
    router = UpstreamRouter(upstream, environment.vendor_upstreams)
    return router.resolve_url(base_path + path, {"authorization": "Bearer dummy"})


@pytest.mark.parametrize("base_path", ["", "/v1", "/api/paas/v4/", "/v1/account/anthropic"])
@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("OPENAI_BASE_URL", "/chat/completions"),
        ("OPENAI_API_BASE", "/models"),
        ("ANTHROPIC_BASE_URL", "/v1/messages"),
        ("ANTHROPIC_BASE_URL", "/v1/models"),
        ("GOOGLE_GEMINI_BASE_URL", "/v1beta/interactions"),
    ],
)
def test_a_request_reaches_the_same_url_as_without_the_proxy(name, base_path, path):
    base_url = f"https://gateway.example{base_path}"
    assert resolve_url({name: base_url}, name, path) == base_url.rstrip("/") + path


@pytest.mark.parametrize("variables", [{}, {"OPENAI_BASE_URL": ""}])
def test_without_a_base_url_a_request_reaches_the_vendor(variables):
    assert resolve_url(variables, "OPENAI_BASE_URL", "/responses") == "https://api.openai.com/v1/responses"


def test_a_key_for_the_host_in_a_legacy_variable_does_not_reach_the_vendor():
    url = resolve_url({"OPENAI_API_BASE": "https://gateway.example/v1"}, "OPENAI_BASE_URL", "/responses")
    assert url == "https://gateway.example/v1/responses"


def test_a_legacy_variable_with_another_url_is_unchanged():
    variables = build_variables(OPENAI_BASE_URL="https://a.example", OPENAI_API_BASE="https://b.example")
    assert variables["OPENAI_API_BASE"] == "https://b.example"


def test_the_upstream_option_overrides_a_variable():
    url = resolve_url({"OPENAI_BASE_URL": "https://a.example/x"}, "OPENAI_BASE_URL", "/responses", "https://b.example")
    assert url == "https://b.example/v1/responses"


def test_user_info_and_a_query_stay_in_the_clients_url():
    variables = build_variables(OPENAI_BASE_URL="https://me:secret@a.example/v1?version=2")
    assert variables["OPENAI_BASE_URL"] == "http://me:secret@127.0.0.1:1/harness-vendor/openai/v1?version=2"


@pytest.mark.parametrize("url", ["gateway.example/secret", "http://[secret"])
def test_an_invalid_base_url_names_its_variable(url):
    with pytest.raises(ConfigError, match="ANTHROPIC_BASE_URL") as caught:
        build_variables(ANTHROPIC_BASE_URL=url)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(("hosts", "expected"), [("", "127.0.0.1"), ("a.example", "a.example,127.0.0.1"), ("*", "*")])
def test_the_client_bypasses_an_http_proxy_for_loopback(hosts, expected):
    variables = build_variables(HTTP_PROXY="http://proxy.example", NO_PROXY=hosts)
    assert variables["NO_PROXY"] == expected
    assert variables["no_proxy"] == expected


@pytest.mark.parametrize(
    "text",
    [
        "OPENAI_BASE_URL=https://gateway.example/v1\n",
        '\ufeffexport OPENAI_BASE_URL = "https://gateway.example/v1"\r\n',
        "KEY=1\n\n  OPENAI_BASE_URL='${GATEWAY}' # A comment",
    ],
)
def test_a_base_url_that_is_only_in_a_dotenv_file_is_an_error(tmp_path, text):
    (tmp_path / ".env").write_text(text, encoding="utf-8")
    with pytest.raises(ConfigError, match="sets OPENAI_BASE_URL") as raised:
        ClientEnvironment({}, None, {}).check_dotenv_files(tmp_path / "subdirectory")
    assert "gateway.example" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "variables", "expected_url"),
    [
        ("OPENAI_BASE_URL=https://file.example", {"OPENAI_BASE_URL": "https://set.example"}, "https://set.example"),
        ("# OPENAI_BASE_URL=https://file.example\nOPENAI_BASE_URL=\nKEY=1", {}, None),
        ("OPENAI_BASE_URL=https://api.openai.com/v1/", {}, None),
    ],
)
def test_a_dotenv_file_never_selects_the_upstream(tmp_path, text, variables, expected_url):
    (tmp_path / ".env").write_text(text)
    environment = ClientEnvironment(variables, None, {})
    environment.check_dotenv_files(tmp_path)
    assert environment.vendor_upstreams.get("openai") == expected_url
