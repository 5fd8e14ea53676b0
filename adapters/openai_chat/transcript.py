"""Converts a list of Chat Completions messages to `Message` objects."""

from typing_extensions import override

from harness.plugin import JSON, Call, Part

from ..common.transcript import FormatMismatchError, TranscriptReader, to_blocks


class ChatTranscriptReader(TranscriptReader):
    """The `TranscriptReader` for Chat Completions messages."""

    @override
    def read_item(self, item: JSON) -> None:
        if "parts" in item or item.get("type", "message") != "message":
            raise FormatMismatchError
        for field in ("audio", "function_call"):
            if item.get(field):
                self.reject_vendor_content(field)

        role = item.get("role")
        parts = [part for block in to_blocks(item.get("content")) for part in self._convert_block(block)]
        if role in ("user", "assistant") and item.get("name") and parts:
            parts.insert(0, f"{item['name']}:")  # The other APIs have no `name` field for the speaker.
        match role:
            case "system" | "developer":
                self.add_system_text(parts)
            case "user":
                self.add_user_message(parts)
            case "assistant":
                if item.get("refusal"):
                    parts.append(item["refusal"])
                self.add_assistant_message(parts, self._convert_calls(item))
            case "tool":
                self.add_tool_result(item["tool_call_id"], parts)
            case "function":
                self.record_error("the deprecated role 'function'", "Use tool_calls and the role 'tool' instead.")
            case _:
                raise FormatMismatchError

    def _convert_calls(self, item: JSON) -> list[Call]:
        calls = []
        for call in item.get("tool_calls") or ():
            if function := call.get("function"):
                calls.append(Call.parse(call["id"], function["name"], function.get("arguments")))
            else:
                self.reject_vendor_content(f"{call.get('type')} tool call")
        return calls

    def _convert_block(self, block: JSON) -> list[Part]:
        match block.get("type"):
            case "text":
                return [block["text"]]
            case "refusal":
                return [block["refusal"]]
            case "image_url":
                image = block["image_url"]
                return self.decode_image_url(image if isinstance(image, str) else image["url"])
            case "file" if block["file"].get("file_data"):
                return self.decode_media(block["file"]["file_data"], block["file"].get("filename") or "")
            case "file":
                return self.reject_remote_file()
            case "input_audio" | "video_url" | "document_url" as block_type:
                return self.reject_vendor_content(block_type)
        raise FormatMismatchError
