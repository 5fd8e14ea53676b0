"""The part of a session that blocking and asyncio code share: its constructors, sub-agents and runs."""

import weakref
from abc import abstractmethod
from typing import Any, Protocol, Self, Unpack

from harness.model.content import Prompt, replace_surrogates, to_prompt_parts
from harness.model.errors import ConfigError, StateError
from harness.runtime.core.hook_dispatcher import SessionReference
from harness.runtime.core.model_connection import resolve_next_endpoint
from harness.runtime.core.persistence import JournalLocation, load_serialized
from harness.runtime.core.system_function import SystemPrompt
from harness.runtime.effects.cancellation import RunCancelled
from harness.runtime.effects.effect_types import EffectGenerator, WatchCancellation
from harness.runtime.loop.agent_loop import AgentLoop
from harness.runtime.loop.keep_alive import get_keep_alive_delay
from harness.runtime.loop.structured_output import TypedOutputSchema
from harness.runtime.options import Messages, ModelOptions, ResumeOptions, SessionOptions, check_option_names
from harness.runtime.registry.selection import Tools
from harness.runtime.session.creation import load_session_plugins
from harness.runtime.session.initialization import SessionInitializer
from harness.runtime.session.message_history import check_message_id
from harness.runtime.subagents.delegation import TaskDelegate
from harness.runtime.tool_calls.call_tracker import track_run
from harness.tools.tool import Tool


class KeepAliveTimer(Protocol):
    """A scheduled keep-alive."""

    def cancel(self) -> None:
        """Cancel the keep-alive, unless it has already been sent."""


class BaseSession(SessionInitializer):
    """Base class of `Session` and `AsyncSession`, which add the methods that block or await."""

    _keep_alive_timer: KeepAliveTimer | None = None

    def __init__(
        self,
        model: str,
        *,
        tools: Tools = (),
        offered: Tools | None = None,
        messages: Messages = (),
        journal: JournalLocation | None = None,
        **options: Unpack[SessionOptions],
    ) -> None:
        """Create a session. This connects its MCP servers, but sends no request to the model.

        Args:
            model: A model name, or "provider:model".
            tools: The functions, tools, toolsets, skills and MCP servers to register.
            offered: The initial offered set. The default is all of `tools` except the destructive ones.
            messages: An initial history, as `Message` objects or as one vendor's messages.
            journal: A file path or `store["name"]` at which to create the session's journal.
            **options: The keyword arguments below.

        Keyword Args:
            system: The system prompt, or a function that computes it from `context` before each request.
            findable: The tools that the model can search for, and the skills that it can load.
            ranker: Ranks the results of that search. The default is a `WordRanker`.
            context: The value that tools receive as `Context.value`, and that `system` and `tool_filter` receive.
            tool_filter: Called with a tool and `context` before each request and call. Unless it returns True, the
                tool is not offered, here or in any sub-agent.
            approve: Called with each `Call` that needs approval. Returns True to run it. By default, the run pauses.
            strategy: How tool changes are expressed in the prompt. The default, "auto", chooses the cheapest way.
            predeclare: Whether the model may see withheld tools, to avoid a cache invalidation. The default is False.
            max_steps: The maximum number of replies in one run. The default is 100.
            budget: The cost in US dollars at which the session stops sending requests.
            effort: The reasoning effort, as the vendor names it.
            max_tokens: The maximum number of output tokens in a reply.
            tool_choice: "auto", "none", "required", or the name or names of tools to force after each user message.
            options: Additional fields of the vendor's request. They are stored, so they must not contain credentials.
            cache_ttl: The TTL of the prompt cache, such as "1h".
            keep_alive: Whether to refresh the prompt cache during pauses.
            auto_compact: True to compact the history near the end of the context window, or "cheapest" to compact it
                also when that reduces cost.
            max_result_chars: The length at which a tool result is truncated in the prompt. The default is 400,000.
            fallback: The models to switch to, in order, when the current one is unavailable or rate limited.
            base_url: The URL of the API.
            api_key: The API key. By default, it is read from the vendor's environment variable.
            headers: Additional HTTP headers.
            timeout: The request timeout in seconds.
            max_retries: The number of retries after a transient error.
            client: A vendor SDK client to use instead of `base_url` and `api_key`.
            platform: The platform whose capability rules the endpoint follows. By default, it is detected.
            capabilities: Overrides for the model's capabilities, as a dict or a file path.
            memory: An `EndpointMemory`, which shares the features that endpoints do not support between sessions.
            plugins: Plugins to use in addition to the installed ones.
            clock: The time source for timers and cache ages. The default is `time.time`.

        Raises:
            ConfigError: An argument is unknown or invalid.
            JournalExistsError: `journal` already exists. Use `resume` to continue it.
            MCPError: An MCP server could not be connected.
        """
        self._initialize_new(model, tools, offered, messages, journal, options)

    def __setattr__(self, name: str, value: object) -> None:
        if name in SessionOptions.__annotations__ and not hasattr(type(self), name):
            raise ConfigError(
                f"{name} is set when a session is created or resumed. Only effort and budget can be assigned."
            )
        super().__setattr__(name, value)

    @classmethod
    def resume(
        cls, journal: JournalLocation, *, tools: Tools = (), model: str | None = None, **options: Unpack[ResumeOptions]
    ) -> Self:
        """Continue a session from its journal, in any process.

        Args:
            journal: A file path or `store["name"]`.
            tools: The session's tools. A stored tool that is not passed is withdrawn, unless a client defined it.
            model: The model to which the connection arguments belong. A different model causes a switch.
            **options: The keyword arguments of `Session`. Callbacks, plugins and connection arguments are not stored,
                and must be passed again. A setting replaces the stored one, except for `offered` and `messages`.

        Returns:
            The session, which holds the journal until it is closed.

        Raises:
            JournalNotFoundError: The journal does not exist.
            JournalBusyError: Another session holds the journal.
            JournalError: The journal is corrupt or has a newer format.
            ConfigError: An argument is invalid, the session's `tool_filter` is omitted, or the session would move to
                another host without being told to.
        """
        session: Self = cls.__new__(cls)
        session._initialize_from_journal(journal, tools, model, options)
        return session

    @classmethod
    def loads(cls, text: str, *, tools: Tools = (), model: str | None = None, **options: Unpack[ResumeOptions]) -> Self:
        """Continue a session from the output of `dumps()`.

        Args:
            text: The serialized session.
            tools: As for `resume`.
            model: As for `resume`.
            **options: As for `resume`.

        Returns:
            The session, which has no journal.

        Raises:
            JournalError: `text` is corrupt or has a newer format.
            ConfigError: As for `resume`.
        """
        check_option_names(options, ResumeOptions)
        plugins = load_session_plugins(options)
        engine, writer = load_serialized(text, plugins, options.get("capabilities"))
        session: Self = cls.__new__(cls)
        session._initialize_from_engine(engine, writer, plugins, tools, model, options)
        return session

    def fork(self, offered: Tools | None = None) -> Self:
        """Create a sub-agent with a copy of this session's history, which it reads from the prompt cache.

        Args:
            offered: All the tools that the sub-agent may ever offer. The default is the currently offered set.

        Returns:
            The sub-agent. It shares this session's connection, context and budget.

        Raises:
            LimitError: Sub-agents are already nested 8 deep.
            StateError: This session is closed.
        """
        return self._create_subagent(offered, fork=True, endpoint=None, options={})

    def child(
        self,
        offered: Tools | None = None,
        system: SystemPrompt = None,
        *,
        model: str | None = None,
        **options: Unpack[ModelOptions],
    ) -> Self:
        """Create a sub-agent with an empty history.

        Args:
            offered: All the tools that the sub-agent may ever offer. The default is the currently offered set.
            system: The sub-agent's system prompt, or a function that computes it. The default is this session's.
            model: The sub-agent's model, of any provider. The default is this session's, with its fallbacks.
            **options: The arguments of `switch()` for `model`, which are inherited as there. Another provider never
                receives this session's key or headers.

        Returns:
            The sub-agent. It shares this session's context, filter and budget.

        Raises:
            ConfigError: An argument is invalid, or `model` does not support a setting or an offered hosted tool.
            LimitError: Sub-agents are already nested 8 deep.
            StateError: This session is closed.
        """
        check_option_names(options, ModelOptions)
        if model is None and options:
            raise ConfigError(f"child() takes {next(iter(options))}= only together with model=.")
        current = self._components.connection.endpoint
        endpoint = None if model is None else resolve_next_endpoint(current, model, options)
        overrides = {**options} if system is None else {**options, "system": system}
        return self._create_subagent(offered, fork=False, endpoint=endpoint, options=overrides)

    def as_tool(self, name: str, description: str) -> Tool:
        """Wrap this session as a tool for another session.

        Args:
            name: The name of the tool.
            description: The description that the calling model sees.

        Returns:
            A tool with one parameter, `task`. Each call runs one turn of this session, and returns its answer.
        """
        return TaskDelegate(self._components, self._run_config, self._run_exclusively).build_tool(name, description)

    @property
    def is_running(self) -> bool:
        """Whether a run or a compaction is in progress. A stream's run starts when it is first iterated."""
        return self._event_log.cancellation is not None

    def cancel(self) -> None:
        """End the run in progress, and those of the sub-agents, with `stop == "cancelled"`. It does not block.

        Call it from any thread, a tool or a signal handler. The text that has been streamed stays in the history, and
        no further call starts. Without a run in progress, it has no effect.
        """
        for cancellation in self._event_log.dependent_runs.copy():
            cancellation.cancel()

    def rewind(self, index: int) -> None:
        """Remove `messages[index:]`. The offered set, the instructions, the cost and the journal's records remain.

        Args:
            index: An index into `messages`. A negative one counts from the end.

        Raises:
            ConfigError: `index` is out of range.
            StateError: A run or a tool call is in progress.
        """
        if self._active_run:
            raise StateError("The session is running. Call rewind() before or after a run.")
        if self._components.tracker.running_calls:
            raise StateError("A call of the cancelled run is still running. Call rewind() after it completes.")
        super().rewind(index)

    # The generators that `Session` and `AsyncSession` pass to their drivers

    def _run_exclusively(self, generator: EffectGenerator[object]) -> EffectGenerator[None]:
        """Run `generator` unless another run is active, and yield its result as the last event."""
        self._event_log.check_open()
        try:
            # `setdefault` acquires the slot and records its owner in one operation, so Ctrl-C cannot leak the slot.
            if self._active_run.setdefault("generator", generator) is not generator:
                raise StateError(
                    "The session is running already. Close its stream first or, inside a tool, use fork() or child()."
                )
            with track_run(self._event_log) as cancellation:
                yield WatchCancellation(cancellation)
                yield from self._components.tracker.join_running_calls()
                result = yield from generator
        except RunCancelled:  # A run returns a result instead.
            self._event_log.save_soon()
            raise StateError("compact() was cancelled, so the history is unchanged.") from None
        finally:
            if self._active_run.get("generator") is generator:
                self._active_run.clear()
        if result is not None:
            yield result

    def _build_run(
        self, prompt: Prompt | None, output: type[Any] | None, message_id: str | None, *, stream: bool
    ) -> EffectGenerator[None]:
        def run_loop() -> EffectGenerator[object]:
            if message_id is not None:
                yield from check_message_id(self._event_log, message_id, has_prompt=prompt is not None)
            if output is not None:
                self._output_schema = TypedOutputSchema(output)
            elif prompt is not None:  # Without a prompt, the stopped run continues with its previous output type.
                self._output_schema = None
            content = None if prompt is None else to_prompt_parts(prompt)
            loop = AgentLoop(self._components, self._run_config, self._output_schema, stream=stream)
            return (yield from loop.run_turn(content, message_id))

        return self._run_exclusively(run_loop())

    def _build_compaction(self, instructions: str | None, keep: int) -> EffectGenerator[None]:
        if not isinstance(instructions, str | None):
            raise ConfigError(f"compact()'s instructions must be text, not {type(instructions).__name__}.")
        if isinstance(keep, bool) or not isinstance(keep, int) or keep < 0:
            raise ConfigError(f"keep must be a non-negative integer number of steps, not {keep!r}.")
        return self._run_exclusively(
            self._run_config.compactor.compact_history(replace_surrogates(instructions or ""), keep)
        )

    # Keep-alives

    def _schedule_keep_alive(self) -> None:
        """Restart the timer for the next keep-alive, if the `keep_alive` setting is on."""
        self._cancel_keep_alive()
        if self._event_log.is_closed or not self._event_log.state.settings.keep_alive:
            return
        delay = get_keep_alive_delay(self._components.connection)
        if delay is not None:
            self._keep_alive_timer = self._start_keep_alive_timer(max(delay, 0), weakref.ref(self))

    def _cancel_keep_alive(self) -> None:
        if self._keep_alive_timer:
            self._keep_alive_timer.cancel()

    @staticmethod
    @abstractmethod
    def _start_keep_alive_timer(seconds: float, get_session: SessionReference) -> KeepAliveTimer:
        """Call `keep_warm` on the session after `seconds`, unless it has been garbage collected."""
