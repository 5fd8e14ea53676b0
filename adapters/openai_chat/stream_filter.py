"""The drop-in's stream filter for the Chat Completions API."""

from collections.abc import Set

from typing_extensions import override

from harness.plugin import JSON, StreamFilter

from .parsing import is_reasoning_field
from .streaming import PartialCall, ToolCallAssembler

TEXT_SEPARATOR = "\n\n"


class ChatStreamFilter(StreamFilter):
    """Filters Chat Completions chunks.

    Some servers send a name in several fragments, so a call is buffered until its arguments start or the choice ends.
    Clients concatenate reasoning fields, which would corrupt a signature, so only one response's reasoning is relayed.
    """

    supports_hosted_tools = True

    def __init__(self) -> None:
        super().__init__()
        self._first_chunk: JSON = {}
        self._reasoning_attempt = self._text_attempt = 0
        self._calls = ToolCallAssembler()
        self._buffered_fragments: list[tuple[PartialCall, JSON]] = []
        self._is_admitted: dict[PartialCall, bool] = {}

    @override
    def start_response(self, blocked_names: Set[str]) -> None:
        super().start_response(blocked_names)
        self._calls, self._buffered_fragments, self._is_admitted = ToolCallAssembler(), [], {}

    @override
    def filter_event(self, event: JSON) -> list[JSON]:
        if not self._first_chunk and event.get("id"):
            self._first_chunk = event
        if self.is_retry and event.get("id") and event["id"] != self._first_chunk["id"]:
            event = {**event, "id": self._first_chunk["id"]}
        if not event.get("choices"):
            buffered = self.flush_events() if event.get("usage") else []
            return [] if self.must_retry else [*buffered, event]

        choice = event["choices"][0]
        original = choice.get("delta") or {}
        delta = self._filter_content(original)
        fragments = original.get("tool_calls") or []
        self._buffered_fragments += [(self._calls.add_fragment(fragment), fragment) for fragment in fragments]
        released = self._release_fragments(is_complete=bool(choice.get("finish_reason")))
        if released != fragments:
            delta.pop("tool_calls", None)
            delta |= {"tool_calls": released} if released else {}
        if self.must_retry:
            return [self._build_chunk(delta)] if delta else []
        return [event if delta == original else {**event, "choices": [{**choice, "delta": delta}]}]

    def _filter_content(self, original: JSON) -> JSON:
        """Return a copy of the delta `original` that can be appended to the content of earlier responses."""
        delta = dict(original)
        if self.is_retry:
            delta.pop("role", None)
        for field in filter(is_reasoning_field, original):
            if delta[field] and not self._reasoning_attempt:
                self._reasoning_attempt = self.attempt_count
            if self._reasoning_attempt not in (0, self.attempt_count):
                del delta[field]
        if delta.get("content") and isinstance(delta["content"], str):
            if self._text_attempt not in (0, self.attempt_count):
                delta["content"] = TEXT_SEPARATOR + delta["content"]
            self._text_attempt = self.attempt_count
        return delta

    def _release_fragments(self, *, is_complete: bool) -> list[JSON]:
        """Return the buffered fragments of admitted calls, up to the first call whose name may be incomplete."""
        released = []
        while self._buffered_fragments:
            call, fragment = self._buffered_fragments[0]
            if call not in self._is_admitted:
                if not (is_complete or (call.name and call.argument_fragments)):
                    break
                self._is_admitted[call] = self.admit_call(call.name)
            del self._buffered_fragments[0]
            if self._is_admitted[call]:
                released.append(fragment)
        return released

    def _build_chunk(self, delta: JSON) -> JSON:
        fields = {name: value for name, value in self._first_chunk.items() if name != "usage"}
        return {**fields, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}

    @override
    def flush_events(self) -> list[JSON]:
        released = self._release_fragments(is_complete=True)
        return [self._build_chunk({"tool_calls": released})] if released else []

    @override
    def build_error_event(self, status: int, error: JSON) -> JSON:
        return {"error": error}
