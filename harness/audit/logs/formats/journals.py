"""The library's own journals: files, `dumps()` texts and stores."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

from typing_extensions import override

from harness.audit.logs.http_formats import DEFAULT_PATHS
from harness.audit.logs.responses import find_model_api
from harness.audit.ranking.candidate import GENERIC_API
from harness.engine import events as e
from harness.engine.journal.records import EVENT_CLASSES, JournalRecord, decode_record
from harness.model.errors import JournalError
from harness.model.messages import Receipt
from harness.model.settings import Settings
from harness.providers.log_format import LogFile, LogFormat
from harness.providers.logged_request import LoggedChange, LoggedRequest, LogLocation, LogSkipReason, RequestPurpose
from harness.stores import store, text_format
from harness.stores.database import DatabaseError
from harness.stores.sqlite import list_tables

SkipRecorder = Callable[[LogSkipReason, LogLocation], None]

_TRAILER = re.compile(rb'\{"end":"\w{8}"\}')
"""The last line of a `dumps()` text, which is not a record."""
_DECODED_EVENTS = (Settings, e.RequestPlanned, e.ReplyReceived, e.UsageRecorded)
_CHANGE_BY_EVENT: dict[object, LoggedChange] = {
    e.HistoryCompacted: "compaction",
    e.HistoryImported: "history",
    e.HistoryRewound: "history",
}
# A journal has the cost of a sub-agent's request, but not which sub-agent sent it. Other purposes are "failed".
_PURPOSES: dict[str, RequestPurpose] = {
    "compaction": "compaction",
    "keep-alive": "keep-alive",
    "sub-agent": "auxiliary",
}


class JournalFormat(LogFormat):
    """A journal file, the text of `dumps()`, or a store's SQLite file."""

    name = "harness"

    @override
    def matches_file(self, file: LogFile) -> bool:
        return file.first_row.get("format") == text_format.FORMAT or (
            not file.first_row and "harness_schema" in list_tables(file.path)
        )

    @override
    def read_requests(self, file: LogFile) -> Iterable[LoggedRequest]:
        if not file.first_row:
            return read_store(
                f"sqlite:///{file.path.absolute()}", lambda reason, location: file.record_skip(location.line, reason)
            )
        text = file.read_text().strip()
        data = text.encode(errors="replace")
        journal = text_format.parse_journal(data, file.name)
        if journal.size < len(data) and not _TRAILER.fullmatch(data, journal.size):
            file.record_skip(text.count("\n") + 1, LogSkipReason.TRUNCATED)
        return _read_records(enumerate(journal.records, 2), file.name, file.record_skip)


def read_store(url: str, record_skip: SkipRecorder) -> Iterator[LoggedRequest]:
    """Yield the requests of every conversation in the store at `url`, without a lease or a write."""
    with closing(store.open_read_only(url)) as database:
        for journal in store.list_journals(database):
            source = f"{journal.name} in {database}"

            def skip_record(position: int, source: str = source) -> None:
                record_skip(LogSkipReason.MALFORMED, LogLocation(source, position))

            try:
                yield from _read_records(enumerate(journal.read_new_records(None).records, 1), source, skip_record)
            except DatabaseError:
                raise
            except JournalError:
                skip_record(1)


def _read_records(
    records: Iterable[tuple[int, JournalRecord]], source: str, skip_record: Callable[[int], None]
) -> list[LoggedRequest]:
    """Return the requests that `session.cost` includes. The events that they need decode alike in every version."""
    requests: list[LoggedRequest] = []
    changes: list[LoggedChange] = []
    settings: Settings | None = None
    plan_time, agent_id = 0.0, ""
    id_counts: Counter[str] = Counter()
    for line, record in records:
        event_class = EVENT_CLASSES.get(record.type)
        if event_class is e.ConversationForked:
            requests.clear()  # The parent paid for these.
            id_counts.clear()
            agent_id = source
        elif event_class in _CHANGE_BY_EVENT:
            changes.append(_CHANGE_BY_EVENT[event_class])
        if event_class and event_class not in _DECODED_EVENTS:
            continue
        try:
            event = decode_record(record)
        except (ValueError, LookupError):
            skip_record(line)
            continue
        if isinstance(event, Settings):
            changes += _compare_settings(settings or event, event)
            settings = event
        elif isinstance(event, e.RequestPlanned):
            plan_time = event.time
            if requests and event.move.rewrites and event.move.strategy and settings and settings.strategy == "resend":
                changes.append("tools")  # With other strategies, the planner chose the rewrite.
        elif isinstance(event, e.ReplyReceived | e.UsageRecorded) and (bill := event.bill) and settings:
            receipt = Receipt(bill.usage, bill.long_write_tokens, cost=bill.cost, context=bill.context_tokens)
            endpoint = event if isinstance(event, e.UsageRecorded) and event.model else settings
            request = LoggedRequest(
                LogLocation(source, line),
                endpoint.provider,
                endpoint.model if bill.cost is not None else _qualify_model_name(endpoint.provider, endpoint.model),
                host=endpoint.host,
                receipt=receipt,
                conversation_id=source,
                agent_id=agent_id,
                is_simulated=bill.simulated,
            )
            if isinstance(event, e.ReplyReceived):
                request.time, request.miss_reason, reply_id = plan_time, bill.miss_reason, event.reply.id
                request.changes, changes = tuple(dict.fromkeys(changes)), []
            else:
                request.time, request.purpose = event.time or plan_time, _PURPOSES.get(event.purpose, "failed")
                request.agent_id, reply_id = "sub-agents" if event.purpose == "sub-agent" else agent_id, ""
            # An ancestor's copy of a sub-agent's request has the same time and usage, but not the reply's id.
            key = f"{request.time} {bill.usage} {'sub-agent' if request.agent_id else reply_id}"
            id_counts[key] += 1
            request.id = f"{key} {id_counts[key]}"
            requests.append(request)
    return requests


def _qualify_model_name(provider: str, model: str) -> str:
    """Add `provider` to a vendor's model name on another server, such as a local alias, so that it stays unpriced."""
    is_alias = provider not in DEFAULT_PATHS and find_model_api(model)[0] != GENERIC_API
    return f"{provider}:{model.rpartition('/')[2]}" if is_alias else model


def _compare_settings(old: Settings, new: Settings) -> Iterator[LoggedChange]:
    if old.system != new.system:
        yield "system"
    if (old.effort, old.options, old.strategy) != (new.effort, new.options, new.strategy):
        yield "setting"
