"""Parsing of responses that the simulator does not generate, as described by the vendors' SDKs and their users."""

import base64

import pytest
from support import PNG

from harness import ReplyError
from harness.adapters.anthropic.codec import AnthropicCodec
from harness.adapters.gemini.codec import GeminiCodec
from harness.adapters.openai.codec import OpenAICodec
from harness.plugin import Call, Citation, Usage

CLAUDE_CODEC, GPT_CODEC, GEMINI_CODEC = AnthropicCodec("m", {}), OpenAICodec("m", {}), GeminiCodec("m", {})
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
THOUGHT = {"type": "thought", "signature": "signed"}


def build_text_block(text, **extra_fields):
    return {"type": "text", "text": text, **extra_fields}


def parse_claude_response(*content, stop="end_turn", **usage):
    counts = {"input_tokens": 10, "output_tokens": 5, **usage}
    return CLAUDE_CODEC.parse({"content": list(content), "stop_reason": stop, "usage": counts})


def build_message_item(text, **extra_fields):
    return {"type": "message", "id": "msg_1", "content": [{"type": "output_text", "text": text}], **extra_fields}


def parse_gpt_response(*output, **fields):
    usage = {"input_tokens": 10, "output_tokens": 5}
    return GPT_CODEC.parse({"status": "completed", "output": list(output), "usage": usage, **fields})


def parse_gemini_response(*steps, status="completed", **usage):
    counts = {"total_input_tokens": 10, "total_output_tokens": 5, **usage}
    return GEMINI_CODEC.parse({"status": status, "steps": list(steps), "usage": counts})


def build_output_step(*content, **extra_fields):
    return {"type": "model_output", "content": list(content), **extra_fields}


def parse_stream(codec, *chunks):
    assembler = codec.assembler()
    for chunk in chunks:
        assembler.feed(chunk)
    reply, _ = codec.parse(assembler.response())
    return reply


@pytest.mark.parametrize(
    "parsed",
    [
        parse_claude_response(build_text_block("Half"), stop="a_new_reason"),
        parse_claude_response(build_text_block("Half"), stop=None),
        parse_gpt_response(
            build_message_item("Half"), status="incomplete", incomplete_details={"reason": "a_new_reason"}
        ),
        parse_gpt_response(build_message_item("Half"), incomplete_details={"reason": "steered"}),
        parse_gpt_response(build_message_item("Half", status="incomplete")),
        parse_gemini_response(build_output_step(build_text_block("Half"), error={"code": 13})),
        parse_gemini_response(build_output_step(build_text_block("Half")), status="requires_continuation"),
    ],
)
def test_unknown_or_incomplete_stop_reason_is_truncation(parsed):
    assert parsed[0].text == "Half"
    assert parsed[0].stop == "length"


def test_unknown_status_is_an_error():
    with pytest.raises(ReplyError, match="a_new_status"):
        parse_gpt_response(build_message_item("Half"), status="a_new_status")
    with pytest.raises(ReplyError, match="a_new_status"):
        parse_gemini_response(build_output_step(build_text_block("Half")), status="a_new_status")


@pytest.mark.parametrize(
    ("codec", "items", "id_key"),
    [
        (CLAUDE_CODEC, ({"type": "thinking", "signature": "s"}, {"type": "tool_use", "id": "", "name": "a.b"}), "id"),
        (GPT_CODEC, (REASONING, {"type": "function_call", "id": "fc_1", "call_id": "", "name": "a.b"}), "call_id"),
        (GEMINI_CODEC, (THOUGHT, {"type": "function_call", "id": "", "name": "a.b"}), "id"),
    ],
)
def test_with_calls_preserves_reasoning(codec, items, id_key):
    reasoning, call = items
    assert codec.with_calls(items, (Call("new", "a_b"),)) == (reasoning, {**call, id_key: "new", "name": "a_b"})
    assert codec.with_calls(items, ()) is None


# Claude


def test_whitespace_block_is_in_the_text_but_not_replayed():
    source = {"type": "char_location", "document_title": "Fares", "cited_text": "Up 3%."}
    reply, _ = parse_claude_response(
        build_text_block("Fares rise.", citations=[source]),
        build_text_block(" "),
        build_text_block("Ferries too.", citations=[source]),
    )
    assert reply.text == "Fares rise. Ferries too."
    assert [block["text"] for block in reply.items] == ["Fares rise.", "Ferries too."]
    assert reply.citations == (Citation("", "Fares", "Up 3%."),)


def test_context_size_is_that_of_the_last_iteration():
    iterations = [{"type": "message", "input_tokens": size, "cache_read_input_tokens": 50} for size in (100, 300, 600)]
    _, receipt = parse_claude_response(
        build_text_block("Hi."), input_tokens=1000, cache_read_input_tokens=150, iterations=iterations
    )
    assert receipt.usage.prompt == 1150
    assert receipt.context == 650
    assert receipt.unpriced is False


def test_context_size_is_the_mean_when_iterations_are_missing():
    search = [{"type": "server_tool_use", "id": "s", "name": "web_search"}, {"type": "web_search_tool_result"}]
    assert parse_claude_response(*search * 3, build_text_block("Hi."), input_tokens=1000)[1].context == 250
    assert parse_claude_response(build_text_block("Hi."), input_tokens=1000)[1].context is None


def test_compaction_iteration_is_included_in_usage():
    cache_write = {"cache_creation_input_tokens": 500, "cache_creation": {"ephemeral_1h_input_tokens": 500}}
    iterations = [{"type": "message", "input_tokens": 10}, {"type": "compaction", "output_tokens": 70, **cache_write}]
    _, receipt = parse_claude_response(build_text_block("Hi."), iterations=iterations)
    assert receipt.usage == Usage(10, 0, 500, 75)
    assert receipt.long_writes == 500
    assert receipt.context == 10


@pytest.mark.parametrize("iteration_type", ["advisor_message", "fallback_message", "a_new_kind"])
def test_iteration_by_another_model_is_unpriced(iteration_type):
    assert parse_claude_response(build_text_block("Hi."), iterations=[{"type": iteration_type, "input_tokens": 2500}])[
        1
    ].unpriced


def test_nonstandard_pricing_tiers_are_reported():
    assert parse_claude_response(build_text_block("Hi."), inference_geo="us", speed="standard")[1].tier == (
        ("inference_geo", "us"),
    )
    assert parse_gpt_response(build_message_item("Hi."), service_tier="flex")[1].tier == (("service_tier", "flex"),)
    assert parse_gpt_response(build_message_item("Hi."), service_tier="default")[1].tier == ()


def test_hosted_call_truncated_by_a_refusal_is_dropped():
    reply = parse_stream(
        CLAUDE_CODEC,
        {"type": "message_start", "message": {}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "server_tool_use", "id": "s"}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": '{"qu'}},
        {"type": "message_delta", "delta": {"stop_reason": "refusal"}},
        {"type": "message_stop"},
    )
    assert reply.stop == "refusal"
    assert reply.items == ()


# GPT


@pytest.mark.parametrize(
    "item",
    [
        {"type": "image_generation_call", "id": "ig_1", "status": "failed", "result": None},
        {"type": "tool_search_call", "id": "tsc_1", "execution": "client", "call_id": "c"},
        {"type": "mcp_approval_request", "id": "mcpr_1"},
    ],
)
def test_item_invalid_as_input_is_dropped_with_its_reasoning(item):
    assert parse_gpt_response(REASONING, item, build_message_item("Sorry."))[0].items == (build_message_item("Sorry."),)


def test_page_actions_are_not_counted_as_searches():
    actions = [
        {"type": "web_search_call", "action": {"type": action_type}}
        for action_type in ("search", "open_page", "find_in_page")
    ]
    assert parse_gpt_response(*actions, build_message_item("Hi."))[1].searches == 1


# Gemini


def test_hosted_mcp_call_is_not_returned_as_a_client_call():
    mcp_result = {"call_tool_result_json": '{"content": []}'}
    hosted_call = {"type": "function_call", "id": "h", "name": "tracker:list", "arguments": {}}
    result = {
        "type": "function_result",
        "call_id": "h",
        "name": "tracker:list",
        "result": {**mcp_result, "a": {"$ref": "b"}},
    }
    client_call = {"type": "function_call", "id": "c", "name": "read", "arguments": {}}
    reply, _ = parse_gemini_response(THOUGHT, hosted_call, result, client_call, status="requires_action")
    assert reply.calls == (Call("c", "read"),)
    assert reply.items == (THOUGHT, hosted_call, {**result, "result": mcp_result}, client_call)
    assert GEMINI_CODEC.with_calls(reply.items, (Call("new", "read"),))[1:] == (
        *reply.items[1:3],
        {**client_call, "id": "new"},
    )


def test_tool_use_tokens_are_billed_but_excluded_from_context_size():
    search = {"type": "google_search_call", "id": "s", "arguments": {"queries": ["a", "b"]}}
    _, receipt = parse_gemini_response(search, build_output_step(build_text_block("Hi.")), total_tool_use_tokens=900)
    assert receipt.usage.input == 910
    assert receipt.context == 10
    assert receipt.searches == 2


def test_generated_image_is_media_and_unpriced():
    image = {"type": "image", "mime_type": "image/png", "data": PNG.data}
    reply, receipt = parse_gemini_response(
        build_output_step(build_text_block(""), image),
        output_tokens_by_modality=[{"modality": "image", "tokens": 1120}],
    )
    assert reply.media == (PNG,)
    assert reply.items == (build_output_step(image),)
    assert receipt.unpriced is True


def test_streamed_content_preserves_order_and_citations():
    source = {"type": "url_citation", "url": "https://a.example"}
    deltas = [
        build_text_block("Hear "),
        build_text_block("this."),
        {"type": "text_annotation_delta", "annotations": [source]},
        *({"type": "audio", "data": base64.b64encode(fragment).decode()} for fragment in (b"a", b"bc")),
        build_text_block("Done."),
    ]
    reply = parse_stream(
        GEMINI_CODEC,
        {"event_type": "step.start", "index": 0, "step": {"type": "model_output"}},
        *({"event_type": "step.delta", "index": 0, "delta": delta} for delta in deltas),
        {"event_type": "interaction.completed", "interaction": {"status": "completed"}},
    )
    audio = {"type": "audio", "data": base64.b64encode(b"abc").decode()}
    assert reply.items == (
        build_output_step(build_text_block("Hear this.", annotations=[source]), audio, build_text_block("Done.")),
    )
