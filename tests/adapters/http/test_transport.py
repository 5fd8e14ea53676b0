"""The HTTP transport: connection errors, internal streaming, event loops and forks."""

import asyncio
import itertools
import json
import os
import socket

import pytest
from raw_server import RawResponse
from support import (
    CHAT,
    GEMINI,
    OPUS,
    collect_events,
    every_adapter,
    every_session_class,
    get_last_prompt,
    resolve_result,
)

from harness import AsyncSession, RateLimitError, ReplyError, Session, UnavailableError
from harness.adapters.http import response_limits
from harness.adapters.openai_chat.transport import make_transport
from harness.plugin import Connection
from harness.testing import Fault


def build_chat_event(text, finish_reason=None):
    return f"data: {json.dumps({'choices': [{'delta': {'content': text}, 'finish_reason': finish_reason}]})}\n\n"


@every_adapter
def test_long_retry_after_raises_without_retrying(create_session, sim, model):
    sim.script(Fault(429, retry_after=3600))
    with pytest.raises(RateLimitError) as raised:
        create_session(model).run("Go.")
    assert raised.value.retry_after == 3600
    assert len(sim.exchanges) == 1


@every_adapter
@every_session_class
def test_refused_connection_raises_unavailable_error(model, kind):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused_socket.getsockname()[1]}"
        with pytest.raises(UnavailableError, match=f"no response from {address}") as raised:
            resolve_result(kind(model, base_url=f"http://{address}", api_key="dummy", max_retries=0).run("Go."))
    assert raised.value.code is None


@pytest.mark.parametrize("model", [OPUS, GEMINI])
def test_response_over_the_size_limit_raises(server, monkeypatch, model):
    monkeypatch.setattr(response_limits, "MAX_REPLY_BYTES", 2**20)
    server.response = RawResponse(200, lambda: itertools.repeat(" " * 2**16, 100))
    with pytest.raises(ReplyError, match="larger than 1 MB"):
        collect_events(Session(model, base_url=server.url, api_key="dummy", max_retries=0), "Go.")


@every_adapter
@every_session_class
@pytest.mark.parametrize(("max_tokens", "streamed"), [(21_333, False), (64_000, True)])
def test_run_streams_internally_when_max_tokens_is_large(create_session, sim, model, kind, max_tokens, streamed):
    sim.script("Done.")
    session = create_session(model, kind, max_tokens=max_tokens)
    assert resolve_result(session.run("Go.")).text == "Done."
    assert bool(get_last_prompt(sim).body.get("stream")) == streamed
    assert session.usage.output == sim.exchanges[0].usage.output


@every_session_class
def test_stream_options_are_omitted_after_rejection(server, kind):
    error_body = {
        "object": "error",
        "message": {"detail": [{"loc": ["body", "stream_options"], "msg": "Extra inputs"}]},
    }
    server.response = lambda body: (
        RawResponse(422, error_body) if "stream_options" in body else RawResponse(200, build_chat_event("a", "stop"))
    )
    session = kind(CHAT, base_url=server.url, max_retries=0)
    assert [collect_events(session, prompt)[-1].text for prompt in ("One.", "Two.")] == ["a", "a"]
    assert ["stream_options" in request.body for request in server.requests] == [True, False, False]


@every_adapter
def test_async_session_works_across_event_loops(create_session, model):
    session = create_session(model, AsyncSession)
    assert [asyncio.run(session.run(prompt)).stop for prompt in ("One.", "Two.")] == ["end", "end"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork()")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_process_creates_a_new_client(server, monkeypatch):
    server.response = RawResponse(200, {})
    transport = make_transport(Connection(base_url=server.url, platform="direct"))
    monkeypatch.setenv("OPENAI_API_KEY", "first")
    transport.send({})
    monkeypatch.setenv("OPENAI_API_KEY", "second")  # Only a new client reads the key again.
    if (child_pid := os.fork()) == 0:
        try:
            transport.send({})
        finally:
            os._exit(0)
    os.waitpid(child_pid, 0)
    transport.send({})
    assert [request.headers["authorization"] for request in server.requests] == [
        "Bearer first",
        "Bearer second",
        "Bearer first",
    ]
