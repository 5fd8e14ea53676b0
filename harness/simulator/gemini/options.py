"""Parsing of the generation options that both Gemini APIs share."""

from __future__ import annotations

from typing import Any

from ..parser import ParseState


def parse_options(state: ParseState, thinking_level: str | None, calling_mode: str, response_format: Any) -> None:
    """Validate `thinking_level`, apply the request's cache control, and append the settings that affect the cache."""
    body, levels = state.request.body, state.model.effort_levels
    if thinking_level and levels and thinking_level.lower() not in levels:
        state.validator.reject_request(f"Thinking level {thinking_level.upper()} is not supported for this model")
    cache_control = body.get("cache_control") or body.get("cacheControl")
    state.cache_policy.allows_writes = cache_control not in ("off", {"mode": "off"})
    state.builder.add_setting("thinking_level", thinking_level and thinking_level.lower())
    state.builder.add_setting("tool_choice", calling_mode == "any")  # Only "any" changes the recorded token counts.
    state.builder.add_setting("response_format", response_format)
