"""Encodings, truncation, merging and size limits of log files."""

import gzip
import json
import tracemalloc

import pytest
from log_support import SAMPLES, build_chat_body, encode_json_lines, load_sample, read_requests, summarize_requests

from harness import ConfigError, LimitError
from harness.audit.logs import entries, read_logs

ENCODERS = {
    "gzip": lambda values: gzip.compress(encode_json_lines(values).encode()),
    "gzip by line": lambda values: b"".join(gzip.compress(encode_json_lines([value]).encode()) for value in values),
    "BOM, CRLF and blank lines": lambda values: "\ufeff" + encode_json_lines(values).replace("\n", "\r\n \r\n"),
    "UTF-16": lambda values: encode_json_lines(values).encode("utf-16"),
    "array": json.dumps,
    "indented array": lambda values: json.dumps(values, indent=2),
    "indented values": lambda values: "".join(json.dumps(value, indent=2) for value in values),
    "page, newest first": lambda values: json.dumps({"data": values[::-1], "total": 3}),
}


@pytest.mark.parametrize("encoding", ENCODERS)
def test_every_file_encoding_gives_the_same_requests(write_file, encoding):
    expected, _ = read_requests(SAMPLES / "litellm-spend.jsonl")
    requests, skipped = read_requests(write_file(ENCODERS[encoding](load_sample("litellm-spend.jsonl"))))
    assert summarize_requests(requests) == summarize_requests(expected)
    assert skipped == {}


def test_files_are_merged_by_time_and_an_overlap_counts_once(write_file):
    first, second, third = load_sample("record.jsonl")
    requests, skipped = read_requests(
        write_file(encode_json_lines([second, third]), "new"), write_file(encode_json_lines([first, second]), "old")
    )
    assert summarize_requests(requests) == summarize_requests(read_requests(SAMPLES / "record.jsonl")[0])
    assert skipped == {"DUPLICATE": 1}


def test_a_line_truncated_at_any_offset_is_skipped(write_file):
    line = json.dumps(build_chat_body('é "quoted"', stream=False, seed=-1.5e-9))
    for length in range(1, len(line)):
        requests, skipped = read_requests(write_file(f"{line}\n{line[:length]}"))
        assert len(requests) == 1
        assert skipped == {"TRUNCATED": 1}
    for length in range(2, len(line)):
        requests, skipped = read_requests(write_file(f"{line[:length]}\n{line}\n"))
        assert [request.location.line for request in requests] == [2]
        assert skipped == {"INVALID_JSON": 1}


@pytest.mark.parametrize("compress", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_a_truncated_file_gives_its_complete_entries(write_file, compress):
    data = compress((SAMPLES / "mitmproxy.har").read_bytes())
    requests, skipped = read_requests(write_file(data[: len(data) * 9 // 10]))
    assert len(requests) == 2
    assert skipped["TRUNCATED"] == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "contains no requests"),
        ("```json\n{}\n```", "line 1, is not a JSON object"),
        ("[\n{'key': 'sk-secret'}\n]", "line 2, is not valid JSON"),
        ("interactions:\n- request: 'sk-secret\n", "not valid YAML"),
        ("[" * 100_000, "nested too deeply"),
        (b"\x1f\x8b" + b"\0" * 20, "Cannot read"),
    ],
    ids=["empty", "fence", "quotes", "YAML", "deep", "gzip"],
)
def test_an_invalid_file_is_rejected_without_quoting_it(write_file, content, message):
    with pytest.raises((ConfigError, LimitError), match=message) as caught:
        read_requests(write_file(content))
    assert "sk-secret" not in str(caught.value)


def test_a_missing_file_and_an_unknown_api_are_named(tmp_path):
    with pytest.raises(ConfigError, match=r"Cannot read .*absent"):
        read_requests(tmp_path / "absent")
    with pytest.raises(ConfigError, match="Choose from: anthropic"):
        read_requests(SAMPLES / "vcrpy.yaml", api="claude")


def test_an_entry_over_the_size_limit_is_rejected(write_file):
    with pytest.raises(LimitError, match="over the limit"):
        read_requests(
            write_file(gzip.compress(b'{"input": "' + b"a" * (entries.MAX_ENTRY_SIZE + 2**21) + b'"}', compresslevel=1))
        )


def test_a_large_array_is_not_held_in_memory(write_file):
    path = write_file(json.dumps([build_chat_body("word " * 20_000)] * 300))
    tracemalloc.start()
    try:
        with read_logs([path]) as log:
            assert sum(1 for _ in log.read_all_requests()) == 300
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 3
