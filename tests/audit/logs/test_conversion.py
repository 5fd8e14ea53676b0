"""Requests that are reconstructed from LiteLLM logs and OpenTelemetry spans."""

import json
import re

from log_support import SAMPLES, encode_json_lines, load_sample, read_requests

from harness.audit.logs import read_logs
from harness.simulator import read_prompt


def test_a_log_without_prompts_names_the_setting_to_change(write_file):
    def describe_skipped(content):
        with read_logs([write_file(content)]) as log:
            return " ".join(map(str, log.skipped.values()))

    rows = [row | {"proxy_server_request": "{}"} for row in load_sample("litellm-spend.jsonl")]
    redacted = [{"role": "user", "content": "redacted-by-litellm"}]
    payloads = [payload | {"messages": redacted} for payload in load_sample("litellm-payloads.jsonl")]
    for values in (rows, payloads):
        assert re.match(r"3 skipped: .*store_prompts_in_spend_logs", describe_skipped(encode_json_lines(values)))
    spans = (SAMPLES / "otel-console.json").read_text().replace("gen_ai.input.messages", "other")
    assert re.match(r"3 skipped: .*CAPTURE_MESSAGE_CONTENT", describe_skipped(spans))


def test_two_spans_for_one_request_count_once(write_file):
    [export] = load_sample("otel-otlp.jsonl")
    spans = export["resourceSpans"][0]["scopeSpans"][0]["spans"]
    bare = [pair for pair in spans[0]["attributes"] if pair["key"] != "gen_ai.input.messages"]
    spans[:0] = [spans[0] | {"attributes": bare}, spans[1] | {"startTimeUnixNano": "1"}]
    requests, skipped = read_requests(write_file(json.dumps(export)))
    assert len(requests) == 6
    assert skipped == {"OTHER": 1, "DUPLICATE": 2}


def test_a_mid_conversation_system_message_keeps_its_position(write_file):
    payload = load_sample("litellm-payloads.jsonl")[1]
    payload["messages"].append({"role": "system", "content": "Hurry."})
    [request], _ = read_requests(write_file(encode_json_lines([payload])))
    assert read_prompt(request.body).text.endswith("Hurry.")


def test_litellm_breakpoints_are_preserved_or_inferred_from_the_usage(write_file):
    def list_breakpoint_kinds(payload):
        [request], _ = read_requests(write_file(encode_json_lines([payload])))
        return [block.kind for block in read_prompt(request.body).blocks if block.ttl]

    payload = load_sample("litellm-payloads.jsonl")[1]
    assert list_breakpoint_kinds(payload) == []
    payload["response"]["usage"]["cache_read_input_tokens"] = 1000
    assert list_breakpoint_kinds(payload) == ["result"]
    payload["messages"][0]["cache_control"] = {"type": "ephemeral"}
    assert list_breakpoint_kinds(payload) == ["system"]
