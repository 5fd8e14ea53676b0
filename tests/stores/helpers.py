"""Helpers for the tests of stores."""

from harness.engine.journal.records import JournalRecord

RECORD = JournalRecord("said", "{}")


def create_with_record(journal):
    """Create `journal` with one record, and return it open."""
    journal.create()
    journal.append_records(0, [RECORD])
    return journal
