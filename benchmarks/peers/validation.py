"""Validates and prices a run from the simulator's exchanges, identically for every client."""

from collections.abc import Iterator
from decimal import Decimal

from harness.bench.plan import BenchPlan, BenchStep
from harness.planning.pricing import prices
from harness.simulator import SimulatedExchange


def validate_run(plan: BenchPlan, api: str, model: str, exchanges: list[SimulatedExchange]) -> dict:
    """Return the run's metrics, or an `error` with the reason that it is invalid."""
    for number, exchange in enumerate(exchanges, 1):
        if exchange.error:
            return {"error": f"request {number} was rejected: {exchange.error}"}
    if len(exchanges) != len(plan.steps):
        return {"error": f"made {len(exchanges)} requests, not the {len(plan.steps)} planned"}

    predeclared = False
    all_tools = {tool["name"] for tool in plan.tools}
    for number, (exchange, (step, ever_offered, texts)) in enumerate(
        zip(exchanges, _iter_expectations(plan), strict=True), 1
    ):
        prompt = exchange.prompt
        if missing := set(step.offered) - prompt.callable:
            return {"error": f"{min(missing)} is on offer at request {number}, but not callable"}
        ends_a_turn = step.result is None
        if ends_a_turn and not all(text.strip() in prompt.text for text in texts):
            return {"error": f"request {number} lacks part of the conversation"}
        if (all_tools - ever_offered) & prompt.visible:
            predeclared = True

    list_prices = prices.lookup_prices(api, model)
    tokens = sum(exchange.prompt.tokens for exchange in exchanges)
    return {
        "dollars": float(sum(compute_input_cost(exchange, list_prices) for exchange in exchanges)),
        "prompt_tokens": tokens,
        "cached_share": sum(exchange.usage.cache_read for exchange in exchanges) / tokens,
        "predeclared": predeclared,
    }


def _iter_expectations(plan: BenchPlan) -> Iterator[tuple[BenchStep, set[str], list[str]]]:
    """Each step, the tools that its conversation has offered up to then, and the texts that its prompt must contain."""
    for steps in plan.conversations:
        ever_offered, texts = set(), [plan.system]
        fork_state = None
        for step in steps:
            if step.fork:
                fork_state = fork_state or (ever_offered, texts)
                ever_offered, texts = fork_state
            ever_offered = ever_offered | set(step.offered)
            texts = [*texts, step.prompt or ""]
            yield step, ever_offered, texts
            texts = [*texts, step.output if step.result is None else step.result]


def compute_input_cost(exchange: SimulatedExchange, list_prices: prices.ModelPrices) -> Decimal:
    usage, rates = exchange.usage, list_prices.get_rates(exchange.prompt.tokens)
    return (
        usage.input * rates.input
        + usage.cache_read * rates.cache_read
        + (usage.cache_write - usage.long_write) * rates.cache_write
        + usage.long_write * rates.long_write
    )
