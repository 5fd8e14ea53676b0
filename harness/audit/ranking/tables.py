"""The table type and the number formats that the reports share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

UNKNOWN = "unknown"


@dataclass(frozen=True)
class ReportTable:
    """A table of strings. `numeric_columns` holds the indexes of the right-aligned columns."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric_columns: Sequence[int]

    @classmethod
    def from_columns(cls, columns: Mapping[str, Sequence[str]], numeric_columns: Sequence[int]) -> "ReportTable":
        """Build a table from the cells under each heading."""
        return cls(list(columns), list(zip(*columns.values(), strict=True)), numeric_columns)


def format_money(cost_usd: Decimal | None) -> str:
    """Format `cost_usd` with two decimals, or with four if it is under $1."""
    if cost_usd is None:
        return UNKNOWN
    return f"${cost_usd:,.2f}" if abs(cost_usd) >= 1 else f"${cost_usd:.4f}"


def format_decimal(number: Decimal) -> str:
    """Format `number` without an exponent or trailing zeros."""
    return f"{number.normalize():f}"


def format_number(value: Decimal | float | None, format_spec: str) -> str:
    """Format `value` by `format_spec`, or as `UNKNOWN` if it is None."""
    return UNKNOWN if value is None else format(value, format_spec)


def format_ratio(ratio: float | None) -> str:
    """Format `ratio` as in "1.25x"."""
    return UNKNOWN if ratio is None else f"{ratio:.2f}x"


def format_count(number: int, noun: str) -> str:
    """Format `number` with the singular or the plural of `noun`."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def join_names(names: Sequence[str]) -> str:
    """Join `names` as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def compute_ratio(cost: Decimal | None, base: Decimal | None) -> float | None:
    """Return `cost / base` rounded to four decimals, or None if either is unknown or `base` is zero."""
    if cost is None or not base:
        return None
    return round(float(cost / base), 4)
