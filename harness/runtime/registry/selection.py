"""The argument types that identify tools, and the resolved form of such arguments."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harness.model.errors import ConfigError
from harness.tools.tool import Tool
from harness.tools.toolset import Toolset

ToolLike = Tool | Toolset | Callable[..., Any] | str
Tools = ToolLike | Iterable["Tools"]
MAX_TOOLS = 50_000


class SelectedTool(NamedTuple):
    """A tool object, and the name of the toolset that owns it, if any."""

    tool: Tool
    toolset_name: str | None


@dataclass
class ToolSelection:
    """The tools and toolsets that the arguments of one operation, such as `offer()`, resolve to.

    Attributes:
        explicit_names: The tools that were passed individually, as objects or by name.
        member_names: The tools that were passed as members of a toolset.
        toolsets: The selected toolsets, by name.
        tools: The tools that were passed as objects, by their name in this session.
        overrides: The application's stricter copies of MCP tools, by server name and the server's name for the tool.
    """

    explicit_names: list[str] = field(default_factory=list)
    member_names: list[str] = field(default_factory=list)
    toolsets: dict[str, Toolset] = field(default_factory=dict)
    tools: dict[str, SelectedTool] = field(default_factory=dict)
    overrides: dict[tuple[str, str], Tool] = field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of all selected tools, without duplicates."""
        return tuple(dict.fromkeys([*self.explicit_names, *self.member_names]))


def flatten_tools(items: Any) -> Iterator[ToolLike]:
    """Yield each function, tool, toolset and name in the nested iterable `items`, or raise `ConfigError`."""
    if isinstance(items, str | Tool | Toolset) or callable(items):
        yield items
    elif isinstance(items, Iterable) and not isinstance(items, dict | bytes):
        for item in items:
            yield from flatten_tools(item)
    else:
        message = f"A tool must be a function, a Tool, a Toolset or a name, not {type(items).__name__}."
        if isinstance(items, dict):
            message += " Create one with Tool(name=, description=, parameters=, handler=)."
        raise ConfigError(message)
