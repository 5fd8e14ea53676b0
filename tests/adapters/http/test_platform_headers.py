"""The headers and the query that a platform or an option adds to a request."""

import pytest
from sdk_clients import create_sdk_client
from support import GEMINI, GPT, OPUS

from harness import RequestError, Session


def capture_request(server, **options):
    with Session(OPUS, **options) as session, pytest.raises(RequestError):
        session.run("Hello.")
    return server.requests[-1]


def test_foundry_receives_the_key_in_platform_specific_headers(server):
    headers = capture_request(server, base_url=server.url, api_key="dummy", platform="foundry").headers
    assert headers["x-api-key"] == "dummy"
    assert headers["api-key"] == "dummy"
    assert "authorization" not in headers


@pytest.mark.parametrize(("model", "platform"), [(OPUS, "foundry"), (GPT, "azure")])
def test_cognitive_services_host_is_detected_as_an_azure_platform(model, platform):
    with Session(model, base_url="https://example.cognitiveservices.azure.com/v1") as session:  # Nothing is sent.
        assert f", {platform})" in session.explain()


@pytest.mark.parametrize("has_client", [False, True])
@pytest.mark.parametrize(
    ("option", "header"), [("workspace_id", "anthropic-workspace-id"), ("user_profile_id", "anthropic-user-profile-id")]
)
def test_account_option_is_sent_as_a_header(server, has_client, option, header):
    connection = {"base_url": server.url, "api_key": "dummy"}
    if has_client:
        connection = {"client": create_sdk_client(OPUS, server.url)}
    request = capture_request(server, options={option: "id_1"}, **connection)
    assert request.headers[header] == "id_1"
    assert option not in request.body


def test_query_in_base_url_follows_the_path_on_gemini(server):
    with Session(GEMINI, base_url=f"{server.url}?tenant=1", api_key="dummy") as session, pytest.raises(RequestError):
        session.run("Hello.")
    assert server.requests[-1].path.endswith("/interactions?tenant=1")
