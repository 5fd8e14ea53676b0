"""An ancestor's retractions apply to its sub-agents, which cannot extend their own tool sets."""

import pytest
from runtime_support import WITH_SKILL, WITHOUT_SKILL, get_skill_state
from support import OPUS, get_last_prompt

from harness import ConfigError, Session, Toolset
from harness.testing import Call


def test_a_sub_agent_cannot_extend_its_tool_set(create_session, stub_tools):
    parent = create_session(OPUS, tools=[stub_tools.a, stub_tools.b])
    child = parent.child(["a"])
    for extend_tool_set in (
        lambda: child.offer("b"),
        lambda: child.offer(stub_tools.c),
        lambda: child.fork(["b"]),
        child.phase("b").__enter__,
    ):
        with pytest.raises(ConfigError, match="cannot offer itself"):
            extend_tool_set()
    assert child.offered == {"a"}
    assert child.child().offered == {"a"}
    assert "c" not in parent.known


@pytest.mark.parametrize("method", ["child", "fork"])
def test_an_ancestors_retraction_rejects_a_call_from_an_in_flight_request(create_session, sim, stub_tools, method):
    parent = create_session(OPUS, tools=[stub_tools.rm, stub_tools.ls])
    grandchild = getattr(getattr(parent, method)(), method)()
    sim.script(lambda prompt: parent.retract("rm") or Call("rm"), "Done.")
    grandchild.run("Go.")
    assert stub_tools.executed == []
    assert grandchild.offered == {"ls"}
    assert "rm" not in get_last_prompt(sim).callable
    for extend_tool_set in (grandchild.offer, grandchild.child, lambda name: grandchild.phase(name).__enter__()):
        with pytest.raises(ConfigError, match="cannot offer itself"):
            extend_tool_set("rm")

    parent.offer("rm")
    assert grandchild.offered == {"ls"}
    grandchild.offer("rm")
    assert grandchild.offered == {"ls", "rm"}


def test_an_ancestors_timed_retraction_ends_only_with_its_timer(create_session, sim, stub_tools):
    parent = create_session(OPUS, tools=[stub_tools.rm])
    child = parent.child()
    parent.retract("rm", seconds=30)
    child.offer("rm")
    assert child.offered == set()
    assert child.child(["rm"]).offered == set()
    sim.clock.advance(30)
    assert child.offered == {"rm"}


def test_an_ancestor_can_retract_a_tool_that_only_its_sub_agent_has(create_session, stub_tools):
    parent = create_session(OPUS)
    child = parent.child([stub_tools.rm, Toolset("files", [stub_tools.ls])])
    parent.retract(stub_tools.rm, "files")
    assert child.offered == set()


@pytest.mark.parametrize("retractor_name", ["root", "middle"])
def test_one_ancestors_offer_does_not_cancel_anothers_retraction(create_session, stub_tools, retractor_name):
    root = create_session(OPUS, tools=[stub_tools.rm])
    middle = root.child()
    leaf = middle.child()
    retractor, offerer = (root, middle) if retractor_name == "root" else (middle, root)
    retractor.retract("rm", seconds=3600)
    offerer.offer("rm")
    assert leaf.offered == set()
    retractor.offer("rm")
    assert leaf.offered == {"rm"}


def test_a_sub_agents_shorter_timed_retraction_persists_after_its_parents_offer(create_session, sim, skill):
    session = create_session(OPUS, tools=[skill])
    child = session.child()
    grandchild = child.child()
    session.retract(skill, seconds=600)
    child.retract(skill, seconds=60)
    session.offer(skill)
    assert [get_skill_state(agent, sim) for agent in (child, grandchild)] == [WITHOUT_SKILL] * 2
    sim.clock.advance(60)
    assert [get_skill_state(agent, sim) for agent in (child, grandchild)] == [WITH_SKILL] * 2


@pytest.mark.parametrize("method", ["child", "fork"])
def test_only_the_parent_ends_a_timed_retraction_that_predates_the_sub_agent(create_session, sim, skill, method):
    session = create_session(OPUS, tools=[skill])
    session.retract(skill, seconds=600)
    child = getattr(session, method)(offered=[skill])
    child.offer(skill)
    assert get_skill_state(child, sim) == WITHOUT_SKILL
    session.offer(skill)
    assert get_skill_state(child, sim) == WITH_SKILL


@pytest.mark.parametrize("parent_knows_tool", [False, True])
@pytest.mark.parametrize(("seconds", "expected_calls"), [(None, []), (60, []), (0, ["pay"])])
def test_a_retraction_during_a_pause_persists_across_a_restart(
    create_session, sim, stub_tools, parent_knows_tool, seconds, expected_calls
):
    pay = stub_tools.create_tool("pay", approval=True)
    tools = [pay] if parent_knows_tool else []
    session = create_session(OPUS, tools=tools)
    session.offer(session.child(offered=[pay]).as_tool("helper", "Helps."))
    sim.script(Call("helper", {"task": "Pay."}), Call("pay"))
    session.run("Go.")
    session.retract("pay", seconds=seconds)
    resumed = Session.loads(session.dumps(), tools=tools, clock=sim.clock, **sim.connection)
    resumed.offer(resumed.child(offered=[pay]).as_tool("helper", "Helps."))
    resumed.approve(resumed.pending[0])
    resumed.run()
    assert stub_tools.executed == expected_calls
