"""The codec for the Messages API."""

from typing import ClassVar

from typing_extensions import override

from harness import Message, RequestError
from harness.plugin import JSON, Assembler, Call, Capabilities, Input, MovedTextRole, Receipt, Reply, Request, ToolList

from ..common.codec import BuiltinCodec, replace_calls
from . import parsing, rendering
from .request import EFFORT_BETA, INLINE_BETA, REFERENCE_BETA, REMINDER_BETA, build_request_body, choose_moved_text_role
from .streaming import MessageAssembler
from .transcript import AnthropicTranscriptReader


class AnthropicCodec(BuiltinCodec):
    """Renders Messages API requests and parses their responses.

    Quirks:
        schemas: The JSON Schema dialect for tool parameters.
        close_results: Insert a text block between the tool results and a system message that follows them.
        raised_strict_limits: Allow 256 strict tools, with any number of optional and union-typed parameters.
    """

    capabilities_by_error_text: ClassVar = {
        # Tool changes
        "Input tag 'tool_definition'": ("inline",),
        INLINE_BETA: ("inline", "native"),
        REFERENCE_BETA: ("native",),
        "Input tag 'tool_addition'": ("native",),
        "Input tag 'tool_removal'": ("native",),
        "tool_removal is not supported": ("native",),
        "tool_removal requires a model": ("native",),
        "defer_loading: Extra inputs": ("deferral",),
        "openrouter:tool_search": ("deferral",),
        "Input tag 'tool_reference'": ("reveal",),
        # System messages
        "role 'system' is not supported": ("native", "system_messages"),
        'Unexpected role "system"': ("native", "system_messages"),
        "clear_at: Extra inputs": ("turn_scoped",),
        REMINDER_BETA: ("turn_scoped",),
        "output_config: Extra inputs": ("effort_updates",),
        "supports per-turn effort": ("effort_updates",),
        EFFORT_BETA: ("effort_updates",),
        # Strict tools
        "strict: Extra inputs": ("strict",),
        "' type, propert": ("strict",),  # As in "For 'array' type, property 'maxItems' is not supported".
        "Too many strict tools": ("strict",),
        "too many optional parameters": ("strict",),
        "too many parameters with union types": ("strict",),
        "too complex for compilation": ("strict",),
        "compiled grammar is too large": ("strict",),
        # Reasoning and prompt caching
        "bound to a different conversation": ("reasoning_survives",),
        "Invalid `signature` in `thinking` block": ("reasoning_survives",),
        "diagnostics: Extra inputs": ("diagnostics",),
        "cache_control: Extra inputs": ("breakpoints",),
    }

    @property
    def _has_raised_limits(self) -> bool:
        return bool(self.quirks.get("raised_strict_limits"))

    @override
    def render_tools(self, tools: ToolList) -> list[JSON]:
        return rendering.render_tools(tools, self.schema_converter, raised_limits=self._has_raised_limits)

    @override
    def render_input(self, input: Input) -> list[JSON]:
        return rendering.render_input(
            input,
            self.schema_converter,
            close_results=bool(self.quirks.get("close_results")),
            raised_limits=self._has_raised_limits,
        )

    @override
    def render_reply(self, reply: Reply) -> list[JSON]:
        return [rendering.render_reply(reply)]

    @override
    def get_moved_text_role(self, caps: Capabilities) -> MovedTextRole:
        return choose_moved_text_role(caps)

    @override
    def request(self, request: Request) -> JSON:
        return build_request_body(self.model, request)

    @override
    def is_token_rejected(self, error: RequestError) -> bool:
        return error.status in (400, 404) and "container" in str(error).lower()

    @override
    def prewarm(self, body: JSON) -> JSON:
        return {**body, "max_tokens": 0}

    @override
    def parse(self, response: JSON) -> tuple[Reply, Receipt]:
        return parsing.parse_reply(response), parsing.parse_receipt(response)

    @override
    def read_receipt(self, response: JSON) -> Receipt:
        return parsing.parse_receipt(response)

    @override
    def read(self, items: list[JSON]) -> tuple[str, list[Message]] | None:
        return AnthropicTranscriptReader().read_items(items)

    @override
    def assembler(self) -> Assembler:
        return MessageAssembler()

    @override
    def rebase(self, items: tuple[JSON, ...], *, reasoning: bool) -> tuple[JSON, ...]:
        retained_blocks = [block for block in items if not _refers_to_tool_list(block)]
        return tuple(
            block for block in retained_blocks if reasoning or block["type"] not in parsing.THINKING_BLOCK_TYPES
        )

    @override
    def with_calls(self, items: tuple[JSON, ...], calls: tuple[Call, ...]) -> tuple[JSON, ...] | None:
        return replace_calls(items, calls, lambda block: block["type"] == "tool_use", "id")


def _refers_to_tool_list(block: JSON) -> bool:
    """Return whether `block` is an MCP or tool search block, which may name a tool that a new list omits."""
    if block["type"] == "server_tool_use":
        return bool(block["name"].startswith("tool_search"))
    return bool(block["type"].startswith(("mcp_", "tool_search_")))
