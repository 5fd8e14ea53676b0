"""Accessors for messages in the Chat Completions format, shared by the `ChatConverter` implementations."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from harness.plugin import JSON

_SYSTEM_ROLES = ("system", "developer")


def get_parts(message: JSON) -> list[JSON]:
    """Return the content of `message` as a list of parts. String content becomes one text part."""
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def get_text(message: JSON) -> str:
    """Return the text of the parts of `message`, joined by newlines."""
    return "\n".join(part.get("text", "") for part in get_parts(message))


def iter_calls(message: JSON) -> Iterator[tuple[str, str, Any]]:
    """Yield the id, the name and the arguments of each tool call in `message`."""
    for call in message.get("tool_calls") or ():
        yield call["id"], call["function"]["name"], call["function"]["arguments"]


def decode_json(value: Any) -> Any:
    """Decode `value` if it is JSON text. Any other value is returned unchanged."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def select_fields(source: JSON, *names: str) -> JSON:
    """Return the fields `names` of `source`, omitting those that are missing or None."""
    return {name: source[name] for name in names if source.get(name) is not None}


def is_leading_system_message(message: JSON, turns: list[JSON]) -> bool:
    """Return whether `message` is a system message before the first turn. A later one is cached like a user's."""
    return message["role"] in _SYSTEM_ROLES and not turns


def append_turn(turns: list[JSON], role: str, parts_key: str, parts: list[JSON]) -> None:
    """Append `parts` to `turns`, merging consecutive messages of one role, such as the results of parallel calls."""
    if turns and turns[-1]["role"] == role:
        turns[-1][parts_key] += parts
    elif parts:
        turns.append({"role": role, parts_key: parts})
