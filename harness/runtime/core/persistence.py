"""Writes a session's events to its journal, and loads stored sessions of any format version.

An event takes effect in memory first, and is written before any request or call that depends on it. A retraction or a
recorded cost therefore stays in effect on a full disk, but nothing is sent or run until the write succeeds.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from harness.engine.engine import Engine, InvalidEventError
from harness.engine.events import Checkpoint, Event
from harness.engine.journal import checkpoints, migrations, records
from harness.engine.journal.records import JournalRecord
from harness.model.errors import JournalError
from harness.model.settings import Settings
from harness.planning.models.capabilities import Capabilities
from harness.planning.models.table import CapabilityOverride, ModelTable, parse_rule
from harness.providers.plugin_registry import PluginRegistry
from harness.stores import text_format
from harness.stores.file_journal import FileJournal
from harness.stores.journal import Journal, JournalTail

JournalLocation = str | os.PathLike[str] | Journal
RecordReader = Callable[[int], list[JournalRecord]]
"""Returns the given number of records from the start of a stored session."""


class JournalWriter:
    """Appends an engine's new events to a journal.

    Attributes:
        journal: The open journal, or None if the session has none or has released it.
        has_released_journal: Whether it had a journal and has closed it. Later events are never stored.
        written_count: The number of the engine's events that are in the journal.
        skipped_count: The number of stored records before the engine's first event, which is then a checkpoint.
        lock: Held during a write. Acquire it before the session tree's lock, never while holding that lock.
    """

    def __init__(
        self,
        journal: Journal | None = None,
        *,
        written_count: int = 0,
        skipped_count: int = 0,
        read_records: RecordReader | None = None,
    ) -> None:
        self.journal = journal
        self.has_released_journal = False
        self.written_count = written_count
        self.skipped_count = skipped_count
        self.lock = threading.RLock()
        self._read_records = read_records

    def create_journal(self, location: JournalLocation) -> None:
        """Create an empty journal at `location`, and write to it from now on."""
        journal = resolve_journal(location)
        journal.create()
        self.journal = journal

    def write_events(self, events: list[Event]) -> None:
        """Append the items of `events` that are not yet written. Other threads may append to the list meanwhile."""
        with self.lock:
            start = self.written_count
            if self.journal is not None and (batch := events[start:]):
                self.journal.append_records(
                    self.skipped_count + start, [records.encode_event(event) for event in batch]
                )
                self.written_count = start + len(batch)

    def read_skipped_records(self) -> list[JournalRecord]:
        """Return the records before the checkpoint from which the session was opened."""
        return self._read_records(self.skipped_count) if self._read_records and self.skipped_count else []

    def serialize_events(self, events: list[Event]) -> str:
        """Return the skipped records, followed by `events`, in the text format of `dumps()`."""
        return text_format.dumps([*self.read_skipped_records(), *map(records.encode_event, events)])

    def close(self) -> None:
        """Release the journal. This is idempotent."""
        with self.lock:
            if (journal := self.journal) is not None:
                self.has_released_journal, self.journal = True, None
                journal.close()


def resolve_journal(location: JournalLocation) -> Journal:
    """Return an unopened `Journal` for a file path or a store entry."""
    if isinstance(location, Journal):
        return location.get_session_journal()
    # These errors omit the value, since a URL can have a password and the text has the whole conversation.
    if isinstance(location, str) and "://" in location.partition("\n")[0]:
        raise JournalError('journal must be a file path, not a URL. For a database, pass Store(url)["name"].')
    if isinstance(location, str) and text_format.FORMAT in location and "\n" in location:
        raise JournalError("journal must be a file path, not the text of dumps(). Pass that to Session.loads().")
    if isinstance(location, str | os.PathLike):
        return FileJournal(location)
    raise JournalError(f'journal must be a file path or a store entry, store["name"], not {type(location).__name__}.')


@contextmanager
def open_journal(
    location: JournalLocation, plugins: PluginRegistry, capabilities: CapabilityOverride | None
) -> Iterator[tuple[Engine, JournalWriter]]:
    """Acquire the journal at `location` and replay it. If the block raises, release the journal unchanged."""
    journal = resolve_journal(location)
    try:
        stored = journal.open()
        engine, skipped_count = replay_records(
            stored, journal.read_skipped_records, str(journal), plugins, capabilities
        )
        if stored.version == records.FORMAT_VERSION:
            writer = JournalWriter(
                journal,
                written_count=len(engine.events),
                skipped_count=skipped_count,
                read_records=journal.read_skipped_records,
            )
            yield engine, writer
            return
        writer = JournalWriter()  # A journal in an older format is rewritten only after the block succeeds.
        yield engine, writer
        journal.replace_records([records.encode_event(event) for event in engine.events])
        writer.journal, writer.written_count = journal, len(engine.events)
    except BaseException:
        journal.close()
        raise


def load_serialized(
    text: str, plugins: PluginRegistry, capabilities: CapabilityOverride | None
) -> tuple[Engine, JournalWriter]:
    """Replay the output of `dumps()`. The returned writer has no journal, but can read the skipped records."""
    parsed = text_format.loads(text)
    stored = parsed.get_tail()
    skipped_records = parsed.records[: stored.skipped_count]

    def read_records(count: int) -> list[JournalRecord]:
        return skipped_records

    engine, skipped_count = replay_records(stored, read_records, "The saved session", plugins, capabilities)
    return engine, JournalWriter(skipped_count=skipped_count, read_records=read_records)


def replay_records(
    stored: JournalTail,
    read_records: RecordReader,
    source_name: str,
    plugins: PluginRegistry,
    capabilities: CapabilityOverride | None,
) -> tuple[Engine, int]:
    """Return an engine with the stored events, and the number of leading records that it skips."""
    skipped_count = stored.skipped_count
    try:
        if stored.version == 1:
            find_capabilities = partial(_find_version1_capabilities, plugins, capabilities)
            return Engine(migrations.migrate_version_1(stored.records, find_capabilities)), 0
        events = migrations.decode_records(stored.records, skipped_count)
        if isinstance(events[0], Checkpoint) and events[0].version != checkpoints.CHECKPOINT_VERSION:
            events, skipped_count = [*migrations.decode_records(read_records(skipped_count)), *events], 0
        return Engine(events), skipped_count
    except InvalidEventError as error:
        raise _build_record_error(source_name, skipped_count + error.index) from None


def apply_records(engine: Engine, new_records: list[JournalRecord], first_position: int, source_name: str) -> None:
    """Record the events of `new_records`, of which the first is at `first_position` in its journal."""
    for position, record in enumerate(new_records, first_position):
        try:
            engine.record_event(*migrations.decode_records([record], position))
        except (ValueError, LookupError):
            raise _build_record_error(source_name, position) from None


def _build_record_error(source_name: str, position: int) -> JournalError:
    return JournalError(f"{source_name} has an invalid record, number {position + 1}, that cannot be replayed.")


def _find_version1_capabilities(
    plugins: PluginRegistry, capabilities: CapabilityOverride | None, settings: Settings
) -> Capabilities:
    """Return the capabilities that the model in `settings` had when format version 1 was current."""
    from harness.model import files

    rows = files.load_file(Path(__file__).with_name("version1.yaml"), list[dict[str, Any]])
    version1_rules = [parse_rule(row, "version 1") for row in rows]
    table = ModelTable([*version1_rules, *plugins.rules], capabilities)
    return table.lookup_capabilities(settings.provider, settings.model, settings.platform)
