"""Google's ADK: one agent and one session. With the `state` option, the instruction interpolates session state."""

from anthropic import AsyncAnthropic
from google.adk.agents import LlmAgent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.integrations.openai import OpenAIResponsesLlm
from google.adk.models import Gemini
from google.adk.models.anthropic_llm import AnthropicLlm
from google.adk.runners import InMemoryRunner
from google.genai import types
from openai import AsyncOpenAI

from . import build_functions

__all__ = ["AnthropicLlm", "AsyncAnthropic", "AsyncOpenAI", "Gemini", "OpenAIResponsesLlm", "play_conversation"]
STATE_SECTION = "\n\n## Current case\nThe case is in the {stage} stage."
STAGES = ("intake", "billing", "shipping", "delivery", "reporting", "closing")


async def play_conversation(model, job) -> None:
    has_state = job.options.get("state")
    agent = LlmAgent(name="support", model=model, instruction=job.system + (STATE_SECTION if has_state else ""))
    runner = InMemoryRunner(agent)
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="user")
    for turn, stage in zip(job.turns, STAGES, strict=True):
        agent.tools = build_functions(job, turn)
        async for _ in runner.run_async(
            user_id="user",
            session_id=session.id,
            new_message=types.UserContent(turn["prompt"]),
            state_delta={"stage": stage} if has_state else None,
            run_config=RunConfig(streaming_mode=StreamingMode.SSE),
        ):
            pass
