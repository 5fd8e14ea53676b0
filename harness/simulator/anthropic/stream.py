"""Conversion of a Messages response to stream events."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..prompt import Json
from ..writer import StreamEvent, split_into_chunks

_FINAL_FIELDS = ("stop_reason", "stop_sequence", "stop_details", "container")


def iter_message_events(response: Json, arguments_by_call_id: Mapping[str, str]) -> Iterator[StreamEvent]:
    """Yield the events that stream `response`. `arguments_by_call_id` has the raw JSON text of each tool call."""
    final_fields: Json = {name: response[name] for name in _FINAL_FIELDS if name in response}
    initial_fields = {"content": [], "usage": response["usage"] | {"output_tokens": 1}, **dict.fromkeys(final_fields)}
    yield _build_event("message_start", message=response | initial_fields)
    yield _build_event("ping")
    for index, block in enumerate(response["content"]):
        initial_block, deltas = _split_block(block, arguments_by_call_id)
        yield _build_event("content_block_start", index=index, content_block=initial_block)
        for delta in deltas:
            yield _build_event("content_block_delta", index=index, delta=delta)
        yield _build_event("content_block_stop", index=index)
    token_counts = {name: value for name, value in response["usage"].items() if "tokens" in name}
    yield _build_event("message_delta", delta=final_fields, usage=token_counts)
    yield _build_event("message_stop")


def _build_event(event_type: str, **fields: object) -> StreamEvent:
    return event_type, {"type": event_type, **fields}


def _split_block(block: Json, arguments_by_call_id: Mapping[str, str]) -> tuple[Json, list[Json]]:
    """Return the initial value of `block`, and the deltas that complete it."""
    match block["type"]:
        case "text":
            deltas = [{"type": "citations_delta", "citation": citation} for citation in block.get("citations", ())]
            deltas += [{"type": "text_delta", "text": chunk} for chunk in split_into_chunks(block["text"])]
            return {"type": "text", "text": ""}, deltas
        case "thinking":
            deltas = [{"type": "thinking_delta", "thinking": chunk} for chunk in split_into_chunks(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
            return {"type": "thinking", "thinking": "", "signature": ""}, deltas
        case "tool_use":
            chunks = ["", *split_into_chunks(arguments_by_call_id[block["id"]])]
            return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": chunk} for chunk in chunks]
    return block, []
