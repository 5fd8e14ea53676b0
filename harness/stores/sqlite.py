"""The SQLite backend of a store."""

import contextlib
import os
import sqlite3
import threading
import time
from pathlib import Path
from types import MappingProxyType
from urllib.parse import parse_qsl

from typing_extensions import override

from harness.model.errors import ConfigError
from harness.stores.database import (
    DEFAULT_TIMEOUT_SECONDS,
    SCHEMA,
    Database,
    DatabaseError,
    StatementResult,
    register_fork_handlers,
    validate_timeout,
)
from harness.stores.permissions import restrict_to_owner

FILE_SIGNATURE = b"SQLite format 3\0"


class SQLiteDatabase(Database):
    """A SQLite database file. SQLite allows one writer at a time, so the process shares one connection."""

    dialect = MappingProxyType(
        {
            "now": "((julianday('now') - 2440587.5) * 86400)",
            "each": "json_each(:list)",
            "locked": "",
            "name": "TEXT",
            "bytes": "BLOB",
        }
    )

    def __init__(self, location: str, timeout: float) -> None:
        """Parse `location`, the part of the URL after "sqlite://". A timeout in its query overrides `timeout`."""
        path, _, query = location.removeprefix("/").partition("?")
        if not location.startswith("/") or path in ("", ":memory:"):
            raise ConfigError(
                "A SQLite store's URL must name a file: sqlite:///relative/path.db or sqlite:////absolute/path.db."
            )
        if query and Path(f"{path}?{query}").expanduser().is_file():  # 0.2.0 put the query string in the file name.
            path, query = f"{path}?{query}", ""
        self._path = Path(path).expanduser().absolute()
        self.timeout = _parse_timeout(query, timeout)
        self._busy_timeout: float | None = None
        self._connection: sqlite3.Connection | None = None
        # The lock is reentrant because a finalizer can close an unreferenced session during a statement.
        self._lock = threading.RLock()
        register_fork_handlers(
            before=self._prepare_for_fork,
            after_in_parent=self._resume_after_fork,
            after_in_child=self._resume_after_fork,
        )

    def __str__(self) -> str:
        return f"sqlite:///{self._path}"

    @override
    def execute_statement(self, statement: str, **parameters: object) -> StatementResult:
        deadline = time.monotonic() + self.timeout
        if not self._lock.acquire(timeout=self.timeout):
            raise DatabaseError(f"Cannot use the store {self}: its connection was busy for timeout={self.timeout:g} s.")
        try:
            if self._connection is None:
                self._connection, self._busy_timeout = self._open_connection(deadline), None
            # The timeout includes the wait for `_lock`. Rounding avoids a new PRAGMA while there is no contention.
            remaining = round(max(deadline - time.monotonic(), 0), 1)
            if remaining != self._busy_timeout:
                self._connection.execute(f"PRAGMA busy_timeout = {remaining * 1000:.0f}")
                self._busy_timeout = remaining
            cursor = self._connection.execute(statement.format_map(self.dialect), parameters)
            return StatementResult(cursor.fetchall(), cursor.rowcount)
        except (sqlite3.Error, OSError) as error:
            raise DatabaseError(f"Cannot use the store {self}: {error}.") from None
        finally:
            self._lock.release()

    @override
    def close(self) -> None:
        with self._lock:
            connection, self._connection = self._connection, None
            if connection is not None:
                connection.close()

    def _open_connection(self, deadline: float) -> sqlite3.Connection:
        remaining = max(deadline - time.monotonic(), 0)
        if self.is_read_only:
            connection = connect_read_only(self._path, remaining)
        else:
            with contextlib.suppress(FileExistsError):
                self._path.touch(0o600, exist_ok=False)
            connection = sqlite3.connect(self._path, remaining, isolation_level=None, check_same_thread=False)
        try:
            if not self.is_read_only:
                self._prepare_for_writing(connection, deadline)
            [(version,)] = connection.execute("SELECT max(version) FROM harness_schema")
            self.check_schema_version(version)
        except BaseException:
            connection.close()
            raise
        return connection

    def _prepare_for_writing(self, connection: sqlite3.Connection, deadline: float) -> None:
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA fullfsync = ON")  # On macOS, fsync() does not flush the drive's cache.
        has_tables = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'harness_schema'").fetchall()
        # The file is now known to be a database. Auxiliary files that SQLite creates later inherit its mode.
        for suffix in ("", "-wal", "-shm", "-journal"):
            with contextlib.suppress(FileNotFoundError):
                restrict_to_owner(Path(f"{self._path.resolve()}{suffix}"))
        if not has_tables:
            _enable_write_ahead_log(connection, deadline)
            connection.executescript(f"BEGIN IMMEDIATE; {SCHEMA.format_map(self.dialect)} COMMIT;")

    def _prepare_for_fork(self) -> None:
        """Close the connection: a child would inherit it without the file locks, and could corrupt the database."""
        self._lock.acquire()
        self.close()

    def _resume_after_fork(self) -> None:
        self._lock.release()


def connect_read_only(path: Path, timeout: float) -> sqlite3.Connection:
    """Open the database at `path` for queries only. `timeout` is the wait for a lock, in seconds."""
    path = path.resolve()
    # Reading in WAL mode creates auxiliary files if there are none, which only a writable connection deletes again.
    if Path(f"{path}-wal").exists():
        options = "mode=ro"
    elif os.access(path, os.W_OK) and os.access(path.parent, os.W_OK):
        options = "mode=rw"
    else:
        options = "mode=ro&immutable=1"
    uri = f"{path.as_uri()}?{options}"
    connection = sqlite3.connect(uri, timeout, isolation_level=None, check_same_thread=False, uri=True)
    connection.execute("PRAGMA query_only = ON")
    return connection


def list_tables(path: Path) -> set[str]:
    """Return the names of the tables in the file at `path`, or none if it is not a SQLite database."""
    with path.open("rb") as file:
        if file.read(len(FILE_SIGNATURE)) != FILE_SIGNATURE:
            return set()
    with contextlib.closing(connect_read_only(path, DEFAULT_TIMEOUT_SECONDS)) as connection:
        return {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def _parse_timeout(query: str, default: float) -> float:
    timeout = default
    for name, value in parse_qsl(query, keep_blank_values=True):
        if name.lower() != "timeout":
            raise ConfigError(f"A SQLite store's URL takes only the parameter timeout. Remove {name!r:.80}.")
        try:
            timeout = validate_timeout(float(value))
        except ValueError:
            raise ConfigError(f"timeout in the store's URL must be seconds above 0, not {value!r:.80}.") from None
    return timeout


def _enable_write_ahead_log(connection: sqlite3.Connection, deadline: float) -> None:
    """Enable WAL mode, retrying until `deadline`: this PRAGMA ignores the busy timeout, and workers race on it."""
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        time.sleep(0.01)
