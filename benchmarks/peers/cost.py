"""Input dollars for harness and its peers on the shipped workloads, all on the simulator."""

import argparse
import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cost_report
import environments
import output
import runs
import techniques

from harness.bench.plan import BenchPlan
from harness.bench.workloads import spec

SHORT_TTL_SECONDS = 300


def measure_session(model: str, plans: list[BenchPlan]) -> list[dict]:
    cells = []
    for plan in plans:
        for technique in ("auto", "predeclare"):
            metrics = runs.run_session(model, plan, predeclare=technique == "predeclare")
            cells.append({"workload": plan.name, "technique": technique, "ttl": "auto", **metrics})
    return cells


def measure_peer(peer: str, model: str, plans: list[BenchPlan]) -> list[dict]:
    cells = []
    with environments.start_worker(peer) as worker:
        for plan in plans:
            for ttl in _list_ttls(model, plan):
                for technique in techniques.list_available(peer, model):
                    metrics = runs.run_peer(worker, model, plan, technique=technique, ttl=ttl)
                    cells.append({"workload": plan.name, "technique": technique, "ttl": ttl, **metrics})
    return cells


def _list_ttls(model: str, plan: BenchPlan) -> list[str]:
    """Return the TTLs to measure. Claude's long TTL is included only if a pause exceeds the short one."""
    has_long_pause = any(step.pause > SHORT_TTL_SECONDS for step in plan.steps)
    if has_long_pause and techniques.APIS[model] == "anthropic":
        return ["5m", "1h"]
    return ["5m"]


def measure_client(client: str, model: str, workloads: list[str]) -> list[dict]:
    plans = runs.build_plans(model, workloads)
    return measure_session(model, plans) if client == "harness" else measure_peer(client, model, plans)


def run_measurements(measure_function: Callable[..., list[dict]], peers: list[str], description: str) -> list[dict]:
    """Read the command line, and call `measure_function` for each client and model, in a pool of processes."""
    parser = argparse.ArgumentParser(description=description)
    for name, choices in {"workload": spec.list_builtin_workloads(), "model": techniques.APIS, "peer": peers}.items():
        parser.add_argument(f"--{name}", nargs="+", choices=list(choices), default=list(choices))
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every run")
    arguments = parser.parse_args()

    environments.clear_vendor_variables()
    for peer in arguments.peer:
        environments.get_interpreter(peer)
    pairs = [
        (peer, model) for peer in arguments.peer for model in arguments.model if techniques.list_available(peer, model)
    ]
    pairs += [("harness", model) for model in arguments.model]

    cells = []
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        batches = {pair: pool.submit(measure_function, *pair, arguments.workload) for pair in pairs}
        for (client, model), batch in batches.items():
            cells += [{"client": client, "model": model, **cell} for cell in batch.result()]
            print(f"{client} on {model}: {len(batch.result())} runs", file=sys.stderr)
    output.save_json(arguments.json, {"simulated": True, "cells": cells})
    return cells


if __name__ == "__main__":
    cost_report.print_report(run_measurements(measure_client, environments.PEERS, __doc__))
