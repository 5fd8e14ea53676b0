"""A small MCP server whose tools change, fail and die on request: `mcp_server.py [PORT]`."""

import os
import sys

import anyio
import mcp.types as types
import uvicorn
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from starlette.responses import Response

OBJECT = {"type": "object"}
ADDITIVE = types.ToolAnnotations(destructive_hint=False)
READ_ONLY = types.ToolAnnotations(read_only_hint=True)
tools = {
    name: types.Tool(name=name, description=name, input_schema=OBJECT, annotations=ADDITIVE)
    for name in ("grow", "shrink", "touch", "die", "limited", "fail")
}
tools["files.read"] = types.Tool(name="files.read", description="Read.", input_schema=OBJECT, annotations=READ_ONLY)
tools["broken"] = types.Tool(name="broken", input_schema={"type": "object", "properties": {"a": {"$ref": "#/nowhere"}}})


async def list_tools(context, params):
    start = int(params.cursor) if params and params.cursor else 0
    return types.ListToolsResult(
        tools=[*tools.values()][start : start + 3], next_cursor=str(start + 3) if start + 3 < len(tools) else None
    )


async def call_tool(context, params):
    match params.name:
        case "die":
            os._exit(1)
        case "grow":
            tools["new"] = types.Tool(name="new", description="New.", input_schema=OBJECT, annotations=ADDITIVE)
            tools["wipe"] = types.Tool(
                name="wipe", input_schema=OBJECT, annotations=types.ToolAnnotations(destructive_hint=True)
            )
        case "shrink":
            del tools["fail"]
    if params.name in ("grow", "shrink", "touch"):
        await notify_tools_changed(context)
    text = {"limited": "Rate limit exceeded.", "fail": f"No luck with {os.environ.get('TOKEN')}."}.get(params.name)
    return types.CallToolResult(
        content=[types.TextContent(text=text or f"ran {params.name}")], is_error=text is not None
    )


async def notify_tools_changed(context):
    """Send the notification in both the newer and the older protocol revision's form."""
    await bus.publish(ToolsListChanged())
    await context.session.send_tool_list_changed()
    await anyio.sleep(0.02)


bus = InMemorySubscriptionBus()
server = Server(
    "changing", on_list_tools=list_tools, on_call_tool=call_tool, on_subscriptions_listen=ListenHandler(bus)
)


def add_rate_limit(app):
    async def handle_request(scope, receive, send):
        limited = (b"mcp-name", b"limited") in scope.get("headers", ())
        await (Response(status_code=429, headers={"retry-after": "90"}) if limited else app)(scope, receive, send)

    return handle_request


async def serve_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options(NotificationOptions(tools_changed=True)))


if __name__ == "__main__":
    if os.path.exists(os.environ.get("REFUSE_WHILE", "")):
        sys.exit("not ready yet")
    if len(sys.argv) > 1:
        uvicorn.run(
            add_rate_limit(server.streamable_http_app()), host="127.0.0.1", port=int(sys.argv[1]), log_level="critical"
        )
    else:
        anyio.run(serve_stdio)
