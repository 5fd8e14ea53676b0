"""The base class of the stream filters for APIs whose events address a content block by its index."""

from collections.abc import Set

from typing_extensions import override

from harness.plugin import JSON, StreamFilter


class IndexedStreamFilter(StreamFilter):
    """Renumbers blocks, so that the client's indexes are consecutive across dropped blocks and retries."""

    index_field = "index"

    def __init__(self) -> None:
        super().__init__()
        self._block_count = 0
        self._client_indexes: dict[int, int | None] = {}

    @override
    def start_response(self, blocked_names: Set[str]) -> None:
        super().start_response(blocked_names)
        self._client_indexes = {}

    def register_block(self, event: JSON, *, is_dropped: bool = False) -> None:
        """Assign an index to the block that `event` starts, unless `is_dropped` or the response is truncated."""
        index = event[self.index_field]
        if is_dropped or self.is_truncated:
            self._client_indexes[index] = None
        else:
            self._client_indexes[index] = self._block_count if self.is_retry else index
            self._block_count += 1

    def renumber_event(self, event: JSON) -> list[JSON]:
        """Return `event` with the client's index for its block, or no event if that block is dropped."""
        if self.index_field not in event:
            return [event]
        index = event[self.index_field]
        client_index = self._client_indexes.get(index, index)
        if client_index is None:
            return []
        return [event if client_index == index else {**event, self.index_field: client_index}]
