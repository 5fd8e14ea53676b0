"""Journals, `dumps()` texts and stores give `session.cost`, and reading a store changes nothing."""

import itertools
import json
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest
from log_support import read_session_requests
from servers import PASSWORD, postgres  # noqa: F401
from support import ROOT

from harness import HarnessError, ProviderError, Session, Store
from harness.simulator import Fault

MODEL = "claude-opus-5"
FIXTURES = ROOT / "tests/fixtures"
FROZEN_JOURNALS = sorted(path for path in FIXTURES.glob("frozen/*/journals/*") if path.suffix != ".json")


def sum_costs(requests):
    return sum(request.receipt.cost for request in requests)


@pytest.fixture
def run_session(sim, create_session):
    """Return a function that runs a session with a sub-agent, a failed request, a compaction and a model switch."""

    def run_session(**options):
        session = create_session(MODEL, system="Be careful. " * 900, max_retries=0, **options)
        session.run(f"First question at {sim.clock()}.")
        session.child().run("A task for the sub-agent.")
        sim.script(Fault(kind="cut"))
        with pytest.raises(ProviderError):
            list(session.stream("A question whose response is interrupted."))
        sim.clock.advance(10)
        session.run("Second question.")
        session.compact()
        session.run("Third question.")
        session.switch("gpt-5.4", **sim.connection)
        session.run("Fourth question.")
        return session

    return run_session


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("postgres").create_schema()


def test_a_journal_has_every_billed_request_of_the_session(run_session, tmp_path):
    session = run_session(journal=tmp_path / "journal")
    requests, _ = read_session_requests(tmp_path / "journal")
    assert sum_costs(requests) == session.cost
    assert [request.purpose for request in requests] == [
        *("reply", "auxiliary", "failed", "reply", "compaction", "reply", "reply")
    ]
    assert requests[-2].changes == ("compaction",)
    assert requests[-1].model == "gpt-5.4"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_dumps_text_gives_the_sessions_cost(run_session, write_file, encoding):
    session = run_session()
    requests, log = read_session_requests(write_file(session.dumps().replace("\n", "\r\n").encode(encoding)))
    assert sum_costs(requests) == session.cost
    assert not log.skipped


def test_a_journal_and_its_dumps_text_count_once(run_session, tmp_path, write_file):
    session = run_session(journal=tmp_path / "journal")
    assert sum_costs(read_session_requests(tmp_path / "journal", write_file(session.dumps()))[0]) == session.cost


@pytest.mark.parametrize("method", ["fork", "child"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_subagents_dumps_text_and_its_parents_count_once(sim, create_session, write_file, method, order):
    parent = create_session(MODEL, clock=itertools.count(sim.clock()).__next__, max_retries=0)
    parent.run("First question.")
    subagent = getattr(parent, method)()
    subagent.run("A task.")
    sim.script(Fault(kind="cut"))
    with pytest.raises(ProviderError):
        list(subagent.stream("A task whose response is interrupted."))
    subagent.run("Another task.")
    subagent.compact()
    nested = subagent.fork()
    nested.run("A nested task.")
    paths = [write_file(session.dumps(), f"{index}") for index, session in enumerate((parent, subagent, nested))]
    requests, _ = read_session_requests(*paths[::order])
    assert sum_costs(requests) == parent.cost
    assert len({request.conversation_id for request in requests}) == 1


def test_a_subagents_request_has_its_own_model(sim, create_session, write_file):
    parent = create_session(MODEL)
    parent.child(model="openai-chat:unpriced-model", **sim.connection).fork().run("A task.")
    [request], _ = read_session_requests(write_file(parent.dumps()))
    assert request.model == "unpriced-model"
    assert request.api == "openai-chat"


@pytest.mark.parametrize("path", FROZEN_JOURNALS, ids=lambda path: path.name)
def test_a_journal_of_version_2_gives_the_cost_that_its_release_reported(path):
    expected = json.loads(path.with_suffix(".expected.json").read_text())["state"]["cost"]
    assert sum_costs(read_session_requests(path)[0]) == Decimal(expected)


@pytest.mark.parametrize("name", ["compacted", "forked", "refused"])
def test_a_journal_of_version_1_gives_the_sessions_cost(sim, write_file, name):
    path = write_file(json.loads((FIXTURES / f"version1/claude-fable-5-2-{name}.json").read_text())["journal"])
    requests, log = read_session_requests(path)
    with Session.loads(path.read_text(), **sim.connection) as session:
        assert sum_costs(requests) == session.cost
    assert not log.skipped


def test_an_unknown_journal_version_is_named(write_file):
    with pytest.raises(HarnessError, match="has format version 99"):
        read_session_requests(write_file('{"format": "harness-journal", "version": 99}\n'))


def test_a_truncated_last_record_is_counted(run_session, write_file):
    _, log = read_session_requests(write_file(run_session().dumps()[:-40]))
    assert [reason.name for reason in log.skipped] == ["TRUNCATED"]


def test_a_store_gives_every_conversation_while_sessions_hold_the_leases(run_session, url):
    with Store(url) as store, run_session(journal=store["a"]) as first, run_session(journal=store["b"]) as second:
        requests, _ = read_session_requests(url)
        assert sum_costs(requests) == first.cost + second.cost
        assert len({request.conversation_id for request in requests}) == 2
        assert PASSWORD not in repr([(request.location, request.conversation_id) for request in requests])
        first.run("The lease is still valid.")


def test_a_database_without_a_store_is_not_given_one(url, tmp_path):
    for _ in range(2):
        with pytest.raises(HarnessError, match="Cannot use the store"):
            read_session_requests(url)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("prefix", ["postgresql://", "postgresql:/", "mysql://", "POSTGRES://"])
def test_an_error_does_not_quote_the_password(prefix):
    with pytest.raises(HarnessError) as error:
        read_session_requests(f"{prefix}user:top/secret@127.0.0.1:1/database")
    assert "secret" not in str(error.value)


def test_a_sqlite_file_is_read_without_any_change(write_file, tmp_path):
    content = (FIXTURES / "frozen/0.2.0/stores/sqlite.db").read_bytes()
    path = write_file(content)
    path.chmod(0o644)
    assert read_session_requests(path)[0]
    assert path.read_bytes() == content
    assert path.stat().st_mode & 0o777 == 0o644
    assert list(tmp_path.iterdir()) == [path]


def test_an_unknown_schema_version_is_named(write_file):
    path = write_file((FIXTURES / "frozen/0.2.0/stores/sqlite.db").read_bytes())
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("UPDATE harness_schema SET version = 99")
    with pytest.raises(HarnessError, match="has schema version 99"):
        read_session_requests(path)


def test_a_corrupt_conversation_does_not_hide_the_others(run_session, tmp_path):
    path = tmp_path / "store.db"
    with Store(f"sqlite:///{path}") as store:
        run_session(journal=store["a"]).close()
        with run_session(journal=store["b"]) as session:
            expected = session.cost
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            "UPDATE harness_records SET position = 999 + position WHERE conversation = 'a' AND position"
        )
    requests, log = read_session_requests(path)
    assert sum_costs(requests) == expected
    assert [reason.name for reason in log.skipped] == ["MALFORMED"]
