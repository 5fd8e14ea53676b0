"""Assembles an interaction from its stream events. The final event contains the usage but no steps."""

import base64

from typing_extensions import override

from harness import ReplyError
from harness.plugin import JSON, Assembler, Delta, ReasoningDelta, TextDelta

from ..common.argument_deltas import StreamedCalls
from ..common.errors import map_stream_error

_CONTENT_TYPES = ("text", "image", "audio", "video", "document")


class InteractionAssembler(Assembler):
    """The `Assembler` for Interactions API streams."""

    def __init__(self) -> None:
        self._steps: dict[int, _StepAssembler] = {}
        self._calls = StreamedCalls()
        self._final_interaction: JSON | None = None

    @override
    def feed(self, chunk: JSON) -> Delta | None:
        match chunk.get("event_type"):
            case "step.start":
                step = chunk["step"]
                self._steps[chunk["index"]] = _StepAssembler(step)
                if step.get("type") == "function_call":
                    self._calls.add_call(chunk["index"], step.get("id"), step.get("name"))
                initial_text = "".join(block.get("text", "") for block in step.get("content") or ())
                return TextDelta(initial_text) if initial_text else None
            case "step.delta":
                index, delta = chunk["index"], chunk["delta"]
                return self._steps[index].apply_delta(delta) or self._calls.create_delta(index, delta.get("arguments"))
            case "interaction.completed":
                self._final_interaction = chunk["interaction"]
            case "error":
                error = chunk.get("error") or {}
                raise map_stream_error(error.get("message") or "the error event has no message", error.get("code"))
        return None

    @override
    def response(self) -> JSON:
        if self._final_interaction is None:
            raise ReplyError("the stream ended before the interaction.completed event")
        return {**self._final_interaction, "steps": [step.build_step() for step in self._steps.values()]}


class _StepAssembler:
    """Accumulates the deltas of one step."""

    def __init__(self, start: JSON) -> None:
        self._fields = dict(start)
        self._arguments: list[str] = []
        self._blocks: list[list[JSON]] = []  # The fragments of each content block.
        for block in start.get("content") or ():
            self._add_fragment(block)

    def apply_delta(self, delta: JSON) -> Delta | None:
        """Merge `delta` into the step, and return any new text or reasoning."""
        match delta:
            case {"type": block_type} if block_type in _CONTENT_TYPES:
                self._add_fragment(delta)
                return TextDelta(delta["text"]) if delta.get("text") else None
            case {"type": "text_annotation_delta"}:
                self._add_annotations("text", delta)
            case {"type": "image_annotation_delta"}:
                self._add_annotations("image", delta)
            case {"type": "arguments_delta"}:
                self._arguments.append(delta.get("arguments") or "")
            case {"type": "thought_summary", "content": content}:
                self._fields.setdefault("summary", []).append(content)
                return ReasoningDelta(content["text"]) if content.get("text") else None
            case _:  # A signature, or the fields of a hosted tool's step.
                self._fields |= {field: value for field, value in delta.items() if field != "type"}
        return None

    def _add_fragment(self, fragment: JSON) -> None:
        """Append `fragment`. Consecutive fragments of one type form one block, but each image is a block."""
        continues = self._blocks and self._blocks[-1][0]["type"] == fragment["type"] and fragment["type"] != "image"
        if continues:
            self._blocks[-1].append(fragment)
        else:
            self._blocks.append([fragment])

    def _add_annotations(self, block_type: str, delta: JSON) -> None:
        """Attach annotations to the last block of `block_type`, since the API rejects them on the step itself."""
        for fragments in reversed(self._blocks):
            if fragments[0]["type"] == block_type:
                fragments.append({"annotations": delta.get("annotations") or []})
                return

    def build_step(self) -> JSON:
        """Return the complete step."""
        step = dict(self._fields)
        if self._blocks:
            step["content"] = [_join_fragments(fragments) for fragments in self._blocks]
        if self._arguments:
            step["arguments"] = "".join(self._arguments)  # `Call.parse` decodes and validates this text.
        return step


def _join_fragments(fragments: list[JSON]) -> JSON:
    block = {field: value for fragment in fragments for field, value in fragment.items()}
    if "text" in block:
        block["text"] = "".join(fragment.get("text") or "" for fragment in fragments)
    if "data" in block:
        data = b"".join(base64.urlsafe_b64decode(fragment.get("data") or "") for fragment in fragments)
        block["data"] = base64.b64encode(data).decode()
    if "annotations" in block:
        block["annotations"] = [
            annotation for fragment in fragments for annotation in fragment.get("annotations") or ()
        ]
    return block
