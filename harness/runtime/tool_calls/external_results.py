"""Records the results of external tools, which the application runs."""

from harness.engine import commands
from harness.engine.events import NestedCallDecided
from harness.model.content import Part, to_result_parts
from harness.model.errors import ConfigError, ToolError
from harness.model.messages import ResultStatus
from harness.runtime.core.event_log import atomic
from harness.runtime.registry.tool_registry import ToolRegistry
from harness.runtime.tool_calls import history_tool
from harness.tools.failures import describe_failure


def convert_output(output: object, is_error: bool) -> tuple[tuple[Part, ...], ResultStatus]:
    """Return the content and status of a tool's `output` or exception. Raises `ConfigError` if it cannot be sent."""
    if isinstance(output, Exception):
        output, is_error = describe_failure(output), True
    elif isinstance(output, BaseException):
        output, is_error = type(output).__name__, True
    try:
        return to_result_parts(output), "error" if is_error else "ok"
    except ToolError as conversion_error:
        raise ConfigError(str(conversion_error)) from None


@atomic
def record_external_result(registry: ToolRegistry, call_id: str, content: tuple[Part, ...], *, is_error: bool) -> None:
    """Record the result of the pending call `call_id`. A sub-agent receives its call's result when the run continues.

    Raises:
        StateError: `call_id` does not await a result.
    """
    engine = registry.event_log.engine
    pending = commands.get_pending_call(engine, call_id, awaits_result=True)
    outer = pending.outer
    if outer.id == call_id:
        hint = history_tool.build_truncation_hint(registry, outer, content)
        commands.finish_call(engine, outer, content, "error" if is_error else "ok", hint)
    else:
        engine.record_event(NestedCallDecided(outer.id, pending.nested_call_id, approved=not is_error, content=content))
