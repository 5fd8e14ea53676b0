"""Stores a journal in a store's SQL database.

Each append is one row, with a line for each record. It is therefore a single atomic statement, and a retry overwrites
it.
"""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from typing_extensions import override

from harness.engine.journal.records import CHECKPOINT_TYPE, REQUEST_TYPE, JournalRecord
from harness.model.errors import JournalBusyError, JournalError, JournalExistsError, JournalNotFoundError
from harness.stores.database import Database, StatementResult
from harness.stores.inbox import Inbox
from harness.stores.journal import Journal, JournalTail, JournalUpdate, slice_from_last_checkpoint
from harness.stores.leases import LEASE_IS_OWNED, LeaseManager

_EXISTS = "SELECT 1 FROM harness_records WHERE conversation = :conversation AND position = 0"
# An attempt that timed out can reach the database after its retry, and must not overwrite the retry's row.
_APPEND = f"""
INSERT INTO harness_records
SELECT :conversation, :position, :attempt, :has_checkpoint, :last_letter, :records WHERE {LEASE_IS_OWNED}
ON CONFLICT (conversation, position) DO UPDATE
SET attempt = excluded.attempt, has_checkpoint = excluded.has_checkpoint, last_letter = excluded.last_letter,
    records = excluded.records
WHERE harness_records.attempt <= excluded.attempt
"""
_READ_FROM_CHECKPOINT = """
SELECT position, records, last_letter FROM harness_records WHERE conversation = :conversation AND position >= (
    SELECT coalesce(max(position), 0) FROM harness_records WHERE conversation = :conversation AND has_checkpoint
) ORDER BY position
"""
_READ_UP_TO = """
SELECT position, records FROM harness_records
WHERE conversation = :conversation AND position <= :position ORDER BY position
"""
_READ_FROM = """
SELECT position, records FROM harness_records
WHERE conversation = :conversation AND position >= :position ORDER BY position
"""
_DELETE_RECORDS = f"DELETE FROM harness_records WHERE conversation = :conversation AND {LEASE_IS_OWNED}"
_DELETE_INBOX = f"DELETE FROM harness_inbox WHERE conversation = :conversation AND {LEASE_IS_OWNED}"


class _ReadCursor(NamedTuple):
    """The rows that a reader has seen since the last request.

    They are compared at the next read, since a retry can overwrite the last row. The request's id and time also
    distinguish the conversation from a later one with the same name.
    """

    record_count: int
    rows: list[tuple[Any, ...]]


class SqlJournal(Journal):
    """The journal of the conversation `name`, as returned by `store[name]`. A lease grants its write access."""

    def __init__(self, database: Database, leases: LeaseManager, name: str) -> None:
        self.name = name
        self.last_applied_command = 0
        """The number of the last inbox command that the records include. Each append stores it."""
        self._database, self._leases = database, leases
        self._lease_owner = ""
        self._attempt_count = 0
        self._is_new = False
        self._first_row_read: tuple[Any, ...] = (0, "")

    def __str__(self) -> str:
        return f"The conversation {self.name!r} in {self._database}"

    def __repr__(self) -> str:
        return f"<{self}>"

    @override
    def get_session_journal(self) -> "SqlJournal":
        return SqlJournal(self._database, self._leases, self.name)

    def exists(self) -> bool:
        """Return whether the conversation has any records."""
        return bool(self._execute_statement(_EXISTS).rows)

    @override
    def create(self) -> None:
        self._lease_owner = self._leases.acquire_lease(self.name)
        try:
            if self.exists():
                raise JournalExistsError(f"{self} already exists. Open it with Session.resume(), or use another name.")
        except BaseException:
            self.close()
            raise
        self._is_new = True

    @override
    def open(self) -> JournalTail:
        self._lease_owner = self._leases.acquire_lease(self.name)
        rows = self._execute_statement(_READ_FROM_CHECKPOINT).rows
        if not rows:
            raise self._build_not_found_error()
        self._first_row_read, self.last_applied_command = rows[0][:2], rows[-1][2]
        first_position = rows[0][0]
        tail = slice_from_last_checkpoint(self._parse_rows(rows, first_position), first_position=first_position)
        if tail.skipped_count and tail.records[0].type != CHECKPOINT_TYPE:
            raise self._build_missing_row_error(0)
        return tail

    @override
    def append_records(self, position: int, records: Sequence[JournalRecord]) -> None:
        if self._lease_owner not in self._leases:
            raise JournalError(f"{self} is closed. Reopen it with Session.resume().")
        self._attempt_count += 1
        result = self._execute_statement(
            _APPEND,
            position=position,
            attempt=self._attempt_count,
            has_checkpoint=any(record.type == CHECKPOINT_TYPE for record in records),
            last_letter=self.last_applied_command,
            records="\n".join(f"{record.type} {record.data}" for record in records),
        )
        if not result.changed_row_count:
            raise JournalBusyError(
                f"{self} was taken over by another session after this session's lease expired. "
                "Close this session, and resume the conversation."
            )
        self._is_new = False

    @override
    def read_skipped_records(self, count: int) -> list[JournalRecord]:
        rows = self._execute_statement(_READ_UP_TO, position=self._first_row_read[0]).rows
        if rows[-1:] != [self._first_row_read]:  # The name may have been reused after a deletion.
            raise JournalNotFoundError(
                f"{self} was deleted, so the records before its last checkpoint are unavailable."
            )
        return self._parse_rows(rows, 0)[:count]

    @override
    def read_new_records(self, cursor: object) -> JournalUpdate:
        first_position, seen_rows = cursor if isinstance(cursor, _ReadCursor) else (0, [])
        rows = self._execute_statement(_READ_FROM, position=seen_rows[0][0] if seen_rows else 0).rows
        if rows[: len(seen_rows)] != seen_rows:
            return self.read_new_records(None)
        if not rows:
            raise self._build_not_found_error()
        records = self._parse_rows(rows[len(seen_rows) :], first_position)
        request_indexes = (
            index for index in reversed(range(len(rows))) if f"\n{REQUEST_TYPE} " in f"\n{rows[index][1]}"
        )
        new_cursor = _ReadCursor(first_position + len(records), rows[next(request_indexes, 0) :])
        return JournalUpdate(records, first_position, new_cursor)

    @override
    def may_have_writer(self) -> bool:
        # Between two steps of a durable run no worker has the lease, but the run's command is pending.
        return self._leases.is_leased(self.name) or Inbox(self._database, self.name).has_pending_commands()

    @override
    def close(self) -> None:
        if self._lease_owner not in self._leases:
            return
        if self._is_new:  # An append that raised may still have been committed.
            with contextlib.suppress(JournalError):
                self._execute_statement(_DELETE_RECORDS)
        self._leases.release_lease(self.name, self._lease_owner)

    def delete_conversation(self) -> None:
        """Acquire the lease, and delete the conversation's records and inbox."""
        self._lease_owner = self._leases.acquire_lease(self.name)
        with contextlib.closing(self):
            deleted_command_count = self._execute_statement(_DELETE_INBOX).changed_row_count
            if not self._execute_statement(_DELETE_RECORDS).changed_row_count and not deleted_command_count:
                raise self._build_not_found_error()

    def _execute_statement(self, statement: str, **parameters: object) -> StatementResult:
        return self._database.execute_statement(
            statement, conversation=self.name, holder=self._lease_owner, **parameters
        )

    def _parse_rows(self, rows: Iterable[tuple[Any, ...]], first_position: int) -> list[JournalRecord]:
        records: list[JournalRecord] = []
        for position, text, *_ in rows:
            if position != first_position + len(records):
                raise self._build_missing_row_error(first_position + len(records))
            for line in text.split("\n"):
                record_type, _, data = line.partition(" ")
                records.append(JournalRecord(record_type, data))
        return records

    def _build_missing_row_error(self, position: int) -> JournalError:
        return JournalError(f"{self} is missing the row at position {position}. Restore it from a backup.")

    def _build_not_found_error(self) -> JournalNotFoundError:
        return JournalNotFoundError(f"{self} does not exist.")
