"""Builds the components of a stored session, and recovers the state that its previous process left incomplete."""

from harness.engine import commands
from harness.engine.call_batch import PENDING_STAGES
from harness.engine.dynamic_system import get_last_moved_text
from harness.engine.engine import Engine
from harness.engine.events import CallStage, OfferAction, OfferChanged, RunStateChanged, ToolsDefined
from harness.engine.state import ConversationState
from harness.model.errors import ConfigError
from harness.model.options import apply_options
from harness.providers.endpoint import Endpoint
from harness.providers.plugin_registry import PluginRegistry
from harness.runtime.components import SessionComponents
from harness.runtime.core.event_log import EventLog, atomic
from harness.runtime.core.hook_dispatcher import SessionReference
from harness.runtime.core.model_connection import KeywordOptions, reset_vendor_settings
from harness.runtime.core.persistence import JournalWriter
from harness.runtime.core.system_function import SystemFunction, create_system_function
from harness.runtime.registry.client_tools import restore_client_tools
from harness.runtime.registry.tool_registry import ToolRegistry
from harness.runtime.session.creation import create_session_tree, create_tool_filter

_CREDENTIAL_OPTION_NAMES = ("client", "base_url", "api_key", "headers")


def restore_components(
    get_session: SessionReference,
    engine: Engine,
    writer: JournalWriter,
    model: str | None,
    options: KeywordOptions,
    plugins: PluginRegistry,
    *,
    is_async: bool = False,
) -> SessionComponents:
    """Return the components of a stored session. The caller registers its tools, then calls `recover_state`."""
    if engine.state.offers.has_filter and "tool_filter" not in options:
        raise ConfigError(
            "This session has a tool_filter, which is not stored. Pass tool_filter= again, "
            "or pass tool_filter=None to remove it and offer the tools that it rejected."
        )
    endpoint = _resolve_stored_endpoint(engine.state, model, options, plugins)
    event_log = EventLog(engine, create_session_tree(options, is_async=is_async), plugins, writer=writer)
    components = SessionComponents(event_log, endpoint, get_session)
    components.registry.tool_filter = create_tool_filter(options)
    components.connection.system_function = _restore_system_function(engine.state, options)
    components.connection.apply_settings(
        endpoint, apply_options(reset_vendor_settings(engine.state.settings, endpoint), options)
    )
    return components


def _restore_system_function(state: ConversationState, options: KeywordOptions) -> SystemFunction | None:
    """Return the function in `options`. If `system` is omitted, return one that repeats the last request's text."""
    moved_text = "" if "system" in options else get_last_moved_text(state.history)
    if not moved_text:
        return create_system_function(options.get("system"), options.get("context"))
    text = f"{state.settings.system}\n\n{moved_text}"
    return SystemFunction(lambda _: text, None)


def _resolve_stored_endpoint(
    state: ConversationState, model: str | None, options: KeywordOptions, plugins: PluginRegistry
) -> Endpoint:
    """Return the endpoint to resume on. Raises `ConfigError` if a key or the history could reach the wrong host."""
    stored = state.settings
    stored_model = f"{stored.provider}:{stored.model}"
    if model is None and state.has_changed_provider and any(options.get(name) for name in _CREDENTIAL_OPTION_NAMES):
        raise ConfigError(
            f"This session has changed provider and now uses {stored_model}, so connection arguments require model=. "
            f"Pass model={stored_model!r} to keep that model, or another model to switch."
        )
    endpoint = Endpoint(model or stored_model, options, plugins)
    if endpoint.provider != stored.provider or options.get("platform"):
        return endpoint
    if endpoint.host == stored.host and endpoint.platform != stored.platform:
        return Endpoint(model or stored_model, {**options, "platform": stored.platform}, plugins)
    if endpoint.host != stored.host and not (options.get("client") or options.get("base_url")):
        raise ConfigError(
            f"This session ran at {stored.host}, and would now connect to {endpoint.host}. "
            "Pass its base_url= or client= again, or pass platform= to confirm the change of host."
        )
    return endpoint


@atomic
def recover_state(registry: ToolRegistry, *, keep_unstarted: bool = False) -> None:
    """Replace open phases, withdraw the tools that were not passed again, and close the open calls.

    With `keep_unstarted`, calls that never started stay open, for a caller that resumes the session for each step.
    """
    engine, catalog = registry.event_log.engine, registry.catalog
    offers, batch = engine.state.offers, engine.state.history.batch
    for change in offers.recover_phases():
        engine.record_event(change)

    restore_client_tools(registry)
    missing_tools = tuple(
        name
        for name, definition in offers.known.items()
        if name not in catalog.tools and definition.group not in catalog.listings and name not in offers.unreachable
    )
    if missing_tools:
        engine.record_event(OfferChanged(OfferAction.MARK_UNREACHABLE, missing_tools))
    if missing_skills := [name for name, text in offers.instructions.items() if text and name not in catalog.toolsets]:
        engine.record_event(ToolsDefined((), dict.fromkeys(missing_skills, "")))
    if registry.tool_filter:
        registry.refresh_offers()
    elif offers.has_filter:
        engine.record_event(OfferChanged(OfferAction.REMOVE_FILTER))

    # The calls of a paused run stay open. After a crash they are closed, and the model decides.
    # A call keeps its last stage when it is denied or receives an external result, so `was_paused` covers those too.
    was_paused = not {CallStage.AWAITING_APPROVAL, CallStage.APPROVED, CallStage.AWAITING_RESULT}.isdisjoint(
        batch.stages.values()
    ) and not batch.list_open_calls(CallStage.STARTED)
    is_paused = was_paused or bool(batch.list_open_calls(*PENDING_STAGES))
    commands.close_open_calls(engine, keep_unstarted=keep_unstarted or is_paused)
    if not keep_unstarted and engine.state.is_running:  # The process of that run has exited.
        engine.record_event(RunStateChanged(is_running=False))
