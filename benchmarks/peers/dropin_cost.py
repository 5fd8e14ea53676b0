"""The simulated input cost of each framework's portable technique, alone and through the drop-in."""

import sys
from dataclasses import dataclass

import cost
import environments
import runs
import techniques
from output import print_failures, print_table, print_verdict

NEAR_SESSION, NEAR_SESSION_WORKLOADS = 1.05, ("phases", "catalog", "consent")
MAX_COST_RATIO, EXEMPT_WORKLOADS = 1.02, ("shed", "shed-for-good")
CHEAPER_BY_DEFAULT, DEFAULT_WORKLOAD = 4, "phases"


def measure_client(client: str, model: str, workloads: list[str]) -> list[dict]:
    plans = runs.build_plans(model, workloads)
    if client == "harness":
        return [{"workload": plan.name, **runs.run_session(model, plan)} for plan in plans]

    cells = []
    with environments.start_worker(client) as worker:
        for plan in plans:
            ttls: list[str | None] = ["5m"]
            if techniques.APIS[model] == "anthropic" and plan.name == DEFAULT_WORKLOAD:
                ttls.append(None)  # Claude caches nothing unless it is asked to, and by default no framework asks.
            for ttl in ttls:
                for dropin in (False, True):
                    metrics = runs.run_peer(worker, model, plan, ttl=ttl, dropin=dropin)
                    cells.append({"workload": plan.name, "ttl": ttl, "dropin": dropin, **metrics})
                    print(client, model, cells[-1], file=sys.stderr)
    return cells


@dataclass(frozen=True, order=True)
class Row:
    """One framework's dollars on one workload and model."""

    workload: str
    model: str
    client: str
    alone: float
    through: float
    session: float
    estimated_saving: float

    @property
    def name(self) -> str:
        return f"{self.workload}, {self.model}, {self.client}"

    def format_columns(self) -> list[str]:
        dollars = [f"{amount:.4f}" for amount in (self.alone, self.through, self.session)]
        ratios = [f"{self.through / self.alone:.3f}", f"{self.through / self.session:.3f}"]
        savings = [f"{self.alone - self.through:.4f}", f"{self.estimated_saving:.4f}"]
        return [self.workload, self.model, self.client, *dollars, *ratios, *savings]


def build_rows(cells: list[dict], ttl: str | None) -> list[Row]:
    sessions, alone, through = {}, {}, {}
    for cell in cells:
        if "error" in cell:
            continue
        key = (cell["workload"], cell["model"], cell["client"])
        if cell["client"] == "harness":
            sessions[key[:2]] = cell["dollars"]
        elif cell["ttl"] == ttl and cell["dropin"]:
            through[key] = cell
        elif cell["ttl"] == ttl:
            alone[key] = cell["dollars"]

    rows = []
    for key, cell in through.items():
        if key in alone and key[:2] in sessions:
            rows.append(Row(*key, alone[key], cell["dollars"], sessions[key[:2]], cell["estimated_saving"]))
    return sorted(rows)


def check_at_most(limit: float, description: str, ratios: dict[str, float]) -> None:
    misses = {name: ratio for name, ratio in ratios.items() if ratio > limit}
    print_verdict(
        not misses if ratios else None, f"at most {limit}x {description}: {len(ratios) - len(misses)} of {len(ratios)}"
    )
    for name, ratio in misses.items():
        print(f"            {name}: {ratio:.3f}x")


def print_report(cells: list[dict]) -> None:
    caching, default = build_rows(cells, "5m"), build_rows(cells, None)
    header = ["workload", "model", "framework", "alone", "through", "Session"]
    header += ["through/alone", "through/Session", "saved", "estimated"]
    print("Simulated input dollars at list prices. The last column is the saving that the proxy itself reports.")
    print_table("With the framework's caching switched on", [header, *(row.format_columns() for row in caching)])
    print_table(
        "On Claude, with the framework's default settings", [header, *(row.format_columns() for row in default)]
    )
    print_failures(cells, "workload", "model", "client", "ttl", "dropin")

    print("\nTargets")
    named = [
        row for row in caching if row.workload in NEAR_SESSION_WORKLOADS and techniques.APIS[row.model] != "gemini"
    ]
    check_at_most(NEAR_SESSION, "a Session's cost", {row.name: row.through / row.session for row in named})
    ratios = {row.name: row.through / row.alone for row in caching if row.workload not in EXEMPT_WORKLOADS}
    check_at_most(MAX_COST_RATIO, "the cost without the drop-in", ratios)
    for row in default:
        lead = row.alone / row.through
        print_verdict(lead >= CHEAPER_BY_DEFAULT, f"{CHEAPER_BY_DEFAULT}x cheaper by default, {row.name}: {lead:.2f}x")


if __name__ == "__main__":
    print_report(cost.run_measurements(measure_client, environments.FRAMEWORKS, __doc__))
