"""Lease ownership, renewal and expiry."""

import os
import signal
import time

import pytest
from support import OPUS

from harness import JournalBusyError, Session, Store
from harness.testing import Call


def test_one_journal_object_is_reusable_and_a_rejected_resume_does_not_affect_the_lease_owner(
    store, create_session, sim
):
    chat = store["chat"]
    with create_session(OPUS, journal=chat) as session:
        with pytest.raises(JournalBusyError):
            Session.resume(chat, **sim.connection)
        session.run("One.")
    with Session.resume(chat, **sim.connection) as session:
        assert len(session.messages) == 2


def test_a_lease_is_renewed_during_a_long_call(url, create_session, sim, stub_tools):
    def outlast_lease():
        time.sleep(1.5)
        with pytest.raises(JournalBusyError):
            second["chat"].open()

    with Store(url, hold=1) as first, Store(url) as second:
        sim.script(Call("slow"))
        with create_session(
            OPUS, tools=[stub_tools.create_tool("slow", outlast_lease)], journal=first["chat"]
        ) as session:
            session.run("Go.")
        assert session.messages[2].status == "ok"


def test_a_stalled_worker_loses_its_lease_and_can_neither_write_nor_call(
    url, create_session, sim, stub_tools, tmp_path
):
    tools = [stub_tools.create_tool("pay", lambda: (tmp_path / "paid").touch(), approval=True)]
    with Store(url, hold=0.5) as store:
        sim.script(Call("pay"))
        with create_session(OPUS, tools=tools, journal=store["chat"]) as session:
            session.approve(session.run("Go.").pending[0])

        if (pid := os.fork()) == 0:
            try:
                stalled = Session.resume(store["chat"], tools=tools, **sim.connection)
                os.kill(os.getpid(), signal.SIGSTOP)
                stalled.run()
            except JournalBusyError:
                os._exit(0)
            finally:
                os._exit(1)
        os.waitpid(pid, os.WUNTRACED)
        try:
            time.sleep(0.6)
            with Session.resume(store["chat"], tools=tools, **sim.connection) as session:
                session.say("Mine now.")
        finally:
            os.kill(pid, signal.SIGCONT)
        assert os.waitpid(pid, 0)[1] == 0
        assert not (tmp_path / "paid").exists()
        with Session.resume(store["chat"], tools=tools, **sim.connection) as resumed:
            assert resumed.dumps() == session.dumps()
