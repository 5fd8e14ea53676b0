"""The public members that `Session`, `AsyncSession` and `Conversation` have in common."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from decimal import Decimal
from typing import Unpack

from harness.engine import commands
from harness.engine.events import InstructionAdded
from harness.engine.explanation import format_explanation
from harness.engine.usage_tracker import RequestEntry
from harness.model.content import JSON, Prompt, replace_surrogates, to_prompt_parts
from harness.model.errors import ConfigError, validate_seconds
from harness.model.messages import Message
from harness.model.usage import Usage
from harness.runtime.components import SessionComponents
from harness.runtime.core.event_log import EventLog, atomic_and_saved
from harness.runtime.core.model_connection import resolve_next_endpoint
from harness.runtime.options import ModelOptions, check_option_names
from harness.runtime.registry import client_tools
from harness.runtime.registry.selection import Tools, flatten_tools
from harness.runtime.session import message_history
from harness.runtime.session.call_controls import CallControls
from harness.tools.tool import ClientDefinedTool


class SessionControls(CallControls):
    """Changes and inspects a session without sending a request. Every member is thread-safe, and works in a tool."""

    def _set_components(self, components: SessionComponents) -> None:
        self._components, self._event_log = components, components.event_log
        components.release_when_collected(self)

    # Tools

    def offer(self, *tools: Tools) -> None:
        """Make tools callable from the next request on.

        Args:
            *tools: Functions, `Tool`s, toolsets, skills, MCP servers, the names of known ones, or iterables of these.
                An object with the name of a known tool redefines it. A toolset's destructive tools are not offered.

        Raises:
            UnknownToolError: A name is not known.
            ConfigError: Two tools have the same name, or this session cannot offer one of the tools.
            JournalError: The change could not be saved, and is rolled back.
        """
        self._components.registry.offer_tools(tools)

    def retract(self, *tools: Tools, seconds: float | None = None, for_good: bool = False) -> None:
        """Prevent new calls to tools, with immediate effect, in this session and all of its sub-agents.

        Args:
            *tools: Known tools, toolsets, skills or MCP servers, their names, or iterables of these.
            seconds: The duration of the retraction. Tools that were offered are offered again after it.
            for_good: Declares the retraction permanent, so that the definitions are removed from the prompt as soon
                as that is cost-effective.

        Raises:
            UnknownToolError: A tool is not known.
            ConfigError: `seconds` is invalid, or is combined with `for_good`.
            JournalError: The change could not be saved. It is in effect nevertheless.
        """
        if seconds is not None:
            validate_seconds(seconds, "seconds")
            if for_good:
                raise ConfigError("retract() takes seconds= or for_good=True, but not both.")
        items = list(flatten_tools(tools))
        self._components.registry.retract_tools(items, seconds=seconds, is_permanent=bool(for_good))

    def phase(self, *tools: Tools) -> AbstractContextManager[None]:
        """Offer exactly `tools` inside a `with` block.

        Offers, retractions and back-offs that are made inside the block remain in effect after it.

        Args:
            *tools: The tools of the phase, in any form that `offer` accepts.

        Returns:
            A context manager. Entering it raises the same errors as `offer`.
        """
        return self._components.registry.open_phase(tools)

    def set_client_tools(self, tools: Iterable[ClientDefinedTool]) -> None:
        """Offer the tools that a client lists now, and withdraw those that it listed before.

        The application's retractions remain in effect, and `resume()` restores the listed tools from the journal.

        Args:
            tools: The client's complete list.

        Raises:
            ConfigError: A name is repeated, or belongs to a tool or toolset of the application. Nothing changes.
            LimitError: The session would have more than 1,000 client tools, including withdrawn ones.
        """
        client_tools.set_client_tools(self._components.registry, tools)

    @property
    def client_tools(self) -> frozenset[str]:
        """The names in `known` that belong to `ClientDefinedTool`s."""
        return client_tools.list_client_tools(self._components.registry)

    @property
    def offered(self) -> frozenset[str]:
        """The names of the tools that are currently offered."""
        return self._components.registry.get_offered_names()

    @property
    def known(self) -> frozenset[str]:
        """The names of all registered tools, whether or not they are offered."""
        return self._components.registry.get_known_names()

    # Messages

    def say(self, text: Prompt) -> None:
        """Add a user message to the next request. A run in progress answers it before it ends.

        Args:
            text: A string, an `Image`, a `Document`, or a list of these.

        Raises:
            StateError: The session is closed.
            JournalError: The message could not be saved, and is removed.
        """
        event_log, content = self._event_log, to_prompt_parts(text)

        def record_message() -> None:
            event_log.check_open()
            commands.add_user_message(event_log.engine, content)

        event_log.apply_or_roll_back(record_message)

    def instruct(self, text: str) -> None:
        """Add an instruction that applies from the next request on, as a system message where the model allows.

        Args:
            text: The instruction. It has system authority, so it must never contain untrusted text.

        Raises:
            ConfigError: `text` is not a non-empty string.
        """
        _record_instruction(self._event_log, text, once=False)

    def remind(self, text: str) -> None:
        """Add an instruction that applies to the next request only.

        Args:
            text: The instruction. It has system authority, so it must never contain untrusted text.

        Raises:
            ConfigError: `text` is not a non-empty string.
        """
        _record_instruction(self._event_log, text, once=True)

    @property
    def messages(self) -> list[Message]:
        """All messages, calls and results, including compacted ones, without the text that the library injects."""
        return message_history.list_messages(self._event_log)

    def export(self, api: str) -> list[JSON]:
        """Convert `messages` to a vendor's format.

        Args:
            api: "anthropic", "openai", "openai-chat", "gemini", or the name of a plugin's provider.

        Returns:
            The messages, as that API takes them in a request.

        Raises:
            ConfigError: No provider is named `api`.
        """
        return message_history.export_messages(self._event_log, self._components.connection.endpoint, api)

    def rewind(self, index: int) -> None:
        """Remove `messages[index:]`. The offered set, the instructions, the cost and the journal's records remain.

        Args:
            index: An index into `messages`. A negative one counts from the end.

        Raises:
            ConfigError: `index` is out of range.
        """
        message_history.rewind_messages(self._components.connection, index)

    def dumps(self) -> str:
        """Serialize the session.

        Returns:
            Text that `loads` accepts. It has the complete history and the settings, but no credentials or code.
        """
        return self._event_log.serialize_events()

    # The model

    def switch(self, model: str, **options: Unpack[ModelOptions]) -> None:
        """Continue with another model of any provider, with the same history, instructions and offered set.

        Args:
            model: A model name, or "provider:model".
            **options: Model and connection arguments, as for `Session`. On the same provider, the current ones are
                inherited. On another, the connection, `options`, `effort`, `max_tokens` and `cache_ttl` are not.

        Raises:
            ConfigError: An argument is invalid, or the model does not support a setting or an offered hosted tool.
            StateError: A request is in flight.
        """
        check_option_names(options, ModelOptions)
        connection = self._components.connection
        connection.switch_endpoint(resolve_next_endpoint(connection.endpoint, model, options), options)

    @property
    def model(self) -> str:
        """The name of the current model, without its provider."""
        return self._components.connection.endpoint.model

    @property
    def strategies(self) -> tuple[str, ...]:
        """The built-in strategies, other than "auto", that the current endpoint supports."""
        return self._components.connection.endpoint.caps.strategies

    @property
    def effort(self) -> str | None:
        """The reasoning effort, as the vendor names it. Assigning it keeps the prompt cache where the model allows."""
        return self._event_log.read_state(lambda state: state.settings.effort)

    @effort.setter
    def effort(self, level: str | None) -> None:
        self._components.connection.update_settings({"effort": level})

    # Cost

    @property
    def budget(self) -> Decimal | None:
        """The cost in US dollars at which the session stops sending requests, or None. It can be assigned."""
        return self._event_log.read_state(lambda state: state.settings.budget)

    @budget.setter
    def budget(self, amount_usd: Decimal | float | str | None) -> None:
        self._components.connection.update_settings({"budget": amount_usd})

    @property
    def usage(self) -> Usage:
        """The token counts of all billed requests, including those of sub-agents."""
        return self._event_log.read_state(lambda state: state.ledger.usage)

    @property
    def cost(self) -> Decimal | None:
        """The cost of `usage` in US dollars, or None if any part of it has no known price."""
        return self._event_log.read_state(lambda state: state.ledger.cost)

    @property
    def simulated(self) -> bool:
        """Whether any part of `usage` came from a simulator."""
        return self._event_log.read_state(lambda state: state.ledger.simulated)

    @property
    def estimated(self) -> bool:
        """Whether any part of `usage` is an estimate, for a reply that was interrupted or abandoned."""
        return self._event_log.read_state(lambda state: state.ledger.estimated)

    @property
    def requests(self) -> list[RequestEntry]:
        """One entry for each request, oldest first, with the data that `explain()` formats."""
        self._event_log.load_skipped_events()
        return self._event_log.read_state(lambda state: list(state.ledger.entries))

    def explain(self) -> str:
        """Report how each request used the prompt cache.

        Returns:
            Text with each request's strategy, the reason for it, its tokens, and any cache miss's cause and cost.
        """
        self._event_log.load_skipped_events()
        advice = self._components.connection.endpoint.get_configuration_hint()
        return self._event_log.read_state(lambda state: format_explanation(state, advice))

    def __repr__(self) -> str:
        tool_count = self._event_log.read_state(lambda state: len(state.offers.current))
        return f"<{type(self).__name__} {self.model}, {tool_count} tools on offer>"


@atomic_and_saved
def _record_instruction(event_log: EventLog, text: str, *, once: bool) -> None:
    if not isinstance(text, str) or not text.strip():
        raise ConfigError("The text of an instruction must be a non-empty string.")
    event_log.engine.record_event(InstructionAdded(replace_surrogates(text), once))
