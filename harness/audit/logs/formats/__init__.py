"""A plugin with the log formats that belong to no single vendor. The others are in the adapters."""

from harness.audit.logs.formats.journals import JournalFormat
from harness.audit.logs.formats.opencode import OpencodeFormat
from harness.audit.logs.formats.pi import PiFormat
from harness.providers.hookspecs import hookimpl
from harness.providers.log_format import LogFormat


@hookimpl
def harness_log_formats() -> list[LogFormat]:
    """Register the formats."""
    return [JournalFormat(), PiFormat(), OpencodeFormat()]
