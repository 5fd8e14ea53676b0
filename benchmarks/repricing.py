"""Whether the audit's range for a model covers a real run on that model, on the simulator.

    python benchmarks/repricing.py [WORKLOAD | TRACE.json]...

Each workload and trace runs on every model. Each run's journal is then audited, and repriced on every model.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from common import DATA_DIRECTORY

from harness.audit import audit_log, rank_models
from harness.audit.logs import read_logs
from harness.audit.ranking.candidate import DEFAULT_MODELS, resolve_simulated_model
from harness.bench.driver import PlanDriver
from harness.bench.workloads.spec import build_plan, read_workload
from harness.bench.workloads.trace import read_trace
from harness.simulator import Simulator

MODELS = (*DEFAULT_MODELS, "claude-haiku-4-5", "gpt-5.4")
WORKLOADS = ("phases", "consent", "long-chat", "short")


def run_and_audit(simulator, plan, model):
    """Return the cost of `plan` on `model`, and the audit of its journals."""
    simulator.reset()
    driver = PlanDriver(plan, simulator)
    simulator.respond = driver.build_reply
    driver.run_plan(model, {**simulator.connection, "clock": simulator.clock})
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"{index}.json") for index in range(len(driver.sessions))]
        for path, session in zip(paths, driver.sessions, strict=True):
            path.write_text(session.dumps())
        with read_logs(paths) as log:
            return driver.total_cost, audit_log(log)


def main():
    sources = sys.argv[1:] or [*WORKLOADS, *map(str, sorted(DATA_DIRECTORY.glob("traces/*.json")))]
    plans = [
        read_trace(Path(name), []) if name.endswith(".json") else build_plan(*read_workload(name)) for name in sources
    ]
    candidates = [resolve_simulated_model(model, {}) for model in MODELS]
    results = {"own model": [], "other models": []}
    with Simulator(keep=False) as simulator:
        for plan in plans:
            runs = {model: run_and_audit(simulator, plan, model) for model in MODELS}
            for source, (_, report) in runs.items():
                for ranked in rank_models(report, candidates).models:
                    cost, (low, expected, high) = runs[ranked.name][0], ranked.cost
                    group = results["own model" if ranked.name == source else "other models"]
                    group.append((low <= cost <= high, abs(expected / cost - 1)))
                    if not low <= cost <= high:
                        print(f"{plan.name}, {source} on {ranked.name}: {cost:.4f}, outside {low:.4f} to {high:.4f}")
    for name, group in results.items():
        covered, errors = zip(*group, strict=True)
        print(f"{name}: {sum(covered)} of {len(group)} in range, median error {statistics.median(errors):.1%}")


if __name__ == "__main__":
    main()
