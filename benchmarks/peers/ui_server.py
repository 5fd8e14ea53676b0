"""The AG-UI server that `ui_streams.py` measures: python ui_server.py NAME PORT UPSTREAM_URL TOOL_COUNT."""

import sys
import time

import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route

MODEL = "claude-opus-5"
TIMEOUT_SECONDS = 3600  # The first stream is idle until the last one is open.
SYSTEM = "You help the customers of a shop."
PARAMETERS = {"type": "object", "properties": {"order": {"type": "integer"}, "note": {"type": "string"}}}


async def handle_call(**arguments):
    return "Done."


def create_harness_endpoint(url: str, names: list[str]):
    """Return an endpoint that creates a session in memory for each request."""
    from harness import AsyncSession, Tool
    from harness.ui import stream_ag_ui

    tools = [Tool(name, "A tool.", PARAMETERS, handle_call) for name in names]

    async def close_after_stream(session, chunks):
        async with session:
            async for chunk in chunks:
                yield chunk

    async def run_chat(request):
        session = AsyncSession(
            MODEL, tools=tools, system=SYSTEM, base_url=url, platform="direct", timeout=TIMEOUT_SECONDS
        )
        chunks = stream_ag_ui(session, await request.body())
        return StreamingResponse(close_after_stream(session, chunks), media_type="text/event-stream")

    return run_chat


def create_pydantic_ai_endpoint(url: str, names: list[str]):
    """Return an endpoint whose requests share one agent."""
    from pydantic_ai import Agent, Tool
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.ui.ag_ui import AGUIAdapter

    tools = [Tool.from_schema(handle_call, name, "A tool.", PARAMETERS) for name in names]
    model = AnthropicModel(MODEL, provider=AnthropicProvider(base_url=url))
    agent = Agent(model, instructions=SYSTEM, tools=tools, model_settings={"timeout": TIMEOUT_SECONDS})

    async def run_chat(request):
        return await AGUIAdapter.dispatch_request(request, agent=agent)

    return run_chat


def create_relay_endpoint(url: str, names: list[str]):
    """Return an endpoint that forwards the upstream's bytes unparsed, with the same HTTP client and server."""
    import httpx2

    client = httpx2.AsyncClient(base_url=url, timeout=None, limits=httpx2.Limits(max_connections=None))

    async def iter_chunks(body):
        async with client.stream("POST", "/v1/messages", content=body) as response:
            async for chunk in response.aiter_raw():
                yield chunk

    async def run_chat(request):
        return StreamingResponse(iter_chunks(await request.body()), media_type="text/event-stream")

    return run_chat


async def get_cpu_seconds(request):
    return JSONResponse(time.process_time())


ENDPOINTS = {
    "pydantic-ai-ui": create_pydantic_ai_endpoint,
    "harness": create_harness_endpoint,
    "relay": create_relay_endpoint,
}

if __name__ == "__main__":
    name, port, upstream_url, tool_count = sys.argv[1:]
    endpoint = ENDPOINTS[name](upstream_url, [f"tool_{index}" for index in range(int(tool_count))])
    app = Starlette(routes=[Route("/chat", endpoint, methods=["POST"]), Route("/cpu", get_cpu_seconds)])
    uvicorn.run(app, port=int(port), log_level="warning", loop="asyncio", http="h11")
