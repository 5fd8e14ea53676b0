"""Prevents tool changes that the vendor has stored from affecting a request that continues by response id."""

from harness.dropin.caching import hash_json
from harness.dropin.state import FlagRecord, OptimizerState


class StoredHistoryTracker:
    """Tracks the use of server-side history in one `scope`: a hash of the credential, the host and the model."""

    def __init__(self, state: OptimizerState, scope: str) -> None:
        self._state = state
        self._continuation_key = hash_json([scope, "continuation"])
        self._tool_change_key = hash_json([scope, "stored tool change"])

    def record_continuation(self) -> None:
        """Record that a request continued from a stored response."""
        self._state.put_record(self._continuation_key, FlagRecord())

    def has_continuations(self) -> bool:
        """Return whether a request has continued from a stored response. If so, no more tool changes may be stored."""
        return bool(self._state.get_records([self._continuation_key], FlagRecord))

    def record_tool_change(self) -> None:
        """Record that the vendor stored a tool that the drop-in added."""
        self._state.put_record(self._tool_change_key, FlagRecord())

    def has_tool_changes(self) -> bool:
        """Return whether a stored history has a tool that the drop-in added, which requires an allow-list."""
        return bool(self._state.get_records([self._tool_change_key], FlagRecord))
