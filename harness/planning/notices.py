"""Formats the notices that describe tool and skill changes to the model, and positions injected text.

A conversation stores this text as it was sent, so editing a template does not invalidate a stored prefix.
`benchmarks/behaviour.py` measures how real models respond to the templates.
"""

import json
from collections.abc import Collection, Iterable, Mapping

from harness.model.messages import Definition, Input
from harness.planning.injected_text import InjectedText, TextPlacement, escape_labels
from harness.planning.models.capabilities import Capabilities
from harness.planning.prompt_tools import ToolChange

NOTICE_LABEL = "[Tool change]"
INSTRUCTION_LABEL = "[Instruction from the application]"
MAX_NAMED_TOOLS = 20
"""The maximum length of a list of tool names in a notice, unless the notice would be ambiguous without the list."""


def format_notice(change: ToolChange) -> str:
    """Return the notice for the part of `change` that native items do not convey, or "" if there is none.

    The notice contains only wire names, which are sanitized identifiers. It names an offered tool only where it must,
    because a small model then calls that tool whatever the request.
    """
    sentences = []
    if change.has_first_offer:
        sentences.append("The list of tools has been updated.")
    if change.soft_removed:
        sentences.append(_format_retraction(change.soft_removed, change.offered))
    if change.restored:
        sentences.append(f"Now available: {_format_names(change.restored)}.")
    if not sentences:
        return ""
    return " ".join([NOTICE_LABEL, *sentences])


def _format_retraction(removed: Collection[Definition], remaining: Collection[Definition]) -> str:
    """Describe a retraction by the `removed` tools or, if they are much more numerous, by the `remaining` tools."""
    if len(removed) > max(MAX_NAMED_TOOLS, 2 * len(remaining)):
        remaining_names = _format_names(remaining) or "none"
        return f"{len(removed)} tools are no longer available. Those left at this point: {remaining_names}."
    removal_sentence = f"No longer available: {_format_names(removed)}."
    return f"{removal_sentence} The other tools still work." if remaining else removal_sentence


def _format_names(tools: Iterable[Definition]) -> str:
    return ", ".join(f"`{tool.wire}`" for tool in tools)


def format_dispatched_tools(change: ToolChange) -> str:
    """Return the definitions in `change.described` as text, for calls through the dispatcher tool."""
    if not change.described:
        return ""
    lines = [f"{NOTICE_LABEL} Now available through `call_tool`:"]
    for tool in change.described:
        entry = {"name": tool.wire, "description": tool.description, "parameters": tool.parameters}
        lines.append(escape_labels(json.dumps(entry)))
    return "\n".join(lines)


def format_skill_changes(before: Mapping[str, str], after: Mapping[str, str]) -> tuple[str, ...]:
    """Return one message for each skill that differs between two mappings of skill name to instructions."""
    messages = []
    for name, instructions in before.items():
        if after.get(name) != instructions:
            messages.append(f"The skill {name!r} is withdrawn. Its instructions no longer apply.")
    for name, instructions in after.items():
        if before.get(name) != instructions:
            messages.append(f"The skill {name!r} is in force. Its instructions:\n{instructions}")
    return tuple(messages)


def place_injected_text(injected: InjectedText, input: Input, caps: Capabilities) -> TextPlacement:
    """Assign each part of `injected` to the best position in `input` that `caps` supports."""
    between_turns = not input.results and input.position > 0
    has_system = caps.system_messages and (caps.mid_loop or between_turns)
    clears_reminders = has_system and caps.turn_scoped

    instructions = [*injected.instructions, *injected.skill_instructions]
    reminders = injected.reminders
    if not clears_reminders:
        instructions += [f"For this turn only: {text}" for text in reminders]
        reminders = ()

    system: list[str] = []
    before: list[str] = []
    after: list[str] = []
    if has_system:
        system += instructions
    else:
        before += [f"{INSTRUCTION_LABEL} {text}" for text in instructions]
    if injected.summary:
        before.insert(0, injected.summary)
    if injected.continuation_prompt and not input.content:  # It could contradict a user message.
        after.append(injected.continuation_prompt)
    if injected.untrusted_text:
        after.append(injected.untrusted_text)
    if injected.notice and has_system and caps.notes == "system":
        system.append(injected.notice)
    elif injected.notice:
        # Small models respond to the last text in the prompt, so the notice precedes the user's content.
        before.append(injected.notice)

    only_results = bool(input.results) and not input.content and not injected.unprivileged_text
    if only_results and caps.notes != "user":
        # On these models a user message ends the turn, which discards the reasoning and invalidates the cache.
        return TextPlacement(tuple(system), reminders, in_result=(*before, *after))
    return TextPlacement(tuple(system), reminders, tuple(before), tuple(after))
