"""Parsing of the text, media, tool call, tool result and hosted tool blocks of a Messages request."""

from __future__ import annotations

import re

from ..content import is_pdf, normalize_item, to_content_parts
from ..parser import ParserComponent
from ..prompt import Json, PromptBlock
from ..prompt_builder import MEDIA_TOKENS
from . import betas
from .breakpoints import MessagesBreakpointParser
from .state import MessagesParseState
from .tools import MessagesToolParser
from .validation import UNKNOWN_TAG_ERROR, accept_beta_feature

_CALL_ID_PATTERN = re.compile(r"[a-zA-Z0-9_-]+")
_HOSTED_TYPE_PATTERN = re.compile(r"\w+_tool_(use|result|listing)|search_result|container_upload|compaction|fallback")
_DOCUMENT_MEDIA_TYPES = {"base64": "application/pdf", "text": "text/plain"}


def has_last_block_type(message: Json, *type_suffixes: str) -> bool:
    """Return whether the type of the last block of `message` ends with one of `type_suffixes`."""
    content = to_content_parts(message["content"])
    return bool(content) and bool(content[-1]["type"].endswith(type_suffixes))


class MessagesBlockParser(ParserComponent[MessagesParseState]):
    """Parses content blocks, and matches tool results to tool calls.

    Attributes:
        has_images: Whether any block so far contains an image.
    """

    def __init__(
        self, state: MessagesParseState, tools: MessagesToolParser, breakpoints: MessagesBreakpointParser
    ) -> None:
        super().__init__(state)
        self._tools = tools
        self._breakpoints = breakpoints
        self._call_ids: set[str] = set()
        self._pending_call_ids: list[str] = []
        self.has_images = False

    def parse_block(self, path: str, role: str, part: Json) -> PromptBlock:
        """Append the block for `part`, which is any content of a user or assistant message except thinking."""
        part_type = part["type"]
        if part_type == "text":
            return self.parse_text(path, role, part)
        if part_type == "tool_result" and role == "user":
            return self._parse_result(path, part)
        if part_type == "tool_use" and role == "assistant":
            return self._parse_call(path, part)
        if part_type not in ("image", "document"):
            return self._parse_hosted_block(path, part)

        text = self._parse_media(path, part)
        tokens = self._builder.count_text_tokens(text) if text else MEDIA_TOKENS
        block = self._builder.add_block(path, "media", normalize_item(part, "cache_control"), tokens)
        block.text = text
        return block

    def parse_text(self, path: str, role: str, part: Json) -> PromptBlock:
        """Append the block for the text `part`, which must not be empty."""
        if not part["text"] and part.get("cache_control"):
            self._validator.reject_request(f"{path}.text: cache_control cannot be set for empty text blocks")
        elif not part["text"]:
            self._validator.reject_request("messages: text content blocks must be non-empty")
        return self._builder.add_text(path, role, part["text"])

    def check_no_pending_calls(self, message_index: int) -> None:
        """Reject the request if a tool call has no result yet. The error names the message at `message_index`."""
        if not self._pending_call_ids:
            return
        self._validator.reject_request(
            f"messages.{message_index}: `tool_use` ids were found without `tool_result` blocks immediately after: "
            f"{', '.join(self._pending_call_ids)}. Each `tool_use` block must have a corresponding `tool_result` block "
            "in the next message."
        )
        self._pending_call_ids.clear()

    def _parse_media(self, path: str, part: Json) -> str:
        """Validate an image or a document. Return the content of a text document, or else an empty string."""
        if part["type"] == "image":
            self.has_images = True
            return ""
        source = part["source"]
        expected_type = _DOCUMENT_MEDIA_TYPES.get(source["type"])
        if expected_type and source.get("media_type") != expected_type:
            self._validator.reject_request(
                f"{path}.document.source.{source['type']}.media_type: Input should be '{expected_type}'"
            )
        if source["type"] == "base64" and not is_pdf(source["data"]):
            self._validator.reject_request(f"{path}.pdf.source.base64.data: The PDF specified was not valid.")
        return str(source["data"]) if source["type"] == "text" else ""

    def _parse_hosted_block(self, path: str, part: Json) -> PromptBlock:
        part_type = part["type"]
        if not _HOSTED_TYPE_PATTERN.fullmatch(part_type):
            self._validator.reject_request(UNKNOWN_TAG_ERROR.format(path, part_type))
        is_listing = part_type == "mcp_tool_listing"
        if is_listing:
            message = UNKNOWN_TAG_ERROR.format(path, part_type)
            accept_beta_feature(self._state, "mcp_servers", message, *betas.MCP_INLINE)
            self._state.listed_mcp_servers.add(part["mcp_server_name"])
        content = normalize_item(part, "cache_control")
        block = self._builder.add_block(path, "hosted", content, binds_reasoning=not is_listing)
        if part_type == "tool_search_tool_result":
            for reference in part["content"].get("tool_references", ()):
                _, tokens = self._tools.load_deferred_tool(path, reference)
                block.tokens += tokens
        return block

    def _parse_call(self, path: str, part: Json) -> PromptBlock:
        call_id = part["id"]
        if not _CALL_ID_PATTERN.fullmatch(call_id):
            self._validator.reject_request(
                f"{path}.tool_use.id: String should match pattern '^{_CALL_ID_PATTERN.pattern}$'"
            )
        # Sonnet 4.5 was recorded accepting an id that an earlier turn had used.
        reserved_ids = self._pending_call_ids if self._state.model_id == "claude-sonnet-4-5" else self._call_ids
        if call_id in reserved_ids:
            self._validator.reject_request(f"{path}: `tool_use` ids must be unique")
        if not isinstance(part["input"], dict):
            self._validator.reject_request(f"{path}.tool_use.input: Input should be a valid dictionary")
        self._call_ids.add(call_id)
        self._pending_call_ids.append(call_id)
        return self._builder.add_call(path, call_id, part["name"], part["input"])

    def _parse_result(self, path: str, part: Json) -> PromptBlock:
        self._check_result(path, part)
        texts: list[str] = []
        media: list[Json] = []
        loaded_tools: list[tuple[Json, int]] = []
        content = to_content_parts(part.get("content") or None)
        for item in content:
            if item["type"] == "text":
                texts.append(item["text"])
            elif item["type"] == "tool_reference":
                loaded_tools.append(self._tools.load_deferred_tool(path, item))
            elif item["type"] in ("image", "document") and (text := self._parse_media(path, item)):
                texts.append(text)
            else:
                media.append(normalize_item(item, "cache_control"))
        if not all(texts):
            self._validator.reject_request("messages: text content blocks must be non-empty")
        if loaded_tools and (texts or media):
            self._validator.reject_request(
                f"{path}: Tool definitions/code execution functions cannot be mixed with other content"
            )

        attachments = [definition for definition, _ in loaded_tools] + media
        block = self._builder.add_result(path, part["tool_use_id"], texts, attachments, bool(part.get("is_error")))
        # `add_result` counted each definition as media. Replace that estimate with the definition's own token count.
        block.tokens += sum(tokens - MEDIA_TOKENS for _, tokens in loaded_tools)
        for item in content:
            self._breakpoints.parse_breakpoint(block, item)
        return block

    def _check_result(self, path: str, part: Json) -> None:
        call_id, content = part["tool_use_id"], part.get("content")
        if call_id in self._pending_call_ids:
            self._pending_call_ids.remove(call_id)
        else:
            self._validator.reject_request(
                f"{path}: unexpected `tool_use_id` found in `tool_result` blocks: {call_id}. Each `tool_result` block "
                "must have a corresponding `tool_use` block in the previous message."
            )
        if part.get("is_error") and not content:
            self._validator.reject_request(f"{path}.tool_result: content cannot be empty if `is_error` is true")
        if content == []:
            self._validator.reject_request(f"{path}.tool_result: content cannot be empty")
        if part.get("is_error") and any(item["type"] != "text" for item in to_content_parts(content)):
            self._validator.reject_request(f"{path}.tool_result: all content must be type `text` if `is_error` is true")
