"""The PostgreSQL backend of a store."""

import contextlib
import functools
import math
import queue
import re
import time
from collections.abc import Iterator, Sequence
from types import MappingProxyType
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from typing_extensions import override

from harness.model.errors import ConfigError, redact_secrets
from harness.stores.database import SCHEMA, Database, DatabaseError, StatementResult, register_fork_handlers
from harness.stores.postgres_query import PostgresConnection, execute_query

CONNECT_TIMEOUT_SECONDS = 10
_DEFAULT_SETTINGS = MappingProxyType(
    {
        "application_name": "harness",
        "client_encoding": "utf8",
        # Without TCP keepalives, detecting an unreachable server takes many minutes.
        "keepalives_idle": 10,
        "keepalives_interval": 5,
    }
)
_SCHEMA_LOCK = int.from_bytes(b"harness")


class PostgresDatabase(Database):
    """A PostgreSQL database, with a connection pool that all conversations share."""

    dialect = MappingProxyType(
        {
            "now": "date_part('epoch', clock_timestamp())",
            "each": "json_array_elements_text(CAST(:list AS json))",
            "locked": "FOR SHARE",
            "name": 'TEXT COLLATE "C"',
            "bytes": "BYTEA",
        }
    )

    def __init__(self, location: str, max_connections: int, timeout: float) -> None:
        """Parse `location`, the part of the URL after "postgresql://", without connecting."""
        self.timeout = timeout
        connect_timeout = min(math.ceil(timeout), CONNECT_TIMEOUT_SECONDS)
        self._settings = {**_DEFAULT_SETTINGS, "connect_timeout": connect_timeout, **_parse_settings(location)}
        self._max_connections = max_connections
        self._reset_pool()
        register_fork_handlers(after_in_child=self._reset_pool)

    def _reset_pool(self) -> None:
        # A finalizer can close an unreferenced session at any point, so both containers must be reentrant.
        self._idle_connections: list[PostgresConnection] = []
        self._slots = queue.SimpleQueue[None]()
        for _ in range(self._max_connections):
            self._slots.put(None)

    def __str__(self) -> str:
        host, port, database = (self._settings.get(name, "") for name in ("host", "port", "dbname"))
        address = f"{host}:{port}" if port else host
        return f"postgresql://{address}/{database}"

    @override
    def execute_statement(self, statement: str, **parameters: object) -> StatementResult:
        query, names = _compile_statement(statement)
        values, deadline = [parameters[name] for name in names], time.monotonic() + self.timeout
        try:
            with self._acquire_slot():
                # An idle connection may be stale, as after a server restart. Retry once on a new connection.
                if connection := self._pop_idle_connection():
                    with contextlib.suppress(psycopg.OperationalError):
                        return self._execute_on_connection(connection, query, values, deadline)
                return self._execute_on_connection(self._open_connection(deadline), query, values, deadline)
        except TimeoutError:
            raise DatabaseError(
                f"Cannot use the store {self}: no response within timeout={self.timeout:g} s. "
                "Check that the server is running, and that no other transaction locks its tables."
            ) from None
        except psycopg.Error as error:
            # Lines after the first can quote row data.
            cause = redact_secrets(str(error).partition("\n")[0], [self._settings.get("password")])
            raise DatabaseError(f"Cannot use the store {self}: {cause.rstrip('.')}.") from None

    @override
    def close(self) -> None:
        while connection := self._pop_idle_connection():
            connection.close()

    @contextlib.contextmanager
    def _acquire_slot(self) -> Iterator[None]:
        slots = self._slots
        try:
            slots.get(timeout=self.timeout)
        except queue.Empty:
            message = f"All {self._max_connections} connections to {self} were busy for {self.timeout:g} s."
            raise DatabaseError(f"{message} Check the database, or increase connections=.") from None
        try:
            yield
        finally:
            slots.put(None)

    def _pop_idle_connection(self) -> PostgresConnection | None:
        try:
            return self._idle_connections.pop()
        except IndexError:
            return None

    def _execute_on_connection(
        self, connection: PostgresConnection, query: str, values: Sequence[object], deadline: float
    ) -> StatementResult:
        try:
            result = execute_query(connection, query, values, deadline)
        except BaseException:
            connection.close()
            raise
        self._idle_connections.append(connection)
        return result

    def _open_connection(self, deadline: float) -> PostgresConnection:
        connection = psycopg.connect(autocommit=True, **self._settings)
        execute = functools.partial(execute_query, connection, values=(), deadline=deadline)
        try:
            # Check first, so that a role without the CREATE privilege can use existing tables.
            [(exists,)] = execute("SELECT to_regclass('harness_schema') IS NOT NULL").rows
            if not exists and not self.is_read_only:
                execute(f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK}); {SCHEMA.format_map(self.dialect)}")
            [(version,)] = execute("SELECT max(version) FROM harness_schema").rows
            self.check_schema_version(version)
        except BaseException:
            connection.close()
            raise
        return connection


def _parse_settings(location: str) -> dict[str, Any]:
    """Parse `location` into libpq settings. Errors never quote it: any part of a malformed URL may be a password."""
    credentials, _, _ = location.rpartition("@")
    if "@" not in credentials and "/" not in credentials:
        with contextlib.suppress(psycopg.Error, ValueError):
            settings = conninfo_to_dict(f"postgresql://{location}")
            if re.fullmatch(r"[\d,]*", str(settings.get("port", ""))):
                return settings
    raise ConfigError(
        "Cannot parse the store's URL. Use postgresql://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode "
        "special characters in the credentials: %40 for @, %2F for / and %25 for %."
    )


@functools.cache
def _compile_statement(statement: str) -> tuple[str, list[str]]:
    """Return the query with `$1`, `$2`, ... for its named parameters, and their names in that order."""
    query = statement.format_map(PostgresDatabase.dialect)
    names = list(dict.fromkeys(re.findall(r":(\w+)", query)))
    return re.sub(r":(\w+)", lambda match: f"${names.index(match[1]) + 1}", query), names
