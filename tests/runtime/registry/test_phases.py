"""`phase()` replaces the offered set for the duration of a `with` block."""

import pytest
from support import OPUS, get_result_texts

from harness.testing import Call


def test_phases_nest_and_explicit_changes_persist_after_them(create_session, stub_tools):
    session = create_session(OPUS, tools=[stub_tools.a, stub_tools.b, stub_tools.c, stub_tools.d], offered=["a", "b"])
    with pytest.raises(RuntimeError), session.phase("c"):
        with session.phase("a", "d"):
            assert session.offered == {"a", "d"}
            session.retract("a")
        assert session.offered == {"c"}
        session.offer("d")
        session.retract("b", seconds=10)
        raise RuntimeError
    assert session.offered == {"d"}


def test_exiting_a_phase_reverts_only_its_own_changes(create_session, sim, stub_tools):
    session = create_session(
        OPUS, tools=[stub_tools.create_tool("write", lambda: "for real"), stub_tools.b], offered=[]
    )
    dry_run, other = session.phase(stub_tools.create_tool("write", lambda: "dry run")), session.phase("b")
    dry_run.__enter__()
    with other:
        dry_run.__exit__(None, None, None)
        assert session.offered == {"b"}
    session.offer("write")
    sim.script(Call("write"))
    session.run("Go.")
    assert get_result_texts(sim) == ["for real"]
