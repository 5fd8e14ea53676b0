"""A journal file under a full disk, interrupts and power loss."""

import contextlib
import itertools
import json
import os
import resource
import signal
import stat

import pytest
import version1
from support import OPUS, every_session_class, get_result_texts, resolve_result

from harness import ConfigError, JournalError, Session
from harness.plugin import hookimpl
from harness.testing import Call, assert_append_only


class SimulatedDisk:
    """Simulates a full disk by limiting the size of this process's files."""

    def __init__(self, path):
        self.path, self.limits = path, resource.getrlimit(resource.RLIMIT_FSIZE)

    def limit_file_size(self, size=None):
        """Limit files to `size` bytes. By default, the journal has space for only part of a record."""
        size = self.path.stat().st_size + 10 if size is None else size
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, self.limits[1]))

    def remove_limit(self):
        resource.setrlimit(resource.RLIMIT_FSIZE, self.limits)

    @contextlib.contextmanager
    def expect_write_failure(self):
        """Assert that the block fails because the disk is full, and then remove the limit."""
        try:
            with pytest.raises(JournalError, match="Cannot write"):
                yield
        finally:
            self.remove_limit()


@pytest.fixture
def disk(path):
    return SimulatedDisk(path)


@pytest.fixture
def add_sync_callback(monkeypatch):
    """Return a function that registers a callback, which gets the `stat` of each file or directory after its fsync."""
    fsync = os.fsync

    def add_callback(function):
        monkeypatch.setattr(os, "fsync", lambda descriptor: (fsync(descriptor), function(os.fstat(descriptor))))

    return add_callback


def approve_payment(session, sim):
    sim.script(Call("pay"))
    session.approve(resolve_result(session.run("Go.")).pending[0])
    return session


def test_a_full_disk_stops_the_run_before_the_call_and_loses_nothing(
    create_session, sim, stub_tools, path, disk, resume_session
):
    session = approve_payment(
        create_session(OPUS, tools=[stub_tools.create_tool("pay", approval=True)], journal=path), sim
    )
    before = path.read_bytes()
    with disk.expect_write_failure():
        disk.limit_file_size()
        session.run()
    assert stub_tools.executed == []
    assert path.read_bytes() == before
    session.run()
    session.close()
    with resume_session(tools=[stub_tools.pay]) as session:
        assert len(session.requests) == 2
        assert stub_tools.executed == ["pay"]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_call_is_not_restarted_if_the_disk_fills_during_it(
    create_session, sim, stub_tools, path, disk, resume_session, restarts
):
    session = approve_payment(
        create_session(
            OPUS, tools=[stub_tools.create_tool("pay", lambda: disk.limit_file_size(), approval=True)], journal=path
        ),
        sim,
    )
    with disk.expect_write_failure():
        session.run()
    if restarts:
        with disk.expect_write_failure():
            disk.limit_file_size()
            session.close()
        session = resume_session(tools=[stub_tools.pay])
    with session:
        session.run()
    assert stub_tools.executed == ["pay"]
    assert ("effect is unknown" in "".join(get_result_texts(sim))) == restarts


@pytest.mark.parametrize("first_interrupt", ["during the start write", "during the call", "during the result write"])
def test_two_keyboard_interrupts_do_not_restart_a_call(
    create_session, sim, stub_tools, path, resume_session, add_sync_callback, first_interrupt
):
    """The second interrupt arrives during the write that the first one caused."""
    interrupt_counter, sync_counter = itertools.count(), itertools.count()

    def send_interrupt():
        if next(interrupt_counter) < 2:
            signal.raise_signal(signal.SIGINT)

    def interrupt_after_sync(status):
        if next(sync_counter) > 0 or first_interrupt == "during the start write":
            send_interrupt()

    pay = stub_tools.create_tool("pay", send_interrupt if first_interrupt == "during the call" else None, approval=True)
    session = approve_payment(create_session(OPUS, tools=[pay], journal=path), sim)
    add_sync_callback(interrupt_after_sync)
    with pytest.raises(KeyboardInterrupt):
        session.run()
    assert next(interrupt_counter) == 2
    session.run()
    session.close()
    assert stub_tools.executed == ([] if first_interrupt == "during the start write" else ["pay"])
    with resume_session(tools=[pay]) as resumed:
        assert resumed.dumps() == session.dumps()
    assert_append_only(sim)


def test_a_retraction_and_a_phase_exit_take_effect_on_a_full_disk(
    create_session, sim, stub_tools, path, disk, resume_session
):
    session = create_session(
        OPUS, tools=[stub_tools.rm, stub_tools.drop, stub_tools.read], offered=["rm", "read"], journal=path
    )
    with disk.expect_write_failure():
        disk.limit_file_size()
        session.retract("rm")
    with disk.expect_write_failure(), session.phase("drop"):
        disk.limit_file_size()
    with disk.expect_write_failure():
        disk.limit_file_size()
        session.offer("drop")
    assert session.offered == {"read"}
    sim.script(Call("rm"), Call("drop"))
    session.run("Go.")
    session.close()
    with resume_session(tools=[stub_tools.rm, stub_tools.drop, stub_tools.read]) as session:
        assert session.offered == {"read"}
        assert stub_tools.executed == []


@pytest.mark.parametrize("free_bytes", [0, 10, 200])
def test_a_failed_create_leaves_no_file(create_session, path, disk, free_bytes):
    with disk.expect_write_failure():
        disk.limit_file_size(free_bytes)
        create_session(OPUS, journal=path)
    assert list(path.parent.iterdir()) == []
    create_session(OPUS, journal=path).run("Go.")


@every_session_class
def test_an_unsaved_reply_counts_in_the_cost(create_session, sim, path, disk, resume_session, kind):
    session = create_session(OPUS, kind, journal=path)
    sim.script(lambda prompt: disk.limit_file_size() or "Paid for.")
    with disk.expect_write_failure():
        resolve_result(session.run("Go."))
    assert session.cost > 0
    resolve_result(session.close())
    with resume_session() as resumed:
        assert resumed.cost == session.cost
        assert resumed.messages[-1].text == "Paid for."
        assert len(sim.exchanges) == 1


def test_every_event_is_durable_before_it_is_acted_on(create_session, sim, stub_tools, path, add_sync_callback):
    synced = {"size": 0, "directory": False}

    def record_sync(status):
        if stat.S_ISDIR(status.st_mode):
            synced["directory"] = True
        else:
            synced["size"] = status.st_size

    def get_last_durable_record_type():
        assert synced["directory"]
        return json.loads(path.read_bytes()[: synced["size"]].splitlines()[-1])["type"]

    add_sync_callback(record_sync)
    session = create_session(OPUS, tools=[stub_tools.create_tool("look", get_last_durable_record_type)], journal=path)
    sim.script(Call("look"), lambda prompt: get_last_durable_record_type())
    assert session.run("Go.").text == "planned"
    assert get_result_texts(sim) == ["progressed"]
    assert get_last_durable_record_type() == "run"


@pytest.mark.parametrize("name", ["claude-opus-5-changes", "claude-fable-5-2-compacted", "gpt-6.2-sol-changes"])
def test_a_version_1_file_is_migrated_atomically(sim, path, disk, resume_session, add_sync_callback, name):
    stored = json.loads((version1.FIXTURE_DIRECTORY / f"{name}.json").read_text())
    original = "".join(stored["journal"].splitlines(keepends=True)[:-1]).encode()  # A file has no trailer line.
    path.write_bytes(original)
    options = {"tools": version1.create_tools(), "platform": stored["platform"]}

    with disk.expect_write_failure():
        disk.limit_file_size(len(original) // 2)
        resume_session(**options)
    with pytest.raises(ConfigError):
        resume_session(**options, strategy="wrong")
    assert path.read_bytes() == original
    assert list(path.parent.iterdir()) == [path]

    contents_at_sync = []
    add_sync_callback(lambda status: contents_at_sync.append(path.read_bytes()))
    with resume_session(**options) as session:
        assert contents_at_sync == [original, path.read_bytes()]
        with pytest.raises(JournalError, match="Another session"):
            resume_session(**options)
        session.run(version1.NEXT_PROMPT)
    assert json.loads(path.read_text().splitlines()[0])["version"] == 3
    assert stat.S_IMODE(path.stat().st_mode) == 0o600

    loaded = Session.loads(stored["journal"], **{**sim.connection, **options})
    with resume_session(**options) as resumed, loaded:
        assert resumed.messages[:-2] == loaded.messages
        assert resumed.cost == session.cost


def test_an_event_that_could_not_be_saved_is_not_published_after_close(create_session, stub_tools, path, disk):
    class Recorder:
        @hookimpl
        def harness_event(self, event):
            events.append(event)

    events = []
    session = create_session(OPUS, tools=[stub_tools.a], journal=path, plugins=[Recorder()])
    saved_events = list(events)
    disk.limit_file_size()
    with disk.expect_write_failure():
        with pytest.raises(JournalError):
            session.retract("a")
        session.close()
    assert session.offered == set()
    assert events == saved_events
