"""The interface that every journal backend implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from harness.engine.journal.records import CHECKPOINT_TYPE, FORMAT_VERSION, JournalRecord


@dataclass(frozen=True)
class JournalTail:
    """The records that are needed to resume a conversation.

    Attributes:
        records: The last checkpoint and the records after it, or all records if there is no checkpoint.
        skipped_count: The number of records before `records`.
        version: The journal's format version.
    """

    records: list[JournalRecord]
    skipped_count: int = 0
    version: int = FORMAT_VERSION


@dataclass(frozen=True)
class JournalUpdate:
    """The result of `Journal.read_new_records`.

    Attributes:
        records: The records from `first_position` on.
        first_position: 0 if `records` are all the journal's records, and so replace those that were read earlier.
        cursor: The argument for the next read.
        version: The journal's format version.
    """

    records: list[JournalRecord]
    first_position: int
    cursor: object
    version: int = FORMAT_VERSION


def slice_from_last_checkpoint(
    records: list[JournalRecord], *, first_position: int = 0, version: int = FORMAT_VERSION
) -> JournalTail:
    """Return the tail of `records` from the last checkpoint. `first_position` is the position of `records[0]`."""
    checkpoints = (index for index in reversed(range(len(records))) if records[index].type == CHECKPOINT_TYPE)
    start = next(checkpoints, 0)
    return JournalTail(records[start:], first_position + start, version)


class Journal(ABC):
    """The records of one conversation. Only one instance at a time, across all processes, has write access.

    An instance is created or opened once, and then closed. Every failure raises a `JournalError` and leaves the records
    unchanged. Its `str` appears in error messages, so it must contain no credentials.
    """

    def get_session_journal(self) -> "Journal":
        """Return the instance for a session to create or open. A journal that users may reuse returns a new one."""
        return self

    @abstractmethod
    def create(self) -> None:
        """Acquire write access to a new conversation. If no append succeeds before `close`, nothing is stored.

        Raises:
            JournalExistsError: The conversation already exists.
            JournalBusyError: Another instance has write access.
        """

    @abstractmethod
    def open(self) -> JournalTail:
        """Acquire write access to an existing conversation, and return its records from the last checkpoint.

        Raises:
            JournalNotFoundError: The conversation does not exist.
            JournalBusyError: Another instance has write access.
        """

    @abstractmethod
    def append_records(self, position: int, records: Sequence[JournalRecord]) -> None:
        """Store `records` durably, starting at index `position`.

        A failed or interrupted append is retried at the same `position`, possibly with different records, which replace
        any partial write. An append must fail if this instance has lost its write access.
        """

    @abstractmethod
    def read_skipped_records(self, count: int) -> list[JournalRecord]:
        """Return the first `count` records, which `open` skipped. This also works after `close`."""

    @abstractmethod
    def close(self) -> None:
        """Release write access. This is idempotent and never raises."""

    def read_new_records(self, cursor: object) -> JournalUpdate:
        """Return the records after `cursor`, without write access and without opening this instance.

        All records are returned if `cursor` is None, or if the journal no longer has the records that preceded it.

        Raises:
            JournalNotFoundError: The conversation does not exist.
        """
        raise NotImplementedError

    def may_have_writer(self) -> bool:
        """Return False if it is certain that no instance has write access."""
        return True

    def replace_records(self, records: Sequence[JournalRecord]) -> None:
        """Atomically replace all records with `records`. Only backends that can contain an old format need this."""
        raise NotImplementedError
