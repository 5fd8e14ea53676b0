"""Which failed requests a session retries, and the attributes of the error that it raises."""

import itertools

import anthropic
import httpx2
import pytest
from raw_server import RawResponse
from support import CHAT, OPUS

from harness import AuthenticationError, ProviderError, RateLimitError, Session, UnavailableError, plugin
from harness.runtime.loop.model_request import compute_retry_delay

NO_DELAY = {"retry-after-ms": "0"}


def capture_error(server, model=CHAT, **options):
    options = options or {"base_url": server.url, "api_key": "dummy"}
    with Session(model, **options) as session, pytest.raises(ProviderError) as raised:
        session.run("Hello.")
    return raised.value


@pytest.mark.parametrize(("status", "header", "request_count"), [(400, "true", 3), (503, "false", 1), (503, "", 3)])
def test_x_should_retry_overrides_the_status(server, status, header, request_count):
    server.response = RawResponse(status, headers={"x-should-retry": header, **NO_DELAY})
    capture_error(server)
    assert len(server.requests) == request_count


@pytest.mark.parametrize("code", ["insufficient_quota", "project_spend_limit_exceeded"])
def test_exhausted_quota_is_not_retried_but_the_fallback_is_tried(server, code):
    server.response = RawResponse(429, {"error": {"message": "No credit.", "code": code}})
    error = capture_error(server, base_url=server.url, fallback=["openai-chat:other"])
    assert isinstance(error, RateLimitError)
    assert [request.body["model"] for request in server.requests] == ["local-model", "other"]


@pytest.mark.parametrize(("model", "header"), [(OPUS, "request-id"), (CHAT, "x-request-id")])
def test_error_has_the_request_id(server, model, header):
    server.response = RawResponse(400, headers={header: "req_1"})
    assert capture_error(server, model).request_id == "req_1"


@pytest.mark.skipif(not hasattr(anthropic, "AccessToken"), reason="this SDK version has no credentials=")
def test_401_is_retried_once_with_a_refreshed_token(server):
    tokens = (anthropic.AccessToken(f"token-{index}") for index in itertools.count())
    server.response = RawResponse(401, headers=NO_DELAY)
    with anthropic.Anthropic(base_url=server.url, credentials=lambda force_refresh=False: next(tokens)) as client:
        assert isinstance(capture_error(server, OPUS, client=client), AuthenticationError)
    assert [request.headers["authorization"] for request in server.requests] == ["Bearer token-0", "Bearer token-1"]


def test_401_for_a_static_key_is_not_retried(server):
    server.response = RawResponse(401, headers=NO_DELAY)
    capture_error(server, OPUS)
    assert len(server.requests) == 1


@pytest.mark.parametrize("retry_count", [10, 1024, 5000])
def test_backoff_is_capped(retry_count):
    assert 6 <= compute_retry_delay(UnavailableError("Unavailable."), retry_count) <= 8


@pytest.mark.parametrize(
    "error",
    [
        plugin.status_error(503, "Unavailable.", retry_after=0),
        httpx2.HTTPStatusError("Unavailable.", request=None, response=httpx2.Response(503)),
        ConnectionResetError(),
    ],
)
def test_plugin_provider_is_retried(error):
    errors = [error]

    class FailingOnce(plugin.Provider):
        name = "failing"

        def render_tools(self, tools):
            return []

        render_input = render_reply = render_tools

        def request(self, request):
            return {}

        def send(self, body):
            if errors:
                raise errors.pop()
            return {}

        def parse(self, response):
            return plugin.Reply("Done."), plugin.Receipt()

    class Plugin:
        @plugin.hookimpl
        def harness_providers(self):
            return [FailingOnce]

    with Session("failing:model", plugins=[Plugin()]) as session:
        assert session.run("Hello.").text == "Done."
