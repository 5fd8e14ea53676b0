"""The cost targets, on the simulator."""

import argparse
import statistics
from itertools import pairwise
from pathlib import Path

from common import format_verdict

from harness.bench import runner, suite
from harness.bench.workloads.spec import Workload, build_plan, read_workload
from harness.simulator import chars_per_token

TIMES_CHEAPER = 2
OVER_FREE_CHANGES = 1.05
OVER_HINDSIGHT_MEAN = 1.03
OVER_HINDSIGHT_WORST = 1.25
FORKS_TIMES_CHEAPER = 3

SAFE_STRATEGIES = ("native", "reveal", "mask", "notice", "resend")
WORKLOADS = ("catalog", "consent", "fan-out", "long-chat", "no-change", "phases", "rate-limit", "shed", "short")
FAN_OUT_PARENT_STEPS = 3


def build_phase_plan(model, tool_sets, *, mid_loop):
    """84 steps of about 1,300 tokens on an 8,000-token start, with 12 evenly spaced changes of 480 tokens of tools."""
    boundaries = [round(84 * n / 13) for n in range(14)]
    stretches = [
        {"tools": [f"set{n % tool_sets}"], "steps": end - start, "mid_loop": mid_loop}
        for n, (start, end) in enumerate(pairwise(boundaries))
    ]
    tools = {f"set{n}": {"count": 3, "tokens": 160} for n in range(tool_sets)}
    spec = Workload(system=6300, prompt=1130, result=1130, output=150, tools=tools, stretches=stretches)
    return build_plan("mid-loop" if mid_loop else "between turns", spec, chars_per_token=chars_per_token(model))


def compare_strategies(plan, model, hit_rate=1.0):
    """Print one row, and return the cells of `auto` and `resend`."""
    cells = [runner.simulate_plan(plan, model, strategy, hit_rate) for strategy in ("auto", "resend", "free")]
    auto, resend, _ = suite.add_baseline_ratios(cells)
    label = f"{model}, {plan.name}" if hit_rate == 1 else f"{model}, {hit_rate:.0%} hits, {plan.name}"
    cheaper, over = auto.resend_cost_ratio, auto.ratio_to_free
    print(
        f"  {label:44} ${auto.input_cost:.2f} against ${resend.input_cost:.2f}",
        f"{cheaper:.2f}x {format_verdict(cheaper >= TIMES_CHEAPER):6}",
        f"{over:.3f}x {format_verdict(over <= OVER_FREE_CHANGES)}",
        sep="  ",
    )
    return auto, resend


def print_comparison(title, tool_sets):
    """Print the table, and return each model's cells for changes in mid-loop."""
    print(
        f"{title}: input dollars of auto and resend, times cheaper (>= {TIMES_CHEAPER}), "
        f"times free changes (<= {OVER_FREE_CHANGES})"
    )
    pairs = []
    for model in suite.DEFAULT_MODELS:
        compare_strategies(build_phase_plan(model, tool_sets, mid_loop=False), model)
        pairs.append(compare_strategies(build_phase_plan(model, tool_sets, mid_loop=True), model))
    best_effort = suite.DEFAULT_MODELS[-1]
    for mid_loop in (False, True):
        compare_strategies(build_phase_plan(best_effort, tool_sets, mid_loop=mid_loop), best_effort, hit_rate=0.98)
    return pairs


def run_builtin_workloads():
    """For each workload and model, its cells by strategy."""
    strategies = ("auto", *SAFE_STRATEGIES)
    jobs = [job for job in suite.build_jobs(WORKLOADS, strategies=strategies) if job.strategy in strategies]
    rows = {}
    for cell in suite.run_simulated_jobs(jobs):
        rows.setdefault((cell.workload, cell.model), {})[cell.strategy] = cell
    return rows


def compute_cost_ratio(cell, other):
    return float(other.input_cost / cell.input_cost)


def print_against_resend(rows):
    print("Shipped workloads: times cheaper than resend, on", ", ".join(suite.DEFAULT_MODELS))
    for workload in WORKLOADS:
        own = [rows[workload, model] for model in suite.DEFAULT_MODELS]
        print(f"  {workload:12}", *(f"{compute_cost_ratio(row['auto'], row['resend']):.2f}x" for row in own))


def print_against_hindsight(rows):
    excess = {}
    for key, row in rows.items():
        excess[key] = max(compute_cost_ratio(row[name], row["auto"]) for name in SAFE_STRATEGIES if name in row)
    mean = statistics.geometric_mean(excess.values())
    worst = max(excess, key=excess.get)
    print(
        "auto over the best fixed strategy in hindsight:",
        f"geometric mean {mean:.3f}x ({format_verdict(mean <= OVER_HINDSIGHT_MEAN)}),",
        f"worst {excess[worst]:.2f}x on {worst} ({format_verdict(excess[worst] <= OVER_HINDSIGHT_WORST)})",
    )


def print_pruning_and_forks(rows):
    def compute_fork_cost(cell):
        return cell.cumulative_input_costs[-1] - cell.cumulative_input_costs[FAN_OUT_PARENT_STEPS - 1]

    for model in suite.DEFAULT_MODELS:
        shed, fan_out = rows["shed", model], rows["fan-out", model]
        keeping = shed.get("native") or shed["reveal"]
        shedding = compute_cost_ratio(shed["auto"], keeping)
        forking = compute_fork_cost(fan_out["resend"]) / compute_fork_cost(fan_out["auto"])
        print(
            f"  {model:18} shed: {shedding:.2f}x cheaper than {keeping.strategy} ({format_verdict(shedding > 1)});",
            f"8 forks: {forking:.2f}x cheaper than 8 copies ({format_verdict(forking >= FORKS_TIMES_CHEAPER)})",
        )


def print_permanent_retraction():
    plan = build_plan(*read_workload("shed-for-good"))
    ratios = []
    for model in suite.DEFAULT_MODELS:
        auto, resend = (runner.simulate_plan(plan, model, strategy) for strategy in ("auto", "resend"))
        ratios.append(f"{compute_cost_ratio(auto, resend):.2f}x")
    print("shed-for-good, times cheaper than resend:", *ratios)


def render_chart(pairs):
    """The README's chart, as SVG: for each model, a bar for `resend` above one for `auto`."""
    max_cost = max(resend.input_cost for _, resend in pairs)

    def render_bar(cell, y, colour, remark=""):
        width = 400 * cell.input_cost / max_cost
        label = f"{cell.strategy} ${cell.input_cost:.2f}{remark}"
        return [
            f'<rect x="150" y="{y}" width="{width:.0f}" height="16" fill="{colour}"/>',
            f'<text x="{156 + width:.0f}" y="{y + 13}">{label}</text>',
        ]

    lines = [
        '<svg xmlns="http://www.w3.org/2000/svg" width="680" height="256" font-family="sans-serif" font-size="13">',
        '<rect width="680" height="256" fill="#fff"/>',
        '<text x="10" y="24" font-weight="bold">Input cost: 84 steps, 3 tool sets in turn (simulated)</text>',
    ]
    for index, (auto, resend) in enumerate(pairs):
        y = 44 + 52 * index
        lines.append(f'<text x="10" y="{y + 22}">{auto.model}</text>')
        lines += render_bar(resend, y, "#c2410c")
        lines += render_bar(auto, y + 19, "#0b6e4f", f", {auto.resend_cost_ratio:.2f}x cheaper")
    return "\n".join([*lines, "</svg>\n"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the README's chart")
    arguments = parser.parse_args()

    pairs = print_comparison("Cycling plan, edit, review", tool_sets=3)
    print_comparison("For comparison, with new tools at every change", tool_sets=13)
    rows = run_builtin_workloads()
    print_against_resend(rows)
    print_against_hindsight(rows)
    print_pruning_and_forks(rows)
    print_permanent_retraction()
    if arguments.chart:
        arguments.chart.write_text(render_chart(pairs), encoding="utf-8")


if __name__ == "__main__":
    main()
