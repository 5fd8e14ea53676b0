"""Server-sent events, however a server delimits and splits them."""

import httpx2
import pytest

from harness import ProviderError
from harness.adapters.http.event_stream import JsonEventStream

BODY = ': ping\n\nevent: a\ndata: {"text":\ndata: "é"}\n\nid: 1\ndata:{"n": 1}\n\ndata: [DONE]\n\ndata: {"cut'


def read_events(chunks):
    return list(JsonEventStream(httpx2.Response(200, content=iter(chunks))))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("chunk_size", [1, 7, 1000])
def test_events_do_not_depend_on_newlines_or_chunk_boundaries(newline, chunk_size):
    body = BODY.replace("\n", newline).encode()
    chunks = [body[start : start + chunk_size] for start in range(0, len(body), chunk_size)]
    assert read_events(chunks) == [{"text": "é"}, {"n": 1}]


def test_invalid_utf8_is_replaced():
    assert read_events([b'data: {"text": "\xff"}\n\n']) == [{"text": "\ufffd"}]


def test_an_error_event_with_plain_text_raises_its_message():
    with pytest.raises(ProviderError, match="the upstream failed"):
        read_events([b"event: error\r\ndata: the upstream failed\r\n\r\n"])
