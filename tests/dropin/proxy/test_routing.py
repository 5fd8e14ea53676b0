"""The upstream URL that the proxy selects for a request. These tests send nothing."""

import pytest

from harness import ConfigError
from harness.dropin.proxy.asgi import ProxyError
from harness.dropin.proxy.routing import UpstreamRouter, parse_upstream_options


@pytest.mark.parametrize(
    ("path", "header", "host"),
    [
        ("/v1/messages", "x-api-key", "api.anthropic.com"),
        ("/v1/models", "anthropic-version", "api.anthropic.com"),
        ("/v1/chat/completions", "anthropic-version", "api.anthropic.com"),
        ("/v1/embeddings", "authorization", "api.openai.com"),
        ("/v1beta/models", "x-goog-api-key", "generativelanguage.googleapis.com"),
        ("/v1beta/models/gemini-4-neon:generateContent", "authorization", "generativelanguage.googleapis.com"),
    ],
)
def test_without_an_upstream_each_request_is_addressed_to_its_own_vendor(path, header, host):
    assert UpstreamRouter().resolve_url(path, {header: "dummy"}) == f"https://{host}{path}"


@pytest.mark.parametrize(
    "upstream", ["example.com", "ftp://example.com", "https://me:secret@example.com", "", "http://a:99999"]
)
def test_an_invalid_upstream_url_is_rejected(upstream):
    with pytest.raises(ConfigError, match="--upstream") as caught:
        UpstreamRouter(upstream)
    assert "secret" not in str(caught.value)


def test_a_signed_request_is_not_addressed_to_another_vendor():
    with pytest.raises(ProxyError, match="AWS signature"):
        UpstreamRouter().resolve_url("/model/any/invoke", {"authorization": "AWS4-HMAC-SHA256 Signature=0"})


@pytest.mark.parametrize(
    ("base_path", "path", "expected"),
    [
        ("", "/v1/chat/completions", "/v1/chat/completions"),
        ("", "/chat/completions", "/chat/completions"),
        ("/openai", "/v1/chat/completions", "/openai/v1/chat/completions"),
        ("/openai/v1/", "/v1/chat/completions", "/openai/v1/chat/completions"),
        ("/api/paas/v4", "/v1/chat/completions", "/api/paas/v4/chat/completions"),
        ("/api/paas/v4", "/v1/models", "/api/paas/v4/models"),
        ("/v1beta/openai", "/v1/chat/completions", "/v1beta/openai/chat/completions"),
        ("/v1/account/anthropic", "/v1/messages", "/v1/account/anthropic/v1/messages"),
        ("/v1", "/v1/messages", "/v1/messages"),
        ("/gateway", "/", "/gateway/"),
    ],
)
def test_the_version_appears_once_in_the_upstream_path(base_path, path, expected):
    url = UpstreamRouter(f"https://v2.example.com{base_path}").resolve_url(path, {"authorization": "Bearer dummy"})
    assert url == f"https://v2.example.com{expected}"


@pytest.mark.parametrize(
    ("path", "header", "expected"),
    [
        ("/v1/messages", "anthropic-version", "https://a.example/claude/v1/messages"),
        ("/v1/responses", "authorization", "https://o.example/v4/responses"),
        ("/v1/chat/completions", "authorization", "https://o.example/v4/chat/completions"),
        ("/v1beta/interactions", "x-goog-api-key", "https://rest.example/v1beta/interactions"),
        ("/harness-vendor/anthropic/v1/models", "authorization", "https://a.example/claude/v1/models"),
        ("/harness-vendor/openai/v1/models", "anthropic-version", "https://o.example/v4/models"),
    ],
)
def test_each_vendor_has_its_own_upstream(path, header, expected):
    options = ["Anthropic=https://a.example/claude", "openai=https://o.example/v4/", "https://rest.example"]
    assert UpstreamRouter(*parse_upstream_options(options)).resolve_url(path, {header: "dummy"}) == expected


@pytest.mark.parametrize("path", ["/messages", "/v1/messages"])
def test_the_vendors_own_host_gets_the_version_that_a_client_omits(path):
    url = UpstreamRouter().resolve_url(f"/harness-vendor/anthropic{path}", {"anthropic-version": "2023-06-01"})
    assert url == "https://api.anthropic.com/v1/messages"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["claude=https://a.example"], "one of anthropic, gemini, openai"),
        (["https://a.example", "https://b.example"], "two URLs"),
        (["openai="], "absolute HTTP"),
    ],
)
def test_invalid_upstream_options_are_rejected(options, message):
    with pytest.raises(ConfigError, match=message):
        UpstreamRouter(*parse_upstream_options(options))


@pytest.mark.parametrize(
    ("path", "status"), [("/../other", 400), ("/v1/%2e%2e/other", 400), ("*", 400), ("/harness-vendor/none/v1", 404)]
)
def test_an_invalid_path_is_rejected(path, status):
    with pytest.raises(ProxyError) as caught:
        UpstreamRouter("https://a.example/team").resolve_url(path, {})
    assert caught.value.status == status


@pytest.mark.parametrize(
    "path",
    [
        "/v1/projects/p/locations/global/publishers/anthropic/models/claude-opus-5:rawPredict",
        "/model/anthropic.claude-opus-5/invoke",
    ],
)
def test_a_cloud_credential_is_sent_only_to_a_configured_upstream(path):
    headers = {"authorization": "Bearer dummy", "anthropic-version": "2023-06-01"}
    router = UpstreamRouter(None, {"anthropic": "https://a.example/v2/cloud"})
    assert router.resolve_url(path, headers) == f"https://a.example/v2/cloud{path}"
    with pytest.raises(ProxyError, match="--upstream"):
        UpstreamRouter().resolve_url(path, headers)
