"""The API-independent representation of a request, and the comparison of two requests."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha1
from itertools import accumulate
from typing import Any, Literal, NamedTuple

from pydantic_core import to_json

Json = dict[str, Any]


def compute_digest(value: Any) -> int:
    """Return a 56-bit digest of bytes or of a JSON value. It is stable across processes, and depends on key order."""
    data = value if isinstance(value, bytes) else to_json(value)
    return int.from_bytes(sha1(data).digest()[:7])


@dataclass(slots=True)
class PromptBlock:
    """The smallest unit of a prompt that the cache can match.

    Attributes:
        path: The location in the request body, such as "messages.2.content.0".
        kind: One of "setting", "preamble" (text that the vendor adds), "tool", "system", "user", "assistant", "media",
            "reasoning", "call", "result", "change" (an appended tool change) and "hosted".
        key: The digest of the kind and the content.
        tokens: The estimated token count.
        text: The text of a message, a text document or a tool result.
        label: The name of a tool, or the call id of a result.
        is_error: Whether a tool result is flagged as an error.
        ttl: The TTL in seconds of the block's cache breakpoint, or 0 if it has none.
        allows_implicit_breakpoint: Whether GPT may place its implicit cache breakpoint on this block.
        is_comparable: False if the vendor itself moves or changes the block. `first_difference` then skips it.
    """

    path: str
    kind: str
    key: int
    tokens: int
    text: str = ""
    label: str = ""
    is_error: bool = False
    ttl: int = 0
    allows_implicit_breakpoint: bool = False
    is_comparable: bool = True


class PromptToolResult(NamedTuple):
    """A tool result in a prompt.

    Attributes:
        call_id: The id of the tool call.
        text: The text parts of the result, joined by newlines.
        is_error: Whether the result is flagged as an error.
    """

    call_id: str
    text: str
    is_error: bool


@dataclass(repr=False, eq=False)
class Prompt:
    """One request, as input to the model and to the vendor's prompt cache.

    Attributes:
        api: The name of the wire API, such as "anthropic" or "openai-chat".
        model: The model id as it was sent.
        body: The JSON request body.
        headers: The HTTP headers, without credentials.
        blocks: The blocks, in cache order.
        callable: The names of the tools that the model can call.
        definitions: The name, description and parameters of each tool that is visible to the model, keyed by name.
        hidden_blocks: The path and key of each block that was sent, but that the vendor omits from the model's input.
        overhead_tokens: The tokens after the last block, which are never cached.
    """

    api: str
    model: str
    body: Json
    headers: dict[str, str]
    blocks: list[PromptBlock] = field(default_factory=list)
    callable: set[str] = field(default_factory=set)
    definitions: dict[str, Json] = field(default_factory=dict)
    hidden_blocks: set[tuple[str, int]] = field(default_factory=set)
    overhead_tokens: int = 0

    def __repr__(self) -> str:
        return f"<Prompt {self.api} {self.model}: {len(self.blocks)} blocks, {self.tokens} tokens>"

    @property
    def visible(self) -> set[str]:
        """The names of the tools whose definitions are visible to the model, callable or not."""
        return set(self.definitions)

    @cached_property
    def cumulative_tokens(self) -> list[int]:
        """For each block, the token count of the prefix that ends with it."""
        return list(accumulate([block.tokens for block in self.blocks]))

    @property
    def tokens(self) -> int:
        """The estimated input token count of the request."""
        block_tokens = self.cumulative_tokens[-1] if self.cumulative_tokens else 0
        return block_tokens + self.overhead_tokens

    @cached_property
    def text(self) -> str:
        """The text of all blocks, joined by newlines."""
        return "\n".join(block.text for block in self.blocks if block.text)

    @cached_property
    def last_user_text(self) -> str:
        """The text of the last user message that contains text."""
        user_texts = [(block.path.split(".")[:2], block.text) for block in self.blocks if block.kind == "user"]
        return "\n".join(text for message_path, text in user_texts if message_path == user_texts[-1][0])

    @cached_property
    def results(self) -> list[PromptToolResult]:
        """The tool results, in order."""
        result_blocks = (block for block in self.blocks if block.kind == "result")
        return [PromptToolResult(block.label, block.text, block.is_error) for block in result_blocks]


class PromptDifference(NamedTuple):
    """The first block at which a prompt stops extending an earlier one.

    Attributes:
        block: The block.
        change: What happened to it.
        shared_tokens: The token count of the common prefix.
    """

    block: PromptBlock
    change: Literal["changed", "inserted", "removed", "moved"]
    shared_tokens: int

    def __str__(self) -> str:
        subject = self.block.kind
        if subject == "tool":
            subject = f"tool {self.block.label!r}"
        elif subject in ("system", "user", "assistant"):
            subject = f"{subject} text"
        return f"{self.block.path}: {subject} {self.change}"


def find_difference(earlier: Prompt, later: Prompt) -> PromptDifference | None:
    """Return the first difference between the prompts, or None if `earlier` is a prefix of `later`."""
    old, new = _get_comparable_blocks(earlier, later), _get_comparable_blocks(later, earlier)
    index = 0
    while index < min(len(old), len(new)) and old[index].key == new[index].key:
        index += 1
    if index == len(old):
        return None
    shared_tokens = sum(block.tokens for block in old[:index])
    if index == len(new):
        return PromptDifference(old[index], "removed", shared_tokens)
    old_block_remains = any(block.key == old[index].key for block in new[index:])
    new_block_existed = any(block.key == new[index].key for block in old[index:])
    if old_block_remains:
        return PromptDifference(new[index], "moved" if new_block_existed else "inserted", shared_tokens)
    return PromptDifference(old[index], "removed" if new_block_existed else "changed", shared_tokens)


def _get_comparable_blocks(prompt: Prompt, other: Prompt) -> list[PromptBlock]:
    """Return the comparable blocks of `prompt`, except those that are in `other.hidden_blocks`."""
    hidden = other.hidden_blocks
    return [block for block in prompt.blocks if block.is_comparable and (block.path, block.key) not in hidden]


def first_difference(earlier: Prompt, later: Prompt) -> str | None:
    """Describe the first change that invalidates the cached prefix between two requests.

    Args:
        earlier: The prompt of the earlier request.
        later: The prompt of the later request.

    Returns:
        The path and the change, such as "tools.2: tool 'd' inserted", or None if `earlier` is a prefix of `later`.
    """
    difference = find_difference(earlier, later)
    return str(difference) if difference else None
