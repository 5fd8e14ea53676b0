"""Runs a task of moved_text.py through the real drop-in, on a mock transport, to get the request that it sends."""

import json

import httpx2

from harness.dropin import http_client

PROMPT_TOKENS = 10_000
"""The usage that the mock reports. The drop-in moves text only where that saves more than it costs."""


def get_dropin_messages(task, platform, model, move_system):
    """Return the messages of the last request of `task`, as the drop-in rewrites them for `model` on `platform`."""
    bodies = []

    def handle_request(request):
        bodies.append(json.loads(request.content))
        usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": 1}
        return httpx2.Response(200, json={"choices": [], "usage": usage})

    transport = httpx2.MockTransport(handle_request)
    with http_client(platform=platform, move_system=move_system, transport=transport, trust_env=False) as client:
        for request in _build_conversation(task):
            client.post("http://127.0.0.1/v1/chat/completions", json={**request, "model": model})
    return bodies[-1]["messages"]


def _build_conversation(task):
    """Return each request of the conversation. Only the last has the new value."""
    previous = task.build_request(task.previous_text)
    ends = range(2, len(previous["messages"]), 2)
    return [*({**previous, "messages": previous["messages"][:end]} for end in ends), task.build_request(task.text)]
