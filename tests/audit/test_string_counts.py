"""Token counts that a log stores as strings give the same total as integers."""

import json
import re

import pytest
from audit_support import SAMPLES, audit_files


@pytest.mark.parametrize("sample", ["litellm-payloads.jsonl", "litellm-spend.jsonl"])
@pytest.mark.parametrize("field", [r"\w*tokens", "prompt_tokens", "completion_tokens"])
def test_litellm_string_counts_give_the_same_total(write_log, sample, field):
    # In a spend log, the response is JSON text inside a string, so its quotes are escaped.
    text, replacement_count = re.subn(rf'(\\?")({field})\1: (\d+)', r"\1\2\1: \1\3\1", (SAMPLES / sample).read_text())
    assert replacement_count > 0
    assert audit_files(write_log(*text.splitlines())).cost == audit_files(SAMPLES / sample).cost


@pytest.mark.parametrize("cached_tokens", ["1000", "1000.0", " 1000"])
def test_a_nested_string_count_is_priced_as_a_cache_read(write_log, cached_tokens):
    def compute_total(count):
        payload = json.loads((SAMPLES / "litellm-payloads.jsonl").read_text().splitlines()[0])
        payload["response"]["usage"]["prompt_tokens_details"] = {"cached_tokens": count}
        return audit_files(write_log(payload)).cost

    assert compute_total(cached_tokens) == compute_total(1000)


def test_a_count_that_is_not_a_number_leaves_the_usage_unknown(write_log):
    text = re.sub(
        r'"completion_tokens": \d+', '"completion_tokens": "n/a"', (SAMPLES / "litellm-payloads.jsonl").read_text()
    )
    assert audit_files(write_log(*text.splitlines())).counts.without_usage == 3
