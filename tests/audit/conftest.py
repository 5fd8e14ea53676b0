"""Fixtures that write request logs."""

import json
from itertools import count

import pytest
from agents import AGENTS
from audit_support import compute_simulator_cost

from harness.dropin import RequestOptimizer
from harness.dropin.clients import create_client
from harness.simulator import Call


@pytest.fixture
def record_run(sim, tmp_path):
    """Run an agent through an official SDK with one tool list per step, and return its record's path and its cost."""
    run_numbers = count()

    def record_run(kind, tool_lists, *, mend=False, stream=False, before_step=None, **options):
        sim.reset()
        sim.respond = lambda prompt: Call("a", {"file.path": "word " * 400})
        record = tmp_path / f"run-{next(run_numbers)}.jsonl"
        agent_class, model = AGENTS[kind]
        with create_client(
            RequestOptimizer(platform="direct", clock=sim.clock, record=record, mend=mend), verify=False
        ) as client:
            agent = agent_class(model, sim.url, client, **options)
            for step, tools in enumerate(tool_lists):
                sim.clock.advance(5)
                if before_step:
                    before_step(agent, step)
                agent.run_step(tools, None if step else "Fix it.", stream=stream)
        return record, compute_simulator_cost(sim)

    return record_run


@pytest.fixture
def write_log(tmp_path):
    def write_log(*lines):
        path = tmp_path / "log.jsonl"
        path.write_text("".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines), "utf-8")
        return path

    return write_log
