"""`fork()`, `child()` and `as_tool()` create and run sub-agents."""

import threading

import pytest
from support import (
    LONG_SYSTEM_PROMPT,
    OPUS,
    every_adapter,
    every_appending_model,
    every_session_class,
    get_last_prompt,
    get_result_texts,
    resolve_result,
)

from harness import Tool, current_session
from harness.testing import Call, Fault, Reply


@every_appending_model
@pytest.mark.parametrize("forks_in_tool", [False, True])
def test_a_fork_reads_the_parents_cache_and_never_changes_the_parent(
    create_session, sim, stub_tools, model, forks_in_tool
):
    def run_fork():
        fork = parent.fork(["a", "drop"])
        sim.script(Reply(calls=[Call("b"), Call("drop")]), "Forked.")
        return fork.run("A side task.").text

    drop = stub_tools.create_tool("drop", lambda: current_session().retract("a"))
    parent = create_session(
        model,
        tools=[stub_tools.a, stub_tools.b, drop, stub_tools.create_tool("branch", run_fork)],
        system=LONG_SYSTEM_PROMPT,
    )
    sim.script(*[Call("branch")] * forks_in_tool)
    parent.run("A shared detail.")
    if not forks_in_tool:
        run_fork()
    first, forked = sim.exchanges[:2]
    assert "A shared detail." in forked.prompt.text
    assert forked.usage.cache_read >= first.prompt.tokens - 2060
    assert "b" not in stub_tools.executed
    parent.run("Back.")
    assert "A side task." not in get_last_prompt(sim).text
    assert parent.offered == {"a", "b", "drop", "branch"}
    assert parent.usage.prompt == sum(exchange.prompt.tokens for exchange in sim.exchanges)


@every_adapter
@every_session_class
def test_a_child_starts_with_an_empty_history_and_runs_as_a_tool(create_session, sim, stub_tools, model, kind):
    tools = [stub_tools.a, stub_tools.b, stub_tools.create_tool("pay", approval=True)]
    parent = create_session(model, kind, tools=tools, offered=["a"], system="Parent.", approve=lambda call: False)
    parent.offer(parent.child(["b", "pay"], system="Child.").as_tool("ask", "Ask the child."))
    sim.script(Call("ask", {"task": "Find it."}), Reply(calls=[Call("b"), Call("pay")]), "Found.", "Done.")
    resolve_result(parent.run("A private detail."))
    child = sim.exchanges[1].prompt
    assert {name for name in child.visible if "harness" not in name} == {"b", "pay"}
    assert "Child." in child.text
    assert "private" not in child.text
    assert "Parent." not in child.text
    assert get_result_texts(sim) == ["Found."]
    assert stub_tools.executed == ["b"]


def test_the_nesting_depth_is_limited(create_session, sim, caplog):
    session = create_session(OPUS, tools=[Tool("split", handler=lambda: current_session().fork().run("Split.").text)])
    sim.respond = lambda prompt: prompt.results[-1].text if prompt.blocks[-1].kind == "result" else Call("split")
    assert "LimitError" in session.run("Split.").text
    assert "nest 8 deep" in caplog.text


def test_a_sub_agent_stops_when_its_call_times_out(create_session, sim, stub_tools):
    release, finished = threading.Event(), threading.Event()

    def delegate():
        try:
            current_session().child(["slow", "after"]).run("Work.")
        finally:
            finished.set()

    session = create_session(
        OPUS,
        tools=[
            Tool("delegate", handler=delegate, timeout=1),
            stub_tools.create_tool("slow", release.wait),
            stub_tools.after,
        ],
    )
    sim.script(Call("delegate"), Reply(calls=[Call("slow"), Call("after")]), "Gave up.")
    session.run("Go.")
    release.set()
    assert finished.wait(10)
    assert stub_tools.executed == ["slow"]
    assert len(sim.exchanges) == 3


def test_async_tools_nest_in_a_blocking_session(create_session, sim):
    async def get_inner_result():
        return "quick"

    async def run_child():
        return current_session().child(["inner"]).run("Work.").text

    session = create_session(OPUS, tools=[run_child, Tool("inner", handler=get_inner_result, timeout=5)])
    sim.script(Call("run_child"), Call("inner"), lambda prompt: prompt.results[0].text)
    session.run("Go.")
    assert get_result_texts(sim) == ["quick"]


def test_a_sub_agent_whose_request_fails_reports_its_partial_results(create_session, sim, stub_tools):
    session = create_session(OPUS, tools=[stub_tools.refund], max_retries=0)
    session.offer(session.child().as_tool("helper", "Helps."))
    sim.script(Call("helper", {"task": "Refund."}), Call("refund"), Fault(503))
    session.run("Go.")
    assert "refund done" in get_result_texts(sim)[0]
