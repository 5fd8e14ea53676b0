"""`offer()` and `retract()` with tools, toolsets, functions and names."""

import pytest
from support import OPUS, every_model, every_session_class, resolve_result

from harness import ConfigError, Tool, Toolset, UnknownToolError, current_session, tool
from harness.testing import Call, Reply


def test_offered_defaults_to_everything_but_destructive_tools(create_session, stub_tools):
    stub_tools.create_tool("wipe", destructive=True)
    session = create_session(OPUS, tools=[stub_tools.read, Toolset("admin", [stub_tools.wipe, stub_tools.list])])
    assert session.offered == {"read", "list"}
    session.offer("admin")
    with session.phase("admin"):
        assert session.offered == {"list"}
    assert "wipe" not in session.offered
    session.offer("wipe")
    assert "wipe" in session.offered
    session.retract("admin")
    assert session.offered == {"read"}


def test_an_unknown_name_suggests_the_nearest_and_changes_nothing(create_session, stub_tools):
    session = create_session(OPUS, tools=[stub_tools.read_file, stub_tools.edit_file], offered=[])
    with pytest.raises(UnknownToolError, match="Did you mean 'edit_file'"):
        session.offer("read_file", stub_tools.extra, "edit_flie")
    with pytest.raises(UnknownToolError):
        session.retract(stub_tools.never_declared)
    assert session.offered == set()
    assert session.known == {"read_file", "edit_file"}


def test_a_plain_function_is_accepted_in_place_of_a_tool(create_session):
    def read(path: str) -> str:
        """Read."""

    session = create_session(OPUS, tools=[read, Toolset("files", [read])], offered=[])
    with session.phase(read):
        assert session.offered == {"read"}
    session.offer(read)
    session.retract(read)
    assert session.offered == set()


def test_two_tools_with_the_same_name_are_rejected(create_session):
    with pytest.raises(ConfigError, match="Two different tools are named 'x'"):
        create_session(OPUS, tools=[Tool("x", handler=lambda: 1), Tool("x", handler=lambda: 2)])
    with pytest.raises(ConfigError, match="Two different tools are named 'x'"):
        create_session(OPUS, tools=[Tool("x", "One."), Tool("x", "Another.")])


@every_model
@every_session_class
def test_a_tool_offered_inside_a_tool_is_callable_at_the_next_request(create_session, sim, stub_tools, model, kind):
    session = create_session(
        model, kind, tools=[stub_tools.create_tool("unlock", lambda: current_session().offer(stub_tools.prize))]
    )
    sim.script(Reply(calls=[Call("unlock"), Call("prize")]), Call("prize"), "Won.")
    resolve_result(session.run("Go."))
    assert stub_tools.executed == ["unlock", "prize"]
    assert "prize" not in sim.exchanges[0].prompt.visible
    assert "prize" in sim.exchanges[1].prompt.callable


def test_a_plain_function_resolves_to_its_tool_and_keeps_its_approval_rule(create_session, sim):
    def pay():
        raise AssertionError

    session = create_session(OPUS, tools=[tool(pay, name="make_payment", approval=True)], offered=[pay])
    session.offer(pay, Toolset("money", [pay]))
    with session.phase(pay):
        for agent in (session.fork([pay]), session):
            sim.script(Call("make_payment"))
            assert agent.run("Go.").stop == "approval"
            assert agent.known == {"make_payment"}
    session.retract(pay)
    assert session.offered == set()


def test_retracting_a_toolset_includes_its_former_members(create_session, stub_tools):
    session = create_session(OPUS, tools=[Toolset("a", [stub_tools.a, stub_tools.b, stub_tools.c])])
    session.offer(Toolset("a", [stub_tools.a, stub_tools.b]))
    session.retract("a")
    assert session.offered == set()
