"""The Responses response writer."""

from __future__ import annotations

from collections.abc import Iterator

from typing_extensions import override

from ..cache import SimulatedCacheLookup, SimulatedUsage
from ..prompt import Json
from ..request import VendorError
from ..script import Reply
from ..writer import CITATION_SOURCE, StreamEvent, VendorResponseWriter, iter_calls
from .response_fields import CREATED_TIMESTAMP, DEFAULT_REFUSAL_TEXT, build_error_body
from .responses_state import ResponsesParseState
from .responses_stream import iter_response_events

_STATUSES = ("completed", "incomplete", "failed", "cancelled", "queued", "in_progress")
_FAILURE_CODES = (
    "server_error",
    "rate_limit_exceeded",
    "invalid_prompt",
    "bio_policy",
    "misalignment_policy_violation",
)
_STOP_REASONS = {
    "length": "max_output_tokens",
    "context": "max_output_tokens",
    "pause": "completed",
    "refusal": "completed",
}
_MISS_CAUSES_BY_SETTING = {
    "model": "model",
    "prompt_cache_key": "prompt_cache_key",
    "service_tier": "service_tier",
    "reasoning.effort": "reasoning_effort",
    "text.verbosity": "verbosity",
    "text.format": "text_format",
    "parallel_tool_calls": "tools",
}
_ONE_PIXEL_PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="


class ResponsesResponseWriter(VendorResponseWriter[ResponsesParseState]):
    """Writes responses and errors in the format of the Responses API."""

    @override
    def write_response(self, reply: Reply, usage: SimulatedUsage, lookup: SimulatedCacheLookup) -> Json:
        state, body = self._state, self._body
        response: Json = {
            "id": f"resp_simulated_{self.id_suffix}",
            "object": "response",
            "created_at": CREATED_TIMESTAMP,
            "model": self._request.model,
            **_build_status_fields(reply.stop or "completed"),
            "output": list(self._iter_output_items(reply, usage)),
            "parallel_tool_calls": body.get("parallel_tool_calls") is not False,
            "reasoning": (body.get("reasoning") or {}) | {"context": state.reasoning_context},
            "tool_choice": body.get("tool_choice") or "auto",
            "tools": [],
            "usage": _build_usage(usage, self._prompt.tokens),
        }
        if body.get("service_tier") in ("flex", "priority"):
            response["service_tier"] = body["service_tier"]
        if self._model.binds_reasoning:
            response["input_transformations"] = state.dropped_reasoning
        if previous_id := state.comparison_response_id:
            response["prompt_cache_diagnostics"] = self._diagnose_cache_miss(previous_id, usage, lookup)
        lookup.store_fingerprint(response["id"])
        if body.get("store") is not False:
            self._request.store_history(response["id"], state.items + response["output"])
        return response

    @override
    def iter_stream_events(self, response: Json) -> Iterator[StreamEvent]:
        return iter_response_events(response)

    @override
    def write_error(self, error: VendorError) -> Json:
        return build_error_body(error)

    @override
    def write_error_event(self, error: VendorError) -> StreamEvent:
        fields = build_error_body(error)["error"]
        return "error", fields | {"type": "error", "code": fields["code"] or fields["type"], "sequence_number": 0}

    def _iter_output_items(self, reply: Reply, usage: SimulatedUsage) -> Iterator[Json]:
        state = self._state
        # The "r" in an id marks an item that the parser rejects if it is replayed without its reasoning item.
        id_stem = f"sim{self.id_suffix}n" if reply.thinking is None else f"sim{self.id_suffix}r"
        if reply.thinking is not None:
            yield {
                "type": "reasoning",
                "id": f"rs_sim{self.id_suffix}",
                "summary": [{"type": "summary_text", "text": reply.thinking}] if reply.thinking else [],
                "encrypted_content": self._sign_reasoning(
                    usage.thinking, state.configuration_digest, len(state.items), state.user_digest
                ),
            }
        for index, name in enumerate(reply.hosted):
            yield self._build_hosted_call(name, f"{id_stem}{index}")
        if reply.text or reply.stop == "refusal":
            yield self._build_message(reply, f"msg_{id_stem}0")
        for index, (call, is_truncated) in enumerate(iter_calls(reply, "max_output_tokens")):
            is_custom = state.known_tools.get(call.name, {}).get("type") == "custom"
            item = {
                "type": "custom_tool_call" if is_custom else "function_call",
                "id": f"{'ctc' if is_custom else 'fc'}_{id_stem}{index}",
                "call_id": call.id,
                "name": call.name,
                "input" if is_custom else "arguments": call.serialize_arguments(is_truncated),
                "status": "incomplete" if is_truncated else "completed",
            }
            if call.name in state.tool_namespaces:
                item["namespace"] = state.tool_namespaces[call.name]
            yield item

    def _build_hosted_call(self, name: str, unprefixed_id: str) -> Json:
        if self._state.known_tools.get(name, {}).get("type") == "mcp":
            call = {"server_label": name, "name": "lookup", "arguments": "{}", "output": "Done."}
            return {"type": "mcp_call", "id": f"mcp_{unprefixed_id}", "status": "completed", **call}
        item: Json = {"type": f"{name}_call", "id": f"ws_{unprefixed_id}", "status": "completed"}
        if name == "web_search":
            item["action"] = {"type": "search", "query": "simulated"}
        elif name == "image_generation":
            item["id"] = f"ig_{unprefixed_id}"
            item |= {"action": "generate", "output_format": "png", "result": _ONE_PIXEL_PNG}
        return item

    def _build_message(self, reply: Reply, item_id: str) -> Json:
        part: Json = {"type": "output_text", "text": reply.text, "annotations": []}
        if reply.stop == "refusal":
            part = {"type": "refusal", "refusal": reply.text or DEFAULT_REFUSAL_TEXT}
        elif "web_search" in reply.hosted:
            span = {"start_index": 0, "end_index": len(reply.text)}
            part["annotations"] = [{"type": "url_citation", **CITATION_SOURCE, **span}]
        item = {"type": "message", "id": item_id, "role": "assistant", "status": "completed", "content": [part]}
        if self._model.has_tool_search:  # `phase` was introduced with the same models as tool search.
            item["phase"] = "commentary" if reply.calls else "final_answer"
        return item

    def _diagnose_cache_miss(self, previous_id: str, usage: SimulatedUsage, lookup: SimulatedCacheLookup) -> Json:
        """Return the `prompt_cache_diagnostics` relative to the response `previous_id`."""
        if self._model.cache_rule != "breakpoints":
            return {"type": "unavailable"}
        earlier = lookup.get_fingerprint(previous_id)
        if earlier is None:
            return {"type": "comparison_response_not_found"}
        mismatch = lookup.find_mismatch(earlier)
        if mismatch is None:
            return {"type": "cache_hit" if usage.cache_read else "unavailable"}
        cause = "tools" if "tool" in mismatch.kinds else _MISS_CAUSES_BY_SETTING.get(mismatch.path, "input")
        return {
            "type": "cache_miss",
            "reason": f"{cause}_changed",
            "cache_missed_tokens": max(0, earlier.tokens - usage.cache_read),
            "comparison_reusable_tokens": earlier.tokens,
        }


def _build_status_fields(stop: str) -> Json:
    """Return the status fields for `stop`. A value that is no status or failure code means "incomplete"."""
    stop = _STOP_REASONS.get(stop, stop)
    if stop == "failed" or stop in _FAILURE_CODES:
        error = {"code": "server_error" if stop == "failed" else stop, "message": "The response failed."}
        return {"status": "failed", "error": error, "incomplete_details": None}
    if stop in _STATUSES:
        return {"status": stop, "error": None, "incomplete_details": None}
    return {"status": "incomplete", "error": None, "incomplete_details": {"reason": stop}}


def _build_usage(usage: SimulatedUsage, prompt_tokens: int) -> Json:
    writes_by_ttl = {"ttl_30m_tokens": usage.cache_write - usage.long_write, "ttl_12h_tokens": usage.long_write}
    return {
        "input_tokens": prompt_tokens,
        "input_tokens_details": {
            "cached_tokens": usage.cache_read,
            "cache_write_tokens": usage.cache_write,
            "cache_write_tokens_details": writes_by_ttl,
        },
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": usage.thinking},
        "total_tokens": prompt_tokens + usage.output,
    }
