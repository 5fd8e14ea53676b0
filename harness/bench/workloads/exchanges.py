"""Converts a recorded conversation, from a trace, to benchmark steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.bench.plan import CONTINUATION_PROMPT, SECONDS_PER_STEP, WORK_TOOL, BenchStep


@dataclass
class RecordedExchange:
    """One recorded request: its new input text and the model's reply."""

    input_text: str
    output: str
    called: Sequence[str]
    offered: Sequence[str]
    time: float | None = None


def convert_to_steps(exchanges: Sequence[RecordedExchange]) -> list[BenchStep]:
    """Convert `exchanges` to steps. Input after a tool call becomes its result, and other input starts a new turn."""
    steps: list[BenchStep] = []
    previous = None
    for exchange in exchanges:
        prompt = None
        if previous and previous.called:
            steps[-1] = replace(steps[-1], result=exchange.input_text)
        else:
            prompt = exchange.input_text.strip() or CONTINUATION_PROMPT
        offered = tuple(dict.fromkeys([WORK_TOOL["name"], *exchange.offered]))
        output = exchange.output.strip() or "."
        steps.append(BenchStep(offered, output, None, prompt, _compute_pause(previous, exchange)))
        previous = exchange
    return steps


def _compute_pause(previous: RecordedExchange | None, exchange: RecordedExchange) -> float:
    if previous is None or previous.time is None or exchange.time is None:
        return SECONDS_PER_STEP
    return max(exchange.time - previous.time, 0)
