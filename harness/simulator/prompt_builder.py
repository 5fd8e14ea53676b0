"""Construction of a `Prompt`, block by block, with token estimates."""

from __future__ import annotations

import json
from functools import lru_cache
from typing import Any

from pydantic_core import to_json

from .models import ModelRules
from .prompt import Prompt, PromptBlock, compute_digest

MEDIA_TOKENS = 1000
RESULT_WRAPPER_TOKENS = 10


class PromptBuilder:
    """Appends blocks and tool definitions to a prompt.

    Attributes:
        blocks: The prompt's blocks so far.
        prefix_digest: A running digest of those blocks, to which new reasoning is bound. It stays 0 on a model that
            does not bind reasoning.
    """

    def __init__(self, prompt: Prompt, model: ModelRules, call_wrapper_tokens: int) -> None:
        self._prompt = prompt
        self._model = model
        self._call_wrapper_tokens = call_wrapper_tokens
        self.blocks = prompt.blocks
        self.prefix_digest = 0

    def count_text_tokens(self, text: str) -> int:
        """Estimate the token count of `text`."""
        return self._model.tokenizer.count_tokens(text)

    def count_call_tokens(self, name: str, arguments: str) -> int:
        """Estimate the token count of a tool call. `arguments` is JSON text."""
        return self.count_text_tokens(name + arguments) + self._call_wrapper_tokens

    def add_block(
        self, path: str, kind: str, content: Any, tokens: int | None = None, *, binds_reasoning: bool = True
    ) -> PromptBlock:
        """Append a block and return it.

        Args:
            path: The block's location in the request body.
            kind: The block's `PromptBlock.kind`.
            content: The JSON value that determines the block's cache key.
            tokens: The token count. By default it is estimated from the JSON size of `content`.
            binds_reasoning: Whether the block is included in `prefix_digest`.
        """
        data = to_json((kind, content))
        if tokens is None:
            tokens = round(len(data) / self._model.tokenizer.bytes_per_schema_token)
        block = PromptBlock(path, kind, compute_digest(data), tokens)
        self.blocks.append(block)
        if binds_reasoning and self._model.binds_reasoning:
            self.prefix_digest = hash((self.prefix_digest, _compute_canonical_digest(data))) & 0xFFFFFFFF
        return block

    def add_setting(self, path: str, value: Any, *, binds_reasoning: bool = False) -> PromptBlock:
        """Append a request setting. It has no tokens, but `value` is part of the cache key of every later block."""
        return self.add_block(path, "setting", (path, value), 0, binds_reasoning=binds_reasoning)

    def add_text(self, path: str, kind: str, text: str, wrapper_tokens: int = 3) -> PromptBlock:
        """Append a text block. `kind` is the role of its message."""
        block = self.add_block(path, kind, text, self.count_text_tokens(text) + wrapper_tokens)
        block.text = text
        return block

    def add_call(self, path: str, call_id: str, name: str, arguments: Any) -> PromptBlock:
        """Append a tool call. `arguments` is JSON text or a decoded value."""
        tokens = self.count_call_tokens(name, arguments if isinstance(arguments, str) else to_json(arguments).decode())
        return self.add_block(path, "call", (call_id, name, arguments), tokens)

    def add_result(
        self, path: str, call_id: str, texts: list[str], media: list[Any], is_error: bool = False
    ) -> PromptBlock:
        """Append a tool result. Each item of `media` counts as `MEDIA_TOKENS`."""
        text = "\n".join(texts)
        tokens = self.count_text_tokens(text) + MEDIA_TOKENS * len(media) + RESULT_WRAPPER_TOKENS
        block = self.add_block(path, "result", (call_id, texts, media, is_error), tokens)
        block.text = text
        block.label = call_id
        block.is_error = is_error
        return block

    def expose_tool(self, name: str, description: str | None = None, parameters: Any = None) -> None:
        """Mark a tool as visible to the model and callable. This appends no block."""
        self._prompt.definitions[name] = {"name": name, "description": description or "", "parameters": parameters}
        self._prompt.callable.add(name)

    def hide_last_block(self) -> None:
        """Move the last block from the model's input to `Prompt.hidden_blocks`."""
        block = self.blocks.pop()
        self._prompt.hidden_blocks.add((block.path, block.key))


@lru_cache(maxsize=8192)
def _compute_canonical_digest(data: bytes) -> int:
    """Hash JSON `data` with sorted keys. Key order affects the cache key, but not the binding of reasoning."""
    return compute_digest(json.dumps(json.loads(data), sort_keys=True))
