"""Renders tools, inputs and replies in the Responses API's wire format."""

from harness.plugin import JSON, Definition, Image, Input, Part, Reply, ToolList, ToolResult, alias

from ..common.content import is_all_text, render_document_text, render_error_text
from ..common.openai_fields import render_function_fields, serialize_arguments
from ..schemas import SchemaConverter

WEB_SEARCH = {"type": "web_search"}


# Tools


def render_tools(tools: ToolList, schema_converter: SchemaConverter) -> list[JSON]:
    """Return the `tools` field. The tools of one hosted MCP server share a single entry."""
    entries: list[JSON] = []
    servers: dict[str, JSON] = {}
    for tool in tools.loaded:
        if not tool.hosted or tool.hosted["kind"] != "mcp":
            entries.append(_render_definition(tool, schema_converter))
            continue
        name = tool.hosted["server"]
        if name not in servers:
            servers[name] = _render_mcp_server(name, *tools.servers[name])
            entries.append(servers[name])
        if "tool" in tool.hosted:
            servers[name].setdefault("allowed_tools", []).append(tool.hosted["tool"])
    return entries


def _render_mcp_server(name: str, url: str, token: str | None) -> JSON:
    entry = {"type": "mcp", "server_label": name, "server_url": url, "require_approval": "never"}
    if token:
        entry["authorization"] = token
    return entry


def _render_definition(tool: Definition, schema_converter: SchemaConverter) -> JSON:
    if tool.hosted:
        return get_hosted_entry(tool.hosted)
    entry = {"type": "function", **render_function_fields(tool, schema_converter)}
    entry.setdefault("strict", False)  # If omitted, the API applies strict mode whenever the schema permits.
    return entry


def get_hosted_entry(hosted: JSON) -> JSON:
    """Return the tool entry for a hosted tool: its `openai` definition, or the web search tool by default."""
    entry: JSON = hosted.get("entries", {}).get("openai") or WEB_SEARCH
    return entry


def render_reference(tool: Definition) -> JSON:
    """Return the reference to `tool` for an allow-list or a removal. A hosted MCP tool maps to its server."""
    if not tool.hosted:
        return {"type": "function", "name": tool.wire}
    if "server" in tool.hosted:
        return {"type": "mcp", "server_label": tool.hosted["server"]}
    return {
        key: value for key, value in get_hosted_entry(tool.hosted).items() if key in ("type", "name", "server_label")
    }


# Inputs


def render_input(input: Input, schema_converter: SchemaConverter, *, tool_search: bool) -> list[JSON]:
    """Return the items for `input`. The user message is last, so that the implicit cache breakpoint covers them all."""
    items = [_render_result(result) for result in input.results]

    new_tools = [
        _render_definition(addition.definition, schema_converter) for addition in input.added if not addition.known
    ]
    if new_tools and tool_search:
        items += _render_synthetic_search(new_tools, input.position)
    elif new_tools:
        items.append({"type": "additional_tools", "role": "developer", "tools": new_tools})

    if input.instructions:
        items.append({"role": "developer", "content": [render_part(text) for text in input.instructions]})
    if update := _render_configuration_update(input):
        items.append(update)
    if input.content:
        items.append({"role": "user", "content": [render_part(content_part) for content_part in input.content]})
    return items


def _render_synthetic_search(tools: list[JSON], position: int) -> list[JSON]:
    """Return a synthetic tool search that loads `tools`. Unlike `additional_tools`, it is cached as the last item."""
    search = {"execution": "client", "call_id": f"call_harness_{position}", "status": "completed"}
    return [
        {"type": "tool_search_call", **search, "arguments": {"query": "newly available tools"}},
        {"type": "tool_search_output", **search, "tools": [{**tool, "defer_loading": True} for tool in tools]},
    ]


def _render_configuration_update(input: Input) -> JSON | None:
    """Return one item for the effort and tool changes, since the API rejects two consecutive updates."""
    changes: JSON = {}
    # A known tool is added only after a `configuration_update` removed it, and must be restored by another one.
    if restored_tools := [addition.definition for addition in input.added if addition.known]:
        changes["add"] = [{"reference": render_reference(tool)} for tool in restored_tools]
    if input.removed:
        changes["remove"] = [render_reference(tool) for tool in input.removed]

    update: JSON = {}
    if input.effort:
        update["reasoning"] = {"effort": input.effort}
    if changes:
        update["tools"] = changes
    return {"type": "configuration_update", **update} if update else None


def _render_result(result: ToolResult) -> JSON:
    if result.is_error:  # The API has no error flag for results.
        return _render_call_output(result.call.id, f"Error: {render_error_text(result)}")
    if is_all_text(result.content):
        return _render_call_output(result.call.id, result.text)
    return _render_call_output(result.call.id, [render_part(content_part) for content_part in result.content])


def _render_call_output(call_id: str, output: str | list[JSON]) -> JSON:
    return {"type": "function_call_output", "call_id": call_id, "output": output}


def render_part(content: Part) -> JSON:
    """Return the input content part for a text, image or document."""
    if isinstance(content, str):
        return {"type": "input_text", "text": content}
    if isinstance(content, Image):
        return {"type": "input_image", "image_url": content.url, "detail": "auto"}
    if not content.is_pdf:
        return {"type": "input_text", "text": render_document_text(content)}
    # The API infers the file type from the filename extension.
    name = content.name or "document"
    filename = name if name.endswith(".pdf") else f"{name}.pdf"
    return {"type": "input_file", "filename": filename, "file_data": content.url}


# Replies


def render_reply(reply: Reply) -> list[JSON]:
    """Return the original items of `reply`, or else items built from its text and calls."""
    if reply.items:
        return list(reply.items)
    items: list[JSON] = [{"role": "assistant", "content": reply.text}] if reply.text else []
    return items + [_render_call(call.id, call.name, serialize_arguments(call)) for call in reply.calls]


def _render_call(call_id: str, name: str, arguments: str) -> JSON:
    return {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}


def render_mcp_results_as_calls(items: list[JSON]) -> list[JSON]:
    """Return a function call and output for each hosted MCP result in `items`.

    With `store=False`, the API accepts an `mcp_call` item as input but silently discards its output.
    """
    call_items = []
    for item in items:
        if item.get("type") == "mcp_call" and item.get("output"):
            call_id = alias(f"call_{item.get('id')}")
            name = alias(f"{item.get('server_label')}_{item.get('name')}")
            call_items += [
                _render_call(call_id, name, item.get("arguments") or "{}"),
                _render_call_output(call_id, item["output"]),
            ]
    return call_items
