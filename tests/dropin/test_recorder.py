"""A record has a line for every request, survives a full disk, and is private."""

import asyncio
import contextlib
import gc
import gzip
import json
import resource
import signal
import stat
import tracemalloc

import httpx2
import openai
import pytest
from agents import AGENTS, KEY
from dropin.helpers import (
    read_records,
    run_tool_lists,
)
from support import get_last_prompt

from harness.dropin import async_http_client, http_client, http_exchange
from harness.dropin.encodings import decode_body
from harness.simulator import Fault

REQUEST = {"model": "claude-opus-5", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
BODY = json.dumps(REQUEST).encode()


@pytest.fixture
def record_path(tmp_path):
    return tmp_path / "record.jsonl"


@pytest.fixture
def url(sim):
    return f"{sim.url}/v1/messages"


@contextlib.contextmanager
def limit_file_size(max_bytes):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("name", ["record.jsonl", "record.jsonl.gz"])
def test_a_partial_write_is_rolled_back_and_counted(create_dropin_client, url, tmp_path, name):
    path = tmp_path / name
    client = create_dropin_client(record=path)
    client.post(url, json=REQUEST)
    with limit_file_size(path.stat().st_size + 100):
        statuses = [client.post(url, json=REQUEST).status_code for _ in range(2)]
    for _ in range(2):
        client.post(url, json=REQUEST)
    assert statuses == [200, 200]
    assert [record.get("unrecorded_before") for record in read_records(path)] == [None, 2, None]


def test_an_existing_file_is_set_to_mode_0600(create_dropin_client, record_path):
    record_path.touch()
    record_path.chmod(0o644)
    create_dropin_client(record=record_path)
    assert stat.S_IMODE(record_path.stat().st_mode) == 0o600


def test_a_compressed_request_is_recorded_and_rewritten(sim, create_dropin_client, record_path):
    client = create_dropin_client(record=record_path)
    tools = [{"name": name, "input_schema": {"type": "object"}} for name in ("read", "edit")]
    first = {**REQUEST, "tools": tools}
    reply = client.post(f"{sim.url}/v1/messages", json=first).json()
    messages = [*REQUEST["messages"], {"role": "assistant", "content": reply["content"]}, *REQUEST["messages"]]
    second = {**REQUEST, "tools": tools[::-1], "messages": messages}
    content = gzip.compress(json.dumps(second).encode())
    client.post(f"{sim.url}/v1/messages", content=content, headers={"content-encoding": "gzip"})
    assert read_records(record_path)[1]["request"] == second
    assert "content-encoding" not in sim.exchanges[1].prompt.headers
    assert [tool["name"] for tool in sim.exchanges[1].prompt.body["tools"][:2]] == ["read", "edit"]


def test_a_lone_surrogate_is_recorded_as_it_was_sent(create_dropin_client, url, record_path):
    request = {**REQUEST, "system": "Cut \ud83d"}
    create_dropin_client(record=record_path).post(url, content=json.dumps(request))
    assert read_records(record_path)[0]["request"] == request


@pytest.mark.parametrize(
    ("content", "encoding"),
    [(b"{", "identity"), (b"[]", "identity"), (b"[" * 100_000, "identity"), (BODY, "gzip"), (BODY, "compress")],
    ids=["truncated", "array", "nested", "corrupt", "unsupported"],
)
def test_an_unreadable_request_is_recorded_with_the_reason(create_dropin_client, url, record_path, content, encoding):
    create_dropin_client(record=record_path).post(url, content=content, headers={"content-encoding": encoding})
    [record] = read_records(record_path)
    assert record["passthrough_reason"]


@pytest.mark.parametrize(("kind", "status"), [("drop", 0), ("cut", 200)])
@pytest.mark.parametrize("stream", [False, True])
def test_a_broken_connection_is_recorded_once(sim, create_dropin_client, url, record_path, kind, status, stream):
    sim.script(Fault(kind=kind))
    with contextlib.suppress(httpx2.TransportError):
        create_dropin_client(record=record_path).post(url, json={**REQUEST, "stream": stream})
    [record] = read_records(record_path)
    assert record["status"] == status
    assert record["cost"] is None


def test_a_cancelled_request_is_recorded_once(record_path):
    async def send_and_cancel():
        connections = asyncio.Queue()
        server = await asyncio.start_server(lambda reader, writer: connections.put_nowait(writer), "127.0.0.1")
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1/messages"
        async with server, async_http_client(record=record_path, verify=False) as client:
            task = asyncio.create_task(client.post(url, json=REQUEST))
            writer = await connections.get()
            task.cancel()
            await asyncio.wait([task])
            writer.close()

    asyncio.run(send_and_cancel())
    assert [record["status"] for record in read_records(record_path)] == [0]


def test_an_abandoned_stream_is_recorded(create_dropin_client, url, record_path):
    client = create_dropin_client(record=record_path)
    client.send(client.build_request("POST", url, json={**REQUEST, "stream": True}), stream=True)
    gc.collect()
    assert [record["status"] for record in read_records(record_path)] == [200]


def test_credentials_in_the_history_and_in_nested_settings_are_redacted(sim, create_dropin_client, record_path):
    server = {"type": "mcp", "server_url": "https://[secret-1", "authorization": "secret-2"}
    shell = {"type": "shell", "environment": {"domain_secrets": [{"value": "secret-3"}]}}
    function = {"type": "function", "name": "log_in", "parameters": {"properties": {"password": {"type": "string"}}}}
    item = {"type": "additional_tools", "role": "developer", "tools": [server]}
    request = {"model": "gpt-6.2-sol", "input": [item], "tools": [shell, function]}
    create_dropin_client(record=record_path).post(f"{sim.url}/v1/responses", json=request)
    assert "secret-" not in record_path.read_text()
    assert read_records(record_path)[0]["request"]["tools"][1] == function


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
def test_a_response_over_the_limit_is_returned_complete_with_unknown_usage(record_path, monkeypatch, caplog, encoding):
    monkeypatch.setattr(http_exchange, "MAX_BODY_BYTES", 1000)
    reply = {"content": [{"type": "text", "text": "x" * 5000}], "usage": {"input_tokens": 1, "output_tokens": 1}}
    data = gzip.compress(json.dumps(reply).encode()) if encoding == "gzip" else json.dumps(reply).encode()
    chunks = (data[start : start + 600] for start in range(0, len(data), 600))
    transport = httpx2.MockTransport(
        lambda request: httpx2.Response(200, headers={"content-encoding": encoding}, content=chunks)
    )
    with http_client(record=record_path, platform="direct", transport=transport) as client:
        assert client.post("http://127.0.0.1/v1/messages", json=REQUEST).json() == reply
    assert read_records(record_path)[0]["usage"] is None
    assert "did not read a response" in caplog.text


def test_decompression_stops_at_the_limit():
    data = gzip.compress(bytes(2**25), compresslevel=1)
    tracemalloc.start()
    try:
        assert decode_body(data, "gzip", 2**20) is None
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", ["opus", "gpt", "chat", "gemini", "generate"])
def test_a_record_has_the_clients_request_and_the_vendors_usage(
    sim, create_agent, create_dropin_client, tmp_path, kind, stream
):
    path = tmp_path / ("log.jsonl.gz" if stream else "log.jsonl")
    run_tool_lists(sim, create_agent(kind, http_client=create_dropin_client(record=path, mend=False)), stream=stream)
    for record, exchange in zip(read_records(path), sim.exchanges, strict=True):
        assert record["request"] == exchange.prompt.body
        assert record["api"] == exchange.prompt.api
        assert record["model"] == AGENTS[kind][1]
        assert record["status"] == 200
        assert record["mended"] == []
        assert "read" in json.dumps(record["response"])
        if (kind, stream) == ("chat", True):  # This stream has usage only on request.
            assert record["usage"] is None
            assert record["cost"] is None
        else:
            assert (record["usage"]["cache_read"] or 0) == exchange.usage.cache_read


def test_a_record_contains_no_credential(sim, create_agent, create_dropin_client, tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_text('{"truncated')
    server = {"type": "mcp", "server_label": "docs", "server_url": "https://example.com/secret-1/mcp?k=secret-2"}
    server |= {"authorization": "secret-3", "headers": {"X-Team": "secret-4"}, "require_approval": "never"}
    sdk = create_agent("gpt", http_client=create_dropin_client(record=path)).sdk
    request = {"model": "gpt-6.2-sol", "input": f"My key is {KEY}.", "tools": [server]}
    sdk.responses.create(**request, extra_query={"api-key": "secret-5"}, extra_headers={"X-Gateway": "secret-6"})
    sim.script(Fault(429))
    with pytest.raises(openai.RateLimitError):
        sdk.responses.create(**request)

    assert get_last_prompt(sim).body["tools"] == [server]
    text = path.read_text()
    assert "secret-" not in text
    assert KEY not in text
    assert [json.loads(line)["status"] for line in text.splitlines()[1:]] == [200, 429]
