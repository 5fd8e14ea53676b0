"""Assigns an id, and a creation time, to each event that creates a message."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

from harness.engine.events import CallFinished, Event, HistoryImported, RequestPlanned, UserMessageAdded


def stamp_event(event: Event, create_id: Callable[[], str], clock: Callable[[], float] | None = None) -> Event:
    """Return `event` with an id for each of its messages that has none. Without `clock`, their time is unknown."""
    if isinstance(event, RequestPlanned) and event.message_id is None:
        return replace(event, message_id=create_id())
    if isinstance(event, UserMessageAdded | CallFinished) and event.created_at is None:
        created_at = datetime.fromtimestamp(clock(), UTC) if clock else None
        return replace(event, message_id=event.message_id or create_id(), created_at=created_at)
    if isinstance(event, HistoryImported):
        messages, used_ids = [], set()
        for message in event.messages:
            has_unique_id = message.id and message.id not in used_ids
            messages.append(message if has_unique_id else replace(message, id=create_id()))
            used_ids.add(message.id)
        return replace(event, messages=tuple(messages))
    return event
