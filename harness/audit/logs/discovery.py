"""Finds the session logs in a directory, and in the directories of every format's program."""

import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from harness.audit.logs import formats
from harness.providers.log_format import LogFormat
from harness.providers.plugin_registry import PluginRegistry


class DiscoveredFile(NamedTuple):
    """A file in a searched directory. `format` is None unless the directory is that of the format's program."""

    path: Path
    format: LogFormat | None
    size: int


@functools.cache
def load_formats() -> list[LogFormat]:
    """Return the formats of the installed plugins, followed by the built-in ones."""
    return PluginRegistry([formats]).load_log_formats()


def list_default_directories() -> list[tuple[Path, LogFormat]]:
    """Return the directories in which the formats' programs write their logs. They need not exist."""
    return [(directory, log_format) for log_format in load_formats() for directory in log_format.list_directories()]


def find_files(
    directory: Path, log_format: LogFormat | None, since: float | None, on_error: Callable[[OSError], None]
) -> Iterator[DiscoveredFile]:
    """Yield the non-empty regular files below `directory`, without following links to directories.

    Args:
        directory: The directory to search.
        log_format: If given, only the files that match its `file_patterns` are yielded.
        since: Omit the files that were last modified before this Unix time.
        on_error: Receives the error for each file or directory that cannot be examined.
    """
    for parent, subdirectories, names in os.walk(directory, onerror=on_error):
        subdirectories.sort()
        for name in sorted(names):
            path = Path(parent, name)
            if log_format and not any(map(path.match, log_format.file_patterns)):
                continue
            try:
                status = path.stat()
                # SQLite's latest writes are in the write-ahead log, and do not change the database's time.
                is_recent = since is None or status.st_mtime >= since or f"{name}-wal" in names
                if status.st_size and is_recent and path.is_file():
                    yield DiscoveredFile(path, log_format, status.st_size)
            except OSError as error:
                on_error(error)
