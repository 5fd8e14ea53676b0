"""A session log reads alike however it was saved, and its invalid lines are counted."""

import gzip
import json

import pytest
from log_support import SESSION_SAMPLES, encode_json_lines, list_token_counts, load_rows, read_session_requests

from harness import ConfigError, LimitError
from harness.audit.logs.expansion import zstd

SAMPLE_PATTERNS = [
    "claude-code/projects/project/cd*.jsonl",
    "codex/sessions/*95b6*.jsonl",
    "pi/sessions/project/*598c.jsonl",
    "gemini-cli/tmp/project/chats/*.jsonl",
]
ENCODERS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: text.replace("\n", "\n \n"),
    "indented": lambda text: "\n".join(json.dumps(json.loads(line), indent=2) for line in text.splitlines()),
    "array": lambda text: f"[{','.join(text.splitlines())}]",
    "gzip": lambda text: gzip.compress(text.encode()),
    "twice": lambda text: f"{text}\ufeff{text}",
    "unpaired surrogate": lambda text: text.replace('"-"', '"\\ud83d"'),
    "nan": lambda text: text.replace('"timestamp":', '"score":NaN,"timestamp":'),
    "invalid utf-8": lambda text: text.encode().replace(b'"-"', b'"\xff"'),
}


@pytest.fixture(params=SAMPLE_PATTERNS, ids=lambda pattern: pattern.partition("/")[0])
def text(request):
    return next(SESSION_SAMPLES.glob(request.param)).read_text()


@pytest.fixture
def expected(text, write_file):
    return list_token_counts(read_session_requests(write_file(text, "original"))[0])


def count_skips(log):
    return {reason.name: skipped.count for reason, skipped in log.skipped.items()}


@pytest.mark.parametrize("encoding", ENCODERS)
def test_a_saved_variant_reads_like_the_original(text, expected, write_file, encoding):
    requests, log = read_session_requests(write_file(ENCODERS[encoding](text)))
    assert list_token_counts(requests) == expected
    assert count_skips(log) == {}


def test_a_zstd_file_is_decompressed(text, expected, write_file):
    requests, _ = read_session_requests(write_file(zstd.compress(text.encode()), "log.jsonl.zst"))
    assert list_token_counts(requests) == expected


def test_invalid_and_truncated_lines_are_counted(text, expected, write_file):
    requests, log = read_session_requests(write_file(text.replace("\n", '\n{"type":"us\n', 1) + '{"type":"ass'))
    assert list_token_counts(requests) == expected
    assert count_skips(log) == {"INVALID_JSON": 1, "TRUNCATED": 1}


def test_a_row_of_an_unknown_type_is_ignored(text, expected, write_file):
    requests, log = read_session_requests(write_file(text + '{"type":"new","message":"text","payload":1,"id":[]}\n'))
    assert list_token_counts(requests) == expected
    assert count_skips(log) == {}


@pytest.mark.parametrize("count", [-1, 10**13, 10**30, 1.5, "many", None, [1]])
def test_a_response_with_an_invalid_count_is_skipped(write_file, count):
    rows = load_rows(next(SESSION_SAMPLES.glob(SAMPLE_PATTERNS[2])))
    next(row for row in rows if "usage" in row)["usage"]["input"] = count
    requests, log = read_session_requests(write_file(encode_json_lines(rows)))
    assert len(requests) == 5
    assert count_skips(log) == {"MALFORMED": 1}


def test_a_truncated_zstd_file_is_rejected(text, write_file):
    with pytest.raises(ConfigError, match=r"Cannot read .*log\.jsonl\.zst"):
        read_session_requests(write_file(zstd.compress(text.encode())[:-20], "log.jsonl.zst"))


def test_a_zstd_file_has_an_expansion_limit(write_file):
    line = b'{"type":"user","sessionId":"a"}' + b" " * 2**19 + b"\n"
    with pytest.raises(LimitError, match="expands to more than 200 times its size"):
        read_session_requests(write_file(zstd.compress(line) * 300, "log.jsonl.zst"))
