"""Streams the entries of a log file: JSON Lines, JSON arrays, HAR or VCR cassettes, optionally gzipped."""

import codecs
import io
import json
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from harness.audit.logs.cassettes import LIST_KEYS, CassetteReader
from harness.audit.logs.expansion import (
    CHUNK_SIZE,
    DECOMPRESSION_ERRORS,
    GZIP_SIGNATURE,
    MAX_ENTRY_SIZE,
    ExpansionBudget,
    GzipReader,
    open_log,
)
from harness.model.errors import ConfigError, LimitError
from harness.providers.logged_request import LogLocation, LogSkipReason

EntryIterator = Iterator[tuple[int, object]]
"""Pairs of a starting line number and either the entry or the `LogSkipReason` for an unreadable entry."""

_ENTRY_OVERHEAD = 512
"""The size that each entry consumes from the expansion budget, which therefore also limits the entry count."""
_WHITESPACE = re.compile(r"[\s\ufeff]*")  # Concatenated files can each start with a byte order mark.
_YAML_CASSETTE = re.compile(
    rf"(?:(?:#.*|--- *|%YAML.*|(?:version|recorded_with): .*| *)\n){{0,100}}+(?:{'|'.join(LIST_KEYS)}):"
)
_COLLECTION = re.compile(
    r'\{\s*(?:"version"\s*:\s*1\s*,\s*)?"(?:log"\s*:\s*\{|(?:(?:http_)?interactions|data)"\s*:\s*\[)'
)
_ENTRY_LIST_KEYS = ("entries", "interactions", "http_interactions", "data")
_ONE_LINE_OBJECT = re.compile(r'\{(?: *"|\s*\{)')
_NEXT_LINE_OR_RECORD = re.compile(r'\n|\{"harness_record"')
_PARTIAL_TOKEN = re.compile(r"[\w\\.+-]*\s*\Z")
_FORMAT_HINT = "A log is JSON Lines, a JSON array, a HAR file or a VCR cassette, with no comment or fence around it."


def read_entries(path: Path, budget: ExpansionBudget) -> EntryIterator:
    """Yield the entries of the file at `path`. Raises `ConfigError` if it is unreadable or in an unknown format."""
    gzip_reader = GzipReader(budget)
    try:
        with closing(_read_text_chunks(path, budget, gzip_reader)) as chunks:
            scanner = _TextScanner(chunks, str(path))
            is_yaml = scanner.matches_prefix(_YAML_CASSETTE)
            entries = (
                CassetteReader(scanner.read, scanner.name, budget).read_interactions()
                if is_yaml
                else _read_json_entries(scanner)
            )
            entry = None
            for line, entry in entries:
                budget.consume_size(_ENTRY_OVERHEAD)
                yield line, entry
            if gzip_reader.is_truncated and entry is not LogSkipReason.TRUNCATED:
                yield scanner.line, LogSkipReason.TRUNCATED
    except (OSError, *DECOMPRESSION_ERRORS) as error:
        raise ConfigError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    except RecursionError:
        raise LimitError(f"{scanner.location}, is nested too deeply to be read.") from None


def read_text(path: Path, budget: ExpansionBudget) -> str:
    """Return the decompressed text of the file at `path`."""
    return "".join(_read_text_chunks(path, budget, GzipReader(budget)))


def _read_text_chunks(path: Path, budget: ExpansionBudget, gzip_reader: GzipReader) -> Generator[str, None, None]:
    with open_log(path, budget) as file:
        chunks: Iterator[bytes] = iter(partial(file.read, CHUNK_SIZE // 16), b"")
        if file.peek(2).startswith(GZIP_SIGNATURE):
            chunks = gzip_reader.decompress_chunks(chunks)
        yield from _decode_chunks(chunks)


def _decode_chunks(chunks: Iterator[bytes]) -> Iterator[str]:
    first = next(filter(None, chunks), b"")
    is_utf16 = first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    decoder = codecs.getincrementaldecoder("utf-16" if is_utf16 else "utf-8-sig")(errors="replace")
    return map(io.IncrementalNewlineDecoder(decoder, translate=True).decode, chain([first], chunks))


class _TextScanner:
    """A forward-only buffered scanner over a file's text, which tracks the line number."""

    def __init__(self, chunks: Iterator[str], name: str) -> None:
        self.name = name
        self.line = 1
        self._chunks = chunks
        self._buffer = ""
        self._offset = 0

    @property
    def location(self) -> LogLocation:
        """The file name and the current line number."""
        return LogLocation(self.name, self.line)

    def peek_character(self) -> str:
        """Skip whitespace and return the next character, or "" at the end of the file."""
        while True:
            self._advance_to(_WHITESPACE.match(self._buffer, self._offset).end())  # type: ignore[union-attr]
            if self._offset < len(self._buffer) or not self._fill_buffer():
                return self._buffer[self._offset : self._offset + 1]

    def consume_character(self, character: str) -> bool:
        """Consume `character` if it is next, and return whether it was."""
        is_next = self.peek_character() == character
        if is_next:
            self._offset += 1
        return is_next

    def matches_prefix(self, pattern: re.Pattern[str]) -> bool:
        """Return whether `pattern` matches at the current offset."""
        if len(self._buffer) - self._offset < 1000:
            self._fill_buffer()
        return pattern.match(self._buffer, self._offset) is not None

    def read_value(self) -> Any:
        """Consume one JSON value. Raises `EOFError` if it is truncated, and `JSONDecodeError` if it is invalid."""
        self.peek_character()
        while True:
            try:
                value, end = json.JSONDecoder().raw_decode(self._buffer, self._offset)
            except json.JSONDecodeError as error:
                is_incomplete = error.msg.startswith("Unterminated") or _PARTIAL_TOKEN.match(self._buffer, error.pos)
                if not is_incomplete:
                    raise
                if not self._fill_buffer():
                    raise EOFError from None
            except ValueError:
                raise LimitError(f"{self.location}, starts an entry with a number that is too long to read.") from None
            else:
                self._advance_to(end)
                return value

    def get_error_line(self, error: json.JSONDecodeError) -> int:
        """Return the line number in the file at which `error` occurred."""
        return self.line + self._buffer.count("\n", self._offset, error.pos)

    def skip_line(self) -> None:
        """Advance to the next line, or to a record that was appended to this truncated one."""
        while not (match := _NEXT_LINE_OR_RECORD.search(self._buffer, self._offset + 1)):
            if not self._fill_buffer():
                self._offset = len(self._buffer)
                return
        self._advance_to(match.start())

    def read(self, size: int) -> str:
        """Consume and return up to `size` characters."""
        if self._offset == len(self._buffer):
            self._fill_buffer()
        chunk = self._buffer[self._offset : self._offset + size]
        self._advance_to(self._offset + len(chunk))
        return chunk

    def _advance_to(self, end: int) -> None:
        self.line += self._buffer.count("\n", self._offset, end)
        self._offset = end

    def _fill_buffer(self) -> bool:
        """Double the buffered text, so that a long entry is parsed only a few times. Return False at end of file."""
        unread = self._buffer[self._offset :]
        if len(unread) > MAX_ENTRY_SIZE:
            raise LimitError(
                f"{self.location}, starts an entry that is over the limit of {MAX_ENTRY_SIZE:,} characters."
            )
        remaining_size = min(max(CHUNK_SIZE, len(unread)), MAX_ENTRY_SIZE + 1 - len(unread))
        chunks = [unread]
        for chunk in self._chunks:
            chunks.append(chunk)
            remaining_size -= len(chunk)
            if remaining_size <= 0:
                break
        self._buffer = "".join(chunks)
        self._offset = 0
        return len(self._buffer) > len(unread)


def _read_json_entries(scanner: _TextScanner) -> EntryIterator:
    is_json_lines = False
    try:
        while first_character := scanner.peek_character():
            if first_character == "[" and not is_json_lines:
                yield from _read_array_items(scanner)
            elif scanner.matches_prefix(_COLLECTION):
                line = scanner.line
                if (members := (yield from _read_collection(scanner))) is not None:
                    yield line, members
            elif is_json_lines or scanner.matches_prefix(_ONE_LINE_OBJECT):
                line, entry = scanner.line, _read_json_line(scanner)
                is_json_lines |= scanner.line == line or isinstance(entry, LogSkipReason)
                yield from ((line, item) for item in (entry if isinstance(entry, list) else [entry]))
            elif first_character in '{"':
                yield scanner.line, scanner.read_value()
            else:
                raise ConfigError(f"{scanner.location}, is not a JSON object. {_FORMAT_HINT}")
    except EOFError:
        yield scanner.line, LogSkipReason.TRUNCATED
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at")
        raise ConfigError(
            f"{scanner.name}, line {scanner.get_error_line(error)}, is not valid JSON: {cause}. {_FORMAT_HINT}"
        ) from None


def _read_json_line(scanner: _TextScanner) -> object:
    """Read one JSON Lines entry. An invalid line is skipped, so that the following lines are still read."""
    try:
        if scanner.peek_character() in '{["':
            return scanner.read_value()
    except (EOFError, json.JSONDecodeError):
        pass
    scanner.skip_line()
    return LogSkipReason.INVALID_JSON if scanner.peek_character() else LogSkipReason.TRUNCATED


def _read_array_items(scanner: _TextScanner) -> EntryIterator:
    scanner.consume_character("[")
    while not scanner.consume_character("]"):
        yield scanner.line, scanner.read_value()
        scanner.consume_character(",")


def _read_collection(scanner: _TextScanner) -> Generator[tuple[int, object], None, dict[str, object] | None]:
    """Yield the entries of a list inside an object, such as a HAR file's `log.entries`.

    If the object contains no such list, it is itself an entry, and is the generator's return value.
    """
    members: dict[str, object] = {}
    has_list = False
    scanner.consume_character("{")
    while not scanner.consume_character("}"):
        key = str(scanner.read_value())
        scanner.consume_character(":")
        if key == "log" and scanner.peek_character() == "{":
            members[key] = yield from _read_collection(scanner)
            has_list |= members[key] is None
        elif key in _ENTRY_LIST_KEYS and scanner.peek_character() == "[":
            yield from _read_array_items(scanner)
            has_list = True
        else:
            members[key] = scanner.read_value()
        scanner.consume_character(",")
    return None if has_list else members
