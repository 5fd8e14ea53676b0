"""Builds a request in two stages: the text that the library injects, and then the pending request."""

from dataclasses import dataclass, replace
from typing import Protocol

from harness.engine import history_edits
from harness.engine.events import PlannedText, PromptTemplates, RequestPlanned
from harness.engine.history import History, HistoryExchange, PendingRequest, PromptPrefix
from harness.engine.offers import OfferState
from harness.model.content import text_of
from harness.model.messages import Input
from harness.planning import notices
from harness.planning.injected_text import EMPTY_PLACEMENT, NO_INJECTED_TEXT, InjectedText, TextPlacement
from harness.planning.models.capabilities import Capabilities
from harness.planning.move import Move
from harness.planning.prompt_tools import NO_CHANGE, PromptToolState, ToolChange

NO_GENERATED_TEXT = PlannedText()


class NoticeFormatter(Protocol):
    """Formats and positions injected text: `planning.notices`, or the formatter of an earlier journal version."""

    def format_notice(self, change: ToolChange) -> str:
        """Return the notice that announces `change`."""

    def format_dispatched_tools(self, change: ToolChange) -> str:
        """Return the descriptions of the tools that `change` makes callable through the dispatcher."""

    def place_injected_text(self, injected: InjectedText, input: Input, caps: Capabilities) -> TextPlacement:
        """Return the position of each part of `injected` in `input`."""


@dataclass(frozen=True, slots=True)
class RequestOutline:
    """A request before the library's notices and instructions are added."""

    exchanges: list[HistoryExchange]
    input: Input
    injected: InjectedText
    prompt_tools: PromptToolState
    change: ToolChange

    def merge_generated_text(self, planned_text: PlannedText) -> InjectedText:
        """Return `injected` with the notice, tool descriptions and skill instructions of `planned_text` added."""
        if not (planned_text.notice or planned_text.tool_descriptions or planned_text.skill_instructions):
            return self.injected
        untrusted_text = text_of(
            text for text in (self.injected.untrusted_text, planned_text.tool_descriptions) if text
        )
        return replace(
            self.injected,
            skill_instructions=planned_text.skill_instructions,
            notice=planned_text.notice,
            untrusted_text=untrusted_text,
        )


def build_outline(history: History, offers: OfferState, templates: PromptTemplates, move: Move) -> RequestOutline:
    """Apply `move` to the history and its pending input, without modifying `history`."""
    prompt_tools, change = history.prefix.prompt_tools.apply_move(move, offers.known, offers.current)
    if move.rewrites and history.has_reply:
        listed_names = offers.current.keys() & prompt_tools.declared.loaded.keys()
        previous = history.prefix.prompt_tools
        new_names = listed_names.difference(previous.offered, previous.announced_unavailable)
        change = replace(change, has_first_offer=bool(new_names))
    exchanges, input, injected = history.exchanges, history.build_pending_input(), history.outbox.injected
    if move.condense:
        exchanges, input, injected = history_edits.condense_history(exchanges, input, injected, templates)
    if change is not NO_CHANGE or move.effort:
        appended_effort = None if move.rewrites else move.effort
        input = replace(
            input, added=change.added, removed=change.removed, revealed=change.revealed, effort=appended_effort
        )
    return RequestOutline(exchanges, input, injected, prompt_tools, change)


def generate_request_text(
    history: History,
    offers: OfferState,
    templates: PromptTemplates,
    move: Move,
    caps: Capabilities,
    formatter: NoticeFormatter = notices,
) -> PlannedText | None:
    """Return the text that the library injects into the request for `move`, or None if there is none."""
    if move.hold:
        return None
    if not (move.strategy or offers.instructions or history.outbox.injected is not NO_INJECTED_TEXT):
        return None

    outline = build_outline(history, offers, templates, move)
    announced_skills = {} if move.condense else history.prefix.skill_instructions
    planned_text = PlannedText(
        notice=formatter.format_notice(outline.change),
        tool_descriptions=formatter.format_dispatched_tools(outline.change),
        skill_instructions=notices.format_skill_changes(announced_skills, offers.active_instructions),
    )
    if injected := outline.merge_generated_text(planned_text):
        planned_text = replace(planned_text, placement=formatter.place_injected_text(injected, outline.input, caps))
    # Other rewrites keep the earlier placements, so that a restored tool list can hit its earlier cache entry.
    if history.rewrite_reason or move.condense:
        planned_text = replace(
            planned_text, updated_placements=_recompute_placements(outline.exchanges, caps, formatter)
        )
    return None if planned_text == NO_GENERATED_TEXT else planned_text


def _recompute_placements(
    exchanges: list[HistoryExchange], caps: Capabilities, formatter: NoticeFormatter
) -> tuple[tuple[int, TextPlacement], ...]:
    """Return the index and new placement of each exchange whose injected text has another position under `caps`."""
    placements = []
    for index, exchange in enumerate(exchanges):
        placement = (
            formatter.place_injected_text(exchange.injected, exchange.input, caps)
            if exchange.injected
            else EMPTY_PLACEMENT
        )
        if placement != exchange.placement:
            placements.append((index, placement))
    return tuple(placements)


def build_pending_request(
    history: History, offers: OfferState, templates: PromptTemplates, plan: RequestPlanned
) -> PendingRequest:
    """Return the request that `plan` describes. It generates no text, and does not modify `history`."""
    move, planned_text = plan.move, plan.text or NO_GENERATED_TEXT
    if move.hold:
        return PendingRequest(plan, history.exchanges, None, NO_INJECTED_TEXT, history.prefix, offers.current)

    outline = build_outline(history, offers, templates, move)
    exchanges = outline.exchanges
    if planned_text.updated_placements:
        exchanges = list(exchanges)
        for index, placement in planned_text.updated_placements:
            exchanges[index] = replace(exchanges[index], placement=placement)

    prefix, skills = history.prefix, offers.active_instructions
    if plan.layout:
        prefix = PromptPrefix(outline.prompt_tools, plan.layout, len(exchanges), move.effort, move.effort, skills)
    elif move.strategy or move.effort or planned_text.skill_instructions:
        prefix = replace(
            prefix, prompt_tools=outline.prompt_tools, effort=move.effort or prefix.effort, skill_instructions=skills
        )
    injected = outline.merge_generated_text(planned_text)
    return PendingRequest(plan, exchanges, outline.input, injected, prefix, offers.current, history.outbox.counts)


def add_moved_text(planned_text: PlannedText | None, moved_text: str) -> PlannedText | None:
    """Return `planned_text` with the system prompt's varying `moved_text` as its last reminder.

    It is not part of the `InjectedText`, so it is dropped when a rewrite recomputes the earlier placements.
    """
    if not moved_text:
        return planned_text
    planned_text = planned_text or NO_GENERATED_TEXT
    placement = replace(planned_text.placement, reminders=(*planned_text.placement.reminders, moved_text))
    return replace(planned_text, placement=placement)
