"""The CPU time, latency and size of a store. It needs PostgreSQL on the PATH.

    python benchmarks/stores.py open           Opening a compacted conversation, beside one with only its live part
    python benchmarks/stores.py step PYTHON    A stored step, beside LangGraph's Postgres checkpointer

PYTHON is the interpreter of an environment with langgraph, langgraph-checkpoint-postgres and psycopg[binary].
"""

import contextlib
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import ROOT, format_verdict

sys.path += [str(ROOT / "tests"), str(ROOT / "benchmarks/peers")]
from environments import OFFLINE_ENVIRONMENT
from servers import PostgresServer
from stub import CALL, Stub

from harness import Session, Store, Tool
from harness.runtime.core.persistence import resolve_journal
from harness.stores import text_format

MODEL = "claude-opus-5"
STEPS, MEASURED_STEPS = 400, 100
TURNS, TURNS_PER_SUMMARY, LIVE_TURNS = 2000, 100, (5, 50)
WORDS = Path(__file__).read_text().split()
RESULTS = [" ".join(random.Random(step).choices(WORDS, k=200))[:1000] for step in range(STEPS)]


def build_connection(stub):
    return {"base_url": stub.url, "api_key": "dummy", "platform": "direct"}


# A stored step


def run_harness_agent():
    """Run the equivalent of `stores_langgraph.py` on this library."""
    job = json.loads(input())
    results = iter(job["results"])

    def handle_call(**arguments):
        print(time.process_time(), flush=True)
        input()
        return next(results)

    journal = Store(job["url"])["chat"] if job["url"] else None
    tools = [Tool(CALL.name, "Read.", {"type": "object"}, handle_call)]
    Session(MODEL, tools=tools, journal=journal, max_steps=STEPS + 1, **build_connection(Stub())).run("Go.")


class AgentProcess:
    """An agent subprocess that runs one step for each line on its standard input."""

    def __init__(self, command, url=None, **agent_options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, env=OFFLINE_ENVIRONMENT, text=True, **pipes)
        self.url = url
        self.cpu = self.send_line(
            json.dumps({"url": url, "arguments": CALL.arguments, "results": RESULTS, **agent_options})
        )
        self.steps = []

    def send_line(self, line):
        print(line, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def run_step(self):
        cpu_before, start_time = self.cpu, time.perf_counter()
        self.cpu = self.send_line("")
        self.steps.append((self.cpu - cpu_before, time.perf_counter() - start_time))


def compute_overhead(postgres, stored, plain):
    """The milliseconds of CPU time and of elapsed time that storing adds to a late step, and the tables' megabytes."""
    pairs = list(zip(stored.steps, plain.steps, strict=True))[-MEASURED_STEPS:]
    cpu, elapsed = (statistics.median(one[column] - other[column] for one, other in pairs) for column in (0, 1))
    size = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables WHERE schemaname = current_schema()"
    return 1000 * cpu, 1000 * elapsed, float(postgres.execute_sql(size, stored.url)[0][0]) / 1e6


def print_step_overhead(postgres, python):
    """Interleave the agents' steps, so that background load affects all of them equally."""
    ours, langgraph_command = [sys.executable, __file__, "agent"], [python, ROOT / "benchmarks/stores_langgraph.py"]
    configurations = {
        "harness": (ours, {}),
        "LangGraph, as by default": (langgraph_command, {"durability": "async"}),
        'LangGraph, durability="sync"': (langgraph_command, {"durability": "sync"}),
        'LangGraph, "sync" and DeltaChannel': (langgraph_command, {"durability": "sync", "delta": True}),
    }
    pairs = {
        name: (AgentProcess(command, postgres.create_schema(), **agent_options), AgentProcess(command, **agent_options))
        for name, (command, agent_options) in configurations.items()
    }
    agents = [agent for pair in pairs.values() for agent in pair]
    try:
        for step in range(STEPS):
            for agent in random.Random(step).sample(agents, len(agents)):
                agent.run_step()
        rows = {name: compute_overhead(postgres, *pair) for name, pair in pairs.items()}
    finally:
        for agent in agents:
            agent.process.kill()

    print(f"What storing adds to a step, over the last {MEASURED_STEPS} of {STEPS}. The aim is 5x less than LangGraph.")
    for name, row in rows.items():
        cpu, elapsed, size = (figure / ours for figure, ours in zip(row, rows["harness"], strict=True))
        print(f"{name:36} CPU {row[0]:.2f} ms, elapsed {row[1]:.2f} ms, {row[2]:.1f} MB")
        if name != "harness":
            print(
                f"{'':36} {cpu:.1f}x {format_verdict(cpu >= 5)}, "
                f"{elapsed:.1f}x {format_verdict(elapsed >= 5)}, {size:.1f}x"
            )


# Opening


def run_turns(session, stub, turns):
    for turn in range(1, turns + 1):
        session.run(f"Question {turn}.")
        if turn % TURNS_PER_SUMMARY == 0:
            stub.finishing = True
            session.compact()


def write_journal(text, location):
    """Write `text` to the journal at `location`, in the same batches as a session would."""
    position, batch = 0, []
    with contextlib.closing(resolve_journal(location)) as journal:
        journal.create()
        for record in text_format.loads(text).records:
            batch.append(record)
            if record.type in ("planned", "progressed"):
                journal.append_records(position, batch)
                position, batch = position + len(batch), []
        journal.append_records(position, batch)


def measure_open_milliseconds(locations, options):
    """The median CPU time of `resume` and `close` for each of `locations`, from interleaved samples."""
    times = [[] for _ in locations]
    for _ in range(41):
        for location, samples in zip(locations, times, strict=True):
            start_time = time.process_time()
            Session.resume(location, **options).close()
            samples.append(1000 * (time.process_time() - start_time))
    return map(statistics.median, times)


def print_open_times(stub, postgres, directory):
    def handle_call(**arguments):
        stub.finishing = True
        return RESULTS[0]

    options = {"tools": [Tool(CALL.name, "Read.", {"type": "object"}, handle_call)], **build_connection(stub)}
    with Session(MODEL, **options) as session:
        run_turns(session, stub, TURNS)
        compacted = session.dumps()
    kinds = {
        "file": directory.joinpath,
        "SQLite": Store(f"sqlite:///{directory}/store.db").__getitem__,
        "PostgreSQL": Store(postgres.create_schema()).__getitem__,
    }
    print(f"CPU time to open {TURNS:,} compacted turns, each with a call. The aim is at most twice the live part's.")
    for live in LIVE_TURNS:
        with Session.loads(compacted, **options) as long, Session(MODEL, **options) as short:
            run_turns(long, stub, live)
            run_turns(short, stub, live)
        for kind, get_location in kinds.items():
            locations = [get_location(f"long-{live}"), get_location(f"short-{live}")]
            write_journal(long.dumps(), locations[0])
            write_journal(short.dumps(), locations[1])
            long_ms, short_ms = measure_open_milliseconds(locations, options)
            summary = f"{long_ms:.1f} ms against {short_ms:.1f} ms, {long_ms / short_ms:.2f}x"
            print(f"{kind:10} {live:2} live turns: {summary}, {format_verdict(long_ms <= 2 * short_ms)}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["open"]:
            with PostgresServer() as server, tempfile.TemporaryDirectory() as scratch:
                print_open_times(Stub(), server, Path(scratch))
        case ["step", interpreter]:
            with PostgresServer(fsync=True) as server:
                print_step_overhead(server, interpreter)
        case ["agent"]:
            run_harness_agent()
        case _:
            sys.exit(__doc__)
