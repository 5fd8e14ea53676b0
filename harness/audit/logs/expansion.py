"""Decompression, and the limit on a log file's expanded size."""

import io
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from typing_extensions import Buffer, override

from harness.model.errors import LimitError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_ENTRY_SIZE = 64 * 2**20
"""The maximum number of characters in one entry."""
MAX_EXPANSION_RATIO = 200
MIN_EXPANSION_LIMIT = 128 * 2**20
CHUNK_SIZE = 2**20
GZIP_SIGNATURE = b"\x1f\x8b"
ZSTD_SUFFIX = ".zst"
DECOMPRESSION_ERRORS = (zlib.error, zstd.ZstdError, EOFError)

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_MEMBER_HEADER = re.compile(GZIP_SIGNATURE + b"\x08")
_PROBE_SIZE = 1024
_TRUNCATED_LINE = b'{"\n'


class ExpansionBudget:
    """Limits one file's total expanded size, including nested decompression, YAML aliases and padding."""

    def __init__(self, file_name: str) -> None:
        self.bytes_read = 0
        self._file_name = file_name
        self._expanded_size = 0

    def consume_size(self, size: int) -> None:
        """Add `size` to the expanded size. Raises `LimitError` if the total exceeds the limit."""
        self._expanded_size += size
        if self._expanded_size > max(MIN_EXPANSION_LIMIT, MAX_EXPANSION_RATIO * self.bytes_read):
            raise LimitError(
                f"{self._file_name} expands to more than {MAX_EXPANSION_RATIO} times its size, which is the limit "
                f"above {MIN_EXPANSION_LIMIT // 2**20} MiB. If you trust it, decompress it or split it first."
            )

    def decompress_body(self, data: bytes) -> bytes:
        """Decompress a gzip or zlib HTTP body. Other data is returned unchanged."""
        with suppress(zlib.error):
            data = zlib.decompressobj(_GZIP_OR_ZLIB).decompress(data, MAX_ENTRY_SIZE + 1)
        if len(data) > MAX_ENTRY_SIZE:
            raise LimitError(f"{self._file_name} has a body that is over the limit of {MAX_ENTRY_SIZE:,} bytes.")
        self.consume_size(len(data))
        return data


class _BudgetedStream(io.RawIOBase):
    """Reads a file, and decompresses it if its name ends in ".zst". Both sizes are added to the budget."""

    def __init__(self, path: Path, budget: ExpansionBudget) -> None:
        self._file = path.open("rb", buffering=0)
        self._decompressed = zstd.ZstdFile(self._file) if path.suffix == ZSTD_SUFFIX else None
        self._budget = budget

    @override
    def readable(self) -> bool:
        return True

    @override
    def readinto(self, buffer: Buffer) -> int:
        if self._decompressed is None:
            size = self._file.readinto(buffer) or 0
            self._budget.bytes_read += size
        else:
            size = self._decompressed.readinto(buffer)
            self._budget.bytes_read = self._file.tell()
            self._budget.consume_size(size)
        return size

    @override
    def close(self) -> None:
        if hasattr(self, "_file"):  # The finalizer also runs if the constructor raised.
            self._file.close()
        super().close()


def open_log(path: Path, budget: ExpansionBudget) -> io.BufferedReader:
    """Open the file at `path`, with zstd decompression if its name ends in ".zst"."""
    return io.BufferedReader(_BudgetedStream(path, budget), CHUNK_SIZE // 16)


class GzipReader:
    """Decompresses concatenated gzip members. Unlike `gzip.GzipFile`, it continues after a truncated or corrupt one.

    A record has one member for each line, so a failed write leaves a truncated member before intact ones. Such a member
    ends in an invalid line of output, which the caller counts.
    """

    def __init__(self, budget: ExpansionBudget) -> None:
        self.is_truncated = False
        """Whether the input so far ends inside a member."""
        self._budget = budget
        self._decompressor = zlib.decompressobj(_GZIP_OR_ZLIB)
        self._is_corrupt = False
        self._has_output = False

    def decompress_chunks(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Raises `zlib.error` if the input is corrupt from its start."""
        for data, starts_member in _split_at_members(chunks):
            if starts_member and self.is_truncated:
                yield _TRUNCATED_LINE
                self._start_member()
            try:
                yield from self._decompress_segment(data)
            except zlib.error:
                if not self._has_output:
                    raise
                self._is_corrupt = True

    def _start_member(self) -> None:
        self._decompressor = zlib.decompressobj(_GZIP_OR_ZLIB)
        self.is_truncated = self._is_corrupt = False

    def _decompress_segment(self, data: bytes) -> Iterator[bytes]:
        if not self.is_truncated:
            data = data.lstrip(b"\0")  # gzip allows zero padding after a member.
        has_pending_output = False
        while (data or has_pending_output) and not self._is_corrupt:
            self.is_truncated = True
            output = self._decompressor.decompress(data, CHUNK_SIZE)
            self._budget.consume_size(len(output))
            self._has_output |= bool(output)
            yield output
            data, has_pending_output = self._decompressor.unconsumed_tail, len(output) == CHUNK_SIZE
            if self._decompressor.eof:
                data, has_pending_output = self._decompressor.unused_data.lstrip(b"\0"), False
                self._start_member()


def _split_at_members(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Yield segments of the input, each with whether it starts a member that holds a JSON object."""
    buffer = b""
    for chunk in chain(chunks, [b""]):
        buffer += chunk
        end = max(len(buffer) - _PROBE_SIZE, 0) if chunk else len(buffer)
        start = 0
        for header in _MEMBER_HEADER.finditer(buffer):
            if header.start() < end:
                yield buffer[start : header.start()], _starts_json_member(buffer[start : start + _PROBE_SIZE])
                start = header.start()
        yield buffer[start:end], start < end and _starts_json_member(buffer[start : start + _PROBE_SIZE])
        buffer = buffer[end:]


def _starts_json_member(data: bytes) -> bool:
    """Compressed data can contain the header's bytes by chance, so the output is checked too."""
    with suppress(zlib.error):
        output = zlib.decompressobj(_GZIP_OR_ZLIB).decompress(data, 8)
        return data.startswith(GZIP_SIGNATURE) and output.lstrip().startswith(b'{"')
    return False
