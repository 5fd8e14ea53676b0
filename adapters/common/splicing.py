"""Helper functions shared by the built-in splicers."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from harness.plugin import JSON, Choice, ClientTool, Kind, Mending, Unfamiliar

from .transcript import to_blocks


def omit_fields(fields: JSON, *names: str) -> JSON:
    """Return a shallow copy of `fields` without the keys in `names`."""
    return {name: value for name, value in fields.items() if name not in names}


def collect_breakpoints(objects: Iterable[JSON], field: str) -> tuple[JSON, ...]:
    """Return the cache breakpoints that `objects` have under the key `field`."""
    return tuple(candidate[field] for candidate in objects if candidate.get(field))


def build_client_tool(entry: JSON, fields: JSON, schema: Any) -> ClientTool:
    """Return the `ClientTool` for `entry` in a client's tool list. `fields` has its name and description."""
    name = fields["name"]
    return ClientTool(
        name,
        name,
        fields.get("description") or "",
        schema or {},
        entry=omit_fields(entry, "cache_control", "defer_loading"),
        deferred=bool(entry.get("defer_loading")),
    )


def read_flat_tool(entry: JSON) -> ClientTool | JSON:
    """Implement `Splicer.read_tool` for APIs whose tool entries have the function's fields at the top level."""
    if entry["type"] == "tool_search" or entry.get("defer_loading"):
        raise Unfamiliar("the model searches for tools itself")
    if entry["type"] == "function":
        return build_client_tool(entry, entry, entry.get("parameters"))
    return entry


def reject_fields(body: JSON, *names: str) -> None:
    """Raise `Unfamiliar` if `body` has a truthy value for any key in `names`."""
    for name in names:
        if body.get(name):
            raise Unfamiliar(f"the request has {name!r}")


def check_block_types(blocks: Iterable[JSON], is_known: Callable[[str], object]) -> None:
    """Raise `Unfamiliar` if `is_known` returns false for the type of any block in `blocks`."""
    for block in blocks:
        if not is_known(block["type"]):
            raise Unfamiliar(f"the history has a block of type {block['type']!r}")


def write_effort(body: JSON, field: str, mending: Mending) -> None:
    """Set or delete the key "effort" in `body[field]`, if `mending.effort` is not the client's."""
    if mending.effort != mending.head.effort:
        options = omit_fields(body.pop(field), "effort") | ({"effort": mending.effort} if mending.effort else {})
        if options:
            body[field] = options


def append_text(content: Any, text: str, text_type: str = "text") -> str | list[JSON]:
    """Return `content`, a string or a list of blocks, with `text` appended. A new block has the type `text_type`."""
    if isinstance(content, list):
        return [*content, {"type": text_type, "text": text}]
    return f"{content}\n\n{text}" if content else text


def replace_block_texts(blocks: list[JSON], texts: Iterator[str], breakpoint_field: str) -> list[JSON]:
    """Return `blocks`, each with the next of `texts`. An empty block is deleted, and its breakpoint moves back."""
    kept_blocks: list[JSON] = []
    for block in blocks:
        if text := next(texts):
            kept_blocks.append({**block, "text": text})
        elif kept_blocks and block.get(breakpoint_field):
            kept_blocks[-1].setdefault(breakpoint_field, block[breakpoint_field])
    return kept_blocks


# Responses and Chat Completions

OPENAI_BASE_URL = "https://api.openai.com"
OPENAI_KIND_BY_ROLE: Mapping[str, Kind] = {
    "user": "user",
    "assistant": "reply",
    "tool": "result",
    "system": "system",
    "developer": "system",
}
_OPENAI_TOOL_CHOICES: Mapping[str, Choice] = {"auto": "auto", "none": "none", "required": "required"}


def parse_openai_tool_choice(tool_choice: JSON | str | None) -> Choice:
    """Convert OpenAI's `tool_choice` field to a `Choice`."""
    return "named" if isinstance(tool_choice, dict) else _OPENAI_TOOL_CHOICES[tool_choice or "auto"]


def read_message_texts(messages: list[JSON]) -> tuple[str, ...] | None:
    """Return the text of each part of `messages`, or None if they have other content."""
    if not all(message.get("content") for message in messages):
        return None
    parts = [part for message in messages for part in to_blocks(message["content"])]
    return tuple(part["text"] for part in parts) if all("text" in part for part in parts) else None


def replace_message_texts(messages: list[JSON], texts: Iterator[str]) -> list[JSON]:
    """Return `messages`, each part with the next of `texts`. Empty parts and messages are deleted."""
    contents = [
        next(texts) if isinstance(content, str) else replace_block_texts(content, texts, "prompt_cache_breakpoint")
        for content in (message["content"] for message in messages)
    ]
    return [{**message, "content": content} for message, content in zip(messages, contents, strict=True) if content]


def write_openai_tools(body: JSON, mending: Mending, replace_mode: Callable[[JSON, str], JSON]) -> None:
    """Set `body["tools"]`, and set `body["tool_choice"]` to the allow-list if the client's tool choice permits it.

    Args:
        body: The request body, which is modified in place.
        mending: The optimized request.
        replace_mode: Returns an allow-list with the given mode, which each OpenAI API stores under a different path.
    """
    if mending.tools:
        body["tools"] = mending.tools
    allow_list, choice = mending.rendered.get("tool_choice"), mending.head.choice
    if allow_list == "none" and choice == "auto":
        body["tool_choice"] = allow_list
    elif isinstance(allow_list, dict) and choice in ("auto", "required"):
        body["tool_choice"] = replace_mode(allow_list, choice)
