"""The simulated input cost of real clients: alone, through the drop-in or another proxy, and at the lossless bound."""

import argparse
import hashlib
import json
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import environments
import javascript_clients
import python_clients
from client_runs import GUIDE_PATH, RealClient, Route, measure_run, route_directly, route_through_dropin
from dropin_cost import MAX_COST_RATIO, check_at_most
from output import print_failures, print_table, save_json
from proxies import COMPETING_ROUTES
from techniques import APIS

CLIENTS: dict[str, RealClient] = {
    client.name: client for client in [*python_clients.CLIENTS, *javascript_clients.CLIENTS]
}
PROXY_ROUTES: dict[str, Route] = {"dropin": route_through_dropin, **COMPETING_ROUTES}
MAX_BOUND_RATIO = 1.10
PROJECT_DIRECTORY = environments.PEERS_DIRECTORY.parents[1]
# With a client's own files, these determine its result alone.
_SHARED_SOURCES = (
    "harness/simulator/**/*.py",
    "harness/planning/pricing/*.*",
    "benchmarks/peers/client_runs.py",
    "benchmarks/peers/conversation.py",
    "benchmarks/peers/environments.py",
    "benchmarks/peers/lossless_bound.py",
    "benchmarks/peers/validation.py",
)


def compute_cache_key(client: RealClient) -> str:
    paths = [path for pattern in _SHARED_SOURCES for path in sorted(PROJECT_DIRECTORY.glob(pattern))]
    rows = [line for line in GUIDE_PATH.read_bytes().splitlines() if line.startswith(f"| {client.title} |".encode())]
    return hashlib.sha256(
        b"".join([*rows, *(path.read_bytes() for path in [*paths, *client.source_paths])])
    ).hexdigest()


def measure_alone(client: RealClient, model: str, output_directory: Path) -> dict:
    """Return the metrics without a proxy. A successful result is reused until a file that determines it changes."""
    cache_path, key = output_directory / "result.json", compute_cache_key(client)
    if cache_path.exists() and (cached := json.loads(cache_path.read_text()))["key"] == key:
        return cached["metrics"]
    metrics = measure_run(client, model, route_directly, output_directory)
    if "error" not in metrics:
        save_json(cache_path, {"key": key, "metrics": metrics})
    return metrics


def count_passthrough_reasons(record_path: Path) -> Counter[str]:
    records = map(json.loads, record_path.read_text().splitlines()) if record_path.exists() else ()
    return Counter(record["passthrough_reason"] for record in records if record.get("passthrough_reason"))


def measure_client(client: RealClient, models: list[str], routes: list[str], output_directory: Path) -> list[dict]:
    cells = []
    with closing(client):
        for model in (model for model in models if model in client.models):
            for route in ["alone", *routes]:
                run_directory = output_directory / client.name / model / route
                if route == "alone":
                    metrics = measure_alone(client, model, run_directory)
                else:
                    metrics = measure_run(client, model, PROXY_ROUTES[route], run_directory)
                    metrics["passthroughs"] = count_passthrough_reasons(run_directory / "record.jsonl")
                cells.append({"client": client.name, "model": model, "route": route, **metrics})
                print(cells[-1], file=sys.stderr)
    return cells


def print_report(cells: list[dict]) -> None:
    valid = {(cell["client"], cell["model"], cell["route"]): cell for cell in cells if "error" not in cell}
    rows = [["client", "model", "proxy", "alone", "through", "bound", "through/alone", "through/bound", "notes"]]
    alone_ratios, bound_ratios = {}, {}
    for (client, model, route), through in valid.items():
        alone = valid.get((client, model, "alone"))
        if route == "alone" or not alone:
            continue
        costs = alone["cost_usd"], through["cost_usd"], alone["bound_usd"]
        alone_ratio, bound_ratio = costs[1] / costs[0], costs[1] / costs[2]
        notes = {
            "the client drops history": alone["missing_text_count"],
            "THE PROXY CHANGES WHICH TEXT THE MODEL SEES": through["missing_text_count"] != alone["missing_text_count"],
            f"{len(through['rejections'])} rejected requests": through["rejections"],
            **{f"{count} passed through: {reason}": True for reason, count in through["passthroughs"].items()},
        }
        columns = [f"{value:.3f}" for value in (*costs, alone_ratio, bound_ratio)]
        rows.append([client, model, route, *columns, "; ".join(note for note, applies in notes.items() if applies)])
        if route == "dropin":
            alone_ratios[f"{client}, {model}"] = alone_ratio
            if APIS[model] != "gemini" and not alone["missing_text_count"]:
                bound_ratios[f"{client}, {model}"] = bound_ratio
    print_table("Simulated input cost in dollars, at list prices", rows)
    print_failures(cells, "client", "model", "route")
    print("\nTargets")
    check_at_most(MAX_BOUND_RATIO, "the bound, on Claude and GPT with a complete history", bound_ratios)
    check_at_most(MAX_COST_RATIO, "the cost alone", alone_ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--client", nargs="+", choices=list(CLIENTS), default=list(CLIENTS))
    parser.add_argument("--model", nargs="+", choices=list(APIS), default=list(APIS))
    parser.add_argument("--route", nargs="*", choices=list(PROXY_ROUTES), default=["dropin"])
    parser.add_argument(
        "--output",
        type=Path,
        default=PROJECT_DIRECTORY / "build" / "real-clients",
        metavar="DIRECTORY",
        help="where to save each run's requests, and the cached results",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every run's metrics")
    arguments = parser.parse_args()

    environments.clear_vendor_variables()
    cells = []
    for name in arguments.client:
        cells += measure_client(CLIENTS[name], arguments.model, arguments.route, arguments.output.resolve())
    save_json(arguments.json, {"simulated": True, "cells": cells})
    print_report(cells)


if __name__ == "__main__":
    main()
