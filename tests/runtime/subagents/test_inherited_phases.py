"""An ancestor's phases restrict the tools that a sub-agent inherited."""

import pytest
from runtime_support import WITH_SKILL, WITHOUT_SKILL, get_skill_state
from support import OPUS, every_adapter, every_session_class, resolve_result

from harness import Session
from harness.testing import Call


@every_adapter
@every_session_class
def test_a_sub_agent_cannot_run_an_inherited_tool_that_the_phase_excludes(create_session, sim, stub_tools, model, kind):
    session = create_session(model, kind, tools=[stub_tools.write_file])
    research = session.child().as_tool("research", "Looks things up.")
    sim.script(Call("research", {"task": "Look."}), Call("write_file"))
    with session.phase(research):
        resolve_result(session.run("Go."))
    assert stub_tools.executed == []


@pytest.mark.parametrize("method", ["child", "fork"])
def test_a_phase_restricts_every_descendant_until_it_ends(create_session, stub_tools, method):
    session = create_session(OPUS, tools=[stub_tools.read, stub_tools.write])
    grandchild = getattr(getattr(session, method)(), method)()
    with session.phase("read"):
        grandchild.offer("write")
        assert grandchild.offered == {"read"}
        with session.phase("write"):
            assert grandchild.offered == {"write"}
    assert grandchild.offered == {"read", "write"}


def test_a_phase_does_not_restrict_explicitly_granted_tools(create_session, stub_tools):
    session = create_session(OPUS, tools=[stub_tools.read, stub_tools.write])
    grandchild = session.child(offered=["write"]).child()
    with session.phase("read"):
        assert grandchild.offered == {"write"}


def test_a_sub_agent_cannot_grant_a_tool_that_a_phase_excludes(create_session, stub_tools):
    session = create_session(OPUS, tools=[stub_tools.read, stub_tools.write])
    child = session.child()
    with session.phase("read"):
        grandchild = child.child(offered=["write"])
        assert grandchild.offered == set()
    assert grandchild.offered == {"write"}


@pytest.mark.parametrize(("seconds", "expected_later"), [(None, set()), (60, {"write"})])
def test_a_retraction_inside_a_phase_persists_after_it(create_session, sim, stub_tools, seconds, expected_later):
    session = create_session(OPUS, tools=[stub_tools.write])
    grandchild = session.child().child()
    with session.phase():
        assert grandchild.offered == set()
        session.retract("write", seconds=seconds)
    assert grandchild.offered == set()
    sim.clock.advance(60)
    assert grandchild.offered == expected_later


def test_a_phase_restricts_the_instructions_of_an_inherited_skill(create_session, sim, skill):
    session = create_session(OPUS, tools=[skill])
    grandchild = session.child().child()
    with session.phase():
        grandchild.offer(skill)
        assert get_skill_state(grandchild, sim) == WITHOUT_SKILL
    assert get_skill_state(grandchild, sim) == WITH_SKILL


@pytest.mark.parametrize(("phase_names", "expected_calls"), [(["helper"], []), (["helper", "pay"], ["pay"])])
def test_a_phase_restricts_a_sub_agent_that_was_restored_after_a_restart(
    create_session, sim, stub_tools, phase_names, expected_calls
):
    session = create_session(OPUS, tools=[stub_tools.create_tool("pay", approval=True)])
    session.offer(session.child().as_tool("helper", "Helps."))
    sim.script(Call("helper", {"task": "Pay."}), Call("pay"))
    session.run("Go.")
    resumed = Session.loads(session.dumps(), tools=[stub_tools.pay], **sim.connection)
    child = resumed.child()
    resumed.offer(child.as_tool("helper", "Helps."))
    resumed.approve(resumed.pending[0])
    with resumed.phase(phase_names):
        resumed.run()
    assert stub_tools.executed == expected_calls
    assert child.offered == {"pay"}
