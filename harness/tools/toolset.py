"""Groups of tools that are offered and retracted together."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from harness.model.content import replace_surrogates
from harness.model.errors import ConfigError
from harness.tools.tool import Tool, tool


class Toolset:
    """A group of tools that is offered and retracted as a unit, by the object or by its name."""

    instructions: str = ""

    def __init__(self, name: str, tools: Iterable[Tool | Callable[..., Any]] = (), *, instructions: str = "") -> None:
        """Define a toolset.

        Args:
            name: The name that `offer` and `retract` use.
            tools: The tools or functions in the group.
            instructions: The text that the model receives while the toolset is offered.

        Raises:
            ConfigError: `name` is empty, or an argument has the wrong type.
        """
        if not isinstance(name, str) or not name:
            raise ConfigError('The first argument must be a non-empty name, as in Toolset("files", [read, write]).')
        if not isinstance(tools, Iterable):
            raise ConfigError(f"The toolset {name!r} requires a list of tools, not {type(tools).__name__}.")
        if not isinstance(instructions, str):
            raise ConfigError(f"The instructions of {name!r} must be a string, not {type(instructions).__name__}.")
        self.name = name
        self.tools: Sequence[Tool] = tuple(tool(item) for item in tools)
        if instructions:
            self.instructions = replace_surrogates(instructions)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, {len(self.tools)} tools)"


class LiveToolset(Toolset):
    """A toolset that reassigns `tools` whenever they change, and has no tools while its source is unreachable.

    Sessions check `tools` before each request and call. On a name conflict, a tool is renamed to "toolset.name".
    """

    def __init__(self, name: str, tools: Iterable[Tool | Callable[..., Any]] = (), *, instructions: str = "") -> None:
        super().__init__(name, tools, instructions=instructions)
        self._invalid_tools: dict[str, str] = {}
        self._rejected_tools: dict[str, str] = {}

    @property
    def set_aside(self) -> dict[str, str]:
        """The tools that are excluded as invalid or unsupported: the reason for each, by name."""
        return {**self._rejected_tools, **self._invalid_tools}

    def reject_tool(self, name: str, reason: str) -> None:
        """Record that a session cannot use the tool `name`, with the `reason`."""
        self._rejected_tools[name] = reason

    def owns_tool(self, tool: Tool) -> bool:
        """Return whether `tool` is a member of this toolset, or a copy of one with other options."""
        if tool.handler is None:
            return tool in self.tools
        return any(tool.handler is member.handler and tool.name == member.name for member in self.tools)

    def attach_session(self, *, required: bool) -> None:
        """Register a session that uses this toolset. If `required`, raise unless the tools can be listed.

        This may block, and may be called from any thread.
        """

    def detach_session(self) -> None:
        """Unregister a session that `attach_session` registered."""
