"""Converts Interactions API steps or generateContent contents to `Message` objects."""

import json
import re
from typing import Any

from typing_extensions import override

from harness.plugin import JSON, Call, Part

from ..common.transcript import FormatMismatchError, TranscriptReader, to_blocks

HOSTED_STEP_PATTERN = re.compile(r"\w+_(call|result)")
_MEDIA_BLOCK_TYPES = ("image", "document", "audio", "video")
_PART_METADATA_FIELDS = {"thought", "thoughtSignature", "mediaResolution", "partMetadata", "videoMetadata"}


def to_camel_case(fields: JSON | None) -> JSON:
    """Return `fields` with camelCase keys and no None values. generateContent also accepts snake_case keys."""
    renamed = {}
    for name, value in (fields or {}).items():
        first, *rest = name.split("_")
        if value is not None:
            renamed[first + "".join(word.title() for word in rest)] = value
    return renamed


class GeminiTranscriptReader(TranscriptReader):
    """The `TranscriptReader` for both Gemini APIs."""

    def __init__(self) -> None:
        super().__init__()
        self._pending_calls: list[Call] = []

    @override
    def read_item(self, item: JSON) -> None:
        if "parts" in item:
            self._read_content(item)
        else:
            self._read_step(item)

    # Interactions

    def _read_step(self, step: JSON) -> None:
        match step.get("type", ""):
            case "user_input":
                self.add_user_message(self._convert_content(step.get("content")))
            case "model_output":
                self.add_assistant_message(self._convert_content(step.get("content")))
            case "system_input":
                self.add_system_text(self._convert_content(step.get("content")))
            case "function_call" if "call_id" not in step:
                self.add_assistant_message(calls=[Call.parse(step["id"], step["name"], step.get("arguments"))])
            case "function_result":
                self.add_tool_result(
                    step["call_id"], self._convert_result(step.get("result")), is_error=bool(step.get("is_error"))
                )
            case "thought":
                return
            case step_type if HOSTED_STEP_PATTERN.fullmatch(step_type) and step_type != "function_call":
                self.reject_vendor_content(step_type)
            case _:
                raise FormatMismatchError

    def _convert_result(self, result: Any) -> list[Part]:
        if isinstance(result, str) or is_list_of_blocks(result):
            return self._convert_content(result)
        return [json.dumps(result, ensure_ascii=False)]

    def _convert_content(self, content: Any) -> list[Part]:
        parts: list[Part] = []
        for block in to_blocks(content):
            if block["type"] == "text":
                parts.append(block["text"])
            elif block["type"] not in ("image", "document"):
                parts += self.reject_vendor_content(block["type"])
            elif block.get("data"):
                parts += self.decode_media(block["data"], is_image=block["type"] == "image")
            else:
                parts += self.reject_remote_file()
        return parts

    # generateContent

    def _read_content(self, content: JSON) -> None:
        parts: list[Part] = []
        calls: list[Call] = []
        for raw_part in content["parts"]:
            part: JSON = {"text": raw_part} if isinstance(raw_part, str) else to_camel_case(raw_part)
            if call := part.get("functionCall"):
                # Older models do not generate call ids.
                call_id = call.get("id") or f"call_{self.item_index}_{len(calls)}"
                calls.append(Call.parse(call_id, call["name"], call.get("args")))
            elif result := part.get("functionResponse"):
                self._read_function_response(result)
            elif not part.get("thought"):
                parts += self._convert_part(part)

        match content.get("role") or "user":
            case "model":
                self._pending_calls += calls
                self.add_assistant_message(parts, calls)
            case "system":
                self.add_system_text(parts)
            case _:
                self.add_user_message(parts)

    def _read_function_response(self, result: JSON) -> None:
        call_id = result.get("id") or ""
        for call in self._pending_calls:
            if call.id == call_id or (not call_id and call.name == result["name"]):
                call_id = call.id
                self._pending_calls.remove(call)
                break

        response = result.get("response") or {}
        text = json.dumps(response, ensure_ascii=False)
        for key in ("output", "result", "error"):
            if response.keys() == {key} and isinstance(response[key], str):
                text = response[key]
        media = [part for element in result.get("parts") or () for part in self._convert_part(to_camel_case(element))]
        self.add_tool_result(call_id, [text, *media], is_error="error" in response)

    def _convert_part(self, part: JSON) -> list[Part]:
        if "text" in part:
            return [part["text"]]
        if "fileData" in part:
            return self.reject_remote_file()
        if "inlineData" in part:
            blob = to_camel_case(part["inlineData"])
            return self.decode_media(
                blob["data"], blob.get("displayName", ""), is_image=blob["mimeType"].startswith("image/")
            )
        if unknown_fields := part.keys() - _PART_METADATA_FIELDS:
            return self.reject_vendor_content(min(unknown_fields))
        return []


def is_list_of_blocks(result: Any) -> bool:
    """Return whether a step's `result` is a list of content blocks, as opposed to arbitrary JSON."""
    if not isinstance(result, list):
        return False
    return all(isinstance(element, dict) and element.get("type") in ("text", *_MEDIA_BLOCK_TYPES) for element in result)
