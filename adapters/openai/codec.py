"""The codec for the Responses API."""

from collections.abc import Mapping
from typing import Any, ClassVar

from typing_extensions import override

from harness import Message
from harness.plugin import (
    JSON,
    Assembler,
    Call,
    Capabilities,
    Definition,
    Input,
    MovedTextRole,
    Receipt,
    Reply,
    Request,
    ToolList,
    merge,
)

from ..common.codec import BuiltinCodec, replace_calls
from . import parsing, rendering
from .request import build_request_body
from .streaming import ResponseAssembler
from .transcript import ResponsesTranscriptReader

_CLIENT_EXECUTED_TOOL_TYPES = ("computer", "computer_use_preview", "local_shell", "apply_patch", "custom")


class OpenAICodec(BuiltinCodec):
    """Renders Responses API requests and parses their responses.

    Quirks:
        schemas: The JSON Schema dialect for tool parameters.
        tool_search: Add tools as the output of a tool search instead of as an `additional_tools` item.
        retell_mcp_results: Repeat hosted MCP results as function results, which remain visible to the model.
        replay_stale_reasoning: Keep reasoning items after a prefix rewrite. Enabled by default.
    """

    capabilities_by_error_text: ClassVar = {
        # Tool changes
        "configuration_update": ("native_removal", "effort_updates"),
        "tool_search": ("quirks.tool_search",),
        "tool search": ("quirks.tool_search",),
        "defer_loading": ("quirks.tool_search",),
        "additional_tools": ("native",),
        "Missing namespace": ("quirks.tool_search", "native"),
        "Duplicate tool": ("redefine",),
        "not found in 'tools' parameter": ("mask_added", "mask"),
        "allowed_tools": ("mask",),
        # Schema errors that apply only to strict tools
        "' is not permitted": ("strict",),
        "is required to be supplied": ("strict",),
        "must have a 'type' key": ("strict",),
        "$ref cannot have keywords": ("strict",),
        "is not a valid format": ("strict",),
        "Invalid JSON schema: regex": ("strict",),
        # Reasoning and prompt caching
        "encrypted content": ("quirks.replay_stale_reasoning", "reasoning_survives"),
        "comparison_response_id": ("diagnostics",),
        "prompt_cache_options": ("diagnostics", "breakpoints"),
        "prompt_cache_breakpoint": ("breakpoints",),
        "prompt_cache_key": ("cache_key",),
    }

    def __init__(self, model: str, quirks: Mapping[str, Any]) -> None:
        super().__init__(model, quirks)
        self._uses_tool_search = bool(quirks.get("tool_search"))
        if self._uses_tool_search:
            self.lacks = frozenset({"mask_added"})  # An allow-list cannot name a tool that a search loaded.

    @override
    def render_tools(self, tools: ToolList) -> list[JSON]:
        return rendering.render_tools(tools, self.schema_converter)

    @override
    def render_input(self, input: Input) -> list[JSON]:
        return rendering.render_input(input, self.schema_converter, tool_search=self._uses_tool_search)

    @override
    def render_reply(self, reply: Reply) -> list[JSON]:
        items = rendering.render_reply(reply)
        if self.quirks.get("retell_mcp_results"):
            # Append after the reply, since its reasoning is bound to the preceding items.
            items += rendering.render_mcp_results_as_calls(items)
        return items

    @override
    def get_moved_text_role(self, caps: Capabilities) -> MovedTextRole:
        return "system" if caps.system_messages else ""

    @override
    def request(self, request: Request) -> JSON:
        return build_request_body(self.model, request)

    @override
    def prewarm(self, body: JSON) -> JSON:
        return merge(body, {"prompt_cache_options": {"prewarm": True}})

    @override
    def parse(self, response: JSON) -> tuple[Reply, Receipt]:
        return parsing.parse_reply(response), parsing.parse_receipt(response)

    @override
    def read_receipt(self, response: JSON) -> Receipt:
        return parsing.parse_receipt(response)

    @override
    def read(self, items: list[JSON]) -> tuple[str, list[Message]] | None:
        return ResponsesTranscriptReader().read_items(items)

    @override
    def assembler(self) -> Assembler:
        return ResponseAssembler()

    @override
    def rebase(self, items: tuple[JSON, ...], *, reasoning: bool) -> tuple[JSON, ...] | None:
        """Remove `namespace`, which calls to top-level tools must not have. The API itself drops stale reasoning.

        Once the API has rejected reasoning, a reply that has some is rebuilt from its text and calls.
        """
        if not self.quirks.get("replay_stale_reasoning", True) and any(item["type"] == "reasoning" for item in items):
            return None
        return tuple({key: value for key, value in item.items() if key != "namespace"} for item in items)

    @override
    def with_calls(self, items: tuple[JSON, ...], calls: tuple[Call, ...]) -> tuple[JSON, ...] | None:
        return replace_calls(items, calls, lambda item: item["type"] == "function_call", "call_id")

    @override
    def unfit(self, tool: Definition) -> str | None:
        if tool.hosted and (kind := rendering.get_hosted_entry(tool.hosted)["type"]) in _CLIENT_EXECUTED_TOOL_TYPES:
            return f"OpenAI leaves a tool of type {kind!r} for the client to run; write it as a Tool instead"
        return super().unfit(tool)
