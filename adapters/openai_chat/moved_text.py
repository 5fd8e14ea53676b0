"""Positions the varying text of a system prompt in a Chat Completions request."""

from harness.plugin import JSON, Capabilities, MovedTextRole

from ..common.splicing import append_text
from ..common.transcript import to_blocks


def choose_moved_text_role(caps: Capabilities, *, allows_user_text: bool = False) -> MovedTextRole:
    """Return the kind of message that can carry varying system text under `caps`. "user" needs `allows_user_text`."""
    if caps.breakpoints or not caps.reasoning_survives:  # An automatic breakpoint would include the moved text.
        return ""
    if caps.system_messages:
        return "system"
    # Some chat templates silently drop a late system message. After a tool result, a small model can reply with
    # the moved text instead of the result.
    return "user" if allows_user_text else ""


def add_moved_text(message: JSON, text: str) -> JSON:
    """Put `text` after a tool result, but before a user's question, which small models would otherwise ignore."""
    content = message.get("content") or ""
    if message["role"] != "user":
        return {**message, "content": append_text(content, text)}
    if isinstance(content, str):
        return {**message, "content": f"{text}\n\n{content}"}
    return {**message, "content": [*to_blocks(text), *content]}
