"""A store's conversation names, rows and schema."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from stores.helpers import RECORD, create_with_record
from support import OPUS

from harness import JournalBusyError, JournalError, JournalNotFoundError, Session, Store
from harness.stores import store as store_module


def test_conversations_can_be_listed_and_deleted(store, execute_sql, monkeypatch):
    monkeypatch.setattr(store_module, "NAMES_PER_PAGE", 2)
    names = ["B", "a", "b", "x'; DROP TABLE harness_records; --", "é/日本"]
    for name in reversed(names):
        create_with_record(store[name]).close()
    assert list(store) == names
    assert [name in store for name in ("a", "A", "", 7, "\0")] == [True, False, False, False, False]

    with contextlib.closing(store["a"]) as locked_journal:
        locked_journal.open()
        with pytest.raises(JournalBusyError):
            del store["a"]
    for name in store:
        del store[name]
    with pytest.raises(JournalNotFoundError, match=r"conversation 'a' in .* does not exist"):
        del store["a"]
    assert execute_sql("SELECT * FROM harness_records") == execute_sql("SELECT * FROM harness_holds") == []


def test_a_resumed_session_writes_only_its_new_events(store, execute_sql, create_session, sim, stub_tools):
    with create_session(OPUS, tools=[stub_tools.a], journal=store["chat"]) as session:
        session.run("One.")
    before = execute_sql("SELECT * FROM harness_records ORDER BY position")
    with Session.resume(store["chat"], tools=[stub_tools.a], **sim.connection) as session:
        session.run("Two.")
    after = execute_sql("SELECT * FROM harness_records ORDER BY position")
    assert after[: len(before)] == before
    added = [line.split()[0] for row in after[len(before) :] for line in row[-1].splitlines()]
    assert added == ["said", "run", "planned", "answered", "run"]


def test_concurrent_workers_create_the_schema_once(url, execute_sql):
    barrier = threading.Barrier(6)

    def start_worker(number):
        with Store(url) as store:
            barrier.wait()
            create_with_record(store[str(number)]).close()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(start_worker, range(6)))
    assert execute_sql("SELECT version FROM harness_schema") == [(1,)]


def test_a_newer_schema_and_missing_rows_are_rejected(url, store, execute_sql):
    with contextlib.closing(create_with_record(store["chat"])) as journal:
        journal.append_records(1, [RECORD])
        journal.append_records(2, [RECORD])
    for position in (1, 0):
        execute_sql(f"DELETE FROM harness_records WHERE position = {position}")
        with pytest.raises(JournalError, match=f"missing the row at position {position}"):
            Session.resume(store["chat"])
    execute_sql("UPDATE harness_schema SET version = 2")
    with pytest.raises(JournalError, match=r"version 2.*Upgrade"):
        list(Store(url))


def test_a_closed_session_cannot_read_a_new_conversation_with_the_same_name(store, create_session, sim):
    def create_compacted_conversation(prompt):
        with create_session(OPUS, journal=store["chat"]) as session:
            session.run(prompt)
            session.compact()

    create_compacted_conversation("Mine.")
    with Session.resume(store["chat"], **sim.connection) as old:
        pass
    del store["chat"]
    create_compacted_conversation("Somebody else's.")
    with pytest.raises(JournalNotFoundError, match="deleted"):
        old.dumps()
