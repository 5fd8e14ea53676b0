"""The proxy, between real SDKs and the simulator."""

import socket
import threading

import httpx2
import pytest
from agents import KEY
from support import get_last_prompt

from harness.dropin.proxy import application
from harness.dropin.relay import MAX_BODY_BYTES
from harness.simulator import Call, Fault

STREAM_REQUEST = {
    "model": "claude-opus-5",
    "max_tokens": 9,
    "stream": True,
    "messages": [{"role": "user", "content": "Hi"}],
}


@pytest.mark.parametrize("kind", ["fable", "gpt", "chat", "gemini", "generate"])
def test_requests_to_each_api_are_optimized(sim, create_agent, start_proxy, kind):
    agent = create_agent(kind)
    agent.connect(start_proxy(sim.url).url, None)
    sim.respond = lambda prompt: Call("read")
    agent.run_step(["read", "edit"], "Begin.", stream=True)
    assert agent.run_step(["edit", "read"]) == ["read"]
    assert [block.label for block in get_last_prompt(sim).blocks if block.kind == "tool"][:2] == ["read", "edit"]


def test_a_stream_is_unbuffered_and_is_closed_upstream_on_client_disconnect(start_proxy, plain_client):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        received = []

        def serve_first_chunk():
            connection, _ = listener.accept()
            with connection:
                connection.settimeout(30)
                received.append(connection.recv(65536))
                connection.sendall(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n5\r\nfirst\r\n")
                while received[-1]:
                    received.append(connection.recv(65536))

        thread = threading.Thread(target=serve_first_chunk)
        thread.start()
        url = start_proxy(f"http://127.0.0.1:{listener.getsockname()[1]}/gateway/v1/").url
        with plain_client.stream(
            "POST", f"{url}/v1/messages?beta=true", json=STREAM_REQUEST, headers={"x-api-key": KEY}
        ) as response:
            assert next(response.iter_bytes()) == b"first"
        thread.join()
    assert received[0].startswith(b"POST /gateway/v1/messages?beta=true ")
    assert f"x-api-key: {KEY}".encode() in received[0]
    assert received[-1] == b""


def test_upstream_failures_are_propagated_to_the_client(sim, start_proxy, plain_client):
    url = f"{start_proxy(sim.url).url}/v1/messages"
    sim.script(Fault(429, retry_after=7), Fault(kind="drop"), Fault(kind="cut"))
    rate_limited = plain_client.post(url, json=STREAM_REQUEST)
    assert rate_limited.status_code == 429
    assert float(rate_limited.headers["retry-after"]) == 7
    assert plain_client.post(url, json=STREAM_REQUEST).status_code == 502
    with pytest.raises(httpx2.RemoteProtocolError):
        plain_client.post(url, json={**STREAM_REQUEST, "stream": False, "model": "unknown"})


def test_requests_over_a_limit_or_with_a_foreign_host_are_rejected(sim, start_proxy, plain_client, monkeypatch):
    url = f"{start_proxy(sim.url).url}/v1/messages"
    too_large = plain_client.post(url, content=b" " * (MAX_BODY_BYTES + 1))
    assert too_large.status_code == 413
    assert "64 MiB" in too_large.text
    assert plain_client.post(url, json=STREAM_REQUEST, headers={"host": "example.com"}).status_code == 403
    monkeypatch.setattr(application, "MAX_CONNECTIONS", 0)
    assert plain_client.post(url, json=STREAM_REQUEST).status_code == 503
    assert sim.exchanges == []
