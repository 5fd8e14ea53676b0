"""The JSON of requests and responses. A request reuses the encoded history of the previous one.

msgspec is several times faster than `json`, but rejects lone surrogates, which a stream has where it splits a pair.
"""

import json
import threading
from itertools import compress, count
from operator import is_not
from typing import Any

import msgspec

from harness.plugin import JSON


def decode_json(data: str | bytes) -> Any:
    """Return the same value as `json.loads(data)`."""
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, ValueError):
        return json.loads(data)


def _encode_json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except (TypeError, ValueError):
        return json.dumps(value, separators=(",", ":")).encode()


class IncrementalJsonEncoder:
    """Caches the encoded list fields of the previous body. Items are compared by identity and must not be mutated."""

    def __init__(self) -> None:
        self._lists: dict[str, _EncodedList] = {}
        self._lock = threading.Lock()

    def encode(self, body: JSON) -> bytes:
        """Return `body` as compact JSON. This method is thread-safe."""
        with self._lock:
            chunks: list[bytes | bytearray] = [b"{"]
            for index, (key, value) in enumerate(body.items()):
                if index:
                    chunks.append(b",")
                chunks += (_encode_json(key), b":")
                if isinstance(value, list):
                    encoded = self._lists.setdefault(key, _EncodedList())
                    encoded.update(value)
                    chunks += (b"[", encoded.buffer, b"]")
                else:
                    chunks.append(_encode_json(value))
            chunks.append(b"}")
            return b"".join(chunks)


class _EncodedList:
    """A list's items as comma-separated JSON. `buffer[: end_offsets[n]]` contains the first n items."""

    def __init__(self) -> None:
        self.items: list[Any] = []
        self.end_offsets = [0]
        self.buffer = bytearray()

    def update(self, items: list[Any]) -> None:
        """Replace the contents with `items`, encoding only those after the unchanged prefix."""
        if items is self.items:
            return
        reused_count = _count_identical_prefix(self.items, items)
        self.items = []  # If encoding raises, the next update starts from an empty list.
        del self.buffer[self.end_offsets[reused_count] :]
        del self.end_offsets[reused_count + 1 :]
        for item in items[reused_count:]:
            if self.buffer:
                self.buffer += b","
            self.buffer += _encode_json(item)
            self.end_offsets.append(len(self.buffer))
        self.items = items


def _count_identical_prefix(old: list[Any], new: list[Any]) -> int:
    """Return how many leading items are identical objects. The scan covers the whole history, so it uses itertools."""
    differing_indexes = compress(count(), map(is_not, old, new))
    return next(differing_indexes, min(len(old), len(new)))
