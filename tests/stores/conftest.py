import contextlib
import sqlite3

import pytest
from servers import pgbouncer, postgres  # noqa: F401

from harness import Session, Store


@pytest.fixture
def create_database_url(request, tmp_path):
    """Return a function that creates an empty database on a backend, and returns its URL."""

    def create_url(backend):
        if backend == "sqlite":
            return f"sqlite:///{tmp_path}/store.db"
        if backend == "pgbouncer":
            return request.getfixturevalue("pgbouncer").create_database()
        return request.getfixturevalue("postgres").create_schema()

    return create_url


@pytest.fixture(params=["sqlite", "postgresql", "pgbouncer"])
def url(request, create_database_url):
    return create_database_url(request.param)


@pytest.fixture
def store(url):
    with Store(url) as store:
        yield store


@pytest.fixture
def path(tmp_path):
    return tmp_path / "session.jsonl"


@pytest.fixture
def resume_session(sim, path):
    return lambda **options: Session.resume(path, **{**sim.connection, "clock": sim.clock, **options})


@pytest.fixture
def execute_sql(request, url):
    """Return a function that executes a statement directly on the store's database."""
    if url.startswith("postgresql"):
        return lambda statement: request.getfixturevalue("postgres").execute_sql(statement, url)

    def execute_on_sqlite(statement):
        with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None)) as connection:
            return connection.execute(statement).fetchall()

    return execute_on_sqlite
