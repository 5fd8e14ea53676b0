"""Parsing replies from OpenAI-compatible servers."""

import pytest
from support import PNG

from harness import ReplyError
from harness.adapters.openai_chat.codec import OpenAIChatCodec
from harness.plugin import Call, Citation

CODEC = OpenAIChatCodec("m", {})
ARGUMENTS_X, ARGUMENTS_Y = '{"a":"x"}', '{"a":"y"}'


def build_response(finish_reason="stop", usage=None, **message):
    return {"choices": [{"message": {"content": "Hi.", **message}, "finish_reason": finish_reason}], "usage": usage}


def build_fragment(index=None, call_id=None, name=None, arguments=None, **extra_fields):
    return {"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}, **extra_fields}


@pytest.mark.parametrize(
    ("finish_reason", "stop"),
    [
        *((reason, "end") for reason in ("stop", "STOP", "tool_calls", "eos", None)),
        *((reason, "length") for reason in ("length", "abort", "something_new")),
        ("model_length", "window"),
        ("content_filter", "refusal"),
        ("sensitive", "refusal"),
    ],
)
def test_finish_reason_maps_to_stop(finish_reason, stop):
    assert CODEC.parse(build_response(finish_reason))[0].stop == stop


@pytest.mark.parametrize(
    ("response", "expected_message"),
    [
        (build_response("error"), "generation failed"),
        (build_response("insufficient_system_resource"), "generation failed"),
        ({"error": {"code": 502, "message": "Host down"}}, "Host down"),
        ({"choices": [{"error": {"code": 502, "message": "Host down"}, "message": {}}]}, "Host down"),
    ],
)
def test_failure_in_a_200_response_raises_reply_error(response, expected_message):
    with pytest.raises(ReplyError, match=expected_message):
        CODEC.parse(response)


@pytest.mark.parametrize(
    ("arguments", "expected_arguments"), [("", "{}"), ("null", "{}"), ('{"a":', "{}"), ({"a": 1}, '{"a": 1}')]
)
def test_arguments_are_replayed_as_a_serialized_object(arguments, expected_arguments):
    reply, _ = CODEC.parse(build_response(tool_calls=[build_fragment(0, "1", "f", arguments)]))
    assert reply.items[0]["tool_calls"][0]["function"]["arguments"] == expected_arguments


def test_with_calls_preserves_reasoning():
    reply, _ = CODEC.parse(
        build_response(reasoning_content="Hm.", tool_calls=[build_fragment(0, "", "a.f", ARGUMENTS_X, signature="s")])
    )
    (message,) = CODEC.with_calls(reply.items, (Call("new", "a_f"),))
    call = {"id": "new", "type": "function", "function": {"name": "a_f", "arguments": ARGUMENTS_X}, "signature": "s"}
    assert message["reasoning_content"] == "Hm."
    assert message["tool_calls"] == [call]


def test_citations_and_images_are_parsed_but_not_replayed():
    annotation = {
        "type": "url_citation",
        "url_citation": {"url": "https://a.example", "title": "A", "content": "Said."},
    }
    response = build_response(
        annotations=[annotation, annotation], images=[{"type": "image_url", "image_url": {"url": PNG.url}}]
    )
    reply, _ = CODEC.parse({**response, "citations": ["https://b.example"]})
    assert reply.citations == (Citation("https://a.example", "A", "Said."), Citation("https://b.example"))
    assert reply.media == (PNG,)
    assert reply.items == ({"role": "assistant", "content": "Hi."},)


def test_image_of_unsupported_type_is_ignored():
    images = [{"image_url": {"url": "data:image/svg+xml;base64,PHN2Zy8+"}}]
    reply, _ = CODEC.parse(build_response(images=images))
    assert reply.text == "Hi."
    assert reply.media == ()
