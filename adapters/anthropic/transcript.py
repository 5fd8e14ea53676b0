"""Converts a message list in the Messages API's format to `Message` objects."""

import re

from typing_extensions import override

from harness.plugin import JSON, Call, Document, Part

from ..common.transcript import FormatMismatchError, TranscriptReader, to_blocks
from .parsing import THINKING_BLOCK_TYPES

TOOL_CHANGE_BLOCK_TYPES = ("tool_addition", "tool_removal")
HOSTED_BLOCK_PATTERN = re.compile(r"\w+_tool_(use|result)|search_result|container_upload")
_FIELDS_OF_OTHER_APIS = {"tool_calls", "function_call", "refusal", "audio", "name"}


class AnthropicTranscriptReader(TranscriptReader):
    """The `TranscriptReader` for Messages API messages."""

    @override
    def read_item(self, item: JSON) -> None:
        role = item.get("role")
        if role not in ("user", "assistant", "system") or "content" not in item or item.keys() & _FIELDS_OF_OTHER_APIS:
            raise FormatMismatchError

        parts: list[Part] = []
        calls = []
        for block in to_blocks(item["content"]):
            if block.get("type") == "tool_use":
                calls.append(Call.parse(block["id"], block["name"], block["input"]))
            elif block.get("type") == "tool_result":
                content = [part for child in to_blocks(block.get("content")) for part in self._convert_block(child)]
                self.add_tool_result(block["tool_use_id"], content, is_error=bool(block.get("is_error")))
            else:
                parts += self._convert_block(block)

        if role == "system":
            self.add_system_text(parts)
        elif role == "assistant":
            self.add_assistant_message(parts, calls)
        else:
            self.add_user_message(parts)

    def _convert_block(self, block: JSON) -> list[Part]:
        block_type = block.get("type", "")
        if block_type == "text":
            return [block["text"]]
        if block_type in ("image", "document") and "source" in block:
            return self._convert_file_block(block)
        if block_type == "tool_reference":
            return [f"Loaded the tool {block['tool_name']}."]
        if block_type in THINKING_BLOCK_TYPES or block_type in TOOL_CHANGE_BLOCK_TYPES:
            return []
        if HOSTED_BLOCK_PATTERN.fullmatch(block_type) or block_type in ("compaction", "mcp_tool_listing"):
            return self.reject_vendor_content(block_type)
        raise FormatMismatchError

    def _convert_file_block(self, block: JSON) -> list[Part]:
        source, name = block["source"], block.get("title") or ""
        parts: list[Part] = [block["context"]] if block.get("context") else []
        match source["type"]:
            case "base64":
                parts += self.decode_media(source["data"], name, is_image=block["type"] == "image")
            case "text":
                parts.append(Document("text/plain", source["data"], name))
            case "content":
                parts += [part for child in to_blocks(source["content"]) for part in self._convert_block(child)]
            case _:
                parts += self.reject_remote_file()
        return parts
