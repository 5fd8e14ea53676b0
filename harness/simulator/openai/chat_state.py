"""The parse state of a Chat Completions request."""

from __future__ import annotations

from dataclasses import replace

from typing_extensions import override

from .. import models
from ..parser import ParseState
from ..prompt import Json
from ..request import VendorRequest
from .chat_dialects import select_dialect

_OPENROUTER_CLAUDE_PREFIX = "anthropic/"


class ChatParseState(ParseState):
    """The state of a Chat Completions request. An unknown model follows its dialect, or else behaves like llama.cpp.

    Attributes:
        dialect: The behaviour of the server.
        is_claude: Whether the model is Claude through OpenRouter.
        has_tool_grammar: Whether a grammar limits calls to the request's `tools`.
        rendered_tools: The entries of the tool list at the start of the prompt.
    """

    def __init__(self, api_name: str, request: VendorRequest) -> None:
        super().__init__(api_name, request)
        self.dialect = select_dialect(request.model, request.headers)
        self.has_tool_grammar = self.dialect.has_tool_grammar and "tool_grammar" not in request.ignored_features
        self.rendered_tools: list[Json] = []
        self.is_claude = request.model.startswith(_OPENROUTER_CLAUDE_PREFIX)
        if self.is_claude:  # Anthropic's cache rule applies: entries are written only at breakpoints.
            claude = models.get_model_rules("anthropic", request.model)
            self.model = replace(
                self.model,
                cache_rule="markers",
                min_cacheable_tokens=claude.min_cacheable_tokens,
                context_window=claude.context_window,
            )
        elif not self.model.is_known:
            self.model = replace(self.model, cache_step_tokens=self.dialect.cache_step_tokens)

    @override
    def get_cache_shard(self, request_number: int) -> object:
        header = self.dialect.affinity_header
        return self.request.headers.get(header, request_number) if header else None
