"""The `harness` command. Each subcommand imports its dependencies lazily, so that `--help` starts quickly."""

import io
import logging
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from harness.cli.audit import audit
from harness.cli.bench import bench
from harness.cli.chat import chat
from harness.cli.demo import demo
from harness.cli.log_format import LogFormatter
from harness.cli.models import models
from harness.cli.output import format_error
from harness.cli.probe import probe
from harness.cli.proxy import proxy
from harness.cli.run import CONTEXT_SETTINGS, run
from harness.cli.simulate import simulate
from harness.model.errors import HarnessError

app = typer.Typer(
    help="Offer and retract an agent's tools mid-conversation, with the prompt cache kept warm.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # Rich tracebacks print local variables, which can include API keys.
)
for command in (demo, run, proxy, models, bench, audit, simulate, chat, probe):
    app.command(context_settings=CONTEXT_SETTINGS if command is run else None)(command)


def _show_version(requested: bool) -> None:
    if requested:
        typer.echo(f"harness {version('tool-routing-harness')}")
        raise typer.Exit


@app.callback()
def _declare_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Declare the global options, which precede the subcommand."""


def main() -> None:
    """Run the command line. A `HarnessError` is printed as one line, with exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter())
    logging.basicConfig(handlers=[handler])
    try:
        app()
    except HarnessError as error:
        sys.exit(format_error(error))
