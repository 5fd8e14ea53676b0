"""Describes what the proxy did with one request, in a log line and a response header."""

import json
import logging
import re
import time
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime

from harness.dropin.recorder import RecordedRequest
from harness.dropin.relay import RequestRelay
from harness.dropin.response_parser import NO_RESPONSE_STATUS
from harness.model.errors import redact_secrets

log = logging.getLogger("harness.proxy")

RESULT_HEADER = b"x-harness-result"
MAX_VALUE_LENGTH = 300
_UNQUOTED_VALUE = re.compile(r"[\w./:+-]+", re.ASCII)


@dataclass(repr=False)
class RequestReport:
    """What is known about one request. The proxy assigns the fields as it handles the request."""

    method: str
    is_optimizer_enabled: bool
    url: str | None = None
    """The upstream URL without credentials or a query, or None if the request was rejected before routing."""
    secrets: list[str] = field(default_factory=list)
    status: int = NO_RESPONSE_STATUS
    error_message: str | None = None
    relay: RequestRelay | None = None
    start_time: float = field(default_factory=time.monotonic)

    def set_relay(self, relay: RequestRelay) -> None:
        """Store `relay`, which exists only for a model request."""
        self.relay = relay

    @property
    def outcome(self) -> RecordedRequest | None:
        """The usage and cost of a model request that has ended."""
        return self.relay.outcome if self.relay else None

    @property
    def duration_seconds(self) -> float:
        """The time since the request's headers arrived."""
        return time.monotonic() - self.start_time

    @property
    def result(self) -> str:
        """One of "optimized", "unchanged" and "error"."""
        if self.error_message:
            return "error"
        return "optimized" if self.relay and self.relay.optimizations else "unchanged"

    def _format_detail(self) -> str:
        if self.error_message:
            return self.error_message
        if self.relay is None:
            return "not a model request"
        if not self.is_optimizer_enabled:
            return "--no-mend is set"
        return ", ".join(self.relay.optimizations) or self.relay.passthrough_reason or "no optimization applies"

    def format_header(self) -> bytes:
        """Return the value of RESULT_HEADER, in printable ASCII."""
        return f"{self.result}; detail={self._format_value(self._format_detail())}".encode()

    def write_log_line(self) -> None:
        """Log the request as one line of name=value pairs. Unknown values are omitted."""
        # Status 426 is routine: it makes a WebSocket client fall back to HTTP.
        level = logging.WARNING if self.error_message and self.status != 426 else logging.INFO
        if not log.isEnabledFor(level):
            return
        fields: dict[str, object] = {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "method": self.method,
            "url": self.url,
            "status": self.status,
            "seconds": f"{self.duration_seconds:.3f}",
            "result": self.result,
            "detail": self._format_detail(),
        }
        if outcome := self.outcome:
            fields |= {"model": outcome.model, "attempts": outcome.attempt_count}
            if outcome.usage:
                fields |= asdict(outcome.usage)
            if outcome.cost is not None:
                fields["cost_usd"] = f"{outcome.cost:.6f}"
        pairs = (f"{name}={self._format_value(value)}" for name, value in fields.items() if value is not None)
        log.log(level, "%s", " ".join(pairs))

    def _format_value(self, value: object) -> str:
        """Return `value` redacted and truncated, as a JSON string unless it is one plain word."""
        text = redact_secrets(str(value), self.secrets)[:MAX_VALUE_LENGTH]
        return text if _UNQUOTED_VALUE.fullmatch(text) else json.dumps(text)
