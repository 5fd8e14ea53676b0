"""Parses OpenTelemetry GenAI spans, in OTLP JSON or in the console exporter's format."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from harness.audit.logs.conversion import convert_request, find_native_api
from harness.audit.logs.http_formats import RawExchange, parse_exchange, parse_if_json
from harness.model.content import JSON
from harness.model.messages import Call, Receipt, Reply
from harness.model.usage import Usage
from harness.providers.logged_request import LoggedRequest, LogLocation, LogSkipReason, SkipEntryError, parse_timestamp

_OPERATIONS = ("chat", "generate_content")
_ERROR_STATUSES = (2, "STATUS_CODE_ERROR", "ERROR")
_MAX_SPAN_DEPTH = 100


class SpanTree:
    """The parent and the conversation id of each span. A parent is exported after its children."""

    def __init__(self) -> None:
        self._spans: dict[str, tuple[str, str]] = {}

    def add_span(self, span: JSON) -> None:
        """Store the parent id and the conversation id of `span`."""
        conversation_id = str(_read_attributes(span).get("gen_ai.conversation.id", ""))
        self._spans[_get_span_id(span)] = _get_parent_id(span), conversation_id

    def find_root_conversation(self, span_id: str) -> str:
        """Return the conversation id of the outermost ancestor that has one. For a sub-agent, that is the caller's."""
        root_id = ""
        for _ in range(_MAX_SPAN_DEPTH):
            if not span_id or span_id not in self._spans:
                break
            span_id, conversation_id = self._spans[span_id]
            root_id = conversation_id or root_id
        return root_id


def _get_span_id(span: JSON) -> str:
    return str(span["spanId"] if "spanId" in span else span["context"]["span_id"])


def _get_parent_id(span: JSON) -> str:
    return str(span.get("parentSpanId") or span.get("parent_id") or "")


def _read_attributes(span: JSON) -> JSON:
    attributes = span.get("attributes") or {}
    return _decode_key_values(attributes) if isinstance(attributes, list) else attributes


def iter_spans(export: JSON) -> Iterator[JSON]:
    """Yield the spans of one OTLP export."""
    for resource in export["resourceSpans"]:
        for scope in resource.get("scopeSpans") or ():
            yield from scope.get("spans") or ()


def from_span(span: JSON, location: LogLocation) -> LoggedRequest:
    """Parse a GenAI span. Raises `SkipEntryError` if it is not a successful model request."""
    attributes = _read_attributes(span)
    # Older instrumentation omits `gen_ai.operation.name`, but still sets the model.
    operation = attributes.get("gen_ai.operation.name", "chat")
    if operation not in _OPERATIONS or "gen_ai.request.model" not in attributes:
        raise SkipEntryError(LogSkipReason.OTHER)
    status = span.get("status") or {}
    if status.get("code", status.get("status_code")) in _ERROR_STATUSES:
        raise SkipEntryError(LogSkipReason.FAILED)

    history = parse_if_json(attributes.get("gen_ai.input.messages"))
    has_content = isinstance(history, list) and bool(history)  # A length limit on attributes leaves invalid JSON.
    has_content = has_content and not any(_is_redacted(part) for message in history for part in message["parts"])
    body = _build_chat_body(attributes, history if has_content else [])
    exchange = RawExchange(body, f"//{attributes.get('server.address', '')}")
    exchange.time = parse_timestamp(span.get("startTimeUnixNano") or span.get("start_time"))
    request = parse_exchange(exchange, location, "openai-chat")
    request = replace(
        request,
        reply=_read_reply(attributes),
        receipt=_read_receipt(attributes),
        id=_build_request_id(span, attributes),
        skip_reason=None if has_content else LogSkipReason.NO_SPAN_CONTENT,
        conversation_id=str(attributes.get("gen_ai.conversation.id", "")),
        span_id=_get_span_id(span),
        is_outside_run="harness.rewrite" in attributes and not _get_parent_id(span),
    )
    provider = (attributes.get("gen_ai.provider.name") or attributes.get("gen_ai.system") or "").lower()
    through_responses = attributes.get("openai.api.type") == "responses"
    api = "openai" if through_responses else find_native_api(provider, request.model, default=request.api)
    return convert_request(request, api, provider)


def _decode_key_values(pairs: list[JSON]) -> JSON:
    return {pair["key"]: _decode_value(pair.get("value") or {}) for pair in pairs}


def _decode_value(value: JSON) -> Any:
    """Unwrap an OTLP `AnyValue`, an object whose key is the value's type."""
    if "arrayValue" in value:
        return [_decode_value(member) for member in value["arrayValue"].get("values") or ()]
    if "kvlistValue" in value:
        return _decode_key_values(value["kvlistValue"].get("values") or [])
    return next(iter(value.values()), None)


def _build_request_id(span: JSON, attributes: JSON) -> str:
    """Return a deduplication key, since a framework and its SDK may each emit a span for the same request."""
    if "gen_ai.response.id" not in attributes:
        return ""
    trace = span.get("traceId") or span["context"]["trace_id"]
    return f"{trace} {attributes['gen_ai.response.id']}"


def _is_redacted(part: JSON) -> bool:
    return part["type"] == "text" and "content" not in part


def _build_chat_body(attributes: JSON, history: list[JSON]) -> JSON:
    if system := parse_if_json(attributes.get("gen_ai.system_instructions")):
        system = system if isinstance(system, list) else [{"type": "text", "content": str(system)}]
        history = [{"role": "system", "parts": system}, *history]
    body = {
        "model": attributes["gen_ai.request.model"],
        "stream": bool(attributes.get("gen_ai.request.stream")),
        "messages": [message for logged in history for message in _build_chat_messages(logged)],
    }
    if isinstance(tools := parse_if_json(attributes.get("gen_ai.tool.definitions")), list) and tools:
        body["tools"] = [{"type": "function", "function": _build_function(tool)} for tool in tools]
    return body


def _build_function(tool: JSON) -> JSON:
    definition = tool.get("function") or tool
    return {name: definition[name] for name in ("name", "description", "parameters") if definition.get(name)}


def _build_chat_messages(logged: JSON) -> Iterator[JSON]:
    """Yield one message for each tool result, and one for the text and calls. Reasoning and media are omitted."""
    texts = []
    calls = []
    for part in logged["parts"]:
        call_id = part.get("id") or "call"
        if part["type"] == "tool_call_response":
            result = part.get("response", part.get("result"))
            yield {"role": "tool", "tool_call_id": call_id, "content": _serialize_value(result)}
        elif part["type"] == "tool_call":
            function = {"name": part["name"], "arguments": _serialize_value(part.get("arguments") or {})}
            calls.append({"id": call_id, "type": "function", "function": function})
        elif part["type"] == "text" and "content" in part:
            texts.append({"type": "text", "text": part["content"]})
    if calls:
        yield {"role": logged["role"], "content": texts, "tool_calls": calls}
    elif texts:
        yield {"role": logged["role"], "content": texts}


def _serialize_value(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _read_reply(attributes: JSON) -> Reply | None:
    messages = parse_if_json(attributes.get("gen_ai.output.messages"))
    if not isinstance(messages, list) or not messages:
        return None
    parts = messages[0]["parts"]
    text = "".join(part.get("content") or "" for part in parts if part["type"] == "text")
    calls = [part for part in parts if part["type"] == "tool_call"]
    return Reply(text, tuple(Call.parse(call.get("id"), call["name"], call.get("arguments")) for call in calls))


def _read_receipt(attributes: JSON) -> Receipt:
    """Read the usage attributes. By convention `input_tokens` includes cached tokens, but some libraries omit them."""

    def read_count(*names: str) -> int:
        return max(int(attributes.get(f"gen_ai.usage.{name}") or 0) for name in names)

    prompt = read_count("input_tokens", "prompt_tokens")
    if not prompt:
        return Receipt()
    read = read_count("cache_read.input_tokens", "cache_read_input_tokens", "details.cache_read_tokens")
    written = read_count(
        "cache_write.input_tokens",
        "cache_creation.input_tokens",
        "cache_creation_input_tokens",
        "details.cache_write_tokens",
    )
    uncached = prompt - read - written if prompt >= read + written else prompt
    return Receipt(Usage(uncached, read, written, read_count("output_tokens", "completion_tokens")))
