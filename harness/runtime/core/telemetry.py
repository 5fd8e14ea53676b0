"""OpenTelemetry spans that follow the GenAI semantic conventions. They are no-ops until OpenTelemetry is imported."""

import contextlib
import hashlib
import itertools
import json
import os
import sys
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from harness.engine.events import RequestPlanned, UserMessageAdded
from harness.engine.history import PendingRequest
from harness.engine.journal import records
from harness.engine.usage_tracker import RequestEntry
from harness.model.content import JSON, Part, text_of
from harness.model.messages import Call, Input, Reply
from harness.providers.endpoint import Endpoint
from harness.runtime.core.event_log import EventLog
from harness.stores.file_journal import FileJournal

SpanOperation = Literal["invoke_agent", "chat", "execute_tool"]
CAPTURE_CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
# The conventions' values of `gen_ai.provider.name`, by platform or compatible server.
_PROVIDER_NAMES = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "bedrock-mantle": "aws.bedrock",
    "mistral": "mistral_ai",
    "vertex": "gcp.vertex_ai",
    "xai": "x_ai",
}
_conversation_ids: weakref.WeakKeyDictionary[EventLog, str] = weakref.WeakKeyDictionary()


class TraceSpan:
    """Wraps an OpenTelemetry span. `otel_span` is None, and every method is a no-op, if the span is not recording."""

    def __init__(self, span: Any = None, parent: "TraceSpan | None" = None) -> None:
        self._parent = parent
        self.otel_span: Any = span if span is not None and span.is_recording() else None

    @property
    def captures_content(self) -> bool:
        """Whether the environment enables the capture of messages, arguments and results."""
        return self.otel_span is not None and os.environ.get(CAPTURE_CONTENT_VARIABLE, "").lower() in (
            "true",
            "1",
            "span_only",
        )

    def set_attributes(self, attributes: dict[str, Any]) -> None:
        """Set the `attributes` whose value is not None."""
        if self.otel_span is not None:
            self.otel_span.set_attributes({key: value for key, value in attributes.items() if value is not None})

    def record_error(self, error_type: str) -> None:
        """Mark the span as failed with `error_type`. The error message is omitted, since it can contain content."""
        if self.otel_span is not None:
            from opentelemetry.trace import StatusCode

            self.otel_span.set_attribute("error.type", error_type)
            self.otel_span.set_status(StatusCode.ERROR)

    def record_request(self, event_log: EventLog, endpoint: Endpoint, draft: PendingRequest) -> None:
        """Set the attributes of the request in `draft`."""
        if self.otel_span is None:
            return
        self.record_session(event_log, endpoint)
        if self._parent:  # The id may be derived from the first request, which is planned after the run's span starts.
            self._parent.set_attributes({"gen_ai.conversation.id": _get_conversation_id(event_log)})
        if self.captures_content:
            definitions = [
                {"type": "function", "name": tool.wire, "description": tool.description, "parameters": tool.parameters}
                for tool in draft.offered_at_request.values()
            ]
            self.set_attributes(
                {
                    "gen_ai.system_instructions": _encode_json(_convert_content([event_log.state.settings.system])),
                    "gen_ai.tool.definitions": _encode_json(definitions),
                    "gen_ai.input.messages": _encode_json(_convert_history(draft)),
                }
            )

    def record_session(self, event_log: EventLog, endpoint: Endpoint) -> None:
        """Set the provider, model, server and conversation id attributes."""
        if self.otel_span is None:
            return
        self.set_attributes(
            {
                "gen_ai.provider.name": _get_provider_name(endpoint),
                "gen_ai.request.model": endpoint.model,
                "gen_ai.conversation.id": _get_conversation_id(event_log),
                "server.address": endpoint.host or None,
                "server.port": _get_port(endpoint),
            }
        )

    def record_call(self, call: Call, result: tuple[Part, ...]) -> None:
        """Set the attributes of a tool call and its `result`."""
        self.set_attributes({"gen_ai.tool.name": call.name, "gen_ai.tool.call.id": call.id})
        if self.captures_content:
            arguments = json.dumps(call.arguments, default=str)
            self.set_attributes({"gen_ai.tool.call.arguments": arguments, "gen_ai.tool.call.result": text_of(result)})

    def record_response(self, entry: RequestEntry, reply: Reply) -> None:
        """Set the usage, cost and tool change attributes from the ledger `entry` of `reply`."""
        if self.otel_span is None or entry.bill is None:
            return
        usage = entry.bill.usage
        self.set_attributes(
            {
                "gen_ai.response.id": reply.id or None,
                "gen_ai.response.finish_reasons": [reply.stop],  # Not `detail`, which can quote the model.
                "gen_ai.usage.input_tokens": usage.prompt,
                "gen_ai.usage.output_tokens": usage.output,
                "gen_ai.usage.cache_read.input_tokens": usage.cache_read,
                "gen_ai.usage.cache_write.input_tokens": usage.cache_write,
                "harness.strategy": entry.move.strategy or None,
                "harness.rewrite": entry.rewrite,
                "harness.tools.offered": entry.newly_offered or None,
                "harness.tools.retracted": entry.newly_retracted or None,
                "harness.cost_usd": None if entry.bill.cost is None else float(entry.bill.cost),
            }
        )
        if self.captures_content:
            message = _convert_reply(reply) | {"finish_reason": reply.stop}
            self.set_attributes({"gen_ai.output.messages": _encode_json([message])})


def _get_provider_name(endpoint: Endpoint) -> str:
    name = endpoint.server_name or endpoint.adapter.telemetry_name or endpoint.provider
    return _PROVIDER_NAMES.get(endpoint.platform) or _PROVIDER_NAMES.get(name, name)


def _get_port(endpoint: Endpoint) -> int | None:
    if port := endpoint.address.removeprefix(endpoint.host).removeprefix(":"):
        return int(port)
    is_plain_http = str(endpoint.adapter.connection.base_url).lower().startswith("http:")
    return (80 if is_plain_http else 443) if endpoint.host else None


def _get_conversation_id(event_log: EventLog) -> str:
    """Return an id that is stable across resumes. It is a hash, because a journal's name can be personal data."""
    if event_log.parent is not None:
        return _get_conversation_id(event_log.parent) if event_log.purpose == "compaction" else event_log.id
    if event_log not in _conversation_ids:
        identity = _find_identity(event_log)
        if identity is None:
            return event_log.id
        _conversation_ids[event_log] = hashlib.sha256(identity.encode(errors="backslashreplace")).hexdigest()[:32]
    return _conversation_ids[event_log]


def _find_identity(event_log: EventLog) -> str | None:
    """Return the journal's path or name or, without a journal, the time and text of the first request."""
    journal = event_log.writer.journal
    if isinstance(journal, FileJournal):
        return os.path.normpath(journal.path)
    if journal is not None:
        return str(getattr(journal, "name", journal))
    texts = []
    for event in itertools.chain(
        map(records.decode_record, event_log.writer.read_skipped_records()), event_log.engine.events
    ):
        if isinstance(event, UserMessageAdded):
            texts.append(text_of(event.content))
        elif isinstance(event, RequestPlanned):
            return json.dumps([float(event.time), *texts])
    return None


def _convert_history(draft: PendingRequest) -> list[JSON]:
    """Return the messages of the prompt, with a summary in place of any compacted history."""
    messages: list[JSON] = []
    for exchange in draft.exchanges:
        messages += [*_convert_input(exchange.placement.apply_to_input(exchange.input)), _convert_reply(exchange.reply)]
    if draft.input is not None:
        messages += _convert_input(draft.placement.apply_to_input(draft.input))
    return messages


def _convert_input(input: Input) -> list[JSON]:
    parts_by_role = {
        "tool": [
            {"type": "tool_call_response", "id": result.call.id, "response": result.text} for result in input.results
        ],
        "user": _convert_content(input.content),
        "system": _convert_content([*input.instructions, *input.reminders]),
    }
    return [{"role": role, "parts": parts} for role, parts in parts_by_role.items() if parts]


def _convert_reply(reply: Reply) -> JSON:
    calls = [
        {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments} for call in reply.calls
    ]
    return {"role": "assistant", "parts": [*_convert_content([reply.text]), *calls]}


def _convert_content(content: Iterable[Part]) -> list[JSON]:
    """Convert `content` to message parts. A media part has its MIME type but not its data."""
    return [
        {"type": "text", "content": part} if isinstance(part, str) else {"type": "media", "mime_type": part.media_type}
        for part in content
        if part
    ]


def _encode_json(values: list[JSON]) -> str | None:
    return json.dumps(values, default=str) if values else None


_NO_OP_SPAN = contextlib.nullcontext(TraceSpan())


def start_span(
    operation: SpanOperation, target: str, parent: TraceSpan | None = None
) -> contextlib.AbstractContextManager[TraceSpan]:
    """Return a context manager for a span of `operation` on `target`, which is a model or tool name."""
    return _start_otel_span(operation, target, parent) if "opentelemetry.trace" in sys.modules else _NO_OP_SPAN


@contextlib.contextmanager
def _start_otel_span(operation: SpanOperation, target: str, parent: TraceSpan | None) -> Iterator[TraceSpan]:
    from opentelemetry import trace

    if parent is not None and parent.otel_span is None:
        yield parent
        return
    context = trace.set_span_in_context(parent.otel_span) if parent else None
    kind = trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL
    name, attributes = f"{operation} {target}".strip(), {"gen_ai.operation.name": operation}
    otel_span = trace.get_tracer("harness").start_span(name, context, kind, attributes)
    span = TraceSpan(otel_span, parent)
    # Only a tool's span is made current. The others stay open across a stream's events, and would leak to its reader.
    try:
        if operation == "execute_tool":
            with trace.use_span(otel_span, record_exception=False, set_status_on_exception=False):
                yield span
        else:
            yield span
    except Exception as error:
        span.record_error(type(error).__name__)
        raise
    finally:
        otel_span.end()
