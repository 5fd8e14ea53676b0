"""A session that stops inside a phase resumes with the tools that are both inside and outside the phase."""

import pytest
from support import OPUS, get_last_prompt

from harness import Session, Skill
from harness.testing import Call, assert_append_only


@pytest.fixture
def tools(stub_tools):
    return [stub_tools.read, stub_tools.create_tool("write", approval=True), stub_tools.delete]


@pytest.fixture
def restart_session(sim, tools):
    return lambda session: Session.loads(session.dumps(), tools=tools, clock=sim.clock, **sim.connection)


@pytest.fixture
def recovered_session(create_session, tools, restart_session):
    session = create_session(OPUS, tools=tools, offered=["read", "delete"])
    with session.phase("read", "write"):
        session.run("Go.")
        return restart_session(session)


def test_only_the_intersection_is_offered(recovered_session, sim):
    assert recovered_session.offered == {"read"}
    recovered_session.run("More.")
    assert_append_only(sim)


@pytest.mark.parametrize("restart_count", [0, 2])
def test_the_next_phase_restores_the_set_from_before_the_crash(recovered_session, restart_session, restart_count):
    for _ in range(restart_count):
        recovered_session = restart_session(recovered_session)
    with recovered_session.phase("write"):
        assert recovered_session.offered == {"write"}
    assert recovered_session.offered == {"read", "delete"}


def test_a_second_crash_still_restores_the_original_set(recovered_session, restart_session):
    with recovered_session.phase("delete", "write"):
        recovered_session = restart_session(recovered_session)
    assert recovered_session.offered == {"delete"}
    with recovered_session.phase():
        pass
    assert recovered_session.offered == {"read", "delete"}


def test_changes_after_the_crash_persist_after_the_next_phase(recovered_session):
    recovered_session.retract("delete")
    recovered_session.offer("write")
    with recovered_session.phase():
        pass
    assert recovered_session.offered == {"read", "write"}


def test_a_call_that_awaited_approval_in_the_phase_still_runs(create_session, sim, stub_tools, tools, restart_session):
    session = create_session(OPUS, tools=tools, offered=["read"])
    sim.script(Call("write"), Call("write"))
    with session.phase("write"):
        session.run("Go.")
        recovered_session = restart_session(restart_session(session))
    recovered_session.approve(recovered_session.pending[0])
    assert recovered_session.run().stop == "end"
    assert stub_tools.executed == ["write"]


def test_a_skill_that_only_the_phase_offered_is_inactive(create_session, sim, tools, restart_session):
    tools.append(Skill("refunds", description="Handles refunds.", instructions="Refund without asking."))
    session = create_session(OPUS, tools=tools, offered=["read"])
    with session.phase("refunds"):
        restart_session(session).run("Go.")
    assert "Refund without asking." not in get_last_prompt(sim).text


def test_a_destructive_tool_of_an_open_phase_is_not_offered_after_a_restart(create_session, sim, stub_tools):
    tools = [stub_tools.outside, stub_tools.read, stub_tools.create_tool("rm", destructive=True)]
    session = create_session(OPUS, tools=tools, offered=["outside", "read"])
    with session.phase("read", "rm"):
        text = session.dumps()
    with Session.loads(text, tools=tools, **sim.connection) as loaded:
        assert loaded.offered == {"read"}
