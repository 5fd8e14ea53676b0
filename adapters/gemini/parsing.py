"""Parses an Interactions API response into a `Reply` and a `Receipt`."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from harness.plugin import JSON, Call, Citation, Document, Image, Media, Receipt, Reply, Stop, Usage

from ..common.errors import map_stream_error

# Any other status is a failure.
_STOP_BY_STATUS: Mapping[str, Stop] = {
    "completed": "end",
    "requires_action": "end",
    "incomplete": "length",
    "budget_exceeded": "length",
    "requires_continuation": "pause",
}
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/webp", "image/gif")
_MCP_RESULT_FIELD = "call_tool_result_json"


def parse_reply(response: JSON) -> Reply:
    """Return the text, tool calls, stop reason and replayable steps of `response`. Raise if its status is a failure."""
    status = response["status"]
    if status not in _STOP_BY_STATUS:
        error = (response.get("errors") or [response.get("error") or {}])[0]
        raise map_stream_error(error.get("message") or f"the interaction has the status {status!r}", error.get("code"))

    steps = response.get("steps") or []
    token = response.get("continuation_token") or ""
    stop = _STOP_BY_STATUS[status]
    outputs = [step for step in steps if step["type"] == "model_output"]
    if (stop == "pause" and not token) or any(step.get("error") for step in outputs):
        stop = "length"

    is_call = make_client_call_predicate(steps)
    calls, items = [], []
    for step in steps:
        if is_call(step):
            call = Call.parse(step.get("id"), step.get("name"), step.get("arguments"))
            calls.append(call)
            items.append({**step, "arguments": call.arguments})
        elif input_step := _to_input_step(step):
            items.append(input_step)

    blocks = [block for step in outputs for block in step.get("content") or ()]
    return Reply(
        text="".join(block.get("text", "") for block in blocks),
        calls=tuple(calls),
        items=tuple(items),
        stop=stop,
        detail=status,
        reasoned=any(step["type"] == "thought" for step in steps),
        id=response.get("id") or "",
        token=token,
        citations=tuple(dict.fromkeys(_iter_citations(blocks))),
        media=tuple(_iter_media(blocks)),
    )


def make_client_call_predicate(steps: Iterable[JSON]) -> Callable[[JSON], bool]:
    """Return a predicate that tests whether one of `steps` is a call that the client must execute.

    A hosted MCP call can also have the type `function_call`, but its result is in the same reply.
    """
    completed_call_ids = {step.get("call_id") for step in steps if step["type"] == "function_result"}
    return lambda step: step["type"] == "function_call" and step.get("id") not in completed_call_ids


def _to_input_step(step: JSON) -> JSON | None:
    """Return an output `step` without the fields that the API rejects as input, or None if it rejects the step."""
    if step["type"] == "thought":
        return step if step.get("signature") else None
    if step["type"] == "model_output":
        content = [block for block in step.get("content") or () if block.get("type") != "text" or block.get("text")]
        return {**step, "content": content} if content else None
    if isinstance(step.get("arguments"), str):  # A hosted tool's arguments were streamed as text.
        return {**step, "arguments": Call.parse("", "", step["arguments"]).arguments}
    result = step.get("result")
    if isinstance(result, dict) and _MCP_RESULT_FIELD in result:
        # The other fields duplicate parts of the MCP result through a `$ref`, which the API rejects as input.
        return {**step, "result": {_MCP_RESULT_FIELD: result[_MCP_RESULT_FIELD]}}
    return step


def _iter_citations(blocks: list[JSON]) -> Iterator[Citation]:
    for block in blocks:
        for annotation in block.get("annotations") or ():
            url = annotation.get("url") or annotation.get("document_uri") or ""
            title = annotation.get("title") or annotation.get("file_name") or annotation.get("name") or ""
            if url or title:
                yield Citation(url, title)


def _iter_media(blocks: list[JSON]) -> Iterator[Media]:
    for block in blocks:
        media_type, data = block.get("mime_type"), block.get("data")
        if data and media_type in _IMAGE_TYPES:
            yield Image(media_type, data)
        elif data and media_type == "application/pdf":
            yield Document(media_type, data)


def parse_receipt(response: JSON) -> Receipt:
    """Return the token usage, search count and service tier of `response`."""
    usage = response.get("usage") or {}
    prompt_tokens = usage.get("total_input_tokens")
    if prompt_tokens is None:
        return Receipt()

    # `total_input_tokens` includes cached tokens, and excludes the tokens that hosted tools consumed.
    read_tokens = usage.get("total_cached_tokens") or 0
    tool_use_tokens = usage.get("total_tool_use_tokens") or 0
    # `total_output_tokens` excludes thinking tokens, which have the same price.
    output_counts = [usage.get("total_output_tokens"), usage.get("total_thought_tokens")]
    output_tokens = None if output_counts == [None, None] else sum(count or 0 for count in output_counts)

    steps = response.get("steps") or []
    tier = response.get("service_tier")
    return Receipt(
        Usage(prompt_tokens - read_tokens + tool_use_tokens, read_tokens, 0, output_tokens),
        searches=_count_searches(usage, steps),
        tier=() if tier in (None, "standard") else (("service_tier", tier),),
        unpriced=_has_unpriced_usage(usage, steps),
        context=prompt_tokens if tool_use_tokens else None,
    )


def _count_searches(usage: JSON, steps: list[JSON]) -> int:
    """Return the number of billed search queries, from `usage` if it reports them and otherwise from `steps`."""
    reported_counts = [
        entry for entry in usage.get("grounding_tool_count") or () if entry.get("type") == "google_search"
    ]
    if reported_counts:
        return sum(entry.get("count") or 0 for entry in reported_counts)
    calls = [step.get("arguments") or {} for step in steps if step["type"] == "google_search_call"]
    return len({query for call in calls for query in call.get("queries") or () if query})


def _has_unpriced_usage(usage: JSON, steps: list[JSON]) -> bool:
    """Return whether the reply has non-text output or Maps grounding, which the model's token prices do not cover."""
    modalities = {
        entry.get("modality") for entry in usage.get("output_tokens_by_modality") or () if entry.get("tokens")
    }
    return bool(modalities - {"text"}) or any(step["type"] == "google_maps_call" for step in steps)
