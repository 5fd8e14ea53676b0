"""`retract(seconds=)` and `BackOff` retract a tool until a timer expires."""

import pytest
from support import OPUS, every_adapter, every_session_class, get_result_texts, resolve_result

from harness import BackOff, ConfigError, Toolset
from harness.testing import Call, Reply


def test_an_expired_timer_restores_only_tools_with_no_other_retraction(create_session, sim, stub_tools):
    session = create_session(
        OPUS, tools=[stub_tools.a, stub_tools.b, stub_tools.c, stub_tools.withheld], offered=["a", "b", "c"]
    )
    session.retract("a", "b", "withheld", seconds=30)
    session.retract("b", "c")
    session.retract("c", seconds=1)
    sim.clock.advance(29)
    assert session.offered == set()
    sim.clock.advance(1)
    assert session.offered == {"a"}


@pytest.mark.parametrize("seconds", [-1, float("nan"), float("inf"), "30"])
def test_an_invalid_duration_is_rejected(create_session, stub_tools, seconds):
    with pytest.raises(ConfigError, match="seconds"):
        create_session(OPUS, tools=[stub_tools.a]).retract("a", seconds=seconds)


@every_adapter
@every_session_class
@pytest.mark.parametrize(("toolset", "expected_offered"), [(False, {"list", "other"}), (True, {"other"})])
def test_a_tool_can_back_off_itself_or_its_toolset(
    create_session, sim, stub_tools, model, kind, toolset, expected_offered
):
    def raise_back_off():
        raise BackOff("Slow down.", seconds=60, toolset=toolset)

    session = create_session(
        model,
        kind,
        tools=[Toolset("api", [stub_tools.create_tool("get", raise_back_off), stub_tools.list]), stub_tools.other],
    )
    sim.script(Reply(calls=[Call("get"), Call("get")]), "Later.")
    resolve_result(session.run("Go."))
    assert session.offered == expected_offered
    assert stub_tools.executed == ["get"]
    assert "Slow down. It is unavailable for 60 s." in get_result_texts(sim)[0]
    sim.clock.advance(60)
    assert session.offered == {"get", "list", "other"}
