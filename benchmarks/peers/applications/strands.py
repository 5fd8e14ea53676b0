"""Strands: one agent, whose tool registry changes between turns."""

from strands import Agent, tool
from strands.models.anthropic import AnthropicModel
from strands.models.gemini import GeminiModel
from strands.models.openai_responses import OpenAIResponsesModel

from . import build_functions

__all__ = ["AnthropicModel", "GeminiModel", "OpenAIResponsesModel", "play_conversation"]


async def play_conversation(model, job) -> None:
    agent = Agent(model=model, system_prompt=job.system, callback_handler=None)
    for turn in job.turns:
        for name in agent.tool_names:
            agent.tool_registry.remove(name)
        agent.tool_registry.process_tools([tool(function) for function in build_functions(job, turn)])
        async for _ in agent.stream_async(turn["prompt"]):
            pass
