"""Assembles a Messages API response from its stream events."""

import json
from collections import defaultdict

from typing_extensions import override

from harness import ReplyError
from harness.plugin import JSON, Assembler, Delta, ReasoningDelta, TextDelta

from ..common.argument_deltas import StreamedCalls


class MessageAssembler(Assembler):
    """The `Assembler` for Messages API streams."""

    def __init__(self) -> None:
        self._message: JSON = {}
        self._blocks: dict[int, JSON] = {}
        self._fragments: dict[tuple[int, str], list[str]] = defaultdict(list)  # Keyed by block index and field name.
        self._calls = StreamedCalls()
        self._stopped = False

    @override
    def feed(self, chunk: JSON) -> Delta | None:
        match chunk["type"]:
            case "message_start":
                self._message = chunk["message"]
            case "content_block_start":
                block = self._blocks[chunk["index"]] = chunk["content_block"]
                if block.get("type") == "tool_use":
                    self._calls.add_call(chunk["index"], block.get("id"), block.get("name"))
            case "content_block_delta":
                return self._extend_block(chunk["index"], chunk["delta"])
            case "message_delta":
                self._update_message(chunk)
            case "message_stop":
                self._stopped = True
        return None

    def _extend_block(self, index: int, delta: JSON) -> Delta | None:
        block = self._blocks[index]
        for field, value in delta.items():
            if field == "citation":
                block["citations"] = [*(block.get("citations") or ()), value]
            elif field != "type" and isinstance(value, str):
                self._fragments[index, field].append(value)
        if delta.get("text"):
            return TextDelta(delta["text"])
        if delta.get("thinking"):
            return ReasoningDelta(delta["thinking"])
        return self._calls.create_delta(index, delta.get("partial_json"))

    def _update_message(self, chunk: JSON) -> None:
        # Token counts are cumulative: a new value replaces the previous one, and a missing value keeps it.
        usage = dict(self._message.get("usage") or {})
        usage.update((name, count) for name, count in (chunk.get("usage") or {}).items() if count is not None)
        other_fields = {field: value for field, value in chunk.items() if field not in ("type", "delta", "usage")}
        container = chunk["delta"].get("container") or self._message.get("container")
        self._message |= {**chunk["delta"], **other_fields, "usage": usage}
        if container:
            self._message["container"] = container

    @override
    def response(self) -> JSON:
        if not self._stopped:
            raise ReplyError("the stream ended before the message_stop event")
        for (index, field), fragments in self._fragments.items():
            block, text = self._blocks[index], "".join(fragments)
            if field != "partial_json":
                block[field] = (block.get(field) or "") + text
            elif text:
                self._set_input(block, text)
        return {**self._message, "content": list(self._blocks.values())}

    def _set_input(self, block: JSON, text: str) -> None:
        if block["type"] == "tool_use":
            block["input"] = text  # `Call.parse` decodes and validates this text.
            return
        try:
            block["input"] = json.loads(text)
        except ValueError:
            # In a truncated reply, this hosted call has no result, so `parse_reply` drops it.
            if self._message.get("stop_reason") in ("end_turn", "tool_use", "pause_turn"):
                raise ReplyError("the input of a hosted tool call is not valid JSON") from None
