"""The parser for each log format, on samples that the real tools wrote."""

import base64
import gzip
import json
from dataclasses import asdict

import pytest
import yaml
from log_support import SAMPLES, build_chat_body, encode_json_lines, load_sample, read_requests, summarize_requests

from harness import ConfigError
from harness.simulator import read_prompt

TOOL_SETS = [{"read_file", "edit_file"}, {"read_file", "edit_file"}, {"read_file"}]
CLAUDE, GPT = ("anthropic", "claude-opus-5"), ("openai", "gpt-6-sol")


@pytest.mark.parametrize(
    ("name", "runs", "skipped"),
    [
        ("record.jsonl", [CLAUDE], {}),
        ("mitmproxy.har", [CLAUDE], {"OTHER": 1}),
        ("vcrpy.yaml", [GPT], {}),
        ("litellm-payloads.jsonl", [CLAUDE], {}),
        ("litellm-spend.jsonl", [CLAUDE], {}),
        ("otel-console.json", [GPT], {}),
        ("otel-otlp.jsonl", [CLAUDE, ("gemini-generate", "gemini-3.8-flash")], {"OTHER": 1}),
    ],
)
def test_a_sample_gives_its_requests_with_their_tools_replies_and_usage(name, runs, skipped):
    requests, counts = read_requests(SAMPLES / name)
    assert counts == skipped
    assert [(request.api, request.model) for request in requests] == [run for run in runs for _ in TOOL_SETS]
    for index, (request, offered) in enumerate(zip(requests, TOOL_SETS * len(runs), strict=True)):
        prompt = read_prompt(request.body, request.api, model=request.model)
        assert prompt.callable == offered
        assert prompt.text.count("You fix bugs") == 1
        assert sum(block.kind == "result" for block in prompt.blocks) == index % len(TOOL_SETS)
        assert request.receipt.usage.prompt > 500
        assert [call.name for call in request.reply.calls] == ["read_file"]
        assert (request.time is None) == (name == "vcrpy.yaml")  # The simulator sends no Date.
        assert "sk-sample" not in repr(asdict(request))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda body: {"body": body},
        lambda body: {"json": body, "url": "https://gateway.example/llm?key=secret"},
        lambda body: {"request": {"body": json.dumps(body)}},
        lambda body: {"model": body.pop("model"), "request": body},
        json.dumps,
    ],
)
def test_a_body_may_be_wrapped(write_file, wrap):
    [request], _ = read_requests(write_file(encode_json_lines([wrap(build_chat_body())])))
    assert request.api == "openai-chat"
    assert request.body == build_chat_body()
    assert "secret" not in repr(asdict(request))


def test_the_model_is_read_from_the_url_and_the_api_option_overrides_detection(write_file):
    body = {"contents": [{"role": "user", "parts": [{"text": "Hello."}]}]}
    [request], _ = read_requests(
        write_file(encode_json_lines([{"url": "/v1beta/models/gemini-3.8-flash:generateContent", "body": body}]))
    )
    assert request.api == "gemini-generate"
    assert request.model == "gemini-3.8-flash"
    [request], _ = read_requests(write_file(encode_json_lines([build_chat_body()])), api="anthropic")
    assert request.api == "anthropic"
    assert request.path == "/v1/messages"


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"level": "info", "message": "Started."}, "OTHER"),
        ({"model": "text-embedding-3-small", "input": "Hello."}, "OTHER"),
        ({"url": "/v1/chat/completions", "body": build_chat_body(), "status": 429}, "FAILED"),
        ({"messages": [{"role": "user", "content": "Hello."}]}, "NO_MODEL"),
        ({"model": "gpt-6-sol", "input": "Go on.", "previous_response_id": "resp_1"}, "STATEFUL"),
        ({"startedDateTime": "2027-01-02", "request": {"method": "POST", "url": "https://a/v1/messages"}}, "NO_BODY"),
        ({"startedDateTime": "2027-01-02", "request": 7}, "MALFORMED"),
    ],
)
def test_entries_that_are_not_replayable_are_counted_by_reason(write_file, entry, reason):
    requests, skipped = read_requests(write_file(encode_json_lines([entry, build_chat_body(), entry])))
    assert len(requests) == 1
    assert skipped == {reason: 2}


def test_responses_may_be_encoded_or_compressed(write_file):
    har = load_sample("mitmproxy.har")
    for entry in har["log"]["entries"]:
        content = entry["response"]["content"]
        content.update(encoding="base64", text=base64.b64encode(content["text"].encode()).decode())
    assert summarize_requests(read_requests(write_file(json.dumps(har)))[0]) == summarize_requests(
        read_requests(SAMPLES / "mitmproxy.har")[0]
    )

    cassette = yaml.safe_load((SAMPLES / "vcrpy.yaml").read_text())
    expected = summarize_requests(read_requests(SAMPLES / "vcrpy.yaml")[0])
    assert (
        summarize_requests(read_requests(write_file(json.dumps({"version": 1, **cassette}, indent=4)))[0]) == expected
    )
    date = ["Sat, 02 Jan 2027 15:00:00 GMT"]  # A shared list is dumped as a YAML anchor and aliases.
    for interaction in cassette["interactions"]:
        response = interaction["response"]
        response["body"]["string"] = gzip.compress(response["body"]["string"].encode())
        response["headers"]["Date"] = date
    assert summarize_requests(read_requests(write_file(yaml.dump(cassette)))[0]) == [
        (api, body, 1798902000, receipt) for api, body, _, receipt in expected
    ]


@pytest.mark.parametrize(("count", "expected"), [(12.0, 12), ("12", 12), (-12, None), ("n/a", None)])
def test_a_token_count_is_an_integer_or_unknown(write_file, count, expected):
    record = load_sample("record.jsonl")[0] | {"response": None, "usage": {"input": count}}
    [request], _ = read_requests(write_file(encode_json_lines([record])))
    assert repr(request.receipt.usage.input) == repr(expected)


def test_a_langfuse_export_is_rejected(write_file):
    observation = {
        "type": "GENERATION",
        "model": "gpt-5.4",
        "input": build_chat_body()["messages"],
        "modelParameters": {},
    }
    with pytest.raises(ConfigError, match=r"line 1, is from a Langfuse export.*harness proxy"):
        read_requests(write_file(json.dumps([observation])))
