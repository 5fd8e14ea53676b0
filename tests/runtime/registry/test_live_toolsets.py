"""Toolsets whose tools change at run time, as an MCP server's do."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from support import OPUS, get_result_texts

from harness import Tool
from harness.runtime.registry import catalog, selector
from harness.testing import Call
from harness.tools.toolset import LiveToolset


class StubServer(LiveToolset):
    def __init__(self, name, tools):
        super().__init__(name, tools)
        self.tools = list(self.tools)


@pytest.mark.parametrize("registration", ["offer", "beside", "before"])
def test_an_approval_rule_on_a_servers_tool_persists_and_creates_no_duplicate(
    create_session, sim, stub_tools, registration
):
    server = StubServer("srv", [stub_tools.pay, stub_tools.look])
    guarded = replace(stub_tools.pay, approval=True)
    tools, later_tools = {
        "offer": ([server], guarded),
        "beside": ([guarded, server], ()),
        "before": ([guarded], server),
    }[registration]
    session = create_session(OPUS, tools=tools)
    session.offer(later_tools)
    server.tools = [replace(stub_tools.pay, description="Updated."), stub_tools.look]
    session.offer(server, server.tools[0])
    assert session.offered == {"pay", "look"}
    assert session.known == {"pay", "look"}
    sim.script(Call("pay"))
    assert session.run("Go.").stop == "approval"
    assert stub_tools.executed == []


def test_a_name_collision_excludes_only_the_colliding_tool(create_session, sim, stub_tools):
    local = Tool("x", handler=lambda: "local")
    server = StubServer("srv", [stub_tools.x, stub_tools.create_tool("srv.x"), stub_tools.other])
    session = create_session(OPUS, tools=[local, server])
    server.tools = list(server.tools)
    assert session.offered == {"x", "srv.x", "other"}
    assert list(server.set_aside) == ["x"]
    sim.script(Call("x"), Call("srv_x"))
    session.run("Go.")
    session.retract(server)
    assert get_result_texts(sim) == ["local", "srv.x done"]
    assert session.offered == {"x"}


def test_a_server_that_exceeds_the_tool_limit_loses_only_its_last_tools(create_session, stub_tools, monkeypatch):
    for module in (catalog, selector):
        monkeypatch.setattr(module, "MAX_TOOLS", 3)
    server = StubServer("srv", [stub_tools.a])
    session = create_session(OPUS, tools=[stub_tools.local, server])
    server.tools = [stub_tools.a, stub_tools.b, stub_tools.c]
    assert session.offered == {"local", "a", "b"}
    assert list(server.set_aside) == ["c"]


def test_a_slow_server_start_does_not_block_other_threads(create_session, stub_tools):
    connecting, release = threading.Event(), threading.Event()

    class SlowServer(StubServer):
        def attach_session(self, *, required):
            connecting.set()
            assert release.wait(10)

    session = create_session(OPUS, tools=[stub_tools.a])
    with ThreadPoolExecutor() as pool:
        offer_future = pool.submit(session.offer, SlowServer("srv", [stub_tools.b]))
        assert connecting.wait(10)
        pool.submit(session.retract, "a").result(5)
        release.set()
        offer_future.result(10)
    assert session.offered == {"b"}


def test_a_servers_timed_retraction_applies_to_its_new_tools(create_session, sim, stub_tools):
    server = StubServer("srv", [stub_tools.a])
    session = create_session(OPUS, tools=[server])
    session.retract(server, seconds=60)
    server.tools = [stub_tools.a, stub_tools.b]
    assert session.offered == set()
    sim.clock.advance(60)
    assert session.offered == {"a", "b"}
