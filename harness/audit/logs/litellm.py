"""Parses LiteLLM's two log formats: the standard logging payload of callbacks, and the proxy's spend logs."""

import re
from dataclasses import replace
from typing import Any

from harness.audit.logs.conversion import convert_request, find_native_api
from harness.audit.logs.expansion import MAX_ENTRY_SIZE, ExpansionBudget
from harness.audit.logs.http_formats import RawExchange, parse_exchange, parse_if_json
from harness.audit.logs.responses import read_response
from harness.model.content import JSON
from harness.providers.logged_request import LoggedRequest, LogLocation, LogSkipReason, SkipEntryError, parse_timestamp

# The logged request format for each `call_type`. Asynchronous call types have the prefix "a".
_API_BY_CALL_TYPE = {
    "completion": "openai-chat",
    "responses": "openai",
    "anthropic_messages": "anthropic",
    "generate_content": "gemini-generate",
    "generate_content_stream": "gemini-generate",
}
_HISTORY_FIELDS = {"openai": "input", "gemini-generate": "contents"}
_REDACTED = "redacted-by-litellm"
_TRUNCATION_NOTICE = re.compile(r"\.\.\. \(litellm_truncated skipped (\d{1,9}) chars[^)]{0,500}\) \.\.\.")


def from_litellm(entry: JSON, location: LogLocation, budget: ExpansionBudget) -> LoggedRequest:
    """Parse a logging payload or a spend log row. Raises `SkipEntryError` if it is not a billed model request."""
    call_type = str(entry["call_type"])
    logged_api = _API_BY_CALL_TYPE.get(call_type) or _API_BY_CALL_TYPE.get(call_type.removeprefix("a"))
    if entry.get("status") == "failure":
        raise SkipEntryError(LogSkipReason.FAILED)
    if logged_api is None:
        raise SkipEntryError(LogSkipReason.MALFORMED if entry.get("completion_tokens") else LogSkipReason.OTHER)
    if str(entry.get("cache_hit")).lower() == "true":
        raise SkipEntryError(LogSkipReason.CACHED)

    provider = entry.get("custom_llm_provider") or ""
    model = entry["model"].removeprefix(f"{provider}/")
    through_responses = model.startswith("responses/")
    model = model.removeprefix("responses/")
    body = _read_body(entry, logged_api, budget)
    placeholder: JSON = {_HISTORY_FIELDS.get(logged_api, "messages"): []}
    exchange = RawExchange(
        {**(body or placeholder), "model": model}, entry.get("api_base") or "", time=parse_timestamp(entry["startTime"])
    )
    exchange.response = entry.get("response")
    request = parse_exchange(exchange, location, logged_api)
    if request.receipt.usage.prompt is None:
        request = _attach_chat_response(request, entry)
    if body is None:
        request = replace(request, skip_reason=LogSkipReason.NO_LITELLM_PROMPT)

    wire_api = logged_api
    if logged_api == "openai-chat":
        wire_api = "openai" if through_responses else find_native_api(provider, model, default=logged_api)
    return convert_request(request, wire_api, provider)


def _attach_chat_response(request: LoggedRequest, entry: JSON) -> LoggedRequest:
    """Read the response as Chat Completions, the format of LiteLLM's usage and of some other APIs' responses."""
    reply, receipt = read_response("openai-chat", request.model, parse_if_json(entry.get("response")), request.host)
    if receipt.usage.prompt is None:
        usage = (parse_if_json(entry.get("metadata")) or {}).get("usage_object")
        response: JSON = {"choices": [{"message": {}}], "usage": usage}
        _, receipt = read_response("openai-chat", request.model, response, request.host)
    return replace(request, reply=reply or request.reply, receipt=receipt)


def _read_body(entry: JSON, logged_api: str, budget: ExpansionBudget) -> JSON | None:
    """Return the request body, or None if it was not logged. A payload stores messages and parameters separately."""
    history_field = _HISTORY_FIELDS.get(logged_api, "messages")
    body = _pad_truncated_text(parse_if_json(entry.get("proxy_server_request")), budget)
    if not body:
        body = {
            **(parse_if_json(entry.get("model_parameters")) or {}),
            history_field: parse_if_json(entry.get("messages")),
        }
    messages = body.get(history_field)
    if not messages or (isinstance(messages, list) and messages[0].get("content") == _REDACTED):
        return None
    if logged_api == "anthropic" and messages[0]["role"] == "system":
        body = {"system": messages[0]["content"], **body, history_field: messages[1:]}
    return {name: value for name, value in body.items() if value is not None}


def _pad_truncated_text(body: Any, budget: ExpansionBudget) -> Any:
    """Replace each truncation notice in a spend log with padding of the omitted length, restoring the prompt size."""
    remaining_size = MAX_ENTRY_SIZE

    def create_padding(match: re.Match[str]) -> str:
        nonlocal remaining_size
        remaining_size -= int(match[1])
        if remaining_size < 0:
            raise SkipEntryError(LogSkipReason.MALFORMED)
        budget.consume_size(int(match[1]))
        return "." * int(match[1])

    def pad_value(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: pad_value(member) for name, member in value.items()}
        if isinstance(value, list):
            return [pad_value(member) for member in value]
        return _TRUNCATION_NOTICE.sub(create_padding, value) if isinstance(value, str) else value

    return pad_value(body)
