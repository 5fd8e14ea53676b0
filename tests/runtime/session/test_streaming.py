"""The events of `stream()`, and closing a stream early."""

import pytest
from support import collect_events, every_adapter, every_session_class, resolve_result

import harness
from harness import (
    ArgumentsDelta,
    AsyncSession,
    MessageFinished,
    MessageStarted,
    ReasoningDelta,
    RunResult,
    StepFinished,
    StepStarted,
    TextDelta,
    ToolResult,
    ToolsChanged,
)
from harness.testing import Call, Reply


@every_adapter
@every_session_class
def test_a_stream_yields_typed_events_in_order(create_session, sim, stub_tools, model, kind):
    session = create_session(
        model, kind, tools=[stub_tools.create_tool("files.read", lambda: session.retract("files.read"))]
    )
    sim.script(Reply("Looking.", [Call("files_read")]), Reply("All done now.", thinking="So that is it."))
    events = collect_events(session, "Go.")
    event_types = [type(event) for n, event in enumerate(events) if n == 0 or type(events[n - 1]) is not type(event)]
    assert [event_type for event_type in event_types if event_type is not ReasoningDelta] == [
        StepStarted, ToolsChanged, MessageStarted, TextDelta, ArgumentsDelta, MessageFinished,
        harness.Call, ToolResult, StepFinished,
        StepStarted, ToolsChanged, MessageStarted, TextDelta, MessageFinished, StepFinished, RunResult,
    ]  # fmt: skip
    assert "".join(event.text for event in events if isinstance(event, TextDelta)) == "Looking.All done now."
    assert "So that is it." in "".join(event.text for event in events if isinstance(event, ReasoningDelta))
    assert [event.call.name for event in events if isinstance(event, ToolResult)] == ["files.read"]
    assert [event.retracted for event in events if isinstance(event, ToolsChanged)] == [(), ("files.read",)]
    assert events[-1].text == "All done now."
    assert session.usage.output == sum(exchange.usage.output for exchange in sim.exchanges)


@every_adapter
@every_session_class
@pytest.mark.parametrize("break_event_type", [TextDelta, harness.Call])
def test_breaking_out_of_a_stream_leaves_a_usable_session(
    create_session, sim, stub_tools, model, kind, break_event_type
):
    session = create_session(model, kind, tools=[stub_tools.a])
    sim.script(Reply("Some words.", [Call("a")]), "Next.")
    stream = session.stream("Go.")

    async def break_and_run_again():
        async for event in stream:
            if isinstance(event, break_event_type):
                break
        return await session.run("Never mind.")

    if kind is AsyncSession:
        result = resolve_result(break_and_run_again())
    else:
        for event in stream:
            if isinstance(event, break_event_type):
                break
        result = session.run("Never mind.")
    assert result.text == "Next."
    assert stub_tools.executed == []
