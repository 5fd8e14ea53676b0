"""`harness demo`: compares the default strategy with `resend` on one agent."""

import json
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from harness import AuthenticationError, ProviderError
from harness.cli.output import JsonOption, escape_controls, format_table
from harness.model.usage import format_cost

if TYPE_CHECKING:
    from harness.cli.demo_agent import DemoResult

LIVE_BUDGET = 1
HEADINGS = ("model", "strategy", "cached", "cost", "resend: cached", "resend: cost", "bug fixed", "calls refused")
SCRIPT_EXPLANATION = """\
The scripted model calls edit_file once after it was retracted, and that call never runs. Where the vendor had removed
the tool, the call is refused. Where only a note held it back, the request is made again with a new list (+resend)."""


class DemoComparison(NamedTuple):
    """One model's results under the `auto` and `resend` strategies."""

    model: str
    auto: "DemoResult"
    resend: "DemoResult"


def demo(
    live: Annotated[bool, typer.Option("--live", help="Call each vendor whose API key is set.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Run a plan, edit and review agent on Claude, GPT and Gemini. Needs no API key."""
    from harness.audit.ranking.candidate import DEFAULT_MODELS

    run = _run_simulated
    if live:
        run = _run_live
        warning = f"Live: each run stops at ${LIVE_BUDGET}, and runs the model's edit in a temporary directory."
        typer.echo(warning, err=True)

    comparisons = []
    for model in DEFAULT_MODELS:
        try:
            comparisons.append(DemoComparison(model, run(model, "auto"), run(model, "resend")))
        except ProviderError as error:
            typer.echo(escape_controls(f"Skipped {model}: {error}"), err=True)
    if not comparisons:
        raise AuthenticationError("Every vendor was skipped. Set a vendor's API key variable, or omit --live.")

    simulated = any(comparison.auto.simulated for comparison in comparisons)
    if as_json:
        runs = [
            {"model": model, "auto": _serialize_result(auto), "resend": _serialize_result(resend)}
            for model, auto, resend in comparisons
        ]
        typer.echo(json.dumps({"simulated": simulated, "runs": runs}, indent=1, default=float))
        return
    typer.echo("One agent fixes a bug in three phases, with other tools on offer in each.\n")
    typer.echo(format_table(HEADINGS, map(_format_row, comparisons), right=(2, 3, 4, 5, 7)))
    if simulated:
        typer.echo("\nSimulated: the tools and the SDKs are real; the model's replies and the vendors' caches are not.")
    if not live:
        typer.echo(SCRIPT_EXPLANATION)


def _run_simulated(model: str, strategy: str) -> "DemoResult":
    from harness.cli.demo_agent import SCRIPT, run_demo_agent
    from harness.simulator import Simulator

    with Simulator(keep=False) as simulator:
        simulator.script(*SCRIPT)
        return run_demo_agent(model, strategy=strategy, **simulator.connection)


def _run_live(model: str, strategy: str) -> "DemoResult":
    from harness.cli.demo_agent import run_demo_agent

    return run_demo_agent(model, strategy=strategy, budget=LIVE_BUDGET)


def _serialize_result(result: "DemoResult") -> dict[str, object]:
    return {
        "strategy": result.strategy,
        "fixed": result.is_fixed,
        "refused_calls": result.rejected_call_count,
        "cached_share": result.cached_ratio,
        "dollars": result.cost_usd,
        "simulated": result.simulated,
    }


def _format_row(comparison: DemoComparison) -> list[object]:
    model, auto, resend = comparison
    fixed = "yes" if auto.is_fixed else "no"
    return [model, auto.strategy, *_format_metrics(auto), *_format_metrics(resend), fixed, auto.rejected_call_count]


def _format_metrics(result: "DemoResult") -> tuple[str, str]:
    cached = "unknown" if result.cached_ratio is None else f"{result.cached_ratio:.0%}"
    return cached, format_cost(result.cost_usd)
