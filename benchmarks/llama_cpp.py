"""Time to the first token after a tool change on a real llama.cpp server: `llama_cpp.py http://127.0.0.1:8080/v1`.

Start the server as docs/guides/local-models.md shows, with one slot. After 2,000 tokens of history, each round offers
a tool and asks for it, then retracts an equivalent tool and asks for that one, which the model must not call.
"""

import argparse
import functools
import os
import statistics
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from common import format_verdict

from harness import ReasoningDelta, Session, TextDelta, Tool
from harness.plugin import ArgumentsDelta

ORDERS = " ".join(f"Order {1000 + n} was for {n % 7 + 1} boxes and shipped on day {n % 28 + 1}." for n in range(105))
TARGET_SPEEDUP = 10


class Round(NamedTuple):
    """A tool that is offered late, and the equivalent tool that is offered from the start and then retracted."""

    late_tool: str
    other_tool: str
    subject: str


ROUNDS = (
    Round("get_weather", "weather_report", "weather"),
    Round("get_population", "population_report", "population"),
    Round("get_local_time", "local_time_report", "local time"),
)


class TurnResult(NamedTuple):
    """The prompt tokens that the server processed for a turn's first reply, its latency, and the tools it called."""

    processed_tokens: int
    first_token_seconds: float
    discarded_count: int
    called_tools: list[str]


def build_tool(name, subject):
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    return Tool(name, f"Get the {subject} of a city.", parameters, lambda city: f"The {subject} of {city} is unknown.")


def read_cpu_seconds(pid):
    user_ticks, system_ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


def measure_turn(session, prompt, clock):
    request_index, message_index, start = len(session.requests), len(session.messages), clock()
    deltas = (TextDelta, ReasoningDelta, ArgumentsDelta)
    arrivals = [clock() for event in session.stream(prompt) if isinstance(event, deltas)]
    requests = session.requests[request_index:]
    return TurnResult(
        requests[0].bill.usage.input,
        arrivals[0] - start,
        sum(request.purpose == "discarded" for request in requests),
        [call.name for message in session.messages[message_index:] for call in message.calls],
    )


def measure_strategy(url, strategy, rounds, clock):
    """Return the result of each round's turn, by the kind of change that preceded it."""
    tools = [build_tool(round.other_tool, round.subject) for round in ROUNDS]
    # The random prefix prevents cache hits on entries from earlier runs.
    system = f"Run {os.urandom(4).hex()}. Answer in one short sentence."
    options = {"base_url": url, "max_tokens": 48, "options": {"temperature": 0}, "timeout": 3600}
    turns = defaultdict(list)
    with Session("llama-cpp:local", tools=tools, system=system, strategy=strategy, **options) as session:
        session.run(f"{ORDERS} Now just say hello.")
        for round in rounds:
            session.offer(build_tool(round.late_tool, round.subject))
            turns["first offer"].append(measure_turn(session, f"Use {round.late_tool} for Paris.", clock))
            session.retract(round.other_tool)
            turns["retraction"].append(measure_turn(session, f"Use {round.other_tool} for Oslo.", clock))
    return turns


def main(url, rounds, clock):
    under_auto, under_resend = (
        measure_strategy(url, "auto", rounds, clock),
        measure_strategy(url, "resend", rounds, clock),
    )
    for kind, auto_turns in under_auto.items():
        (auto_tokens, auto_seconds), (resend_tokens, resend_seconds) = (
            (
                statistics.median(turn.processed_tokens for turn in turns),
                statistics.median(turn.first_token_seconds for turn in turns),
            )
            for turns in (auto_turns, under_resend[kind])
        )
        speedup = resend_seconds / auto_seconds
        print(
            f"{kind:11}  tokens processed: {auto_tokens} against {resend_tokens}; first token: {auto_seconds:.2f} s "
            f"against {resend_seconds:.2f} s, {speedup:.1f}x sooner. "
            f"At least {TARGET_SPEEDUP}x: {format_verdict(speedup >= TARGET_SPEEDUP)}"
        )
    pairs = [pair for turns in under_auto.values() for pair in zip(rounds, turns, strict=True)]
    right_count = sum(turn.called_tools[:1] == [round.late_tool] for round, turn in pairs)
    print(f"Turns that called the right tool first: {right_count} of {len(pairs)}")
    print(f"One request for each reply: {format_verdict(not any(turn.discarded_count for _, turn in pairs))}")
    retractions = zip(rounds, under_auto["retraction"], strict=True)
    is_obeyed = not any(round.other_tool in turn.called_tools for round, turn in retractions)
    print(f"No call to a retracted tool: {format_verdict(is_obeyed)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("--pid", type=int, help="measure this server process's CPU time, on a busy Linux machine")
    parser.add_argument("--rounds", type=int, choices=range(1, len(ROUNDS) + 1), default=len(ROUNDS))
    arguments = parser.parse_args()
    clock = functools.partial(read_cpu_seconds, arguments.pid) if arguments.pid else time.perf_counter
    main(arguments.url, ROUNDS[: arguments.rounds], clock)
