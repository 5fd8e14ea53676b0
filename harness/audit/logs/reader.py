"""Merges the requests of all logs into one chronological sequence, and dispatches the entries of request logs."""

import heapq
import math
import pickle
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import IO, Any, NamedTuple

from pydantic import ValidationError

from harness.audit.logs import http_formats, litellm, otel
from harness.audit.logs.expansion import ExpansionBudget
from harness.audit.logs.responses import find_model_api
from harness.audit.logs.session_spool import SessionSpool
from harness.model.errors import ConfigError, LimitError
from harness.model.files import get_type_adapter
from harness.model.messages import Receipt
from harness.providers.logged_request import LoggedRequest, LogLocation, LogSkipReason, SkipEntryError

SHAPE_ERRORS = (AttributeError, LookupError, TypeError, ValueError, ArithmeticError, RecursionError)
"""The exceptions that parsing a malformed entry can raise."""
MAX_COUNT = 10**12
"""A larger token count or cost is invalid."""
MAX_LISTED_FILES = 5
_LANGFUSE_FIELDS = {
    "modelParameters",
    "usageDetails",
    "parentObservationId",
    "observations",
    "htmlPath",
    "usage_details",
    "parent_observation_id",
    "provided_model_name",
    "bookmarked",
}
_RECORDING_HINT = "To record a run, use `harness proxy --no-mend --record FILE`."


@dataclass
class SkippedEntries:
    """The count and the first location of the entries that were skipped for one reason."""

    reason: LogSkipReason
    first_location: LogLocation
    count: int = 0

    def __str__(self) -> str:
        where = "at" if self.count == 1 else "first at"
        return f"{self.count:,} skipped: {self.reason.value} ({where} {self.first_location})."


class SpoolError(Exception):
    """A temporary file could not be written. It is not an `OSError`, which would be attributed to the log."""


@contextmanager
def _convert_spool_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SpoolError(error.strerror) from None


class _SpoolIndexEntry(NamedTuple):
    time: float
    offset: int
    """The request's offset in the temporary file."""
    location: LogLocation
    skip_reason: LogSkipReason | None


class RequestLog:
    """The requests of one or more files in chronological order, and the skipped entries.

    Exports are often in reverse order, and rotated files can be in any order. Requests are spooled to an unnamed
    temporary file, so that they can be sorted without being held in memory.
    """

    def __init__(self, spool: IO[bytes], session_spool: IO[bytes], since: float | None) -> None:
        self.since = since
        self.file_counts = Counter[str]()
        """The number of session logs that were read, by the name of their format."""
        self.unreadable: list[str] = []
        """The error message for each file that a search found, but that could not be read."""
        self.searched_directories: list[Path] = []
        self.skipped: dict[LogSkipReason, SkippedEntries] = {}
        self.spans = otel.SpanTree()
        self._spool = spool
        self._sessions = SessionSpool(session_spool)
        self._index: list[_SpoolIndexEntry] = []
        self._index_by_identity: dict[object, int] = {}  # The position in `_index` of each request, by its identity.
        self._latest_time = -math.inf

    def read_all_requests(self) -> Iterator[LoggedRequest]:
        """Yield every request in chronological order, including those of session logs and with a `skip_reason`."""
        return map(itemgetter(1), heapq.merge(self._read_spool(), self._sessions.read_requests(), key=itemgetter(0)))

    def _read_spool(self) -> Iterator[tuple[float, LoggedRequest]]:
        for entry in sorted(self._index):
            self._spool.seek(entry.offset)
            yield entry.time, pickle.load(self._spool)

    @property
    def request_count(self) -> int:
        """The number of requests that `read_all_requests` yields."""
        return len(self._index) + len(self._sessions.times)

    @property
    def start_time(self) -> float:
        """The earliest timestamp in the log, or 0 if it has none."""
        times = chain((entry.time for entry in self._index), self._sessions.times)
        return min((time for time in times if time > -math.inf), default=0)

    def record_skip(self, reason: LogSkipReason, location: LogLocation, count: int = 1) -> None:
        """Count `count` skipped entries under `reason`."""
        self.skipped.setdefault(reason, SkippedEntries(reason, location)).count += count

    def create_empty_error(self) -> ConfigError:
        """Return the error for a log with no replayable request, listing the skipped entries."""
        period = "" if self.since is None else " in the period of --since"
        sentences = [f"The log contains no requests to replay{period}."]
        if self.searched_directories:
            directories = ", ".join(map(str, self.searched_directories))
            sentences = [f"Found no session log with requests{period} in {directories}. Pass other logs by name."]
        hint = _RECORDING_HINT if self.since is None else "Pass an earlier --since, or omit it."
        sentences += [*self.unreadable[:MAX_LISTED_FILES], *map(str, self.skipped.values()), hint]
        return ConfigError(" ".join(sentences))

    def add_session_request(self, request: LoggedRequest) -> None:
        """Spool a request that has no body. Raises `SkipEntryError` if its usage is invalid."""
        if request.time is not None:
            self._latest_time = request.time
            if self.since is not None and request.time < self.since:
                return
        if not _has_valid_counts(request.receipt):
            raise SkipEntryError(LogSkipReason.MALFORMED)
        if request.api not in http_formats.DEFAULT_PATHS:
            request.api, request.model = find_model_api(request.model)
        with _convert_spool_errors():
            self._sessions.add_request(request, self._latest_time)

    def add_request(self, request: LoggedRequest) -> None:
        """Spool `request`, which inherits the previous timestamp if it has none. Duplicates raise `SkipEntryError`."""
        if self.since is not None and request.time is not None and request.time < self.since:
            return
        data = pickle.dumps(replace(request, receipt=_normalize_receipt(request.receipt)))
        position = len(self._index)
        if request.time is not None:
            self._latest_time = request.time
            fields = (request.time, request.body, request.reply, request.previous_id, request.receipt)
            position = self._index_by_identity.setdefault(
                request.id or sha256(repr(fields).encode()).digest(), position
            )
        entry = _SpoolIndexEntry(self._latest_time, self._spool.tell(), request.location, request.skip_reason)
        if position == len(self._index):
            self._index.append(entry)
        elif self._index[position].skip_reason and not request.skip_reason:
            # Of two spans for one request, the one with the content is kept.
            self.record_skip(LogSkipReason.DUPLICATE, self._index[position].location)
            self._index[position] = entry
        else:
            raise SkipEntryError(LogSkipReason.DUPLICATE)
        with _convert_spool_errors():
            self._spool.write(data)

    def finish_loading(self) -> None:
        """Flush the spool file, and count the requests that have a `skip_reason`."""
        with _convert_spool_errors():
            self._spool.flush()
            self._sessions.file.flush()
        for entry in self._index:
            if entry.skip_reason:
                self.record_skip(entry.skip_reason, entry.location)


def _normalize_receipt(receipt: Receipt) -> Receipt:
    """Convert counts such as 12.0 or "12" to integers. Return an empty receipt if any count is invalid."""
    try:
        normalized: Receipt = get_type_adapter(Receipt).validate_python(asdict(receipt))
    except ValidationError:
        return Receipt()
    return normalized if _has_valid_counts(normalized) else Receipt()


def _has_valid_counts(receipt: Receipt) -> bool:
    usage, cost = receipt.usage, receipt.cost
    for count in (
        usage.input,
        usage.cache_read,
        usage.cache_write,
        usage.output,
        receipt.long_writes,
        receipt.searches,
    ):
        if count is not None and not (type(count) is int and 0 <= count <= MAX_COUNT):
            return False
    return cost is None or (cost.is_finite() and 0 <= cost <= MAX_COUNT)


def add_entry(log: RequestLog, entry: object, location: LogLocation, api: str | None, budget: ExpansionBudget) -> None:
    """Add an entry's requests to `log`, or count it as skipped. The parsers do not validate an entry's structure."""
    try:
        entry = http_formats.parse_if_json(entry)
        if isinstance(entry, dict) and "resourceSpans" in entry:
            for span in otel.iter_spans(entry):
                add_entry(log, span, location, api, budget)
            return
        if isinstance(entry, dict) and (count := int(entry.get("unrecorded_before") or 0)) > 0:
            log.record_skip(LogSkipReason.UNRECORDED, location, min(count, MAX_COUNT))
        log.add_request(_parse_entry(entry, location, api, budget, log.spans))
    except SkipEntryError as skip:
        log.record_skip(skip.reason, location)
    except (ConfigError, LimitError):
        raise
    except SHAPE_ERRORS:
        log.record_skip(LogSkipReason.MALFORMED, location)


def _parse_entry(
    entry: Any, location: LogLocation, api: str | None, budget: ExpansionBudget, spans: otel.SpanTree
) -> LoggedRequest:
    match entry:
        case LogSkipReason():
            raise SkipEntryError(entry)
        case {"harness_record": _}:
            return http_formats.from_record(entry, location, api)
        case {"startedDateTime": _, "request": _}:
            return http_formats.from_har(entry, location, api, budget)
        case {"request": {"uri": _, "method": _}, "response": _}:
            return http_formats.from_cassette(entry, location, api, budget)
        case {"call_type": _, "startTime": _}:
            return litellm.from_litellm(entry, location, budget)
        case {"spanId": _} | {"context": {"span_id": _}}:
            spans.add_span(entry)
            return otel.from_span(entry, location)
        case dict() if entry.keys() & _LANGFUSE_FIELDS:
            reason = "is from a Langfuse export, which is unsupported: its request format depends on the integration."
            raise ConfigError(f"{location}, {reason} {_RECORDING_HINT}")
        case dict():
            return http_formats.from_body(entry, location, api)
    raise SkipEntryError(LogSkipReason.OTHER)
