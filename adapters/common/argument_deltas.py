"""Attributes streamed argument fragments to their tool calls."""

from collections.abc import Hashable

from harness.plugin import ArgumentsDelta


class StreamedCalls:
    """The id and name of each tool call in one stream, by the key with which the stream refers to the call."""

    def __init__(self) -> None:
        self._calls: dict[Hashable, tuple[str, str]] = {}
        self._ids: set[str] = set()

    def add_call(self, key: Hashable, call_id: object, name: object) -> None:
        """Register a call, unless it has no name or no unique id. The session then reports its complete arguments."""
        if isinstance(call_id, str) and isinstance(name, str) and call_id and name and call_id not in self._ids:
            self._ids.add(call_id)
            self._calls[key] = (call_id, name)

    def create_delta(self, key: Hashable, fragment: object) -> ArgumentsDelta | None:
        """Return `fragment` as a delta of the call `key`, or None if it is empty or that call is not registered."""
        call = self._calls.get(key)
        return ArgumentsDelta(*call, fragment) if call and fragment and isinstance(fragment, str) else None
