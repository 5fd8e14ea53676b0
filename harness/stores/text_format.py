"""The JSON Lines encoding of journal files and `dumps()`. `docs/reference/journal.md` specifies the format."""

import json
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from harness.engine.journal.records import CHECKPOINT_TYPE, FORMAT_VERSION, JournalRecord
from harness.model.errors import JournalError
from harness.stores.journal import JournalTail, slice_from_last_checkpoint

FORMAT = "harness-journal"
HEADER = json.dumps({"format": FORMAT, "version": FORMAT_VERSION}).encode() + b"\n"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_CHECKSUM_FIELD_LENGTH = len(b'{"sum":"00000000",')
_RECORD_PREFIX = re.compile(rb'"type":"(\w+)",(?:"position":\d+,)?"data":')
_CHECKSUM_FIELD = re.compile(rb'\{"sum":"([0-9a-f]{8})",')
_COMPLETE_CHECKPOINT_LINE = re.compile(rb'\n\{"sum":"\w{8}","type":"checkpoint","position":(\d{1,18}),(?=.*\n)')


def encode_records(records: Iterable[JournalRecord], checksum: int = 0, first_position: int = 0) -> tuple[bytes, int]:
    """Return the lines that encode `records`, and the running checksum after the last one.

    Each line's checksum also covers all earlier lines. A checkpoint's line includes its position, so that a reader can
    start there without counting the earlier records.

    Args:
        records: The records to encode.
        checksum: The running checksum before `records`.
        first_position: The position of the first record in the journal.
    """
    lines = []
    for position, record in enumerate(records, first_position):
        position_field = f'"position":{position},' if record.type == CHECKPOINT_TYPE else ""
        payload = f'"type":"{record.type}",{position_field}"data":{record.data}}}'.encode()
        checksum = zlib.crc32(payload, checksum)
        lines.append(b'{"sum":"%08x",%s\n' % (checksum, payload))
    return b"".join(lines), checksum


@dataclass(frozen=True)
class ParsedJournal:
    """The records of a journal's text, with its format version and final checksum."""

    version: int
    records: list[JournalRecord]
    checksum: int
    size: int
    """The input's length in bytes, excluding a truncated last line."""

    def get_tail(self) -> JournalTail:
        """Return the records from the last checkpoint."""
        return slice_from_last_checkpoint(self.records, version=self.version)


class LineBoundary(NamedTuple):
    """The record position, byte offset and running checksum at the start of a line."""

    position: int
    offset: int
    checksum: int


def find_last_checkpoint(tail: bytes, offset: int) -> LineBoundary | None:
    """Return the start of the last checkpoint in `tail`, the file's bytes from `offset`.

    The result is None unless `tail` contains both the checkpoint's line and the complete line before it.
    """
    checkpoints = list(_COMPLETE_CHECKPOINT_LINE.finditer(tail))
    if not checkpoints:
        return None
    checkpoint = checkpoints[-1]
    _, line_break, line_before = tail[: checkpoint.start()].rstrip().rpartition(b"\n")
    checksum = _CHECKSUM_FIELD.match(line_before)
    if not (line_break and checksum):
        return None
    return LineBoundary(int(checkpoint[1]), offset + checkpoint.start() + 1, int(checksum[1], 16))


def has_checksum(line: bytes, checksum: int) -> bool:
    """Return whether `line` states the running checksum `checksum`."""
    return line.lstrip().startswith(b'{"sum":"%08x",' % checksum)


def parse_journal(data: bytes, source: str, checksum: int = 0, *, allow_empty: bool = False) -> ParsedJournal:
    """Parse `data` and verify each line's checksum.

    A truncated last line is ignored: its write never completed, so no action depended on it.

    Args:
        data: The header, followed by record lines.
        source: The journal's name in error messages.
        checksum: The running checksum of any lines that were omitted after the header.
        allow_empty: Whether `data` may have no records.

    Raises:
        JournalError: The header is invalid, a line is corrupt, or there are no records.
    """
    header, *lines = data.removeprefix(_BYTE_ORDER_MARK).split(b"\n")
    version = _parse_version(header, source)
    records: list[JournalRecord] = []
    size = len(data)
    for line_number, raw_line in enumerate(lines, 2):
        line = raw_line.strip()
        if not line:
            continue
        expected = zlib.crc32(line[_CHECKSUM_FIELD_LENGTH:], checksum)
        prefix = _RECORD_PREFIX.match(line, _CHECKSUM_FIELD_LENGTH)
        if prefix and has_checksum(line, expected):
            records.append(JournalRecord(prefix[1].decode(), line[prefix.end() : -1].decode(errors="replace")))
            checksum = expected
        elif line_number == len(lines) + 1:
            size -= len(raw_line)
        elif line == _format_trailer(checksum).encode():
            raise JournalError(f"{source} has the text of dumps(). Read the file, and pass it to Session.loads().")
        else:
            raise JournalError(
                f"{source} is corrupt at line {line_number}, and was not modified. Restore it from a backup."
            )
    if not (records or allow_empty):
        raise JournalError(f"{source} contains no records. Delete it, and create a new session.")
    return ParsedJournal(version, records, checksum, size)


def _parse_version(header: bytes, source: str) -> int:
    try:
        fields = json.loads(header)
        format_name, version = fields["format"], int(fields["version"])
    except (ValueError, LookupError, TypeError):
        format_name, version = None, 0
    if format_name != FORMAT or version < 1:
        raise JournalError(f"{source} has no valid journal header. Pass a journal that a session wrote.")
    if version > FORMAT_VERSION:
        raise JournalError(
            f"{source} has format version {version}, but this release supports up to {FORMAT_VERSION}. "
            "Upgrade the library."
        )
    return version


def dumps(records: Iterable[JournalRecord]) -> str:
    """Serialize `records` as a journal, with a trailer line from which `loads` detects truncation."""
    text, checksum = encode_records(records)
    return (HEADER + text).decode() + _format_trailer(checksum) + "\n"


def loads(text: str) -> ParsedJournal:
    """Parse the output of `dumps`. Raise `JournalError` if `text` is corrupt or truncated."""
    if not isinstance(text, str):
        raise JournalError(f"loads() requires the str that dumps() returned, not {type(text).__name__}.")
    body, _, last_line = text.rstrip().rpartition("\n")
    parsed = parse_journal(f"{body}\n".encode(errors="replace"), "The saved session")
    if last_line != _format_trailer(parsed.checksum):
        raise JournalError("The saved session is truncated. Store the complete string that dumps() returned.")
    return parsed


def _format_trailer(checksum: int) -> str:
    return f'{{"end":"{checksum:08x}"}}'
