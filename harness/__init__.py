"""Offer and retract an agent's tools mid-conversation, on any model, with the prompt cache kept warm."""

import importlib
from typing import TYPE_CHECKING

from harness.model.content import Document, Image
from harness.model.deltas import ArgumentsDelta
from harness.model.errors import (
    AuthenticationError,
    BackOff,
    BudgetError,
    ConfigError,
    ContextWindowError,
    EndRun,
    HarnessError,
    JournalBusyError,
    JournalError,
    JournalExistsError,
    JournalNotFoundError,
    LimitError,
    MCPError,
    MediaError,
    OutputError,
    PluginError,
    ProviderError,
    RateLimitError,
    RefusalError,
    ReplyError,
    RequestError,
    SchemaError,
    StateError,
    StepLimitError,
    ToolError,
    UnavailableError,
    UnknownToolError,
)
from harness.model.messages import Call, Citation, Message, ToolResult
from harness.model.usage import Usage
from harness.providers.codec import ReasoningDelta, TextDelta
from harness.providers.endpoint_memory import EndpointMemory
from harness.runtime.loop.results import (
    CompactionFinished,
    CompactionStarted,
    MessageFinished,
    MessageStarted,
    Retry,
    RunResult,
    StepFinished,
    StepStarted,
    StreamEvent,
    SubAgentEvent,
    ToolsChanged,
)
from harness.runtime.mcp.server import MCPServer
from harness.runtime.session.conversation import Conversation
from harness.runtime.session.session import AsyncSession, Session, current_session
from harness.runtime.session.snapshot import ConversationSnapshot, aread_conversation, read_conversation
from harness.stores.store import Store
from harness.tools.context import Context
from harness.tools.hosted import HostedMCP, HostedTool, WebSearch
from harness.tools.search import Ranker, WordRanker
from harness.tools.skill import Skill
from harness.tools.tool import ClientDefinedTool, Tool, tool
from harness.tools.toolset import Toolset

__all__ = [
    "ArgumentsDelta",
    "AsyncSession",
    "AuthenticationError",
    "BackOff",
    "BudgetError",
    "Call",
    "Citation",
    "ClientDefinedTool",
    "CompactionFinished",
    "CompactionStarted",
    "ConfigError",
    "Context",
    "ContextWindowError",
    "Conversation",
    "ConversationSnapshot",
    "Document",
    "EndRun",
    "EndpointMemory",
    "HarnessError",
    "HostedMCP",
    "HostedTool",
    "Image",
    "JournalBusyError",
    "JournalError",
    "JournalExistsError",
    "JournalNotFoundError",
    "LimitError",
    "MCPError",
    "MCPServer",
    "MediaError",
    "Message",
    "MessageFinished",
    "MessageStarted",
    "OutputError",
    "PluginError",
    "ProviderError",
    "Ranker",
    "RateLimitError",
    "ReasoningDelta",
    "RefusalError",
    "ReplyError",
    "RequestError",
    "Retry",
    "RunResult",
    "SchemaError",
    "Session",
    "Skill",
    "StateError",
    "StepFinished",
    "StepLimitError",
    "StepStarted",
    "Store",
    "StreamEvent",
    "SubAgentEvent",
    "TextDelta",
    "Tool",
    "ToolError",
    "ToolResult",
    "ToolsChanged",
    "Toolset",
    "UnavailableError",
    "UnknownToolError",
    "Usage",
    "WebSearch",
    "WordRanker",
    "aread_conversation",
    "current_session",
    "read_conversation",
    "tool",
]


if TYPE_CHECKING:
    from harness import dropin as dropin
else:

    def __getattr__(name):
        """`harness.dropin` is imported lazily, because it imports an HTTP library."""
        if name != "dropin":
            raise AttributeError(f"module 'harness' has no attribute {name!r}")
        return importlib.import_module("harness.dropin")
