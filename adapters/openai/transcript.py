"""Converts a list of Responses API items to `Message` objects."""

import re
from typing import Any

from typing_extensions import override

from harness.plugin import JSON, Call, Part

from ..common.transcript import FormatMismatchError, TranscriptReader, to_blocks

HOSTED_ITEM_PATTERN = re.compile(r"\w+_call(_output)?|mcp_\w+")
_IGNORED_ITEM_TYPES = (
    "reasoning",
    "additional_tools",
    "configuration_update",
    "tool_search_call",
    "tool_search_output",
)
_MESSAGE_FIELDS = {"type", "role", "content", "id", "status", "phase"}


class ResponsesTranscriptReader(TranscriptReader):
    """The `TranscriptReader` for Responses API items."""

    @override
    def read_item(self, item: JSON) -> None:
        item_type = item.get("type") or "message"
        if item_type == "message":
            self._read_message(item)
        elif item_type == "function_call":
            if "call_id" not in item:
                raise FormatMismatchError
            self.add_assistant_message(calls=[Call.parse(item["call_id"], item["name"], item["arguments"])])
        elif item_type == "function_call_output":
            self.add_tool_result(item["call_id"], self._convert_content(item["output"]))
        elif item_type == "image_generation_call" and item.get("result"):
            self.add_assistant_message(self.decode_media(item["result"], is_image=True))
        elif item_type in _IGNORED_ITEM_TYPES:
            return
        elif HOSTED_ITEM_PATTERN.fullmatch(item_type) or item_type in ("item_reference", "compaction"):
            self.reject_vendor_content(item_type)
        else:
            raise FormatMismatchError

    def _read_message(self, item: JSON) -> None:
        if "content" not in item or not item.keys() <= _MESSAGE_FIELDS:
            raise FormatMismatchError
        parts = self._convert_content(item["content"])
        match item.get("role"):
            case "system" | "developer":
                self.add_system_text(parts)
            case "user":
                self.add_user_message(parts)
            case "assistant":
                self.add_assistant_message(parts)
            case _:
                raise FormatMismatchError

    def _convert_content(self, content: Any) -> list[Part]:
        return [part for block in to_blocks(content, "input_text") for part in self._convert_block(block)]

    def _convert_block(self, block: JSON) -> list[Part]:
        match block.get("type"):
            case "input_text" | "output_text":
                return [block["text"]]
            case "refusal":
                return [block["refusal"]]
            case "input_image":
                return self.decode_image_url(block.get("image_url"))
            case "input_file" if block.get("file_data"):
                return self.decode_media(block["file_data"], block.get("filename") or "")
            case "input_file":
                return self.reject_remote_file()
            case "input_audio" | "input_video" as block_type:
                return self.reject_vendor_content(block_type)
        raise FormatMismatchError
