"""No request or tool call starts after `close()`."""

import threading

import pytest
from support import OPUS, every_session_class, resolve_result

from harness import StateError
from harness.runtime.session import shutdown
from harness.testing import Call, Reply


@every_session_class
def test_no_call_or_request_starts_after_close(create_session, sim, stub_tools, kind, monkeypatch):
    # The tool blocks on close(), and close() blocks on the tool until the grace period expires.
    monkeypatch.setattr(shutdown, "GRACE_SECONDS", 0)

    def close_from_another_thread():
        thread = threading.Thread(target=lambda: resolve_result(session.close()))
        thread.start()
        thread.join()

    session = create_session(
        OPUS, kind, tools=[stub_tools.create_tool("first", close_from_another_thread), stub_tools.second]
    )
    sim.script(Reply(calls=[Call("first"), Call("second")]))
    with pytest.raises(StateError, match="closed"):
        resolve_result(session.run("Go."))
    assert stub_tools.executed == ["first"]
    assert len(sim.exchanges) == 1


def test_a_sub_agent_sends_no_request_after_an_ancestor_is_closed(create_session, sim, tmp_path):
    parent = create_session(OPUS, journal=tmp_path / "parent.jsonl")
    grandchild = parent.child().child()
    parent.close()
    with pytest.raises(StateError, match="closed"):
        grandchild.run("Go.")
    assert sim.exchanges == []


def test_a_closed_session_rejects_a_run(create_session):
    session = create_session(OPUS)
    session.close()
    with pytest.raises(StateError, match="closed"):
        session.run("Go.")
