"""Parses the usage and tool calls in a vendor's response."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import httpx2
import msgspec

from harness.dropin.event_framing import AWSFraming
from harness.engine.replies import parse_response, read_receipt
from harness.model.content import JSON
from harness.model.errors import HarnessError
from harness.model.messages import Receipt, Reply
from harness.providers.codec import Codec

PARSE_ERRORS = (HarnessError, msgspec.MsgspecError, ValueError, LookupError, TypeError, AttributeError, RecursionError)
"""The exceptions that parsing malformed JSON from a client or a vendor can raise."""
NO_RESPONSE_STATUS = 0
"""The status that is recorded for a request that received no HTTP response."""


@dataclass(frozen=True)
class UpstreamResponse:
    """A parsed response. `body` is None if it is truncated, failed or unrecognised. `receipt` has any usage."""

    body: JSON | None = None
    reply: Reply = field(default_factory=Reply)
    receipt: Receipt = field(default_factory=Receipt)


def parse_upstream_response(codec: Codec, data: bytes) -> UpstreamResponse:
    """Parse `data`, which is one JSON object, server-sent events, an AWS event stream or a JSON array of chunks."""
    response = None
    try:
        response = _assemble_body(codec, data.lstrip())
        return UpstreamResponse(response, *parse_response(codec, response))
    except PARSE_ERRORS:
        return UpstreamResponse(receipt=read_receipt(codec, response))


def _assemble_body(codec: Codec, data: bytes) -> JSON:
    assembler = codec.assembler()
    if data.startswith(b"{") or assembler is None:
        return msgspec.json.decode(data, type=JSON)
    for chunk in _iter_chunks(data):
        assembler.feed(chunk)
    return assembler.response()


def _iter_chunks(data: bytes) -> Iterable[JSON]:
    if data.startswith(b"["):
        return msgspec.json.decode(data, type=list[JSON])
    if data.startswith(b"\0"):  # The most significant byte of the first frame's length.
        framing = AWSFraming()
        payloads = map(framing.read_data, framing.split_frames(data))
        return (msgspec.json.decode(payload, type=JSON) for payload in payloads if payload)
    return _iter_events(data)


def _iter_events(data: bytes) -> Iterator[JSON]:
    """Yield the JSON of each server-sent event in `data`. The last event may lack its terminating blank line."""
    headers, request = {"content-type": "text/event-stream"}, httpx2.Request("POST", "/")
    response = httpx2.Response(200, headers=headers, content=data + b"\n\n", request=request)
    # One event can contain an image, and the caller has already limited the size of `data`.
    for event in httpx2.EventSource(response, max_event_size=None):
        if event.data.lstrip().startswith("{"):
            yield msgspec.json.decode(event.data, type=JSON)
