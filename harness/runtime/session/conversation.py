"""`Conversation`, for applications that send the requests and execute the tool calls themselves."""

import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self, Unpack, overload

from harness.engine import commands, gate, replies, request_planning
from harness.engine.events import CallStage
from harness.model.content import JSON, Part, Prompt, to_prompt_parts
from harness.model.errors import ConfigError, RefusalError, StateError
from harness.model.messages import Call
from harness.runtime.core.event_log import EventLog, atomic
from harness.runtime.core.model_connection import ModelConnection
from harness.runtime.core.persistence import load_serialized
from harness.runtime.effects.drivers import run_effects, run_to_result
from harness.runtime.loop.model_request import ModelRequester
from harness.runtime.loop.outgoing_request import OutgoingRequest
from harness.runtime.options import ConversationOptions, Messages, check_option_names
from harness.runtime.registry.selection import Tools
from harness.runtime.session.call_controls import get_call_id
from harness.runtime.session.controls import SessionControls
from harness.runtime.session.creation import create_components, load_session_plugins
from harness.runtime.session.message_history import import_messages
from harness.runtime.session.resumption import recover_state, restore_components
from harness.runtime.tool_calls.authorization import CallAuthorizer, ValidatedCall
from harness.runtime.tool_calls.external_results import convert_output


class Conversation(SessionControls):
    """Builds each request and parses each response, for an application that has its own agent loop."""

    _request: OutgoingRequest | None = None

    def __init__(
        self,
        model: str,
        *,
        tools: Tools = (),
        offered: Tools | None = None,
        messages: Messages = (),
        **options: Unpack[ConversationOptions],
    ) -> None:
        """Create a conversation.

        Args:
            model: A model name, or "provider:model".
            tools: The functions, tools, toolsets, skills and MCP servers to register.
            offered: The initial offered set. The default is all of `tools` except the destructive ones.
            messages: An initial history, as `Message` objects or as one vendor's messages.
            **options: The keyword arguments of `Session`, except `journal`, `findable`, `ranker`, `approve`, `context`
                and `fallback`. `platform` defaults to "direct", unless `client` or `base_url` determines it.

        Raises:
            ConfigError: An argument is unknown or invalid.
        """
        check_option_names(options, ConversationOptions)
        options = _add_default_platform(options, "direct")
        self._set_components(create_components(weakref.ref(self), model, tools, offered, options))
        import_messages(self._event_log, self._components.connection.endpoint, messages)

    @classmethod
    def loads(
        cls, text: str, *, tools: Tools = (), model: str | None = None, **options: Unpack[ConversationOptions]
    ) -> Self:
        """Continue a conversation from the output of `dumps()`. Calls that had started are closed as interrupted.

        Args:
            text: The serialized conversation.
            tools: The conversation's tools. A stored tool that is not passed is withdrawn from the offered set.
            model: The model to continue with. The default is the stored model.
            **options: The keyword arguments of the constructor. A setting replaces the stored one.

        Returns:
            The conversation.

        Raises:
            JournalError: `text` is corrupt or has a newer format.
            ConfigError: An argument is unknown or invalid.
        """
        check_option_names(options, ConversationOptions)
        plugins = load_session_plugins(options)
        engine, writer = load_serialized(text, plugins, options.get("capabilities"))
        options = _add_default_platform(options, "direct" if model else engine.state.settings.platform)
        conversation: Self = cls.__new__(cls)
        components = restore_components(weakref.ref(conversation), engine, writer, model, options, plugins)
        with components.release_on_error():
            registry = components.registry
            registry.register_tools(registry.connect_tools(tools, required=False))
            recover_state(registry, keep_unstarted=True)
        conversation._set_components(components)
        return conversation

    @property
    def _requester(self) -> ModelRequester:
        return ModelRequester(self._components.connection, self._components.registry, self._components.hooks)

    def user(self, text: Prompt) -> None:
        """Add a user message. Calls that have no result are closed, unless an approval is pending.

        Args:
            text: A string, an `Image`, a `Document`, or a list of these.
        """
        _open_turn(self._event_log, to_prompt_parts(text))

    def detect_capabilities(self) -> None:
        """Ask a self-hosted server which tool changes it supports, as a `Session` does before its first request.

        This is the only method that connects to the server, at `base_url`. It blocks, so call it in a worker thread
        under asyncio. It does nothing if the provider needs no detection, or if `memory` has the result.

        Raises:
            ConfigError: The server does not support the pinned strategy.
        """
        run_effects(self._components.connection.detect_quirks())

    def request(self) -> JSON:
        """Build the next request.

        Returns:
            The keyword arguments for the SDK's `create`. Do not modify the nested lists and dicts, which are reused.

        Raises:
            StateError: There is nothing for the model to answer, or a call has no result.
            BudgetError: The budget is spent.
        """
        _close_retracted_calls(self._event_log)
        requester = self._requester
        self._request = run_to_result(requester.prepare_request(reserve_cost=False))
        run_effects(requester.run_edit_hooks(self._request))
        return dict(self._request.body)

    def receive(self, response: Any) -> "Calls":
        """Record the response to the last `request()`. Calls that may not run get their error results here.

        Args:
            response: The SDK's response object, or its JSON.

        Returns:
            The calls that may run. If the reply is discarded and must be requested again, there are none, and
            `waiting` remains true.

        Raises:
            RefusalError: The model declined to answer.
            StateError: No request is awaiting a response.
            ConfigError: `response` is neither an SDK response nor a dict.
        """
        response_json = _convert_response(response)
        request = _get_outstanding_request(self._components.connection, self._request)
        reply, receipt = replies.parse_response(request.codec, response_json)
        request.endpoint.transport.simulated = _is_simulated(response_json)
        self._requester.record_reply(request, reply, receipt)
        calls = self.calls()
        if reply.stop == "refusal":
            raise RefusalError(f"{self.model} declined to answer ({reply.detail}).")
        return calls

    def calls(self) -> "Calls":
        """Validate the calls of the last reply that have no result.

        Returns:
            The calls that may run now. A call that needs approval is in `pending` instead, until it is approved.
        """
        authorizer = self._components.authorizer
        open_calls = self._event_log.read_state(lambda state: state.history.batch.open_calls)
        validated = (run_to_result(authorizer.validate_call(call.id)) for call in open_calls)
        return Calls(authorizer, [call for call in validated if call and call.stage != CallStage.AWAITING_APPROVAL])

    def result(self, call: Call | str, output: object, *, error: bool = False) -> None:
        """Record the result of a call.

        Args:
            call: A call of the last reply, or its id.
            output: Any value that a tool may return. An exception is recorded as an error result.
            error: Whether to record `output` as an error result.

        Raises:
            StateError: The call already has a result, or is not from the last reply.
            ConfigError: `output` cannot be converted to a result.
            EndRun: A `harness_after_call` hook raised it. The result is recorded first.
        """
        open_call = _get_open_call(self._event_log, get_call_id(call))
        authorizer = self._components.authorizer
        content, status, end_run = run_to_result(authorizer.review_result(open_call, *convert_output(output, error)))
        authorizer.record_result(open_call, content, status)
        if end_run:
            raise end_run

    def failed(self, error: Exception) -> None:
        """Record that the last request failed. If this returns, the next `request()` omits what was rejected.

        Args:
            error: The exception that the SDK's `create` raised.

        Raises:
            HarnessError: The library's equivalent of `error`, if no downgrade of the request can resolve it.
        """
        components = self._components
        mapped_error = components.connection.endpoint.map_error(error, components.registry.list_secrets())
        if unresolved_error := self._requester.record_failure(self._request, mapped_error):
            raise unresolved_error from None

    @property
    def waiting(self) -> bool:
        """Whether another request is needed: for a new message, for tool results, or to continue a paused turn."""
        return self._event_log.read_state(lambda state: state.history.has_pending_input)

    @property
    def text(self) -> str:
        """The text of the last reply, or "" if there is none."""
        last_reply = self._event_log.read_state(lambda state: state.history.last_reply)
        return last_reply.text if last_reply else ""


class Calls(Sequence[Call]):
    """The calls that may run. Each is authorized again on access, since one call can retract the next one's tool.

    Iteration skips a call that may no longer run. Indexing such a call raises `StateError`.
    """

    def __init__(
        self,
        authorizer: CallAuthorizer,
        validated_calls: list[ValidatedCall],
        started_calls: dict[str, Call] | None = None,
    ) -> None:
        self._authorizer = authorizer
        self._validated_calls = validated_calls
        self._started_calls = {} if started_calls is None else started_calls

    def _start_call(self, validated: ValidatedCall) -> Call | None:
        call_id = validated.call.id
        has_run = call_id in self._started_calls and _has_call_run(self._authorizer.event_log, call_id)
        if not has_run:
            if self._started_calls:  # An earlier call may have changed what the hooks permit.
                validated = replace(validated, is_authorized=False)
            started = run_to_result(self._authorizer.start_call(validated))
            if started is None:
                return None
            self._started_calls[call_id] = started.call
        return self._started_calls[call_id]

    def __iter__(self) -> Iterator[Call]:
        return (call for validated in self._validated_calls if (call := self._start_call(validated)))

    def __reversed__(self) -> Iterator[Call]:
        return iter(self[::-1])

    @overload
    def __getitem__(self, index: int) -> Call: ...
    @overload
    def __getitem__(self, index: slice) -> "Calls": ...
    def __getitem__(self, index: int | slice) -> "Call | Calls":
        if isinstance(index, slice):
            return Calls(self._authorizer, self._validated_calls[index], self._started_calls)
        call = self._start_call(self._validated_calls[index])
        if call is None:
            name = self._validated_calls[index].call.name
            raise StateError(f"The call to {name!r} may no longer run. If it has already run, pass its id to result().")
        return call

    def __len__(self) -> int:
        return len(self._validated_calls)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and [validated.call for validated in self._validated_calls] == list(other)

    def __repr__(self) -> str:
        return f"Calls({[validated.call for validated in self._validated_calls]})"


def _add_default_platform(options: ConversationOptions, platform: str) -> ConversationOptions:
    if options.get("client") or options.get("base_url") or options.get("platform"):
        return options
    return {**options, "platform": platform}


@atomic
def _open_turn(event_log: EventLog, content: tuple[Part, ...]) -> None:
    commands.start_turn(event_log.engine, content)


@atomic
def _close_retracted_calls(event_log: EventLog) -> None:
    """Close as interrupted each started call whose tool has been retracted, since it may or may not have run."""
    state = event_log.state
    for call in state.history.batch.list_open_calls(CallStage.STARTED):
        if gate.find_rejection_message(gate.resolve_call(call, state), state):
            commands.finish_call(event_log.engine, call, gate.INTERRUPTED_MESSAGE, "interrupted")


@atomic
def _get_outstanding_request(connection: ModelConnection, request: OutgoingRequest | None) -> OutgoingRequest:
    """Return the request that awaits a response. If `request` is None, it was built before `dumps()`."""
    engine = connection.event_log.engine
    draft = request_planning.get_pending_request(engine)
    return request or OutgoingRequest({}, connection.endpoint, engine.request_codec, draft, (), ())


@atomic
def _get_open_call(event_log: EventLog, call_id: str) -> Call:
    batch = event_log.state.history.batch
    if not batch.is_open(call_id):
        raise StateError(f"The call {call_id!r} awaits no result: it has one already, or is not from the last reply.")
    return gate.resolve_call(batch.calls[call_id], event_log.state)


@atomic
def _has_call_run(event_log: EventLog, call_id: str) -> bool:
    result = event_log.state.history.batch.results.get(call_id)
    return result is not None and result.status in ("ok", "error")


def _convert_response(response: Any) -> JSON:
    if isinstance(response, dict):
        return response
    if hasattr(response, "to_dict"):  # Unlike `model_dump`, this returns exactly the fields that the server sent.
        return dict(response.to_dict(mode="json", warnings=False))
    if hasattr(response, "model_dump"):
        return dict(response.model_dump(mode="json", by_alias=True, exclude_none=True))
    raise ConfigError(f"receive() takes the SDK's whole response or its JSON, not {type(response).__name__}.")


def _is_simulated(response: JSON) -> bool:
    """Detect the simulator by the response id, since an SDK's response object does not keep the HTTP headers."""
    return "simulated" in str(response.get("id", ""))
