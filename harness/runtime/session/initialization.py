"""Initializes a session object: as a new session, from a journal, or as a sub-agent."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import ClassVar, Self

from harness.engine.engine import Engine
from harness.model.errors import ConfigError
from harness.providers.endpoint import Endpoint
from harness.providers.plugin_registry import PluginRegistry
from harness.runtime.components import SessionComponents
from harness.runtime.core.model_connection import KeywordOptions
from harness.runtime.core.persistence import JournalLocation, JournalWriter, open_journal
from harness.runtime.loop.agent_loop import RunConfig
from harness.runtime.loop.compaction import Compactor
from harness.runtime.loop.fallback import FallbackChain
from harness.runtime.loop.request_billing import record_unanswered_request
from harness.runtime.loop.structured_output import OutputSchema
from harness.runtime.options import Messages, ResumeOptions, SessionOptions, check_option_names
from harness.runtime.registry.selection import Tools
from harness.runtime.session.controls import SessionControls
from harness.runtime.session.creation import create_components, load_session_plugins
from harness.runtime.session.message_history import import_messages
from harness.runtime.session.resumption import recover_state, restore_components
from harness.runtime.subagents.spawning import spawn_subagent, spawn_summarizer
from harness.runtime.tool_calls.executor import ExecutorConfig
from harness.runtime.tool_calls.history_tool import offer_history_tool, restore_history_tool
from harness.runtime.tool_calls.search_tool import ToolFinder


class SessionInitializer(SessionControls, ABC):
    """The base of `BaseSession` that builds its components and its run configuration."""

    _is_async: ClassVar[bool]

    def _initialize_new(
        self,
        model: str,
        tools: Tools,
        offered: Tools | None,
        messages: Messages,
        journal: JournalLocation | None,
        options: SessionOptions,
    ) -> None:
        check_option_names(options, SessionOptions)
        components = create_components(weakref.ref(self), model, tools, offered, options, is_async=self._is_async)
        with components.release_on_error():
            self._initialize_root(components, options)
            registry = components.registry
            findable = registry.connect_tools(options.get("findable", ()))
            if built_in_tools := ToolFinder(options.get("ranker")).register_findable(registry, findable):
                self.offer(built_in_tools)
            if import_messages(self._event_log, components.connection.endpoint, messages):
                offer_history_tool(registry)
            if journal is not None:
                self._event_log.writer.create_journal(journal)
                self._event_log.save_soon()

    def _initialize_from_journal(
        self,
        journal: JournalLocation,
        tools: Tools,
        model: str | None,
        options: ResumeOptions,
        *,
        keep_unstarted: bool = False,
    ) -> None:
        check_option_names(options, ResumeOptions)
        plugins = load_session_plugins(options)
        with open_journal(journal, plugins, options.get("capabilities")) as (engine, writer):
            self._initialize_from_engine(engine, writer, plugins, tools, model, options, keep_unstarted=keep_unstarted)
        with self._components.release_on_error():
            self._event_log.save_soon()

    def _initialize_from_engine(
        self,
        engine: Engine,
        writer: JournalWriter,
        plugins: PluginRegistry,
        tools: Tools,
        model: str | None,
        options: ResumeOptions,
        *,
        keep_unstarted: bool = False,
    ) -> None:
        get_session = weakref.ref(self)
        components = restore_components(get_session, engine, writer, model, options, plugins, is_async=self._is_async)
        with components.release_on_error():
            self._initialize_root(components, options)
            registry = components.registry
            registry.register_tools(registry.connect_tools(tools, required=False))
            if (offered := options.get("offered")) is not None:  # It may contain objects that are not in `tools`.
                items = registry.connect_tools(offered, required=False)
                registry.register_tools([item for item in items if not isinstance(item, str)])
            findable = registry.connect_tools(options.get("findable", ()), required=False)
            ToolFinder(options.get("ranker")).register_findable(registry, findable)
            restore_history_tool(registry)
            record_unanswered_request(components.connection)
            recover_state(registry, keep_unstarted=keep_unstarted)

    def _initialize_root(self, components: SessionComponents, options: SessionOptions) -> None:
        executor_config = self._create_executor_config(options)
        endpoint, settings = components.connection.endpoint, components.event_log.state.settings
        self._initialize_state(
            components, executor_config, FallbackChain(endpoint, settings, options.get("fallback", ()))
        )

    def _create_executor_config(self, options: SessionOptions) -> ExecutorConfig:
        approve = options.get("approve")
        if approve is not None and not callable(approve):
            raise ConfigError(
                f"approve= takes a function of a Call that returns True to run it, not {type(approve).__name__}."
            )
        return ExecutorConfig(approve, options.get("context"))

    def _create_subagent(
        self, offered: Tools | None, *, fork: bool, endpoint: Endpoint | None, options: KeywordOptions
    ) -> Self:
        subagent: Self = type(self).__new__(type(self))
        executor_config, fallbacks = self._run_config.executor, self._run_config.fallbacks
        components = spawn_subagent(
            self._components,
            weakref.ref(subagent),
            offered,
            fork=fork,
            endpoint=endpoint,
            options={**options, "context": executor_config.context},
        )
        if endpoint is not None:  # The parent's chain would send this sub-agent's history to the parent's model.
            fallbacks = FallbackChain(endpoint, components.event_log.state.settings, ())
        subagent._initialize_state(components, executor_config, fallbacks, parent=self)
        return subagent

    def _initialize_state(
        self,
        components: SessionComponents,
        executor_config: ExecutorConfig,
        fallbacks: FallbackChain,
        parent: "SessionInitializer | None" = None,
    ) -> None:
        self._set_components(components)
        compactor = Compactor(components.registry, partial(spawn_summarizer, components))
        self._run_config = RunConfig(executor_config, fallbacks, compactor, _bind_weakly(self._schedule_keep_alive))
        self._parent = parent  # A strong reference, since a parent that is garbage collected stops its MCP servers.
        self._active_run: dict[str, object] = {}
        self._output_schema: OutputSchema | None = None

    @abstractmethod
    def _schedule_keep_alive(self) -> None:
        """Restart the timer for the next keep-alive. The agent loop calls this after each reply."""


def _bind_weakly(method: Callable[[], None]) -> Callable[[], None]:
    """Return a function that calls the bound `method` if its object is still alive."""
    reference = weakref.WeakMethod(method)

    def call_if_alive() -> None:
        if bound_method := reference():
            bound_method()

    return call_if_alive
