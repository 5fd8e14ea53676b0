"""The limits on time and size apply to error bodies and to decompressed bytes."""

import gzip
import itertools
import json

import pytest
from raw_server import RawResponse
from sdk_clients import create_sdk_client
from support import CHAT, GEMINI, GPT, OPUS, every_adapter, every_session_class, resolve_result

from harness import ContextWindowError, RateLimitError, ReplyError, UnavailableError
from harness.adapters.http import response_limits

UNBOUNDED_ERROR = RawResponse(429, lambda: itertools.repeat(" "), pause=0.01)


def build_gzip_response(status, body):
    return RawResponse(status, lambda: [gzip.compress(json.dumps(body).encode())], {"content-encoding": "gzip"})


def build_chat_reply(text):
    return {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}


@every_session_class
@every_adapter
def test_unbounded_error_body_raises_the_error_for_its_status(server, model, kind):
    server.response = UNBOUNDED_ERROR
    with pytest.raises(RateLimitError, match="could not be read"):
        resolve_result(kind(model, base_url=server.url, api_key="dummy", timeout=0.5, max_retries=0).run("Hello."))


@every_session_class
@pytest.mark.parametrize(
    ("model", "error_type"), [(OPUS, UnavailableError), (GPT, UnavailableError), (GEMINI, RateLimitError)]
)
def test_timeout_limits_an_error_body_on_a_user_client(server, model, error_type, kind):
    server.response = UNBOUNDED_ERROR
    client = create_sdk_client(model, server.url, kind=kind, retries=0)
    with pytest.raises(error_type):
        resolve_result(kind(model, client=client, timeout=0.5).run("Hello."))


@every_session_class
def test_compressed_reply_is_read(server, kind):
    server.response = build_gzip_response(200, build_chat_reply("Done."))
    assert resolve_result(kind(CHAT, base_url=server.url).run("Hello.")).text == "Done."


@every_session_class
def test_compressed_error_body_is_read(server, kind):
    server.response = build_gzip_response(400, {"error": {"message": "prompt is too long"}})
    with pytest.raises(ContextWindowError):
        resolve_result(kind(CHAT, base_url=server.url).run("Hello."))


@every_session_class
@pytest.mark.parametrize(
    ("status", "error_type", "message"), [(200, ReplyError, "larger than"), (429, RateLimitError, "could not be read")]
)
def test_size_limit_applies_after_decompression(server, monkeypatch, kind, status, error_type, message):
    monkeypatch.setattr(response_limits, "MAX_REPLY_BYTES", 2**20)
    server.response = build_gzip_response(status, build_chat_reply("a" * 2**21))
    with pytest.raises(error_type, match=message):
        resolve_result(kind(CHAT, base_url=server.url, max_retries=0).run("Hello."))
