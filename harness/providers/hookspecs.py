"""The hooks that a plugin can implement. Mark each implementation with `@hookimpl`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pluggy

from harness.model.content import JSON, text_of, to_result_parts
from harness.model.messages import Call
from harness.planning.strategies import Strategy
from harness.providers.adapter import Adapter
from harness.providers.log_format import LogFormat

hookspec = pluggy.HookspecMarker("harness")
hookimpl = pluggy.HookimplMarker("harness")


@hookspec
def harness_providers() -> Iterable[type[Adapter]]:  # type: ignore[empty-body]
    """Register providers, which users select with "name:model".

    Import the vendor's SDK inside the provider's methods, since every installed plugin is loaded for every session.

    Returns:
        Subclasses of `Provider` or `Adapter`.
    """


@hookspec
def harness_capabilities() -> Iterable[Mapping[str, Any]]:  # type: ignore[empty-body]
    """Register capability rules, which apply after the built-in rules and before the user's.

    `harness models` lists the models that the rules name.

    Returns:
        Rules in the format of `capabilities.yaml`, optionally with a `price`.
    """


@hookspec
def harness_strategies() -> Iterable[Strategy]:  # type: ignore[empty-body]
    """Register strategies, which users select by name. `auto` never selects one.

    Returns:
        Instances of `Strategy`.
    """


@hookspec
def harness_log_formats() -> Iterable[LogFormat]:  # type: ignore[empty-body]
    """Register log formats, which `harness audit` and `harness bench --log` read. Only those commands call the hook.

    Returns:
        Instances of `LogFormat`.
    """


@hookspec
def harness_event(event: Any, conversation: str) -> None:
    """Observe an event after it is recorded and, if the session has a journal, stored.

    The hook runs under the lock that a session shares with its sub-agents, so it must return quickly and must not call
    any of their methods. An exception is logged, and the run continues.

    Args:
        event: The `Event`.
        conversation: An id that is distinct for each session and sub-agent.
    """


# The hooks below run outside the lock, and may be async. Each can raise `EndRun`; any other exception stops the run.


@hookspec
def harness_before_request(session: Any) -> object:
    """Run before each request is planned. Tool changes, messages and model switches apply to that request.

    Args:
        session: The session or sub-agent that sends the request.
    """


@hookspec
def harness_edit_request(session: Any, body: JSON) -> object:
    """Modify a request body before it is sent. The stored history is not affected.

    Args:
        session: The session or sub-agent that sends the request.
        body: A copy of the request body, to modify in place.
    """


@hookspec
def harness_before_call(session: Any, call: Call) -> object:
    """Inspect, modify or reject a tool call before it runs.

    The gate validates the call before and after this hook, and any approval follows. If the call then waits, the hook
    runs again just before the call starts, with the original arguments.

    Args:
        session: The session or sub-agent that runs the call.
        call: The call. `call.arguments` can be modified in place.

    Raises:
        ToolError: To reject the call. The model receives the message as the call's result.
    """


@hookspec
def harness_after_call(session: Any, call: Call, outcome: "Outcome") -> object:
    """Inspect or modify a tool's result before it is stored or sent to the model.

    Args:
        session: The session or sub-agent that ran the call.
        call: The call.
        outcome: The result, to modify in place.
    """


@dataclass
class Outcome:
    """The mutable result of a tool call, as passed to `harness_after_call`.

    Attributes:
        content: The result as text, or as a list of text and media. It can be set to any value that a tool may return.
        is_error: Whether the result is reported to the model as an error.
    """

    content: Any
    is_error: bool = False

    @property
    def text(self) -> str:
        """The text parts of `content`, joined."""
        return text_of(to_result_parts(self.content))
