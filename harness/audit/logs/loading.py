"""Loads files, directories and stores into a `RequestLog`."""

import os
import re
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.audit.logs import discovery, http_formats
from harness.audit.logs.discovery import DiscoveredFile
from harness.audit.logs.entries import read_entries
from harness.audit.logs.expansion import DECOMPRESSION_ERRORS, ExpansionBudget
from harness.audit.logs.formats.journals import JournalFormat, read_store
from harness.audit.logs.log_file import DiskLogFile
from harness.audit.logs.reader import SHAPE_ERRORS, RequestLog, SpoolError, add_entry
from harness.audit.logs.session_spool import check_field_types
from harness.model.errors import ConfigError, HarnessError
from harness.providers.log_format import LogFormat
from harness.providers.logged_request import LoggedRequest, LogLocation, SkipEntryError

ProgressCallback = Callable[[int, int], None]
"""Receives the number of bytes that were read, and the total."""

_URL = re.compile(r"\s*(?:[\w+]+://|(?:sqlite|postgres)[\w+]*:)", re.IGNORECASE)


@contextmanager
def read_logs(
    paths: Iterable[str | os.PathLike[str]] | None,
    api: str | None = None,
    *,
    since: float | None = None,
    on_progress: ProgressCallback | None = None,
) -> Iterator[RequestLog]:
    """Open logs as one `RequestLog`, in a `with` block.

    Args:
        paths: Files, directories of session logs, and the URLs of stores. None searches the programs' own directories.
        api: Overrides the detection of the API in request logs.
        since: Omit the requests before this Unix time.
        on_progress: Receives the number of bytes that were read, and the total.

    Raises:
        ConfigError: A file in `paths` cannot be read, or no request was found. A file that a search found but that
            cannot be read is listed in `RequestLog.unreadable` instead.
    """
    if api is not None and api not in http_formats.DEFAULT_PATHS:
        raise ConfigError(f"Unknown API {api!r}. Choose from: {', '.join(http_formats.DEFAULT_PATHS)}.")
    with tempfile.TemporaryFile() as request_spool, tempfile.TemporaryFile() as session_spool:
        log = RequestLog(request_spool, session_spool, since)
        try:
            _LogLoader(log, api, on_progress).load_sources(paths)
            log.finish_loading()
        except SpoolError as error:
            hint = "Set TMPDIR to a directory with enough free space for the uncompressed log."
            raise ConfigError(f"Cannot write a temporary file: {error}. {hint}") from None
        if not log.request_count:
            raise log.create_empty_error()
        yield log


class _LogLoader:
    """Detects each file's format, and adds its requests to `log`."""

    def __init__(self, log: RequestLog, api: str | None, on_progress: ProgressCallback | None) -> None:
        self._log, self._api, self._on_progress = log, api, on_progress
        self._loaded_size = self._total_size = 0
        self._found_files: dict[str, DiscoveredFile] = {}
        """The files that the searches found, by their real path."""

    def load_sources(self, paths: Iterable[str | os.PathLike[str]] | None) -> None:
        """Load `paths`, or the default directories if it is None."""
        named_files: list[DiscoveredFile] = []
        if paths is None:
            for directory, log_format in discovery.list_default_directories():
                self._log.searched_directories.append(directory)
                self._search_directory(directory, log_format)
        for source in (os.fspath(path) for path in paths or ()):
            if _URL.match(source):
                self._load_store(source)
            elif os.path.isdir(source):
                self._log.searched_directories.append(Path(source))
                self._search_directory(Path(source), None)
            else:
                size = os.path.getsize(source) if os.path.isfile(source) else 0  # A pipe can be read only once.
                named_files.append(DiscoveredFile(Path(source), None, size))
                self._total_size += size

        for file in named_files:
            if not (file.size and self._load_with_format(file, is_named=True)):
                self._load_request_log(file.path)
            self._report_progress(file.size)
        named_paths = {os.path.realpath(file.path) for file in named_files}
        for real_path, file in self._found_files.items():
            try:
                if real_path not in named_paths:
                    self._load_with_format(file, is_named=False)
            except HarnessError as error:
                self._log.unreadable.append(str(error))
            self._report_progress(file.size)

    def _search_directory(self, directory: Path, log_format: LogFormat | None) -> None:
        def record_error(error: OSError) -> None:
            if not (isinstance(error, FileNotFoundError | NotADirectoryError) and error.filename == str(directory)):
                self._log.unreadable.append(f"Cannot read {error.filename}: {error.strerror}.")

        for file in discovery.find_files(directory, log_format, self._log.since, record_error):
            if self._found_files.setdefault(os.path.realpath(file.path), file) is file:
                self._total_size += file.size

    def _load_store(self, url: str) -> None:
        self._add_requests(read_store(url, self._log.record_skip), JournalFormat.name)
        self._log.file_counts[JournalFormat.name] += 1

    def _report_progress(self, completed_size: int, partial_size: int = 0) -> None:
        self._loaded_size += completed_size
        if self._on_progress:
            self._on_progress(min(self._loaded_size + partial_size, self._total_size), self._total_size)

    def _load_request_log(self, path: Path) -> None:
        budget = ExpansionBudget(str(path))
        for line, entry in read_entries(path, budget):
            add_entry(self._log, entry, LogLocation(str(path), line), self._api, budget)
            self._report_progress(0, budget.bytes_read)

    def _load_with_format(self, found: DiscoveredFile, *, is_named: bool) -> bool:
        """Load the file if a `LogFormat` matches it, and return whether one did."""
        try:
            file = DiskLogFile(found.path, self._log.record_skip)
            log_format = found.format or next(
                (candidate for candidate in discovery.load_formats() if candidate.matches_file(file)), None
            )
            if log_format is None:
                return False
            if is_named and (directory := log_format.get_subagent_directory(file)):
                self._search_directory(directory, log_format)
            request_count = self._add_requests(log_format.read_requests(file), log_format.name)
        except HarnessError:
            raise
        except (OSError, sqlite3.Error, *DECOMPRESSION_ERRORS) as error:
            raise ConfigError(f"Cannot read {found.path}: {getattr(error, 'strerror', None) or error}.") from None
        except SHAPE_ERRORS as error:  # The error's text could quote a message.
            raise ConfigError(f"Cannot read {found.path}: its format raised {type(error).__name__}.") from error
        if file.first_malformed_line and not request_count:
            writer = f"{log_format.name} {file.release[:40]}".rstrip()
            raise ConfigError(
                f"{file.name} was written by {writer}, and has no usage in a known format (first at line "
                f"{file.first_malformed_line}). If that release is new, upgrade this library."
            )
        self._log.file_counts[log_format.name] += 1
        return True

    def _add_requests(self, requests: Iterable[LoggedRequest], program: str) -> int:
        """Add `requests`, and return their number."""
        request_count = 0
        for request in requests:
            request_count += 1
            try:
                if request.body:
                    self._log.add_request(request)
                else:
                    request.program = program
                    if request_count == 1:  # Checking only the first request detects a plugin's type errors cheaply.
                        check_field_types(request)
                    self._log.add_session_request(request)
            except SkipEntryError as skip:
                self._log.record_skip(skip.reason, request.location)
        return request_count
