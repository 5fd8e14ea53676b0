"""Evaluates the application's `tool_filter`, and records the changes in its results."""

import copy
import logging
from collections.abc import Callable, Mapping
from typing import Any

from harness.engine.engine import Engine
from harness.engine.events import OfferAction, OfferChanged
from harness.model.errors import ConfigError
from harness.tools import signatures
from harness.tools.tool import Tool

logger = logging.getLogger("harness")
ToolPredicate = Callable[[Tool, Any], bool | None]
"""A function of a tool and the context value that returns True if the tool may be offered."""


class ToolFilter:
    """A `predicate`, and the `context` value that it receives. A session shares one instance with its sub-agents."""

    def __init__(self, predicate: ToolPredicate, context: Any) -> None:
        if not callable(predicate) or not signatures.accepts_arguments(predicate, 2):
            raise ConfigError("tool_filter= takes a function of two arguments, a Tool and the context value.")
        if signatures.is_async(predicate):
            raise ConfigError("tool_filter= cannot be async. Load the permissions beforehand, into the context value.")
        self._predicate, self._context = predicate, context
        self._is_evaluating = False

    def filter_tools(self, engine: Engine, tools: Mapping[str, Tool]) -> None:
        """Evaluate the predicate on `tools`, and record the results that changed. The caller must hold the lock."""
        if self._is_evaluating:  # The predicate has read a property of the session, such as `offered`.
            return
        self._is_evaluating = True
        try:
            rejected, errors = self._find_rejected(tools)
        finally:
            self._is_evaluating = False

        offers = engine.state.offers
        rejected -= offers.pinned
        newly_rejected = sorted(rejected - offers.filtered)
        if newly_rejected or not offers.has_filter:
            engine.record_event(OfferChanged(OfferAction.FILTER_OUT, tuple(newly_rejected)))
        if accepted := sorted((tools.keys() & offers.filtered) - rejected):
            engine.record_event(OfferChanged(OfferAction.FILTER_IN, tuple(accepted)))
        if failed := [name for name in newly_rejected if name in errors]:
            message = "tool_filter failed for %d tools, such as %r, so they are not offered."
            logger.warning(message, len(failed), failed[0], exc_info=errors[failed[0]])

    def _find_rejected(self, tools: Mapping[str, Tool]) -> tuple[set[str], dict[str, Exception]]:
        """Return the names for which the predicate does not return True, and the errors of those for which it fails."""
        predicate, context = self._predicate, self._context
        rejected, errors = set(), {}
        for name, tool in tools.items():
            try:
                result = predicate(tool if tool.name == name else _rename_tool(tool, name), context)
                if result is True:
                    continue
                if result:
                    raise TypeError(f"tool_filter must return True or False, not {type(result).__name__}.")
            except Exception as error:
                errors[name] = error
            rejected.add(name)
        return rejected, errors


def _rename_tool(tool: Tool, name: str) -> Tool:
    """Return a copy of an MCP server's `tool` under its qualified `name`, without compiling its schema again."""
    renamed = copy.copy(tool)
    object.__setattr__(renamed, "name", name)
    return renamed
