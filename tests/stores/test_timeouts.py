"""Every wait for a database ends with an error after the store's timeout, and loses nothing."""

import contextlib
import math
import signal
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import wait_until
from support import OPUS

from harness import ConfigError, JournalError, Store


@contextlib.contextmanager
def lock_tables(url):
    """Block writes from another connection, as a migration does."""
    if url.startswith("sqlite"):
        connection, statement = sqlite3.connect(url.removeprefix("sqlite:///")), "BEGIN IMMEDIATE"
    else:
        connection, statement = pytest.importorskip("psycopg").connect(url), "LOCK harness_records, harness_values"
    with contextlib.closing(connection):
        connection.execute(statement)
        yield


def test_a_run_fails_on_locked_tables_and_continues_after_their_release(url, create_session, sim):
    with Store(url, timeout=1) as store, create_session(OPUS, journal=store["chat"]) as session:
        with lock_tables(url), pytest.raises(JournalError, match=r"locked|timeout=1 s"):
            session.run("Hello.")
        assert sim.exchanges == []
        sim.script("Hi.")
        assert session.run().text == "Hi."


def test_threads_that_wait_for_a_connection_time_out(url):
    with Store(url, timeout=1, connections=1) as store, ThreadPoolExecutor(6) as executor:
        values = store.values("cache", seconds=60, max_bytes=10_000)
        values.put("key", "old")
        with lock_tables(url):
            futures = [executor.submit(values.put, "key", "new") for _ in range(6)]
            errors = [future.exception(timeout=60) for future in futures]
    assert all(isinstance(error, JournalError) for error in errors)


@pytest.mark.parametrize("backend", ["postgresql", "pgbouncer"])
def test_a_statement_that_times_out_is_cancelled_on_the_server(create_database_url, backend, postgres):
    url = create_database_url(backend)
    with Store(url, timeout=1) as store:
        values = store.values("cache", seconds=60, max_bytes=10_000)
        values.put("key", "old")
        with lock_tables(url):
            with pytest.raises(JournalError):
                values.put("key", "new")
            wait_until(
                lambda: not postgres.execute_sql("SELECT 1 FROM pg_locks WHERE NOT granted"), "no backend waits", 10
            )
        assert values.get(["key"]) == {"key": "old"}


def test_a_suspended_pooler_times_out(pgbouncer):
    with Store(pgbouncer.create_database(), timeout=1) as store:
        list(store)
        pgbouncer.process.send_signal(signal.SIGSTOP)
        with pytest.raises(JournalError, match="no response within timeout=1 s"):
            list(store)
        pgbouncer.process.send_signal(signal.SIGCONT)
        assert list(store) == []


def test_a_server_that_never_completes_the_handshake_times_out():
    pytest.importorskip("psycopg")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        store = Store(f"postgresql://tester@127.0.0.1:{listener.getsockname()[1]}/chats", timeout=1)
        with pytest.raises(JournalError, match="timeout"):
            list(store)


@pytest.mark.parametrize("timeout", [0, -1, math.nan, math.inf, True, "30", None, 1e12])
def test_an_invalid_timeout_is_rejected(timeout):
    with pytest.raises(ConfigError, match="timeout must be"):
        Store("sqlite:///chats.db", timeout=timeout)


def test_a_sqlite_url_sets_the_timeout(tmp_path):
    url = f"sqlite:///{tmp_path}/chats.db"
    with Store(f"{url}?timeout=0.2") as store:
        list(store)
        assert store.timeout == 0.2
        with lock_tables(url), pytest.raises(JournalError, match="locked"):
            store["chat"].create()
    assert [path.name for path in tmp_path.iterdir()] == ["chats.db"]


@pytest.mark.parametrize("query", ["timeout=soon", "timeout=", "timeout=-1", "mode=ro", "timeout=5&cache=shared"])
def test_other_sqlite_url_parameters_are_rejected(query):
    with pytest.raises(ConfigError, match="timeout"):
        Store(f"sqlite:///chats.db?{query}")


def test_a_database_with_a_query_string_in_its_file_name_opens(tmp_path, create_session):
    with Store(f"sqlite:///{tmp_path}/chats.db") as store:
        create_session(OPUS, journal=store["chat"]).close()
    (tmp_path / "chats.db").rename(tmp_path / "chats.db?timeout=30")
    with Store(f"sqlite:///{tmp_path}/chats.db?timeout=30") as store:
        assert list(store) == ["chat"]
