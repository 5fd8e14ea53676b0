"""The interface through which `harness audit` finds and reads one format of log."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import ClassVar, Protocol, TypeVar

from harness.model.content import JSON
from harness.providers.logged_request import LoggedRequest, LogSkipReason

RowT = TypeVar("RowT")


class LogFile(Protocol):
    """A file that the audit reads. Its methods handle compression, text encodings and size limits.

    Attributes:
        path: The file's path.
        name: The path as text, for `LogLocation`.
        first_row: The file's first JSON object, or `{}` if it has none.
        release: The release of the program that wrote the file. A format sets it, and errors name it.
    """

    path: Path
    name: str
    first_row: JSON
    release: str

    def read_rows(self, row_type: type[RowT], usage_key: str = "") -> Iterator[tuple[int, RowT]]:
        """Yield the line number and the value of each JSON object. Invalid JSON is counted as skipped.

        Args:
            row_type: `dict`, or a type that msgspec decodes. A `Struct` with only the required fields is fastest.
            usage_key: An object that does not match `row_type` is counted as skipped only if it contains this text.
        """

    def read_text(self) -> str:
        """Return the whole text of the file."""

    def record_skip(self, line: int, reason: LogSkipReason = LogSkipReason.MALFORMED) -> None:
        """Count an entry that may have been billed but cannot be read. A file with only such entries is rejected.

        Args:
            line: The entry's line number.
            reason: The reason in the report.
        """


class LogFormat(ABC):
    """A format of log, and the directories in which its program writes.

    Attributes:
        name: The program's name in reports, such as "Claude Code".
        file_patterns: The glob patterns of the logs below `list_directories()`, which `Path.match` applies.
    """

    name: ClassVar[str]
    file_patterns: ClassVar[tuple[str, ...]] = ("*.jsonl",)

    def list_directories(self) -> Iterable[Path]:
        """Return the directories that `harness audit` searches recursively if it has no argument."""
        return ()

    def get_subagent_directory(self, file: LogFile) -> Path | None:
        """Return the directory with the logs of a file's sub-agents, if the program uses one. It need not exist.

        Args:
            file: A file that the user named.
        """
        return None

    @abstractmethod
    def matches_file(self, file: LogFile) -> bool:
        """Return whether a file that the user named has this format, in any version.

        Args:
            file: The file, which can be of any type.
        """

    @abstractmethod
    def read_requests(self, file: LogFile) -> Iterable[LoggedRequest]:
        """Parse the billed requests of a file. Requests with the same `id` count once, with the largest usage.

        Args:
            file: A file that `matches_file` accepted, or that is in one of `list_directories()`.

        Raises:
            ConfigError: The file cannot be read, for example because its version is unknown.
        """


def resolve_directory(variable: str, default: str) -> Path:
    """Return the directory that an environment variable names.

    Args:
        variable: The variable's name.
        default: The path if the variable is unset or empty. "~" is the home directory.
    """
    return Path(os.environ.get(variable) or default).expanduser()


def get_project_name(working_directory: str | None) -> str:
    """Return the last component of a POSIX or Windows path, for `LoggedRequest.project`.

    Args:
        working_directory: The path in the log.
    """
    return (working_directory or "").replace("\\", "/").rstrip("/").rpartition("/")[2]
