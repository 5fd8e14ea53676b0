"""Agno: one agent. It sends earlier turns only with a database and `add_history_to_context`."""

from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.anthropic import Claude
from agno.models.google import Gemini
from agno.models.openai import OpenAIResponses

from . import build_functions

__all__ = ["Claude", "Gemini", "OpenAIResponses", "play_conversation"]


def play_conversation(model, job) -> None:
    agent = Agent(model=model, instructions=job.system, db=InMemoryDb(), add_history_to_context=True, **job.options)
    for turn in job.turns:
        agent.set_tools(build_functions(job, turn))
        for _ in agent.run(turn["prompt"], stream=True):
            pass
