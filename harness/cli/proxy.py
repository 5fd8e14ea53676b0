"""`harness proxy`: the drop-in as a server. `harness run` shares its options."""

import contextlib
import logging
import os
import signal
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.output import escape_controls

if TYPE_CHECKING:
    from harness.dropin.optimizer import RequestOptimizer
    from harness.dropin.proxy import ProxyServer

DEFAULT_DRAIN_TIMEOUT_SECONDS = 25
"""Kubernetes kills a process 30 seconds after SIGTERM."""
OPEN_FILE_LIMIT = 10_000


class LogLevel(StrEnum):
    """The values of --log-level."""

    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class MoveSystem(StrEnum):
    """The values of --move-system."""

    AUTO = "auto"
    ALL = "all"
    NONE = "none"


# For a Service named harness-proxy, Kubernetes sets HARNESS_PROXY_PORT to a URL. So these names contain LISTEN.
HostOption = Annotated[
    str,
    typer.Option(
        envvar="HARNESS_PROXY_LISTEN_HOST",
        metavar="ADDRESS",
        help="The IP address to bind. Any but loopback requires an access token in HARNESS_PROXY_TOKEN.",
    ),
]
PortOption = Annotated[
    int, typer.Option(envvar="HARNESS_PROXY_LISTEN_PORT", min=0, max=65535, help="The port; 0 selects a free one.")
]
UpstreamOption = Annotated[
    list[str] | None,
    typer.Option(
        envvar="HARNESS_PROXY_UPSTREAM",
        metavar="[VENDOR=]URL",
        help="The upstream base URL, for all vendors or for anthropic, openai or gemini. Repeatable.",
    ),
]
PlatformOption = Annotated[
    str | None,
    typer.Option(envvar="HARNESS_PROXY_PLATFORM", help="The upstreams' platform, such as direct or bedrock."),
]
RecordOption = Annotated[
    Path | None,
    typer.Option(envvar="HARNESS_PROXY_RECORD", metavar="FILE", help="Append a request log for harness audit."),
]
StoreOption = Annotated[
    str | None, typer.Option(envvar="HARNESS_PROXY_STORE", metavar="URL", help="Share state in SQLite or Postgres.")
]
MendOption = Annotated[
    bool, typer.Option(envvar="HARNESS_PROXY_MEND", help="Optimize requests, or pass them through unchanged.")
]
MoveSystemOption = Annotated[
    MoveSystem,
    typer.Option(
        envvar="HARNESS_PROXY_MOVE_SYSTEM",
        metavar="MODE",
        case_sensitive=False,
        help="Which varying system text to move after the cached prefix: auto, all or none.",
    ),
]
DrainTimeoutOption = Annotated[
    int,
    typer.Option(
        envvar="HARNESS_PROXY_DRAIN_TIMEOUT",
        metavar="SECONDS",
        min=0,
        max=86400,
        help="How long in-flight requests may continue at shutdown.",
    ),
]
LogLevelOption = Annotated[
    LogLevel,
    typer.Option(
        envvar="HARNESS_PROXY_LOG_LEVEL",
        metavar="LEVEL",
        case_sensitive=False,
        help="debug, info, warning or error. info logs one line for each request.",
    ),
]


def proxy(
    host: HostOption = "127.0.0.1",
    port: PortOption = 8643,
    upstream: UpstreamOption = None,
    platform: PlatformOption = None,
    record: RecordOption = None,
    store: StoreOption = None,
    mend: MendOption = True,
    move_system: MoveSystemOption = MoveSystem.AUTO,
    drain_timeout: DrainTimeoutOption = DEFAULT_DRAIN_TIMEOUT_SECONDS,
    log_level: LogLevelOption = LogLevel.INFO,
) -> None:
    """Run a proxy that preserves an existing agent's prompt cache."""
    from harness.dropin.optimizer import RequestOptimizer
    from harness.dropin.proxy import ProxyServer
    from harness.dropin.proxy.access import TOKEN_VARIABLE
    from harness.dropin.proxy.routing import parse_upstream_options

    # Other loggers keep their level, because the HTTP library logs URLs, which can contain API keys.
    logging.getLogger("harness").setLevel(log_level.name)
    token = os.environ[TOKEN_VARIABLE].strip() if TOKEN_VARIABLE in os.environ else None
    default_upstream, vendor_upstreams = parse_upstream_options(upstream or ())
    optimizer = RequestOptimizer(
        platform=platform, record=record, store=store, mend=mend, move_system=move_system.value
    )
    server = ProxyServer(
        optimizer,
        upstream=default_upstream,
        vendor_upstreams=vendor_upstreams,
        host=host,
        port=port,
        token=token,
        drain_timeout_seconds=drain_timeout,
    )
    _raise_open_file_limit()
    # The server re-raises SIGTERM after shutdown. Convert it to KeyboardInterrupt so that the summary is printed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        typer.echo(_format_usage(server, has_token=token is not None, has_store=bool(store)))
        if upstream and not platform:
            typer.echo("A host that is not recognised gets only what works anywhere. See --platform direct.")
        typer.echo("Ctrl-C stops it.")
        server.run()
    typer.echo(format_summary(optimizer))


def format_summary(optimizer: "RequestOptimizer") -> str:
    """Return the optimizations and costs of the requests that `optimizer` has handled, escaped for a terminal."""
    summary = optimizer.tally.summary()
    if optimizer.recorder and optimizer.recorder.failure_count:
        summary += f"\nRequests that could not be written to the record: {optimizer.recorder.failure_count:,}."
    return escape_controls(summary)


def _raise_open_file_limit() -> None:
    """Raise the soft limit if possible. It is often 1,024, and each concurrent request uses two sockets."""
    if sys.platform != "win32":
        import resource

        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        new_limit = OPEN_FILE_LIMIT if hard_limit == resource.RLIM_INFINITY else min(OPEN_FILE_LIMIT, hard_limit)
        if 0 <= soft_limit < new_limit:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (new_limit, hard_limit))


def _format_usage(server: "ProxyServer", *, has_token: bool, has_store: bool) -> str:
    from harness.dropin.clients import MAX_CONNECTIONS
    from harness.dropin.credentials import sanitize_url
    from harness.dropin.relay import MAX_BODY_BYTES
    from harness.dropin.state import MAX_MEMORY_BYTES, MAX_STORE_BYTES

    base_url = server.url + ("/harness-token/$HARNESS_PROXY_TOKEN" if has_token else "")
    lines = [f"Listening on {server.url} for model requests. Set one of these:"]
    for vendor in server.router.vendors.values():
        if vendor.url_variables:
            upstream = sanitize_url(server.router.get_upstream(vendor) or vendor.default_base_url)
            lines.append(f"  {vendor.url_variables[0]}={base_url}{vendor.base_path}  # Forwarded to {upstream}")
    state_bytes = MAX_STORE_BYTES if has_store else 2 * MAX_MEMORY_BYTES
    lines.append(
        f"Limits: {MAX_BODY_BYTES // 2**20} MiB a request, {MAX_CONNECTIONS:,} concurrent requests, and "
        f"{state_bytes // 2**20} MiB of state, past which the oldest conversations are evicted."
    )
    return escape_controls("\n".join(lines))
