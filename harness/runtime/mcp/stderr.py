"""Captures the tail of an MCP server's stderr, instead of letting it reach the user's terminal."""

import os
import threading

MAX_TAIL_BYTES = 8_192
MAX_QUOTED_LINES = 3
MAX_LINE_CHARS = 300


class StderrTail:
    """Pass `pipe` as the subprocess's stderr. A thread drains it until all its write ends are closed."""

    def __init__(self) -> None:
        read_end, write_end = os.pipe()
        self.pipe = os.fdopen(write_end, "w")
        self._tail = b""
        self._reader = threading.Thread(
            target=self._drain_pipe, args=[read_end], name="harness-mcp-stderr", daemon=True
        )
        self._reader.start()

    def _drain_pipe(self, read_end: int) -> None:
        while chunk := os.read(read_end, 2**16):
            self._tail = (self._tail + chunk)[-MAX_TAIL_BYTES:]
        os.close(read_end)

    def close(self) -> str:
        """Close this process's write end, and return up to `MAX_TAIL_BYTES` of the last output."""
        self.pipe.close()
        self._reader.join(0.2)  # A grandchild process may keep the pipe open indefinitely.
        return self._tail.decode(errors="replace")


def format_stderr_tail(stderr: str) -> str:
    """Return a sentence that quotes the last lines of `stderr` with control characters escaped, or ""."""
    lines = [line.strip()[:MAX_LINE_CHARS] for line in stderr.splitlines() if line.strip()]
    if not lines:
        return ""
    return f" Its stderr ends with: {' | '.join(lines[-MAX_QUOTED_LINES:])!r}"
