"""Implements `LogFile`. Plain JSON Lines are decoded directly from bytes, and other layouts go through `entries`."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from harness.audit.logs.entries import read_entries, read_text
from harness.audit.logs.expansion import CHUNK_SIZE, MAX_ENTRY_SIZE, ZSTD_SUFFIX, ExpansionBudget, open_log
from harness.model.content import JSON
from harness.model.errors import ConfigError, LimitError
from harness.providers.log_format import RowT
from harness.providers.logged_request import LogLocation, LogSkipReason
from harness.stores import sqlite

MAX_LEADING_INVALID_ROWS = 3
"""The number of invalid entries before `first_row`, as in a file that was cut in the middle of a line."""


class DiskLogFile:
    """A regular file, read through the `LogFile` protocol. The constructor raises `OSError` if it is unreadable."""

    def __init__(self, path: Path, record_skip: Callable[[LogSkipReason, LogLocation], None]) -> None:
        self.path = path
        self.name = os.fsencode(path).decode(errors="replace")
        self.release = ""
        self.first_malformed_line = 0
        self.first_row: JSON = {}
        self._record_skip = record_skip
        with open_log(path, ExpansionBudget(self.name)) as stream:
            first_line = stream.readline(CHUNK_SIZE)
        is_database = first_line.startswith(sqlite.FILE_SIGNATURE)
        with suppress(ValueError, RecursionError):
            self.first_row = msgspec.json.decode(first_line, type=dict)
        self._is_json_lines = bool(self.first_row)
        if not (self._is_json_lines or is_database):
            with suppress(ConfigError, LimitError):
                entries = islice(read_entries(path, ExpansionBudget(self.name)), MAX_LEADING_INVALID_ROWS + 1)
                self.first_row = next((entry for _, entry in entries if isinstance(entry, dict)), {})

    def read_rows(self, row_type: type[RowT], usage_key: str = "") -> Iterator[tuple[int, RowT]]:
        """See `LogFile.read_rows`."""
        decode = msgspec.json.Decoder(row_type, strict=False).decode
        for line, data in self._read_lines() if self._is_json_lines else self._read_entries_as_lines():
            try:
                try:
                    row = decode(data)
                except ValueError:
                    if not data.strip():
                        continue
                    # msgspec rejects a byte order mark, NaN, and the unpaired surrogates of truncated text.
                    entry = json.loads(data.decode("utf-8-sig", errors="replace"), parse_constant=lambda _: None)
                    row = decode(_encode_entry(entry))
            except msgspec.ValidationError:
                if usage_key.encode() in data:
                    self.record_skip(line)
            except (ValueError, RecursionError):
                self.record_skip(line, LogSkipReason.INVALID_JSON if data.endswith(b"\n") else LogSkipReason.TRUNCATED)
            else:
                yield line, row

    def read_text(self) -> str:
        """See `LogFile.read_text`."""
        return read_text(self.path, ExpansionBudget(self.name))

    def record_skip(self, line: int, reason: LogSkipReason = LogSkipReason.MALFORMED) -> None:
        """See `LogFile.record_skip`."""
        if reason is LogSkipReason.MALFORMED:
            self.first_malformed_line = self.first_malformed_line or line
        self._record_skip(reason, LogLocation(self.name, line))

    def _read_lines(self) -> Iterator[tuple[int, bytes]]:
        is_compressed = self.path.suffix == ZSTD_SUFFIX
        # A plain file needs no budget, and is faster to read without one.
        with (
            open_log(self.path, ExpansionBudget(self.name))
            if is_compressed
            else self.path.open("rb", CHUNK_SIZE // 4) as stream
        ):
            for line, data in enumerate(iter(partial(stream.readline, MAX_ENTRY_SIZE + 1), b""), 1):
                if len(data) > MAX_ENTRY_SIZE:
                    raise LimitError(f"{self.name}, line {line}, is over the limit of {MAX_ENTRY_SIZE:,} bytes.")
                yield line, data

    def _read_entries_as_lines(self) -> Iterator[tuple[int, bytes]]:
        for line, entry in read_entries(self.path, ExpansionBudget(self.name)):
            if isinstance(entry, LogSkipReason):
                self.record_skip(line, entry)
            else:
                yield line, _encode_entry(entry)


def _encode_entry(entry: Any) -> bytes:
    return json.dumps(entry, ensure_ascii=False, default=str).encode(errors="replace")
