"""The types and validation of the keyword arguments of sessions. `BaseSession.__init__` documents each argument."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, Literal, TypedDict

from harness.model.content import JSON
from harness.model.errors import ConfigError, suggest_closest
from harness.model.messages import Message
from harness.planning.models.table import CapabilityOverride
from harness.providers.endpoint_memory import EndpointMemory
from harness.runtime.core.session_tree import Clock
from harness.runtime.core.system_function import SystemPrompt
from harness.runtime.registry.selection import Tools
from harness.runtime.registry.tool_filter import ToolPredicate
from harness.runtime.tool_calls.executor import Approver
from harness.tools.search import Ranker

Messages = Iterable[Message] | Iterable[JSON]
Fallback = str | Mapping[str, Any]


class ModelOptions(TypedDict, total=False):
    """The keyword arguments of `switch()` and of each fallback."""

    strategy: str
    tool_choice: str | Sequence[str]
    effort: str | None
    max_tokens: int | None
    cache_ttl: str | int | None
    options: Mapping[str, Any]
    platform: str | None
    capabilities: CapabilityOverride | None
    client: Any
    base_url: str | None
    api_key: str | None
    headers: Mapping[str, str]
    timeout: float | None
    max_retries: int | None


class ConversationOptions(ModelOptions, total=False):
    """The keyword arguments of `Conversation()` and `Conversation.loads()`."""

    system: SystemPrompt
    tool_filter: ToolPredicate | None
    predeclare: bool
    max_steps: int
    max_result_chars: int
    budget: Decimal | float | str | None
    auto_compact: bool | Literal["cheapest"]
    keep_alive: bool
    plugins: Iterable[object]
    clock: Clock
    memory: EndpointMemory | None


class SessionOptions(ConversationOptions, total=False):
    """The keyword arguments of both new and resumed sessions."""

    findable: Tools
    ranker: Ranker | None
    approve: Approver | None
    context: Any
    fallback: Iterable[Fallback]


class ResumeOptions(SessionOptions, total=False):
    """The keyword arguments of `resume()` and `loads()`.

    `offered` and `messages` are accepted so that one dict of arguments can both create and resume a session. The stored
    offered set and history take precedence over them.
    """

    offered: Tools | None
    messages: Messages


_SESSION_ARGUMENT_NAMES = (*ResumeOptions.__annotations__, "model", "tools", "journal")
_SYSTEM_PROMPT_SYNONYMS = ("instructions", "instruction", "system_prompt", "system_instruction", "system_message")


def check_option_names(names: Iterable[str], options_type: type) -> None:
    """Raise `ConfigError` for a name that is not a key of the TypedDict `options_type`.

    Unknown keywords are never forwarded to the vendor, since a misspelled `offered=` would then offer every tool.
    """
    for name in names:
        if name in options_type.__annotations__:
            continue
        if name in _SESSION_ARGUMENT_NAMES:
            raise ConfigError(f"{name!r} is an argument of a new Session, and cannot be passed here.")
        if name in _SYSTEM_PROMPT_SYNONYMS:
            raise ConfigError(f"There is no argument {name!r}. Pass the system prompt as system=.")
        hint = (
            suggest_closest(name, _SESSION_ARGUMENT_NAMES)
            or f"Pass a vendor-specific request field as options={{{name!r}: ...}}."
        )
        raise ConfigError(f"There is no argument {name!r}. {hint}")
