"""Renders a tool change with the codec, and computes its position among the client's history items.

A codec renders a complete input (tool results, tool changes and user content) in its vendor's order. It is therefore
given placeholders for the client's items, and the items that it renders around them become the splices.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from harness.dropin.endpoints import ModelEndpoint
from harness.dropin.request_parser import ParsedRequest
from harness.dropin.state import PromptSnapshot, Splice
from harness.model.content import JSON, text_of
from harness.model.messages import Call, Definition, Input, ToolResult
from harness.planning import notices
from harness.planning.injected_text import InjectedText, TextPlacement
from harness.planning.layout import add_used_fields, apply_strict_mode, list_request_tools
from harness.planning.models.capabilities import Capabilities
from harness.planning.move import Move
from harness.planning.prompt_tools import ToolChange
from harness.planning.tool_choice import resolve_tool_choice
from harness.providers.codec import Codec, Request, ToolList
from harness.providers.splicer_types import ClientTool

_PLACEHOLDER = "stand_in"


def apply_tool_change(
    prompt: PromptSnapshot,
    move: Move,
    change: ToolChange,
    endpoint: ModelEndpoint,
    caps: Capabilities,
    client_request: ParsedRequest,
) -> PromptSnapshot:
    """Return `prompt` with its tool list rendered, and with the splices that announce `change` to the model."""
    codec, patch = endpoint.codec, prompt.patch
    placeholder = _build_placeholder_input(client_request)
    input = replace(
        placeholder, added=change.added, removed=change.removed, revealed=change.revealed, effort=move.effort
    )
    placement = notices.place_injected_text(InjectedText(notice=notices.format_notice(change)), input, caps)
    if change.added and (definitions := endpoint.splicer.format_additions(codec, change.added)):
        input = replace(input, added=())
        if placeholder.content:
            placement = replace(placement, before_content=(definitions, *placement.before_content))
        else:
            placement = replace(placement, in_result=(*placement.in_result, definitions))

    # Only a system notice is rendered here. One in a user message or a tool result would merge into a placeholder.
    input = apply_strict_mode(replace(input, instructions=placement.system), prompt.layout.strict)
    tool_list = ToolList(*list_request_tools(prompt.prompt_tools.declared, prompt.layout, caps.max_tools))
    rendered_tools = codec.render_tools(tool_list)

    tools = patch.tools
    if move.rewrites or move.defer:
        pairs = zip(rendered_tools, (*tool_list.loaded, *tool_list.deferred), strict=True)
        tools = tuple(_restore_client_entry(codec, entry, tool) for entry, tool in pairs)
    appended_tools = [*(addition.definition for addition in change.added), *change.revealed]
    items = _restore_client_entries(codec, codec.render_input(input), appended_tools)
    splices = _build_splices(codec, client_request, placeholder, items, placement)

    used_features = add_used_fields(input, patch.used_features)
    rendered = _render_empty_request(prompt, endpoint, caps, tool_list, used_features, has_tools=bool(rendered_tools))
    patch = replace(
        patch, tools=tools, splices=(*patch.splices, *splices), used_features=used_features, rendered=rendered
    )
    return replace(prompt, patch=patch)


def _render_empty_request(
    prompt: PromptSnapshot,
    endpoint: ModelEndpoint,
    caps: Capabilities,
    tool_list: ToolList,
    used_features: frozenset[str],
    *,
    has_tools: bool,
) -> JSON:
    """Render a request without tools or history, from which the splicer takes the tool choice and the headers."""
    choice, allowed = resolve_tool_choice(
        endpoint.settings, caps, prompt.prompt_tools, prompt.layout, has_tools=has_tools, starts_turn=False
    )
    request = Request(
        settings=endpoint.settings,
        caps=caps,
        listing=tool_list,
        tools=[],
        items=[],
        previous=0,
        end=0,
        choice=choice,
        allowed=allowed,
        effort=None,
        long_cache=False,
        uses=used_features,
        last_id="",
        paused=None,
    )
    return endpoint.codec.request(request)


def _build_placeholder_input(client_request: ParsedRequest) -> Input:
    results = (ToolResult(Call(_PLACEHOLDER, _PLACEHOLDER), (_PLACEHOLDER,)),) if client_request.mid_loop else ()
    ends_in_a_result = client_request.mid_loop and client_request.items[client_request.input_range[-1]].kind == "result"
    content = () if ends_in_a_result else (_PLACEHOLDER,)
    return Input(results, content, position=len(client_request.items))


def _build_splices(
    codec: Codec, client_request: ParsedRequest, placeholder: Input, items: list[JSON], placement: TextPlacement
) -> list[Splice]:
    client_items = codec.render_input(placeholder)
    last_index = items.index(client_items[-1])
    before = [item for item in items[:last_index] if item not in client_items]
    trailing_notice, user_notice = placement.after_content, ""
    is_merged = client_request.head.merges_notices  # Some chat templates reject consecutive user messages.
    if not placeholder.content:
        trailing_notice = (*placement.before_content, *trailing_notice)
    elif placement.before_content and is_merged:
        user_notice = text_of(placement.before_content)
    elif placement.before_content:
        before += codec.render_input(Input(content=placement.before_content))
    after = [*_render_user_notice(codec, placeholder, trailing_notice), *items[last_index + 1 :]]

    splices = []
    if before:
        splices.append(Splice(client_request.first_user_index, tuple(before)))
    if user_notice:
        splices.append(Splice(client_request.first_user_index + 1, notice=user_notice))
    if after or placement.in_result:
        splices.append(Splice(client_request.input_range.stop, tuple(after), text_of(placement.in_result)))
    return splices


def _render_user_notice(codec: Codec, placeholder: Input, notice: tuple[str, ...]) -> list[JSON]:
    if not notice:
        return []
    if not placeholder.content:  # Some servers need an item between a result and a user's message.
        results = codec.render_input(placeholder)
        combined = codec.render_input(replace(placeholder, content=notice))
        if combined[: len(results)] == results:
            return combined[len(results) :]
    return codec.render_input(Input(content=notice))


def _restore_client_entry(codec: Codec, entry: JSON, tool: Definition) -> JSON:
    """Return the client's original entry for `tool`, plus the fields that the codec added to `entry`."""
    if not isinstance(tool, ClientTool):
        return entry
    (rendered_entry,) = codec.render_tools(ToolList((tool,)))
    return {**tool.entry, **{name: value for name, value in entry.items() if name not in rendered_entry}}


def _restore_client_entries(codec: Codec, items: list[JSON], tools: Iterable[Definition]) -> list[JSON]:
    """Return `items` with each rendered definition of `tools` replaced by the client's original entry."""
    rendered_entries = [(codec.render_tools(ToolList((tool,)))[0], tool) for tool in tools]

    def replace_entries(value: Any) -> Any:
        if isinstance(value, list):
            return [replace_entries(member) for member in value]
        if not isinstance(value, dict):
            return value
        for rendered_entry, tool in rendered_entries:
            if rendered_entry.items() <= value.items():
                return _restore_client_entry(codec, value, tool)
        return {name: replace_entries(member) for name, member in value.items()}

    return [replace_entries(item) for item in items]
