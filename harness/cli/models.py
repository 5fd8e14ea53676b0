"""`harness models`: lists the models and providers in the capability table."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from harness.cli.output import JsonOption, escape_controls, format_table
from harness.model.errors import ConfigError, format_choice_hint
from harness.planning.models.table import ModelTable
from harness.planning.pricing import prices
from harness.providers.model_spec import find_provider, parse_model_spec
from harness.providers.plugin_registry import PluginRegistry, load_installed_plugins

HEADINGS = ("provider", "model", "auto starts with", "also", "in $/M", "cached", "out", "evidence")
PROVIDER_HEADINGS = ("provider", "api", "url", "key from")
DISPLAYED_RATES = ("input", "cache_read", "output")
Row = dict[str, Any]


def list_models(names: list[str], platform: str = "direct", override: Path | None = None) -> list[Row]:
    """Return a row for each model or provider's model in `names`, or for every model on `platform` if it is empty."""
    plugins = load_installed_plugins()
    model_table = _load_table(plugins, override)
    platforms = model_table.list_platforms(_get_adapter_platforms(plugins))
    if platform not in platforms:
        raise ConfigError(f"Unknown --platform {platform!r}. {format_choice_hint(platform, platforms)}")

    if names:
        selected = [pair for name in names for pair in _find_models(name, plugins, model_table)]
    else:
        selected = [
            pair for pair in model_table.list_models() if platform in _get_platforms(pair[0], plugins, model_table)
        ]
    return [_build_model_row(provider, model, platform, model_table) for provider, model in selected]


def list_providers(override: Path | None = None) -> list[Row]:
    """Return a row for each adapter, followed by a row for each compatible server."""
    plugins = load_installed_plugins()
    rows: list[Row] = []
    for name, adapter in plugins.providers.items():
        rows.append({"provider": name, "api": name, "url": None, "key_variables": adapter.key_variables})
    for name, server in _load_table(plugins, override).servers.items():
        rows.append({"provider": name, "api": server.api, "url": server.url, "key_variables": server.key_variable})
    return rows


def _get_adapter_platforms(plugins: PluginRegistry) -> dict[str, tuple[str, ...]]:
    return {name: adapter.platforms for name, adapter in plugins.providers.items()}


def _load_table(plugins: PluginRegistry, override: Path | None) -> ModelTable:
    model_table = ModelTable(plugins.rules, override)
    model_table.validate_user_rules(_get_adapter_platforms(plugins))
    return model_table


def _get_platforms(provider: str, plugins: PluginRegistry, model_table: ModelTable) -> tuple[str, ...]:
    if provider in model_table.servers:
        return model_table.servers[provider].platforms
    return _get_adapter_platforms(plugins).get(provider, ())


def _find_models(name: str, plugins: PluginRegistry, model_table: ModelTable) -> list[tuple[str, str]]:
    """Return the (provider, model) pair for a model name, or all listed pairs for a provider name."""
    provider = find_provider(name, plugins, model_table)
    if provider is None:
        return [parse_model_spec(name, plugins, model_table)]
    listed = [pair for pair in model_table.list_models() if pair[0] == provider]
    if not listed:
        raise ConfigError(
            f'The capability table lists no models for {provider}. Specify any model as "{provider}:MODEL".'
        )
    return listed


def _build_model_row(provider: str, model: str, platform: str, model_table: ModelTable) -> Row:
    deployment = model_table.resolve_deployment(provider, model, platform)
    if warning := model_table.get_unknown_model_warning(deployment, model):
        typer.echo(escape_controls(f"warning: {warning}"), err=True)
    entry = model_table.resolve_entry(deployment, model)
    row: Row = {
        "provider": provider,
        "model": model,
        "platform": platform,
        "strategies": entry.caps.strategies,
        "dollars_per_million": None,
        "prices_from": None,
        "capabilities": asdict(entry.caps),
    }
    if model_prices := prices.resolve_prices(entry):
        row["dollars_per_million"] = {
            name: float(getattr(model_prices.get_rates(0), name) * prices.MILLION) for name in DISPLAYED_RATES
        }
        row["prices_from"] = model_prices.source
    return row


def format_model_row(row: Row) -> list[str]:
    """Return the text of each column in `HEADINGS` for `row`."""
    first, *others = row["strategies"]
    other_strategies = ", ".join(name for name in others if name in ("reveal", "mask"))
    if row["dollars_per_million"]:
        rates = [f"{rate:g}" for rate in row["dollars_per_million"].values()]
    else:
        rates = ["unknown" for _ in DISPLAYED_RATES]
    return [row["provider"], row["model"], first, other_strategies or "-", *rates, row["capabilities"]["evidence"]]


def _format_provider_row(row: Row) -> list[str]:
    return [row["provider"], row["api"], row["url"] or "the vendor's own", " or ".join(row["key_variables"]) or "-"]


def models(
    names: Annotated[
        list[str] | None, typer.Argument(help="Only these models, or these providers' models.", show_default=False)
    ] = None,
    platform: Annotated[str, typer.Option(help="Such as direct, bedrock, vertex, azure or gateway.")] = "direct",
    capabilities: Annotated[Path | None, typer.Option(help="A file that overrides prices and capabilities.")] = None,
    providers: Annotated[bool, typer.Option("--providers", help="List the providers, URLs and key variables.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List each model's tool-change strategies and prices."""
    rows = list_providers(capabilities) if providers else list_models(names or [], platform.lower(), capabilities)
    if as_json:
        typer.echo(json.dumps(rows, indent=1, default=float))
    elif providers:
        typer.echo(format_table(PROVIDER_HEADINGS, map(_format_provider_row, rows)))
    else:
        typer.echo(format_table(HEADINGS, map(format_model_row, rows), right=(4, 5, 6)))
        typer.echo("\nEvery model also has notice, resend, scope and dispatch.")
        known = ", ".join(row["provider"] for row in list_providers(capabilities))
        typer.echo(escape_controls(f'Write one that is not listed as "provider:model", with one of {known}.'))
