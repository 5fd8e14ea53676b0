"""Renders tools, inputs and replies in the Messages API's wire format."""

import math

from harness.plugin import (
    JSON,
    LOADER,
    Addition,
    Call,
    Definition,
    Image,
    Input,
    Part,
    Reply,
    ToolList,
    ToolResult,
    nodes,
)

from ..common.content import is_all_text, render_error_text
from ..schemas import SchemaConverter

WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search"}
END_OF_RESULTS = "The tool results end here. The system message that follows is from the application."


class StrictToolQuota:
    """Tracks the per-request limits on strict tools. A tool that exceeds the remaining quota is sent as non-strict."""

    def __init__(self, *, raised_limits: bool) -> None:
        self.remaining_tools = 256 if raised_limits else 20
        # The documented limit is 24, but the API rejected a request with exactly 24 as too complex.
        self.remaining_optional_parameters = math.inf if raised_limits else 23
        self.remaining_unions = math.inf if raised_limits else 16

    def try_reserve(self, schema: JSON) -> bool:
        """Deduct `schema` from the quota and return True, or return False if it exceeds the remaining quota."""
        optional_count = union_count = 0
        for node in nodes(schema):
            for name, child in node.get("properties", {}).items():
                if name not in node.get("required", ()):
                    optional_count += 1
                if "anyOf" in child or isinstance(child.get("type"), list):
                    union_count += 1
        if (
            self.remaining_tools == 0
            or optional_count > self.remaining_optional_parameters
            or union_count > self.remaining_unions
        ):
            return False
        self.remaining_tools -= 1
        self.remaining_optional_parameters -= optional_count
        self.remaining_unions -= union_count
        return True


# Tools


def render_tools(tools: ToolList, schema_converter: SchemaConverter, *, raised_limits: bool = False) -> list[JSON]:
    """Return the `tools` field. Deferred tools are last, so appending one leaves the earlier entries unchanged."""
    entries: list[JSON] = []
    toolsets: dict[str, JSON] = {}
    quota = StrictToolQuota(raised_limits=raised_limits)
    for group, deferral in ((tools.loaded, {}), (tools.deferred, {"defer_loading": True})):
        for tool in group:
            if not tool.hosted or tool.hosted["kind"] != "mcp":
                entries.append({**_render_definition(tool, schema_converter, quota), **deferral})
                continue
            server = tool.hosted["server"]
            if server not in toolsets:
                toolsets[server] = {"type": "mcp_toolset", "mcp_server_name": server}
                entries.append(toolsets[server])
            _configure_toolset(toolsets[server], tool.hosted, deferral)
    return entries


def _configure_toolset(toolset: JSON, hosted: JSON, deferral: JSON) -> None:
    """Enable one tool of a hosted MCP server, or the whole server."""
    if "tool" in hosted:
        toolset["default_config"] = {"enabled": False}
        toolset.setdefault("configs", {})[hosted["tool"]] = {"enabled": True, **deferral}
    elif deferral:
        toolset["default_config"] = deferral


def _render_definition(tool: Definition, schema_converter: SchemaConverter, quota: StrictToolQuota) -> JSON:
    if tool.hosted:
        return _get_hosted_entry(tool.hosted)
    entry = {"name": tool.wire, "description": tool.description}
    strict_schema = schema_converter.convert_strict_parameters(tool)
    if strict_schema is not None and quota.try_reserve(strict_schema):
        return {**entry, "input_schema": strict_schema, "strict": True}
    return {**entry, "input_schema": schema_converter.convert_parameters(tool)}


def _get_hosted_entry(hosted: JSON) -> JSON:
    entry: JSON = hosted.get("entries", {}).get("anthropic") or WEB_SEARCH
    return entry


def _render_reference(tool: Definition) -> JSON:
    match tool.hosted:
        case None:
            return {"type": "tool_reference", "name": tool.wire}
        case {"server": server, "tool": name}:
            return {"type": "mcp_tool_reference", "server_name": server, "name": name}
        case {"server": server}:
            return {"type": "mcp_toolset_reference", "server_name": server}
    return {"type": "tool_reference", "name": _get_hosted_entry(tool.hosted).get("name", tool.wire)}


# Inputs


def render_input(
    input: Input, schema_converter: SchemaConverter, *, close_results: bool, raised_limits: bool = False
) -> list[JSON]:
    """Return the user message for `input`, followed by its system messages, as the API requires.

    Args:
        input: The tool results, user content, instructions and tool changes to render.
        schema_converter: Converts the schemas of added tools.
        close_results: Whether to insert a text block between the tool results and an instruction, which the model could
            otherwise interpret as tool output.
        raised_limits: Whether the model has the higher limits on strict tools.
    """
    messages: list[JSON] = [
        {"role": "user", "content": [*map(_render_result, input.results), *map(render_part, input.content)]}
    ]
    if input.revealed:
        messages += _render_revealed_tools(input)

    last_blocks = messages[-1]["content"]
    has_system_text = input.instructions or input.reminders
    if close_results and has_system_text and last_blocks and last_blocks[-1]["type"] == "tool_result":
        last_blocks.append(render_part(END_OF_RESULTS))

    persistent_blocks = [render_part(text) for text in input.instructions]
    persistent_blocks += [{"type": "tool_removal", "tool": _render_reference(tool)} for tool in input.removed]
    persistent_blocks += [
        _render_addition(addition, schema_converter, StrictToolQuota(raised_limits=raised_limits))
        for addition in input.added
    ]
    if input.effort:
        messages.append({"role": "system", "content": persistent_blocks, "output_config": {"effort": input.effort}})
    elif persistent_blocks:
        messages.append({"role": "system", "content": persistent_blocks})
    if input.reminders:
        reminders = [render_part(text) for text in input.reminders]
        messages.append({"role": "system", "content": reminders, "clear_at": "next_user_message"})
    return messages


def _render_revealed_tools(input: Input) -> list[JSON]:
    """Return a synthetic call and its result, since `tool_reference` loads a deferred tool only inside a result."""
    call = Call(f"toolu_harness_{input.position}", LOADER.wire)
    references = [{"type": "tool_reference", "tool_name": tool.wire} for tool in input.revealed]
    result = {"type": "tool_result", "tool_use_id": call.id, "content": references}
    return [{"role": "assistant", "content": [_render_call(call)]}, {"role": "user", "content": [result]}]


def _render_addition(addition: Addition, schema_converter: SchemaConverter, quota: StrictToolQuota) -> JSON:
    if addition.known:
        return {"type": "tool_addition", "tool": _render_reference(addition.definition)}
    # The quota used by the rest of the request is unknown here. If the API rejects the total, `strict` is disabled.
    definition = _render_definition(addition.definition, schema_converter, quota)
    return {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": definition}}


def _render_result(result: ToolResult) -> JSON:
    block = {"type": "tool_result", "tool_use_id": result.call.id}
    if result.is_error:
        return {**block, "content": render_error_text(result) or "(an image)", "is_error": True}
    if is_all_text(result.content):
        return {**block, "content": result.text or "(no output)"}
    return {**block, "content": [render_part(part) for part in result.content]}


def render_part(part: Part) -> JSON:
    """Return the content block for a text, image or document `part`."""
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": part.data}
    if isinstance(part, Image):
        return {"type": "image", "source": source}
    if not part.is_pdf:
        source = {"type": "text", "media_type": "text/plain", "data": part.data}
    document = {"type": "document", "source": source}
    return {**document, "title": part.name} if part.name else document


# Replies


def render_reply(reply: Reply) -> JSON:
    """Return the assistant message for `reply`, from its original blocks or else from its text and calls."""
    if reply.items:
        return {"role": "assistant", "content": list(reply.items)}
    blocks = [render_part(reply.text)] if reply.text else []
    blocks += [_render_call(call) for call in reply.calls]
    return {"role": "assistant", "content": blocks}


def _render_call(call: Call) -> JSON:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
