"""A corrupt entry does not affect the others, and decompression and aliases have size limits."""

import base64
import gzip
import json

import pytest
import yaml
from log_support import SAMPLES, list_replayable_requests

from harness import LimitError
from harness.audit.logs import expansion, read_logs

RECORDS = (SAMPLES / "record.jsonl").read_bytes().splitlines(keepends=True)
BODY = {"model": "gpt-5.4", "messages": [{"role": "user", "content": "1"}], "stream": False, "temperature": 0.5}
RESPONSE = {"choices": [{"message": {"content": "Hi."}}], "usage": {"prompt_tokens": 20, "completion_tokens": 2}}
REQUEST_FIELDS = {"method": "POST", "uri": "https://api.openai.com/v1/chat/completions"}
STATUS = {"status": {"code": 200}}


@pytest.fixture
def read_bytes(tmp_path):
    def read_bytes(data):
        (tmp_path / "log").write_bytes(data)
        with read_logs([tmp_path / "log"]) as log:
            return list_replayable_requests(log), {
                reason.name: skipped.count for reason, skipped in log.skipped.items()
            }

    return read_bytes


@pytest.mark.parametrize("encode", [bytes, gzip.compress], ids=["plain", "gzip"])
@pytest.mark.parametrize("length", [1, 2, 5, 17, 18, 200, 700, -20])
def test_a_record_that_follows_a_failed_write_is_read(read_bytes, encode, length):
    first, second, third = map(encode, RECORDS)
    requests, skipped = read_bytes(first + second[:length] + third)
    assert len(requests) == 2
    assert skipped == {"INVALID_JSON": 1}


def test_a_corrupt_gzip_member_does_not_affect_other_members(read_bytes):
    first, second, third = map(gzip.compress, RECORDS)
    requests, skipped = read_bytes(first + second[:-8] + bytes(8) + third)
    assert len(requests) == 2
    assert skipped == {"INVALID_JSON": 1}


def test_a_gzip_file_that_is_truncated_between_lines_is_reported(read_bytes):
    assert read_bytes(gzip.compress(RECORDS[0]) + gzip.compress(RECORDS[1])[:12])[1] == {"TRUNCATED": 1}


@pytest.mark.parametrize("line", [b"\0" * 50, b"{", b'ent": "Hi."}]}', b"[INFO] Restarted."])
def test_a_line_that_is_not_json_does_not_affect_other_lines(read_bytes, line):
    requests, skipped = read_bytes(RECORDS[0] + line + b"\n" + RECORDS[1])
    assert len(requests) == 2
    assert skipped == {"INVALID_JSON": 1}


def test_an_entry_with_a_log_field_is_not_parsed_as_har(read_bytes):
    [request], _ = read_bytes(json.dumps({"log": {"level": "info"}, "request": BODY}).encode())
    assert request.body == BODY


def build_interaction(key, encode):
    return {"request": {**REQUEST_FIELDS, key: encode(BODY)}, "response": {**STATUS, key: encode(RESPONSE)}}


BINARY = build_interaction("body", lambda value: {"string": gzip.compress(json.dumps(value).encode())})
RUBY = build_interaction("body", lambda value: {"base64_string": base64.b64encode(json.dumps(value).encode()).decode()})
CASSETTES = {
    "pydantic-ai": yaml.dump({"interactions": [build_interaction("parsed_body", dict)]}),
    "LangChain": yaml.dump({"requests": [BINARY["request"]], "responses": [BINARY["response"]]}),
    "Ruby": yaml.dump({"http_interactions": [RUBY], "recorded_with": "VCR 6"}, explicit_start=True),
    "Ruby as JSON": json.dumps({"http_interactions": [RUBY], "recorded_with": "VCR 6"}),
}


@pytest.mark.parametrize("layout", CASSETTES)
def test_each_cassette_layout_gives_the_request_and_its_usage(read_bytes, layout):
    [request], _ = read_bytes(CASSETTES[layout].encode())
    assert request.body == BODY
    assert request.receipt.usage.prompt == 20


def test_leading_blank_lines_are_skipped(read_bytes):
    assert len(read_bytes(b"\n" * 1000 + RECORDS[0])[0]) == 1


def test_exponential_yaml_aliases_are_rejected(read_bytes):
    levels = "".join(f"  a{level + 1}: &a{level + 1} [{f'*a{level}, ' * 9}]\n" for level in range(12))
    with pytest.raises(LimitError, match="aliases included"):
        read_bytes(f"interactions:\n- a0: &a0 []\n{levels}".encode())


def build_har_entry(text):
    content = {"encoding": "base64", "text": base64.b64encode(gzip.compress(text.encode())).decode()}
    request = {"method": "POST", "url": REQUEST_FIELDS["uri"], "postData": {"text": json.dumps(BODY)}}
    return {"startedDateTime": "", "request": request, "response": {"content": content}}


def build_spend_log(text):
    body = {"messages": [{"role": "user", "content": text}]}
    return {"call_type": "completion", "startTime": None, "model": "gpt-5.4", "proxy_server_request": body}


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(b" " * 2**21),
        gzip.compress(b"{}\n" * 10_000),
        json.dumps([build_har_entry("a" * 400_000)] * 3).encode(),
        json.dumps([build_spend_log("... (litellm_truncated skipped 400000 chars) ...")] * 3).encode(),
    ],
    ids=["gzip", "entry count", "compressed bodies", "truncation markers"],
)
def test_a_file_that_expands_past_the_limit_is_rejected(read_bytes, monkeypatch, data):
    monkeypatch.setattr(expansion, "MIN_EXPANSION_LIMIT", 2**20)
    with pytest.raises(LimitError, match="expands to more than 200 times its size"):
        read_bytes(data)
