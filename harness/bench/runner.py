"""Runs one benchmark job: one plan, on one model, under one strategy."""

import functools
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import accumulate
from typing import Any

from harness.audit.ranking.candidate import CacheEvidence, CandidateModel, resolve_simulated_model
from harness.audit.ranking.charges import (
    Charge,
    SizedCounts,
    TokenCounts,
    count_prompt_tokens,
    itemize_charges,
    price_counts,
)
from harness.audit.ranking.profile import PromptReuse, UsageProfile
from harness.audit.ranking.repricing import CostRange, ProfilePricer
from harness.bench.driver import PlanDriver
from harness.bench.plan import BenchPlan
from harness.engine.request_costs import PLANNED_REWRITE_REASON
from harness.engine.usage_tracker import RequestEntry
from harness.model.errors import BudgetError, ConfigError, HarnessError
from harness.planning.cache_accounting import ASSUMED_CACHE_TTL_SECONDS
from harness.simulator import Simulator

RESEND, DECLARE_ALL, FREE = "resend", "declare-all", "free"
MAX_LIVE_OUTPUT_TOKENS = 2_000
MIN_CHARS_PER_TOKEN = 2


@dataclass(frozen=True)
class BenchJob:
    """One combination of plan, model and strategy to run."""

    plan: BenchPlan
    candidate: CandidateModel
    strategy: str


@dataclass(frozen=True)
class BenchResult:
    """The metrics of one job. An unknown value is None, and `error` is set if the job failed."""

    workload: str
    model: str
    strategy: str
    simulated: bool
    cache_rule: CacheEvidence
    input_cost: Decimal | None = None
    total_cost: Decimal | None = None
    cost_range: CostRange | None = None
    cached_ratio: float | None = None
    request_count: int = 0
    rewrite_count: int = 0
    oversized_count: int = 0
    resend_cost_ratio: float | None = None
    ratio_to_free: float | None = None
    error: str = ""
    conversation_count: int = 1
    price_source: str = ""
    charges: list[Charge] = field(default_factory=list, repr=False)
    cumulative_input_costs: list[float] = field(default_factory=list, repr=False)
    change_indexes: list[int] = field(default_factory=list, repr=False)


@functools.cache
def get_shared_simulator() -> Simulator:
    """Return the process-wide simulator. Starting one takes longer than a short job."""
    return Simulator(keep=False)


def simulate_plan(plan: BenchPlan, model: str, strategy: str, hit_rate: float = 1.0, **options: Any) -> BenchResult:
    """Run `plan` on the simulator, from a cold cache. `options` are passed to each session."""
    job = BenchJob(plan, resolve_simulated_model(model, options), strategy)
    return run_simulated_job(job, hit_rate, options)


def run_simulated_job(job: BenchJob, hit_rate: float, options: Mapping[str, Any]) -> BenchResult:
    """Run `job` on the simulator, from a cold cache. `hit_rate` applies to best-effort caches."""
    candidate = job.candidate
    simulator = get_shared_simulator()
    simulator.reset()
    driver = PlanDriver(_apply_baseline(job.strategy, job.plan), simulator)
    simulator.respond = driver.build_reply
    result = _create_empty_result(job, driver)

    session_model, options = candidate.build_session_arguments(options)
    options = {**simulator.connection, "clock": simulator.clock, **options}
    if error := _run_plan(driver, session_model, job.strategy, options):
        return replace(result, error=error)
    entries = _list_billed_requests(driver)
    requests = [
        candidate.compute_expected_counts(_read_token_counts(entry), step.pause, hit_rate)
        for entry, step in zip(entries, driver.plan.steps, strict=True)
    ]
    context_window = candidate.capabilities.window
    if context_window and max(map(count_prompt_tokens, requests)) > context_window:
        return replace(result, error=f"the conversation outgrows the model's window of {context_window:,} tokens")
    result = _add_metrics(result, candidate, entries, requests)
    if result.total_cost:
        result = replace(result, cost_range=_estimate_range(job, entries, requests, result.total_cost))
    return result


def _estimate_range(
    job: BenchJob, entries: Sequence[RequestEntry], requests: Sequence[TokenCounts], total_cost: Decimal
) -> CostRange:
    """Return the range of `total_cost`, in proportion to the range that the audit gives for the same usage."""
    profile, previous_size = UsageProfile(), 0
    caps = job.candidate.capabilities
    for entry, counts, step in zip(entries, requests, job.plan.steps, strict=True):
        size, read = count_prompt_tokens(counts), counts["cache_read"]
        # After a pause, the simulator's cache may have expired sooner than the vendor's.
        may_have_expired = step.pause > (caps.cache_ttl or ASSUMED_CACHE_TTL_SECONDS) and not _is_rewrite(entry)
        max_shared = max(min(previous_size, size), read) if may_have_expired else read
        ttl = (caps.long_ttl if counts["long_write"] else caps.cache_ttl) or 0
        reuse = PromptReuse(size, counts["output"], read, read, max_shared, read, step.pause, ttl, True)
        profile.add_request(job.candidate, reuse, is_measured=False)
        previous_size = size
    estimate = ProfilePricer(job.candidate, has_token_error=not job.plan.has_exact_tokens).estimate_cheapest(profile)
    low, _, high = estimate.cost.scale_by(total_cost / estimate.cost.expected)
    return CostRange(low, total_cost, high)


def run_live_job(job: BenchJob, max_cost: Decimal, options: Mapping[str, Any]) -> tuple[BenchResult, Decimal]:
    """Run `job` on a real model, and return its result and cost. It stops before a request could exceed `max_cost`."""
    candidate = job.candidate
    driver = PlanDriver(_apply_baseline(job.strategy, job.plan), None)
    budget = max(max_cost - _estimate_max_request_cost(job.plan, candidate), Decimal(0))
    result = _create_empty_result(job, driver)

    options = {"max_tokens": MAX_LIVE_OUTPUT_TOKENS, **options}
    if error := _run_plan(driver, candidate.name, job.strategy, options, budget):
        return replace(result, error=error), driver.total_cost
    entries = _list_billed_requests(driver)
    request_costs = [entry.bill for entry in entries if entry.bill]
    result = replace(result, simulated=any(cost.simulated for cost in request_costs))
    if any(cost.usage.input is None or cost.usage.output is None for cost in request_costs):
        return replace(result, error="the endpoint did not report its token counts"), driver.total_cost
    return _add_metrics(result, candidate, entries, [_read_token_counts(entry) for entry in entries]), driver.total_cost


def _estimate_max_request_cost(plan: BenchPlan, candidate: CandidateModel) -> Decimal:
    """Return an upper bound on one request's cost: the longest conversation with every tool, uncached."""
    if candidate.prices is None:
        raise ConfigError(
            f"{candidate.name} has no known price, so --max-dollars cannot be enforced. Set one with --capabilities."
        )
    history_tokens = []
    for steps in plan.conversations:
        characters = len(plan.system)
        characters += sum(len(step.prompt or "") + len(step.result or "") for step in steps)
        history_tokens.append(characters // MIN_CHARS_PER_TOKEN + len(steps) * MAX_LIVE_OUTPUT_TOKENS)
    tokens = len(json.dumps(plan.tools)) // MIN_CHARS_PER_TOKEN + max(history_tokens)
    rates = candidate.prices.get_rates(tokens)
    return tokens * max(rates.input, rates.long_write) + MAX_LIVE_OUTPUT_TOKENS * rates.output


def _apply_baseline(strategy: str, plan: BenchPlan) -> BenchPlan:
    """Return `plan` with a constant tool set: all tools for `DECLARE_ALL`, and the smallest set for `FREE`."""
    if strategy not in (DECLARE_ALL, FREE):
        return plan
    sizes = {tool["name"]: len(json.dumps(tool)) for tool in plan.tools}
    conversations = []
    for steps in plan.conversations:
        fixed = tuple(sizes)
        if strategy == FREE:
            tool_sets = dict.fromkeys(step.offered for step in steps)
            fixed = min(tool_sets, key=lambda names: sum(sizes[name] for name in names))
        conversations.append([replace(step, offered=fixed) for step in steps])
    used = {name for steps in conversations for name in steps[0].offered}
    return replace(plan, tools=[tool for tool in plan.tools if tool["name"] in used], conversations=conversations)


def _run_plan(
    driver: PlanDriver, model: str, strategy: str, options: Mapping[str, Any], budget: Decimal | None = None
) -> str | None:
    """Run the driver's plan. Return the error message, or None on success."""
    if strategy in (DECLARE_ALL, FREE):
        strategy = RESEND
    try:
        driver.run_plan(model, {**options, "strategy": strategy}, budget)
    except BudgetError:
        return "stopped by the spending cap"
    except HarnessError as error:
        return str(error)
    return None


def _create_empty_result(job: BenchJob, driver: PlanDriver) -> BenchResult:
    plan, candidate = driver.plan, job.candidate
    return BenchResult(
        plan.name,
        candidate.name,
        job.strategy,
        simulated=driver.simulator is not None,
        cache_rule=candidate.cache_rule,
        conversation_count=len(plan.conversations),
        price_source=candidate.price_source,
        change_indexes=plan.change_indexes,
    )


def _list_billed_requests(driver: PlanDriver) -> list[RequestEntry]:
    return [entry for session in driver.sessions for entry in session.requests if entry.bill]


def _read_token_counts(entry: RequestEntry) -> TokenCounts:
    assert entry.bill
    usage = entry.bill.usage
    long_writes = entry.bill.long_write_tokens
    return Counter(
        input=usage.input or 0,
        cache_read=usage.cache_read or 0,
        cache_write=(usage.cache_write or 0) - long_writes,
        long_write=long_writes,
        output=usage.output or 0,
    )


def _add_metrics(
    result: BenchResult, candidate: CandidateModel, entries: Sequence[RequestEntry], requests: Sequence[TokenCounts]
) -> BenchResult:
    result = add_costs(result, candidate, [SizedCounts(counts, count_prompt_tokens(counts)) for counts in requests])
    return replace(result, request_count=len(requests), rewrite_count=sum(map(_is_rewrite, entries)))


def add_costs(result: BenchResult, candidate: CandidateModel, requests: Sequence[SizedCounts]) -> BenchResult:
    """Return `result` with the costs and the charges of `requests` at the prices of `candidate`."""
    costs = [price_counts(sized, candidate.prices) for sized in requests]
    input_costs = [cost.input for cost in costs]
    prompt_tokens = sum(count_prompt_tokens(counts) for counts, _ in requests)
    cached_tokens = sum(counts["cache_read"] for counts, _ in requests)
    return replace(
        result,
        input_cost=_sum_costs(input_costs),
        total_cost=_sum_costs([cost.total for cost in costs]),
        cached_ratio=cached_tokens / prompt_tokens if prompt_tokens else None,
        charges=itemize_charges(requests, candidate.prices),
        cumulative_input_costs=[float(total) for total in accumulate(cost for cost in input_costs if cost is not None)],
    )


def _sum_costs(costs: Sequence[Decimal | None]) -> Decimal | None:
    """Return the sum of `costs`, or None if any is unknown."""
    return None if None in costs else sum(filter(None, costs), Decimal(0))


def _is_rewrite(entry: RequestEntry) -> bool:
    """Return whether the request invalidated a cached prefix, which for a fork's first request is the parent's."""
    return entry.rewrite or (entry.bill is not None and entry.bill.miss_reason == PLANNED_REWRITE_REASON)
