"""Renders tools, inputs and replies in the Interactions API's wire format."""

import copy

from harness.plugin import JSON, LOADER, Call, Definition, Image, Input, Part, Reply, ToolList, ToolResult, nodes

from ..common.content import render_document_text
from ..schemas import SchemaConverter

WEB_SEARCH = {"type": "google_search"}
# Google's documented placeholder signature for a call that the model did not generate.
PLACEHOLDER_THOUGHT = {"type": "thought", "signature": "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="}


# Tools


def render_tools(tools: ToolList, schema_converter: SchemaConverter) -> list[JSON]:
    """Return the `tools` field. The tools of one hosted MCP server share a single entry."""
    entries: list[JSON] = []
    servers: dict[str, JSON] = {}
    for tool in tools.loaded:
        if tool.wire == LOADER.wire:
            # A client-executed tool search is the only mechanism that adds a tool during a tool loop.
            entries.append({**_render_function(tool, tool.schema), "type": "tool_search", "execution": "client"})
        elif not tool.hosted:
            entries.append(_render_function(tool, schema_converter.convert_parameters(tool)))
        elif tool.hosted["kind"] != "mcp":
            entries.append(tool.hosted.get("entries", {}).get("gemini") or WEB_SEARCH)
        else:
            name = tool.hosted["server"]
            if name not in servers:
                servers[name] = _render_mcp_server(name, *tools.servers[name])
                entries.append(servers[name])
            if "tool" in tool.hosted:
                (allowed,) = servers[name].setdefault("allowed_tools", [{"tools": []}])
                allowed["tools"].append(tool.hosted["tool"])
    return entries


def _render_mcp_server(name: str, url: str, token: str | None) -> JSON:
    entry: JSON = {"type": "mcp_server", "name": name, "url": url}
    if token:
        entry["headers"] = {"Authorization": f"Bearer {token}"}
    return entry


def _render_function(tool: Definition, schema: JSON) -> JSON:
    return {
        "type": "function",
        "name": tool.wire,
        "description": tool.description,
        "parameters": _repair_schema(schema),
    }


def _repair_schema(schema: JSON) -> JSON:
    """Isolate `$ref` and add missing `items`. This matters only without the quirk `schemas`, which does both."""
    if not any(_has_reference_siblings(node) or _is_array_without_items(node) for node in nodes(schema)):
        return schema
    schema = copy.deepcopy(schema)
    for node in nodes(schema):
        if _has_reference_siblings(node):
            wrapper = "allOf" if "anyOf" in node else "anyOf"
            node[wrapper] = [{"$ref": node.pop("$ref")}]
        if _is_array_without_items(node):
            node["items"] = {}
    return schema


def _has_reference_siblings(node: JSON) -> bool:
    return "$ref" in node and not node.keys() <= {"$ref", "description", "default"}


def _is_array_without_items(node: JSON) -> bool:
    return node.get("type") == "array" and "items" not in node


# Inputs


def render_input(input: Input, schema_converter: SchemaConverter) -> list[JSON]:
    """Return the steps for `input`. The API accepts a `system_input` step only directly before a user message."""
    steps = [_render_result(result) for result in input.results]

    changes: JSON = {}
    if input.instructions:
        changes["content"] = [render_part(text) for text in input.instructions]
    if input.added:
        added = [addition.definition for addition in input.added]
        changes["added_tools"] = [_render_function(tool, schema_converter.convert_parameters(tool)) for tool in added]
    if input.removed:
        changes["removed_tools"] = [{"type": "function", "name": tool.wire} for tool in input.removed]
    if changes:
        steps.append({"type": "system_input", **changes})

    if input.content:
        steps.append({"type": "user_input", "content": [render_part(part) for part in input.content]})
    if input.revealed:
        steps += _render_revealed_tools(input, schema_converter)
    return steps


def _render_revealed_tools(input: Input, schema_converter: SchemaConverter) -> list[JSON]:
    """Return a synthetic tool search. Schemas are inlined, since the API treats `$ref` in a result as a file name."""
    call = Call(f"harness_{input.position}", LOADER.wire)
    definitions = [
        _render_function(tool, schema_converter.inline_parameters(tool) or tool.schema) for tool in input.revealed
    ]
    return [PLACEHOLDER_THOUGHT, _render_call(call), _render_function_result(call, definitions)]


def _render_result(result: ToolResult) -> JSON:
    step = _render_function_result(result.call, [render_part(part) for part in result.content])
    if result.is_error:
        step["is_error"] = True
    return step


def _render_function_result(call: Call, blocks: list[JSON]) -> JSON:
    return {"type": "function_result", "call_id": call.id, "name": call.name, "result": blocks}


def render_part(part: Part) -> JSON:
    """Return the content block for a text, image or document `part`."""
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if isinstance(part, Image):
        return {"type": "image", "mime_type": part.media_type, "data": part.data}
    if part.is_pdf:
        return {"type": "document", "mime_type": part.media_type, "data": part.data}
    return {"type": "text", "text": render_document_text(part)}


# Replies


def render_reply(reply: Reply) -> list[JSON]:
    """Return the original steps of `reply`, or else steps built from its text and calls."""
    if reply.items:
        return list(reply.items)
    steps: list[JSON] = [PLACEHOLDER_THOUGHT] if reply.calls else []
    if reply.text:
        steps.append({"type": "model_output", "content": [render_part(reply.text)]})
    return steps + [_render_call(call) for call in reply.calls]


def _render_call(call: Call) -> JSON:
    return {"type": "function_call", "id": call.id, "name": call.name, "arguments": call.arguments}
