"""The CPU time and memory of `harness audit`, on request logs, and on coding agents' logs beside ccusage."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import format_verdict
from session_logs import write_session_logs

AUDIT_COMMAND = [sys.executable, "-m", "harness.cli", "audit", "--json"]
MAX_MEMORY_MEGABYTES = 200
RUN_COUNT = 3
STEP_COUNT = 50
TOOL_COUNT = 40
CONVERSATION_COUNTS = (10, 100)
SCHEMA = {"type": "object", "properties": {"path": {"type": "string", "description": "Where to look. " * 10}}}


def build_log_entry(conversation, step):
    """Return the request of one step. Every tenth step replaces five tools."""
    first_tool_index = step // 10 * 5
    tools = [
        {"name": f"tool_{number}", "input_schema": SCHEMA}
        for number in range(first_tool_index, first_tool_index + TOOL_COUNT)
    ]
    messages = [{"role": "user", "content": f"Task {conversation}."}]
    for earlier_step in range(step):
        call_id = f"toolu_{conversation:08}{earlier_step:08}"
        call = {"type": "tool_use", "id": call_id, "name": "tool_30", "input": {"path": "a.py"}}
        result = {"type": "tool_result", "tool_use_id": call_id, "content": f"{earlier_step} " + "word " * 600}
        messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    body = {"model": "claude-opus-5", "system": "Be careful. " * 500, "tools": tools, "messages": messages}
    return {"time": 1_800_000_000 + 5 * step + conversation / 1000, "body": body}


def measure_command(command, home_directory):
    """Run `command` in an empty environment. Return its JSON output, CPU seconds, wall seconds and peak megabytes."""
    environment = {"HOME": str(home_directory), "PATH": os.environ["PATH"]}
    start = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, cwd=home_directory) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed with wait status {status}.")
    return json.loads(output), usage.ru_utime + usage.ru_stime, time.monotonic() - start, usage.ru_maxrss / 1024


def measure_request_logs(directory):
    log_path = directory / "log.jsonl"
    for conversation_count in CONVERSATION_COUNTS:
        with log_path.open("w") as file:
            for step in range(STEP_COUNT):
                for conversation in range(conversation_count):
                    print(json.dumps(build_log_entry(conversation, step)), file=file)
        _, seconds, _, megabytes = measure_command([*AUDIT_COMMAND, log_path], directory)
        size = f"{conversation_count * STEP_COUNT:,} requests, {log_path.stat().st_size / 2**20:.0f} MB"
        print(f"{size}: {seconds:.1f} s of CPU, {megabytes:.0f} MB of memory")


def measure_session_logs(directory, megabytes, ccusage_path):
    response_count = write_session_logs(directory, megabytes * 10**6)
    print(f"{response_count:,} responses in {megabytes:,} MB of Claude Code and Codex logs")
    commands = {"harness audit": AUDIT_COMMAND}
    if ccusage_path:
        commands["ccusage"] = [ccusage_path.resolve(), "daily", "--offline", "--json"]
    runs = {name: [] for name in commands}
    for _ in range(RUN_COUNT):
        for name, command in commands.items():
            report, *metrics = measure_command(command, directory)
            runs[name].append((report["totals"]["totalCost"] if name == "ccusage" else report["cost"], *metrics))
    medians = {name: [statistics.median(column) for column in zip(*rows, strict=True)] for name, rows in runs.items()}
    for name, (cost, cpu_seconds, wall_seconds, memory) in medians.items():
        print(f"{name}: ${cost:,.2f}, {cpu_seconds:.1f} s of CPU, {wall_seconds:.1f} s in all, {memory:.0f} MB")
    cost, cpu_seconds, _, memory = medians["harness audit"]
    print(f"Under {MAX_MEMORY_MEGABYTES} MB of memory: {format_verdict(memory < MAX_MEMORY_MEGABYTES)}")
    if ccusage_path:
        cost_ratio, cpu_ratio = cost / medians["ccusage"][0], cpu_seconds / medians["ccusage"][1]
        print(f"Total within 1% of ccusage's: {cost_ratio:.4f}x, {format_verdict(abs(cost_ratio - 1) <= 0.01)}")
        print(f"No more CPU time than ccusage: {cpu_ratio:.2f}x, {format_verdict(cpu_ratio <= 1)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["requests", "sessions"], help="measure one kind of log")
    parser.add_argument("--megabytes", type=int, default=100, help="the size of the session logs")
    parser.add_argument("--ccusage", type=Path, metavar="PATH", help="the executable from `npm install ccusage`")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if arguments.only != "sessions":
            measure_request_logs(Path(directory))
        if arguments.only != "requests":
            measure_session_logs(Path(directory), arguments.megabytes, arguments.ccusage)


if __name__ == "__main__":
    main()
