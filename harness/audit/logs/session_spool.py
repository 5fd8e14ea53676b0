"""Deduplicates and sorts the requests of session logs, with about 200 bytes of memory for each."""

import dataclasses
from array import array
from collections.abc import Iterator
from operator import attrgetter
from typing import IO, Any

import msgspec

from harness.audit.disjoint_sets import DisjointSets
from harness.providers.logged_request import LoggedRequest

_FIELDS = dataclasses.fields(LoggedRequest)
_get_values = attrgetter(*(field.name for field in _FIELDS))
# A session log has no `reply`, whose type msgspec cannot decode.
_FIELD_TYPES: Any = tuple(None if field.name == "reply" else field.type for field in _FIELDS)
_decode_values = msgspec.msgpack.Decoder(tuple.__class_getitem__(_FIELD_TYPES)).decode
_encode_values = msgspec.msgpack.Encoder().encode


def check_field_types(request: LoggedRequest) -> None:
    """Raise `ValueError` or `TypeError` if a field of `request` does not have its annotated type."""
    _decode_values(_encode_values(_get_values(request)))


class SessionSpool:
    """Stores requests in `file`, and joins the conversations that share a request or that name a parent."""

    def __init__(self, file: IO[bytes]) -> None:
        self.times = array("d")
        self.file = file
        self._offsets, self._sizes, self._ranks = array("q"), array("q"), array("q")
        self._conversation_ids: list[str] = []
        self._index_by_id_hash: dict[int, int] = {}
        self._conversations = DisjointSets[str]()
        self._file_size = 0

    def add_request(self, request: LoggedRequest, time: float) -> None:
        """Store `request`, sorted at `time`. Of several copies, keep the one with the most tokens, or the earliest."""
        data = _encode_values(_get_values(request))
        usage = request.receipt.usage
        # A sub-agent's log can repeat its parent's responses.
        rank = 2 * ((usage.prompt or 0) + (usage.output or 0)) + (not request.agent_id)
        conversation_id = request.conversation_id
        if request.parent_id:
            self._conversations.merge_sets(conversation_id, request.parent_id)

        index = count = len(self.times)
        if request.id:
            index = self._index_by_id_hash.setdefault(hash((request.program, request.id)), count)
        if index == count:
            for column in (self.times, self._offsets, self._sizes, self._ranks):
                column.append(0)
            is_same_conversation = self._conversation_ids and self._conversation_ids[-1] == conversation_id
            self._conversation_ids.append(self._conversation_ids[-1] if is_same_conversation else conversation_id)
        else:
            self._conversations.merge_sets(conversation_id, self._conversation_ids[index])
            if (rank, -time) <= (self._ranks[index], -self.times[index]):
                return
        self.times[index], self._ranks[index] = time, rank
        self._offsets[index], self._sizes[index] = self._file_size, len(data)
        self._file_size += self.file.write(data)

    def read_requests(self) -> Iterator[tuple[float, LoggedRequest]]:
        """Yield the time and each request in chronological order. `conversation_id` is the top-level conversation's."""
        for index in sorted(range(len(self.times)), key=self.times.__getitem__):
            self.file.seek(self._offsets[index])
            request = LoggedRequest(*_decode_values(self.file.read(self._sizes[index])))
            request.conversation_id = self._conversations.find_root(request.conversation_id)
            yield self.times[index], request
