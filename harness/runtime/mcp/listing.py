"""Converts the entries of an MCP server's tool list to `Tool` objects."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from harness.model.content import JSON
from harness.model.errors import HarnessError
from harness.tools.approval import Approval
from harness.tools.tool import Tool


@dataclass
class MCPToolListing:
    """The valid tools of a server's latest list, and the error message for each invalid one.

    A server's hints are untrusted, so a later list can only make them stricter: a tool that was ever destructive
    remains so, and one that ever lacked `readOnlyHint` is never treated as read-only.
    """

    call_tool: Callable[..., Any]
    is_included: Callable[[str], bool]
    approval: Approval
    timeout: float

    tools: tuple[Tool, ...] = ()
    invalid_tools: dict[str, str] = field(default_factory=dict)
    _entries: list[Any] = field(default_factory=list)
    _destructive_names: set[str] = field(default_factory=set)
    _mutating_names: set[str] = field(default_factory=set)

    def update_tools(self, entries: list[Any]) -> None:
        """Rebuild `tools` from `entries` if they changed. Sessions detect a change by the identity of `tools`."""
        if entries == self._entries:
            return
        entries_by_name: dict[str, JSON] = {}
        invalid_tools: dict[str, str] = {}
        server_has_hints = any(key.endswith("Hint") for entry in entries for key in _get_hints(entry))
        for position, entry in enumerate(entries, start=1):
            if not isinstance(entry, dict) or not isinstance(entry.get("name"), str):
                invalid_tools[f"entry {position}"] = f"Entry {position} of the list has no name."
            elif self.is_included(entry["name"]):
                self._record_hints(entry, server_has_hints)
                entries_by_name[entry["name"]] = entry

        tools = []
        for name, entry in entries_by_name.items():
            try:
                tools.append(self._build_tool(name, entry))
            except HarnessError as error:
                invalid_tools[name] = str(error)
        self._entries, self.tools, self.invalid_tools = entries, tuple(tools), invalid_tools

    def _record_hints(self, entry: JSON, server_has_hints: bool) -> None:
        hints = _get_hints(entry)
        if hints.get("readOnlyHint") is True:
            return
        self._mutating_names.add(entry["name"])
        # The specification's default is destructive. On a server without any hints, that would withhold every tool.
        if server_has_hints and hints.get("destructiveHint") is not False:
            self._destructive_names.add(entry["name"])

    def _build_tool(self, name: str, entry: JSON) -> Tool:
        annotations = _get_hints(entry)
        if name in self._mutating_names and "readOnlyHint" in annotations:
            annotations["readOnlyHint"] = False
        if name in self._destructive_names:
            annotations["destructiveHint"] = True
        approval = self.approval
        if approval is True and name not in self._mutating_names:
            approval = False
        return Tool(
            name,
            entry.get("description") or entry.get("title") or "",
            entry.get("inputSchema") or {"type": "object", "properties": {}},
            functools.partial(self.call_tool, name),
            destructive=name in self._destructive_names,
            approval=approval,
            timeout=self.timeout,
            annotations=annotations,
        )


def _get_hints(entry: Any) -> JSON:
    annotations = entry.get("annotations") if isinstance(entry, dict) else None
    if not isinstance(annotations, dict):
        return {}
    return {key: value for key, value in annotations.items() if value is not None}
