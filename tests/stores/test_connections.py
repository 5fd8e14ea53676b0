"""A store's URL, options and database connections."""

import os
import stat
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import PASSWORD, find_free_port
from stores.helpers import create_with_record
from support import OPUS

from harness import ConfigError, JournalError, Store


def test_a_thousand_open_conversations_share_a_few_connections_and_one_thread(url):
    thread_count, descriptor_count = threading.active_count(), len(os.listdir("/dev/fd"))
    with Store(url, connections=3) as store:
        journals = [store[f"chat-{number}"] for number in range(1000)]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda journal: journal.create(), journals))
        assert threading.active_count() <= thread_count + 1
        assert len(os.listdir("/dev/fd")) <= descriptor_count + 3


def test_a_session_continues_after_a_postgres_restart(postgres, create_session, sim, stub_tools):
    with Store(postgres.create_schema()) as store, create_session(OPUS, journal=store["chat"]) as session:
        postgres.stop()
        try:
            with pytest.raises(JournalError, match="Cannot use the store"):
                session.run("One.")
            assert sim.exchanges == []
        finally:
            postgres.start()
        session.run()
        postgres.execute_sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'harness'"
        )
        session.run("Two.")
        assert [message.text for message in session.messages[::2]] == ["One.", "Two."]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://tester:sesame@127.0.0.1:{port}/postgres",
        "postgres://tester@127.0.0.1:{port}/postgres?password=sesame",
        "postgresql+psycopg://tester:sesame@127.0.0.1:{closed}/postgres",
        "postgresql://tester:open@sesame@127.0.0.1:{port}/postgres",
        "postgresql://tester:sesame/sesame@127.0.0.1:{port}/postgres",
        "postgresql://tester:sesame%zz@127.0.0.1:{port}/postgres",
        "postgresql://tester:sesame",
        "mysql://tester:sesame@127.0.0.1/chats",
        "password=sesame",
    ],
)
def test_no_error_or_repr_contains_the_password(postgres, url):
    outputs = []
    with pytest.raises((ConfigError, JournalError)) as raised:
        store = Store(url.format(port=postgres.port, closed=find_free_port()))
        outputs += [repr(store), repr(store["chat"])]
        list(store)
    assert "sesame" not in "".join([*outputs, *traceback.format_exception(raised.value)])
    assert PASSWORD not in repr(Store(postgres.get_url()))


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda: Store("chats.db"), "sqlite:///PATH"),
        (lambda: Store("sqlite://chats.db"), "must name a file"),
        (lambda: Store("sqlite:///:memory:"), "must name a file"),
        (lambda: Store("sqlite:///a.db", hold=0), "above 0"),
        (lambda: Store("sqlite:///a.db", connections=0), "at least 1"),
        (lambda: Store("sqlite:///a.db")[42], "must be a string"),
        (lambda: Store("sqlite:///a.db")["x" * 256], "255"),
    ],
)
def test_an_invalid_argument_is_rejected(operation, message):
    with pytest.raises(ConfigError, match=message):
        operation()


def test_a_sqlite_file_is_private_and_a_non_database_file_is_not_modified(tmp_path):
    with Store(f"sqlite:///{tmp_path}/a.db") as store:
        create_with_record(store["chat"]).close()
        assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o600}
    (tmp_path / "diary").write_text("Dear diary. " * 100)
    for path, message in (("diary", "not a database"), ("no/folder.db", "No such file")):
        with pytest.raises(JournalError, match=message):
            list(Store(f"sqlite:///{tmp_path}/{path}"))
    assert (tmp_path / "diary").read_text() == "Dear diary. " * 100
