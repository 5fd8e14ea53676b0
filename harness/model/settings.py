"""The stored settings of a conversation."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal

from harness.model.content import JSON
from harness.model.storage_keys import stored_as


@dataclass(frozen=True, slots=True)
class Settings:
    """The settings for all later requests. They are written to the journal, so they never contain a credential.

    Attributes:
        provider: The provider's name, such as "anthropic".
        model: The model id, without a provider prefix.
        platform: The platform that serves the model, such as "direct".
        host: The endpoint's bare host name.
        system: The system prompt.
        strategy: The name of the strategy that sends tool changes.
        predeclare: Whether withheld tools may be declared to the model in advance.
        effort: The reasoning effort, or None for the vendor's default.
        max_tokens: The output token limit of one reply, or None for the default.
        tool_choice: "auto", "none", "required", or the names of the tools of which one must be called.
        cache_ttl: The prompt cache TTL in seconds, or None to choose it automatically.
        options: Vendor-specific fields to merge into each request body.
        max_steps: The maximum number of requests in one run.
        budget: The spending limit in US dollars, or None for no limit.
        auto_compact: Whether to compact the history automatically. "cheapest" also compacts to reduce cost.
        keep_alive: Whether to send keep-alive requests that refresh the prompt cache.
        max_result_chars: The length at which a tool result's text is truncated.
        switch: In a session that is reopened for each step, the last `switch()`: its "from" and "to" models, and its
            "settings".
    """

    provider: str = field(metadata=stored_as("provider"))
    model: str = field(metadata=stored_as("model"))
    platform: str = field(metadata=stored_as("platform"))
    host: str = field(default="", metadata=stored_as("host"))
    system: str = field(default="", metadata=stored_as("system"))
    strategy: str = field(default="auto", metadata=stored_as("strategy"))
    predeclare: bool = field(default=False, metadata=stored_as("predeclare"))
    effort: str | None = field(default=None, metadata=stored_as("effort"))
    max_tokens: int | None = field(default=None, metadata=stored_as("max_tokens"))
    tool_choice: str | tuple[str, ...] = field(default="auto", metadata=stored_as("tool_choice"))
    cache_ttl: int | None = field(default=None, metadata=stored_as("cache_ttl"))
    options: JSON = field(default_factory=dict, metadata=stored_as("options"))
    max_steps: int = field(default=100, metadata=stored_as("max_steps"))
    budget: Decimal | None = field(default=None, metadata=stored_as("budget"))
    auto_compact: bool | Literal["cheapest"] = field(default=False, metadata=stored_as("auto_compact"))
    keep_alive: bool = field(default=False, metadata=stored_as("keep_alive"))
    max_result_chars: int = field(default=400_000, metadata=stored_as("max_result_chars"))
    switch: JSON = field(default_factory=dict, metadata=stored_as("switch"))
