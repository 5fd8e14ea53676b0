"""`harness run`: runs a command with its model requests routed through a temporary proxy."""

import contextlib
import logging
import os
import threading
from collections import deque
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.child_process import ChildProcess
from harness.cli.log_format import LogFormatter
from harness.cli.proxy import (
    DEFAULT_DRAIN_TIMEOUT_SECONDS,
    DrainTimeoutOption,
    MendOption,
    MoveSystem,
    MoveSystemOption,
    PlatformOption,
    RecordOption,
    StoreOption,
    UpstreamOption,
    format_summary,
)
from harness.model.errors import ConfigError

MAX_DEFERRED_WARNINGS = 20
CONTEXT_SETTINGS = {"allow_interspersed_args": False}
"""Options after the command's name belong to the command, even without "--"."""


def run(
    command: Annotated[list[str], typer.Argument(help="The program and its arguments.", show_default=False)],
    upstream: UpstreamOption = None,
    platform: PlatformOption = None,
    record: RecordOption = None,
    store: StoreOption = None,
    mend: MendOption = True,
    move_system: MoveSystemOption = MoveSystem.AUTO,
    drain_timeout: DrainTimeoutOption = DEFAULT_DRAIN_TIMEOUT_SECONDS,
    log_file: Annotated[
        Path | None,
        typer.Option(envvar="HARNESS_PROXY_LOG_FILE", metavar="FILE", help="Append one log line for each request."),
    ] = None,
) -> None:
    """Run a command through a temporary proxy, print the costs, and exit with the command's status."""
    from harness.dropin.optimizer import RequestOptimizer
    from harness.dropin.proxy import ProxyServer
    from harness.dropin.proxy.environment import ClientEnvironment
    from harness.dropin.proxy.routing import parse_upstream_options

    default_upstream, vendor_upstreams = parse_upstream_options(upstream or ())
    environment = ClientEnvironment(os.environ, default_upstream, vendor_upstreams)
    environment.check_dotenv_files(Path.cwd())
    optimizer = RequestOptimizer(
        platform=platform, record=record, store=store, mend=mend, move_system=move_system.value
    )
    server = ProxyServer(
        optimizer,
        upstream=default_upstream,
        vendor_upstreams=environment.vendor_upstreams,
        drain_timeout_seconds=drain_timeout,
    )
    child = ChildProcess(on_signal_after_exit=lambda: setattr(server, "force_exit", True))
    server_thread = threading.Thread(target=server.run, name="harness-proxy")
    warnings = _redirect_logs(log_file)
    with child.forward_signals():
        server_thread.start()
        try:
            exit_status = child.run_command(command, environment.build_variables(server.url))
        finally:
            server.should_exit = True
            server_thread.join()

    lines = warnings.list_lines()
    if child.has_started:
        lines.append(format_summary(optimizer))
        if not server.request_count:
            lines.append(
                "The proxy received no request. If the command called a model, it does not read its base URL from "
                "the environment: start `harness proxy`, and set the URL in the command's own configuration."
            )
    with contextlib.suppress(OSError):  # The terminal is gone after SIGHUP.
        for line in lines:
            typer.echo(line, err=True)
    raise typer.Exit(exit_status)


class _DeferredWarnings(logging.Handler):
    """Keeps the latest warnings, to print once the command no longer uses the terminal."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._lines: deque[str] = deque(maxlen=MAX_DEFERRED_WARNINGS)
        self._warning_count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.append(self.format(record))
        self._warning_count += 1

    def list_lines(self) -> list[str]:
        omitted_count = self._warning_count - len(self._lines)
        notice = [f"Earlier warnings omitted: {omitted_count:,}. --log-file keeps them all."] if omitted_count else []
        return [*notice, *self._lines]


def _redirect_logs(log_file: Path | None) -> _DeferredWarnings:
    """Send log records to the returned handler and to `log_file`, instead of standard error."""
    warnings = _DeferredWarnings()
    handlers: list[logging.Handler] = [warnings]
    if log_file:
        try:
            handlers.append(logging.FileHandler(log_file.expanduser(), encoding="utf-8"))
        except OSError as error:
            raise ConfigError(f"Cannot write --log-file {log_file}: {error.strerror}.") from None
        logging.getLogger("harness").setLevel(logging.INFO)
    for handler in handlers:
        handler.setFormatter(LogFormatter())
    logging.raiseExceptions = False  # A failed write to `log_file` would print a traceback on the terminal.
    logging.basicConfig(handlers=handlers, force=True)
    return warnings
