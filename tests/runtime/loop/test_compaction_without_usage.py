"""`auto_compact` on a server whose responses omit `usage`."""

import json

import pytest
from raw_server import RawResponse, RawServer
from support import CHAT

from harness import Session

WINDOW_TOKENS = 30_000


def run_prompts(prompt, auto_compact):
    """Return the request bodies of ten runs, as text."""
    options = {"auto_compact": auto_compact, "capabilities": {"window": WINDOW_TOKENS}}
    with RawServer() as server, Session(CHAT, base_url=server.url, **options) as session:
        server.response = RawResponse(200, {"choices": [{"message": {"content": "Done."}, "finish_reason": "stop"}]})
        for _ in range(10):
            session.run(prompt)
    return [json.dumps(request.body) for request in server.requests]


@pytest.mark.parametrize("auto_compact", [True, "cheapest"])
def test_no_request_exceeds_the_window(auto_compact):
    assert max(body.count("word") for body in run_prompts("word " * 5_000, auto_compact)) < WINDOW_TOKENS


@pytest.mark.parametrize("auto_compact", [True, "cheapest"])
def test_a_short_history_is_not_compacted(auto_compact):
    assert len(run_prompts("Hello.", auto_compact)) == 10
