"""The SQL database interface of a store, and its schema.

Every statement is idempotent and runs in its own transaction. A worker that stalls between two statements therefore
holds no lock, and any conversation can reuse any connection.
"""

import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, TypeGuard

from harness.model.errors import ConfigError, JournalError

SCHEMA_VERSION = 1
"""Increment this when the tables change. Their records can be of any journal format version from 2 on."""
MAX_NAME_CHARS = 255
DEFAULT_TIMEOUT_SECONDS = 30
MAX_TIMEOUT_SECONDS = 86_400

# docs/guides/stores.md describes the tables. Their names and columns are part of the stored format: `harness_holds`
# contains the leases, `holder` is a lease's owner, and `last_letter` is the number of the last applied inbox command.
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS harness_records (
    conversation {{name}} NOT NULL,
    position BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    has_checkpoint BOOLEAN NOT NULL,
    last_letter BIGINT NOT NULL,
    records TEXT NOT NULL,
    PRIMARY KEY (conversation, position)
);
CREATE INDEX IF NOT EXISTS harness_beginnings ON harness_records (conversation) WHERE position = 0;
CREATE INDEX IF NOT EXISTS harness_checkpoints ON harness_records (conversation, position) WHERE has_checkpoint;
CREATE TABLE IF NOT EXISTS harness_holds (
    conversation {{name}} PRIMARY KEY,
    holder TEXT NOT NULL,
    expires DOUBLE PRECISION NOT NULL
);
CREATE TABLE IF NOT EXISTS harness_inbox (
    conversation {{name}} NOT NULL,
    number BIGINT NOT NULL,
    sender TEXT NOT NULL,
    body TEXT NOT NULL,
    answer TEXT,
    PRIMARY KEY (conversation, number)
);
CREATE INDEX IF NOT EXISTS harness_unanswered ON harness_inbox (conversation, number) WHERE answer IS NULL;
CREATE TABLE IF NOT EXISTS harness_values (
    space {{name}} NOT NULL,
    key {{name}} NOT NULL,
    expires DOUBLE PRECISION NOT NULL,
    size BIGINT NOT NULL,
    value {{bytes}} NOT NULL,
    PRIMARY KEY (space, key)
);
CREATE TABLE IF NOT EXISTS harness_schema (version INTEGER PRIMARY KEY);
INSERT INTO harness_schema SELECT {SCHEMA_VERSION} WHERE NOT EXISTS (SELECT 1 FROM harness_schema);
"""


class DatabaseError(JournalError):
    """A statement failed or timed out. Unlike a corrupt or missing journal, a retry may succeed."""


class StatementResult(NamedTuple):
    """The rows that a statement returned, and the number of rows that it inserted, updated or deleted."""

    rows: list[tuple[Any, ...]]
    changed_row_count: int


class Database(ABC):
    """A thread-safe and fork-safe SQL database. It connects on first use, and its `str` contains no password."""

    dialect: ClassVar[Mapping[str, str]]
    """The SQL fragment for each placeholder in braces.

    `{now}` is the database's time in seconds, which avoids clock skew between workers. `{each}` is a table of the JSON
    array in `:list`, with the column `value`. `{locked}` locks the selected rows until the statement ends. `{name}` and
    `{bytes}` are column types.
    """

    timeout: float
    """The statement timeout in seconds, including the wait for a free connection and for locks."""
    is_read_only = False
    """If set before the first statement, connecting does not create the database or its tables, or change its mode."""

    @abstractmethod
    def execute_statement(self, statement: str, **parameters: object) -> StatementResult:
        """Execute and commit `statement`, in which `:name` refers to `parameters["name"]`.

        Raises:
            DatabaseError: The statement failed or timed out.
        """

    @abstractmethod
    def close(self) -> None:
        """Close the idle connections. A later statement reconnects."""

    def check_schema_version(self, version: int) -> None:
        """Raise `DatabaseError` unless `version` equals `SCHEMA_VERSION`."""
        if version != SCHEMA_VERSION:
            raise DatabaseError(
                f"{self} has schema version {version}, but this release supports version {SCHEMA_VERSION}. "
                "Upgrade the library."
            )


def validate_timeout(timeout: object) -> float:
    """Return `timeout`, or raise `ConfigError` unless it is a positive number up to `MAX_TIMEOUT_SECONDS`."""
    if isinstance(timeout, bool) or not (isinstance(timeout, int | float) and 0 < timeout <= MAX_TIMEOUT_SECONDS):
        raise ConfigError(f"timeout must be above 0 and at most {MAX_TIMEOUT_SECONDS} seconds, not {timeout!r:.80}.")
    return timeout


def is_valid_name(name: object) -> TypeGuard[str]:
    """Return whether `name` is a string of 1 to `MAX_NAME_CHARS` printable characters."""
    return isinstance(name, str) and 0 < len(name) <= MAX_NAME_CHARS and name.isprintable()


def validate_name(name: object, subject: str) -> str:
    """Return `name`, or raise a `ConfigError` that starts with `subject` if it is invalid."""
    if not is_valid_name(name):
        raise ConfigError(
            f"{subject} must be a string of 1 to {MAX_NAME_CHARS} printable characters, not {name!r:.80}."
        )
    return name


def register_fork_handlers(**methods: Callable[[], None]) -> None:
    """Pass bound `methods` to `os.register_at_fork`, with weak references to their objects."""

    def wrap_weakly(method: Callable[[], None]) -> Callable[[], None]:
        reference = weakref.WeakMethod(method)

        def call_if_alive() -> None:
            if live_method := reference():
                live_method()

        return call_if_alive

    if hasattr(os, "register_at_fork"):  # Windows has no fork.
        os.register_at_fork(**{phase: wrap_weakly(method) for phase, method in methods.items()})
