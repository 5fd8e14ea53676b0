"""The speed tables, and the targets."""

import os
import platform

import environments
from output import print_failures, print_table, print_verdict

TOOLS = 200
STEPS = 400
FRAMEWORKS = (*environments.FRAMEWORKS, "litellm-native")
# By competitor: how many times less CPU a step of ours should take, and the clients of which the fastest counts.
TARGETS = {"the fastest cross-provider framework": (30, FRAMEWORKS), "the bare SDK": (5, ("sdk",))}
REFERENCE_IMPORT = "from pydantic_ai import Agent"


def print_report(cells: list[dict], imports: dict[str, float]) -> None:
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}, {os.cpu_count()} cores.")
    print("Each cell: milliseconds of client CPU per step, that as a multiple of ours, and (peak MB of the process).")
    by_api: dict[str, list[dict]] = {}
    for cell in cells:
        by_api.setdefault(f"{cell['api']}, {cell['interface']}", []).append(cell)
    for api, api_cells in by_api.items():
        _print_api_table(api, api_cells)
    print_failures(cells, "api", "interface", "client", "tools", "steps")
    print_table("Start-up, wall milliseconds", [[name, f"{ms:.0f}"] for name, ms in imports.items()])

    print(f"\nTargets, with CPU at {TOOLS} tools and {STEPS} steps")
    for api, api_cells in by_api.items():
        _check_targets(api, api_cells)
    for name in ("import harness", "harness --help"):
        share = imports[name] / imports[REFERENCE_IMPORT]
        print_verdict(share < 0.5, f"`{name}` under half of pydantic-ai's import: {share:.2f}")


def _print_api_table(api: str, cells: list[dict]) -> None:
    ours = {(cell["tools"], cell["steps"]): cell.get("ms") for cell in cells if cell["client"] == "harness"}
    rows: dict[tuple[int, str], list[str]] = {}
    for cell in cells:
        row = rows.setdefault((cell["tools"], cell["client"]), [str(cell["tools"]), cell["client"]])
        row.append(_format_cell(cell, ours.get((cell["tools"], cell["steps"]))))
    depths = dict.fromkeys(cell["steps"] for cell in cells)
    print_table(api, [["tools", "client", *(f"{depth:,} steps" for depth in depths)], *rows.values()])


def _format_cell(cell: dict, our_ms: float | None) -> str:
    if "error" in cell:
        return "not measured"
    figure = f"{cell['ms']:.2f}"
    if our_ms and cell["client"] != "harness":
        figure += f" {cell['ms'] / our_ms:.1f}x"
    return f"{figure} ({cell['peak_mb']:.0f})"


def _check_targets(api: str, cells: list[dict]) -> None:
    target_cells = [cell for cell in cells if (cell["tools"], cell["steps"]) == (TOOLS, STEPS) and "ms" in cell]
    times = {cell["client"]: cell["ms"] for cell in target_cells}
    for competitor, (goal, names) in TARGETS.items():
        target = f"{goal}x below {competitor}, {api}"
        fastest = min(times.keys() & names, key=times.get, default=None)
        if fastest and "harness" in times:
            speedup = times[fastest] / times["harness"]
            print_verdict(speedup >= goal, f"{target}: {speedup:.1f}x ({fastest})")
        elif any(cell["client"] in names for cell in cells):
            print_verdict(None, target)
