"""The Messages response writer."""

from __future__ import annotations

from collections.abc import Iterator

from typing_extensions import override

from ..cache import PrefixMismatch, SimulatedCacheLookup, SimulatedUsage
from ..prompt import Json
from ..request import VendorError
from ..script import Reply
from ..signatures import compute_short_digest
from ..writer import CITATION_SOURCE, StreamEvent, VendorResponseWriter, iter_calls
from . import betas
from .state import MessagesParseState
from .stream import iter_message_events
from .tools import requires_container

_STOP_REASONS = {"length": "max_tokens", "pause": "pause_turn", "context": "model_context_window_exceeded"}
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class MessagesResponseWriter(VendorResponseWriter[MessagesParseState]):
    """Writes Messages responses and errors."""

    def __init__(self, state: MessagesParseState) -> None:
        super().__init__(state)
        self._arguments_by_call_id: dict[str, str] = {}  # The raw text to stream, which may be truncated or malformed.

    @override
    def write_response(self, reply: Reply, usage: SimulatedUsage, lookup: SimulatedCacheLookup) -> Json:
        state, body = self._state, self._body
        stop_reason = self._get_stop_reason(reply)
        content = self._build_content(reply, usage, is_paused=stop_reason == "pause_turn")
        refusal_details = {"type": "refusal", "category": None, "explanation": None}
        response: Json = {
            "id": f"msg_simulated_{self.id_suffix}",
            "type": "message",
            "role": "assistant",
            "model": self._request.model,
            "content": content,
            "stop_reason": stop_reason,
            "stop_sequence": None,
            "stop_details": refusal_details if stop_reason == "refusal" else None,
            "usage": _build_usage(usage, content),
        }
        if any(requires_container(state.known_tools[name]) for name in reply.hosted if name in state.known_tools):
            response["container"] = self._build_container()
        if betas.THINKING_BINDING in state.betas:
            response["input_transformations"] = state.dropped_reasoning
        if body.get("diagnostics") is not None and "diagnostics" not in self._request.ignored_features:
            reason = self._diagnose_cache_miss(body["diagnostics"].get("previous_message_id"), lookup)
            response["diagnostics"] = {"cache_miss_reason": reason} if reason else None
            lookup.store_fingerprint(response["id"])
        return response

    @override
    def iter_stream_events(self, response: Json) -> Iterator[StreamEvent]:
        return iter_message_events(response, self._arguments_by_call_id)

    @override
    def write_error(self, error: VendorError) -> Json:
        if self._request.platform == "bedrock":
            return {"message": error.message}
        default_type = "api_error" if error.status >= 500 else "invalid_request_error"
        fields: Json = {"type": _ERROR_TYPES.get(error.status, default_type), "message": error.message}
        if error.code and self._request.platform == "direct":
            fields["details"] = {"error_code": error.code}
        return {"type": "error", "error": fields, "request_id": f"req_{self.id_suffix}"}

    @override
    def write_error_event(self, error: VendorError) -> StreamEvent:
        return "error", self.write_error(error)

    @override
    def _generate_call_id(self, index: int) -> str:
        return f"toolu_{self.id_suffix}{index:010}"

    def _get_stop_reason(self, reply: Reply) -> str:
        if self._state.is_prewarm:
            return "max_tokens"
        if reply.stop:
            return _STOP_REASONS.get(reply.stop, reply.stop)
        return "tool_use" if reply.calls else "end_turn"

    def _build_content(self, reply: Reply, usage: SimulatedUsage, *, is_paused: bool) -> list[Json]:
        state = self._state
        blocks: list[Json] = []
        if not state.betas.isdisjoint(betas.MCP_INLINE) and (reply.text or reply.calls or reply.hosted):
            unlisted_servers = sorted((state.mcp_servers & self._prompt.callable) - state.listed_mcp_servers)
            blocks += [{"type": "mcp_tool_listing", "mcp_server_name": name, "tools": []} for name in unlisted_servers]
        if reply.thinking is not None:
            text_digest = compute_short_digest(reply.thinking)
            signature = self._sign_reasoning(usage.thinking, text_digest, state.last_thinking_serial)
            blocks.append({"type": "thinking", "thinking": reply.thinking, "signature": signature})

        if is_paused:  # Only a hosted tool can pause a turn, so the content ends with a hosted tool's result.
            blocks += _build_text_blocks(reply) + self._build_hosted_blocks(list(reply.hosted) or ["web_search"])
        else:
            blocks += self._build_hosted_blocks(list(reply.hosted)) + _build_text_blocks(reply)

        for call, is_truncated in iter_calls(reply, "max_tokens"):
            arguments = call.parse_arguments(is_truncated) or {}
            blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": arguments})
            self._arguments_by_call_id[str(call.id)] = call.serialize_arguments(is_truncated)
        return blocks

    def _build_hosted_blocks(self, tool_names: list[str]) -> list[Json]:
        """Return a call block and a result block for each hosted tool in `tool_names`."""
        blocks: list[Json] = []
        for index, name in enumerate(tool_names):
            if name in self._state.mcp_servers:
                call_id = f"mcptoolu_{self.id_suffix}{index}"
                content = [{"type": "text", "text": "Done."}]
                blocks += [
                    {"type": "mcp_tool_use", "id": call_id, "name": "lookup", "server_name": name, "input": {}},
                    {"type": "mcp_tool_result", "tool_use_id": call_id, "is_error": False, "content": content},
                ]
            else:
                call_id = f"srvtoolu_{self.id_suffix}{index}"
                error = {"type": f"{name}_tool_result_error", "error_code": "unavailable"}
                result = [] if name == "web_search" else error
                blocks += [
                    {"type": "server_tool_use", "id": call_id, "name": name, "input": {"query": "simulated"}},
                    {"type": f"{name}_tool_result", "tool_use_id": call_id, "content": result},
                ]
        return blocks

    def _build_container(self) -> Json:
        requested = self._body.get("container")
        container_id = requested.get("id") if isinstance(requested, dict) else requested
        return {"id": container_id or f"container_{self.id_suffix}", "expires_at": "2099-01-01T00:00:00Z"}

    def _diagnose_cache_miss(self, previous_id: str | None, lookup: SimulatedCacheLookup) -> Json | None:
        """Return the `cache_miss_reason` relative to the response `previous_id`, or None if the prefix is unchanged."""
        if previous_id is None:
            return None
        earlier = lookup.get_fingerprint(previous_id)
        if earlier is None:
            return {"type": "previous_message_not_found"}
        if earlier.beta_header != self._prompt.headers.get("anthropic-beta", ""):
            return {"type": "unavailable"}
        mismatch = lookup.find_mismatch(earlier)
        if mismatch is None:
            return None
        section = _get_changed_section(mismatch)
        if section not in ("model", "tools", "system", "messages"):
            return {"type": "unavailable"}
        return {"type": f"{section}_changed", "cache_missed_input_tokens": mismatch.missed_tokens}


def _build_text_blocks(reply: Reply) -> list[Json]:
    if not reply.text:
        return []
    block: Json = {"type": "text", "text": reply.text}
    if "web_search" in reply.hosted:
        block["citations"] = [
            {"type": "web_search_result_location", **CITATION_SOURCE, "cited_text": "Simulated.", "encrypted_index": ""}
        ]
    return [block]


def _build_usage(usage: SimulatedUsage, content: list[Json]) -> Json:
    searches = [block for block in content if block["type"] == "server_tool_use" and block["name"] == "web_search"]
    return {
        "input_tokens": usage.input,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write,
        "cache_creation": {
            "ephemeral_5m_input_tokens": usage.cache_write - usage.long_write,
            "ephemeral_1h_input_tokens": usage.long_write,
        },
        "output_tokens": usage.output,
        "output_tokens_details": {"thinking_tokens": usage.thinking},
        "server_tool_use": {"web_search_requests": len(searches)},
        "service_tier": "standard",
    }


def _get_changed_section(mismatch: PrefixMismatch) -> str:
    """Return the request section that changed. A tool or system block in either request takes precedence."""
    section = mismatch.path.split(".")[0]
    if "tool" in mismatch.kinds or "preamble" in mismatch.kinds:
        return "tools"
    if "system" in mismatch.kinds and section != "messages":
        return "system"
    return section
