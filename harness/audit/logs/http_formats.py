"""Parses the formats that store raw HTTP requests: drop-in records, HAR, VCR cassettes and plain bodies."""

import base64
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any
from urllib.parse import unquote, urlsplit

from harness.audit.logs.expansion import ExpansionBudget
from harness.audit.logs.responses import read_response
from harness.dropin.credentials import has_body_signature
from harness.model.content import JSON
from harness.model.usage import Usage
from harness.providers.logged_request import LoggedRequest, LogLocation, LogSkipReason, SkipEntryError, parse_timestamp
from harness.simulator.routes import detect_api, route_request

DEFAULT_PATHS = {
    "anthropic": "/v1/messages",
    "openai": "/v1/responses",
    "openai-chat": "/v1/chat/completions",
    "gemini": "/v1beta/interactions",
    "gemini-generate": "/v1beta/models/{model}:generateContent",
}
"""The default URL path of each API, for a request that was logged without one."""

_MAX_PATH_LENGTH = 2048  # Routes match the end of a path, in time that is quadratic in its length.
_WRAPPER_FIELDS = ("body", "request", "json")
_TIME_FIELDS = ("time", "timestamp", "ts", "created_at")
_HISTORY_FIELDS = ("messages", "input", "contents")
_PREVIOUS_ID_FIELDS = ("previous_response_id", "previous_interaction_id")
_STORED_HISTORY_FIELDS = (*_PREVIOUS_ID_FIELDS, "conversation", "cachedContent")
# These calls have an `input` or `contents` too, but no conversation.
_NON_CHAT_ENDPOINT = re.compile(
    r"embed|moderation|rerank|\btts\b|/audio/|/images/|/compact$|/cachedContents", re.IGNORECASE
)


@dataclass(repr=False)
class RawExchange:
    """A request and its response as logged, before the API is detected."""

    body: Any
    url: str = ""
    model: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    time: float | None = None
    status: int = 200
    """0 if no response arrived."""
    response: Any = None


def from_record(entry: JSON, location: LogLocation, api: str | None) -> LoggedRequest:
    """Parse one line of a drop-in record."""
    exchange = RawExchange(entry["request"], entry["url"], entry.get("model") or "", entry.get("headers") or {})
    exchange.time = parse_timestamp(entry.get("time"))
    exchange.status = int(entry.get("status", 200) or 0)
    exchange.response = entry.get("response")
    request = parse_exchange(exchange, location, api or entry["api"])
    if request.receipt.usage.prompt is None and entry.get("usage"):
        request = replace(request, receipt=replace(request.receipt, usage=Usage(**entry["usage"])))
    if int(entry.get("attempts") or 1) > 1 and entry.get("cost") is not None:
        # `usage` is that of the last attempt, and `cost` includes the discarded ones.
        request = replace(request, receipt=replace(request.receipt, cost=Decimal(float(entry["cost"]))))
    return replace(request, is_optimized=bool(entry.get("mended")))


def from_har(entry: JSON, location: LogLocation, api: str | None, budget: ExpansionBudget) -> LoggedRequest:
    """Parse one HAR entry."""
    request, response = entry["request"], entry.get("response") or {}
    if request["method"].upper() != "POST":
        raise SkipEntryError(LogSkipReason.OTHER)
    content = response.get("content") or {}
    exchange = RawExchange((request.get("postData") or {}).get("text"), request["url"], response=content.get("text"))
    if exchange.response and content.get("encoding") == "base64":
        exchange.response = budget.decompress_body(base64.b64decode(exchange.response))
    exchange.headers = {header["name"]: header["value"] for header in request.get("headers") or ()}
    exchange.time = parse_timestamp(entry["startedDateTime"])
    exchange.status = int(response.get("status", 200))
    return parse_exchange(exchange, location, api)


def from_cassette(entry: JSON, location: LogLocation, api: str | None, budget: ExpansionBudget) -> LoggedRequest:
    """Parse one VCR interaction. Without `recorded_at`, the timestamp is the response's `Date` header."""
    request, response = entry["request"], entry.get("response") or {}
    if request["method"].upper() != "POST":
        raise SkipEntryError(LogSkipReason.OTHER)
    if request["uri"] is None:
        raise SkipEntryError(LogSkipReason.NO_BODY)
    exchange = RawExchange(
        _read_cassette_body(request, budget), request["uri"], headers=_normalize_headers(request.get("headers"))
    )
    exchange.time = parse_timestamp(entry.get("recorded_at") or _normalize_headers(response.get("headers")).get("date"))
    exchange.status = int(response.get("status_code") or response["status"]["code"]) if response else 0
    exchange.response = _read_cassette_body(response, budget)
    return parse_exchange(exchange, location, api)


def _read_cassette_body(message: JSON, budget: ExpansionBudget) -> Any:
    body = message.get("parsed_body") or message.get("content") or message.get("body")
    if not isinstance(body, dict):
        return body
    if "base64_string" in body:
        return budget.decompress_body(base64.b64decode(body["base64_string"]))
    return body.get("string", body)


def _normalize_headers(headers: JSON | None) -> dict[str, str]:
    return {
        name.lower(): ",".join(map(str, values)) if isinstance(values, list) else str(values)
        for name, values in (headers or {}).items()
    }


def from_body(entry: JSON, location: LogLocation, api: str | None) -> LoggedRequest:
    """Parse a request body, bare or inside wrapper objects that may add the URL, model, timestamp and response."""
    exchange = RawExchange(entry)
    while isinstance(exchange.body, dict) and (key := _find_first_key(exchange.body, _WRAPPER_FIELDS)):
        wrapper = exchange.body
        exchange.body = parse_if_json(wrapper[key])
        exchange.url = str(wrapper.get("url") or wrapper.get("path") or exchange.url)
        exchange.model = str(wrapper.get("model") or exchange.model)
        exchange.response = wrapper.get("response") or exchange.response
        if time_key := _find_first_key(wrapper, _TIME_FIELDS):
            exchange.time = parse_timestamp(wrapper[time_key])
        if isinstance(wrapper.get("headers"), dict):
            exchange.headers = wrapper["headers"]
        if isinstance(status := wrapper.get("status", wrapper.get("status_code")), int):
            exchange.status = status
    return parse_exchange(exchange, location, api)


def _find_first_key(fields: JSON, names: tuple[str, ...]) -> str | None:
    return next((name for name in names if fields.get(name)), None)


def parse_if_json(value: Any) -> Any:
    """Decode `value` if it is JSON text or bytes. Any other value is returned unchanged."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def parse_exchange(exchange: RawExchange, location: LogLocation, api: str | None) -> LoggedRequest:
    """Build a request from `exchange`, keeping only the host and the path of its URL.

    If `api` is None, it is detected from the URL, or else from the body. Raises `SkipEntryError` if the exchange is not
    a successful model request.
    """
    url = urlsplit(exchange.url)
    path = unquote(url.path)[-_MAX_PATH_LENGTH:]
    body = parse_if_json(exchange.body)
    routed = route_request(path, body if isinstance(body, dict) else {})
    if routed and routed.request.is_token_count:
        raise SkipEntryError(LogSkipReason.OTHER)
    skip_reason = None
    if not isinstance(body, dict) or not body.keys() & {*_HISTORY_FIELDS, *_STORED_HISTORY_FIELDS}:
        if not (routed and url.hostname):
            raise SkipEntryError(LogSkipReason.OTHER)
        body, skip_reason = {}, LogSkipReason.NO_BODY
    elif _find_first_key(body, _STORED_HISTORY_FIELDS):
        skip_reason = LogSkipReason.STATEFUL

    response = parse_if_json(exchange.response)
    url_model = routed.request.model if routed else ""
    response_model = response.get("model") if isinstance(response, dict) else ""
    model = str(url_model or body.get("model") or exchange.model or response_model or "")
    if len(model) > _MAX_PATH_LENGTH:
        raise SkipEntryError(LogSkipReason.MALFORMED)
    if not routed and _NON_CHAT_ENDPOINT.search(f"{model} {path}"):
        raise SkipEntryError(LogSkipReason.OTHER)
    if not 200 <= exchange.status < 300:
        raise SkipEntryError(LogSkipReason.FAILED if exchange.status else LogSkipReason.NO_RESPONSE)
    if not model:
        raise SkipEntryError(skip_reason or LogSkipReason.NO_MODEL)

    api = api or (routed.api_name if routed else detect_api({"model": model, **body}))
    if not routed or routed.api_name != api:
        path = DEFAULT_PATHS[api].format(model=model)
    if model not in path:
        body = {**body, "model": model}
    host = url.hostname or ""
    reply, receipt = read_response(api, model, response, host)
    headers = {name.lower(): str(value) for name, value in exchange.headers.items()}
    beta_headers = {name: value for name, value in headers.items() if name.endswith("-beta")}
    stored_id = body.get("conversation") or ""
    return LoggedRequest(
        location,
        api,
        model,
        {name: value for name, value in body.items() if name not in _STORED_HISTORY_FIELDS} if skip_reason else body,
        path,
        host,
        beta_headers,
        exchange.time,
        reply,
        receipt,
        is_optimizable=not has_body_signature(headers),
        skip_reason=skip_reason,
        previous_id=next((str(body[name]) for name in _PREVIOUS_ID_FIELDS if body.get(name)), ""),
        conversation_id=str(stored_id.get("id") if isinstance(stored_id, dict) else stored_id),
    )
