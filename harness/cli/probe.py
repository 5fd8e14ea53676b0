"""`harness probe`: detects an endpoint's capabilities and writes a capabilities file."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.output import (
    BaseURLOption,
    JsonOption,
    ModelArgument,
    PlatformOption,
    check_writable,
    escape_controls,
    format_table,
    write_file,
)
from harness.model.errors import ConfigError
from harness.model.usage import format_cost
from harness.planning.models.table import CAPABILITIES_ENV_VAR

if TYPE_CHECKING:
    from harness.cli.probe_retraction import RetractionResult
    from harness.cli.probe_trials import EndpointProbe, TrialResult

_HEADINGS = ("strategy", "verdict", "cached/prompt tokens: first, offer, retract", "cost", "")
_MAX_DETAIL_LENGTH = 160


def probe(
    model: ModelArgument,
    out: Annotated[Path, typer.Option(help="The capabilities file to write.")] = Path("harness-capabilities.yaml"),
    yes: Annotated[bool, typer.Option("--yes", help="Skip the confirmation prompt.")] = False,
    base_url: BaseURLOption = None,
    platform: PlatformOption = None,
    as_json: JsonOption = False,
) -> None:
    """Test each strategy on a real endpoint, for a few cents, and write a capabilities file."""
    import yaml

    from harness.cli.probe_trials import EndpointProbe, TrialVerdict

    check_writable(out)
    if out.exists():
        raise ConfigError(f"{out} already exists. Move it, or pass a different path to --out.")
    prober = EndpointProbe(model, base_url=base_url, platform=platform)
    prober.endpoint.transport.connect(asynchronous=False)  # Reports a missing API key before the prompt.
    typer.echo(escape_controls(_format_estimate(prober)), err=True)
    if not yes:
        typer.confirm("Continue?", abort=True, err=True)

    trials = prober.run_trials()
    if all(trial.verdict is TrialVerdict.REJECTED for trial in trials):
        raise ConfigError(f"The endpoint rejected every trial, so {out} was not written. {trials[-1].detail}")
    retraction = prober.check_retraction()
    rule = prober.build_rule(trials)
    rules_text = yaml.safe_dump({"rules": [rule]}, sort_keys=False)

    if as_json:
        report = {
            "trials": [_serialize_trial(trial) for trial in trials],
            "retraction": _serialize_retraction(retraction),
            "rule": rule,
        }
        typer.echo(json.dumps(report, indent=1, default=str))
    else:
        typer.echo(format_table(_HEADINGS, [_format_row(trial) for trial in trials]))
        typer.echo(
            f"\nRetraction by a note, tried once: {retraction.verdict}. Cost: {format_cost(retraction.cost_usd)}."
        )
        typer.echo(escape_controls(retraction.detail))
        typer.echo(f"\nThe capabilities that these results support:\n\n{rules_text}")
    write_file(out, rules_text)
    typer.echo(
        escape_controls(f"Use it with capabilities={str(out)!r}, or set {CAPABILITIES_ENV_VAR} to its path."), err=True
    )


def _serialize_trial(trial: "TrialResult") -> dict[str, object]:
    return {
        "strategy": trial.strategy,
        "facts": trial.capabilities,
        "verdict": trial.verdict,
        "reads": trial.cache_reads,
        "prompts": trial.prompt_tokens,
        "dollars": trial.cost_usd,
        "detail": trial.detail,
        "took_dare": trial.called_retracted_tool,
    }


def _serialize_retraction(retraction: "RetractionResult") -> dict[str, object]:
    return {"verdict": retraction.verdict, "detail": retraction.detail, "dollars": retraction.cost_usd}


def _format_estimate(prober: "EndpointProbe") -> str:
    endpoint, max_cost = prober.endpoint, prober.max_cost
    requests = f"This sends up to {prober.max_requests} small requests to {endpoint.host or endpoint.model}."
    if max_cost is None:
        return f"{requests} Their price is unknown."
    return f"{requests} That costs {format_cost(max_cost)} at the very most."


def _format_row(trial: "TrialResult") -> Sequence[str]:
    name = trial.strategy
    if trial.capabilities.get("inline") is False:
        name += " by reference"
        if not trial.capabilities["native_removal"]:
            name += ", additions only"
    counts = [
        f"{_format_count(read)}/{_format_count(prompt)}"
        for read, prompt in zip(trial.cache_reads, trial.prompt_tokens, strict=True)
    ]
    return name, trial.verdict, ", ".join(counts), format_cost(trial.cost_usd), trial.detail[:_MAX_DETAIL_LENGTH]


def _format_count(tokens: int | None) -> str:
    return "?" if tokens is None else str(tokens)
