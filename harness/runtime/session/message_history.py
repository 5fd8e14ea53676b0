"""Lists, exports, imports and rewinds a session's messages."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from harness.engine import commands, message_conversion
from harness.model.content import JSON
from harness.model.errors import ConfigError, format_choice_hint
from harness.model.messages import Message
from harness.providers.codec import Codec
from harness.providers.endpoint import Endpoint
from harness.providers.transport import Connection
from harness.runtime.core.event_log import EventLog, atomic
from harness.runtime.core.model_connection import ModelConnection
from harness.runtime.effects.effect_types import AccessJournal, EffectGenerator
from harness.runtime.options import Messages

MAX_MESSAGE_ID_CHARS = 255


def list_messages(event_log: EventLog) -> list[Message]:
    """Return all messages, including compacted ones."""
    event_log.load_skipped_events()
    return event_log.read_state(message_conversion.list_messages)


def check_message_id(event_log: EventLog, message_id: object, *, has_prompt: bool) -> EffectGenerator[None]:
    """Raise `ConfigError` unless `message_id` is a valid id for a new prompt."""
    if not (isinstance(message_id, str) and 0 < len(message_id) <= MAX_MESSAGE_ID_CHARS and message_id.isprintable()):
        raise ConfigError(
            f"message_id must be a string of 1 to {MAX_MESSAGE_ID_CHARS} printable characters, not {message_id!r:.80}."
        )
    if not has_prompt:
        raise ConfigError("message_id is the id of a prompt. Pass a prompt, or omit message_id.")
    if event_log.writer.skipped_count:
        yield AccessJournal(event_log.load_skipped_events)
    if message_id in event_log.read_state(lambda state: state.history.list_message_ids()):
        raise ConfigError(f"The history already has a message with the id {message_id!r}. Pass another message_id.")


def export_messages(event_log: EventLog, endpoint: Endpoint, api: str) -> list[JSON]:
    """Return all messages in the format of the provider `api`."""
    providers = endpoint.plugins.providers
    if api not in providers:
        raise ConfigError(f"There is no API named {api!r} to export to. {format_choice_hint(api, providers)}")
    codec = _create_default_codec(endpoint, api)
    event_log.load_skipped_events()
    return event_log.read_state(lambda state: message_conversion.export_messages(state, codec))


def rewind_messages(connection: ModelConnection, index: int) -> None:
    """Remove the messages from `index` on."""
    event_log = connection.event_log

    def record_rewind() -> None:
        commands.rewind_history(event_log.engine, index)
        connection.last_body = None

    event_log.load_skipped_events()
    event_log.apply_or_roll_back(record_rewind)


@atomic
def import_messages(event_log: EventLog, endpoint: Endpoint, initial_messages: Messages) -> bool:
    """Make `initial_messages` the history of a new session. Return whether a tool result among them was truncated.

    A system prompt among them applies unless the session has one.
    """
    if isinstance(initial_messages, str | Mapping):
        raise ConfigError(
            "messages= takes a list of Message objects or of one vendor's messages, "
            f"not {type(initial_messages).__name__}."
        )
    items = [item if isinstance(item, Message) else _convert_to_json(item) for item in initial_messages]
    parsed_messages = [item for item in items if isinstance(item, Message)]
    vendor_messages = [item for item in items if not isinstance(item, Message)]
    if parsed_messages and vendor_messages:
        raise ConfigError("messages= takes Message objects or one vendor's messages, but not a mix of the two.")
    if vendor_messages:
        system, parsed_messages = _parse_vendor_messages(event_log, endpoint, vendor_messages)
        if system and not event_log.state.settings.system:
            event_log.engine.record_event(replace(event_log.state.settings, system=system))
    return bool(parsed_messages) and commands.import_history(event_log.engine, parsed_messages)


def _convert_to_json(item: object) -> JSON:
    if isinstance(item, Mapping):
        return dict(item)
    if hasattr(item, "model_dump"):  # An SDK object, such as a response message that was appended unconverted.
        return dict(item.model_dump(mode="json", exclude_none=True))
    raise ConfigError(f"Each item of messages= must be a Message or a vendor's message, not {type(item).__name__}.")


def _parse_vendor_messages(event_log: EventLog, endpoint: Endpoint, items: list[JSON]) -> tuple[str, list[Message]]:
    """Return the system prompt and the messages of `items`, from the first codec that recognizes their format."""
    for codec in _iter_codecs(event_log, endpoint):
        try:
            parsed = codec.read(items)
        except (LookupError, TypeError, AttributeError) as error:
            raise ConfigError(f"messages= contains a malformed message ({error!r}).") from None
        if parsed is not None:
            return parsed
    raise ConfigError(
        "messages= is in no form that is known. Pass Message objects, or a list in the format of Anthropic's Messages, "
        "OpenAI's Responses or Chat Completions, or Gemini."
    )


def _iter_codecs(event_log: EventLog, endpoint: Endpoint) -> Iterator[Codec]:
    """Yield the session's codec, which is the most likely to match, and then that of every provider."""
    yield event_log.engine.codec
    for api in endpoint.plugins.providers:
        yield _create_default_codec(endpoint, api)


def _create_default_codec(endpoint: Endpoint, api: str) -> Codec:
    return endpoint.plugins.providers[api](endpoint.model, Connection()).make_codec({})
