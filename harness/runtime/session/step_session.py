"""The session that a workflow engine opens for each step of a run."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any, Self, Unpack

from typing_extensions import override

from harness.engine.engine import Engine
from harness.model.content import JSON, copy_json
from harness.model.errors import ConfigError, JournalNotFoundError
from harness.model.options import apply_options
from harness.model.settings import Settings
from harness.providers.endpoint import Endpoint
from harness.providers.plugin_registry import PluginRegistry
from harness.providers.transport import Connection
from harness.runtime.core.event_log import EventLog, atomic_and_saved
from harness.runtime.core.model_connection import KeywordOptions, resolve_next_endpoint
from harness.runtime.core.persistence import JournalWriter
from harness.runtime.loop.fallback import FallbackChain
from harness.runtime.loop.step_runner import StepRunner
from harness.runtime.options import ModelOptions, ResumeOptions, SessionOptions, check_option_names
from harness.runtime.registry.selection import Tools
from harness.runtime.session.session import AsyncSession
from harness.runtime.tool_calls.executor import ExecutorConfig
from harness.stores.journal import Journal

BeforeCall = Callable[["StepSession"], None]
_ENDPOINT_OPTION_NAMES = ("capabilities", *(field.name for field in fields(Connection)))
_VENDOR_OPTION_NAMES = ("options", "effort", "max_tokens", "cache_ttl")


class StepSession(AsyncSession):
    """An `AsyncSession` whose runs are executed one step at a time, through `step_runner`."""

    def __init__(self, journal: Journal, arguments: Mapping[str, Any], before_call: BeforeCall) -> None:
        """Resume `journal`, with its unstarted calls still open, or create it. This blocks: see `open`."""
        self._before_call = before_call
        options: Any = dict(arguments)
        model, tools = options.pop("model"), options.pop("tools", ())
        offered, messages = options.pop("offered", None), options.pop("messages", ())
        self._switch_targets = _parse_switch_targets(options.pop("switch_targets", {}))
        self._primary_model: str = model
        self._primary_options: KeywordOptions = options
        resume_options: Any = {**options, "offered": offered}
        try:
            self._initialize_from_journal(journal, tools, model, resume_options, keep_unstarted=True)
        except JournalNotFoundError:
            self._initialize_new(model, tools, offered, messages, journal, options)

    @classmethod
    async def open(cls, journal: Journal, arguments: Mapping[str, Any], *, before_call: BeforeCall) -> Self:
        """Resume or create a session in a worker thread.

        Args:
            journal: The journal to resume, or to create if it does not exist.
            arguments: The arguments of `Session`, including "model" and excluding "journal". "switch_targets" has the
                connection arguments for `switch()`, by model.
            before_call: Called with this session, in a worker thread, just before each tool call starts in the
                session or a sub-agent. A retraction that it applies prevents that call.
        """
        return await cls._create_in_thread(partial(cls, journal, arguments, before_call))

    @property
    def step_runner(self) -> StepRunner:
        """The runner for this session's steps."""
        return StepRunner(self._components, self._run_config, self._run_exclusively)

    def enter_phase(self, number: int, tool_names: Iterable[str]) -> None:
        """Offer exactly `tool_names`, in this step and later ones, until `exit_phase(number)`."""
        self._components.registry.enter_durable_phase(number, tool_names)

    def exit_phase(self, number: int | None) -> None:
        """End the phase `number` or, if it is None, every phase that `enter_phase` started."""
        self._components.registry.exit_durable_phase(number)

    @override
    def switch(self, model: str, **options: Unpack[ModelOptions]) -> None:
        if self._parent is not None:  # A sub-agent does not outlive its step.
            super().switch(model, **options)
            return
        check_option_names(options, ModelOptions)
        if unstored_names := options.keys() & _ENDPOINT_OPTION_NAMES:
            raise ConfigError(
                f"switch() cannot take {min(unstored_names)}= here, as the next step may run in another process. "
                f'Return it from the agent function, in "switch_targets": {{{model!r}: {{...}}}}.'
            )
        before = self._event_log.read_state(lambda state: state.settings)
        _, endpoint = self._resolve_switch(model, self._event_log.plugins)
        self._components.connection.switch_endpoint(endpoint, {**endpoint.options, **options})
        inherited = before.switch.get("settings", {}) if endpoint.provider == before.provider else {}
        settings = copy_json({**inherited, **options})
        _record_switch(self._event_log, {"from": self._primary_model, "to": model, "settings": settings})

    def _resolve_switch(self, model: str, plugins: PluginRegistry) -> tuple[Endpoint, Endpoint]:
        """Return the endpoint of the primary model, and that of a switch from it to `model`."""
        primary = Endpoint(self._primary_model, self._primary_options, plugins)
        options = {**self._switch_targets.get(model, {}), "max_retries": self._primary_options.get("max_retries")}
        return primary, resolve_next_endpoint(primary, model, options)

    @override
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
        """Continue on the model of the last `switch()`, unless the primary model has changed since that switch."""
        initialize = partial(
            super()._initialize_from_engine, engine, writer, plugins, tools, keep_unstarted=keep_unstarted
        )
        switch = engine.state.settings.switch
        if switch.get("from") != model:
            initialize(model, options)
            if switch:
                engine.record_event(replace(engine.state.settings, switch={}))
            return

        primary, target = self._resolve_switch(switch["to"], plugins)
        omitted_names = {"fallback", *_ENDPOINT_OPTION_NAMES}
        if target.provider != primary.provider:
            omitted_names.update(_VENDOR_OPTION_NAMES)
        kept_options = {name: value for name, value in options.items() if name not in omitted_names}
        target_options: Any = {**kept_options, **target.options, **switch["settings"]}
        initialize(switch["to"], target_options)
        with self._components.release_on_error():  # As in a `Session`, fallbacks inherit from the primary model.
            primary_settings = primary.resolve_settings(apply_options(Settings("", "", ""), options))
            fallbacks = FallbackChain(primary, primary_settings, options.get("fallback", ()))
        self._run_config = replace(self._run_config, fallbacks=fallbacks)

    @override
    def _create_executor_config(self, options: SessionOptions) -> ExecutorConfig:
        return replace(super()._create_executor_config(options), before_call=partial(self._before_call, self))


def _parse_switch_targets(targets: object) -> Mapping[str, KeywordOptions]:
    if not isinstance(targets, Mapping) or not all(isinstance(options, Mapping) for options in targets.values()):
        raise ConfigError('"switch_targets" must map each model name to a dict of the arguments of switch().')
    for options in targets.values():
        check_option_names(options, ModelOptions)
    return targets


@atomic_and_saved
def _record_switch(event_log: EventLog, switch: JSON) -> None:
    event_log.engine.record_event(replace(event_log.state.settings, switch=switch))
