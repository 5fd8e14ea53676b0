"""Splits a response stream into frames, and converts between a frame and its JSON event.

`httpx2.EventSource` takes several times the CPU, and discards the bytes that the drop-in must relay unmodified.
"""

import re
from abc import ABC, abstractmethod

import msgspec
from typing_extensions import override

from harness.model.content import JSON

_SSE_FRAME_END = re.compile(rb"\n\r?\n|\r\r")


class EventFraming(ABC):
    """An incremental parser of one stream format. `buffer` holds the incomplete last frame."""

    def __init__(self) -> None:
        self.buffer = bytearray()

    def split_frames(self, chunk: bytes) -> list[bytes]:
        """Append `chunk` to the buffer, then remove and return the complete frames."""
        frames, scanned_length = [], len(self.buffer)
        self.buffer += chunk
        while self.buffer and (length := self._find_frame_length(scanned_length)):
            frames.append(bytes(self.buffer[:length]))
            del self.buffer[:length]
            scanned_length = 0
        return frames

    @abstractmethod
    def _find_frame_length(self, scanned_length: int) -> int:
        """Return the length of the first frame, or 0 if it is incomplete. It is known to exceed `scanned_length`."""

    @abstractmethod
    def read_data(self, frame: bytes) -> bytes:
        """Return the payload of `frame`, which is empty for a comment or another frame without an event."""

    @abstractmethod
    def encode_event(self, name: str, event: JSON) -> bytes:
        """Return the frame for `event`, whose type is `name`."""


class SSEFraming(EventFraming):
    """An incremental parser of server-sent events. `split_frames` returns frames, and `read_data` a frame's data."""

    @override
    def _find_frame_length(self, scanned_length: int) -> int:
        match = _SSE_FRAME_END.search(self.buffer, max(0, scanned_length - 2))
        return match.end() if match else 0

    @override
    def read_data(self, frame: bytes) -> bytes:
        lines = frame.removeprefix(b"\xef\xbb\xbf").splitlines()
        return b"\n".join([line.removeprefix(b"data:") for line in lines if line.startswith(b"data:")]).strip()

    @override
    def encode_event(self, name: str, event: JSON) -> bytes:
        name_line = f"event: {name}\n".encode() if name else b""
        return name_line + b"data: " + msgspec.json.encode(event) + b"\n\n"
