"""Parses a Chat Completions response into a `Reply`, keeping the fields that the server requires as input."""

import json
from collections.abc import Iterator

from harness import ReplyError
from harness.plugin import JSON, Call, Citation, Image, Reply, Stop

from ..common.errors import map_error_body

COMPLETE_REASONS = ("stop", "tool_calls", "function_call", "eos", "eos_token", "end_turn", "tool_use", "stop_sequence")
REFUSAL_REASONS = ("content_filter", "sensitive", "refusal", "safety")
CONTEXT_WINDOW_REASONS = ("model_length", "model_context_window_exceeded")
FAILURE_REASONS = ("error", "network_error", "insufficient_system_resource")
IMAGE_TYPES = ("image/png", "image/jpeg", "image/webp", "image/gif")

STANDARD_FIELDS = ("role", "content", "tool_calls")
# Some servers reject these fields as input. All other non-standard fields are replayed, since they may contain
# reasoning or a signature that the server validates.
OUTPUT_ONLY_FIELDS = ("refusal", "annotations", "images", "channel", "executed_tools", "token_id", "index")


def is_reasoning_field(name: str) -> bool:
    """Return whether the message field `name` contains reasoning, judging by its name."""
    return any(word in name for word in ("reasoning", "thinking", "thought"))


def parse_reply(response: JSON) -> Reply:
    """Return the text, tool calls, stop reason and replayable message of `response`. Raise if it reports an error."""
    _raise_reported_error(response)
    choice = response["choices"][0]
    _raise_reported_error(choice)
    reason = str(choice.get("finish_reason") or "stop")
    stop = _map_finish_reason(reason.lower())
    # Azure omits the message of a reply that its content filter stopped.
    message = (choice.get("message") or {}) if stop == "refusal" else choice["message"]

    content = message.get("content")
    refusal = message.get("refusal") or ""
    extra_fields = _select_extra_fields(message, STANDARD_FIELDS)
    raw_calls = message.get("tool_calls") or ()
    calls = tuple(map(_parse_call, raw_calls))

    item: JSON = {"role": "assistant", "content": content or refusal or None, **extra_fields}
    if calls:
        item["tool_calls"] = [_build_call_item(raw_call, call) for raw_call, call in zip(raw_calls, calls, strict=True)]
    text = extract_text(content) or refusal
    return Reply(
        text,
        calls,
        items=(item,) if text or calls else None,  # Servers reject a message without text or calls.
        stop="refusal" if refusal else stop,
        detail=refusal or reason,
        reasoned=any(value for name, value in extra_fields.items() if is_reasoning_field(name))
        or bool(extract_thinking(content)),
        id=response.get("id") or "",
        citations=tuple(dict.fromkeys(_iter_citations(response, message))),
        media=tuple(_iter_images(message)),
    )


def _raise_reported_error(fields: JSON) -> None:
    """Raise the error in `fields`, if any. OpenRouter reports upstream failures with status 200."""
    if fields.get("error"):
        raise map_error_body(fields)


def _map_finish_reason(reason: str) -> Stop:
    if reason in FAILURE_REASONS:
        raise ReplyError(f"generation failed on the server, with finish_reason {reason!r}")
    if reason in COMPLETE_REASONS:
        return "end"
    if reason in REFUSAL_REASONS:
        return "refusal"
    if reason in CONTEXT_WINDOW_REASONS:
        return "window"
    return "length"  # "abort" and unknown reasons are also treated as truncation.


def extract_text(content: str | list[JSON] | None) -> str:
    """Return the text of a message's `content`, which Mistral and Databricks send as a list of parts."""
    if isinstance(content, str):
        return content
    return "".join(part.get("text") or "" for part in content or () if part.get("type", "text") == "text")


def extract_thinking(content: str | list[JSON] | None) -> str:
    """Return the reasoning text in the parts of a message's `content`."""
    if not isinstance(content, list):
        return ""
    return "".join(extract_text(part.get("thinking")) for part in content)


def _select_extra_fields(fields: JSON, standard_fields: tuple[str, ...]) -> JSON:
    """Return the non-standard `fields` of a message or tool call that must be replayed to the server."""
    excluded_fields = (*standard_fields, *OUTPUT_ONLY_FIELDS)
    return {name: value for name, value in fields.items() if name not in excluded_fields and value not in (None, [])}


def _parse_call(raw_call: JSON) -> Call:
    function = raw_call.get("function") or {}
    return Call.parse(raw_call.get("id"), function.get("name"), function.get("arguments"))


def _build_call_item(raw_call: JSON, call: Call) -> JSON:
    """Return the tool call to replay. Chat templates require its `arguments` to be a serialized JSON object."""
    arguments = (raw_call.get("function") or {}).get("arguments")
    if call.problem or not isinstance(arguments, str) or not arguments.lstrip().startswith("{"):
        arguments = json.dumps(call.arguments)
    function = {"name": call.name, "arguments": arguments}
    return {
        "id": call.id,
        "type": "function",
        "function": function,
        **_select_extra_fields(raw_call, ("id", "type", "function")),
    }


def _iter_citations(response: JSON, message: JSON) -> Iterator[Citation]:
    for annotation in message.get("annotations") or ():
        if source := annotation.get("url_citation"):
            yield _parse_citation(source)
    for tool in message.get("executed_tools") or ():  # Groq
        yield from map(_parse_citation, (tool.get("search_results") or {}).get("results") or ())
    for url in response.get("citations") or ():  # xAI and Perplexity
        if isinstance(url, str):
            yield Citation(url)


def _parse_citation(source: JSON) -> Citation:
    return Citation(source.get("url") or "", source.get("title") or "", source.get("content") or "")


def _iter_images(message: JSON) -> Iterator[Image]:
    """Yield the generated images in `message`, which OpenRouter sends as data URLs."""
    for part in message.get("images") or ():
        url = (part.get("image_url") or {}).get("url") or ""
        media_type, is_data, data = url.removeprefix("data:").partition(";base64,")
        if is_data and media_type in IMAGE_TYPES:
            yield Image(media_type, data)
