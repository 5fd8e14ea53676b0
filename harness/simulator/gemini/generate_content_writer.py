"""The generateContent response writer."""

from __future__ import annotations

from collections.abc import Iterator

from typing_extensions import override

from ..cache import SimulatedCacheLookup, SimulatedUsage
from ..content import normalize_item
from ..parser import ParseState
from ..prompt import Json
from ..request import VendorError
from ..script import Reply
from ..writer import StreamEvent, VendorResponseWriter, iter_calls, split_into_chunks

_FINISH_REASONS = {"length": "MAX_TOKENS", "context": "MAX_TOKENS", "pause": "CONTINUATION", "refusal": "SAFETY"}
_ERROR_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class GenerateContentResponseWriter(VendorResponseWriter[ParseState]):
    """Writes generateContent responses, streams and errors."""

    @override
    def write_response(self, reply: Reply, usage: SimulatedUsage, lookup: SimulatedCacheLookup) -> Json:
        finish_reason = _FINISH_REASONS.get(reply.stop or "", reply.stop or "STOP")
        parts = self._build_parts(reply, usage)
        if any(call.parse_arguments() is None for call in reply.calls):
            finish_reason, parts = "MALFORMED_FUNCTION_CALL", []
        if reply.thinking:
            parts.insert(0, {"text": reply.thinking, "thought": True})
        token_counts = {
            "promptTokenCount": self._prompt.tokens,
            "cachedContentTokenCount": usage.cache_read,
            "candidatesTokenCount": usage.output - usage.thinking,
            "thoughtsTokenCount": usage.thinking,
            "totalTokenCount": self._prompt.tokens + usage.output,
        }
        content = normalize_item({"role": "model", "parts": parts or None})
        return {
            "candidates": [{"content": content, "finishReason": finish_reason, "index": 0}],
            "usageMetadata": {name: count for name, count in token_counts.items() if count},
            "modelVersion": self._request.model,
            "responseId": self.id_suffix,
        }

    @override
    def iter_stream_events(self, response: Json) -> Iterator[StreamEvent]:
        (candidate,) = response["candidates"]
        chunks = [chunk for part in candidate["content"].get("parts", ()) for chunk in _split_part(part)]
        for chunk in chunks[:-1]:
            yield None, response | {"candidates": [{"content": {"role": "model", "parts": [chunk]}, "index": 0}]}
        last_candidate = candidate | {"content": {"role": "model", "parts": chunks[-1:]}} if chunks else candidate
        yield None, response | {"candidates": [last_candidate]}

    @override
    def write_token_count(self) -> Json:
        return {"totalTokens": self._prompt.tokens}

    @override
    def write_error(self, error: VendorError) -> Json:
        status = _ERROR_STATUSES.get(error.status, "INTERNAL" if error.status >= 500 else "INVALID_ARGUMENT")
        return {"error": {"code": error.status, "message": error.message, "status": status}}

    def _build_parts(self, reply: Reply, usage: SimulatedUsage) -> list[Json]:
        """Return the text and call parts. The signature is on the first call or, without calls, on the text."""
        text_parts: list[Json] = [{"text": reply.text}] if reply.text else []
        call_parts: list[Json] = []
        for call, is_truncated in iter_calls(reply, "MAX_TOKENS"):
            id_field = {"id": call.id} if self._model.requires_call_signatures else {}
            arguments = call.parse_arguments(is_truncated)
            call_parts.append({"functionCall": {**id_field, "name": call.name, "args": arguments}})
        signable_parts = call_parts or text_parts
        if signable_parts and reply.thinking is not None:
            signable_parts[0]["thoughtSignature"] = self._sign_reasoning(usage.thinking)
        return text_parts + call_parts


def _split_part(part: Json) -> list[Json]:
    """Split a text `part` into stream chunks. Only the last chunk has the signature."""
    if not part.get("text"):
        return [part]
    *leading_texts, last_text = split_into_chunks(part["text"])
    unsigned_part = normalize_item(part, "thoughtSignature")
    return [*(unsigned_part | {"text": text} for text in leading_texts), part | {"text": last_text}]
