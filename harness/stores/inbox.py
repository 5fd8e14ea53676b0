"""A conversation's inbox: a queue of numbered commands for the lease owner, and their responses."""

import os
import time

from harness.model.errors import JournalNotFoundError
from harness.stores.database import Database, DatabaseError

_NEXT_NUMBER = "SELECT coalesce(max(number), 0) + 1 FROM harness_inbox WHERE conversation = :conversation"
# The no-op update makes the insert idempotent: a retry by the same sender still reports one changed row.
_INSERT_COMMAND = """
INSERT INTO harness_inbox VALUES (:conversation, :number, :sender, :body, NULL)
ON CONFLICT (conversation, number) DO UPDATE SET sender = excluded.sender WHERE harness_inbox.sender = excluded.sender
"""
_SELECT_PENDING = """
SELECT number, body FROM harness_inbox
WHERE conversation = :conversation AND number > :after AND answer IS NULL ORDER BY number
"""
_HAS_PENDING = "SELECT 1 FROM harness_inbox WHERE conversation = :conversation AND answer IS NULL LIMIT 1"
_SELECT_UNPROCESSED = """
SELECT number, body FROM harness_inbox WHERE conversation = :conversation AND answer IS NULL
UNION ALL
SELECT number, body FROM harness_inbox
WHERE conversation = :conversation AND number > :last_applied AND answer IS NOT NULL AND body <> ''
ORDER BY number
"""
_COMPLETE_COMMAND = """
UPDATE harness_inbox SET answer = coalesce(answer, :answer), body = ''
WHERE conversation = :conversation AND number = :number AND body <> ''
"""
_DEFER_COMMAND = """
UPDATE harness_inbox SET answer = :answer WHERE conversation = :conversation AND number = :number AND answer IS NULL
"""
_SELECT_RESPONSE = "SELECT answer FROM harness_inbox WHERE conversation = :conversation AND number = :number"


class Inbox:
    """The command queue of `conversation`. Any process can enqueue a command or read a response."""

    def __init__(self, database: Database, conversation: str) -> None:
        self._database, self._conversation = database, conversation

    def enqueue_command(self, body: str) -> int:
        """Append the command `body` and return its number. Commands become visible in the order of their numbers."""
        database, conversation, sender = self._database, self._conversation, os.urandom(8).hex()
        deadline = time.monotonic() + database.timeout
        while True:
            [(number,)] = database.execute_statement(_NEXT_NUMBER, conversation=conversation).rows
            result = database.execute_statement(
                _INSERT_COMMAND, conversation=conversation, number=number, sender=sender, body=body
            )
            if result.changed_row_count:
                return int(number)
            if time.monotonic() > deadline:
                raise DatabaseError(
                    f"Cannot enqueue a command for {conversation!r} within timeout={database.timeout:g} s."
                )

    def get_pending_commands(self, after: int = 0) -> dict[int, str]:
        """Return the bodies of the commands that have no response and a number above `after`, by ascending number."""
        return dict(
            self._database.execute_statement(_SELECT_PENDING, conversation=self._conversation, after=after).rows
        )

    def has_pending_commands(self) -> bool:
        """Return whether any command has no response."""
        return bool(self._database.execute_statement(_HAS_PENDING, conversation=self._conversation).rows)

    def get_unprocessed_commands(self, last_applied: int) -> dict[int, str]:
        """Return the pending commands, and the deferred commands with numbers above `last_applied`."""
        return dict(
            self._database.execute_statement(
                _SELECT_UNPROCESSED, conversation=self._conversation, last_applied=last_applied
            ).rows
        )

    def defer_command(self, number: int, response: str) -> None:
        """Store `response` for the client, but keep command `number` unprocessed until `complete_command`."""
        self._database.execute_statement(
            _DEFER_COMMAND, conversation=self._conversation, number=number, answer=response
        )

    def complete_command(self, number: int, response: str) -> None:
        """Mark command `number` as processed, and store `response` unless it already has one."""
        self._database.execute_statement(
            _COMPLETE_COMMAND, conversation=self._conversation, number=number, answer=response
        )

    def get_response(self, number: int) -> str | None:
        """Return the response to command `number`, or None if it is pending.

        Raises:
            JournalNotFoundError: The inbox has no such command.
        """
        rows = self._database.execute_statement(_SELECT_RESPONSE, conversation=self._conversation, number=number).rows
        if not rows:
            raise JournalNotFoundError(f"The conversation {self._conversation!r} has no request number {number}.")
        response: str | None = rows[0][0]
        return response
