"""Conversion of a Responses response to stream events."""

from __future__ import annotations

from collections.abc import Iterator

from ..prompt import Json
from ..writer import StreamEvent, split_into_chunks

_UnnumberedEvent = tuple[str, Json]
"""An event's type without the "response." prefix, and its fields without `type` and `sequence_number`."""


def iter_response_events(response: Json) -> Iterator[StreamEvent]:
    """Yield the events that stream `response`."""
    for sequence_number, (name, fields) in enumerate(_iter_unnumbered_events(response)):
        yield f"response.{name}", {"type": f"response.{name}", "sequence_number": sequence_number, **fields}


def _iter_unnumbered_events(response: Json) -> Iterator[_UnnumberedEvent]:
    initial_response: Json = response | {
        "status": "in_progress",
        "output": [],
        "usage": None,
        "error": None,
        "incomplete_details": None,
    }
    yield "created", {"response": initial_response}
    yield "in_progress", {"response": initial_response}
    for index, item in enumerate(response["output"]):
        yield "output_item.added", {"output_index": index, "item": _build_initial_item(item)}
        yield from _iter_item_events(item, {"item_id": item["id"], "output_index": index})
        yield "output_item.done", {"output_index": index, "item": item}
    final_name = response["status"] if response["status"] in ("incomplete", "failed") else "completed"
    yield final_name, {"response": response}


def _build_initial_item(item: Json) -> Json:
    match item["type"]:
        case "message":
            return item | {"content": [], "status": "in_progress"}
        case "function_call":
            return item | {"arguments": "", "status": "in_progress"}
        case "custom_tool_call":
            return item | {"input": "", "status": "in_progress"}
        case "reasoning":  # `encrypted_content` is complete only in the `output_item.done` event.
            return item | {"summary": [], "encrypted_content": item["encrypted_content"][:20]}
    return item


def _iter_item_events(item: Json, location: Json) -> Iterator[_UnnumberedEvent]:
    if item["type"] == "function_call":
        yield from _iter_delta_events("function_call_arguments", "arguments", item, location)
    elif item["type"] == "custom_tool_call":
        yield from _iter_delta_events("custom_tool_call_input", "input", item, location)
    elif item["type"] == "message":
        part_location = location | {"content_index": 0, "logprobs": []}
        for part in item["content"]:
            yield from _iter_part_events("content_part", part["type"], part, part_location)
    elif item["type"] == "reasoning":
        part_location = location | {"summary_index": 0}
        for part in item["summary"]:
            yield from _iter_part_events("reasoning_summary_part", "reasoning_summary_text", part, part_location)


def _iter_part_events(part_name: str, delta_name: str, part: Json, location: Json) -> Iterator[_UnnumberedEvent]:
    field = "refusal" if "refusal" in part else "text"
    yield f"{part_name}.added", location | {"part": part | {field: ""}}
    yield from _iter_delta_events(delta_name, field, part, location)
    yield f"{part_name}.done", location | {"part": part}


def _iter_delta_events(name: str, field: str, source: Json, location: Json) -> Iterator[_UnnumberedEvent]:
    for chunk in split_into_chunks(source[field]):
        yield f"{name}.delta", location | {"delta": chunk}
    yield f"{name}.done", location | {field: source[field]}
