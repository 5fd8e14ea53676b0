"""Assembles a Responses API response from its stream events."""

from typing_extensions import override

from harness import ReplyError
from harness.plugin import JSON, Assembler, Delta, ReasoningDelta, TextDelta

from ..common.argument_deltas import StreamedCalls
from ..common.errors import map_stream_error


class ResponseAssembler(Assembler):
    """The `Assembler` for Responses API streams."""

    def __init__(self) -> None:
        self._items: list[JSON] = []
        self._calls = StreamedCalls()
        self._final_response: JSON | None = None

    @override
    def feed(self, chunk: JSON) -> Delta | None:
        match chunk.get("type", "").removeprefix("response."):
            case "output_text.delta":
                return TextDelta(chunk["delta"])
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                return ReasoningDelta(chunk["delta"])
            case "function_call_arguments.delta":
                return self._calls.create_delta(chunk.get("output_index"), chunk.get("delta"))
            case "output_item.added" if (item := chunk.get("item") or {}).get("type") == "function_call":
                self._calls.add_call(chunk.get("output_index"), item.get("call_id"), item.get("name"))
            case "output_item.done":
                self._items.append(chunk["item"])
            case "completed" | "incomplete" | "failed" as status:
                self._final_response = {"status": status, **chunk["response"]}
            case "error":
                error = chunk.get("error") or chunk
                raise map_stream_error(error.get("message") or "the error event has no message", error.get("code"))
        return None

    @override
    def response(self) -> JSON:
        if self._final_response is None:
            raise ReplyError("the stream ended before the response.completed event")
        # The final event contains the complete response, but some gateways leave its `output` empty.
        return {**self._final_response, "output": self._final_response.get("output") or self._items}
