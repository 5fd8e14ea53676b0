"""A prepared request bypasses the SDK's `post` method, and must match the request that the SDK would send."""

import pytest
from raw_server import RawResponse
from sdk_clients import create_sdk_client
from support import CHAT, GPT, OPUS, every_adapter, every_session_class, resolve_result

from harness import RequestError, Session

# These headers report the SDKs' own retries and timeouts, which a session does not use.
SDK_TELEMETRY_HEADERS = ("x-stainless-retry-count", "x-stainless-timeout", "x-stainless-read-timeout")
KEYS = {"ANTHROPIC_API_KEY": "key", "OPENAI_API_KEY": "key", "GEMINI_API_KEY": "key"}
ENVIRONMENTS = {
    "a key": KEYS,
    "a token": {**KEYS, "ANTHROPIC_API_KEY": "", "ANTHROPIC_AUTH_TOKEN": "token"},
    "two credentials": {
        **KEYS,
        "ANTHROPIC_AUTH_TOKEN": "token",
        "OPENAI_ADMIN_KEY": "admin",
        "GOOGLE_API_KEY": "google",
    },
    "alternative variable": {**KEYS, "GEMINI_API_KEY": "", "GOOGLE_API_KEY": "google"},
    "ids": {**KEYS, "OPENAI_ORG_ID": "organization", "OPENAI_PROJECT_ID": "project"},
    "headers": {
        **KEYS,
        "ANTHROPIC_CUSTOM_HEADERS": "X-Team: red\nanthropic-beta: from-the-environment",
        "OPENAI_CUSTOM_HEADERS": "X-Team: red\nX-Floor: 2",
    },
}
every_raw_post_adapter = pytest.mark.parametrize("model", [OPUS, GPT, CHAT])


def capture_request(session, server):
    with pytest.raises(RequestError, match="Seen"):
        resolve_result(session.run("Go."))
    return server.requests[-1]


@every_adapter
@every_session_class
@pytest.mark.parametrize("environment", ENVIRONMENTS)
def test_prepared_request_matches_the_sdk_request(server, monkeypatch, model, kind, environment):
    for name, value in ENVIRONMENTS[environment].items():
        if value:
            monkeypatch.setenv(name, value)
    url = f"{server.url}/a%2Fb/v1"
    options = {"platform": "direct", "headers": {"X-Team": "blue", "anthropic-beta": "the-users"}}

    prepared_request = capture_request(kind(model, base_url=url, **options), server)
    sdk_request = capture_request(
        kind(model, client=create_sdk_client(model, url, kind=kind, key=None), **options), server
    )

    assert prepared_request.path == sdk_request.path

    # Each HTTP library lists its own decoders, and an old SDK's httpx has fewer than httpx2.
    prepared_encodings, sdk_encodings = (
        set(request.headers.pop("accept-encoding").split(", ")) for request in (prepared_request, sdk_request)
    )
    assert prepared_encodings >= sdk_encodings
    assert prepared_request.headers == {
        name: value for name, value in sdk_request.headers.items() if name not in SDK_TELEMETRY_HEADERS
    }
    assert prepared_request.body.keys() == sdk_request.body.keys()


@pytest.mark.parametrize(("model", "path"), [(OPUS, "/v1/messages"), (GPT, "/responses"), (CHAT, "/chat/completions")])
@pytest.mark.parametrize("slash", ["", "/"])
def test_base_url_query_follows_the_path(server, model, path, slash):
    session = Session(model, base_url=f"{server.url}/team{slash}?api-version=preview", api_key="key")
    assert capture_request(session, server).path == f"/team{path}?api-version=preview"


@every_raw_post_adapter
def test_user_header_overrides_the_sdk_header_case_insensitively(server, model):
    session = Session(model, base_url=server.url, api_key="key", headers={"USER-agent": "mine"})
    assert capture_request(session, server).headers["user-agent"] == "mine"


@every_raw_post_adapter
def test_trailing_space_in_api_key_is_stripped(server, model):
    headers = capture_request(Session(model, base_url=server.url, api_key="key "), server).headers
    assert headers.get("x-api-key") == "key" or headers["authorization"] == "Bearer key"


@every_adapter
def test_latest_gateway_cookie_is_sent(server, model):
    session = Session(model, base_url=server.url, api_key="key")
    for replica in ("one", "two", "three"):
        server.response = RawResponse(headers={"set-cookie": f"replica={replica}"})
        capture_request(session, server)
    assert [request.headers.get("cookie") for request in server.requests] == [None, "replica=one", "replica=two"]


@every_adapter
def test_sessions_with_one_base_url_do_not_share_keys_or_headers(server, monkeypatch, model):
    for tenant in ("first", "second"):
        session = Session(model, base_url=server.url, api_key=f"{tenant}-key", headers={"X-Tenant": tenant})
        headers = capture_request(session, server).headers
        assert headers["x-tenant"] == tenant
        assert f"{tenant}-key" in str(headers)

    for key in ("old-key", "new-key"):
        for name in KEYS:
            monkeypatch.setenv(name, key)
        assert key in str(capture_request(Session(model, base_url=server.url, platform="direct"), server).headers)
