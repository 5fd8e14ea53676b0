"""The permissions and durability of journal files and SQLite databases."""

import contextlib
import errno
import fcntl
import os
import sqlite3
import stat

import pytest
from support import OPUS

from harness import JournalBusyError, JournalError, Store

F_FULLFSYNC = 51


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def create_fault(code):
    def raise_error(*arguments):
        raise OSError(code, os.strerror(code))

    return raise_error


def test_an_existing_database_and_its_auxiliary_files_become_private(tmp_path, create_session):
    path = tmp_path / "chats.db"
    path.touch()
    path.chmod(0o644)
    with contextlib.closing(sqlite3.connect(path)) as application:
        application.executescript("PRAGMA journal_mode = WAL; CREATE TABLE users (name)")
        with Store(f"sqlite:///{path}") as store, create_session(OPUS, journal=store["chat"]):
            modes = {file.name: get_mode(file) for file in tmp_path.iterdir()}
    assert modes == {"chats.db": 0o600, "chats.db-wal": 0o600, "chats.db-shm": 0o600}


def test_a_file_that_is_not_a_database_keeps_its_mode(path):
    path.write_text("Not a database. " * 100)
    path.chmod(0o644)
    with pytest.raises(JournalError):
        list(Store(f"sqlite:///{path}"))
    assert get_mode(path) == 0o644


def test_an_existing_empty_journal_becomes_private(path, create_session):
    path.touch()
    path.chmod(0o644)
    create_session(OPUS, journal=path).close()
    assert get_mode(path) == 0o600


def test_a_restored_journal_becomes_private_when_it_is_written(path, create_session, resume_session):
    create_session(OPUS, journal=path).close()
    path.chmod(0o644)
    with resume_session() as session:
        session.say("Private.")
    assert get_mode(path) == 0o600


def test_another_users_journal_is_written_only_if_it_is_not_world_readable(
    path, create_session, resume_session, monkeypatch
):
    create_session(OPUS, journal=path).close()
    path.chmod(0o660)
    with monkeypatch.context() as patch, resume_session() as session:
        patch.setattr(os, "chmod", create_fault(errno.EPERM))
        session.say("Shared with the group.")
    path.chmod(0o666)
    with resume_session() as session:
        monkeypatch.setattr(os, "chmod", create_fault(errno.EPERM))
        with pytest.raises(JournalError, match="world-readable"):
            session.say("Private.")
    assert "Shared with the group." in path.read_text()
    assert "Private." not in path.read_text()


def test_a_named_pipe_is_rejected_and_not_deleted(path, create_session, resume_session):
    os.mkfifo(path)
    with pytest.raises(JournalError, match="not a regular file"):
        create_session(OPUS, journal=path)
    with pytest.raises(JournalError, match="not a regular file"):
        resume_session()
    assert path.is_fifo()


def test_a_file_system_without_locks_is_not_reported_as_busy(path, create_session, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", create_fault(errno.ENOLCK))
    with pytest.raises(JournalError, match="Cannot lock") as raised:
        create_session(OPUS, journal=path)
    assert not isinstance(raised.value, JournalBusyError)


@pytest.fixture
def set_full_sync(monkeypatch):
    """Emulates macOS, where `fcntl` has the command F_FULLFSYNC."""
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
    return lambda function: monkeypatch.setattr(fcntl, "fcntl", function)


def test_a_journal_and_its_directory_are_flushed_with_full_sync(path, create_session, set_full_sync):
    flushed = set()
    set_full_sync(lambda descriptor, command: flushed.add((os.fstat(descriptor).st_ino, command)))
    create_session(OPUS, journal=path).close()
    assert flushed == {(path.stat().st_ino, F_FULLFSYNC), (path.parent.stat().st_ino, F_FULLFSYNC)}


def test_fsync_is_used_where_full_sync_is_unsupported(path, create_session, set_full_sync, monkeypatch):
    flushed_inodes = set()
    set_full_sync(create_fault(errno.ENOTSUP))
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed_inodes.add(os.fstat(descriptor).st_ino))
    create_session(OPUS, journal=path).close()
    assert path.stat().st_ino in flushed_inodes


def test_an_io_error_in_full_sync_is_reported(path, create_session, set_full_sync):
    set_full_sync(create_fault(errno.EIO))
    with pytest.raises(JournalError, match="Cannot write"):
        create_session(OPUS, journal=path)


def test_sqlite_uses_full_sync(tmp_path):
    with Store(f"sqlite:///{tmp_path}/chats.db") as store:
        assert store._database.execute_statement("PRAGMA fullfsync").rows == [(1,)]


def test_a_run_stops_on_a_full_sqlite_database_and_continues_when_it_has_space(tmp_path, create_session, sim):
    with Store(f"sqlite:///{tmp_path}/chats.db") as store, create_session(OPUS, journal=store["chat"]) as session:
        store._database.execute_statement("PRAGMA max_page_count = 1")
        with pytest.raises(JournalError, match="full"):
            session.run("Long. " * 5000)
        assert sim.exchanges == []
        store._database.execute_statement("PRAGMA max_page_count = 100000")
        sim.script("Stored.")
        assert session.run().text == "Stored."
