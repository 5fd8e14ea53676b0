"""Sends a system prompt that can change between requests, by the rules that the drop-in applies to a client's.

The stable text is `Settings.system`, and the varying text is a reminder in the request's `TextPlacement`. The layout is
not stored: it is derived from the two, so that a resumed session continues with the same split.
"""

import itertools
from dataclasses import replace

from harness.engine.engine import Engine
from harness.engine.history import History
from harness.planning.pricing.cost_model import PriceRatios, compute_rewrite_cost
from harness.planning.system_prompt import (
    SystemLayout,
    SystemSplit,
    build_outline,
    find_varying_text,
    is_move_cost_effective,
    is_worth_moving,
    split_system_prompt,
)


def get_last_moved_text(history: History) -> str:
    """Return the varying system text of the latest planned request, or "" if it had none."""
    request = history.pending_request
    if request and request.input is not None:
        return request.placement.find_moved_text(request.injected)
    return history.exchanges[-1].moved_text if history.exchanges else ""


def update_system_prompt(engine: Engine, text: str, ratios: PriceRatios) -> str:
    """Record the stable part of the system prompt `text` if it has changed, and return the varying part."""
    settings = engine.state.settings
    if text == settings.system:
        return ""
    split = _choose_split(engine, text, ratios)
    if build_outline(split.stable) != build_outline([settings.system]):
        engine.record_event(replace(settings, system=split.stable[0]))
    return split.moved


def _choose_split(engine: Engine, text: str, ratios: PriceRatios) -> SystemSplit:
    state, caps = engine.state, engine.caps
    history, role = state.history, engine.codec.get_moved_text_role(caps)
    if not (role and state.settings.system):
        return SystemSplit((text,))

    def split_text(layout: SystemLayout) -> SystemSplit:
        split = split_system_prompt([text], layout, lines_only=role == "user")
        return split if split.stable[0] else SystemSplit((text,))

    outline, last_moved_text = build_outline([state.settings.system]), get_last_moved_text(history)
    moved_lines = build_outline([last_moved_text]).numeric_lines
    known_lines = SystemLayout(tuple(template for template in moved_lines if template not in outline.numeric_lines))
    change = find_varying_text(outline, build_outline(split_text(known_lines).stable))
    prompt_tokens = max(state.ledger.cache.prompt_tokens, len(text) / caps.bytes_per_token)

    for rules in (change, SystemLayout(change.numeric_lines)):
        split = split_text(known_lines.merge(rules))
        moved_tokens = len(split.moved) / caps.bytes_per_token
        if build_outline(split.stable) == outline:
            if _should_keep_prefix(engine, split.moved, prompt_tokens, ratios):
                return split
            return SystemSplit((text,))
        if is_worth_moving(
            max(0, moved_tokens - len(last_moved_text) / caps.bytes_per_token),
            prompt_tokens,
            max(1, len(history.exchanges) - history.prefix.start_index),
            ratios,
            has_changed_before=history.prefix.start_index > 0,
        ):
            return split
    return split_text(known_lines)


def _should_keep_prefix(engine: Engine, moved_text: str, prompt_tokens: float, ratios: PriceRatios) -> bool:
    """Return whether to send `moved_text` uncached once more, instead of rewriting the prefix to include it."""
    history, caps = engine.state.history, engine.caps
    moved_tokens = len(moved_text) / caps.bytes_per_token
    if history.prefix.reasoning_reply_count and not caps.reasoning_survives:
        return True  # A rewrite would discard the reasoning.
    repeats = itertools.takewhile(lambda exchange: exchange.moved_text == moved_text, reversed(history.exchanges))
    cost_since_change = sum(moved_tokens * (1 - ratios.read) for _ in repeats)
    rewrite_cost = compute_rewrite_cost(prompt_tokens, ratios.read, ratios.write, caps)
    return cost_since_change <= rewrite_cost and is_move_cost_effective(moved_tokens, prompt_tokens, 1, ratios)
