"""Timeouts for idle connections and for responses that make no progress."""

import itertools
import json

import pytest
from raw_server import RawResponse
from support import (
    CHAT,
    GEMINI,
    GPT,
    OPUS,
    collect_events,
    every_adapter,
    every_session_class,
    resolve_result,
)

from harness import UnavailableError
from harness.testing import Fault

KEEP_ALIVE_EVENTS = {
    OPUS: 'event: ping\ndata: {"type": "ping"}\n\n',
    GPT: 'data: {"type": "keepalive"}\n\n',
    CHAT: 'data: {"choices": [{"delta": {"role": "assistant", "content": ""}}]}\n\n',
    GEMINI: 'data: {"event_type": "interaction.status_update", "status": "in_progress"}\n\n',
}


def build_chat_event(text, finish_reason=None):
    return f"data: {json.dumps({'choices': [{'delta': {'content': text}, 'finish_reason': finish_reason}]})}\n\n"


@every_adapter
def test_idle_connection_times_out(create_session, sim, model):
    sim.script(Fault(kind="hang", seconds=5))
    with pytest.raises(UnavailableError) as raised:
        create_session(model, timeout=0.1, max_retries=0).run("Go.")
    assert raised.value.code == "timeout"


@every_adapter
@every_session_class
@pytest.mark.parametrize("filler", ["spaces in an unstreamed body", "comments", "keep-alives", "an unterminated line"])
def test_response_without_progress_times_out(server, model, kind, filler):
    chunk = {"comments": ": waiting\n\n", "keep-alives": KEEP_ALIVE_EVENTS[model]}.get(filler, " ")
    server.response = RawResponse(200, lambda: itertools.repeat(chunk, 1000), pause=0.005)
    session = kind(model, base_url=server.url, api_key="dummy", timeout=0.1, max_retries=0)
    with pytest.raises(UnavailableError) as raised:
        resolve_result(session.run("Go.")) if "unstreamed" in filler else collect_events(session, "Go.")
    assert raised.value.code == "timeout"


@every_session_class
def test_stream_with_progress_may_exceed_the_timeout(server, kind):
    server.response = RawResponse(
        200, lambda: [*[build_chat_event("a")] * 24, build_chat_event("", "stop")], pause=0.05
    )
    session = kind(CHAT, base_url=server.url, timeout=1, max_retries=0)
    assert collect_events(session, "Go.")[-1].text == "a" * 24
