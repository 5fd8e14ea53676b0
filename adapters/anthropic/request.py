"""Builds a Messages API request body, including its cache breakpoints and beta headers."""

from collections.abc import MutableSequence

from harness.plugin import JSON, LOADER, Capabilities, MovedTextRole, Request, merge

from .rendering import render_part

DEFAULT_MAX_TOKENS = 16_000
INLINE_BETA = "inline-tools-2026-09-15"
REFERENCE_BETA = "mid-conversation-tool-changes-2026-07-01"
REMINDER_BETA = "mid-conversation-system-clear-at-2026-08-21"
EFFORT_BETA = "mid-conversation-output-config-2026-07-01"
MCP_BETA = "mcp-client-2026-09-15"
# From this version on, the web tools filter their results in a code execution container.
_FIRST_FILTERING_WEB_TOOL_VERSION = "20260209"
_CACHEABLE_BLOCK_TYPES = ("text", "image", "document", "tool_result", "tool_use", "tool_addition", "tool_removal")


def build_request_body(model: str, request: Request) -> JSON:
    """Return the keyword arguments of `messages.create` for `request`."""
    settings = request.settings
    tools, messages = request.tools, request.items
    system = [render_part(settings.system)] if settings.system else []

    if request.caps.breakpoints:
        # Set three breakpoints: after the static prefix that conversations share; at the end of the previous request,
        # so that its cache entry is found regardless of the lookback limit; and at the end of this request.
        cache_control = {"type": "ephemeral", "ttl": "1h"} if request.long_cache else {"type": "ephemeral"}
        if system:
            system = add_block_breakpoint(system, 0, cache_control)
        else:
            tools = add_tools_breakpoint(tools, cache_control)
        set_history_breakpoint(messages, request.previous, cache_control)
        set_history_breakpoint(messages, len(messages), cache_control)
    if request.moved_text:
        last_input = messages[request.end - 1]
        messages[request.end - 1] = {**last_input, "content": [*last_input["content"], render_part(request.moved_text)]}

    body: JSON = {"model": model, "max_tokens": settings.max_tokens or DEFAULT_MAX_TOKENS}
    if tools:
        body["tools"] = tools
    if system:
        body["system"] = system
    if servers := _render_mcp_servers(request):
        body["mcp_servers"] = servers
    if choice := _render_tool_choice(request):
        body["tool_choice"] = choice
    if request.effort:
        body["output_config"] = {"effort": request.effort}
    if request.caps.diagnostics:
        body["diagnostics"] = {"previous_message_id": request.last_id or None}

    body = merge(body, settings.options)
    if request.last_token and any(map(_uses_container, tools)):
        body["container"] = _select_container(request, body.get("container"))
    betas = [*body.pop("betas", ()), *_list_betas(request)]
    body["messages"] = messages
    if betas:
        body["extra_headers"] = {"anthropic-beta": ",".join(betas)}
    return body


def _uses_container(tool: JSON) -> bool:
    """Whether `tool` runs in a container. The API rejects `container` in a request that has no such tool."""
    name, _, version = tool.get("type", "").rpartition("_")
    if name == "code_execution":
        return True
    if "allowed_callers" in tool:
        return any(caller != "direct" for caller in tool["allowed_callers"])
    return name in ("web_search", "web_fetch") and version >= _FIRST_FILTERING_WEB_TOOL_VERSION


def _select_container(request: Request, configured: JSON | str | None) -> JSON | str:
    """Return the last reply's container, unless `configured` names another. A paused turn accepts only the id."""
    if not configured or request.paused:
        return request.last_token
    return configured if isinstance(configured, str) else {"id": request.last_token, **configured}


def _list_betas(request: Request) -> list[str]:
    betas = []
    if "reminders" in request.uses:
        betas.append(REMINDER_BETA)
    if "effort" in request.uses:
        betas.append(EFFORT_BETA)

    # Send the tool change beta from the first request on, since a header change may invalidate the cache.
    has_loader = any(tool.wire == LOADER.wire for tool in request.listing.deferred[:1])
    if (request.caps.native and has_loader) or request.uses & {"added", "removed"}:
        by_value = request.caps.inline or "inline" in request.uses
        betas.append(INLINE_BETA if by_value else REFERENCE_BETA)

    if request.listing.servers:
        betas.append(MCP_BETA)
    return betas


def _render_mcp_servers(request: Request) -> list[JSON]:
    """Return the `mcp_servers` field: the URL and token of each hosted MCP server in the tool list."""
    if not request.listing.servers:
        return []
    servers = []
    for tool in request.tools:
        if name := tool.get("mcp_server_name"):
            url, token = request.listing.servers[name]
            server = {"type": "url", "name": name, "url": url}
            if token:
                server["authorization_token"] = token
            servers.append(server)
    return servers


def _render_tool_choice(request: Request) -> JSON | None:
    if request.choice == "none":
        return {"type": "none"}
    if request.choice != "required":
        return None
    if request.allowed and len(request.allowed) == 1:
        return {"type": "tool", "name": request.allowed[0].wire}
    return {"type": "any"}


# Cache breakpoints are set on copies, since the next request reuses the rendered tools and messages.


def add_block_breakpoint(blocks: list[JSON], index: int, cache_control: JSON) -> list[JSON]:
    """Return a copy of `blocks` with `cache_control` set on the block at `index`."""
    copied = list(blocks)
    copied[index] = {**blocks[index], "cache_control": cache_control}
    return copied


def add_tools_breakpoint(tools: list[JSON], cache_control: JSON) -> list[JSON]:
    """Return `tools` with `cache_control` set on the last tool that is neither deferred nor an MCP toolset."""
    for index in reversed(range(len(tools))):
        if not tools[index].get("defer_loading") and "mcp_server_name" not in tools[index]:
            return add_block_breakpoint(tools, index, cache_control)
    return tools


def set_history_breakpoint(messages: MutableSequence[JSON], end: int, cache_control: JSON) -> None:
    """Set `cache_control` on the last cacheable block in `messages[:end]`, replacing its message with a copy."""
    for message_index in reversed(range(end)):
        message = messages[message_index]
        if "clear_at" in message or isinstance(message["content"], str):
            continue
        blocks = message["content"]
        for block_index in reversed(range(len(blocks))):
            if blocks[block_index]["type"] in _CACHEABLE_BLOCK_TYPES:
                messages[message_index] = {
                    **message,
                    "content": add_block_breakpoint(blocks, block_index, cache_control),
                }
                return


def choose_moved_text_role(caps: Capabilities) -> MovedTextRole:
    """Return the kind of message that can carry varying system text under `caps`."""
    if caps.turn_scoped:
        # With `close_results`, the model would read the message as a part of the preceding tool result.
        return "" if caps.quirks.get("close_results") else "turn_scoped"
    # The next request deletes the text, which invalidates bound reasoning. No user message may follow a native item.
    return "user" if caps.reasoning_survives and not caps.native else ""
