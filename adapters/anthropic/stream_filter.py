"""The drop-in's stream filter for the Messages API."""

from typing_extensions import override

from harness.plugin import JSON

from ..common.stream_filter import IndexedStreamFilter
from .parsing import THINKING_BLOCK_TYPES


class MessagesStreamFilter(IndexedStreamFilter):
    """Filters Messages API events. A call's name is in its first event, so nothing is buffered.

    The API rejects a message whose thinking blocks differ from those of the original response. The client therefore
    receives the thinking of only one response: the first that has any.
    """

    def __init__(self) -> None:
        super().__init__()
        self._thinking_attempt = 0
        self._retry_usage: JSON = {}

    @override
    def filter_event(self, event: JSON) -> list[JSON]:
        match event.get("type"):
            case "message_start" if self.is_retry:
                self._retry_usage = event["message"].get("usage") or {}
                return []
            case "message_delta" if self.is_retry:  # Its counts replace those in the first `message_start`.
                usage = {name: count for name, count in (event.get("usage") or {}).items() if count is not None}
                return [{**event, "usage": self._retry_usage | usage}]
            case "content_block_start":
                block = event["content_block"]
                if block["type"] == "tool_use":
                    self.admit_call(block["name"])
                is_thinking = block["type"] in THINKING_BLOCK_TYPES
                if is_thinking and not self._thinking_attempt:
                    self._thinking_attempt = self.attempt_count
                self.register_block(event, is_dropped=is_thinking and self._thinking_attempt != self.attempt_count)
        return self.renumber_event(event)

    @override
    def get_event_name(self, event: JSON) -> str:
        return str(event["type"])

    @override
    def build_error_event(self, status: int, error: JSON) -> JSON:
        return {"type": "error", "error": {"type": "api_error", **error}}
