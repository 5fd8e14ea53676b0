"""Options shared by the subcommands, and output functions that escape untrusted text."""

import os
import re
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.model.errors import ConfigError, HarnessError

if TYPE_CHECKING:
    from rich.progress import Progress

    from harness.audit.ranking.tables import ReportTable

LINE_WIDTH = 110

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ModelArgument = Annotated[
    str, typer.Argument(help='A model, such as claude-opus-5, or "provider:model".', show_default=False)
]
BaseURLOption = Annotated[str | None, typer.Option(help="Override the vendor's base URL.")]
PlatformOption = Annotated[str | None, typer.Option(help="The endpoint's platform, such as direct or bedrock.")]

# Control characters except tab and newline, bidirectional controls and lone surrogates.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

# Invisible characters that `str.isprintable` accepts: fillers, variation selectors and the blank Braille cell.
_INVISIBLE_CHARACTERS = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)

# Library errors name `Session` arguments. These patterns substitute the equivalent flags and variables.
_COMMAND_LINE_ADVICE = (
    (r",? or pass api_key=", ""),
    (r"Pass api_key=\. (\w+) is sent", r"Set \1. It is sent"),
    (r"Pass api_key=, or ", "Pass "),
    (r"Pass api_key=", "Set the provider's key_variable in a capabilities file"),
    (r'\bplatform="(\w+)"', r"--platform \1"),
    (r"\bbase_url=", "--base-url"),
)


def format_error(error: HarnessError) -> str:
    """Format `error` for a terminal, with `Session` arguments replaced by command-line flags."""
    message = str(error)
    for pattern, replacement in _COMMAND_LINE_ADVICE:
        message = re.sub(pattern, replacement, message)
    return escape_controls(f"error: {message}")


def escape_controls(text: object) -> str:
    """Return `text` with terminal control characters and bidirectional controls escaped."""
    return _CONTROL_CHARACTERS.sub(lambda match: _escape_character(match[0]), str(text).replace("\r\n", "\n"))


def escape_invisible(text: str) -> str:
    """Return `text` on one line with every invisible character escaped, as an approval prompt requires."""
    return "".join(character if _is_visible(character) else _escape_character(character) for character in text)


def _is_visible(character: str) -> bool:
    return character.isprintable() and not _INVISIBLE_CHARACTERS.match(character)


def _escape_character(character: str) -> str:
    return character.encode("unicode_escape").decode()


def format_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, right: Sequence[int] = ()) -> str:
    """Align `rows` in columns, without wrapping or truncation. `right` holds the indexes of right-aligned columns."""
    texts = [[escape_controls(cell).replace("\n", " ") for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    lines = []
    for row in texts:
        cells = []
        for column, text in enumerate(row):
            pad = text.rjust if column in right else text.ljust
            cells.append(pad(widths[column]))
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


def format_report_table(table: "ReportTable") -> str:
    """Align the cells of `table` in columns."""
    rows = ([escape_invisible(cell) for cell in row] for row in table.rows)
    return format_table(table.headings, rows, right=table.numeric_columns)


def wrap_text(text: str, indent: str = "", subsequent_indent: str | None = None) -> str:
    """Escape `text` and wrap it to `LINE_WIDTH`, without breaking a path or a name."""
    return textwrap.fill(
        escape_invisible(text),
        LINE_WIDTH,
        initial_indent=indent,
        subsequent_indent=indent if subsequent_indent is None else subsequent_indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def format_list(heading: str, items: Iterable[str]) -> str:
    """Format `items` as a bulleted list under `heading`."""
    return "\n".join([heading, *(wrap_text(item, "- ", "  ") for item in items)])


def create_progress_bars() -> "Progress":
    """Return a context manager for temporary progress bars on standard error, which are drawn only on a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)


def check_writable(*paths: Path | None, inputs: Sequence[str] = ()) -> None:
    """Raise `ConfigError` if a path is a directory, has no parent directory or is one of `inputs`."""
    for path in filter(None, paths):
        if path.is_dir() or not path.parent.is_dir():
            raise ConfigError(f"Cannot write {path}. Specify a file in an existing directory.")
        if path.exists() and any(os.path.exists(source) and path.samefile(source) for source in inputs):
            raise ConfigError(f"Writing {path} would overwrite the log. Specify another file.")


def write_file(path: Path, text: str) -> None:
    """Write `text` to `path` as UTF-8. Raises `ConfigError` on failure."""
    try:
        path.write_text(text, encoding="utf-8", newline="")
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None
    typer.echo(f"Wrote {escape_controls(path)}", err=True)
