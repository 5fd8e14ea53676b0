"""OpenAI Agents, which reaches Claude and Gemini through LiteLLM."""

import json

from agents import Agent, FunctionTool, ModelSettings, OpenAIChatCompletionsModel, OpenAIResponsesModel, Runner
from openai import AsyncOpenAI

from .event_loop import consume_events, run_coroutine
from .wire import KEY, MAX_STEPS, MAX_TOKENS, build_allow_list, build_gpt_system


def _create_model(job):
    if job.api.startswith("openai"):
        kind = OpenAIResponsesModel if job.api == "openai" else OpenAIChatCompletionsModel
        return kind(job.model, AsyncOpenAI(base_url=job.url, api_key=KEY))
    from agents.extensions.models.litellm_model import LitellmModel

    from .litellm import configure_connection

    return LitellmModel(**configure_connection(job))


async def _run_streamed(agent: Agent, items: list, **options):
    result = Runner.run_streamed(agent, items, **options)
    await consume_events(result.stream_events())
    return result


class Client:
    def __init__(self, job, script) -> None:
        self.job, self.script = job, script
        # GPT-6.2 never caches `instructions`, so a tuned agent opens with a developer message instead.
        tuned = job.api == "openai" and job.technique == "declared"
        self.initial_items = [{"role": "developer", "content": build_gpt_system(job)}] if tuned else []
        tools = [self._create_tool(tool["name"], tool["description"], tool["parameters"]) for tool in job.tools]
        self.agent = Agent("agent", instructions=None if tuned else job.system, model=_create_model(job), tools=tools)

    def _create_tool(self, name: str, description: str, schema: dict) -> FunctionTool:
        def is_declared(context, agent) -> bool:
            return name in self.script.step.declare

        enabled = is_declared if self.job.technique == "portable" else True
        return FunctionTool(name, description, schema, self._handle_call, strict_json_schema=False, is_enabled=enabled)

    async def _handle_call(self, context, arguments: str) -> str:
        result = self.script.handle_call(**json.loads(arguments))
        if self.job.technique == "declared":
            self._apply_allow_list()
        return result

    def _apply_allow_list(self) -> None:
        allowed = build_allow_list(self.job.api, self.script.step.allow)
        self.agent.model_settings = ModelSettings(max_tokens=MAX_TOKENS, extra_body=allowed or None)

    def run(self, prompt: str, history: list) -> list:
        self._apply_allow_list()
        items = [*(history or self.initial_items), {"role": "user", "content": prompt}]
        if self.job.interface == "blocking":
            return Runner.run_sync(self.agent, items, max_turns=MAX_STEPS).to_input_list()
        run_agent = Runner.run if self.job.interface == "async" else _run_streamed
        return run_coroutine(run_agent(self.agent, items, max_turns=MAX_STEPS)).to_input_list()
