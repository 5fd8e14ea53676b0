"""The public API for plugins. The built-in adapters import nothing else from `harness`.

See `docs/guides/plugins.md` for an introduction, and `examples/plugin` for a complete provider.
"""

from harness.engine.events import Event
from harness.model.content import JSON, Document, Image, Media, Part, text_of
from harness.model.deltas import ArgumentsDelta
from harness.model.messages import (
    LOADER,
    Addition,
    Call,
    Citation,
    Definition,
    Input,
    Receipt,
    Reply,
    Stop,
    ToolResult,
    alias,
)
from harness.model.schemas import nodes, portable, resolve, root_rules, subschemas
from harness.model.usage import Usage
from harness.planning.injected_text import escape_labels
from harness.planning.models.capabilities import Capabilities
from harness.planning.move import Move
from harness.planning.strategies import Situation, Strategy
from harness.providers.adapter import Adapter, Provider
from harness.providers.chat_converter import ChatConverter
from harness.providers.codec import (
    Assembler,
    Codec,
    Delta,
    MovedTextRole,
    ReasoningDelta,
    Request,
    TextDelta,
    ToolList,
    merge,
)
from harness.providers.error_classification import status_error
from harness.providers.event_framing import SSEFraming
from harness.providers.hookspecs import hookimpl
from harness.providers.log_format import LogFile, LogFormat, get_project_name, resolve_directory
from harness.providers.logged_request import LoggedChange, LoggedRequest, LogLocation, RequestPurpose, parse_timestamp
from harness.providers.splicer import Splicer, Unfamiliar
from harness.providers.splicer_types import Choice, ClientTool, Head, Item, Kind, Mending
from harness.providers.stream_filter import StreamFilter
from harness.providers.transport import Connection, Transport

__all__ = [  # noqa: RUF022 - The names are grouped by purpose.
    # Registration
    "hookimpl",
    "Adapter",
    "Provider",
    # Transport
    "Connection",
    "Transport",
    "status_error",
    "SSEFraming",
    # Request rendering
    "Codec",
    "Request",
    "Capabilities",
    "ToolList",
    "Definition",
    "LOADER",
    "Input",
    "Addition",
    "ToolResult",
    "JSON",
    "alias",
    "merge",
    "escape_labels",
    # Content
    "Part",
    "Media",
    "Image",
    "Document",
    "text_of",
    # Schemas
    "nodes",
    "subschemas",
    "resolve",
    "root_rules",
    "portable",
    # Response parsing
    "Reply",
    "Call",
    "Citation",
    "Stop",
    "Receipt",
    "Usage",
    "Assembler",
    "TextDelta",
    "ReasoningDelta",
    "ArgumentsDelta",
    "Delta",
    # The drop-in
    "Splicer",
    "Choice",
    "Kind",
    "Head",
    "Item",
    "ClientTool",
    "Mending",
    "MovedTextRole",
    "Unfamiliar",
    "StreamFilter",
    # The audit
    "ChatConverter",
    "LogFormat",
    "LogFile",
    "LoggedRequest",
    "LoggedChange",
    "RequestPurpose",
    "LogLocation",
    "parse_timestamp",
    "get_project_name",
    "resolve_directory",
    # Strategies and observers
    "Strategy",
    "Situation",
    "Move",
    "Event",
]
