"""Builds a Responses API request body, including its system prompt and cache options."""

from collections.abc import MutableSequence
from functools import lru_cache

from harness.plugin import JSON, Request, merge

from ..common.openai_fields import compute_cache_key
from ..common.transcript import to_blocks
from .rendering import render_part, render_reference

BREAKPOINT_FIELD = "prompt_cache_breakpoint"


def build_request_body(model: str, request: Request) -> JSON:
    """Return the keyword arguments of `responses.create` for `request`."""
    settings, caps = request.settings, request.caps
    body: JSON = {"model": model, "store": False}
    if request.tools:
        body["tools"] = request.tools
    if choice := _render_tool_choice(request):
        body["tool_choice"] = choice
    if request.effort:
        body["reasoning"] = {"effort": request.effort}
    if settings.max_tokens:
        body["max_output_tokens"] = settings.max_tokens
    if caps.cache_key:
        body["prompt_cache_key"] = compute_cache_key(settings.system)
    if caps.breakpoints and (cache_options := _render_cache_options(request)):
        body["prompt_cache_options"] = cache_options

    items = request.items
    if settings.system:
        # Newer models put `instructions` after the history, uncached, so the system prompt is the first input item.
        items.insert(0, render_system_message(settings.system, has_breakpoint=caps.breakpoints))
    body = merge(body, settings.options)
    if request.moved_text and caps.breakpoints and not caps.reasoning_survives:
        # These models put `instructions` after the history. Deleting a message would shift their bound reasoning.
        body["instructions"] = "\n\n".join(filter(None, [body.get("instructions"), request.moved_text]))
    elif request.moved_text:
        if caps.breakpoints:  # The entry at the implicit breakpoint includes the moved text, so it is never read.
            set_history_breakpoint(items, len(items))
        items.append(render_system_message(request.moved_text, has_breakpoint=False))
    return {**body, "input": items}


def _render_tool_choice(request: Request) -> JSON | str | None:
    if request.allowed is None:
        return None if request.choice == "auto" else request.choice
    # The tools of one hosted MCP server all have the same reference.
    references = {
        tuple(tool_reference.values()): tool_reference for tool_reference in map(render_reference, request.allowed)
    }
    return {"type": "allowed_tools", "mode": request.choice, "tools": list(references.values())}


def _render_cache_options(request: Request) -> JSON:
    options = {}
    if request.long_cache:
        options["ttl"] = "12h"
    if request.caps.diagnostics and request.last_id.startswith("resp"):
        options["comparison_response_id"] = request.last_id
    return options


@lru_cache(maxsize=64)
def render_system_message(text: str, *, has_breakpoint: bool) -> JSON:
    """Return the developer message for `text`. The result is memoized, so that the JSON encoder can reuse it.

    With `has_breakpoint`, conversations with the same tools and system prompt share a cache entry for them.
    """
    content = render_part(text)
    if has_breakpoint:
        content[BREAKPOINT_FIELD] = {"mode": "explicit"}
    return {"role": "developer", "content": [content]}


def set_history_breakpoint(items: MutableSequence[JSON], end: int, skipped_parts: int = 0) -> bool:
    """Set a breakpoint on the last input part of `items[:end]` before `skipped_parts`. Return whether there is one."""
    for index in reversed(range(end)):
        item = items[index]
        field = "output" if item.get("type") == "function_call_output" else "content"
        if item.get(field) and (field == "output" or item.get("role") in ("user", "system", "developer")):
            parts = to_blocks(item[field], "input_text")
            part_index = -1 - (skipped_parts if index == end - 1 else 0)
            parts[part_index] = {**parts[part_index], BREAKPOINT_FIELD: {"mode": "explicit"}}
            items[index] = {**item, field: parts}
            return True
    return False
