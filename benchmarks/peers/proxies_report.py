"""Compares the drop-in's simulated input cost with that of the competing proxies, from the JSON of real_clients.py."""

import argparse
import json
from collections import defaultdict
from pathlib import Path

from output import print_failures, print_table, print_verdict
from proxies import COMPETING_ROUTES

MIN_COST_RATIO = 2


def print_report(cells: list[dict]) -> None:
    """Print each client and model that has a valid run of a competitor. A later cell replaces an earlier one."""
    latest = {(cell["client"], cell["model"], cell["route"]): cell for cell in cells}
    groups: dict[tuple[str, str], dict[str, dict]] = defaultdict(dict)
    for (client, model, route), cell in sorted(latest.items()):
        if "error" not in cell:
            groups[client, model][route] = cell

    routes = ["alone", *COMPETING_ROUTES, "dropin"]
    rows = [["client", "model", *routes, "bound", "cheapest/dropin", "cheapest/bound", "changes the text"]]
    ratios = []
    for (client, model), runs in groups.items():
        competing_costs = [runs[route]["cost_usd"] for route in COMPETING_ROUTES if route in runs]
        if not competing_costs or not {"alone", "dropin"} <= runs.keys():
            continue
        alone, cheapest_usd = runs["alone"], min(competing_costs)
        ratios.append(cheapest_usd / runs["dropin"]["cost_usd"])
        costs = [f"{runs[route]['cost_usd']:.3f}" if route in runs else "" for route in routes]
        ratio_columns = [f"{ratios[-1]:.2f}", f"{cheapest_usd / alone['bound_usd']:.2f}"]
        lossy_routes = [
            route for route, run in runs.items() if run["missing_text_count"] != alone["missing_text_count"]
        ]
        rows.append([client, model, *costs, f"{alone['bound_usd']:.3f}", *ratio_columns, ", ".join(lossy_routes)])
    print_table("Simulated input cost in dollars, at list prices", rows)
    print_failures(list(latest.values()), "client", "model", "route")
    met_count = sum(ratio >= MIN_COST_RATIO for ratio in ratios)
    print_verdict(
        met_count == len(ratios) if ratios else None,
        f"at least {MIN_COST_RATIO}x cheaper than the cheapest competitor: {met_count} of {len(ratios)}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, metavar="FILE", help="the output of real_clients.py --json")
    print_report([cell for path in parser.parse_args().paths for cell in json.loads(path.read_text())["cells"]])


if __name__ == "__main__":
    main()
