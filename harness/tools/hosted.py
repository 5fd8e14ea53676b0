"""Hosted tools, which the vendor executes.

Their calls never pass through this library, so it cannot reject them. They can be retracted only through the vendor's
own API.
"""

import json
import re
from collections.abc import Iterable

from typing_extensions import override

from harness.model.content import JSON
from harness.model.errors import ConfigError
from harness.model.options import reject_credentials
from harness.tools.tool import Tool
from harness.tools.toolset import Toolset


class _HostedToolBase(Tool):
    """A tool without a handler. `spec` identifies the vendor's tool to the provider adapter."""

    spec: JSON

    def __init__(self, name: str, spec: JSON, destructive: bool = False) -> None:
        super().__init__(name, destructive=destructive)
        self.spec = spec

    @property
    @override
    def hosted(self) -> JSON:
        return self.spec


class WebSearch(_HostedToolBase):
    """The vendor's web search, as a tool named "web_search"."""

    def __init__(self) -> None:
        super().__init__("web_search", {"kind": "web_search"})


class HostedTool(_HostedToolBase):
    """Any other hosted tool, defined in each provider's own format: `HostedTool("code", gemini={"type": ...})`."""

    def __init__(self, name: str, *, destructive: bool = False, **entries: JSON) -> None:
        """Define a hosted tool.

        Args:
            name: The name that `offer` and `retract` use.
            destructive: Whether the tool is offered only by its own name or object, never as part of a toolset.
            **entries: The entry for the request's tool list, by provider name. Each must have a "type" key.

        Raises:
            ConfigError: `entries` is empty, or an entry has no "type" or contains credentials.
        """
        if not entries or not all(isinstance(entry, dict) and "type" in entry for entry in entries.values()):
            raise ConfigError(
                f'The hosted tool {name!r} requires an entry for each provider, as in openai={{"type": ...}}.'
            )
        reject_credentials(entries, f"The hosted tool {name!r}", "Use HostedMCP for a server that needs a token.")
        super().__init__(name, {"kind": "raw", "entries": json.loads(json.dumps(entries))}, destructive)


class HostedMCP(Toolset):
    """An MCP server that the vendor connects to. Its URL and token are never stored in a journal."""

    def __init__(self, name: str, *, url: str, token: str | None = None, tools: Iterable[str] = ()) -> None:
        """Define a hosted MCP server.

        Args:
            name: The server's name: a letter, followed by up to 63 letters, digits, "-" and "_".
            url: The server's URL, which the vendor must be able to reach.
            token: The bearer token that the vendor sends to the server.
            tools: The only tools to use, each named "server.tool". By default the entire server is one tool.

        Raises:
            ConfigError: `name` is invalid, or `tools` is a single string.
        """
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name):
            raise ConfigError(f"A hosted server's name must be 1 to 64 letters, digits, - and _, not {name!r}.")
        if isinstance(tools, str):
            raise ConfigError(f"tools= of the hosted server {name!r} must be a list of names, not a string.")
        spec = {"kind": "mcp", "server": name}
        members = [_HostedToolBase(f"{name}.{member}", {**spec, "tool": member}) for member in tools]
        if not members:
            members = [_HostedToolBase(name, spec)]
        super().__init__(name, members)
        self.address = (url, token)
