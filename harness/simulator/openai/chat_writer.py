"""The Chat Completions response writer."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from typing_extensions import override

from ..cache import SimulatedCacheLookup, SimulatedUsage
from ..content import to_content_parts
from ..prompt import Json
from ..request import VendorError
from ..script import Call, Reply
from ..writer import StreamEvent, VendorResponseWriter, iter_calls, split_into_chunks
from .chat_state import ChatParseState
from .response_fields import CREATED_TIMESTAMP, DEFAULT_REFUSAL_TEXT, build_error_body

_FINISH_REASONS = {"context": "length", "refusal": "stop", "pause": "stop"}


class ChatResponseWriter(VendorResponseWriter[ChatParseState]):
    """Writes Chat Completions responses, streams and errors in the server's dialect."""

    @override
    def write_response(self, reply: Reply, usage: SimulatedUsage, lookup: SimulatedCacheLookup) -> Json:
        if self._state.dialect.has_tool_grammar and (
            not self._body.get("tools") or self._body.get("tool_choice") == "none"
        ):
            reply = replace(reply, text=reply.text + "".join(map(_format_unparsed_call, reply.calls)), calls=())
        stop = reply.stop or ("tool_calls" if reply.calls else "stop")
        choice = {"index": 0, "message": self._build_message(reply), "finish_reason": _FINISH_REASONS.get(stop, stop)}
        return {
            "id": f"chatcmpl-simulated-{self.id_suffix}",
            "object": "chat.completion",
            "created": CREATED_TIMESTAMP,
            "model": self._request.model,
            "choices": [choice],
            "usage": {
                "prompt_tokens": self._prompt.tokens,
                "prompt_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
                "completion_tokens": usage.output,
                "completion_tokens_details": {"reasoning_tokens": usage.thinking},
                "total_tokens": self._prompt.tokens + usage.output,
            },
        }

    @override
    def iter_stream_events(self, response: Json) -> Iterator[StreamEvent]:
        choice = response["choices"][0]
        chunk = response | {"object": "chat.completion.chunk", "usage": None}
        for delta in _iter_deltas(choice["message"]):
            yield None, chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        last_chunk = chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
        if self._state.dialect.always_streams_usage:
            last_chunk["usage"] = response["usage"]
        yield None, last_chunk
        if (self._body.get("stream_options") or {}).get("include_usage"):
            yield None, chunk | {"choices": [], "usage": response["usage"]}
        yield None, "[DONE]"

    @override
    def write_error(self, error: VendorError) -> Json:
        return build_error_body(error)

    @override
    def _generate_call_id(self, index: int) -> str:
        if self._state.dialect.has_short_call_ids:
            return f"{self.id_suffix[:6]}{index:03}"
        return super()._generate_call_id(index)

    def _build_message(self, reply: Reply) -> Json:
        message: Json = {"role": "assistant", "content": reply.text, "refusal": None}
        if reply.calls:
            message["content"] = reply.text or None
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.serialize_arguments(is_truncated)},
                }
                for call, is_truncated in iter_calls(reply)
            ]
        reasoning_field = self._state.dialect.reasoning_field
        if reply.stop == "refusal":
            message |= {"content": None, "refusal": reply.text or DEFAULT_REFUSAL_TEXT}
        elif reply.thinking and reasoning_field == "content":
            thinking = {"type": "thinking", "thinking": to_content_parts(reply.thinking)}
            message["content"] = [thinking, *to_content_parts(reply.text or None)]
        elif reply.thinking and not self._model.is_known:
            message[reasoning_field] = reply.thinking
        return message


def _format_unparsed_call(call: Call) -> str:
    return f'<tool_call>\n{{"name": "{call.name}", "arguments": {call.serialize_arguments()}}}\n</tool_call>'


def _iter_deltas(message: Json) -> Iterator[Json]:
    yield {"role": "assistant"}
    for field in ("reasoning_content", "reasoning", "content", "refusal"):
        for part in to_content_parts(message.get(field)):
            if part["type"] == "thinking":
                yield {field: [part]}
            else:
                yield from ({field: chunk} for chunk in split_into_chunks(part["text"]))
    for index, call in enumerate(message.get("tool_calls", ())):
        function = call["function"]
        yield {"tool_calls": [{"index": index, **call, "function": function | {"arguments": ""}}]}
        for chunk in split_into_chunks(function["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": chunk}}]}
