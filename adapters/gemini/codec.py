"""The codec for the Interactions API."""

import json
from typing import ClassVar

from typing_extensions import override

from harness import Message
from harness.plugin import JSON, LOADER, Assembler, Call, Definition, Input, Receipt, Reply, Request, ToolList

from ..common.codec import BuiltinCodec, replace_calls
from . import parsing, rendering
from .request import build_request_body
from .streaming import InteractionAssembler
from .transcript import GeminiTranscriptReader


class GeminiCodec(BuiltinCodec):
    """Renders Interactions API requests and parses their responses. Its only quirk is `schemas`."""

    capabilities_by_error_text: ClassVar = {
        "system_input": ("native", "system_messages"),
        "added_tools": ("native",),
        "removed_tools": ("native_removal",),
        "Duplicate function": ("redefine", "reveal"),
        "tool_search": ("reveal",),
        LOADER.wire: ("reveal",),
        "The referenced name": ("reveal",),  # A `$ref` inside a result.
        "allowed_tools": ("mask",),
        "thought signature": ("reasoning_survives", "reveal"),
        "thought_signature": ("reveal",),
    }

    @override
    def render_tools(self, tools: ToolList) -> list[JSON]:
        return rendering.render_tools(tools, self.schema_converter)

    @override
    def render_input(self, input: Input) -> list[JSON]:
        return rendering.render_input(input, self.schema_converter)

    @override
    def render_reply(self, reply: Reply) -> list[JSON]:
        return rendering.render_reply(reply)

    @override
    def request(self, request: Request) -> JSON:
        return build_request_body(self.model, request)

    @override
    def parse(self, response: JSON) -> tuple[Reply, Receipt]:
        return parsing.parse_reply(response), parsing.parse_receipt(response)

    @override
    def read_receipt(self, response: JSON) -> Receipt:
        return parsing.parse_receipt(response)

    @override
    def read(self, items: list[JSON]) -> tuple[str, list[Message]] | None:
        return GeminiTranscriptReader().read_items(items)

    @override
    def assembler(self) -> Assembler:
        return InteractionAssembler()

    @override
    def with_calls(self, items: tuple[JSON, ...], calls: tuple[Call, ...]) -> tuple[JSON, ...] | None:
        return replace_calls(items, calls, parsing.make_client_call_predicate(items), "id")

    @override
    def can_append(self, tool: Definition, way: str) -> bool:
        """Reject "reveal" for a schema that contains the key `$ref` anywhere, since the API rejects it in a result."""
        if way != "reveal":
            return True
        schema = self.schema_converter.inline_parameters(tool)
        return schema is not None and '"$ref":' not in json.dumps(schema)
