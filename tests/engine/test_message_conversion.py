"""Listing, importing and exporting messages."""

import pytest
from engine.driver import EngineDriver, PassthroughCodec, format_items

from harness import ConfigError, Message
from harness.engine import commands, gate, message_conversion
from harness.engine.state import DEFAULT_TEMPLATES
from harness.model.messages import Call, Definition


def test_imported_messages_are_grouped_into_alternating_turns():
    driver, first, second = EngineDriver(), Call("1", "a"), Call("2", "b")
    messages = [
        Message("assistant", "Hello."),
        Message("user", "One."),
        Message("user", " "),
        Message("assistant", "Well", [first]),
        Message("assistant", "then", [second]),
        Message("user", "Two."),
        Message("tool", "", [second]),
    ]
    commands.import_history(driver.engine, messages)
    request = driver.plan_request()
    results = f"1={gate.RESULT_MISSING_MESSAGE} | 2=(no output)"
    assert format_items(request) == [
        DEFAULT_TEMPLATES.continuation_prompt,
        "Hello.",
        "One.",
        "Well\n\nthen<1><2>",
        f"{results} | Two.",
    ]
    assert [item.position for item in request.items[::2]] == [0, 1, 2]
    assert driver.history.call_ids == {"1", "2"}


def test_messages_use_application_tool_names_and_export_includes_pending_input():
    driver, dispatcher_arguments = EngineDriver(), {"name": "x_y", "arguments": {"n": 1}}
    driver.define_tools(Definition("x.y", "x_y"))
    calls = [Call("1", "x_y", {"name": "b"}), Call("2", "call_tool", dispatcher_arguments)]
    driver.run_exchange("Go.", calls=calls)
    driver.finish_call("1")
    driver.finish_call("2")
    assert message_conversion.list_messages(driver.state)[1].calls == (
        Call("1", "x.y", {"name": "b"}),
        Call("2", "x.y", {"n": 1}),
    )
    _, reply, results = message_conversion.export_messages(driver.state, PassthroughCodec())
    assert [call.name for call in reply.calls] == ["x_y", "x_y"]
    assert len(results.results) == 2


@pytest.mark.parametrize("result_ids", ["2", "11"])
def test_an_imported_result_requires_a_matching_open_call(result_ids):
    results = [Message("tool", "Done.", [Call(call_id, "a")]) for call_id in result_ids]
    with pytest.raises(ConfigError, match="has no such call"):
        commands.import_history(EngineDriver().engine, [Message("assistant", "", [Call("1", "a")]), *results])
