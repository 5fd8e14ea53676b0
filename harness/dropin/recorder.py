"""Appends each request and its response to a log for `harness audit`. `docs/guides/proxy.md` has the format."""

import gzip
import io
import json
import logging
import math
import os
import stat
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from decimal import Decimal
from pathlib import Path

from harness.dropin import credentials
from harness.dropin.response_parser import UpstreamResponse
from harness.model.content import JSON
from harness.model.errors import ConfigError, redact_secrets
from harness.model.usage import Usage
from harness.providers.splicer import Splicer

log = logging.getLogger("harness")
RECORD_FORMAT_VERSION = 1
MAX_REQUEST_BYTES = 64 * 2**20


@dataclass(frozen=True, kw_only=True, repr=False)
class RecordedRequest:
    """A client's request and its outcome. `headers` has lower-case names. `status` is 0 if no response arrived."""

    splicer: Splicer
    url: str
    headers: Mapping[str, str]
    body: bytes
    time: float
    duration_seconds: float
    model: str | None
    status: int
    response: UpstreamResponse
    cost: Decimal | None
    optimizations: Sequence[str]
    attempt_count: int
    passthrough_reason: str | None = None

    @property
    def usage(self) -> Usage | None:
        """The token counts, or None if the vendor reported none."""
        usage = self.response.receipt.usage
        return None if usage.input is None else usage


class RequestRecorder:
    """Appends JSON lines to the file at `path`, with mode 0600. Several processes can share the file."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).expanduser().absolute()
        self._compresses = self._path.suffix.lower() == ".gz"
        self._lock = threading.RLock()  # The garbage collector can finalize a request while the lock is held.
        self.failure_count = 0
        """The number of requests that could not be written."""
        self._reported_failure_count = 0
        try:
            self._append_bytes(b"")
        except OSError as error:
            raise ConfigError(
                f"Cannot record to {path}: {error.strerror}. The path must be a writable file that you own."
            ) from None

    def write_request(self, request: RecordedRequest) -> None:
        """Append a redacted line for `request`. A write error is logged, not raised: the request is already billed."""
        secrets = credentials.find_secrets(request.url, request.headers)
        record = _build_record(request)
        try:
            self._write_line(record | _build_bodies(request), secrets)
        except RecursionError:
            self._write_line(record, secrets)

    def _write_line(self, record: JSON, secrets: Iterable[str]) -> None:
        text = json.dumps(
            {"harness_record": RECORD_FORMAT_VERSION, **record}, ensure_ascii=False, separators=(",", ":")
        )
        # A lone surrogate has no UTF-8 form, and its backslash escape is its JSON escape.
        line = redact_secrets(text, secrets).encode(errors="backslashreplace")
        with self._lock:
            if unreported_count := self.failure_count - self._reported_failure_count:
                line = b'%s,"unrecorded_before":%d}' % (line.removesuffix(b"}"), unreported_count)
            try:
                self._append_bytes(gzip.compress(line + b"\n", compresslevel=3) if self._compresses else line + b"\n")
                self._reported_failure_count += unreported_count
            except OSError as error:
                self.failure_count += 1
                log.warning("A request was not recorded in %s: %s.", self._path, error.strerror)

    def _append_bytes(self, data: bytes) -> None:
        with open(self._path, "ab", buffering=0, opener=_open_owner_only) as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode):
                if status.st_mode & 0o077:
                    self._path.chmod(0o600)
                if status.st_size and not self._compresses and self._ends_in_partial_line():
                    data = b"\n" + data
            _write_or_roll_back(file, data)

    def _ends_in_partial_line(self) -> bool:
        """Return whether the file lacks a final newline, as after a crash. That would corrupt the next line."""
        with self._path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            return file.read(1) != b"\n"


def _write_or_roll_back(file: io.FileIO, data: bytes) -> None:
    """Write all of `data` or none of it, because a partial gzip member makes every later member unreadable."""
    written_bytes = 0
    try:
        while written_bytes < len(data):
            written_bytes += file.write(data[written_bytes:])
    except OSError:
        # If the file is longer, another process has appended a line, which must stay.
        if written_bytes and file.tell() == os.fstat(file.fileno()).st_size:
            file.truncate(file.tell() - written_bytes)
        raise


def _build_record(request: RecordedRequest) -> JSON:
    record = {
        "time": request.time,
        "seconds": round(request.duration_seconds, 3),
        "api": request.splicer.name,
        "url": credentials.sanitize_url(request.url),
        "model": request.model,
        "headers": {name: value for name, value in request.headers.items() if _affects_prompt(name)},
        "request": None,
        "status": request.status,
        "response": None,
        "usage": asdict(request.usage) if request.usage else None,
        "cost": None if request.cost is None else float(request.cost),
        "mended": request.optimizations,
        "attempts": request.attempt_count,
    }
    return record | ({"passthrough_reason": request.passthrough_reason} if request.passthrough_reason else {})


def _build_bodies(request: RecordedRequest) -> JSON:
    """Return the redacted bodies. An unparsable request body is omitted, because it cannot be redacted."""
    bodies = {"response": credentials.redact_tool_lists(request.response.body)}
    try:
        # msgspec rejects a lone surrogate, which JavaScript clients send when they truncate a string.
        is_within_limit = len(request.body) <= MAX_REQUEST_BYTES
        body = is_within_limit and json.loads(
            request.body, parse_float=_parse_finite_float, parse_constant=_parse_finite_float
        )
    except ValueError:
        return bodies
    if not isinstance(body, dict):
        return bodies
    history = {name: credentials.redact_tool_lists(body.pop(name)) for name in body.keys() & {request.splicer.history}}
    return bodies | {"request": credentials.redact_settings(body) | history}


def _parse_finite_float(number: str) -> float | None:
    """Return `number` as a float, or None for NaN and infinity, which JSON cannot represent."""
    return float(number) if math.isfinite(float(number)) else None


def _affects_prompt(header: str) -> bool:
    return header.endswith(("-beta", "-version")) and not header.startswith("x-")


def _open_owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
