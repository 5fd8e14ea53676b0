"""Converts events to and from journal records: a type name and a JSON object with every field.

`docs/reference/journal.schema.json` defines the format, and a test checks the event classes against it. Each field
declares its key with `stored_as`. Encoding writes every field, so no record depends on a default value.
"""

import functools
import json
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from harness.engine import events as e
from harness.model.settings import Settings

FORMAT_VERSION = 3
CHECKPOINT_TYPE = "checkpoint"
REQUEST_TYPE = "planned"
EVENT_CLASSES: dict[str, type[e.Event]] = {
    "settings": Settings,
    "phrases": e.PromptTemplates,
    "dropped": e.FeatureDropped,
    "restarted": e.PrefixInvalidated,
    "forked": e.ConversationForked,
    CHECKPOINT_TYPE: e.Checkpoint,
    "defined": e.ToolsDefined,
    "changed": e.OfferChanged,
    "set_aside": e.UnsupportedToolsChanged,
    "said": e.UserMessageAdded,
    "instructed": e.InstructionAdded,
    "blamed": e.InputRejected,
    "imported": e.HistoryImported,
    "rewound": e.HistoryRewound,
    "compacted": e.HistoryCompacted,
    "run": e.RunStateChanged,
    REQUEST_TYPE: e.RequestPlanned,
    "answered": e.ReplyReceived,
    "billed": e.UsageRecorded,
    "progressed": e.CallStageChanged,
    "edited": e.CallEdited,
    "suspended": e.CallSuspended,
    "decided": e.NestedCallDecided,
    "finished": e.CallFinished,
}
_RECORD_TYPES = {event_class: name for name, event_class in EVENT_CLASSES.items()}
_encode_json = json.JSONEncoder(
    separators=(",", ":"), default=lambda value: value.isoformat() if isinstance(value, datetime) else str(value)
).encode


class JournalRecord(NamedTuple):
    """A serialized event. `type` is a key of `EVENT_CLASSES`."""

    type: str
    data: str
    """A JSON object on one line of ASCII."""


def _create_type_adapter(stored_class: Any) -> Any:
    """Create the pydantic adapter for `stored_class`. Pydantic is imported lazily, because it is slow to import."""
    from pydantic import TypeAdapter

    return TypeAdapter(stored_class)


get_type_adapter: Callable[[Any], Any] = functools.cache(_create_type_adapter)


def encode_event(event: e.Event) -> JournalRecord:
    """Serialize `event` under its storage keys."""
    event_class = type(event)
    data = get_type_adapter(event_class).dump_python(event, by_alias=True)
    return JournalRecord(_RECORD_TYPES[event_class], _encode_json(data))


def decode_record(record: JournalRecord) -> e.Event:
    """Deserialize `record`.

    Raises:
        ValueError: If `record.data` is invalid for the record type, or has an unknown key.
        LookupError: If `record.type` is unknown.
    """
    adapter = get_type_adapter(EVENT_CLASSES[record.type])
    event: e.Event = adapter.validate_python(json.loads(record.data), extra="forbid")
    return event
