"""Kills a journalled agent at random, and inside calls. `python tests/crasher.py 200` is the long form."""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness import Session, Tool, tool
from harness.plugin import hookimpl
from harness.simulator import Call, Reply, Simulator

MODELS = ["claude-opus-5", "gpt-6.2-sol", "gemini-4-hydrogen", "openai-chat:local-model"]


def run_agent(directory, model, connection, dies_in_a_call):
    """Run until killed. `effects` gets a line for each tool run, and `acks` a byte for each event."""
    effects, acks = (os.open(directory / name, os.O_WRONLY | os.O_APPEND | os.O_CREAT) for name in ("effects", "acks"))

    class Acknowledger:
        @hookimpl
        def harness_event(self):
            os.write(acks, b".")

    def act(n: int):
        os.write(effects, f"{n}\n".encode())
        if n % 2:
            session.retract("extra")
        else:
            session.offer("extra")
        if dies_in_a_call:
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.001)

    tools = [tool(act, description="Act."), Tool("extra")]
    if not (directory / "journal").exists():
        Session(model, tools=tools, journal=directory / "journal", **connection).close()
    session = Session.resume(directory / "journal", tools=tools, plugins=[Acknowledger()], **connection)
    session.connect()
    print("ready", flush=True)
    while True:
        session.run("Go on.")
        assert (directory / "effects").stat().st_size or len(session.messages) < 20, "no call ever runs"


def serve_agents():
    """Forks an agent for each line, so that the SDKs are imported once."""
    import anthropic  # noqa: F401
    import genai_prices  # noqa: F401
    import openai  # noqa: F401
    from google import genai  # noqa: F401

    for line in sys.stdin:
        directory, *arguments = json.loads(line)
        if (pid := os.fork()) == 0:
            print(os.getpid(), flush=True)
            run_agent(Path(directory), *arguments)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


def run_crash_test(kill_count, root):
    generator, numbers, totals = random.Random(0), iter(range(10**9)), Counter()
    worker = subprocess.Popen(
        [sys.executable, __file__, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    with Simulator() as sim, worker:

        def respond(prompt):
            n = next(numbers)
            return "Done." if n % 5 == 4 else Reply(calls=[Call("act", {"n": 2 * n}), Call("act", {"n": 2 * n + 1})])

        sim.respond = respond
        for kill in range(kill_count):
            model, directory = MODELS[kill % 4], Path(root) / f"{kill % 4}-{kill // 20}"
            directory.mkdir(exist_ok=True)
            before, dies_in_a_call = read_records(directory), kill % 3 == 0
            (directory / "acks").write_bytes(b"")
            print(json.dumps([str(directory), model, sim.connection, dies_in_a_call]), file=worker.stdin, flush=True)
            pid = int(worker.stdout.readline())
            assert worker.stdout.readline() == "ready\n"
            if not dies_in_a_call:
                # The kill is scheduled by event count, since under load any short delay ends in the same request.
                events, deadline = generator.randint(1, 20), time.monotonic() + 30
                while (directory / "acks").stat().st_size < events and time.monotonic() < deadline:
                    time.sleep(0.001)
                os.kill(pid, signal.SIGKILL)
            assert int(worker.stdout.readline()) == -signal.SIGKILL
            after, runs = read_records(directory), (directory / "effects").read_text().split()
            acknowledged = (directory / "acks").stat().st_size
            assert after[: len(before)] == before, "an earlier event was lost"
            assert len(after) >= len(before) + acknowledged, "an acknowledged event was lost"
            assert len(runs) == len(set(runs)), "a call ran twice"
            assert len(runs) <= sum(b'"began"' in line for line in after), "a call ran before it was journalled"
            totals.update(kills=1, acknowledged=acknowledged, in_a_tool=b'"began"' in b"".join(after[-2:]))
        worker.stdin.close()
        assert [exchange.error for exchange in sim.exchanges if exchange.refused] == []
    return totals


def read_records(directory):
    return (directory / "journal").read_bytes().split(b"\n")[:-1] if (directory / "journal").exists() else []


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve_agents()
    else:
        with tempfile.TemporaryDirectory() as scratch:
            print(dict(run_crash_test(int(sys.argv[1]), scratch)))
