"""The drop-in's stream filter for the Responses API."""

from collections.abc import Set

from typing_extensions import override

from harness.plugin import JSON

from ..common.stream_filter import IndexedStreamFilter


class ResponsesStreamFilter(IndexedStreamFilter):
    """Filters Responses API events.

    The API can reject a reasoning item that is replayed without the item that followed it. So a reasoning item is
    buffered until it has text or the next item starts, and is dropped if that item is a blocked call.
    """

    supports_hosted_tools = True
    index_field = "output_index"

    def __init__(self) -> None:
        super().__init__()
        self._buffered_events: list[JSON] = []
        self._completed_items: list[JSON] = []
        self._identity: JSON = {}
        self._next_sequence_number: int | None = None

    @override
    def start_response(self, blocked_names: Set[str]) -> None:
        super().start_response(blocked_names)
        self._buffered_events = []

    @override
    def filter_event(self, event: JSON) -> list[JSON]:
        match event.get("type", "").removeprefix("response."):
            case "created" | "queued" | "in_progress" if self.is_retry:
                return []
            case "created":  # The SDK raises an error if these fields change within a stream.
                response = event["response"]
                self._identity = {name: response[name] for name in ("id", "created_at") if name in response}
            case "output_item.added" if event["item"]["type"] == "reasoning":
                self._buffered_events.append(event)
                return []
            case "output_item.done" if event["item"]["type"] == "reasoning" and self._buffered_events:
                self._buffered_events.append(event)
                return []
            case "output_item.added" if event["item"]["type"] == "function_call":
                self.admit_call(event["item"]["name"])
            case "completed" | "incomplete" | "failed" if self.is_retry or self.is_truncated:
                events = self.flush_events()
                response = {**event["response"], **self._identity, "output": self._completed_items}
                return [*events, self._emit_event({**event, "response": response})]
        return [*self.flush_events(), *self._relay_event(event)]

    @override
    def flush_events(self) -> list[JSON]:
        events, self._buffered_events = self._buffered_events, []
        return [output for event in events for output in self._relay_event(event)]

    def _relay_event(self, event: JSON) -> list[JSON]:
        if event.get("type") == "response.output_item.added":
            self.register_block(event)
        return [self._emit_event(output) for output in self.renumber_event(event)]

    def _emit_event(self, event: JSON) -> JSON:
        """Record any item that `event` completes, and return `event` with the client's next sequence number."""
        if event.get("type") == "response.output_item.done":
            self._completed_items.append(event["item"])
        if isinstance(event.get("sequence_number"), int):
            if (self.is_retry or self.is_truncated) and self._next_sequence_number is not None:
                event = {**event, "sequence_number": self._next_sequence_number}
            self._next_sequence_number = event["sequence_number"] + 1
        return event

    @override
    def get_event_name(self, event: JSON) -> str:
        return str(event.get("type", ""))

    @override
    def build_error_event(self, status: int, error: JSON) -> JSON:
        # The reference puts the fields at the top level, but the SDK raises only for a nested `error`.
        fields = {"code": error.get("code"), "message": error["message"], "param": error.get("param")}
        return self._emit_event({"type": "error", **fields, "error": error, "sequence_number": 0})
