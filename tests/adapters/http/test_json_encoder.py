"""The incremental JSON encoder for request bodies."""

import json

import pytest

from harness.adapters.http.json_encoder import IncrementalJsonEncoder, decode_json


def test_encoder_output_is_correct_after_any_list_change():
    a, b, c = {"text": "é\ud83d"}, {"n": [1]}, "c"
    encoder = IncrementalJsonEncoder()
    for items in ([], [a], [a, b, c], [a, b], [a, c, b], [b], [], [c]):
        body = {"model": "m", "items": items, "tools": [a]}
        assert json.loads(encoder.encode(body)) == body
    with pytest.raises(TypeError):
        encoder.encode({"items": [c, a, object()]})
    assert encoder.encode({"items": [c, b]}) == b'{"items":["c",{"n":[1]}]}'
    assert encoder.encode({}) == b"{}"


@pytest.mark.parametrize(
    "data",
    [r'{"text": "\ud83d"}', r'["\ude00é"]', "[-Infinity]", "[1e999]", f"[{10**30}, 0.1]", b'\xef\xbb\xbf{"a": 1}'],
)
def test_decoding_equals_the_standard_library(data):
    assert repr(decode_json(data)) == repr(json.loads(data))
