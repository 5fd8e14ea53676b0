"""The total cost of long recorded runs, with and without compaction timed by price, on the simulator.

    python benchmarks/long_runs.py [--peers] [--model MODEL]... [TRACE]...

Each trace is replayed with its own texts and pauses. A compaction gets a 3,000-token summary, and is followed by three
extra steps in which the model reads 15,000 tokens again. `--peers` also replays the longest run through LangChain and
pydantic-ai with their own trimming at its defaults. They are charged no re-reading for what they trim.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import deque
from decimal import Decimal
from pathlib import Path

from common import DATA_DIRECTORY, ROOT

from harness import Session, Tool
from harness.bench.plan import WORK_TOOL
from harness.bench.workloads.trace import read_trace
from harness.planning.pricing import prices
from harness.simulator import Call, Reply, Simulator, chars_per_token

MODELS = ("claude-opus-5", "claude-sonnet-5", "gpt-6.2-sol", "gemini-4-hydrogen")
PEERS = ("langchain", "pydantic-ai")
SUMMARY_TOKENS = 3_000
REREAD_STEPS, REREAD_TOKENS = 3, 15_000
REREAD = -1


def build_filler_text(tokens, model):
    return "text " * round(tokens * chars_per_token(model) / 5)


class ReplayedModel:
    """Replays the recorded model's replies, and sums the cost from the simulator's token counts."""

    def __init__(self, simulator, plan, model):
        self.simulator, self.steps, self.model = simulator, plan.steps, model
        self.pending_steps = deque(range(len(self.steps)))
        self.cost_usd, self.compactions = Decimal(0), 0
        simulator.reset()
        simulator.respond = self.respond_to_prompt

    def respond_to_prompt(self, prompt):
        self.add_exchange_costs()
        if "Summarise the conversation so far" in prompt.last_user_text and prompt.blocks[-1].kind != "result":
            self.compactions += 1
            self.pending_steps.extendleft([REREAD] * REREAD_STEPS)
            return Reply(build_filler_text(SUMMARY_TOKENS, self.model))
        number = self.pending_steps.popleft()
        if number == REREAD:
            return Call("work", {"step": REREAD})
        if number + 1 < len(self.steps):
            self.simulator.clock.advance(self.steps[number + 1].pause)
        step = self.steps[number]
        return Reply(step.output) if step.result is None else Call("work", {"step": number, "input": step.output})

    def add_exchange_costs(self):
        for exchange in self.simulator.exchanges:
            if exchange.error:
                raise RuntimeError(exchange.error)
            usage = exchange.usage
            rates = prices.lookup_prices(exchange.prompt.api, self.model).get_rates(exchange.prompt.tokens)
            short_write = usage.cache_write - usage.long_write
            self.cost_usd += usage.input * rates.input + usage.cache_read * rates.cache_read
            self.cost_usd += short_write * rates.cache_write + usage.long_write * rates.long_write
            self.cost_usd += usage.output * rates.output
        self.simulator.exchanges.clear()

    def compute_total_cost(self):
        self.add_exchange_costs()
        if self.pending_steps:
            raise RuntimeError(f"The client stopped with {len(self.pending_steps)} steps left.")
        return self.cost_usd


def build_job(plan, model):
    """Return the client's input as JSON data. The last result is that of a re-read step."""
    schema = {"type": "object", "properties": {"step": {"type": "integer"}, "input": {"type": "string"}}}
    return {
        "model": model,
        "system": plan.system,
        "tools": [
            {**WORK_TOOL, "parameters": schema},
            *(tool for tool in plan.tools if tool["name"] != WORK_TOOL["name"]),
        ],
        "prompts": [step.prompt for step in plan.steps if step.prompt],
        "results": [*(step.result for step in plan.steps), build_filler_text(REREAD_TOKENS / REREAD_STEPS, model)],
    }


def replay_in_session(simulator, plan, model, auto_compact):
    replayed_model, job = ReplayedModel(simulator, plan, model), build_job(plan, model)
    tools = [Tool(**tool, handler=lambda step, **_: job["results"][step]) for tool in job["tools"]]
    options = {"system": plan.system, "max_steps": 10_000, "auto_compact": auto_compact, "clock": simulator.clock}
    with Session(model, tools=tools, **options, **simulator.connection) as session:
        for prompt in job["prompts"]:
            session.run(prompt)
    return replayed_model.compute_total_cost(), replayed_model.compactions


def replay_in_peer(simulator, plan, model, peer):
    sys.path.insert(0, str(ROOT / "benchmarks" / "peers"))
    import environments

    replayed_model = ReplayedModel(simulator, plan, model)
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump({**build_job(plan, model), "url": simulator.url}, file)
        file.flush()
        command = [environments.get_interpreter(peer), Path(__file__).with_name("long_runs_peer.py"), peer, file.name]
        subprocess.run(command, env=environments.OFFLINE_ENVIRONMENT, check=True)
    return replayed_model.compute_total_cost()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("traces", nargs="*", type=Path, default=sorted((DATA_DIRECTORY / "long-traces").glob("*.json")))
    parser.add_argument("--model", action="append")
    parser.add_argument("--peers", action="store_true")
    arguments = parser.parse_args()
    plans = [read_trace(path) for path in arguments.traces]
    if not plans:
        sys.exit("Pass a TRACE argument: there are no traces in ../shared/data/long-traces.")
    longest = max(plans, key=lambda plan: len(plan.steps))

    with Simulator() as simulator:
        for model in arguments.model or MODELS:
            print(model, flush=True)
            for plan in plans:
                uncompacted_cost, _ = replay_in_session(simulator, plan, model, auto_compact=False)
                compacted_cost, count = replay_in_session(simulator, plan, model, auto_compact="cheapest")
                bills = f"${uncompacted_cost:.2f} never, ${compacted_cost:.2f} with {count} compactions"
                print(
                    f"  {plan.name:34} {len(plan.steps):3} steps  "
                    f"{uncompacted_cost / compacted_cost:.2f}x cheaper: {bills}",
                    flush=True,
                )
                if arguments.peers and plan is longest and not model.startswith("gemini"):
                    for peer in PEERS:
                        peer_cost = replay_in_peer(simulator, plan, model, peer)
                        print(
                            f"    {peer_cost / compacted_cost:.2f}x cheaper than {peer}: ${peer_cost:.2f}", flush=True
                        )


if __name__ == "__main__":
    main()
