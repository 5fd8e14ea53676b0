"""LangChain's `create_agent`, with a middleware of one's own."""

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import StructuredTool

from .event_loop import consume_events, make_async, run_coroutine
from .wire import KEY, MAX_STEPS, MAX_TOKENS, build_allow_list, build_gpt_system


def _create_model(job) -> tuple[object, list]:
    """The model, and the middleware that switches its caching on."""
    connection = {"model": job.model, "base_url": job.url, "api_key": KEY}
    if job.api == "anthropic":
        from langchain_anthropic import ChatAnthropic
        from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware

        caching = [AnthropicPromptCachingMiddleware(ttl=job.ttl)] if job.ttl else []
        return ChatAnthropic(**connection, max_tokens=MAX_TOKENS), caching
    if job.api == "gemini":
        from langchain_google_genai import ChatGoogleGenerativeAI

        return ChatGoogleGenerativeAI(**connection, vertexai=False), []
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(**connection, use_responses_api=job.api == "openai"), []


class ToolRoutingMiddleware(AgentMiddleware):
    def __init__(self, api: str, script, tools: list[StructuredTool]) -> None:
        self.api, self.script, self.by_name = api, script, {tool.name: tool for tool in tools}

    def before_model(self, state, runtime):
        item = self.script.step.item
        if item is None:
            return None
        return {"messages": [SystemMessage(item.get("content") or [item])]}

    def wrap_model_call(self, request, handler):
        step = self.script.step
        # Deferred tools go first, as the caching middleware marks the last tool and a deferred one takes no marker.
        tools = [self.by_name[name].model_copy(update={"extras": {"defer_loading": True}}) for name in step.defer]
        changes = {
            "tools": tools + [self.by_name[name] for name in step.declare],
            **build_allow_list(self.api, step.allow),
        }
        if config := changes.pop("toolConfig", None):
            changes["model_settings"] = {"tool_config": config}
        return handler(request.override(**changes))


class Client:
    def __init__(self, job, script) -> None:
        self.interface = job.interface
        tools = [
            StructuredTool(
                name=tool["name"],
                description=tool["description"],
                args_schema=tool["parameters"],
                func=script.handle_call,
                coroutine=make_async(script.handle_call),
            )
            for tool in job.tools
        ]
        model, caching = _create_model(job)
        route = [] if job.technique == "fixed" else [ToolRoutingMiddleware(job.api, script, tools)]
        system = SystemMessage(build_gpt_system(job, "text") if job.api == "openai" else job.system)
        self.agent = create_agent(model, tools, system_prompt=system, middleware=route + caching)

    def run(self, prompt: str, history: list) -> list:
        state = {"messages": [*history, HumanMessage(prompt)]}
        config = {"recursion_limit": MAX_STEPS}
        if self.interface == "blocking":
            state = self.agent.invoke(state, config)
        elif self.interface == "async":
            state = run_coroutine(self.agent.ainvoke(state, config))
        else:
            _, state = run_coroutine(
                consume_events(self.agent.astream(state, config, stream_mode=["messages", "values"]))
            )
        return state["messages"]
