"""Serializes the conversation state, so that opening a compacted journal does not replay the summarized events.

A checkpoint is an optimization and never the only copy of any data. One with another version is ignored, and the events
before it are replayed.
"""

import json
from dataclasses import replace

from harness.engine.events import Checkpoint
from harness.engine.history import MessageLog
from harness.engine.journal.records import get_type_adapter
from harness.engine.state import ConversationState

CHECKPOINT_VERSION = 2
"""Increment this whenever a storage key in `ConversationState` is added, removed or changes its meaning."""


def create_checkpoint(state: ConversationState) -> Checkpoint:
    """Serialize `state`, omitting its per-request entries and its message log."""
    message_log = state.history.message_log
    history = replace(
        state.history,
        message_log=MessageLog(skipped_count=len(message_log), first_live_index=message_log.first_live_index),
    )
    trimmed_state = replace(state, history=history, ledger=replace(state.ledger, entries=[]))
    data = get_type_adapter(ConversationState).dump_python(trimmed_state, by_alias=True)
    return Checkpoint(CHECKPOINT_VERSION, json.dumps(data, separators=(",", ":"), default=_encode_non_json_value))


def restore_state(checkpoint: Checkpoint) -> ConversationState:
    """Deserialize `checkpoint`. Raises `ValueError` if its state is invalid or has an unknown key."""
    state: ConversationState = get_type_adapter(ConversationState).validate_python(
        json.loads(checkpoint.state), extra="forbid"
    )
    return state


def _encode_non_json_value(value: object) -> object:
    """Convert a set to a sorted list, and a `Decimal` to a string."""
    return sorted(value) if isinstance(value, set | frozenset) else str(value)
