"""Reads request logs, such as HAR files, and session logs, such as journals, into one `RequestLog`."""

from harness.audit.logs.loading import read_logs
from harness.audit.logs.reader import RequestLog, SkippedEntries
from harness.providers.logged_request import LoggedRequest, LogLocation, LogSkipReason

__all__ = [
    "LogLocation",
    "LogSkipReason",
    "LoggedRequest",
    "RequestLog",
    "SkippedEntries",
    "read_logs",
]
