"""Rules for `tool_choice`: which tools it forces, and whether a model can force them without a prefix rewrite."""

from harness.model.messages import Definition
from harness.model.settings import Settings
from harness.planning.layout import PrefixLayout
from harness.planning.models.capabilities import Capabilities
from harness.planning.prompt_tools import Definitions, PromptToolState


def select_forced_tools(settings: Settings, offered: Definitions) -> tuple[Definition, ...] | None:
    """Return the tools in `offered` of which `settings.tool_choice` requires one, or None if it requires no call."""
    tool_choice = settings.tool_choice
    if tool_choice in ("auto", "none"):
        return None
    return tuple(tool for name, tool in offered.items() if tool_choice == "required" or name in tool_choice)


def can_force_appended_tools(caps: Capabilities, *, needs_allow_list: bool) -> bool:
    """Return whether a forced call can reach a tool that is not in the top-level tool list.

    `needs_allow_list` is true if the library must name the forced tools in an allow-list.
    """
    return caps.forces_added and (not needs_allow_list or _can_name_appended_tools(caps))


def resolve_tool_choice(
    settings: Settings,
    caps: Capabilities,
    prompt_tools: PromptToolState,
    layout: PrefixLayout,
    *,
    has_tools: bool,
    starts_turn: bool,
) -> tuple[str, tuple[Definition, ...] | None]:
    """Return a request's tool choice ("auto", "none" or "required"), and its allow-list or None.

    `has_tools` is true if the request's tool list is not empty. A call is forced only if `starts_turn` is true.
    """
    no_call_choice = "none" if prompt_tools.visible or has_tools else "auto"
    allowed = prompt_tools.allowed if caps.mask else None
    if settings.tool_choice == "none" or allowed == ():  # A vendor could treat an empty allow-list as no restriction.
        return no_call_choice, None

    forced = select_forced_tools(settings, prompt_tools.offered)
    if forced is None or not starts_turn:
        return "auto", allowed
    if not forced:
        return no_call_choice, None

    are_declared = all(tool.name in prompt_tools.declared.loaded for tool in forced)
    can_be_named = are_declared or (not prompt_tools.declared.dispatcher and _can_name_appended_tools(caps))
    if settings.tool_choice == "required":
        has_other_tools = bool(prompt_tools.soft_removed or layout.loaded_tools)
        should_be_named = caps.mask and has_other_tools and not caps.forces_added
    else:
        should_be_named = True
    return "required", forced if can_be_named and should_be_named else allowed


def _can_name_appended_tools(caps: Capabilities) -> bool:
    return caps.deferral or caps.mask_added
