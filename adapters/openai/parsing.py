"""Parses a Responses API response into a `Reply` and a `Receipt`."""

from collections.abc import Iterator

from harness.plugin import JSON, Call, Citation, Image, Receipt, Reply, Stop, Usage

from ..common.errors import map_stream_error

# These items require a client response that the library cannot produce, and are invalid as input without one.
_UNSUPPORTED_CALL_TYPES = (
    "computer_call",
    "local_shell_call",
    "apply_patch_call",
    "custom_tool_call",
    "mcp_approval_request",
)
# These items incur charges that the token counts do not cover.
_SEPARATELY_BILLED_TYPES = ("image_generation_call", "file_search_call", "code_interpreter_call", "shell_call")


def parse_reply(response: JSON) -> Reply:
    """Return the text, tool calls, stop reason and replayable items of `response`. Raise if its status is a failure."""
    status = response.get("status") or "completed"
    if status not in ("completed", "incomplete"):
        error = response.get("error") or {}
        raise map_stream_error(error.get("message") or f"the response has the status {status!r}", error.get("code"))

    output = response["output"]
    messages = [item for item in output if item["type"] == "message"]
    calls = [item for item in output if item["type"] == "function_call"]
    refusal = "".join(part["refusal"] for part in _collect_parts(messages) if part["type"] == "refusal")
    # Commentary messages are progress updates. They are used as the text only if there is no final message.
    final_parts = _collect_parts(
        [message for message in messages if message.get("phase") != "commentary"]
    ) or _collect_parts(messages)

    reason = (response.get("incomplete_details") or {}).get("reason") or status
    stop: Stop = "end"
    if refusal or reason == "content_filter":
        stop = "refusal"
    elif reason != "completed" or any(item.get("status") == "incomplete" for item in (*messages, *calls)):
        stop = "length"

    items = _convert_output_to_input(output)
    return Reply(
        text="".join(part.get("text", "") for part in final_parts) or refusal,
        calls=tuple(Call.parse(call.get("call_id"), call.get("name"), call.get("arguments")) for call in calls),
        items=tuple(items),
        stop=stop,
        detail=refusal or reason,
        reasoned=any(item["type"] == "reasoning" for item in items),
        id=response.get("id") or "",
        citations=tuple(dict.fromkeys(_iter_citations(final_parts))),
        media=tuple(_iter_images(output)),
    )


def _collect_parts(messages: list[JSON]) -> list[JSON]:
    return [part for message in messages for part in message["content"]]


def _convert_output_to_input(output: list[JSON]) -> list[JSON]:
    """Return the `output` items that are valid as input. A reasoning item is valid only with the item after it."""
    items: list[JSON] = []
    reasoning: list[JSON] = []
    for item in output:
        input_item = _to_input_item(item)
        if input_item is None:
            reasoning.clear()
        elif item["type"] == "reasoning":
            reasoning.append(input_item)
        else:
            items += [*reasoning, input_item]
            reasoning.clear()
    return items


def _to_input_item(item: JSON) -> JSON | None:
    """Return an output `item` without the fields that the API rejects as input, or None if it rejects the item."""
    item_type = item["type"]
    if item_type in _UNSUPPORTED_CALL_TYPES or (item_type == "tool_search_call" and item.get("execution") == "client"):
        return None
    if item_type == "image_generation_call":
        if not item.get("result"):
            return None
        return {key: value for key, value in item.items() if key in ("type", "id", "status", "result")}
    return {key: value for key, value in item.items() if key != "created_by"}


def _iter_citations(parts: list[JSON]) -> Iterator[Citation]:
    for part in parts:
        for annotation in part.get("annotations") or ():
            if annotation.get("type", "").endswith("_citation"):
                yield Citation(
                    url=annotation.get("url") or "", title=annotation.get("title") or annotation.get("filename") or ""
                )


def _iter_images(output: list[JSON]) -> Iterator[Image]:
    for item in output:
        if item["type"] == "image_generation_call" and item.get("result"):
            yield Image(f"image/{item.get('output_format') or 'png'}", item["result"])


def parse_receipt(response: JSON) -> Receipt:
    """Return the token usage, service tier and cache diagnostics of `response`."""
    usage = response.get("usage") or {}
    if usage.get("input_tokens") is None:
        return Receipt()

    details = usage.get("input_tokens_details") or {}
    read_tokens = details.get("cached_tokens")
    write_tokens = details.get("cache_write_tokens") or 0
    # `input_tokens` includes cache reads and writes.
    uncached_tokens = usage["input_tokens"] - (read_tokens or 0) - write_tokens

    output = response.get("output") or ()
    tier = response.get("service_tier")
    transformations = response.get("input_transformations") or ()
    return Receipt(
        Usage(uncached_tokens, read_tokens, write_tokens, usage.get("output_tokens")),
        long_writes=(details.get("cache_write_tokens_details") or {}).get("ttl_12h_tokens") or 0,
        searches=sum(_is_billed_search(item) for item in output),
        tier=() if tier in (None, "auto", "default") else (("service_tier", tier),),
        miss=(response.get("prompt_cache_diagnostics") or {}).get("reason") or "",
        dropped=sum(transformation.get("reason") != "turn_boundary" for transformation in transformations),
        unpriced=any(item["type"] in _SEPARATELY_BILLED_TYPES for item in output),
    )


def _is_billed_search(item: JSON) -> bool:
    """Return whether `item` is a billed web search. Opening a page and searching within one are not billed."""
    if item["type"] != "web_search_call":
        return False
    return (item.get("action") or {}).get("type") in (None, "search")
