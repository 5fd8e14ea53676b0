"""Assertions about an agent's tools and its prompt cache, which hold or fail in the same way on every provider."""

import re
from collections.abc import Callable

from harness.model.messages import alias
from harness.runtime.session.controls import SessionControls
from harness.simulator import Simulator
from harness.tools.tool import Tool

ToolReference = str | Tool | Callable[..., object]


def assert_never_shown(simulator: Simulator, tool: ToolReference) -> None:
    """Assert that no request showed the model a tool's definition: in a tool list, in a tool change or as text.

    Args:
        simulator: The simulator that received the requests, from sessions, sub-agents or any other client.
        tool: The tool, its function or its name.

    Raises:
        AssertionError: A request showed the tool, or the simulator received no request.
    """
    __tracebackhide__ = True
    if not simulator.exchanges:
        raise AssertionError("The simulator received no request, so there is nothing to check.")
    name = _get_tool_name(tool)
    wire_names = {name, alias(name), alias(name, taken=True)}
    definition_pattern = re.compile(
        rf'"name":\s*"({"|".join(map(re.escape, wire_names))})",\s*"(description|parameters)"'
    )
    for number, exchange in enumerate(simulator.exchanges, 1):
        if wire_names & exchange.prompt.visible or definition_pattern.search(exchange.prompt.text):
            raise AssertionError(f"Request {number} showed the model the tool {name!r}.")


def assert_never_run(session: SessionControls, tool: ToolReference) -> None:
    """Assert that a tool was not run by a session or its sub-agents, and not handed out as an external call.

    A call that was rejected or denied did not run. From before a session was resumed, only its history is checked.

    Args:
        session: A `Session`, `AsyncSession` or `Conversation`.
        tool: The tool, its function or its name.

    Raises:
        AssertionError: The tool was run, or the session has no such tool.
    """
    __tracebackhide__ = True
    name = _get_tool_name(tool)
    if name not in session.known:
        raise AssertionError(f"The session has no tool named {name!r}, so there is nothing to check.")
    started_names = set(session._components.event_log.tree.started_tool_names)  # noqa: SLF001
    for message in session.messages:
        if message.role == "tool" and message.status in ("ok", "interrupted"):
            started_names.add(message.calls[0].name)
    if name in started_names:
        raise AssertionError(f"The tool {name!r} was run.")


def assert_no_cache_miss(session: SessionControls) -> None:
    """Assert that no request of a session rewrote the prompt prefix, or read less of it from the cache than expected.

    It uses the usage that the server reported, so it also works on a real server and on a plugin's provider.

    Args:
        session: A `Session`, `AsyncSession` or `Conversation`.

    Raises:
        AssertionError: A request missed the cache, or the session has no two requests with cached token counts.
    """
    __tracebackhide__ = True
    checked_count = 0
    for number, request in enumerate(session.requests, 1):
        if request.rewrite and checked_count:
            raise AssertionError(f"Request {number} rewrote the prompt prefix: {request.move.why}.")
        if request.bill and request.bill.miss_reason:
            raise AssertionError(
                f"Request {number} missed {request.bill.missed_tokens:,} cached tokens: {request.bill.miss_reason}."
            )
        checked_count += bool(request.bill and request.bill.usage.cache_read is not None)
    if checked_count < 2:
        raise AssertionError("The session has no two requests with cached token counts, so there is nothing to check.")


def _get_tool_name(tool: ToolReference) -> str:
    if isinstance(tool, str):
        return tool
    return tool.name if isinstance(tool, Tool) else tool.__name__
