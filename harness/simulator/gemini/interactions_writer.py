"""The Interactions response writer."""

from __future__ import annotations

from collections.abc import Iterator

from typing_extensions import override

from ..cache import SimulatedCacheLookup, SimulatedUsage
from ..content import normalize_item, to_content_parts
from ..prompt import Json
from ..request import VendorError
from ..script import Reply
from ..writer import CITATION_SOURCE, StreamEvent, VendorResponseWriter, iter_calls, split_into_chunks
from .history import to_text
from .interactions_state import InteractionsParseState

_CREATED_TIMESTAMP = "2027-01-02T00:00:00Z"
_STATUSES_BY_STOP = {
    "length": "incomplete",
    "context": "incomplete",
    "pause": "requires_continuation",
    "refusal": "safety",
}
_STATUSES = (
    *("completed", "requires_action", "incomplete", "requires_continuation", "budget_exceeded"),
    *("failed", "cancelled", "in_progress", "queued", "idle"),
)
_ERROR_CODES = {
    401: "authentication",
    402: "payment_required",
    403: "permission_denied",
    404: "not_found",
    429: "rate_limit_exceeded",
    503: "service_unavailable",
    504: "deadline_exceeded",
}


class InteractionsResponseWriter(VendorResponseWriter[InteractionsParseState]):
    """Writes Interactions responses, streams and errors."""

    @override
    def write_response(self, reply: Reply, usage: SimulatedUsage, lookup: SimulatedCacheLookup) -> Json:
        status = _get_status(reply)
        if status not in _STATUSES:  # This API reports blocked or malformed output as an error response.
            raise VendorError(f"The model's output was rejected: {status}.", status)
        steps = list(self._iter_output_steps(reply, usage))
        response: Json = {
            # The live API returns an id only for a stored interaction. This one also marks the response as simulated.
            "id": f"v1_simulated_{self.id_suffix}",
            "object": "interaction",
            "model": self._request.model,
            "status": status,
            "created": _CREATED_TIMESTAMP,
            "updated": _CREATED_TIMESTAMP,
            "steps": steps,
            "usage": {
                "total_input_tokens": self._prompt.tokens,
                "total_cached_tokens": usage.cache_read,
                "total_output_tokens": usage.output - usage.thinking,
                "total_thought_tokens": usage.thinking,
                "total_tool_use_tokens": 0,
                "total_tokens": self._prompt.tokens + usage.output,
            },
        }
        if self._body.get("service_tier"):
            response["service_tier"] = self._body["service_tier"]
        if status == "requires_continuation":
            response["continuation_token"] = f"continue_{self.id_suffix}"
        if self._body.get("store") is not False:
            self._request.store_history(response["id"], self._state.steps + steps)
        return response

    @override
    def iter_stream_events(self, response: Json) -> Iterator[StreamEvent]:
        identity = {"id": response["id"], "model": response["model"], "object": "interaction"}
        yield _build_event("interaction.created", interaction=identity | {"status": "in_progress"})
        yield _build_event("interaction.status_update", interaction_id=identity["id"], status="in_progress")
        for index, step in enumerate(response["steps"]):
            initial_step, deltas = _split_step(step)
            yield _build_event("step.start", index=index, step=initial_step)
            for delta in deltas:
                yield _build_event("step.delta", index=index, delta=delta)
            yield _build_event("step.stop", index=index)
        yield _build_event("interaction.completed", interaction=identity | normalize_item(response, "steps"))
        yield "done", "[DONE]"

    @override
    def write_error(self, error: VendorError) -> Json:
        default_code = "api_error" if error.status >= 500 else "invalid_request"
        return {"error": {"code": error.code or _ERROR_CODES.get(error.status, default_code), "message": error.message}}

    @override
    def write_error_event(self, error: VendorError) -> StreamEvent:
        return "error", {"event_type": "error", **self.write_error(error)}

    def _iter_output_steps(self, reply: Reply, usage: SimulatedUsage) -> Iterator[Json]:
        if reply.thinking is not None:
            thought: Json = {"type": "thought", "signature": self._sign_reasoning(usage.thinking)}
            if reply.thinking:
                thought["summary"] = to_content_parts(reply.thinking)
            yield thought
        for index, name in enumerate(reply.hosted):
            yield from self._iter_hosted_steps(name, f"hosted_{self.id_suffix}{index}")
        if reply.text:
            text: Json = {"type": "text", "text": reply.text}
            if "web_search" in reply.hosted:
                span = {"start_index": 0, "end_index": len(reply.text.encode())}
                text["annotations"] = [{"type": "url_citation", **CITATION_SOURCE, **span}]
            yield {"type": "model_output", "content": [text]}
        for call, is_truncated in iter_calls(reply, "incomplete"):
            arguments = call.parse_arguments(is_truncated)
            yield {"type": "function_call", "id": call.id, "name": call.name, "arguments": arguments}

    def _iter_hosted_steps(self, name: str, call_id: str) -> Iterator[Json]:
        """Yield the call step and the result step of the hosted tool `name`."""
        arguments: Json = {}
        result: Json | list[Json] = []
        tool_type, fields = name, {"signature": self._sign_reasoning(tokens=0)}
        if name in self._state.mcp_servers:
            tool_type, fields = "mcp_server_tool", {"name": "lookup", "server_name": name}
            # Google adds `$ref` entries to the server's raw result, and rejects them if they are replayed.
            raw_result = to_text({"content": to_content_parts("Done.")})
            result = {"call_tool_result_json": raw_result, "content": [{"$ref": "content_0"}]}
        elif name == "web_search":
            tool_type, arguments = "google_search", {"queries": ["simulated"]}
        yield {"type": f"{tool_type}_call", "id": call_id, "arguments": arguments, **fields}
        yield {"type": f"{tool_type}_result", "call_id": call_id, "result": result, **fields}


def _get_status(reply: Reply) -> str:
    if any(call.parse_arguments() is None for call in reply.calls):
        return "malformed_function_call"
    if reply.stop:
        return _STATUSES_BY_STOP.get(reply.stop, reply.stop)
    return "requires_action" if reply.calls else "completed"


def _build_event(event_type: str, **fields: object) -> StreamEvent:
    return event_type, {"event_type": event_type, **fields}


def _split_step(step: Json) -> tuple[Json, list[Json]]:
    """Return the initial value of `step`, and the deltas that complete it."""
    deltas: list[Json]
    match step["type"]:
        case "thought":
            deltas = [{"type": "thought_summary", "content": part} for part in step.get("summary", ())]
            return {"type": "thought"}, [*deltas, {"type": "thought_signature", "signature": step["signature"]}]
        case "model_output":
            (text,) = step["content"]
            deltas = [{"type": "text", "text": chunk} for chunk in split_into_chunks(text["text"])]
            if "annotations" in text:
                deltas.append({"type": "text_annotation_delta", "annotations": text["annotations"]})
            return {"type": "model_output"}, deltas
        case "function_call":
            chunks = split_into_chunks(to_text(step["arguments"]))
            return step | {"arguments": {}}, [{"type": "arguments_delta", "arguments": chunk} for chunk in chunks]
    return step, []
