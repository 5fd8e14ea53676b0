"""The engine's commands that plan the next request."""

from collections.abc import Collection, Mapping

from harness.engine import dynamic_system, request_builder
from harness.engine.engine import Engine
from harness.engine.events import (
    CallStage,
    RequestPlanned,
    UnsupportedToolsChanged,
)
from harness.engine.history import PendingRequest
from harness.engine.rendering import HostedServers
from harness.model.content import JSON
from harness.model.errors import (
    ConfigError,
    StateError,
    UnknownToolError,
    format_choice_hint,
)
from harness.model.messages import Definition
from harness.planning import planner
from harness.planning.context import build_planning_context
from harness.planning.layout import build_prefix_layout
from harness.planning.move import Move
from harness.planning.pricing.cost_model import PriceRatios
from harness.planning.strategies import Situation
from harness.planning.strategies.append import MAX_DEFERRED_TOOLS
from harness.planning.tool_choice import can_force_appended_tools, select_forced_tools

RESUME_PAUSED_TURN = Move(why="resumes a paused turn; changes wait", hold=True)


def check_ready_to_send(engine: Engine) -> None:
    """Raise `StateError` if a tool call has no result, or if there is no input to send."""
    history = engine.state.history
    if open_calls := history.batch.open_calls:
        call_id = open_calls[0].id
        if history.batch.get_stage(call_id) == CallStage.AWAITING_APPROVAL:
            raise StateError(f"The call {call_id!r} has no result yet: it waits for approve() or deny().")
        if history.batch.get_stage(call_id) == CallStage.AWAITING_RESULT:
            raise StateError(f"The call {call_id!r} has no result yet: it waits for submit_result().")
        raise StateError(f"The call {call_id!r} has no result yet. Pass one to result().")
    if not history.has_pending_input:
        raise StateError(
            "There is nothing for the model to answer: no message or tool result is pending. Add a prompt."
        )


def plan_request(
    engine: Engine,
    now: float,
    *,
    servers: HostedServers,
    unavailable_tools: Collection[str] = (),
    system: str | None = None,
) -> JSON:
    """Plan the next request, and return its body.

    `unavailable_tools` names the hosted tools that cannot be sent. `system` is the result of the system function.
    """
    check_ready_to_send(engine)
    _exclude_unsupported_tools(engine)
    state = engine.state
    if state.history.is_paused:
        engine.record_event(RequestPlanned(RESUME_PAUSED_TURN, now, state.ledger.cache.ttl))
    else:
        moved_text = (
            "" if system is None else dynamic_system.update_system_prompt(engine, system, get_price_ratios(engine))
        )
        engine.record_event(_build_plan_event(engine, now, unavailable_tools, moved_text))
    request = get_pending_request(engine)
    renderer = engine.get_renderer(request.prefix.layout)
    return renderer.codec.request(renderer.build_request(request, state.settings, engine.caps, servers))


def get_pending_request(engine: Engine) -> PendingRequest:
    """Return the request that awaits a response. Raise `StateError` if there is none."""
    request = engine.state.history.pending_request
    if request is None:
        raise StateError("No request awaits a response. Call request() first, and receive() once for each.")
    return request


def get_price_ratios(engine: Engine) -> PriceRatios:
    """Return the model's token prices relative to uncached input, at the current prompt size."""
    return PriceRatios.from_prices(engine.target.get_prices(()), engine.state.ledger.cache.prompt_tokens)


def _build_plan_event(
    engine: Engine, now: float, unavailable_tools: Collection[str], moved_text: str
) -> RequestPlanned:
    state, caps, ratios = engine.state, engine.caps, get_price_ratios(engine)
    history, offers, settings = state.history, state.offers, state.settings
    context = _build_planning_context(engine, now, ratios, unavailable_tools)
    move = planner.choose_move(
        engine.target.strategy,
        context,
        rewrite_reason=history.rewrite_reason or _find_rewrite_reason(engine, unavailable_tools),
        effort=settings.effort,
        previous_effort=history.prefix.effort,
    )
    _check_settings(engine, move)
    planned_text = request_builder.generate_request_text(history, offers, state.templates, move, caps)
    return RequestPlanned(
        move,
        now,
        planner.choose_cache_ttl(move, settings, caps, state.ledger.cache, ratios, now),
        request_builder.add_moved_text(planned_text, moved_text),
        build_prefix_layout(move, offers.known, caps),
    )


def _build_planning_context(
    engine: Engine, now: float, ratios: PriceRatios, unavailable_tools: Collection[str]
) -> Situation:
    state = engine.state
    history, offers = state.history, state.offers
    known: Mapping[str, Definition] = offers.known
    if excluded := offers.undeclarable.union(unavailable_tools):
        known = {name: tool for name, tool in known.items() if name not in excluded}
    return build_planning_context(
        caps=engine.caps,
        prompt_tools=history.prefix.prompt_tools,
        known=known,
        offered=offers.current,
        cache=state.ledger.cache,
        counters=history.prefix,
        ratios=ratios,
        now=now,
        mid_loop=history.is_in_tool_loop,
        notice_was_ignored=history.notice_was_ignored,
        can_append=engine.codec.can_append,
        predeclare=state.settings.predeclare,
        returning=offers.temporarily_unavailable,
        permanently_retracted=offers.permanently_retracted,
    )


def _find_rewrite_reason(engine: Engine, unavailable_tools: Collection[str]) -> str:
    """Return a reason for a prefix rewrite that the strategy cannot detect, or an empty string."""
    state, caps = engine.state, engine.caps
    prompt_tools = state.history.prefix.prompt_tools
    if any(name in prompt_tools.visible or name in prompt_tools.declared.deferred for name in unavailable_tools):
        return "a hosted tool is gone"

    forced = select_forced_tools(state.settings, state.offers.current) if state.history.outbox.messages else None
    if not forced or prompt_tools.declared.dispatcher:
        return ""
    can_force_appended = can_force_appended_tools(caps, needs_allow_list=state.settings.tool_choice != "required")
    if not can_force_appended and any(tool.name not in prompt_tools.declared.loaded for tool in forced):
        return "tool_choice can force only the tools in this model's list"
    return ""


def _check_settings(engine: Engine, move: Move) -> None:
    offers, settings = engine.state.offers, engine.state.settings
    if isinstance(settings.tool_choice, tuple):
        for name in settings.tool_choice:
            if name not in offers.known:
                raise UnknownToolError(
                    f"tool_choice names {name!r}, an unknown tool. {format_choice_hint(name, offers.known)}"
                )

    # The vendor's tool search can load any deferred tool, including one that is not offered.
    if move.strategy and len(offers.current) < len(offers.known):
        for name in offers.hosted & offers.current.keys():
            entry = (offers.known[name].hosted or {}).get("entries", {}).get(settings.provider, {})
            if "tool_search" in entry.get("type", ""):
                raise ConfigError(f"{name!r} could find tools that are withheld. Retract it, and use findable=.")


def _exclude_unsupported_tools(engine: Engine) -> None:
    """Record as unsupported each tool that the request could include and that the vendor would reject."""
    state = engine.state
    offers, prefix = state.offers, state.history.prefix
    if engine.validated_tools is offers.current:
        return
    includes_unoffered = state.settings.predeclare or len(offers.known) - len(offers.current) <= MAX_DEFERRED_TOOLS
    candidates = offers.known if includes_unoffered else {*offers.current, *offers.unsupported}
    reasons, codec = {}, engine.codec
    for name in candidates:
        tool = offers.known[name]
        if not prefix.prompt_tools.has_definition(tool) and (reason := codec.unfit(tool)):
            reasons[name] = reason
    if reasons != offers.unsupported:
        engine.record_event(UnsupportedToolsChanged(reasons))
    engine.validated_tools = offers.current
