"""Replays one job of `long_runs.py` through another framework, with its caching on and its trimming at the defaults."""

import json
import sys
from pathlib import Path

peer, job = sys.argv[1], json.loads(Path(sys.argv[2]).read_text())
IS_CLAUDE = job["model"].startswith("claude")


def get_step_result(step, **others):
    return job["results"][step] or "(no output)"


def run_langchain():
    """Run LangChain, which clears all but the last three results, once the prompt has 100,000 tokens."""
    from langchain.agents import create_agent
    from langchain.agents.middleware import ContextEditingMiddleware
    from langchain_anthropic import ChatAnthropic
    from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
    from langchain_core.messages import HumanMessage
    from langchain_core.tools import StructuredTool
    from langchain_openai import ChatOpenAI

    connection = {"model": job["model"], "base_url": job["url"], "api_key": "dummy"}
    middleware = [ContextEditingMiddleware()]
    if IS_CLAUDE:
        model = ChatAnthropic(**connection, max_tokens=16_000)
        middleware.append(AnthropicPromptCachingMiddleware())
    else:
        model = ChatOpenAI(**connection, use_responses_api=True)
    tools = [
        StructuredTool(
            name=tool["name"], description=tool["description"], args_schema=tool["parameters"], func=get_step_result
        )
        for tool in job["tools"]
    ]
    agent = create_agent(model, tools, system_prompt=job["system"] or None, middleware=middleware)
    history = []
    for prompt in job["prompts"]:
        history = agent.invoke({"messages": [*history, HumanMessage(prompt)]}, {"recursion_limit": 10_000})["messages"]


def run_pydantic_ai():
    """Run pydantic-ai, which requests a compaction at 85% of the context window."""
    from pydantic_ai import Agent, Tool, UsageLimits
    from pydantic_ai.capabilities import Caching, CompactionThreshold, NativeCompaction
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    connection = {"base_url": job["url"], "api_key": "dummy"}
    if IS_CLAUDE:
        model = AnthropicModel(job["model"], provider=AnthropicProvider(**connection))
    else:
        model = OpenAIResponsesModel(job["model"], provider=OpenAIProvider(**connection))
    agent = Agent(
        model,
        instructions=job["system"] or None,
        tools=[
            Tool.from_schema(get_step_result, tool["name"], tool["description"], tool["parameters"])
            for tool in job["tools"]
        ],
        capabilities=[Caching(), CompactionThreshold(), NativeCompaction()],
        model_settings={"max_tokens": 16_000},
    )
    history = []
    for prompt in job["prompts"]:
        result = agent.run_sync(prompt, message_history=history, usage_limits=UsageLimits(request_limit=None))
        history = result.all_messages()


{"langchain": run_langchain, "pydantic-ai": run_pydantic_ai}[peer]()
