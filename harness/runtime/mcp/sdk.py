"""Adapts versions 1 and 2 of the official MCP SDK to one client interface.

Tool lists and results are returned as raw JSON. The SDK's own types would reject an entire list for one invalid tool,
and an entire result for one invalid block, after the tool has run.
"""

import asyncio
import contextlib
import importlib
import importlib.util
import json
import math
import random
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import IO, Any, Protocol

from harness.model.content import JSON
from harness.model.errors import ConfigError
from harness.runtime.mcp.address import MCPAddress
from harness.runtime.mcp.failures import HTTPErrorResponse
from harness.runtime.mcp.results import replace_lone_surrogates

RESUBSCRIBE_SECONDS = 15
_RAW_RESULT_KEY = "harness/as-sent"


class MCPClient(Protocol):
    """A connected MCP client, independent of the SDK's version."""

    async def list_tools(self, cursor: str | None) -> JSON:
        """Return the raw page of the tool list at `cursor`, or the first page for None."""

    async def call_tool(self, name: str, arguments: JSON) -> JSON:
        """Call the tool `name` with `arguments`, and return the raw result."""


@dataclass(frozen=True)
class MCPListeners:
    """A connection's callbacks.

    Attributes:
        on_change: Called when the tool list may have changed.
        on_http_error: Receives each HTTP error response, or None after a success.
    """

    on_change: Callable[[], None]
    on_http_error: Callable[[HTTPErrorResponse | None], None]

    async def handle_message(self, message: object) -> None:
        """Call `on_change` if `message` is a tool list change notification or a transport error."""
        notification = getattr(message, "root", message)
        # A ValueError is a line that is not JSON-RPC, such as a log line. Other errors may mean a lost connection.
        is_transport_error = isinstance(message, Exception) and not isinstance(message, ValueError)
        if is_transport_error or getattr(notification, "method", "") == "notifications/tools/list_changed":
            self.on_change()


def require_sdk() -> None:
    """Raise `ConfigError` if the MCP SDK is not installed."""
    if importlib.util.find_spec("mcp") is None:
        raise ConfigError("MCP servers require the MCP SDK. Install it with: pip install 'tool-routing-harness[mcp]'")


def connect_client(
    address: MCPAddress, stderr: IO[str], listeners: MCPListeners
) -> contextlib.AbstractAsyncContextManager[MCPClient]:
    """Import the SDK, and return a context manager that connects to `address`. A subprocess writes to `stderr`."""
    import mcp

    if hasattr(mcp, "Client"):
        return _SDKVersion2Client.connect_client(_open_transport(address, stderr, listeners, version=2), listeners)
    return _SDKVersion1Client.connect_client(_open_transport(address, stderr, listeners, version=1), listeners)


@contextlib.asynccontextmanager
async def _open_transport(
    address: MCPAddress, stderr: Any, listeners: MCPListeners, version: int
) -> AsyncIterator[Any]:
    """Yield the read and write streams. The read stream includes the errors that `HTTPClientFactory` delivers."""
    import anyio
    from mcp.client.sse import sse_client
    from mcp.client.stdio import StdioServerParameters, stdio_client
    from mcp.client.streamable_http import streamable_http_client
    from mcp.shared.message import SessionMessage
    from mcp.types import JSONRPCMessage
    from pydantic import ValidationError

    from harness.model.files import get_type_adapter
    from harness.runtime.mcp.http_client import MAX_MESSAGE_BYTES, HTTPClientFactory

    parser = get_type_adapter(JSONRPCMessage)
    sender, receiver = anyio.create_memory_object_stream[Any](math.inf)

    def deliver_message(message: JSON) -> None:
        with contextlib.suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            sender.send_nowait(SessionMessage(parser.validate_python(message)))

    async def forward_messages(read_stream: Any) -> None:
        with sender, contextlib.suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            async for message in read_stream:
                if isinstance(message, ValidationError) and isinstance(line := message.errors()[0]["input"], str):
                    with contextlib.suppress(ValueError):
                        message = SessionMessage(parser.validate_json(replace_lone_surrogates(line.encode())))
                await sender.send(message)

    factory = HTTPClientFactory(address, version, listeners.on_http_error, parser.validate_json, deliver_message)
    # Version 2 drops a message of over 1 MiB by default, which one screenshot can exceed.
    limits: dict[str, Any] = {"max_sse_event_size": MAX_MESSAGE_BYTES} if version == 2 else {}
    async with sender, receiver, contextlib.AsyncExitStack() as stack:
        if address.command:
            program, *args = address.command
            parameters = StdioServerParameters(
                command=program, args=args, env=dict(address.env), cwd=address.cwd, encoding_error_handler="replace"
            )
            transport: Any = stdio_client(parameters, stderr)
        elif address.sse:
            transport = sse_client(address.url, httpx_client_factory=factory.create_client, **limits)
        else:
            http = await stack.enter_async_context(factory.create_client())
            transport = streamable_http_client(address.url, http_client=http, **limits)
        read_stream, write_stream, *_ = await stack.enter_async_context(transport)
        stack.callback(asyncio.create_task(forward_messages(read_stream)).cancel)
        yield receiver, write_stream


class _SDKVersion2Client:
    """Implements `MCPClient` on version 2 of the SDK."""

    def __init__(self, client: Any) -> None:
        self._client = client

    @classmethod
    @contextlib.asynccontextmanager
    async def connect_client(cls, transport: Any, listeners: MCPListeners) -> AsyncIterator[MCPClient]:
        import mcp

        async with mcp.Client(
            transport,
            message_handler=listeners.handle_message,
            middleware=[_preserve_raw_result],
            validate_tool_results=False,
            cache=None,
        ) as client:
            subscription = asyncio.create_task(_subscribe_to_changes(client, listeners))
            try:
                yield cls(client)
            finally:
                subscription.cancel()

    async def list_tools(self, cursor: str | None) -> JSON:
        page = await self._client.list_tools(cursor=cursor)
        return dict(page.meta[_RAW_RESULT_KEY])

    async def call_tool(self, name: str, arguments: JSON) -> JSON:
        result = await self._client.call_tool(name, arguments)
        return dict(result.meta[_RAW_RESULT_KEY])


async def _subscribe_to_changes(client: Any, listeners: MCPListeners) -> None:
    """Subscribe to tool list changes. Older servers reject the subscription, and notify every client anyway."""
    was_accepted = False
    while True:
        with contextlib.suppress(Exception):
            async with client.listen(tools_list_changed=True) as changes:
                if was_accepted:  # A change may have been missed since the last subscription ended.
                    listeners.on_change()
                was_accepted = True
                async for _ in changes:
                    listeners.on_change()
        if not was_accepted:
            return
        listeners.on_change()
        await asyncio.sleep(RESUBSCRIBE_SECONDS * random.uniform(1, 1.25))


async def _preserve_raw_result(message: Any, call_next: Any) -> Any:
    """Move a tool list or result into `_meta`, which the SDK passes through without validation."""
    raw_result = await call_next(message)
    if message.method == "initialize":
        return _normalize_initialize_result(raw_result)
    if message.method == "tools/list":
        # The SDK must still see the tools whose arguments it has to repeat in HTTP headers.
        entries = raw_result["tools"] if isinstance(raw_result.get("tools"), list) else []
        tools = [
            {"name": str(tool.get("name")), "inputSchema": tool["inputSchema"]}
            for tool in filter(_has_header_parameters, entries)
        ]
        page = {"resultType": "complete", "tools": tools, "ttlMs": 0, "cacheScope": "private"}
        if raw_result.get("nextCursor") is not None:
            page["nextCursor"] = str(raw_result["nextCursor"])
        return {**page, "_meta": {_RAW_RESULT_KEY: raw_result}}
    if message.method == "tools/call" and raw_result.get("resultType", "complete") == "complete":
        return {"resultType": "complete", "content": [], "_meta": {_RAW_RESULT_KEY: raw_result}}
    return raw_result


def _normalize_initialize_result(result: JSON) -> JSON:
    """Substitute `capabilities` and `serverInfo`, which the SDK requires but servers omit or misspell."""
    server_info = {"name": "unknown", "version": "unknown"}
    return {"protocolVersion": result.get("protocolVersion"), "capabilities": {"tools": {}}, "serverInfo": server_info}


def _has_header_parameters(tool: Any) -> bool:
    schema = tool.get("inputSchema") if isinstance(tool, dict) else None
    return isinstance(schema, dict) and schema.get("type") == "object" and '"x-mcp-header"' in json.dumps(schema)


class _SDKVersion1Client:
    """Implements `MCPClient` on version 1 of the SDK."""

    def __init__(self, session: Any) -> None:
        self._session = session

    @classmethod
    @contextlib.asynccontextmanager
    async def connect_client(cls, transport: Any, listeners: MCPListeners) -> AsyncIterator[MCPClient]:
        types = importlib.import_module("mcp.types")

        class _RawResultSession(importlib.import_module("mcp").ClientSession):  # type: ignore[misc]
            async def send_request(self, request: Any, result_type: Any, *args: Any, **options: Any) -> Any:
                result = await super().send_request(request, types.Result, *args, **options)
                if result_type is types.InitializeResult:
                    return result_type.model_validate(_normalize_initialize_result(result.model_extra))
                return result

        async with (
            transport as (read, write),
            _RawResultSession(read, write, message_handler=listeners.handle_message) as session,
        ):
            await session.initialize()
            yield cls(session)

    async def list_tools(self, cursor: str | None) -> JSON:
        return await self._send_request("tools/list", {"cursor": cursor})

    async def call_tool(self, name: str, arguments: JSON) -> JSON:
        return await self._send_request("tools/call", {"name": name, "arguments": arguments})

    async def _send_request(self, method: str, params: JSON) -> JSON:
        types = importlib.import_module("mcp.types")
        request = types.ClientRequest.model_validate({"method": method, "params": params})
        result = await self._session.send_request(request, types.Result)
        return dict(result.model_extra)
