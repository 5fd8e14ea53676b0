"""The sentences and tables of a benchmark report, shared by the text, JSON and HTML output."""

import datetime
from collections.abc import Iterable, Sequence
from decimal import Decimal

from harness.audit.ranking.candidate import CandidateModel
from harness.audit.ranking.ranking import RANGE_LEGEND, ModelCost, ModelRanking, RankedModel
from harness.audit.ranking.repricing import CostRange
from harness.audit.ranking.tables import ReportTable, compute_ratio, format_money, format_number, format_ratio
from harness.bench.plan import BenchPlan
from harness.bench.runner import FREE, RESEND, BenchJob, BenchResult
from harness.bench.suite import add_baseline_ratios

_LOG_LEGEND = "'With resend' is the cost if each tool change sends a new tool list, as most frameworks do."
_CHANGES_LEGEND = (
    "'Changes add' is the cost over that of the same run with its smallest tool set and no change. "
    "'If resent' is what they would add if each change sent a new tool list, as most frameworks do."
)
RESULT_LEGEND = (
    "Each row is a whole workload. 'resend' sends a new tool list at each change. 'declare-all' lists every tool "
    "from the start, so the model sees withheld ones. 'free' keeps the smallest tool set and never changes it. "
    "'vs resend' is how many times cheaper the input is than resend's, and 'vs free' is its multiple of "
    "free's cost. A rewrite is a request that invalidates the cached prompt."
)


class BenchReport:
    """The results and the model ranking of one benchmark run."""

    def __init__(
        self,
        jobs: Sequence[BenchJob],
        results: Iterable[BenchResult],
        *,
        per_month: int | None = None,
        hit_rate: float = 1.0,
    ) -> None:
        self.date = datetime.date.today()
        self.per_month = per_month
        self.hit_rate = hit_rate
        self.plans: dict[str, BenchPlan] = {job.plan.name: job.plan for job in jobs}
        self.candidates: dict[str, CandidateModel] = {job.candidate.name: job.candidate for job in jobs}
        self.results = add_baseline_ratios(list(results))
        self.simulated = any(result.simulated for result in self.results)
        self._by_strategy: dict[str, dict[str, list[BenchResult]]] = {}
        for result in self.results:
            self._by_strategy.setdefault(result.model, {}).setdefault(result.strategy, []).append(result)
        self.ranking = self._rank_models()

    def _rank_models(self) -> ModelRanking:
        costs, unranked = [], {}
        for model, candidate in self.candidates.items():
            results = self._by_strategy[model][self.get_ranked_strategy(model)]
            if cost := _compute_conversation_cost(results):
                costs.append(ModelCost(candidate, cost, sum(result.oversized_count for result in results)))
            else:
                unranked[model] = _explain_unranked(results)
        return ModelRanking(self.candidates.values(), costs, unranked)

    def get_ranked_strategy(self, model: str) -> str:
        """Return the strategy under which `model` is ranked, which is its first."""
        return next(iter(self._by_strategy[model]))

    def compute_baseline_cost(self, model: str, baseline: str) -> Decimal | None:
        """Return the mean cost per conversation under `baseline`, or None unless every workload has one."""
        results = self._by_strategy[model].get(baseline, [])
        cost = _compute_conversation_cost(results) if len(results) == len(self.plans) else None
        return cost.expected if cost else None

    def _compute_overheads(self, ranked: RankedModel) -> list[float | None]:
        """Return the fraction that tool changes add to the cost, under the ranked strategy and under `RESEND`."""
        base = self.compute_baseline_cost(ranked.name, FREE)
        costs = (ranked.cost.expected, self.compute_baseline_cost(ranked.name, RESEND))
        return [None if (ratio := compute_ratio(cost, base)) is None else ratio - 1 for cost in costs]

    @property
    def has_log(self) -> bool:
        """Whether a workload is a log, whose plan has no steps and no `FREE` baseline."""
        return any(not plan.conversations for plan in self.plans.values())

    def format_conclusion(self) -> list[str]:
        """Return the summary sentences. The first is usable as a headline."""
        return [*self.ranking.format_conclusion(self._describe_cost), *self._describe_change_overhead()]

    def _describe_cost(self, cost: Decimal) -> str:
        monthly = f", or {format_money(cost * self.per_month)} for {self.per_month:,} a month" if self.per_month else ""
        return f"{format_money(cost)} a conversation{monthly}"

    def _describe_change_overhead(self) -> list[str]:
        if self.has_log or not self.ranking.models:
            return []
        if not any(plan.change_indexes for plan in self.plans.values()):
            return ["The tools never change, so changes add nothing."]
        overheads = zip(*map(self._compute_overheads, self.ranking.models), strict=True)
        added, resent = map(_format_percent_range, overheads)
        if added is None or resent is None:
            return []
        return [f"Tool changes add {added} to the bill. Sending a new tool list at each change would add {resent}."]

    def format_subject(self) -> str:
        """Return a sentence with the date, the workloads and whether the run was simulated."""
        basis = "Simulated" if self.simulated else "Measured live"
        if len(self.plans) > 1:
            return f"{basis} on {self.date}, as the mean of {len(self.plans)} workloads: {', '.join(self.plans)}."
        (plan,) = self.plans.values()
        return f"{basis} on {self.date}, for {format_title(plan).rstrip('.')}."

    def list_assumptions(self) -> list[str]:
        """Return one sentence for each assumption on which the results depend."""
        lines = ["This compares cost alone. It does not say how well a model does the work."]
        if not any(plan.conversations for plan in self.plans.values()):
            lines = self._describe_hit_rate()
        elif self.simulated:
            lines += [
                "No vendor was called. A simulator counted the tokens of each request, by an estimate of each "
                "vendor's tokenizer, and applied its cache rule.",
                "Every model takes the same steps and writes replies of the same length.",
                self._describe_reasoning(),
                *self._describe_hit_rate(),
            ]
        else:
            lines.append("A real model was told to follow the steps, so its replies vary from run to run.")
        if not self.has_log:
            lines.append("Each workload starts with a cold cache, which its own conversations then share.")
        if len(self.plans) > 1:
            lines.append("One conversation of each workload counts equally in the mean.")
        lines += [caveat for plan in self.plans.values() for caveat in plan.caveats]
        return lines + [
            candidate.prices.warning
            for candidate in self.candidates.values()
            if candidate.prices and candidate.prices.warning
        ]

    def _describe_reasoning(self) -> str:
        tokens = [step.reasoning_tokens for plan in self.plans.values() for step in plan.steps]
        if not any(tokens):
            return "No reasoning tokens are counted. Add them with --reasoning."
        return f"Every model reasons for {sum(tokens) / len(tokens):,.0f} tokens a step on average, billed as output."

    def _describe_hit_rate(self) -> list[str]:
        names = ", ".join(name for name, candidate in self.candidates.items() if candidate.has_best_effort_cache)
        if not names:
            return ["Every cached prefix is read while it lives. No model here has a cache that --hit-rate affects."]
        return [f"Caches that promise no hit ({names}) hit {100 * self.hit_rate:g}% of the time. --hit-rate sets this."]

    def build_ranking_table(self) -> ReportTable:
        """Return a table with one row for each ranked model."""
        models, columns = self.ranking.models, {}
        if self.per_month:
            monthly_costs = [format_money(ranked.cost.expected * self.per_month) for ranked in models]
            columns[f"{self.per_month:,} a month"] = monthly_costs
        if self.has_log:
            columns["with resend"] = [
                format_money(self.compute_baseline_cost(ranked.name, RESEND)) for ranked in models
            ]
        else:
            for index, heading in enumerate(("changes add", "if resent")):
                columns[heading] = [format_number(self._compute_overheads(ranked)[index], "z.1%") for ranked in models]
        strategies = [self.get_ranked_strategy(ranked.name) for ranked in models]
        if set(strategies) != {"auto"}:
            columns["strategy"] = strategies
        return self.ranking.build_table("per conversation", columns)

    def format_legend(self) -> str:
        """Return the sentences that explain the ranking table."""
        return f"{self.format_subject()} {RANGE_LEGEND} {_LOG_LEGEND if self.has_log else _CHANGES_LEGEND}"

    def get_results(self, workload: str) -> list[BenchResult]:
        """Return the results for the workload named `workload`."""
        return [result for result in self.results if result.workload == workload]

    def build_result_table(self, workload: str) -> ReportTable:
        """Return a table with one row for each model and strategy on `workload`."""
        headings = ["model", "strategy", "total $", "input $", "cached", "rewrites", "vs resend", "vs free", "basis"]
        return ReportTable(headings, [_format_result_row(result) for result in self.get_results(workload)], range(2, 8))


def format_title(plan: BenchPlan) -> str:
    """Return the name and the description of `plan`."""
    return f"{plan.name}: {plan.description}" if plan.description else plan.name


def _compute_conversation_cost(results: Sequence[BenchResult]) -> CostRange | None:
    """Return the mean cost per conversation, or None if any cost is unknown, since a partial mean is not comparable."""
    costs = []
    for result in results:
        if (total := result.total_cost) is None:
            return None
        costs.append([cost / result.conversation_count for cost in result.cost_range or (total, total, total)])
    return CostRange(*(sum(bounds, Decimal(0)) / len(costs) for bounds in zip(*costs, strict=True)))


def _explain_unranked(results: Sequence[BenchResult]) -> str:
    for result in results:
        if result.error:
            return f"it failed on {result.workload}: {result.error.rstrip('.')}"
    return "it has no known price. Give it one with --capabilities"


def _format_result_row(result: BenchResult) -> list[str]:
    metrics = [
        format_number(result.total_cost, ".4f"),
        format_number(result.input_cost, ".4f"),
        format_number(result.cached_ratio, ".0%"),
        str(result.rewrite_count),
        format_ratio(result.resend_cost_ratio),
        format_ratio(result.ratio_to_free),
    ]
    if result.error:
        return [result.model, result.strategy, *("-" for _ in metrics), f"failed: {result.error}"]
    basis = "simulated" if result.simulated else "live"
    return [result.model, result.strategy, *metrics, f"{basis}, {result.cache_rule}"]


def _format_percent_range(ratios: Iterable[float | None]) -> str | None:
    """Format the range of `ratios`, as in "2% to 7%", or as one value if both bounds are equal."""
    known = sorted(ratio for ratio in ratios if ratio is not None)
    if not known:
        return None
    bounds = dict.fromkeys(format(ratio, "z.0%") for ratio in (known[0], known[-1]))
    return " to ".join(bounds)
