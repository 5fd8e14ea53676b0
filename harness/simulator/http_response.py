"""Encoding of response bodies and event streams as bytes, with fault injection."""

from __future__ import annotations

import struct
import zlib
from base64 import b64encode
from dataclasses import dataclass, field
from http.client import responses as reason_phrases
from typing import Any

from pydantic_core import to_json

from .prompt import Json
from .request import VendorError, VendorRequest
from .script import Fault
from .writer import StreamEvent, VendorResponseWriter

CONNECTION_DROPPED = 0
"""The status of a request whose connection is closed without a response."""

_AWS_STRING_HEADER_TYPE = 7
_AWS_FRAME_OVERHEAD_BYTES = 16  # Two lengths and two checksums, of 4 bytes each.


@dataclass
class SimulatedHttpResponse:
    """An HTTP response for the server to send.

    Attributes:
        status: The HTTP status, or `CONNECTION_DROPPED`.
        body: The response body.
        content_type: The value of the Content-Type header.
        headers: Additional headers.
        is_truncated: Whether to declare a Content-Length larger than `body`, and close the connection after `body`.
        delay_seconds: The time to wait before sending.
    """

    status: int
    body: bytes = b""
    content_type: str = "application/json"
    headers: dict[str, str] = field(default_factory=dict)
    is_truncated: bool = False
    delay_seconds: float = 0


def to_vendor_error(fault: Fault) -> VendorError:
    """Return the error that `fault` reports."""
    message = fault.message or reason_phrases.get(fault.status, "Overloaded")
    return VendorError(message, fault.code, status=fault.status)


def encode_error(writer: VendorResponseWriter[Any], error: VendorError) -> SimulatedHttpResponse:
    """Return the HTTP response for `error`."""
    return SimulatedHttpResponse(error.status, to_json(writer.write_error(error)))


def encode_fault(writer: VendorResponseWriter[Any], fault: Fault) -> SimulatedHttpResponse:
    """Return the HTTP response for a fault of kind "status" or "hang"."""
    response = encode_error(writer, to_vendor_error(fault))
    if fault.retry_after is not None:
        response.headers["retry-after"] = f"{fault.retry_after:g}"
    if fault.kind == "hang":
        response.delay_seconds = fault.seconds
    return response


def encode_success(
    request: VendorRequest, writer: VendorResponseWriter[Any], body: Json, fault: Fault | None
) -> SimulatedHttpResponse:
    """Return a 200 response that contains or streams `body`, corrupted as `fault` specifies."""
    is_truncated = fault is not None and fault.kind == "cut"
    if not request.stream:
        return SimulatedHttpResponse(200, _encode_json_body(writer, body, fault), is_truncated=is_truncated)
    events = _build_events(writer, body, fault)
    if request.platform == "bedrock":
        data, content_type = b"".join(map(_encode_aws_frame, events)), "application/vnd.amazon.eventstream"
    else:
        data, content_type = b"".join(map(_encode_sse_frame, events)), "text/event-stream"
    return SimulatedHttpResponse(200, data, content_type, is_truncated=is_truncated)


def _encode_json_body(writer: VendorResponseWriter[Any], body: Json, fault: Fault | None) -> bytes:
    if fault and fault.kind == "error_event":
        return to_json(writer.write_error(to_vendor_error(fault)))
    data = to_json(body)
    return data[: len(data) // 2] if fault else data


def _build_events(writer: VendorResponseWriter[Any], body: Json, fault: Fault | None) -> list[StreamEvent]:
    """Return the events that stream `body`. A `fault` ends the stream at its midpoint."""
    events = list(writer.iter_stream_events(body))
    if not fault:
        return events
    midpoint = len(events) // 2
    if fault.kind == "error_event":
        return [*events[:midpoint], writer.write_error_event(to_vendor_error(fault))]
    if fault.kind == "malformed":
        name, _ = events[midpoint]
        return [*events[:midpoint], (name, '{"type": <garbled>')]
    return events[:midpoint]


def _encode_event_data(event: StreamEvent) -> bytes:
    _, data = event
    return data.encode() if isinstance(data, str) else to_json(data)


def _encode_sse_frame(event: StreamEvent) -> bytes:
    name, _ = event
    name_line = f"event: {name}\n".encode() if name else b""
    return name_line + b"data: " + _encode_event_data(event) + b"\n\n"


def _encode_aws_frame(event: StreamEvent) -> bytes:
    """Encode one frame of Bedrock's binary event stream: two lengths, a checksum, headers, payload and a checksum."""
    name, _ = event
    if name == "error":
        headers = _encode_aws_headers({":message-type": "exception", ":exception-type": "internalServerException"})
        payload = _encode_event_data(event)
    else:
        headers = _encode_aws_headers({":message-type": "event", ":event-type": "chunk"})
        payload = to_json({"bytes": b64encode(_encode_event_data(event))})
    lengths = struct.pack(">II", len(headers) + len(payload) + _AWS_FRAME_OVERHEAD_BYTES, len(headers))
    return _append_checksum(_append_checksum(lengths) + headers + payload)


def _encode_aws_headers(headers: dict[str, str]) -> bytes:
    encoded = b""
    for name, value in headers.items():
        encoded += struct.pack(">B", len(name)) + name.encode()
        encoded += struct.pack(">BH", _AWS_STRING_HEADER_TYPE, len(value)) + value.encode()
    return encoded


def _append_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))
