"""The order, results, errors and timeouts of tool calls."""

import asyncio
import threading
import time

import pytest
from runtime_support import INTEGER_ARGUMENT_SCHEMA
from support import (
    OPUS,
    every_adapter,
    every_session_class,
    get_last_body_text,
    get_last_prompt,
    get_result_texts,
    resolve_result,
)

from harness import Tool, current_session
from harness.testing import Call, Reply


@every_adapter
@every_session_class
def test_failures_become_error_results_and_the_run_continues(create_session, sim, stub_tools, model, kind):
    tools = [
        stub_tools.create_tool("boom", lambda: 1 / 0),
        stub_tools.create_tool("count", parameters=INTEGER_ARGUMENT_SCHEMA),
        stub_tools.withheld,
        Tool("bare"),
    ]
    session = create_session(model, kind, tools=tools, offered=["boom", "count", "bare"])
    calls = [Call("boom"), Call("count", {"n": "x"}), Call("withheld"), Call("bare"), Call("count", {"n": 1})]
    sim.script(Reply(calls=calls), "Done.")
    assert resolve_result(session.run("Go.")).text == "Done."
    assert stub_tools.executed == ["boom", "count"]
    expected = ["ZeroDivisionError", 'n: "x" is not of type', "Available now: boom, count", "no handler", "count done"]
    for expected_text, text in zip(expected, get_result_texts(sim), strict=True):
        assert expected_text in text


@every_adapter
@every_session_class
def test_parallel_calls_overlap_and_results_are_in_call_order(create_session, sim, stub_tools, model, kind):
    second_ran = threading.Event()
    slow = stub_tools.create_tool("slow", lambda: f"overlapped: {second_ran.wait(5)}", parallel=True)
    quick = stub_tools.create_tool("quick", second_ran.set, parallel=True)
    sim.script(Reply(calls=[Call("slow"), Call("quick"), Call("after")]), "Done.")
    resolve_result(create_session(model, kind, tools=[slow, quick, stub_tools.after]).run("Go."))
    assert get_result_texts(sim) == ["overlapped: True", "(no output)", "after done"]


@every_adapter
def test_every_call_in_a_batch_gets_a_result_in_order(create_session, sim, stub_tools, model):
    sim.script(Reply(calls=[Call("a", id="c1"), Call("refused", id="c2"), Call("a", id="c3")]))
    create_session(model, tools=[stub_tools.a]).run("Go.")
    assert [block.label for block in get_last_prompt(sim).blocks[-3:]] == ["c1", "c2", "c3"]


@every_session_class
def test_an_async_tool_runs_and_cannot_mutate_the_history(create_session, sim, kind):
    async def clear_items(items):
        await asyncio.sleep(0)
        items.clear()
        return type(current_session()).__name__

    sim.script(Call("clear_items", {"items": ["kept"]}), "Done.")
    resolve_result(create_session(OPUS, kind, tools=[clear_items]).run("Go."))
    assert get_result_texts(sim) == [kind.__name__]
    assert "kept" in get_last_body_text(sim)


@every_adapter
@every_session_class
@pytest.mark.parametrize("blocking", [True, False])
def test_a_timeout_is_an_interruption_with_unknown_effect(create_session, sim, model, kind, blocking):
    release = threading.Event()

    async def hang():
        await asyncio.sleep(30)

    session = create_session(model, kind, tools=[Tool("hang", handler=release.wait if blocking else hang, timeout=0.1)])
    sim.script(Call("hang"), "Oh.", "Fine.")
    resolve_result(session.run("Go."))
    release.set()
    time.sleep(0.01)
    resolve_result(session.run("More."))
    (result_text,) = get_result_texts(sim)
    assert "timed out" in result_text
    assert "effect is unknown" in result_text


@every_adapter
def test_denied_interrupted_and_unstarted_calls_get_distinct_results(create_session, sim, stub_tools, model):
    def write():
        raise KeyboardInterrupt

    session = create_session(
        model,
        tools=[stub_tools.create_tool("pay", approval=True), stub_tools.create_tool("write", write), stub_tools.after],
        approve=lambda call: False,
    )
    sim.script(Reply(calls=[Call("pay"), Call("write"), Call("after")]))
    with pytest.raises(KeyboardInterrupt):
        session.run("Go.")
    session.run()
    expected = ["approval was refused", "effect is unknown", "never started"]
    for expected_text, text in zip(expected, get_result_texts(sim), strict=True):
        assert expected_text in text
    assert stub_tools.executed == ["write"]


@every_session_class
def test_stop_iteration_from_user_code_is_an_error_and_does_not_hang(create_session, sim, stub_tools, kind):
    def raise_stop_iteration(call=None):
        return next(iter(()))

    tools = [Tool("empty", handler=raise_stop_iteration), stub_tools.create_tool("pay", approval=True)]
    session = create_session(OPUS, kind, tools=tools, approve=raise_stop_iteration)
    sim.script(Call("empty"), Call("pay"))
    with pytest.raises(RuntimeError, match="StopIteration"):
        resolve_result(session.run("Go."))
    assert stub_tools.executed == []
    assert "failed" in get_result_texts(sim)[0]
