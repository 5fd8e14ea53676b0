"""Replays a workload on the simulator, through this library or through a peer, and validates the run."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import techniques
from environments import Worker
from validation import validate_run

from harness.bench import runner, suite
from harness.bench.driver import build_scripted_reply
from harness.bench.plan import BenchPlan
from harness.dropin import RequestOptimizer
from harness.dropin.proxy import ProxyServer
from harness.simulator import Fault, Simulator


def build_plans(model: str, workloads: list[str]) -> list[BenchPlan]:
    return [job.plan for job in suite.build_jobs(workloads, [model]) if job.strategy == "auto"]


def run_session(model: str, plan: BenchPlan, *, predeclare: bool = False) -> dict:
    simulator = runner.get_shared_simulator()
    simulator.keep = True
    if error := runner.simulate_plan(plan, model, "auto", predeclare=predeclare).error:
        return {"error": error}
    return validate_run(plan, techniques.APIS[model], model, simulator.exchanges)


def run_peer(
    worker: Worker,
    model: str,
    plan: BenchPlan,
    *,
    technique: str = techniques.PORTABLE,
    ttl: str | None = "5m",
    dropin: bool = False,
) -> dict:
    """With no `ttl`, the peer keeps its default settings for caching. With `dropin`, its base URL is the proxy's."""
    api, steps = techniques.APIS[model], plan.steps
    scripts = [techniques.build_script(plan, conversation, api, technique) for conversation in plan.conversations]
    if techniques.lacks_allow_list(worker.name, api):
        scripts = [techniques.add_notices(script) for script in scripts]

    def respond_to_prompt(prompt):
        number = len(simulator.exchanges)
        if number >= len(steps):
            return Fault(400, "The plan has no more steps.")
        if number + 1 < len(steps):  # This request already has its time, so the next one's pause can begin.
            simulator.clock.advance(steps[number + 1].pause)
        return build_scripted_reply(steps[number])

    with Simulator(respond=respond_to_prompt) as simulator, ExitStack() as stack:
        optimizer = RequestOptimizer(platform="direct", clock=simulator.clock)
        url = stack.enter_context(run_proxy(optimizer, simulator.url)) if dropin else simulator.url
        job = {"url": url, "api": api, "model": model, "technique": technique, "ttl": ttl}
        failure = worker.run_job({**job, "conversations": scripts, "system": plan.system, "tools": plan.tools})
    if failure:
        return failure
    metrics = validate_run(plan, api, model, simulator.exchanges)
    if dropin:
        metrics["estimated_saving"] = float(optimizer.tally.unmodified_cost - optimizer.tally.cost)
    return metrics


@contextmanager
def run_proxy(optimizer: RequestOptimizer, upstream: str) -> Iterator[str]:
    """Yield the URL of a proxy that runs in this process, so that it shares the simulator's clock."""
    server = ProxyServer(optimizer, upstream=upstream)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield server.url
    finally:
        server.should_exit = True
        thread.join()
