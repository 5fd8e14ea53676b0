"""The format of the command line's log output."""

import logging

from harness.cli.output import escape_controls


class LogFormatter(logging.Formatter):
    """Escapes control characters in log messages, and omits tracebacks because they may contain secrets."""

    def format(self, record: logging.LogRecord) -> str:
        """Return the record's level and its escaped message."""
        return escape_controls(f"{record.levelname.lower()}: {record.getMessage()}")
