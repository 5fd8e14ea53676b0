"""Formats tool definitions as text, in the form in which a model's chat template shows its tool list."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, ConfigDict

from harness.plugin import JSON, Input, escape_labels

Syntax = Literal["json", "compact_json", "indented_json", "python"]

# Servers tokenize control tokens in message text. This matches one character of `<|end|>` and `</tools>`, of Mistral's
# `[INST]`, and of MiniMax's `]~b]` and `[e~[`. Outside a string, neither JSON nor a Python literal has a match.
_DELIMITER_PATTERN = re.compile(r"<(?![\s=\d])|\[(?=/?g?[A-Z_]{2,}\])|(?<=\])~|~(?=\[)")


class ToolTextFormat(BaseModel):
    """How a chat template writes its tool list."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    syntax: Syntax = "json"
    is_wrapped: bool = True
    """Whether an entry has the keys `type` and `function`, or is only the value of `function`."""
    start: str = ""
    separator: str = "\n"
    end: str = ""
    call_tag: str = ""
    """The name of the XML tag in which the template tells the model to write a call, or "" if there is none."""

    @property
    def call_instruction(self) -> str:
        """The reminder of `call_tag`. Without it, a model may write a call as plain text after an appended tool."""
        return self.call_tag and f"Return each call within <{self.call_tag}></{self.call_tag}> XML tags."

    def serialize_entry(self, entry: JSON) -> str:
        """Return `entry`, an element of a request's `tools`, as the template writes it."""
        entry = normalize_entry(entry)
        value = entry if self.is_wrapped else entry["function"]
        if self.syntax == "python":
            return repr(value)
        indent = 4 if self.syntax == "indented_json" else None
        separators = (",", ":") if self.syntax == "compact_json" else None
        return json.dumps(value, ensure_ascii=False, indent=indent, separators=separators)

    def format_entries(self, entries: Iterable[JSON]) -> str:
        """Return `entries` between `start` and `end`, escaped so that they cannot contain a delimiter or a label."""
        texts = (_escape_delimiters(escape_labels(self.serialize_entry(entry))) for entry in entries)
        return f"{self.start}{self.separator.join(texts)}{self.end}"


def normalize_entry(entry: JSON) -> JSON:
    """Return the fields of `entry` that llama.cpp passes from a request's `tools` to the template, in its order."""
    function = entry["function"]
    fields = {
        "name": function["name"],
        "description": function.get("description", ""),
        "parameters": function.get("parameters", {}),
    }
    return {"type": "function", "function": fields}


def insert_tool_text(input: Input, text: str) -> Input:
    """Return `input` with `text` before the user's content or, if there is none, after the last tool result.

    A system message would give a tool's description authority, and some templates reject a late one. A user message
    inside a tool loop makes some templates omit the loop's reasoning, which invalidates the cache.
    """
    if input.content or not input.results:
        return replace(input, content=(text, *input.content))
    *earlier_results, last_result = input.results
    return replace(input, results=(*earlier_results, replace(last_result, content=(*last_result.content, text))))


def _escape_delimiters(text: str) -> str:
    return _DELIMITER_PATTERN.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
