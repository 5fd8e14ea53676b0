"""Executes a plan through real sessions, against the simulator's scripted model or a live model."""

import secrets
import time
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from harness import Session, Tool, current_session
from harness.bench.plan import CONTINUATION_PROMPT, WORK_TOOL, BenchPlan, BenchStep
from harness.simulator import Call, Prompt, Reply, Simulator

# Live requests have their own latency, so a live run sleeps only for pauses longer than this.
MAX_SKIPPED_PAUSE_SECONDS = 60
# A live model may make calls that the plan does not have.
MAX_EXTRA_STEPS = 10
CALL_INSTRUCTION = "\nCall `work` once now."
STOP_INSTRUCTION = "\nCall nothing now, and answer in one sentence."


def build_scripted_reply(step: BenchStep) -> Reply:
    """Return the simulated model's reply for `step`."""
    if step.result is None:
        return Reply(step.output, thinking_tokens=step.reasoning_tokens)
    return Reply(calls=[Call(WORK_TOOL["name"], {"input": step.output})], thinking_tokens=step.reasoning_tokens)


class PlanDriver:
    """Acts as the application that executes `plan`. If `simulator` is None, the model is live."""

    def __init__(self, plan: BenchPlan, simulator: Simulator | None) -> None:
        self.plan = plan
        self.simulator = simulator
        self.sessions: list[Session] = []
        self._steps: list[BenchStep] = []
        self._step_index = 0

    @property
    def total_cost(self) -> Decimal:
        """The cost of all sessions so far, in US dollars."""
        return sum((session.cost or Decimal(0) for session in self.sessions), Decimal(0))

    def build_reply(self, prompt: Prompt) -> Reply:
        """Return the reply for the current step. This is the simulator's response callback."""
        return build_scripted_reply(self._steps[self._step_index])

    def run_plan(self, model: str, options: Mapping[str, Any], budget: Decimal | None = None) -> None:
        """Run each conversation in its own session. `budget` limits their total cost."""
        tools = self._build_tools()
        for steps in self.plan.conversations:
            remaining_budget = None if budget is None else max(budget - self.total_cost, Decimal(0))
            session = Session(
                model,
                tools=tools,
                offered=steps[0].offered,
                system=self.plan.system,
                max_steps=len(steps) + MAX_EXTRA_STEPS,
                budget=remaining_budget,
                **options,
            )
            self.sessions.append(session)
            with session:
                self._run_conversation(session, steps)

    def _build_tools(self) -> list[Tool]:
        description = WORK_TOOL["description"]
        if self.simulator is None:  # A random suffix prevents cache hits between live runs.
            description += f" ({secrets.token_hex(4)})"
        work = Tool(WORK_TOOL["name"], description, WORK_TOOL["parameters"], self._handle_work_call)
        return [work, *(Tool(**tool) for tool in self.plan.tools if tool["name"] != work.name)]

    def _run_conversation(self, parent: Session, steps: list[BenchStep]) -> None:
        """Start each turn. Within a turn, `_handle_work_call` advances the step index."""
        self._steps, self._step_index = steps, 0
        session = parent
        while self._step_index < len(steps):
            step = steps[self._step_index]
            if step.fork:
                session = parent.fork(step.offered)
            session.run(self._begin_step(session, step.prompt or CONTINUATION_PROMPT))
            self._step_index += 1

    def _handle_work_call(self, input: str = "") -> str:
        result = self._steps[self._step_index].result
        if result is None:  # A live model called the tool instead of returning a final reply.
            return STOP_INSTRUCTION
        self._step_index += 1
        return self._begin_step(current_session(Session), result)

    def _begin_step(self, session: Session, text: str) -> str:
        """Apply the current step's pause and tool changes, and return the text to send to the model."""
        step = self._steps[self._step_index]
        if self.simulator:
            self.simulator.clock.advance(step.pause)
        elif step.pause > MAX_SKIPPED_PAUSE_SECONDS:
            time.sleep(step.pause)
        _change_tools(session, step)
        if self.simulator:
            return text
        return text + (STOP_INSTRUCTION if step.result is None else CALL_INSTRUCTION)


def _change_tools(session: Session, step: BenchStep) -> None:
    offered = session.offered
    removed = sorted(offered.difference(step.offered))
    if removed:
        session.retract(removed, seconds=step.retract_seconds, for_good=step.is_permanent)
    added = [name for name in step.offered if name not in offered]
    if added:
        session.offer(added)
