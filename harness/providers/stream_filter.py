"""The interface through which the drop-in removes a call to an unlisted tool from a streamed response."""

from abc import ABC, abstractmethod
from collections.abc import Set
from typing import ClassVar

from harness.model.content import JSON


class StreamFilter(ABC):
    """Converts the events of one or more upstream responses into one valid stream for the client. It does no I/O.

    A response is truncated at its first call to a blocked tool. If the client has already received another call, the
    stream then ends normally. Otherwise the drop-in discards the remaining events and retries the request, and the new
    response's content is appended to what the client has received.

    Attributes:
        supports_hosted_tools: Whether a truncated response is valid history even if it has calls to hosted tools.
        attempt_count: The number of upstream responses so far, including the current one.
        is_truncated: Whether the current response has called a blocked tool.
    """

    supports_hosted_tools: ClassVar[bool] = False

    def __init__(self) -> None:
        self.attempt_count = 0
        self.is_truncated = False
        self._has_relayed_call = False
        self._blocked_names: Set[str] = frozenset()

    @property
    def is_retry(self) -> bool:
        """Whether the client has already received the start of an earlier response."""
        return self.attempt_count > 1

    @property
    def must_retry(self) -> bool:
        """Whether the first call in the current response is blocked, so that another response must end the stream."""
        return self.is_truncated and not self._has_relayed_call

    def start_response(self, blocked_names: Set[str]) -> None:
        """Prepare for the events of the next upstream response.

        Args:
            blocked_names: The tools whose calls the client must not receive.
        """
        self.attempt_count += 1
        self.is_truncated, self._blocked_names = False, blocked_names

    def admit_call(self, name: str) -> bool:
        """Register the response's next tool call, and return whether the client may receive it.

        Args:
            name: The complete name of the called tool.
        """
        self.is_truncated = self.is_truncated or name in self._blocked_names
        self._has_relayed_call = self._has_relayed_call or not self.is_truncated
        return not self.is_truncated

    @abstractmethod
    def filter_event(self, event: JSON) -> list[JSON]:
        """Return the events to send to the client now. It is not called while `must_retry` is true.

        Args:
            event: The next upstream event, which must not be modified. If it is returned, its bytes are relayed.
        """

    def flush_events(self) -> list[JSON]:
        """Return the events that are still buffered at the end of a response."""
        return []

    def get_event_name(self, event: JSON) -> str:
        """Return the `event` field of a server-sent event, or "" if the API sends none.

        Args:
            event: The event's data.
        """
        return ""

    @abstractmethod
    def build_error_event(self, status: int, error: JSON) -> JSON:
        """Return the event that ends the stream after a retry has failed.

        Args:
            status: The HTTP status of the retry.
            error: The `error` object of its body. It always has a `message`.
        """
