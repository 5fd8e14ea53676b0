"""The engine's commands for a request that failed: record it, and select a fallback."""

from dataclasses import dataclass

from harness.engine import rejections
from harness.engine.engine import Engine, replay_events
from harness.engine.events import (
    ConversationForked,
    Event,
    FeatureDropped,
    PrefixInvalidated,
    ReplyReceived,
    RequestPlanned,
    UsageRecorded,
)
from harness.engine.state import ConversationState
from harness.model.errors import (
    HarnessError,
    MediaError,
    RequestError,
)
from harness.model.usage import RequestCost
from harness.planning import planner


def find_unanswered_request(events: list[Event]) -> ConversationState | None:
    """Return the state in which the last request was planned, if `events` hold neither its reply nor its failure."""
    for index in reversed(range(len(events))):
        match events[index]:
            case RequestPlanned():
                return replay_events(events[: index + 1])
            case (
                ReplyReceived()
                | ConversationForked()
                | UsageRecorded(purpose="failed" | "rejected" | "unusable" | "discarded")
            ):
                break
    return None


@dataclass(frozen=True, slots=True)
class FailureOutcome:
    """The result of `process_failure`. `dropped` is set if a feature was disabled."""

    error: HarnessError | None
    """The error to raise, or None if the request should be retried with a fallback."""
    dropped: FeatureDropped | None = None


def process_failure(engine: Engine, error: HarnessError, now: float, bill: RequestCost | None = None) -> FailureOutcome:
    """Record that the pending request failed with `error`, and select a fallback if the error indicates one."""
    feature = rejections.find_unsupported_feature(engine, error)
    rejection = None if feature else rejections.find_rejected_input(engine.state, error)
    engine.record_event(UsageRecorded("rejected" if rejection else "failed", bill, str(error)[:300], now))

    if _discard_rejected_token(engine, error):
        return FailureOutcome(None)
    if rejection:
        engine.record_event(rejection)
        error.args = (f"{error} A new prompt replaces the rejected input; run() without a prompt sends it again.",)
        return FailureOutcome(error)
    if isinstance(error, MediaError):
        advice = "The media is in an earlier message: call compact() or rewind(), or switch() to another model."
        return FailureOutcome(error.with_message(f"{error} {advice}"))
    if feature and planner.can_drop_feature(feature, engine.target.strategy.name):
        return FailureOutcome(None, disable_feature(engine, feature, f"the endpoint refused it ({str(error)[:200]})"))
    if feature and isinstance(error, RequestError):
        advice = (
            f"The endpoint does not appear to support {feature!r}, or a gateway strips its beta header. "
            'A pinned strategy has no fallback: use strategy="auto", or "resend", which needs no optional feature.'
        )
        return FailureOutcome(error.with_message(f"{error} {advice}"))
    if rejections.is_reasoning_rejected(engine, error):
        engine.record_event(PrefixInvalidated("the endpoint rejected the reasoning of earlier replies"))
        return FailureOutcome(None)
    if rejections.has_outdated_quirks(engine, error):
        engine.record_event(PrefixInvalidated("the endpoint refused the form in which this conversation was begun"))
        return FailureOutcome(None)
    return FailureOutcome(error)


def _discard_rejected_token(engine: Engine, error: HarnessError) -> bool:
    """Omit the last reply's token from later requests if `error` rejects it. Return whether one was discarded."""
    request = engine.state.history.pending_request
    if request is None or not isinstance(error, RequestError) or not engine.request_codec.is_token_rejected(error):
        return False
    return engine.get_renderer(request.prefix.layout).discard_token()


def disable_feature(engine: Engine, feature: str, reason: str) -> FeatureDropped:
    """Stop using `feature`, and invalidate the prompt prefix if it depends on that feature."""
    engine.record_event(dropped := FeatureDropped(feature, reason))
    if engine.state.history.uses_feature(feature):
        engine.record_event(PrefixInvalidated(f"{feature} was dropped"))
    return dropped
