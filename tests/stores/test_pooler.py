"""A store behind PgBouncer in transaction mode. The conformance suite also runs through it."""

from concurrent.futures import ThreadPoolExecutor

from support import OPUS

from harness import Session, Store


def test_closing_a_session_does_not_execute_another_clients_delete(pgbouncer, create_session, sim):
    url = pgbouncer.create_database()
    expired_names = [f"expired-{index}" for index in range(8)]
    with Store(url) as setup_store, Store(url) as cleanup_store, Store(url) as reader_store:
        for name in ["important", *expired_names]:
            create_session(OPUS, journal=setup_store[name]).close()
        for name in expired_names:
            del cleanup_store[name]
            Session.resume(reader_store["important"], **sim.connection).close()
        assert list(reader_store) == ["important"]


def test_repeated_statements_leave_no_state_in_the_server_session(pgbouncer, postgres):
    url = pgbouncer.create_database()
    with Store(url) as store:
        for _ in range(20):
            list(store)
    # Sequential clients share one server connection.
    assert postgres.execute_sql("SELECT name FROM pg_prepared_statements", url) == []
    assert postgres.execute_sql("SELECT objid FROM pg_locks WHERE locktype = 'advisory'", url) == []
    assert postgres.execute_sql("SHOW statement_timeout", url) == [("0",)]


def test_concurrent_clients_share_fewer_server_connections(pgbouncer):
    expected = {str(index): str(index) * 20_000 for index in range(80)}
    expected["larger than the socket buffer"] = "x" * 8_000_000
    with Store(pgbouncer.create_database()) as store, ThreadPoolExecutor(8) as executor:
        values = store.values("cache", seconds=60, max_bytes=10**9)
        list(executor.map(values.put, expected, expected.values()))
        assert values.get(expected) == expected
