"""Identifies the part of a request that the vendor rejected, from the error's type and never from its message text."""

from harness.engine.engine import Engine
from harness.engine.events import InputRejected, ResultScope, UserMessageAdded
from harness.engine.state import ConversationState
from harness.model.content import Part, text_of
from harness.model.errors import ContextWindowError, HarnessError, MediaError, RefusalError, RequestError


def find_unsupported_feature(engine: Engine, error: HarnessError) -> str | None:
    """Return the capability in use that `error` reports as unsupported, or None."""
    if type(error) is not RequestError:
        return None
    state = engine.state
    for feature in engine.request_codec.refused(error):
        if engine.caps.has(feature):
            return feature
        # The committed prompt can still use a capability that the model table no longer lists.
        if (
            feature not in state.dropped_features
            and not state.history.needs_rewrite
            and state.history.uses_feature(feature)
        ):
            return feature
    return None


def has_outdated_quirks(engine: Engine, error: HarnessError) -> bool:
    """Return whether `error` rejects a request rendered with outdated quirks, and a rewrite would keep reasoning."""
    request, caps = engine.state.history.pending_request, engine.caps
    if request is None or type(error) is not RequestError or error.status not in (400, 422):
        return False
    return caps.reasoning_survives and request.prefix.layout.quirks != caps.quirks


def is_reasoning_rejected(engine: Engine, error: HarnessError) -> bool:
    """Return whether `error` rejects replayed reasoning, as after an account change, that a rewrite would omit."""
    request = engine.state.history.pending_request
    if (
        request is None
        or type(error) is not RequestError
        or not request.prefix.reasoning_reply_count
        or engine.caps.reasoning_survives
    ):
        return False
    return "reasoning_survives" in engine.request_codec.refused(error)


def find_rejected_input(state: ConversationState, error: HarnessError) -> InputRejected | None:
    """Return the pending input that `error` rejects, which would fail every later request, or None."""
    history = state.history
    request = history.pending_request
    sent_messages = history.outbox.messages[: request.outbox_counts.messages] if request else []
    if isinstance(error, MediaError):
        media_indexes = tuple(index for index, message in enumerate(sent_messages) if _has_media(message.content))
        if any(_has_media(result.content) for result in history.batch.results.values()):
            return InputRejected(media_indexes, ResultScope.MEDIA)
        return InputRejected(media_indexes) if media_indexes else None

    if isinstance(error, ContextWindowError) and sent_messages:
        largest_index = max(range(len(sent_messages)), key=lambda index: _compute_message_size(sent_messages[index]))
        return InputRejected((largest_index,))

    if isinstance(error, RefusalError):
        if not sent_messages:
            return InputRejected(result_scope=ResultScope.ALL)
        if history.outbox.replacement_count:
            # Replacing the newest message did not prevent the refusal, so earlier pending input caused it.
            result_scope = ResultScope.ALL if history.outbox.replacement_count > 1 else ResultScope.NONE
            return InputRejected(tuple(range(len(sent_messages))), result_scope)
        return InputRejected((len(sent_messages) - 1,))
    return None


def _has_media(parts: tuple[Part, ...]) -> bool:
    return any(not isinstance(part, str) for part in parts)


def _compute_message_size(message: UserMessageAdded) -> int:
    return len(text_of(message.parts)) + sum(len(part.data) for part in message.content if not isinstance(part, str))
