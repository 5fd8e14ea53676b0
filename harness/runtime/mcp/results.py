"""Converts an MCP tool result to content parts. An unsupported block becomes a text placeholder."""

import base64
import json
import re
from typing import Any

from harness.model.content import JSON, Image, Part, parse_part
from harness.model.errors import HarnessError

_SURROGATE_ESCAPE = re.compile(rb"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w", re.IGNORECASE)


def replace_lone_surrogates(message: bytes) -> bytes:
    """Replace lone surrogate escapes in `message` with U+FFFD.

    JavaScript servers that truncate text can split a surrogate pair, for which the SDK rejects the entire message.
    """
    return _SURROGATE_ESCAPE.sub(lambda match: match[1] or rb"\ufffd", message)


def convert_result(result: JSON) -> list[Part]:
    """Return the content parts of a tools/call `result`, including its structured content unless it is a duplicate."""
    content = result.get("content") or []
    blocks = content if isinstance(content, list) else [content]
    parts = [_convert_block(block) for block in blocks]

    structured = result.get("structuredContent", result.get("toolResult"))  # "toolResult" is from the first draft.
    if structured is not None and not _duplicates_content(structured, blocks, parts):
        parts.append(_dump_json(structured))
    return [part for part in parts if part != ""]


def _convert_block(block: Any) -> Part:
    match block:
        case str():
            return block
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "image", "data": str(data)}:
            try:
                return Image.from_bytes(_decode_base64(data))
            except (HarnessError, ValueError) as error:
                return f"[An image was left out: {error}]"
        case {"type": "resource", "resource": {"text": str(text)} as resource}:
            return f"[Resource {resource.get('uri', '')}]\n{text}"
        case {"type": "resource", "resource": {"blob": str(blob)} as resource}:
            uri = str(resource.get("uri", ""))
            try:
                return parse_part(_decode_base64(blob), uri.rpartition("/")[2])
            except (HarnessError, ValueError) as error:
                return f"[The resource {uri} ({resource.get('mimeType', 'of unknown type')}) was left out: {error}]"
        case {"type": "resource_link"}:
            fields = {key: block[key] for key in ("uri", "name", "description", "mimeType", "size") if key in block}
            return f"[A link to a resource: {_dump_json(fields)}]"
        case {"type": str(kind), "data": str(), "mimeType": str(media_type)}:
            return f"[The result's {kind} ({media_type}) was left out, as it cannot be sent to the model.]"
        case _:
            return _dump_json(block)


def _decode_base64(data: str) -> bytes:
    """Decode `data`, removing the data URL prefix that some servers include."""
    return base64.b64decode(data.rpartition(",")[2])


def _duplicates_content(structured: Any, blocks: list[Any], parts: list[Part]) -> bool:
    """Return whether `structured` duplicates the content blocks, as the specification recommends it should."""
    texts = [part for part in parts if isinstance(part, str)]
    values = [_parse_json_or_text(text) for text in texts]
    if structured in values:
        return True
    if not blocks or not isinstance(structured, dict) or len(structured) != 1:
        return False
    # Servers' SDKs wrap a non-object result in an object, as in {"result": 5}.
    (wrapped,) = structured.values()
    return wrapped in (blocks, texts, values, *texts, *values)


def _parse_json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _dump_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
