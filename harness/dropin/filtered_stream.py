"""Applies a `StreamFilter` to the bytes of streamed responses. It does no I/O, so sync and async clients share it."""

from collections.abc import Set

import msgspec

from harness.dropin.event_framing import create_framing
from harness.dropin.relay import MAX_BODY_BYTES
from harness.dropin.response_parser import PARSE_ERRORS
from harness.model.content import JSON
from harness.model.errors import ReplyError
from harness.providers.stream_filter import StreamFilter


class FilteredStream:
    """The stream that one client receives, in the format `content_type`. Unmodified events keep their bytes."""

    def __init__(self, stream_filter: StreamFilter, content_type: str) -> None:
        self._filter = stream_filter
        self._framing = create_framing(content_type)

    @property
    def must_retry(self) -> bool:
        """Whether the current response is being discarded, so that another must complete the stream."""
        return self._filter.must_retry

    def start_response(self, blocked_names: Set[str]) -> None:
        """Prepare for the next upstream response, in which calls to `blocked_names` are removed."""
        self._filter.start_response(blocked_names)

    def filter_chunk(self, chunk: bytes) -> bytes:
        """Return the bytes to relay for the decompressed `chunk`. Raise `ReplyError` if an event is too large."""
        if len(self._framing.buffer) > MAX_BODY_BYTES:
            raise ReplyError(f"an event in the response stream is larger than {MAX_BODY_BYTES // 2**20} MiB")
        return b"".join(map(self._filter_frame, self._framing.split_frames(chunk)))

    def finish_response(self) -> bytes:
        """Return the bytes that remain at the end of the response, including a last frame without a terminator."""
        last_frame = bytes(self._framing.buffer)
        self._framing.buffer.clear()
        return self._filter_frame(last_frame) + self._flush_events()

    def encode_error(self, status: int, body: bytes) -> bytes:
        """Return the error event for a retry that received the HTTP `status` and `body`."""
        try:
            fields = msgspec.json.decode(body)
            error = dict(fields.get("error", fields))
        except PARSE_ERRORS:
            error = {}
        error.setdefault("message", f"The upstream returned HTTP {status}.")
        return self._encode_event(self._filter.build_error_event(status, error))

    def _filter_frame(self, frame: bytes) -> bytes:
        if self.must_retry:
            return b""
        data = self._framing.read_data(frame)
        if not data:
            return frame
        try:
            event = msgspec.json.decode(data, type=JSON)
            events = self._filter.filter_event(event)
        except PARSE_ERRORS:  # The terminator "[DONE]", or a malformed event that the client must report itself.
            buffered = self._flush_events()
            return b"" if self.must_retry else buffered + frame
        return b"".join(frame if output is event else self._encode_event(output) for output in events)

    def _flush_events(self) -> bytes:
        return b"" if self.must_retry else b"".join(map(self._encode_event, self._filter.flush_events()))

    def _encode_event(self, event: JSON) -> bytes:
        return self._framing.encode_event(self._filter.get_event_name(event), event)
