"""Microsoft's agent-framework: one agent and one session, with the tools passed to each run."""

from agent_framework import Agent
from agent_framework.anthropic import AnthropicClient
from agent_framework.openai import OpenAIChatClient
from agent_framework_gemini import GeminiChatClient
from google import genai

from . import build_functions

__all__ = ["AnthropicClient", "GeminiChatClient", "OpenAIChatClient", "genai", "play_conversation"]


async def play_conversation(model, job) -> None:
    agent = Agent(client=model, instructions=job.system, default_options=job.options)
    session = agent.create_session()
    for turn in job.turns:
        stream = agent.run(turn["prompt"], session=session, tools=build_functions(job, turn), stream=True)
        async for _ in stream:
            pass
        await stream.get_final_response()
