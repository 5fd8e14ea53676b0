"""Parses a Messages API response into a `Reply` and a `Receipt`."""

from collections.abc import Iterator, Mapping
from itertools import groupby

from harness.plugin import JSON, Call, Citation, Receipt, Reply, Stop, Usage

from ..common.reported_cost import parse_reported_cost

THINKING_BLOCK_TYPES = ("thinking", "redacted_thinking")
# Any other stop reason (max_tokens, server_timeout or an unknown one) indicates a truncated reply.
_STOP_BY_REASON: Mapping[str, Stop] = {
    "end_turn": "end",
    "tool_use": "end",
    "stop_sequence": "end",
    "pause_turn": "pause",
    "compaction": "pause",
    "refusal": "refusal",
    "model_context_window_exceeded": "window",
}
_INPUT_TOKEN_FIELDS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
PREMIUM_TIERS = (("speed", "fast"), ("inference_geo", "us"))


def parse_reply(response: JSON) -> Reply:
    """Return the text, tool calls, stop reason and replayable content blocks of `response`."""
    content = response["content"]
    reason = response.get("stop_reason") or "no stop reason"
    token = (response.get("container") or {}).get("id") or ""
    if reason == "schema_enforcement_failed":
        # The API requires that this content be discarded. An empty reply is billed, and then requested again.
        return Reply(detail=reason, id=response.get("id") or "", token=token)
    stop = _STOP_BY_REASON.get(reason, "length")
    explanation = (response.get("stop_details") or {}).get("explanation")

    blocks = [block for block in content if _is_valid_as_input(block)]
    if stop not in ("end", "pause"):
        blocks = _drop_incomplete_server_calls(blocks)
    calls = []
    for index, block in enumerate(blocks):
        if block["type"] == "tool_use":
            call = Call.parse(block.get("id"), block.get("name"), block.get("input"))
            calls.append(call)
            blocks[index] = {**block, "input": call.arguments}

    return Reply(
        # Whitespace-only blocks are not replayed, but belong in the text: they can separate two cited sentences.
        text="".join(block["text"] for block in content if block["type"] == "text"),
        calls=tuple(calls),
        items=tuple(blocks),
        stop=stop,
        detail=f"{reason}: {explanation}" if explanation else reason,
        reasoned=any(block["type"] in THINKING_BLOCK_TYPES for block in blocks),
        id=response.get("id") or "",
        token=token,
        citations=tuple(dict.fromkeys(_iter_citations(content))),
    )


def _is_valid_as_input(block: JSON) -> bool:
    """Return whether the API accepts `block` as input. It may reject blank text and unsigned thinking."""
    if block["type"] == "text":
        return bool(block["text"].strip())
    if block["type"] == "thinking":
        return bool(block.get("signature"))
    return True


def _drop_incomplete_server_calls(blocks: list[JSON]) -> list[JSON]:
    """Remove hosted tool calls that have no result in `blocks`, since the API rejects them as input."""
    completed_call_ids = {block.get("tool_use_id") for block in blocks}
    return [block for block in blocks if not block["type"].endswith("_tool_use") or block["id"] in completed_call_ids]


def _iter_citations(content: list[JSON]) -> Iterator[Citation]:
    for block in content:
        if block["type"] != "text":
            continue
        for citation in block.get("citations") or ():
            yield Citation(
                url=citation.get("url") or citation.get("source") or "",
                title=citation.get("title") or citation.get("document_title") or "",
                text=citation.get("cited_text") or "",
            )


def parse_receipt(response: JSON) -> Receipt:
    """Return the token usage, pricing tier and cache diagnostics of `response`."""
    usage = response.get("usage") or {}
    if usage.get("input_tokens") is None:
        return Receipt()

    # The top-level counts sum the model's own iterations. They exclude compaction iterations, which have the same
    # price, and advisor iterations, which use another model.
    iterations = usage.get("iterations") or []
    billed_usages = [usage, *(entry for entry in iterations if entry.get("type") == "compaction")]
    uncached_tokens, read_tokens, write_tokens = (_sum_field(billed_usages, field) for field in _INPUT_TOKEN_FIELDS)
    output_tokens = None if usage.get("output_tokens") is None else _sum_field(billed_usages, "output_tokens")

    cache_creations = [entry.get("cache_creation") or {} for entry in billed_usages]
    content = response.get("content") or []
    has_other_models = any(entry.get("type") not in ("message", "compaction") for entry in iterations)
    miss_reason = (response.get("diagnostics") or {}).get("cache_miss_reason") or {}
    transformations = response.get("input_transformations") or ()
    return Receipt(
        Usage(uncached_tokens, read_tokens, write_tokens, output_tokens),
        long_writes=_sum_field(cache_creations, "ephemeral_1h_input_tokens"),
        searches=(usage.get("server_tool_use") or {}).get("web_search_requests") or 0,
        tier=tuple((key, value) for key, value in PREMIUM_TIERS if usage.get(key) == value),
        miss=miss_reason.get("type", ""),
        dropped=sum(transformation.get("type") == "thinking_dropped" for transformation in transformations),
        cost=parse_reported_cost(usage),
        unpriced=has_other_models or _is_container_time_billed(usage, content),
        context=_estimate_context_tokens(usage, content),
    )


def _is_container_time_billed(usage: JSON, content: list[JSON]) -> bool:
    """Return whether code execution was billed by time, which `usage` omits. It is free with web search or fetch."""
    counts = usage.get("server_tool_use") or {}
    if counts.get("web_search_requests") or counts.get("web_fetch_requests"):
        return False
    return any(block["type"] == "server_tool_use" and block["name"].endswith("code_execution") for block in content)


def _sum_field(usages: list[JSON], field: str) -> int:
    return sum(usage.get(field) or 0 for usage in usages)


def _estimate_context_tokens(usage: JSON, content: list[JSON]) -> int | None:
    """Return the prompt size if `usage` sums several iterations, as after hosted tool calls. Otherwise None."""
    model_iterations = [
        iteration
        for iteration in usage.get("iterations") or ()
        if iteration.get("type") in ("message", "fallback_message")
    ]
    if model_iterations:
        return _count_input_tokens(model_iterations[-1])

    # Without `iterations`, use the mean per iteration. The next request corrects this underestimate, whereas the sum
    # could trigger an irreversible compaction.
    runs = groupby(content, key=lambda block: block["type"].endswith("_tool_result"))
    round_count = sum(1 for is_result, _ in runs if is_result)
    return _count_input_tokens(usage) // (round_count + 1) if round_count else None


def _count_input_tokens(usage: JSON) -> int:
    return sum(usage.get(field) or 0 for field in _INPUT_TOKEN_FIELDS)
