"""A request that passes unchanged has its reason in the summary and in the record."""

import json

import pytest
from agents import KEY
from dropin.helpers import (
    BREAKPOINT,
)

from harness.dropin import RequestOptimizer

URL = "https://api.anthropic.com/v1/messages"
REQUEST = {"model": "claude-opus-5", "max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}]}


def encode_request(**fields):
    return json.dumps(REQUEST | fields).encode()


@pytest.mark.parametrize(
    ("headers", "body", "expected_reason"),
    [
        ({}, b"{", "cannot be parsed"),
        ({}, encode_request(thread={"type": "create"}), "the request has 'thread'"),
        ({}, encode_request(messages=[{"role": "user", "content": [{"type": "hologram"}]}]), "'hologram'"),
        ({"content-encoding": "compress"}, b"\x1f\x9d", "content-encoding"),
        ({"authorization": "AWS4-HMAC-SHA256 dummy"}, encode_request(), "signed"),
    ],
)
def test_the_reason_is_in_the_summary_and_the_record(tmp_path, headers, body, expected_reason):
    optimizer = RequestOptimizer(record=tmp_path / "log.jsonl")
    optimizer.create_relay("POST", URL, {"x-api-key": KEY, **headers}, body).process_response(200, b"{}")
    assert expected_reason in optimizer.tally.summary()
    assert expected_reason in json.loads((tmp_path / "log.jsonl").read_text())["passthrough_reason"]


def test_a_request_without_a_response_is_in_the_summary():
    optimizer = RequestOptimizer()
    optimizer.create_relay("POST", URL, {}, encode_request()).finish_stream(0, b"")
    assert "no response, at an unknown cost: 1" in optimizer.tally.summary()


@pytest.mark.parametrize("error_type", [AttributeError, NameError])
def test_an_internal_error_is_counted_and_logged_once(sim, create_agent, client, monkeypatch, caplog, error_type):
    def write_with_bug(*arguments):
        raise error_type("text from a prompt")

    monkeypatch.setattr(
        client.mender.endpoints.find_splicer("/v1/messages"), "write", write_with_bug
    )  # Fault injection.
    agent = create_agent("opus")
    for _ in range(3):
        agent.run_step(["read"], "Hello")
    (warning,) = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert error_type.__name__ in warning
    assert "text from a prompt" not in warning
    assert client.mender.tally.internal_errors.total() == 3
    assert "3 passed unchanged: the drop-in had an internal error" in client.mender.tally.summary()


@pytest.mark.parametrize(
    "unsupported_fields",
    [
        {"model": "claude-of-the-future"},
        {"thread": {"type": "create"}},
        {"messages": [{"role": "user", "content": [{"type": "hologram"}]}]},
        {"messages": [{"role": "narrator", "content": "Hello"}]},
        {"messages": 7},
        {"tools": [{"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}]},
        {"tools": {"name": "read"}},
    ],
)
def test_an_unsupported_request_is_sent_unmodified(client, unsupported_fields):
    tools = [{"name": "read", "input_schema": {"type": "object"}}]
    supported_request = {"model": "claude-opus-5", "cache_control": BREAKPOINT, "tools": tools, "max_tokens": 9}
    supported_request["messages"] = [{"role": "user", "content": "Hello"}]

    def create_relay(body):
        return client.mender.create_relay("POST", "https://api.anthropic.com/v1/messages", {}, body)

    assert create_relay(json.dumps(supported_request).encode()).optimizations
    for body in (json.dumps({**supported_request, **unsupported_fields}).encode(), b"{", b"[" * 100_000):
        assert create_relay(body).body == body
