"""Regenerates the sections of the docs between `<!-- name -->` and `<!-- end -->`. With --check, only compares them."""

import re
import sys
from pathlib import Path

import typer.main
from typer.testing import CliRunner

from harness.cli import app
from harness.cli.models import HEADINGS, format_model_row, list_models

ROOT = Path(__file__).parents[1]


def render_model_table():
    """Return the model table in Markdown, without the prices, which depend on the date."""
    rows = [HEADINGS, ["---"] * len(HEADINGS), *map(format_model_row, list_models([]))]
    lines = []
    for row in rows:
        if row[0] != "converse":  # The example plugin may be installed.
            lines.append(f"| {' | '.join([*row[:4], row[-1]])} |")
    return "\n".join(lines)


def render_command_help():
    """Return the `--help` output of each CLI command as a code block."""
    blocks = []
    for command_name in typer.main.get_group(app).commands:
        help_text = CliRunner().invoke(app, [command_name, "--help"], prog_name="harness", terminal_width=110).stdout
        without_help_option = re.sub(r" +--help .*", "", help_text).strip()
        blocks.append(f"```text\n{without_help_option}\n```")
    return "\n\n".join(blocks)


def render_example_provider():
    """Return the required part of the example plugin as a code block."""
    source = (ROOT / "examples/plugin/harness_converse.py").read_text()
    minimal_source, _, _ = source.partition("# The minimal provider ends")
    return f"```python\n{minimal_source.strip()}\n```"


GENERATED_SECTIONS = (
    ("docs/reference/models.md", "models", render_model_table),
    ("docs/reference/cli.md", "commands", render_command_help),
    ("docs/guides/plugins.md", "provider", render_example_provider),
)


def replace_section(text, section_name, content):
    """Return `text` with `content` between the markers of the section `section_name`."""
    before, start_marker, rest = text.partition(f"<!-- {section_name} -->\n")
    after = rest[rest.index("<!-- end -->") :]
    return f"{before}{start_marker}{content}\n{after}"


def main():
    for page, section_name, render_section in GENERATED_SECTIONS:
        path = ROOT / page
        actual = path.read_text()
        expected = replace_section(actual, section_name, render_section())
        if expected == actual:
            continue
        if "--check" in sys.argv:
            sys.exit(f"{path.name} is out of date. Run: python scripts/docs.py")
        path.write_text(expected)


if __name__ == "__main__":
    main()
