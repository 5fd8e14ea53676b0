"""Ranks models by cost. Models whose ranges overlap are tied."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from harness.audit.ranking.candidate import CandidateModel
from harness.audit.ranking.charges import TOKEN_KIND_LABELS
from harness.audit.ranking.repricing import MAX_RETENTION_SECONDS, MIN_HIT_RATE, CostRange
from harness.audit.ranking.tables import (
    UNKNOWN,
    ReportTable,
    compute_ratio,
    format_count,
    format_decimal,
    format_money,
    format_ratio,
    join_names,
)
from harness.model.content import JSON
from harness.planning.pricing.prices import MILLION

RANGE_LEGEND = (
    "A range covers the error of the token counts, the price tiers that it could cross, a best-effort cache that hits "
    f"{MIN_HIT_RATE:.0%} as often, and an entry with no fixed expiry that lasts {MAX_RETENTION_SECONDS // 60} minutes. "
    "Models whose ranges overlap are tied."
)


@dataclass(frozen=True)
class ModelCost:
    """The cost of the same work on one model. `oversized_count` requests exceed its context window."""

    candidate: CandidateModel
    cost: CostRange
    oversized_count: int = 0


@dataclass(frozen=True)
class RankedModel:
    """A model's position by expected cost. `is_cheapest` is true unless another model's range is below its own."""

    candidate: CandidateModel
    cost: CostRange
    oversized_count: int
    rank: int
    is_cheapest: bool
    tied_with: dict[int, str]
    """The name of each model whose range overlaps its own, by rank."""
    ratio_to_cheapest: float | None

    @property
    def name(self) -> str:
        """The model's name, as the user or the log spelled it."""
        return self.candidate.name

    def serialize_fields(self) -> JSON:
        """Return the keys of a `ranking` item that do not depend on the unit of `cost`."""
        return {
            "model": self.name,
            "cache_rule": self.candidate.cache_rule,
            "rank": self.rank,
            "tied_with": list(self.tied_with.values()),
            "times_cheapest": self.ratio_to_cheapest,
            "requests_over_window": self.oversized_count,
        }


class ModelRanking:
    """The models by ascending expected cost, with the sentences and tables that describe them.

    Args:
        candidates: All the models, ranked or not.
        costs: The cost on each model that could be priced.
        unranked: For the name of each other model, the reason.
    """

    def __init__(
        self, candidates: Iterable[CandidateModel], costs: Iterable[ModelCost], unranked: Mapping[str, str]
    ) -> None:
        self.candidates = list(candidates)
        self.unranked = dict(unranked)
        ordered = sorted(costs, key=lambda entry: entry.cost.expected)
        self.models = [_rank_model(rank, entry, ordered) for rank, entry in enumerate(ordered, 1)]

    def format_conclusion(self, describe_cost: Callable[[Decimal], str] = format_money) -> list[str]:
        """Return the summary sentences. The first is usable as a headline."""
        sentences = ["No model could be priced."]
        if self.models:
            cheapest = [ranked for ranked in self.models if ranked.is_cheapest]
            sentences = [self._describe_cheapest(cheapest, describe_cost), *self._describe_other_models()]
            if assumed := [ranked.name for ranked in cheapest if ranked.candidate.cache_rule == "assumed"]:
                subject = "figure for {} rests" if len(assumed) == 1 else "figures for {} rest"
                sentences.append(f"The {subject.format(join_names(assumed))} on an assumed cache rule.")
        sentences += [
            f"{ranked.name} could not run {format_count(ranked.oversized_count, 'request')} without a compaction: "
            f"its context window is {ranked.candidate.capabilities.window:,} tokens."
            for ranked in self.models
            if ranked.oversized_count
        ]
        return sentences + [f"{model} is not ranked: {reason}." for model, reason in self.unranked.items()]

    def _describe_cheapest(self, cheapest: Sequence[RankedModel], describe_cost: Callable[[Decimal], str]) -> str:
        names, cost = join_names([ranked.name for ranked in cheapest]), describe_cost(cheapest[0].cost.expected)
        if len(self.models) == 1:
            return f"{names} costs {cost}."
        if len(cheapest) == 1:
            return f"{names} is the cheapest of {len(self.models)} models: {cost}."
        return f"{names} tie as the cheapest of {len(self.models)} models, from {cost}."

    def _describe_other_models(self) -> list[str]:
        sentences, others = [], []
        for ranked in self.models:
            if ranked.is_cheapest:
                continue
            if 1 in ranked.tied_with:  # A tie is not transitive.
                cheaper = next(other.name for other in self.models if other.cost.high < ranked.cost.low)
                sentences.append(f"{ranked.name} is tied with {ranked.tied_with[1]}, but costs more than {cheaper}.")
            elif ranked.ratio_to_cheapest is not None:
                others.append(ranked)
        if others:
            first, last = others[0], others[-1]
            sentence = f"{first.name} costs {format_ratio(first.ratio_to_cheapest)} as much as {self.models[0].name}"
            if last is not first:
                sentence += f", and {last.name} {format_ratio(last.ratio_to_cheapest)}"
            sentences.append(f"{sentence}.")
        return sentences

    def build_table(self, cost_heading: str, extra_columns: Mapping[str, Sequence[str]] | None = None) -> ReportTable:
        """Return a table with one row for each ranked model. `extra_columns` are numeric, and follow the ratio."""
        models = self.models
        columns = {
            "model": [
                f"{ranked.rank}. {ranked.name}{' (window exceeded)' if ranked.oversized_count else ''}"
                for ranked in models
            ],
            cost_heading: [format_money(ranked.cost.expected) for ranked in models],
            "range": [format_range(ranked.cost) for ranked in models],
            "vs cheapest": [format_ratio(ranked.ratio_to_cheapest) for ranked in models],
            **(extra_columns or {}),
            "tied with": [format_ties(ranked) or "-" for ranked in models],
            "cache rule": [ranked.candidate.cache_rule for ranked in models],
        }
        return ReportTable.from_columns(columns, range(1, len(columns) - 2))

    def build_price_table(self) -> ReportTable:
        """Return a table of US dollars per million tokens, with one row for each model and long-context tier."""
        rows = []
        for candidate in self.candidates:
            name = candidate.name
            if candidate.prices is None:
                rows.append([name, *(UNKNOWN for _ in TOKEN_KIND_LABELS), candidate.price_source])
                continue
            labels = [name, *(f"{name}, over {tokens:,} tokens" for tokens in candidate.prices.thresholds)]
            for label, rates in zip(labels, candidate.prices.tiers, strict=True):
                prices = {kind: format_decimal(getattr(rates, kind) * MILLION) for kind in TOKEN_KIND_LABELS}
                if not candidate.capabilities.long_ttl:
                    prices["long_write"] = "-"
                rows.append([label, *prices.values(), candidate.price_source])
        return ReportTable(
            ["model", *TOKEN_KIND_LABELS.values(), "prices from"], rows, range(1, len(TOKEN_KIND_LABELS) + 1)
        )

    def list_cache_rules(self) -> list[str]:
        """Return a description of each model's cache rule."""
        return [f"{candidate.name} ({candidate.cache_rule}): {candidate.cache_note}" for candidate in self.candidates]


def _rank_model(rank: int, entry: ModelCost, ordered: Sequence[ModelCost]) -> RankedModel:
    cost = entry.cost
    is_cheapest = all(cost.low <= other.cost.high for other in ordered)
    tied_with = {
        other_rank: other.candidate.name
        for other_rank, other in enumerate(ordered, 1)
        if other is not entry and other.cost.low <= cost.high and cost.low <= other.cost.high
    }
    ratio = compute_ratio(cost.expected, ordered[0].cost.expected)
    return RankedModel(entry.candidate, cost, entry.oversized_count, rank, is_cheapest, tied_with, ratio)


def format_ties(ranked: RankedModel) -> str:
    """Format the ranks of the models that are tied with `ranked`."""
    return ", ".join(map(str, ranked.tied_with))


def format_range(cost: CostRange) -> str:
    """Format the bounds of `cost`."""
    return f"{format_money(cost.low)} to {format_money(cost.high)}"
