"""The engine: a conversation's event log, and the state that is derived from it.

It performs no I/O, takes no lock and reads no clock. A command validates its arguments and records events, and the
caller persists those and acts on them. The commands are in `commands.py`, `request_planning.py`,
`response_processing.py` and `failure_processing.py`.
"""

from collections.abc import Callable, Container, Iterable

from harness.engine.events import Checkpoint, Event, PromptTemplates
from harness.engine.journal import checkpoints
from harness.engine.rendering import RequestRenderer
from harness.engine.state import DEFAULT_TEMPLATES, ConversationState
from harness.engine.target import ModelTarget
from harness.model.content import JSON
from harness.model.settings import Settings
from harness.planning import planner
from harness.planning.layout import PrefixLayout
from harness.planning.models.capabilities import Capabilities
from harness.providers.codec import Codec


class Engine:
    """An event log, its derived state, and the cached codec and renderer for the target model."""

    def __init__(self, events: Iterable[Event]) -> None:
        """Replay `events`, which must start with `Settings` or a `Checkpoint`. Raises `InvalidEventError` otherwise."""
        self.events = list(events)
        self.state = replay_events(self.events)
        """Read-only for callers: use `record_event` to change it."""
        self._is_state_inconsistent = False
        self._target: ModelTarget | None = None
        self._codec: tuple[JSON, Codec] | None = None
        self._caps: tuple[tuple[object, ...], Capabilities] | None = None
        self._renderer: RequestRenderer | None = None
        self.running_call_ids: Container[str] = ()
        """The calls that are executing in this process. `close_open_calls` leaves them open for their results."""
        self.stamp_event: Callable[[Event], Event] = lambda event: event
        """Adds message ids and times to each new event. The runtime sets it, since it needs a clock and randomness."""
        self.validated_tools: object = None
        """The offered set that was last validated against the codec, cached to skip repeated validation."""

    @classmethod
    def from_settings(cls, settings: Settings, templates: PromptTemplates = DEFAULT_TEMPLATES) -> "Engine":
        """Create the engine of a new conversation."""
        return cls([settings, templates])

    def record_event(self, event: Event) -> None:
        """Apply and append `event` atomically: an exception, including `KeyboardInterrupt`, rolls it back."""
        self.recover_state()
        event = self.stamp_event(event)
        self._is_state_inconsistent = True
        try:
            self.state.apply_event(event)
            self.events.append(event)
            self._is_state_inconsistent = False
        finally:
            self.recover_state()

    def recover_state(self) -> None:
        """Rebuild a partially updated state by replaying the events.

        A second `KeyboardInterrupt` can abort the rollback in `record_event`, so every command calls this first.
        """
        if self._is_state_inconsistent:
            self.state = replay_events(self.events)
            self._is_state_inconsistent = False

    def truncate_events(self, count: int) -> None:
        """Roll back the events after the first `count`. They must not have had any side effects yet."""
        self._is_state_inconsistent = True
        del self.events[count:]
        self.recover_state()

    def record_checkpoint(self) -> None:
        """Record a snapshot of the state, from which a journal can be opened without a full replay."""
        self.record_event(checkpoints.create_checkpoint(self.state))

    # Target model

    def set_target(self, target: ModelTarget) -> None:
        """Set the model for later requests. This records no event: the caller records the new `Settings`."""
        self._target = target
        self._codec = self._caps = self._renderer = self.validated_tools = None

    @property
    def target(self) -> ModelTarget:
        """The model that was passed to `set_target`."""
        if self._target is None:
            raise RuntimeError("The engine has no target model. Call set_target() first.")
        return self._target

    @property
    def codec(self) -> Codec:
        """The codec that rendered the current prefix, or the target's current codec if a rewrite is due."""
        history = self.state.history
        if history.rewrite_reason:
            return self._get_codec(dict(self.target.caps.without(self.state.dropped_features).quirks))
        return self._get_codec(history.prefix.layout.quirks)

    @property
    def request_codec(self) -> Codec:
        """The codec of the in-flight request. It can differ from `codec`, as a rewrite adopts the current quirks."""
        request = self.state.history.pending_request
        return self._get_codec(request.prefix.layout.quirks) if request else self.codec

    def _get_codec(self, quirks: JSON) -> Codec:
        if self._codec is None or self._codec[0] != quirks:
            self._codec = (quirks, self.target.make_codec(quirks))
        return self._codec[1]

    @property
    def caps(self) -> Capabilities:
        """The target's capabilities, without those that were dropped or that the strategy or codec does not use."""
        target, dropped, unsupported_features = self.target, self.state.dropped_features, self.codec.lacks
        key = (*dropped, unsupported_features)
        if self._caps is None or self._caps[0] != key:
            disabled_features = [
                feature for feature in dropped if planner.can_drop_feature(feature, target.strategy.name)
            ]
            disabled_features += unsupported_features
            self._caps = (key, planner.get_usable_capabilities(target.caps, target.strategy, disabled_features))
        return self._caps[1]

    def get_renderer(self, layout: PrefixLayout) -> RequestRenderer:
        """Return the renderer for `layout`, reusing the cached one if it is compatible."""
        codec, renderer = self._get_codec(layout.quirks), self._renderer
        is_turn_scoped = self.caps.turn_scoped
        if renderer is None or not renderer.is_compatible_with(codec, layout, is_turn_scoped=is_turn_scoped):
            renderer = RequestRenderer(
                codec, self.target.issuer, layout, self.state.templates.empty_reply, is_turn_scoped=is_turn_scoped
            )
            self._renderer = renderer
        return renderer


class InvalidEventError(ValueError):
    """The event at `index` cannot be decoded, or is invalid in the state that the preceding events produce."""

    def __init__(self, index: int) -> None:
        super().__init__(f"The event at index {index} is invalid in the state that precedes it.")
        self.index = index


def replay_events(events: list[Event]) -> ConversationState:
    """Return the state that `events` produce. Raises `InvalidEventError` for the first invalid event."""
    index = 0
    try:
        state = _create_initial_state(events[0])
        for index in range(1, len(events)):
            state.apply_event(events[index])
    except (ValueError, LookupError) as error:
        raise InvalidEventError(index) from error
    return state


def _create_initial_state(first_event: Event) -> ConversationState:
    if isinstance(first_event, Checkpoint):
        return checkpoints.restore_state(first_event)
    if isinstance(first_event, Settings):
        return ConversationState(first_event)
    raise ValueError(f"The first event must be Settings or Checkpoint, not {type(first_event).__name__}.")
