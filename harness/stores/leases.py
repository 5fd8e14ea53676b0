"""Leases, which give one session exclusive write access to a conversation in a store.

A lease expires a fixed time after its last renewal, and one background thread renews all the leases of a process. A
process therefore keeps them during a long tool call, and loses them if it crashes or stalls. Each write checks its
lease in the same statement.
"""

import contextlib
import json
import logging
import os
import threading
import time

from harness.model.errors import JournalBusyError, JournalError
from harness.stores.database import Database, register_fork_handlers

log = logging.getLogger("harness")
RENEWALS_PER_LEASE = 4

LEASE_IS_OWNED = "EXISTS (SELECT 1 FROM harness_holds WHERE conversation = :conversation AND holder = :holder {locked})"
"""The SQL condition of every write. It locks the lease's row, which prevents a takeover until the statement ends."""
_ACQUIRE = """
INSERT INTO harness_holds VALUES (:conversation, :holder, {now} + :seconds)
ON CONFLICT (conversation) DO UPDATE SET holder = excluded.holder, expires = excluded.expires
WHERE harness_holds.expires < {now} OR harness_holds.holder = excluded.holder
"""
_RENEW = "UPDATE harness_holds SET expires = {now} + :seconds WHERE holder IN (SELECT value FROM {each})"
_IS_LEASED = "SELECT 1 FROM harness_holds WHERE conversation = :conversation AND expires >= {now}"
_RELEASE_ALL = "DELETE FROM harness_holds WHERE holder IN (SELECT value FROM {each})"
_RELEASE = "DELETE FROM harness_holds WHERE conversation = :conversation AND holder = :holder"


class LeaseManager:
    """Acquires, renews and releases this process's leases in one database. A random owner token identifies each."""

    def __init__(self, database: Database, lease_seconds: float) -> None:
        self._database, self._lease_seconds = database, lease_seconds
        self._reset_state()
        register_fork_handlers(after_in_child=self._reset_state)

    def _reset_state(self) -> None:
        self._owners: set[str] = set()
        self._is_renewing = False
        self._lock = threading.Lock()

    def __contains__(self, lease_owner: str) -> bool:
        return lease_owner in self._owners

    def is_leased(self, conversation: str) -> bool:
        """Return whether any process holds an unexpired lease on `conversation`."""
        return bool(self._database.execute_statement(_IS_LEASED, conversation=conversation).rows)

    def acquire_lease(self, conversation: str) -> str:
        """Acquire the lease on `conversation` and return its owner token. Raise `JournalBusyError` if it is taken."""
        lease_owner = os.urandom(16).hex()
        result = self._database.execute_statement(
            _ACQUIRE, conversation=conversation, holder=lease_owner, seconds=self._lease_seconds
        )
        if not result.changed_row_count:
            raise JournalBusyError(
                f"Another session holds the lease on conversation {conversation!r}. Retry after it is closed. "
                f"If its process has crashed, the lease expires within {self._lease_seconds:g} s."
            )
        with self._lock:
            self._owners.add(lease_owner)
            if not self._is_renewing:
                threading.Thread(target=self._renew_leases, name="harness-leases", daemon=True).start()
                self._is_renewing = True
        return lease_owner

    def release_lease(self, conversation: str, lease_owner: str) -> None:
        """Release the lease of `lease_owner` on `conversation`, ignoring database errors."""
        self._owners.discard(lease_owner)
        with contextlib.suppress(JournalError):  # Without renewal, the lease expires anyway.
            self._database.execute_statement(_RELEASE, conversation=conversation, holder=lease_owner)

    def release_all_leases(self) -> None:
        """Release every lease of this process, ignoring database errors."""
        owners, self._owners = self._owners, set()
        if owners:
            with contextlib.suppress(JournalError):
                self._database.execute_statement(_RELEASE_ALL, list=json.dumps(list(owners)))

    def _renew_leases(self) -> None:
        while True:
            time.sleep(self._lease_seconds / RENEWALS_PER_LEASE)
            with self._lock:
                owners = self._owners.copy()
                if not owners:
                    self._is_renewing = False
                    return
            try:
                self._database.execute_statement(_RENEW, list=json.dumps(list(owners)), seconds=self._lease_seconds)
            except JournalError as error:
                log.warning("Cannot renew the leases on %d conversations. %s", len(owners), error)
