"""Parsing of the content parts of messages and tool results, for both OpenAI APIs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ..content import is_pdf, normalize_item, to_content_parts
from ..parser import ParserComponent, ParseState
from ..prompt import Json, PromptBlock
from ..prompt_builder import MEDIA_TOKENS
from .options import OpenAIOptionsParser
from .validation import reject_unknown_parameter

_TEXT_PART_TYPES = ("text", "input_text", "output_text", "refusal")


@dataclass(frozen=True)
class OpenAIContentRules:
    """The content parts that one API accepts.

    Attributes:
        default_types: The part types of tool results and of other roles. The first is the type of a plain string.
        types_by_role: The part types of the roles that differ from the default.
        rejects_cache_control: Whether Anthropic's `cache_control` field is rejected as an unknown parameter.
        parse_extension: Called with each block and its part, to parse a server-specific field.
    """

    default_types: tuple[str, ...]
    types_by_role: Mapping[str, tuple[str, ...]]
    rejects_cache_control: bool = False
    parse_extension: Callable[[PromptBlock, Json], None] | None = None


class OpenAIContentParser(ParserComponent[ParseState]):
    """Appends the blocks of messages and tool results, and marks the positions of the implicit cache breakpoint."""

    def __init__(self, state: ParseState, options: OpenAIOptionsParser, rules: OpenAIContentRules) -> None:
        super().__init__(state)
        self._options = options
        self._rules = rules

    def parse_message(self, path: str, role: str, content: list[Json], is_leading: bool) -> None:
        """Append the blocks of a message. `is_leading` is whether only system and developer messages precede it."""
        kind = "system" if role == "developer" else role
        if kind not in ("system", "user", "assistant"):
            self._validator.reject_request(f"Invalid value: '{role}'.", "invalid_value", f"{path}.role")
        if not content:
            return
        is_mid_conversation_system = kind == "system" and not is_leading
        position_error = "System message must be at the beginning."
        if is_mid_conversation_system and not self._validator.accept_feature("system_messages", position_error):
            return
        for index, part in enumerate(content):
            part_path = f"{path}.content.{index}"
            if part["type"] in _TEXT_PART_TYPES:
                block = self._builder.add_text(part_path, kind, part["refusal" if "refusal" in part else "text"])
            else:
                block = self.add_media(part_path, part)
            self._parse_part_fields(block, part, role)
        block.allows_implicit_breakpoint = kind == "user"
        if kind == "system" and is_leading:
            self._state.cache_policy.instructions_end = len(self._prompt.blocks) - 1

    def parse_result(self, path: str, call_id: str, output: object) -> None:
        """Append the block of a tool result. `output` is a string or a list of parts."""
        content = to_content_parts(output, self._rules.default_types[0])
        previous = self._prompt.blocks[-1]
        if previous.kind == "result":  # Of consecutive results, only the last can have the implicit breakpoint.
            previous.allows_implicit_breakpoint = False
        texts = [part["text"] for part in content if part["type"] in _TEXT_PART_TYPES]
        media = [
            normalize_item(part, "prompt_cache_breakpoint") for part in content if part["type"] not in _TEXT_PART_TYPES
        ]
        block = self._builder.add_result(path, call_id, texts, media)
        block.allows_implicit_breakpoint = True
        for part in content:
            self._parse_part_fields(block, part, "tool")

    def add_media(self, path: str, part: Json) -> PromptBlock:
        """Append the block of an image, audio, video or file `part`."""
        return self._builder.add_block(path, "media", normalize_item(part, "prompt_cache_breakpoint"), MEDIA_TOKENS)

    def finalize_implicit_breakpoint(self) -> None:
        """Allow the implicit breakpoint after the leading instructions if no other block allows it. Call this last."""
        blocks, instructions_end = self._prompt.blocks, self._state.cache_policy.instructions_end
        if instructions_end is not None and not any(block.allows_implicit_breakpoint for block in blocks):
            blocks[instructions_end].allows_implicit_breakpoint = True

    def _parse_part_fields(self, block: PromptBlock, part: Json, role: str) -> None:
        """Validate `part` for `role`, and apply its cache breakpoint to `block`."""
        rules = self._rules
        if part["type"] not in rules.types_by_role.get(role, rules.default_types):
            self._validator.reject_request(f"Invalid value: '{part['type']}'.", "invalid_value", f"{block.path}.type")
        if "cache_control" in part and rules.rejects_cache_control:
            reject_unknown_parameter(self._state, f"{block.path}.cache_control")
        if part["type"] == "input_file" and part.get("file_data"):
            self._check_file(block.path, part)
        if explicit_breakpoint := part.get("prompt_cache_breakpoint"):
            self._options.parse_breakpoint(block, explicit_breakpoint)
        if rules.parse_extension:
            rules.parse_extension(block, part)

    def _check_file(self, path: str, part: Json) -> None:
        if not part.get("filename"):
            message = f"Missing required parameter: '{path}.filename'."
            self._validator.reject_request(message, "missing_required_parameter", path)
        url_prefix, _, data = part["file_data"].partition(";base64,")
        if not url_prefix.startswith("data:"):
            message = f"Invalid '{path}.file_data'. Expected a base64-encoded data URL."
            self._validator.reject_request(message, "invalid_value", path)
        if url_prefix == "data:application/pdf" and not is_pdf(data):
            message = "The file you uploaded is badly formatted or corrupted. Please fix the file and try again."
            self._validator.reject_request(message, "invalid_file", "input")
