"""The geometry of a conversation's token chart. Positions are percentages of the chart's size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

from harness.audit import causes
from harness.audit.causes import MissCause
from harness.audit.costs import TokenCost
from harness.audit.report import AuditedConversation

MAX_COLUMNS = 600
"""A longer conversation shows one request for each column: the one with the most tokens that were not read."""
MAX_NUMBERED_MISSES = 30
MARKER_ROWS = 3
MIN_MARKER_DISTANCE = 6.5
"""The distance that keeps two markers in one row apart on a phone."""
TOKEN_KINDS = ("read", "written", "uncached")
"""The order of the counts in `AuditedConversation.tokens`, which is also the stacking order."""


@dataclass
class MissLabel:
    """Consecutive requests that missed for one cause. `number` is 0 if the chart has no room for a marker."""

    cause: MissCause
    first_index: int
    last_index: int
    amount: TokenCost
    detail: str
    number: int = 0
    row: int = 0


@dataclass(frozen=True)
class TokenChart:
    """A stacked chart. `paths` has an SVG path for each token kind, in painting order."""

    conversation: AuditedConversation
    max_tokens: int
    paths: dict[str, str]
    labels: list[MissLabel]

    def get_position(self, index: float) -> float:
        """Return the horizontal position of the left edge of the request at `index`."""
        return round(100 * index / self.conversation.totals.request_count, 2)


def build_chart(conversation: AuditedConversation) -> TokenChart:
    """Return the chart of `conversation`."""
    requests = list(zip(*(conversation.tokens[offset::3] for offset in range(3)), strict=True))
    max_tokens = _compute_axis_maximum(max(map(sum, requests)))
    step = math.ceil(len(requests) / MAX_COLUMNS)
    starts = range(0, len(requests), step)
    stacks = [
        list(accumulate(max(requests[start : start + step], key=lambda counts: sum(counts[1:])))) for start in starts
    ]
    edges = [100 * min(start + step, len(requests)) / len(requests) for start in starts]
    paths = {}
    for level, kind in enumerate(TOKEN_KINDS):
        bottoms = [100 - 100 * stack[level - 1] / max_tokens if level else 100 for stack in stacks]
        tops = [100 - 100 * stack[level] / max_tokens for stack in stacks]
        paths[kind] = _format_band(edges, tops, bottoms)
    labels = _merge_misses(conversation)
    _number_labels(labels, len(requests))
    return TokenChart(conversation, max_tokens, paths, labels)


def _format_band(edges: Sequence[float], tops: Sequence[float], bottoms: Sequence[float]) -> str:
    """Return the path around a stepped band, whose columns end at `edges`."""
    forward = "".join(f"V{top:.1f}H{edge:.2f}" for edge, top in zip(edges, tops, strict=True))
    backward = [f"V{bottom:.1f}H{edge:.2f}" for edge, bottom in zip([0, *edges], bottoms, strict=False)]
    return f"M0 {tops[0]:.1f}{forward}{''.join(reversed(backward))}Z"


def _compute_axis_maximum(tokens: int) -> int:
    """Return the smallest round number that is at least `tokens`."""
    magnitude = int(10 ** max(len(str(tokens)) - 2, 0))
    return next(
        factor * magnitude for factor in (10, 12, 16, 20, 30, 40, 50, 60, 80, 100) if factor * magnitude >= tokens
    )


def _merge_misses(conversation: AuditedConversation) -> list[MissLabel]:
    labels: list[MissLabel] = []
    latest: dict[MissCause, MissLabel] = {}
    for index, miss in conversation.misses:
        if miss.cause is causes.UNEXPLAINED and miss.amount.tokens < causes.MIN_UNEXPLAINED_TOKENS:
            continue
        label = latest.get(miss.cause)
        if label and index <= label.last_index + 1:
            label.last_index = index
            label.amount += miss.amount
        else:
            labels.append(MissLabel(miss.cause, index, index, miss.amount, miss.detail))
            latest[miss.cause] = labels[-1]
    return labels


def _number_labels(labels: Sequence[MissLabel], request_count: int) -> None:
    """Give markers to the most expensive labels that fit without overlapping, and number them from left to right."""
    min_distance = MIN_MARKER_DISTANCE * request_count / 100
    rows: list[list[MissLabel]] = [[] for _ in range(MARKER_ROWS)]
    for label in sorted(labels, key=lambda item: item.amount.sort_key, reverse=True)[:MAX_NUMBERED_MISSES]:
        for row_index, row in enumerate(rows):
            if all(abs(other.first_index - label.first_index) >= min_distance for other in row):
                label.row = row_index
                row.append(label)
                break
    for number, label in enumerate(sorted(chain(*rows), key=lambda item: item.first_index), 1):
        label.number = number
