"""Builds and runs the job matrix: workloads by models by strategies."""

import functools
import logging
import multiprocessing
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from decimal import Decimal
from typing import Any

from harness.audit.ranking.candidate import DEFAULT_MODELS, CandidateModel, resolve_live_model, resolve_simulated_model
from harness.audit.ranking.tables import compute_ratio
from harness.bench import runner
from harness.bench.plan import BenchPlan
from harness.bench.runner import DECLARE_ALL, FREE, RESEND, BenchJob, BenchResult
from harness.bench.workloads.spec import build_plan, list_builtin_workloads, read_workload
from harness.model.content import JSON
from harness.model.errors import ConfigError, format_choice_hint
from harness.providers.plugin_registry import load_installed_plugins
from harness.simulator import chars_per_token

BASELINES = (RESEND, DECLARE_ALL, FREE)
MAX_WORKERS = 8
# With fewer steps, the jobs finish before worker processes could start.
MIN_STEPS_FOR_POOL = 1_000


def build_jobs(
    workloads: Sequence[str] = (),
    models: Sequence[str] = (),
    strategies: Sequence[str] = (),
    *,
    recorded: Sequence[BenchPlan] = (),
    catalog: Sequence[JSON] = (),
    reasoning: int | None = None,
    live: bool = False,
    **options: Any,
) -> list[BenchJob]:
    """Return the jobs to run. For each model, the ranked strategy is first and the baselines are last.

    Args:
        workloads: Names of built-in workloads, or paths of workload files.
        models: Model names. Defaults to `DEFAULT_MODELS`.
        strategies: Strategy names, or "all". Defaults to "auto".
        recorded: Plans that were read from traces.
        catalog: Tool definitions that replace the generated ones.
        reasoning: If set, overrides the reasoning tokens of every step.
        live: Whether the jobs will run on real endpoints.
        **options: The options that will be passed to each session.

    Raises:
        ConfigError: If a name is unknown, or two workloads have the same name.
    """
    resolve_model = resolve_live_model if live else resolve_simulated_model
    bench_models = [resolve_model(model, options) for model in dict.fromkeys(models or DEFAULT_MODELS)]
    supported = {candidate.name: _select_strategies(candidate, strategies or ["auto"]) for candidate in bench_models}
    if not workloads and not recorded:
        workloads = list(list_builtin_workloads())

    plans = [dict.fromkeys(supported, plan) for plan in recorded]
    plans += [_build_plans_by_model(bench_models, name, catalog) for name in workloads]
    names = [by_model[bench_models[0].name].name for by_model in plans]
    if len(set(names)) < len(names):
        raise ConfigError(f"Two workloads are named {max(names, key=names.count)!r}. Rename one file.")

    jobs = []
    for by_model in plans:
        for candidate in bench_models:
            plan = _override_reasoning(by_model[candidate.name], reasoning)
            jobs += [BenchJob(plan, candidate, strategy) for strategy in supported[candidate.name]]
    return jobs


def _select_strategies(candidate: CandidateModel, requested: Sequence[str]) -> list[str]:
    """Return the `requested` strategies that the model supports, then the baselines. "all" expands to every one."""
    requirements = {name: strategy.needs for name, strategy in load_installed_plugins().strategies.items()}
    known = [*requirements, "all", DECLARE_ALL, FREE]
    names: list[str] = []
    for name in map(str.lower, requested):
        if name not in known:
            raise ConfigError(f"Unknown --strategy {name!r}. {format_choice_hint(name, known)}")
        names += ["auto", *candidate.capabilities.strategies] if name == "all" else [name]
    supported = [name for name in names if candidate.has_capability(requirements.get(name))]
    return list(dict.fromkeys([*supported, *BASELINES]))


def _build_plans_by_model(
    bench_models: Sequence[CandidateModel], source: str, catalog: Sequence[JSON]
) -> dict[str, BenchPlan]:
    """Build a workload's plan for each model, with identical text or, if `same_text` is false, equal token counts."""
    name, spec = read_workload(source)
    if spec.same_text:
        plan = build_plan(name, spec, catalog)
        return {candidate.name: plan for candidate in bench_models}
    return {
        candidate.name: replace(
            build_plan(name, spec, catalog, chars_per_token(candidate.model)), has_exact_tokens=True
        )
        for candidate in bench_models
    }


def _override_reasoning(plan: BenchPlan, tokens: int | None) -> BenchPlan:
    if tokens is None:
        return plan
    conversations = [[replace(step, reasoning_tokens=tokens) for step in steps] for steps in plan.conversations]
    return replace(plan, conversations=conversations)


def run_simulated_jobs(jobs: Sequence[BenchJob], hit_rate: float = 1.0, **options: Any) -> Iterator[BenchResult]:
    """Yield the results in job order. Each job starts from a cold cache, so results do not depend on the worker."""
    run = functools.partial(runner.run_simulated_job, hit_rate=hit_rate, options=options)
    workers = min(os.cpu_count() or 1, MAX_WORKERS)
    if workers == 1 or sum(len(job.plan.steps) for job in jobs) < MIN_STEPS_FOR_POOL:
        yield from map(run, jobs)
        return
    # Workers disable warnings, which `build_jobs` has already logged.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, context, initializer=logging.disable, initargs=(logging.WARNING,))
    try:
        yield from pool.map(run, jobs)
    finally:
        pool.shutdown(cancel_futures=True)


def run_live_jobs(jobs: Sequence[BenchJob], max_cost: Decimal, **options: Any) -> Iterator[BenchResult]:
    """Yield the results in job order. `max_cost` limits the total cost of all jobs."""
    for job in jobs:
        result, spent = runner.run_live_job(job, max_cost, options)
        max_cost -= spent
        yield result


def add_baseline_ratios(results: Sequence[BenchResult]) -> list[BenchResult]:
    """Return `results` with their input cost ratios to the baselines. Output cost does not depend on the strategy."""
    input_costs = {(result.workload, result.model, result.strategy): result.input_cost for result in results}
    updated = []
    for result in results:
        resend = input_costs.get((result.workload, result.model, RESEND))
        free = input_costs.get((result.workload, result.model, FREE))
        resend_ratio, free_ratio = (
            compute_ratio(resend, result.input_cost),
            compute_ratio(result.input_cost, free),
        )
        updated.append(replace(result, resend_cost_ratio=resend_ratio, ratio_to_free=free_ratio))
    return updated
