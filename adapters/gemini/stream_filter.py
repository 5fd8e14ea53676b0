"""The drop-in's stream filters for the Interactions API and generateContent."""

from typing_extensions import override

from harness.plugin import JSON, StreamFilter

from ..common.splicing import omit_fields
from ..common.stream_filter import IndexedStreamFilter


class InteractionsStreamFilter(IndexedStreamFilter):
    """Filters Interactions API events. A call's name is in its first event, so nothing is buffered.

    The last event has the id of the last attempt, from which a client can continue if the interaction is stored.
    """

    @override
    def filter_event(self, event: JSON) -> list[JSON]:
        match event.get("event_type"):
            case "interaction.created" if self.is_retry:
                return []
            case "interaction.completed" if self.is_retry or self.is_truncated:
                return [{**event, "interaction": omit_fields(event["interaction"], "steps")}]
            case "step.start":
                if event["step"]["type"] == "function_call":
                    self.admit_call(event["step"]["name"])
                self.register_block(event)
        return self.renumber_event(event)

    @override
    def get_event_name(self, event: JSON) -> str:
        return str(event.get("event_type", ""))

    @override
    def build_error_event(self, status: int, error: JSON) -> JSON:
        return {"event_type": "error", "error": error}


class GenerateContentStreamFilter(StreamFilter):
    """Filters generateContent chunks. A response's signature is on its first call, so the two are relayed together."""

    @override
    def filter_event(self, event: JSON) -> list[JSON]:
        candidate = (event.get("candidates") or [{}])[0]
        parts = (candidate.get("content") or {}).get("parts") or []
        admitted_parts = [part for part in parts if self._admit_part(part)]
        if len(admitted_parts) == len(parts):
            return [event]
        candidate = {**candidate, "content": {**candidate["content"], "parts": admitted_parts}}
        if self.must_retry:
            event, candidate = omit_fields(event, "usageMetadata"), omit_fields(candidate, "finishReason")
        return [{**event, "candidates": [candidate]}] if admitted_parts or candidate.get("finishReason") else []

    def _admit_part(self, part: JSON) -> bool:
        name = (part.get("functionCall") or {}).get("name")
        return self.admit_call(name) if name else not self.is_truncated

    @override
    def build_error_event(self, status: int, error: JSON) -> JSON:
        return {"error": {"code": status, **error}}
