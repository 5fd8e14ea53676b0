"""The framing of AWS event streams, and the choice of a framing by content type."""

import base64
import struct
import zlib

import msgspec
from typing_extensions import override

from harness.model.content import JSON
from harness.providers.event_framing import EventFraming, SSEFraming

AWS_EVENT_STREAM_TYPE = "application/vnd.amazon.eventstream"

_AWS_PRELUDE_BYTES = 12
_AWS_CHECKSUM_BYTES = 4
_AWS_STRING_HEADER_TYPE = 7


class AWSFraming(EventFraming):
    """AWS's binary event stream. A frame has two lengths, a checksum, headers, a payload and another checksum."""

    @override
    def _find_frame_length(self, scanned_length: int) -> int:
        length = max(int.from_bytes(self.buffer[:4]), _AWS_PRELUDE_BYTES + _AWS_CHECKSUM_BYTES)
        return length if length <= len(self.buffer) else 0

    @override
    def read_data(self, frame: bytes) -> bytes:
        payload = frame[_AWS_PRELUDE_BYTES + int.from_bytes(frame[4:8]) : -_AWS_CHECKSUM_BYTES]
        try:
            return base64.b64decode(msgspec.json.decode(payload)["bytes"])
        except (ValueError, KeyError, TypeError, msgspec.DecodeError):  # An exception frame has no `bytes`.
            return b""

    @override
    def encode_event(self, name: str, event: JSON) -> bytes:
        if name == "error":
            headers = {":message-type": "exception", ":exception-type": "modelStreamErrorException"}
            payload = msgspec.json.encode({"message": event["error"]["message"]})
        else:
            headers = {":message-type": "event", ":event-type": "chunk"}
            payload = msgspec.json.encode({"bytes": msgspec.json.encode(event)})  # msgspec encodes bytes as base64.
        header_bytes = b"".join(
            struct.pack(f">B{len(key)}sBH", len(key), key.encode(), _AWS_STRING_HEADER_TYPE, len(value))
            + value.encode()
            for key, value in (headers | {":content-type": "application/json"}).items()
        )
        length = _AWS_PRELUDE_BYTES + len(header_bytes) + len(payload) + _AWS_CHECKSUM_BYTES
        prelude = _append_checksum(struct.pack(">II", length, len(header_bytes)))
        return _append_checksum(prelude + header_bytes + payload)


def _append_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))


def create_framing(content_type: str) -> EventFraming:
    """Return a parser for a stream of `content_type`. Some servers send server-sent events without declaring them."""
    return AWSFraming() if content_type.startswith(AWS_EVENT_STREAM_TYPE) else SSEFraming()
