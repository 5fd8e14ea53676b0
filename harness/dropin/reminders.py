"""Stores the turn-scoped messages that carried a conversation's moved text, which every later request must resend.

They are stored in immutable pages, so that a request writes only its last page.
"""

from typing import NamedTuple

import msgspec

from harness.dropin.caching import hash_json
from harness.dropin.state import OptimizerState

PAGE_SIZE = 16


class Reminder(NamedTuple):
    """The `text` of a turn-scoped message that precedes the client's item at `item_index`."""

    item_index: int
    text: str


class ReminderPage(msgspec.Struct):
    """Up to PAGE_SIZE reminders, as pairs of an item index and an index into the distinct `texts`."""

    texts: list[str]
    entries: list[tuple[int, int]]


def load_reminders(state: OptimizerState, page_keys: list[str]) -> list[Reminder] | None:
    """Return the reminders in the pages with `page_keys`, or None if a page was evicted."""
    pages = state.get_records(page_keys, ReminderPage, is_immutable=True)
    if len(pages) < len(set(page_keys)):
        return None
    return [Reminder(index, pages[key].texts[number]) for key in page_keys for index, number in pages[key].entries]


def save_reminders(state: OptimizerState, reminders: list[Reminder], page_keys: list[str]) -> list[str]:
    """Store `reminders`, all but the last two of which are in the pages with `page_keys`. Return the new keys."""
    keys = page_keys[: max(0, len(reminders) - 2) // PAGE_SIZE]
    for start in range(len(keys) * PAGE_SIZE, len(reminders), PAGE_SIZE):
        numbers: dict[str, int] = {}
        entries = [
            (index, numbers.setdefault(text, len(numbers))) for index, text in reminders[start : start + PAGE_SIZE]
        ]
        page = ReminderPage(list(numbers), entries)
        keys.append(hash_json(page))
        state.put_record(keys[-1], page)
    return keys
