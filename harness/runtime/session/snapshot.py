"""Reads a conversation from its journal without opening it, so that any process can follow a run."""

import asyncio
import os
import threading
from dataclasses import dataclass
from decimal import Decimal

from cachetools import TTLCache

from harness.engine import commands, message_conversion
from harness.engine.engine import Engine
from harness.model.messages import Call, Message
from harness.providers.plugin_registry import load_installed_plugins
from harness.runtime.core.persistence import JournalLocation, apply_records, replay_records, resolve_journal
from harness.stores.journal import Journal, JournalTail

MAX_CACHED_BYTES = 64 * 2**20
"""The total size of the records of the conversations whose state is kept for the next poll."""
CACHE_TTL_SECONDS = 60


@dataclass(frozen=True)
class ConversationSnapshot:
    """The stored state of a conversation. Snapshots share their messages, so do not modify a call's `arguments`.

    Attributes:
        messages: As for `Session`. It includes the prompt of a run in progress, but no incomplete reply.
        pending: The calls that are waiting for approval or for an external result.
        offered: The names of the offered tools.
        client_tools: The names of the known tools that belong to `ClientDefinedTool`s.
        cost: The cost in US dollars, or None if any part of it has no known price.
        is_running: Whether a run is in progress. After a crash, it remains true until the conversation is resumed or,
            in a store, until its lease expires.
    """

    messages: list[Message]
    pending: list[Call]
    offered: frozenset[str]
    client_tools: frozenset[str]
    cost: Decimal | None
    is_running: bool


def read_conversation(journal: JournalLocation) -> ConversationSnapshot:
    """Read a conversation without a lock or lease, so also during a run. A repeated call reads only the new records.

    Args:
        journal: A file path or `store["name"]`.

    Returns:
        The state that the stored records describe.

    Raises:
        JournalNotFoundError: The journal does not exist.
        JournalError: The journal is corrupt, has a newer format, or cannot be read.
    """
    source = resolve_journal(journal)
    follower = _followers.get_follower(str(source))
    with follower.lock:
        snapshot = follower.read_snapshot(source)
    _followers.store_follower(str(source), follower)
    return snapshot


async def aread_conversation(journal: JournalLocation) -> ConversationSnapshot:
    """Call `read_conversation` in a worker thread, so that it does not block the event loop.

    Args:
        journal: As for `read_conversation`.

    Returns:
        The snapshot. Errors are those of `read_conversation`.
    """
    return await asyncio.to_thread(read_conversation, journal)


class _JournalFollower:
    """The replayed state of one journal, and the cursor from which to read its next records."""

    _engine: Engine

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.byte_count = 0
        self._cursor: object = None
        self._messages: list[Message] = []
        self._last_source_message: Message | None = None

    def read_snapshot(self, journal: Journal) -> ConversationSnapshot:
        self._apply_new_records(journal)
        # A run may end, and release its lease, between two reads. It has crashed only if it stored nothing more.
        has_crashed = (
            self._engine.state.is_running and not journal.may_have_writer() and not self._apply_new_records(journal)
        )
        state = self._engine.state
        return ConversationSnapshot(
            self._list_messages(),
            commands.list_pending_calls(self._engine),
            frozenset(state.offers.current.keys() - state.offers.pinned),
            state.offers.client_tool_names,
            state.ledger.cost,
            is_running=state.is_running and not has_crashed,
        )

    def _apply_new_records(self, journal: Journal) -> bool:
        """Update the state, and return whether there were new records."""
        cursor, self._cursor = self._cursor, None  # After an exception, the next read starts from the first record.
        update = journal.read_new_records(cursor)
        if update.first_position:
            apply_records(self._engine, update.records, update.first_position, str(journal))
        else:
            stored = JournalTail(update.records, 0, update.version)
            self._engine, _ = replay_records(stored, lambda _: [], str(journal), load_installed_plugins(), None)
            self.byte_count = 0
        self.byte_count += sum(len(record.data) for record in update.records)
        self._cursor = update.cursor
        return bool(update.records)

    def _list_messages(self) -> list[Message]:
        """Return all messages, converting only those that were committed since the last call."""
        state = self._engine.state
        committed, count = state.history.message_log.messages, len(self._messages)
        if count and (count > len(committed) or committed[count - 1] is not self._last_source_message):
            self._messages, count = [], 0
        self._messages += message_conversion.resolve_call_names(committed[count:], state.offers)
        self._last_source_message = committed[-1] if committed else None
        pending_messages = state.history.list_pending_messages()
        return self._messages + message_conversion.resolve_call_names(pending_messages, state.offers)


class _FollowerCache:
    """The followers of the journals that this process has read recently."""

    def __init__(self) -> None:
        self.clear_followers()

    def clear_followers(self) -> None:
        self._lock = threading.Lock()
        self._cache: TTLCache[str, _JournalFollower] = TTLCache(
            MAX_CACHED_BYTES, CACHE_TTL_SECONDS, getsizeof=lambda follower: min(follower.byte_count, MAX_CACHED_BYTES)
        )

    def get_follower(self, key: str) -> _JournalFollower:
        with self._lock:
            return self._cache.get(key) or _JournalFollower()

    def store_follower(self, key: str, follower: _JournalFollower) -> None:
        with self._lock:
            self._cache[key] = follower


_followers = _FollowerCache()
if hasattr(os, "register_at_fork"):  # A forked process may inherit a lock that another thread holds.
    os.register_at_fork(after_in_child=_followers.clear_followers)
