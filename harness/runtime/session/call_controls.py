"""The public members with which an application answers pending calls: approvals and external results."""

from harness.engine import commands
from harness.model.content import JSON
from harness.model.errors import ConfigError
from harness.model.messages import Call
from harness.runtime.components import SessionComponents
from harness.runtime.core.event_log import EventLog, atomic, atomic_and_saved
from harness.runtime.effects.drivers import run_to_result
from harness.runtime.tool_calls.authorization import copy_json_arguments
from harness.runtime.tool_calls.executor import list_pending_calls
from harness.runtime.tool_calls.external_results import convert_output, record_external_result


class CallControls:
    """The base of `SessionControls` that lists, approves, denies and completes pending calls."""

    _components: SessionComponents
    _event_log: EventLog

    @property
    def pending(self) -> list[Call]:
        """The calls that await `submit_result` if their `awaits_result` is true, and otherwise `approve` or `deny`."""
        return list_pending_calls(self._components.registry)

    def approve(self, call: Call | str, arguments: JSON | None = None) -> None:
        """Approve a pending call. It runs when the run continues, provided that its tool is still offered.

        Args:
            call: An item of `pending`, or its id.
            arguments: Replacement arguments. They are validated against the tool's schema when the call starts.

        Raises:
            StateError: The call is not pending.
            ConfigError: `arguments` is not a dict of JSON values.
            JournalError: The approval could not be saved, and is rolled back.
        """
        event_log, call_id = self._event_log, get_call_id(call)
        new_arguments = None if arguments is None else copy_json_arguments(arguments)
        event_log.apply_or_roll_back(
            lambda: commands.decide_call(event_log.engine, call_id, approved=True, arguments=new_arguments)
        )

    def deny(self, call: Call | str, reason: str = "") -> None:
        """Deny a pending call.

        Args:
            call: An item of `pending`, or its id.
            reason: Text that the model receives in the call's result.

        Raises:
            StateError: The call is not pending.
        """
        _record_denial(self._event_log, get_call_id(call), str(reason))

    def submit_result(self, call: Call | str, content: object, *, error: bool = False) -> None:
        """Record the result of an external tool's call. The model receives it when the run continues.

        Args:
            call: An item of `pending` whose `awaits_result` is true, or its id. Its tool may have been retracted since.
            content: Any value that a tool may return. An exception is recorded as an error result.
            error: Whether to record `content` as an error result.

        Raises:
            StateError: The call awaits no result, for example because it already has one, or the session is closed.
            ConfigError: `content` cannot be converted to a result.
            JournalError: The result could not be saved, and is rolled back.
            EndRun: A `harness_after_call` hook raised it. The result is recorded first.
        """
        components, call_id = self._components, get_call_id(call)
        pending_call = _get_external_call(self._event_log, call_id)
        parts, status, end_run = run_to_result(
            components.authorizer.review_result(pending_call, *convert_output(content, error))
        )
        self._event_log.apply_or_roll_back(
            lambda: record_external_result(components.registry, call_id, parts, is_error=status != "ok")
        )
        if end_run:
            raise end_run


def get_call_id(call: Call | str) -> str:
    """Return the id of `call`, which is a `Call` or an id. Raises `ConfigError` for any other type."""
    if not isinstance(call, Call | str):
        raise ConfigError(f"Pass one call at a time: an item of `pending` or its id, not {type(call).__name__}.")
    return call if isinstance(call, str) else call.id


@atomic
def _get_external_call(event_log: EventLog, call_id: str) -> Call:
    event_log.check_open()
    return commands.get_pending_call(event_log.engine, call_id, awaits_result=True).call


@atomic_and_saved
def _record_denial(event_log: EventLog, call_id: str, reason: str) -> None:
    commands.decide_call(event_log.engine, call_id, approved=False, reason=reason)
