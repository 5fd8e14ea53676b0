"""Normalization of the JSON items in requests and responses."""

from __future__ import annotations

from base64 import b64decode
from typing import Any

from .prompt import Json


def to_content_parts(content: Any, text_type: str = "text") -> list[Json]:
    """Return `content` as a list of parts. A string becomes one part of type `text_type`."""
    if isinstance(content, str):
        return [{"type": text_type, "text": content}]
    return content or []


def normalize_item(item: Json, *excluded_fields: str) -> Json:
    """Return a copy of `item` with sorted keys, and without null values or `excluded_fields`."""
    return {name: item[name] for name in sorted(item) if name not in excluded_fields and item[name] is not None}


def is_pdf(base64_data: str) -> bool:
    """Return whether `base64_data` decodes to bytes with a PDF header."""
    try:
        return b"%PDF-" in b64decode(base64_data[:1600], validate=True)
    except ValueError:
        return False
