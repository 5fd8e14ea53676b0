"""Console and JSON output of the peer benchmarks."""

import json
from pathlib import Path

_VERDICTS = {True: "met", False: "MISSED", None: "not measured"}


def print_table(title: str, rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"\n{title}")
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def print_verdict(met: bool | None, text: str) -> None:
    print(f"  {_VERDICTS[met]:<6}  {text}")


def print_failures(cells: list[dict], *keys: str) -> None:
    """Print the fields named by `keys`, and the error, of each failed run."""
    for cell in cells:
        if "error" in cell:
            name = ", ".join(str(cell[key]) for key in keys if key in cell)
            print(f"not measured: {name}: {cell['error']}")


def save_json(path: Path | None, data: dict) -> None:
    if path:
        path.write_text(json.dumps(data, indent=1) + "\n")
