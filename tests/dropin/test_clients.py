"""The HTTP clients: their options, and how they forward requests and responses."""

import asyncio
import gzip
import subprocess
import sys

import anthropic
import httpx2
import pytest
from agents import KEY, SYSTEM
from dropin.helpers import (
    TOOL_LISTS,
    read_records,
    run_tool_lists,
)
from support import get_last_body_text

import harness
from harness import ConfigError


def test_the_dropin_package_is_imported_lazily():
    code = "import harness, sys; assert 'httpx2' not in sys.modules; harness.dropin.http_client"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("stream", [False, True])
def test_async_sdk_requests_are_optimized(sim, tmp_path, stream):
    async def send_requests():
        client = harness.dropin.async_http_client(platform="direct", record=tmp_path / "log.jsonl", verify=False)
        messages = []
        async with anthropic.AsyncAnthropic(base_url=sim.url, api_key=KEY, http_client=client) as sdk:
            for names in TOOL_LISTS[:3]:
                messages.append({"role": "user", "content": "Go on."})
                tools = [{"name": name, "input_schema": {"type": "object"}} for name in names]
                request = {"model": "claude-opus-5", "max_tokens": 99, "system": SYSTEM, "tools": tools}
                reply = await sdk.messages.create(**request, messages=messages, stream=stream)
                if stream:
                    assert [event.type async for event in reply][-1] == "message_stop"
                messages.append({"role": "assistant", "content": "Fine."})

    asyncio.run(send_requests())
    assert "tool_addition" in get_last_body_text(sim)
    assert read_records(tmp_path / "log.jsonl")[-1]["usage"]["cache_read"] == sim.exchanges[-1].usage.cache_read > 0


def test_httpx_client_requests_are_optimized(sim, create_agent):
    httpx = pytest.importorskip("httpx")
    with harness.dropin.http_client(platform="direct", library=httpx) as client:
        assert isinstance(client, httpx.Client)
        run_tool_lists(sim, create_agent("gpt", http_client=client, store=False), stream=True)
    assert "additional_tools" in get_last_body_text(sim)


def test_non_model_requests_and_all_responses_are_forwarded_unmodified():
    received_bodies = []
    events = b'event: ping\r\ndata: {"type": "ping"}\r\n\r\n'

    def handle_request(request):
        received_bodies.append(request.content)
        return httpx2.Response(200, headers={"content-encoding": "gzip"}, content=iter([gzip.compress(events)]))

    body = b'{ "model" : "claude-opus-5", "stream": true, "messages": [{"role": "user", "content": "Hi"}] }'
    with harness.dropin.http_client(transport=httpx2.MockTransport(handle_request)) as client:
        for path in ("messages/count_tokens", "messages"):
            with client.stream("POST", f"https://api.anthropic.com/v1/{path}", content=body) as response:
                assert response.read() == events
    assert received_bodies == [body, body]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"platform": "dirct"}, "direct"),
        ({"record": "no/such/directory/log"}, "Cannot record"),
        ({"store": "x"}, "sqlite"),
    ],
)
def test_an_invalid_option_raises_on_construction(options, message):
    with pytest.raises(ConfigError, match=message):
        harness.dropin.http_client(**options)


@pytest.mark.parametrize(("count", "expected_count"), [(12.0, 12), ("12", None), (-1, None), ([12], None)])
def test_a_response_with_invalid_token_counts_is_returned(tmp_path, count, expected_count):
    reply = {
        "content": [{"type": "text", "text": "Hello."}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": count, "output_tokens": 3},
    }
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json=reply))
    body = {"model": "claude-opus-5", "messages": [{"role": "user", "content": "Hi"}]}
    with harness.dropin.http_client(transport=transport, record=tmp_path / "log.jsonl") as client:
        assert client.post("https://api.anthropic.com/v1/messages", json=body).json() == reply
    [record] = read_records(tmp_path / "log.jsonl")
    assert (record["usage"] or {}).get("input") == expected_count
