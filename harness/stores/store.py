"""`Store`: many conversations in one database, for any number of processes."""

import math
from collections.abc import Iterator
from typing import Self

from harness.model.errors import ConfigError
from harness.stores.cache import StoreCache
from harness.stores.database import DEFAULT_TIMEOUT_SECONDS, Database, is_valid_name, validate_name, validate_timeout
from harness.stores.inbox import Inbox
from harness.stores.leases import LeaseManager
from harness.stores.sql_journal import SqlJournal

NAMES_PER_PAGE = 1000
_SELECT_NAMES = """
SELECT conversation FROM harness_records WHERE position = 0 AND conversation > :after ORDER BY conversation LIMIT :count
"""


class Store:
    """A SQL database of named conversations. It is thread-safe and fork-safe, so create one and share it.

    Attributes:
        hold: The lease duration in seconds.
        timeout: The statement timeout in seconds.
    """

    def __init__(
        self, url: str, *, hold: float = 30, connections: int = 8, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> None:
        """Configure the store. It connects and creates its tables on first use.

        Args:
            url: `sqlite:///PATH` or `postgresql://USER:PASSWORD@HOST:PORT/DATABASE`.
            hold: The lease duration: the seconds for which a crashed or stalled process keeps its conversations locked.
            connections: The maximum size of the PostgreSQL connection pool.
            timeout: The seconds after which a statement fails with `JournalError`.

        Raises:
            ConfigError: An argument is invalid, or the PostgreSQL driver is not installed.
        """
        _check_positive(hold=hold)
        if not isinstance(connections, int) or connections < 1:
            raise ConfigError(f"connections must be an integer of at least 1, not {connections!r}.")
        self.hold = hold
        self._database = _create_database(url, connections, validate_timeout(timeout))
        self.timeout = self._database.timeout
        self._leases = LeaseManager(self._database, hold)

    def __getitem__(self, name: str) -> SqlJournal:
        """Return a conversation's journal, to pass as `journal=` or to `resume()`.

        Args:
            name: The conversation's name, of 1 to 255 printable characters. The conversation need not exist yet.

        Returns:
            The journal, not yet opened.

        Raises:
            ConfigError: `name` is invalid.
        """
        return SqlJournal(self._database, self._leases, validate_name(name, "A conversation's name"))

    def __contains__(self, name: object) -> bool:
        """Return whether a conversation named `name` exists."""
        return is_valid_name(name) and self[name].exists()

    def __iter__(self) -> Iterator[str]:
        """Yield the conversations' names in sorted order."""
        return _list_names(self._database)

    def __delitem__(self, name: str) -> None:
        """Delete a conversation permanently.

        Args:
            name: The conversation's name.

        Raises:
            JournalNotFoundError: The conversation does not exist.
            JournalBusyError: A session has its lease.
        """
        self[name].delete_conversation()

    def values(self, space: str, *, seconds: float, max_bytes: int) -> StoreCache:
        """Return a key-value cache that all processes of this store share.

        Args:
            space: The cache's namespace, of 1 to 255 printable characters.
            seconds: The TTL of each value.
            max_bytes: The total size above which the oldest values are evicted.

        Returns:
            The cache, with the methods `get` and `put`.

        Raises:
            ConfigError: An argument is invalid.
        """
        _check_positive(seconds=seconds, max_bytes=max_bytes)
        return StoreCache(self._database, validate_name(space, "space"), seconds, max_bytes)

    def get_inbox(self, name: str) -> Inbox:
        """Return the command queue of the conversation `name`. This is internal to `harness.temporal`."""
        return Inbox(self._database, self[name].name)

    def close(self) -> None:
        """Release all leases and close the connections. Close open sessions first, as their writes will fail."""
        self._leases.release_all_leases()
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Store {self._database}>"


def open_read_only(url: str) -> Database:
    """Return the database of the store at `url`, for `list_journals`. The caller must close it."""
    database = _create_database(url, 1, DEFAULT_TIMEOUT_SECONDS)
    database.is_read_only = True
    return database


def list_journals(database: Database) -> Iterator[SqlJournal]:
    """Yield the journal of each conversation in `database`, without acquiring a lease."""
    leases = LeaseManager(database, DEFAULT_TIMEOUT_SECONDS)
    return (SqlJournal(database, leases, name) for name in _list_names(database))


def _list_names(database: Database) -> Iterator[str]:
    after = ""
    while rows := database.execute_statement(_SELECT_NAMES, after=after, count=NAMES_PER_PAGE).rows:
        names = [name for (name,) in rows]
        yield from names
        after = names[-1]


def _create_database(url: str, connections: int, timeout: float) -> Database:
    scheme, _, location = str(url).strip().partition("://")
    backend = scheme.lower().partition("+")[0]  # Ignore SQLAlchemy's "+driver" suffix.
    if backend == "sqlite":
        from harness.stores.sqlite import SQLiteDatabase

        return SQLiteDatabase(location, timeout)
    if backend not in ("postgresql", "postgres"):
        raise ConfigError("url must have the form sqlite:///PATH or postgresql://USER:PASSWORD@HOST/DATABASE.")
    try:
        from harness.stores.postgres import PostgresDatabase
    except ImportError:
        raise ConfigError("A PostgreSQL store requires psycopg: pip install 'tool-routing-harness[postgres]'") from None
    return PostgresDatabase(location, connections, timeout)


def _check_positive(**numbers: object) -> None:
    for name, number in numbers.items():
        if not (isinstance(number, int | float) and 0 < number < math.inf):
            raise ConfigError(f"{name} must be a number above 0, not {number!r}.")
