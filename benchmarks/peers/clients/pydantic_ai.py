"""pydantic-ai, whose `Caching()` serves every vendor."""

from pydantic_ai import Agent, Tool, UsageLimits
from pydantic_ai.capabilities import Caching, Capability, Hooks, PrepareTools
from pydantic_ai.settings import ToolOrOutput

from .event_loop import consume_events, make_async, run_coroutine
from .wire import KEY, MAX_TOKENS


def _create_model(job):
    connection = {"base_url": job.url, "api_key": KEY}
    if job.api == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(job.model, provider=AnthropicProvider(**connection))
    if job.api == "gemini":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(job.model, provider=GoogleProvider(**connection))
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    kind = OpenAIResponsesModel if job.api == "openai" else OpenAIChatModel
    return kind(job.model, provider=OpenAIProvider(**connection))


def _build_deferred_capabilities(tools: list[Tool], script) -> tuple[list[Tool], list]:
    """The tools that always stay, and a deferred capability for each set of tools that come and go together."""
    sets: dict[tuple[bool, ...], list[Tool]] = {}
    for tool in tools:
        when_offered = tuple(tool.name in step.offered for step in script.steps)
        sets.setdefault(when_offered, []).append(tool)
    always = sets.pop((True,) * len(script.steps))
    groups = {members[0].name: members for members in sets.values()}

    async def apply_tool_changes(ctx, request):
        for name in groups:
            if name in script.step.offered:
                ctx.load_capability(name)
            else:
                ctx.unload_capability(name)
        return request

    deferred = [Capability(id=name, tools=members, defer_loading=True) for name, members in groups.items()]
    return always, [*deferred, Hooks(before_model_request=apply_tool_changes)]


class Client:
    def __init__(self, job, script) -> None:
        self.interface, handle_call = job.interface, make_async(script.handle_call)

        async def filter_tools(ctx, definitions):
            return [tool for tool in definitions if tool.name in script.step.declare]

        def get_settings(ctx):
            if script.step.allow:
                return {"max_tokens": MAX_TOKENS, "tool_choice": ToolOrOutput(script.step.allow)}
            return {"max_tokens": MAX_TOKENS}

        tools = [
            Tool.from_schema(handle_call, tool["name"], tool["description"], tool["parameters"]) for tool in job.tools
        ]
        routing = [PrepareTools(filter_tools)] if job.technique == "portable" else []
        if job.technique == "capabilities":
            tools, routing = _build_deferred_capabilities(tools, script)
        caching = {None: [], "5m": [Caching()], "1h": [Caching("1h")]}[job.ttl]
        capabilities = [*caching, *routing]
        self.agent = Agent(
            _create_model(job),
            instructions=job.system,
            tools=tools,
            capabilities=capabilities,
            model_settings=get_settings,
        )

    def run(self, prompt: str, history: list) -> list:
        options = {"message_history": history, "usage_limits": UsageLimits(request_limit=None)}
        if self.interface == "blocking":
            return self.agent.run_sync(prompt, **options).all_messages()
        if self.interface == "streamed":
            options["event_stream_handler"] = lambda context, events: consume_events(events)
        return run_coroutine(self.agent.run(prompt, **options)).all_messages()
