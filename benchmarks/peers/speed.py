"""Client CPU per step, peak memory and import time, for harness, its peers and the bare SDKs."""

import argparse
import compileall
import itertools
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import environments
import output
import speed_report
from clients.timing import WINDOW_STEPS
from stub import MODELS, Stub

import harness.adapters

INTERFACES = ("blocking", "async", "streamed")


class Client(NamedTuple):
    """A module in `clients`, the technique that it uses, and the APIs and interfaces that it is measured on."""

    module: str
    technique: str = "fixed"
    apis: tuple[str, ...] = tuple(MODELS)
    interfaces: tuple[str, ...] = INTERFACES


CLIENTS = {
    **{name: Client(name) for name in ("harness", *environments.FRAMEWORKS)},
    "litellm-native": Client("litellm", "native", ("anthropic", "openai")),
    "sdk": Client("sdk", interfaces=("blocking",)),
    "anthropic-runner": Client("anthropic-runner", "fixed", ("anthropic",), ("blocking",)),
    "anthropic-threads": Client("anthropic-runner", "threads", ("anthropic",), ("blocking",)),
}
RESULT = ('def parse(line):\n    return line.split("=", 1)  # a key and its value\n' * 30)[:1500]
IMPORT_RUNS = 9


def build_tool(n: int) -> dict:
    properties = {
        "path": {"type": "string", "description": "The file to look in."},
        "query": {"type": "string", "description": "The text to look for."},
        "limit": {"type": "integer", "description": "The most lines to return."},
    }
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"name": f"tool_{n}", "description": f"Search the files of project {n} for a text.", "parameters": schema}


def measure_client(
    stub: Stub,
    name: str,
    api: str,
    tools: int,
    depths: list[int],
    real: bool,
    interfaces: Sequence[str] = ("blocking",),
) -> list[dict]:
    """Measure each depth in ascending order in one process, so a cell's peak memory includes the earlier cells."""
    client = CLIENTS[name]
    job = {
        "url": stub.url,
        "api": api,
        "model": MODELS[api],
        "technique": client.technique,
        "ttl": "5m",
        "result": RESULT,
    }
    job |= {"system": "You are a careful programmer.", "tools": [build_tool(n) for n in range(tools)]}
    job["prebuilt"] = not real and name != "harness"
    cells = []
    with environments.start_worker(client.module) as worker:
        for interface, depth in itertools.product(filter(client.interfaces.__contains__, interfaces), depths):
            stub.finishing, stub.is_streaming = False, interface == "streamed"
            found = worker.run_job({**job, "interface": interface, "depth": depth})
            if "error" not in found and (mismatch := _find_work_mismatch(stub, api, client.technique, depth)):
                found = {"error": mismatch}
            labels = {"client": name, "api": api, "interface": interface, "tools": tools, "steps": depth}
            cells.append({**labels, "bytes": stub.size, **found})
    print(f"{name} on {api} with {tools} tools", file=sys.stderr)
    return cells


def get_median_attempt(attempts: tuple[dict, ...]) -> dict:
    """Return the attempt with the median time. A failed attempt counts as the slowest."""
    return sorted(attempts, key=lambda cell: cell.get("ms", math.inf))[len(attempts) // 2]


def _find_work_mismatch(stub: Stub, api: str, technique: str, depth: int) -> str:
    """Return how the last request differs from the expected workload, or an empty string."""
    if stub.api != api:
        return f"it used the {stub.api} API"
    sends_history = technique != "threads"
    if sends_history and stub.size < (depth - WINDOW_STEPS // 2) * len(RESULT):
        return f"a request of {stub.size:,} bytes cannot hold the history"
    return ""


def measure_imports() -> dict[str, float]:
    """Wall milliseconds of a whole process. Samples are interleaved, so that load affects all commands."""
    for directory in (*harness.__path__, *harness.adapters.__path__):
        compileall.compile_dir(directory, quiet=1)
    commands = {
        "import harness": [sys.executable, "-c", "import harness"],
        "harness --help": [Path(sys.executable).with_name("harness"), "--help"],
        "from harness import Session": [sys.executable, "-c", "from harness import Session"],
        speed_report.REFERENCE_IMPORT: [
            environments.get_interpreter("pydantic-ai"),
            "-c",
            speed_report.REFERENCE_IMPORT,
        ],
    }
    times = {name: [] for name in commands}
    for _ in range(1 + IMPORT_RUNS):
        for name, command in commands.items():
            start = time.perf_counter()
            subprocess.run(command, env=environments.OFFLINE_ENVIRONMENT, check=True, stdout=subprocess.DEVNULL)
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(runs[1:]) for name, runs in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--client", nargs="+", choices=list(CLIENTS), default=list(CLIENTS))
    parser.add_argument("--api", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--interface", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--event-delay", type=float, default=0, metavar="MS", help="the delay before each stream event")
    parser.add_argument("--tools", nargs="+", type=int, default=[20, 200, 2000])
    parser.add_argument("--steps", nargs="+", type=int, default=[10, 400, 4000])
    parser.add_argument("--quick", action="store_true", help="only the size that the targets name")
    parser.add_argument("--real", action="store_true", help="every client takes all its steps, however long it takes")
    parser.add_argument("--rounds", type=int, default=1, help="measure this often, in turns, and take the median")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every figure")
    args = parser.parse_args()
    if min(args.tools) < 1 or min(args.steps) < 10:
        parser.error("--tools must be at least 1, and --steps at least 10")
    if args.quick:
        args.tools, args.steps = [speed_report.TOOLS], [speed_report.STEPS]
    environments.clear_vendor_variables()
    stub = Stub(args.event_delay / 1000)
    rounds = [[] for _ in range(args.rounds)]
    for found, api, tools, name in itertools.product(rounds, args.api, args.tools, args.client):
        if api in CLIENTS[name].apis:
            found += measure_client(stub, name, api, tools, sorted(args.steps), args.real, args.interface)
    cells = [get_median_attempt(attempts) for attempts in zip(*rounds, strict=True)]
    import_times = measure_imports()
    output.save_json(args.json, {"cells": cells, "import_ms": import_times})
    speed_report.print_report(cells, import_times)


if __name__ == "__main__":
    main()
