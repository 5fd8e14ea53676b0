"""Executes one PostgreSQL query with a deadline, and leaves no state in the server's session.

Behind a transaction pooler, consecutive queries can reach different sessions. That rules out named prepared statements
and `SET statement_timeout`, and PgBouncer rejects that setting as a startup parameter. A server-side timeout would also
miss a server or pooler that does not respond. psycopg's cursors have no timeout, so this uses its libpq wrapper.
"""

import contextlib
import selectors
import time
from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq.abc import PGconn, PGresult

from harness.stores.database import StatementResult

PostgresConnection = psycopg.Connection[tuple[Any, ...]]
CANCEL_TIMEOUT_SECONDS = 2


def execute_query(
    connection: PostgresConnection, query: str, values: Sequence[object], deadline: float
) -> StatementResult:
    """Execute and commit `query`, in which `$1` is `values[0]`. Without `values`, it may have several statements.

    Raises `psycopg.Error`, or `TimeoutError` once `time.monotonic()` passes `deadline`. Close the connection then.
    """
    pgconn, transformer = connection.pgconn, Transformer(connection)
    if values:
        dumpers = [transformer.get_dumper(value, PyFormat.AUTO) for value in values]
        pgconn.send_query_params(
            query.encode(),
            [dumper.dump(value) for dumper, value in zip(dumpers, values, strict=True)],
            [dumper.oid for dumper in dumpers],
            [dumper.format for dumper in dumpers],
        )
    else:
        pgconn.send_query(query.encode())
    try:
        result = _receive_results(pgconn, deadline)[-1]
    except (TimeoutError, KeyboardInterrupt):
        _cancel_query(connection)
        raise
    if result.status == pq.ExecStatus.FATAL_ERROR:
        message = result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or result.error_message
        raise psycopg.OperationalError(message.decode(errors="replace"))
    return StatementResult(_load_rows(result, transformer), result.command_tuples or 0)


def _receive_results(pgconn: PGconn, deadline: float) -> list[PGresult]:
    results: list[PGresult] = []
    with selectors.DefaultSelector() as selector:
        socket = selector.register(pgconn.socket, selectors.EVENT_READ).fd
        while True:
            has_unsent_data = pgconn.flush()
            if has_unsent_data or pgconn.is_busy():
                selector.modify(socket, selectors.EVENT_READ | (selectors.EVENT_WRITE if has_unsent_data else 0))
                if not selector.select(deadline - time.monotonic()):
                    raise TimeoutError
                pgconn.consume_input()
            elif (result := pgconn.get_result()) is not None:
                results.append(result)
            else:
                return results


def _cancel_query(connection: PostgresConnection) -> None:
    """Cancel the running query. One that waits for a lock would outlive its connection, and execute later."""
    if psycopg.capabilities.has_cancel_safe():  # Before libpq 17, a cancel request has no timeout.
        with contextlib.suppress(psycopg.Error):
            connection.cancel_safe(timeout=CANCEL_TIMEOUT_SECONDS)


def _load_rows(result: PGresult, transformer: psycopg.abc.Transformer) -> list[tuple[Any, ...]]:
    loaders = [transformer.get_loader(result.ftype(column), pq.Format.TEXT) for column in range(result.nfields)]

    def load_value(row: int, column: int) -> object:
        data = result.get_value(row, column)
        return None if data is None else loaders[column].load(data)

    return [tuple(load_value(row, column) for column in range(result.nfields)) for row in range(result.ntuples)]
