"""Stores a journal in an append-only file."""

import contextlib
import errno
import io
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from typing_extensions import override

from harness.engine.journal.records import JournalRecord
from harness.model.errors import JournalBusyError, JournalError, JournalExistsError, JournalNotFoundError
from harness.stores import text_format
from harness.stores.journal import Journal, JournalTail, JournalUpdate
from harness.stores.permissions import restrict_to_owner
from harness.stores.text_format import LineBoundary

_FILE_START = LineBoundary(0, 0, 0)
INITIAL_SEARCH_BYTES = 1 << 16
"""The size of the first window at the end of a file that is searched for a checkpoint."""


class _AppendPoint(NamedTuple):
    """The file's size and running checksum after `position` records."""

    position: int
    size: int
    checksum: int
    missing_prefix: bytes = b""
    """The bytes to write before the next record: the header, or a final newline that an editor removed."""


class _ReadCursor(NamedTuple):
    """The last line that a reader has seen. Its running checksum identifies all the lines before it too."""

    record_count: int
    line_offset: int
    checksum: int


_EMPTY_FILE = _AppendPoint(0, 0, 0, text_format.HEADER)


class FileJournal(Journal):
    """A journal file at `path`. It is readable only by its owner, and exclusively locked while it is open."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self._file: io.FileIO | None = None
        self._owner_pid = os.getpid()
        self._read_start = _FILE_START
        # An interrupted caller may retry an append that succeeded, so the previous append point is also kept.
        self._append_points = (_EMPTY_FILE, _EMPTY_FILE)
        self._has_trailing_bytes = False
        self._is_new = False
        self._is_private = False

    def __str__(self) -> str:
        return f"The journal {self.path}"

    @override
    def create(self) -> None:
        self._file = self._open_and_lock(self.path, os.O_CREAT)
        if os.fstat(self._file.fileno()).st_size:
            self.close()
            raise JournalExistsError(f"{self} already exists. Open it with Session.resume(), or use another path.")
        self._is_new = True

    @override
    def open(self) -> JournalTail:
        if not os.path.lexists(self.path):
            raise self._build_not_found_error()
        file = self._file = self._open_and_lock(self.path)
        with self._convert_os_errors("read"):
            try:
                return self._read_records(file, _find_last_checkpoint(file))
            except JournalError:  # Parse from the start, so that the error has the correct line number.
                return self._read_records(file, _FILE_START)

    def _read_records(self, file: io.FileIO, start: LineBoundary) -> JournalTail:
        file.seek(0)
        header = file.readline(start.offset)
        file.seek(start.offset)
        data = header + file.readall()
        parsed = text_format.parse_journal(data, str(self), start.checksum)
        missing_prefix = b"" if data.endswith(b"\n", 0, parsed.size) else b"\n"
        size = start.offset + parsed.size - len(header)
        end = _AppendPoint(start.position + len(parsed.records), size, parsed.checksum, missing_prefix)
        self._append_points, self._has_trailing_bytes = (end, end), parsed.size < len(data)
        self._read_start = start
        return JournalTail(parsed.records, start.position, parsed.version)

    @override
    def append_records(self, position: int, records: Sequence[JournalRecord]) -> None:
        file = self._get_open_file()
        start = next(end for end in self._append_points if end.position == position)
        text, checksum = text_format.encode_records(records, start.checksum, position)
        data = start.missing_prefix + text
        must_truncate = self._has_trailing_bytes or start is not self._append_points[-1]
        self._append_points, self._has_trailing_bytes = (start, start), True
        try:
            with self._convert_os_errors("write"):
                if not self._is_private:  # The file may have existed, or have been restored from a copy.
                    restrict_to_owner(self.path, file.fileno())
                    self._is_private = True
                if must_truncate:
                    file.truncate(start.size)
                _write_and_sync(file, data)
                if self._is_new:
                    self._sync_directory()
        except JournalError:
            with contextlib.suppress(OSError):  # If truncation also fails, the next append retries it.
                file.truncate(start.size)
            raise
        self._append_points = (start, _AppendPoint(position + len(records), start.size + len(data), checksum))
        self._has_trailing_bytes = self._is_new = False

    @override
    def read_skipped_records(self, count: int) -> list[JournalRecord]:
        if not count:
            return []
        with self._convert_os_errors("read"), self.path.open("rb") as file:
            parsed = text_format.parse_journal(file.read(self._read_start.offset), str(self))
        if parsed.checksum != self._read_start.checksum:
            raise JournalError(f"{self} was modified or replaced after it was opened. Restore it from a backup.")
        return parsed.records[:count]

    @override
    def read_new_records(self, cursor: object) -> JournalUpdate:
        with self._convert_os_errors("read"):
            if not self.path.exists():
                raise self._build_not_found_error()
            if not self.path.is_file():
                raise JournalError(f"{self} is not a regular file. Choose another path.")
            try:
                return self._read_after(cursor if isinstance(cursor, _ReadCursor) else None)
            except JournalError:  # The writer may have replaced a partial line during the read.
                return self._read_after(None)

    def _read_after(self, cursor: _ReadCursor | None) -> JournalUpdate:
        with self.path.open("rb") as file:
            header = file.readline()
            if cursor:
                file.seek(cursor.line_offset)
            if not (cursor and text_format.has_checksum(file.readline(), cursor.checksum)):
                cursor = _ReadCursor(0, file.seek(len(header)), 0)
            omitted_bytes = file.tell() - len(header)
            data = header + file.read()
        if text_format.HEADER.startswith(data) and not cursor.record_count:  # Its first write has not completed.
            raise self._build_not_found_error()
        parsed = text_format.parse_journal(data, str(self), cursor.checksum, allow_empty=True)
        first_position = cursor.record_count
        if parsed.records:
            line_offset = omitted_bytes + data[: parsed.size].rstrip().rfind(b"\n") + 1
            cursor = _ReadCursor(first_position + len(parsed.records), line_offset, parsed.checksum)
        elif not first_position:
            raise self._build_not_found_error()
        return JournalUpdate(parsed.records, first_position, cursor, parsed.version)

    @override
    def replace_records(self, records: Sequence[JournalRecord]) -> None:
        """Write `records` to a temporary file and rename it, so that a crash leaves one complete version."""
        old_file, target = self._get_open_file(), self.path.resolve()
        temporary_path = target.with_name(f".{target.name}.new")
        text, checksum = text_format.encode_records(records)
        new_file = self._open_and_lock(temporary_path, os.O_CREAT | os.O_TRUNC)
        try:
            with self._convert_os_errors("write"):
                restrict_to_owner(temporary_path, new_file.fileno())
                _write_and_sync(new_file, text_format.HEADER + text)
                os.replace(temporary_path, target)
        except BaseException:
            new_file.close()
            temporary_path.unlink(missing_ok=True)
            raise
        self._file = new_file
        old_file.close()
        end = _AppendPoint(len(records), len(text_format.HEADER) + len(text), checksum)
        self._append_points, self._has_trailing_bytes = (end, end), False
        with self._convert_os_errors("write"):
            self._sync_directory()

    @override
    def close(self) -> None:
        file, self._file = self._file, None
        if file is None:
            return
        with file, contextlib.suppress(OSError):
            if os.getpid() != self._owner_pid:
                return  # After a fork, the parent process owns the file and its lock.
            import fcntl

            if self._is_new:
                self.path.unlink()
            fcntl.flock(file, fcntl.LOCK_UN)  # A forked child's copy of the descriptor would keep the lock.

    def _build_not_found_error(self) -> JournalNotFoundError:
        return JournalNotFoundError(f"{self} does not exist. Create it with Session(journal=...).")

    def _get_open_file(self) -> io.FileIO:
        if self._file is None:
            raise JournalError(f"{self} is closed. Reopen it with Session.resume().")
        return self._file

    def _open_and_lock(self, path: Path, flags: int = 0) -> io.FileIO:
        try:
            import fcntl
        except ImportError:
            raise JournalError("Journal files require Linux or macOS. Use a Store, or dumps() and loads().") from None

        with self._convert_os_errors("open"):
            file = io.FileIO(os.open(path, os.O_RDWR | os.O_APPEND | flags, 0o600), "r+")
        try:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise JournalError(f"The journal {self.path} is not a regular file. Choose another path.")
            with self._convert_os_errors("lock"), contextlib.suppress(BlockingIOError, FileNotFoundError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.path.samestat(status, path.stat()):  # The previous lock owner may have replaced the file.
                    return file
            raise JournalBusyError(f"Another session has locked the journal {self.path}. Close that session first.")
        except BaseException:
            file.close()
            raise

    def _sync_directory(self) -> None:
        descriptor = os.open(self.path.resolve().parent, os.O_RDONLY)
        try:
            _sync_to_disk(descriptor)
        finally:
            os.close(descriptor)

    @contextlib.contextmanager
    def _convert_os_errors(self, operation: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise JournalError(f"Cannot {operation} the journal {self.path}: {error.strerror}.") from None


def _find_last_checkpoint(file: io.FileIO) -> LineBoundary:
    """Search exponentially growing windows at the end of `file`, so that the cost is linear in the tail's size."""
    offset, length = file.seek(0, os.SEEK_END), INITIAL_SEARCH_BYTES
    while offset:
        offset = file.seek(max(offset - length, 0))
        if boundary := text_format.find_last_checkpoint(file.readall(), offset):
            return boundary
        length *= 4
    return _FILE_START


def _write_and_sync(file: io.FileIO, data: bytes) -> None:
    remaining = memoryview(data)
    while remaining:
        remaining = remaining[file.write(remaining) :]
    _sync_to_disk(file.fileno())


def _sync_to_disk(descriptor: int) -> None:
    """On macOS, `fsync` does not flush the drive's cache. `F_FULLFSYNC` does, where the file system supports it."""
    import fcntl

    if command := getattr(fcntl, "F_FULLFSYNC", None):
        try:
            fcntl.fcntl(descriptor, command)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise
    os.fsync(descriptor)
