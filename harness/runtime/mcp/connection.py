"""Maintains the connection to one MCP server on a dedicated thread: lists tools, tracks changes and reconnects."""

import asyncio
import logging
import math
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import replace
from typing import Any

import anyio

from harness.model.content import JSON
from harness.model.errors import BackOff, ToolError, UnknownEffect
from harness.runtime.effects.threads import start_portal
from harness.runtime.mcp import failures, sdk
from harness.runtime.mcp.address import MCPAddress
from harness.runtime.mcp.failures import HTTPErrorResponse
from harness.runtime.mcp.pagination import fetch_tool_list
from harness.runtime.mcp.refresh import RefreshSchedule, add_jitter
from harness.runtime.mcp.stderr import StderrTail, format_stderr_tail

log = logging.getLogger("harness")
INITIAL_BACKOFF_SECONDS = 0.25
MAX_BACKOFF_SECONDS = 30.0
REFRESH_WAIT_SECONDS = 2.0
DISCONNECT_TIMEOUT_SECONDS = 3.0
STOP_TIMEOUT_SECONDS = 10.0


class MCPConnection:
    """A connection that starts on construction, and passes each tool list to `publish_tools`, or [] during an outage.

    Public methods are called from other threads. Private methods run on the connection's event loop.

    Attributes:
        first_attempt: Completes when the first connection attempt has succeeded or failed.
        error_message: The cause of the current outage, or "".
    """

    def __init__(
        self, name: str, address: MCPAddress, timeout: float, publish_tools: Callable[[list[Any]], None]
    ) -> None:
        self._name = name
        self._address = address
        self._timeout = timeout
        self._publish_tools = publish_tools
        self.error_message = ""
        self.first_attempt: Future[None] = Future()
        self.first_attempt.set_running_or_notify_cancel()  # Prevents one waiter from cancelling the shared future.

        self._client: sdk.MCPClient | None = None
        self._http_error: HTTPErrorResponse | None = None
        self._is_stopping = False
        self._refresh_scope: anyio.CancelScope | None = None
        self._call_scopes: set[anyio.CancelScope] = set()
        self._schedule = RefreshSchedule()
        self._session_renewal: asyncio.Event | None = None
        self._is_available = False
        self._list_warning = ""

        self._portal, self._thread = start_portal("harness-mcp")
        self._task = self._portal.start_task_soon(self._maintain_connection)
        self._task.add_done_callback(self._handle_task_exit)

    def close(self) -> None:
        """Disconnect gracefully if connected, then cancel the remaining tasks and join the thread."""
        self._is_stopping = True
        if self._client is not None:
            self._portal.call(self._drop_connection)
            wait([self._task], DISCONNECT_TIMEOUT_SECONDS)
        self._portal.call(self._portal.stop, True)
        self._thread.join(STOP_TIMEOUT_SECONDS)

    async def call_tool(self, name: str, arguments: JSON, timeout: float) -> JSON:
        """Call the tool `name` and return the raw JSON result. This can be awaited on any event loop."""
        await asyncio.wrap_future(self.first_attempt)
        try:
            future = self._portal.start_task_soon(self._execute_call, name, arguments, timeout)
        except RuntimeError:  # The portal has stopped.
            raise failures.build_server_down_error(self._name) from None
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            raise UnknownEffect("The server was stopped during the call, so its effect is unknown.") from None

    def _handle_task_exit(self, task: "Future[None]") -> None:
        self._publish_tools([])
        if task.cancelled() or task.exception() is None:
            self._set_error_message("it was stopped.")
        else:
            self._set_error_message(f"its connection failed with {task.exception()!r}.")

    async def _maintain_connection(self) -> None:
        backoff_seconds = INITIAL_BACKOFF_SECONDS
        while True:
            start_time = anyio.current_time()
            was_connected, error_message = await self._run_connection(self._address)
            if not was_connected and self._http_error and self._http_error.suggests_sse and not self._address.sse:
                # The specification prescribes this fallback to detect the legacy SSE transport.
                was_connected, sse_error_message = await self._run_connection(replace(self._address, sse=True))
                error_message = sse_error_message if was_connected else error_message
            if self._is_stopping:
                return
            if was_connected and self._session_renewal:
                continue
            self._report_outage(error_message)

            if was_connected and anyio.current_time() - start_time > MAX_BACKOFF_SECONDS:
                backoff_seconds = INITIAL_BACKOFF_SECONDS
            retry_after = self._http_error.retry_after if self._http_error else 0
            await anyio.sleep(add_jitter(max(backoff_seconds, retry_after)))
            backoff_seconds = min(2 * backoff_seconds, MAX_BACKOFF_SECONDS)

    async def _run_connection(self, address: MCPAddress) -> tuple[bool, str]:
        """Connect, and run until the connection fails. Return whether it was established, and the error message."""
        self._http_error = self._refresh_scope = None
        stderr = StderrTail()
        listeners = sdk.MCPListeners(self._schedule.mark_stale, self._record_http_error)
        was_connected = False
        cause = "it closed the connection"
        try:
            # This imports the SDK, which must not count toward the timeout.
            client_context = sdk.connect_client(address, stderr.pipe, listeners)
            with anyio.fail_after(self._timeout) as timeout_scope:
                async with client_context as client:
                    try:
                        with self._schedule.track_refresh():
                            await self._refresh_tool_list(client)
                        timeout_scope.deadline = math.inf
                        self._client, was_connected = client, True
                        self._end_session_renewal()
                        self._set_error_message("")
                        with anyio.CancelScope() as self._refresh_scope:
                            await self._watch_tool_list(client, address)
                    finally:
                        self._drop_connection()
                        timeout_scope.deadline = anyio.current_time() + STOP_TIMEOUT_SECONDS
        except Exception as error:
            cause = failures.describe_error(error, self._http_error, address)
        finally:
            output = stderr.close()
        return was_connected, f"{cause}.{format_stderr_tail(address.redact_credentials(output))}"

    async def _watch_tool_list(self, client: sdk.MCPClient, address: MCPAddress) -> None:
        """Refresh the tool list until that fails while no call runs. A failure never cancels a call."""
        while True:
            await self._schedule.wait_until_due(is_busy=lambda: bool(self._call_scopes))
            with self._schedule.track_refresh():
                try:
                    with anyio.fail_after(self._timeout):
                        await self._refresh_tool_list(client)
                    self._set_error_message("")
                except Exception as error:
                    http_error = self._http_error = failures.get_http_error(error)
                    self._schedule.record_failure(http_error.retry_after if http_error else 0)
                    if http_error and http_error.status == 429:
                        continue
                    if http_error and http_error.is_session_expired:
                        self._request_session_renewal()
                    if not self._call_scopes:
                        self._drop_connection()
                        raise
                    # Many servers handle no other request during a call, so a timeout is not an outage.
                    if not self._session_renewal and not isinstance(error, TimeoutError):
                        self._report_outage(f"{failures.describe_error(error, http_error, address)}.")

    async def _refresh_tool_list(self, client: sdk.MCPClient) -> None:
        tool_list = await fetch_tool_list(client)
        if tool_list.warning and tool_list.warning != self._list_warning:
            log.warning("The MCP server %r: %s.", self._name, tool_list.warning)
        self._list_warning = tool_list.warning
        self._publish_tools(tool_list.entries)
        self._schedule.record_success(tool_list.ttl_seconds)
        self._is_available = True

    def _drop_connection(self) -> None:
        self._client = None
        if not self._session_renewal:
            self._publish_tools([])
        self._schedule.release_waiters()
        if self._refresh_scope:
            self._refresh_scope.cancel()
        for call_scope in self._call_scopes:
            call_scope.cancel()

    def _set_error_message(self, error_message: str) -> None:
        self.error_message = error_message
        if not self.first_attempt.done():
            self.first_attempt.set_result(None)

    def _report_outage(self, error_message: str) -> None:
        if self._is_available:
            message = "The MCP server %r is down, and its tools are retracted until it recovers: %s"
            log.warning(message, self._name, error_message)
        self._is_available = False
        self._publish_tools([])
        self._end_session_renewal()
        self._set_error_message(error_message)

    def _record_http_error(self, http_error: HTTPErrorResponse | None) -> None:
        """Keep `http_error` during the handshake, where the SDK's errors omit the HTTP status."""
        if self._refresh_scope is None:
            self._http_error = http_error

    def _request_session_renewal(self) -> None:
        """Reconnect once no call runs. Until then the tools stay offered, and new calls wait."""
        self._session_renewal = self._session_renewal or asyncio.Event()

    def _end_session_renewal(self) -> None:
        if self._session_renewal:
            self._session_renewal.set()
        self._session_renewal = None

    async def _execute_call(self, name: str, arguments: JSON, timeout: float) -> JSON:
        deadline = anyio.current_time() + timeout
        try:
            try:
                result = await self._send_call(name, arguments)
            except Exception as error:
                http_error = failures.get_http_error(error)
                if not (http_error and http_error.is_session_expired):
                    raise
                result = await self._send_call(name, arguments)
        except ToolError:
            raise
        except Exception as error:
            failure = failures.convert_call_error(error, arguments, self._address)
            if not isinstance(failure, BackOff):
                self._schedule.mark_stale()
                await self._wait_for_refresh(deadline)
            raise failure from None
        await self._wait_for_refresh(deadline)
        return result

    async def _send_call(self, name: str, arguments: JSON) -> JSON:
        if self._session_renewal:
            await self._session_renewal.wait()
        client = self._client
        if client is None:
            raise failures.build_server_down_error(self._name)
        with anyio.CancelScope() as call_scope:
            self._call_scopes.add(call_scope)
            try:
                return await client.call_tool(name, arguments)
            except Exception as error:
                http_error = failures.get_http_error(error)
                if http_error and http_error.is_session_expired and self._client is client:
                    self._request_session_renewal()
                raise
            finally:
                self._call_scopes.discard(call_scope)
                if self._session_renewal and not self._call_scopes:
                    self._drop_connection()
        raise anyio.ClosedResourceError

    async def _wait_for_refresh(self, deadline: float) -> None:
        """Wait briefly for a tool list refresh after a call, but return early enough to meet `deadline`."""
        if self._client is not None:
            if not self._is_available:  # The server may have failed only because it was busy with the call.
                self._schedule.mark_stale()
            with anyio.move_on_after(min(REFRESH_WAIT_SECONDS, (deadline - anyio.current_time()) / 2)):
                await self._schedule.wait_until_fresh()
