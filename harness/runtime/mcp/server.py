"""An MCP server as a toolset."""

import asyncio
import functools
import logging
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Self
from urllib.parse import urlsplit

from typing_extensions import override

from harness.model.content import Part, text_of
from harness.model.errors import BackOff, ConfigError, MCPError, ToolError
from harness.runtime.mcp import failures, results, sdk
from harness.runtime.mcp.address import MCPAddress
from harness.runtime.mcp.listing import MCPToolListing
from harness.tools.approval import Approval, ApprovalRule
from harness.tools.tool import Tool, is_valid_timeout
from harness.tools.toolset import LiveToolset

if TYPE_CHECKING:
    from harness.runtime.mcp.connection import MCPConnection

log = logging.getLogger("harness")
CONNECT_TIMEOUT_SECONDS = 60
CONNECT_TIMEOUT_SECONDS_WITH_AUTH = 300  # Allows time for an interactive OAuth login.


@dataclass
class _MCPProcessState:
    """A server's per-process state. A forked child needs its own, because it inherits no threads."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    connection: "MCPConnection | None" = None


class MCPServer(LiveToolset):
    """The tools of an MCP server, as a toolset.

    It connects when a session first uses it, and disconnects when the last such session closes. As a context manager,
    it connects in advance and stays connected across sessions.
    """

    def __init__(
        self,
        name: str,
        *,
        command: Sequence[str | os.PathLike[str]] | None = None,
        url: str | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        headers: Mapping[str, str] | None = None,
        auth: Any = None,
        transport: Literal["http", "sse"] = "http",
        approval: Approval = False,
        include: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        timeout: float = 300,
        connect_timeout: float | None = None,
    ) -> None:
        """Configure the server, without connecting. Pass exactly one of `command` and `url`.

        Args:
            name: The toolset's name, which also qualifies conflicting tool names.
            command: The program and its arguments, for the stdio transport.
            url: The server's HTTP or HTTPS URL.
            env: Environment variables for `command`, in addition to a few basic ones such as `PATH`.
            cwd: The working directory for `command`.
            headers: HTTP headers for `url`.
            auth: One of the MCP SDK's auth objects, for OAuth.
            transport: "http" tries streamable HTTP and falls back to SSE. "sse" uses only SSE.
            approval: True to require approval for tools without `readOnlyHint`, or a predicate of `call`.
            include: The names of the only tools to use.
            exclude: The names of tools never to use.
            timeout: The timeout of each tool call, in seconds.
            connect_timeout: The timeout of each connection attempt and list refresh: 60 s, or 300 s with `auth`.

        Raises:
            ConfigError: An argument is invalid, or the MCP SDK is not installed.
        """
        super().__init__(name)
        sdk.require_sdk()
        if connect_timeout is None:
            connect_timeout = CONNECT_TIMEOUT_SECONDS if auth is None else CONNECT_TIMEOUT_SECONDS_WITH_AUTH
        if isinstance(command, str):
            raise self._build_config_error('requires command= as a list, as in ["uvx", "mcp-server-git"]')
        if isinstance(include, str) or isinstance(exclude, str):
            raise self._build_config_error("requires lists of names as include= and exclude=, not strings")
        if transport not in ("http", "sse"):
            raise self._build_config_error(f'requires "http" or "sse" as transport=, not {transport!r:.40}')
        if not all(map(is_valid_timeout, (timeout, connect_timeout))):
            raise self._build_config_error("requires finite seconds above 0 as timeout= and connect_timeout=")
        if not isinstance(approval, bool) and ApprovalRule.from_function(approval, name, ()).input_kind != "call":
            raise self._build_config_error("requires True, False or a function of `call` as approval=")

        self._address = MCPAddress(
            command=tuple(str(argument) for argument in command or ()),
            env=self._stringify_values(env),
            cwd=os.fspath(cwd) if cwd else None,
            url=(url or "").strip(),
            headers={key: value.strip() for key, value in self._stringify_values(headers).items()},
            auth=auth,
            sse=transport == "sse",
        )
        self._check_address()
        self._include = None if include is None else frozenset(include)
        self._exclude = frozenset(exclude)
        self._timeout = timeout
        self._connect_timeout = connect_timeout
        self._listing = MCPToolListing(self._call_tool, self._is_included, approval, timeout)
        self._reference_count = 0
        self._process_states: dict[int, _MCPProcessState] = {}

    @classmethod
    def from_config(
        cls,
        path: str | os.PathLike[str],
        *,
        approval: Approval = False,
        inputs: Mapping[str, str] | None = None,
        auth: Mapping[str, Any] | None = None,
    ) -> list[Self]:
        """Read the servers in a config file of Claude Desktop, Claude Code, Cursor, VS Code or Cline.

        Args:
            path: The JSON or YAML file. Connecting executes its commands, so it must be trusted.
            approval: The `approval=` of every server.
            inputs: The values of `${input:NAME}` placeholders, by name.
            auth: The `auth=` of each server, by its name.

        Returns:
            The enabled servers, not yet connected. An invalid entry is skipped with a warning.

        Raises:
            ConfigError: The file is invalid, or all its enabled entries are.
        """
        from harness.runtime.mcp.config import read_config

        sdk.require_sdk()
        return read_config(path, cls, approval=approval, inputs=inputs or {}, auth=auth or {})

    def _build_config_error(self, reason: str) -> ConfigError:
        return ConfigError(f"The MCP server {self.name!r} {reason}.")

    def _stringify_values(self, values: Mapping[str, object] | None) -> dict[str, str]:
        texts = {}
        for key, value in (values or {}).items():
            if value is None:  # Typically os.environ.get() of an unset variable.
                raise self._build_config_error(f"was given None as the value of {key!r}")
            texts[key] = str(value)
        return texts

    def _check_address(self) -> None:
        address = self._address
        if bool(address.command) == bool(address.url):
            raise self._build_config_error("requires either a command or a url, and not both")
        if address.url and not _is_http_url(address.url):
            raise self._build_config_error("requires a url that starts with http:// or https://")
        if address.command and address.auth is not None:
            raise self._build_config_error("has a command, so its credentials belong in env=, not auth=")
        if address.cwd and not os.path.isdir(address.cwd):
            raise self._build_config_error(f"has the cwd {address.cwd}, which is not a directory")
        for key, value in address.headers.items():
            if not (value.isascii() and value.isprintable()):
                raise self._build_config_error(f"has a control or non-ASCII character in its header {key!r}")

    @override
    def owns_tool(self, tool: Tool) -> bool:
        return isinstance(tool.handler, functools.partial) and tool.handler.func == self._call_tool

    @override
    def attach_session(self, *, required: bool) -> None:
        state = self._get_process_state()
        with state.lock:
            connection = self._ensure_connection(state)
            self._reference_count += 1
        try:
            connection.first_attempt.result()
            error_message = connection.error_message
            if error_message and required:
                raise MCPError(f"Cannot connect to the MCP server {self.name!r}: {error_message}")
        except BaseException:
            self.detach_session()
            raise

    @override
    def detach_session(self) -> None:
        state = self._get_process_state()
        with state.lock:
            self._reference_count = max(self._reference_count - 1, 0)
            if self._reference_count == 0 and state.connection:
                connection, state.connection = state.connection, None
                connection.close()

    def __enter__(self) -> Self:
        """Connect, and stay connected across sessions until the block exits.

        Raises:
            MCPError: The connection failed.
        """
        self.attach_session(required=True)
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach_session()

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.to_thread(self.detach_session)

    def _get_process_state(self) -> _MCPProcessState:
        return self._process_states.setdefault(os.getpid(), _MCPProcessState())

    def _ensure_connection(self, state: _MCPProcessState) -> "MCPConnection":
        """Return this process's connection, starting it if necessary. The caller must hold `state.lock`."""
        from harness.runtime.mcp.connection import MCPConnection

        if state.connection is None:
            state.connection = MCPConnection(self.name, self._address, self._connect_timeout, self._publish_tools)
        return state.connection

    def _is_included(self, name: str) -> bool:
        return name not in self._exclude and (self._include is None or name in self._include)

    def _publish_tools(self, entries: list[Any]) -> None:
        self._listing.update_tools(entries)
        for name, reason in self._listing.invalid_tools.items():
            if name not in self._invalid_tools:
                log.warning("The MCP server %r has an invalid tool, which is excluded. %s", self.name, reason)
        self._invalid_tools = self._listing.invalid_tools
        self.tools = self._listing.tools

    async def _call_tool(self, name: str, /, **arguments: Any) -> list[Part] | str:
        state = self._get_process_state()
        connection = state.connection
        if connection is None:
            if self._reference_count == 0:
                raise failures.build_server_down_error(self.name)
            with state.lock:  # The server was in use when this process was forked.
                connection = self._ensure_connection(state)

        result = await connection.call_tool(name, arguments, self._timeout)
        parts = results.convert_result(result)
        if result.get("isError"):
            texts = [part if isinstance(part, str) else f"[{part.media_type} content was left out.]" for part in parts]
            text = self._address.redact_credentials(text_of(texts)) or "The tool failed, and did not say why."
            if failures.is_rate_limit_message(text, arguments):
                raise BackOff(text, toolset=True)
            raise ToolError(text)
        if all(isinstance(part, str) for part in parts):
            return "\n".join(map(str, parts))
        return parts


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname)
