"""Assembling streamed responses from OpenAI-compatible servers."""

import pytest

from harness import ReplyError, Usage
from harness.adapters.openai_chat.codec import OpenAIChatCodec
from harness.plugin import Call, ReasoningDelta, TextDelta

CODEC = OpenAIChatCodec("m", {})
ARGUMENTS_X, ARGUMENTS_Y = '{"a":"x"}', '{"a":"y"}'
SINGLE_CALL = [("1", "f", {"a": "x"})]
TOKEN_COUNTS = {"prompt_tokens": 100, "completion_tokens": 5}


def build_chunk(finish_reason=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish_reason}]}


def parse_stream(*chunks):
    assembler = CODEC.assembler()
    deltas = [assembler.feed(chunk) for chunk in chunks]
    return *CODEC.parse(assembler.response()), [delta for delta in deltas if delta]


def build_fragment(index=None, call_id=None, name=None, arguments=None, **extra_fields):
    return {"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}, **extra_fields}


FRAGMENT_CASES = {
    "interleaved": (
        [
            build_fragment(0, "1", "f"),
            build_fragment(1, "2", "g"),
            build_fragment(0, arguments=ARGUMENTS_X),
            build_fragment(1, arguments=ARGUMENTS_Y),
        ],
        [*SINGLE_CALL, ("2", "g", {"a": "y"})],
    ),
    "shared index": (
        [build_fragment(0, "1", "f", ARGUMENTS_X), build_fragment(0, "2", "f", ARGUMENTS_Y)],
        [*SINGLE_CALL, ("2", "f", {"a": "y"})],
    ),
    "shared id": (
        [build_fragment(0, "1", "f", ARGUMENTS_X), build_fragment(1, "1", "f", ARGUMENTS_Y)],
        [*SINGLE_CALL, ("1", "f", {"a": "y"})],
    ),
    "no index or id": ([build_fragment(name="f", arguments=ARGUMENTS_X)] * 2, [("", "f", {"a": "x"})] * 2),
    "two without arguments": (
        [build_fragment(0, "1", "f"), build_fragment(0, "2", "f")],
        [("1", "f", {}), ("2", "f", {})],
    ),
    "the id before the name": (
        [
            build_fragment(0, "1", "f", ARGUMENTS_X),
            build_fragment(0, "2"),
            build_fragment(0, name="g", arguments=ARGUMENTS_Y),
        ],
        [*SINGLE_CALL, ("2", "g", {"a": "y"})],
    ),
    "a changing id": (
        [
            build_fragment(0, "1", "f"),
            build_fragment(0, "2", None, ARGUMENTS_X[:4]),
            build_fragment(0, "3", None, ARGUMENTS_X[4:]),
            build_fragment(0, "4"),
        ],
        SINGLE_CALL,
    ),
    "a changing id, named": (
        [
            build_fragment(0, "1", "f"),
            build_fragment(0, "2", "f", ARGUMENTS_X[:4]),
            build_fragment(0, "3", "f", ARGUMENTS_X[4:]),
        ],
        SINGLE_CALL,
    ),
    "a changing index": (
        [
            build_fragment(0, "1", "f"),
            build_fragment(1, arguments=ARGUMENTS_X[:4]),
            build_fragment(2, arguments=ARGUMENTS_X[4:]),
        ],
        SINGLE_CALL,
    ),
    "repeated name": (
        [
            build_fragment(0, "1", "f", ARGUMENTS_X[:4]),
            build_fragment(0, "1", "f", ARGUMENTS_X[4:]),
            build_fragment(0, "1", "f", ""),
        ],
        SINGLE_CALL,
    ),
    "trailing name only": ([build_fragment(0, "1", "f", ARGUMENTS_X), build_fragment(0, name="f")], SINGLE_CALL),
    "duplicate call": (
        [build_fragment(0, "1", "f", ARGUMENTS_X), build_fragment(1, "1", "f", ARGUMENTS_X)],
        SINGLE_CALL,
    ),
    "duplicate arguments": (
        [
            build_fragment(0, "1", "f", ARGUMENTS_X[:4]),
            build_fragment(0, arguments=ARGUMENTS_X[4:]),
            build_fragment(0, arguments=ARGUMENTS_X),
        ],
        SINGLE_CALL,
    ),
    "an empty object first": (
        [build_fragment(0, "1", "f", "{}"), build_fragment(0, arguments=ARGUMENTS_X)],
        SINGLE_CALL,
    ),
    "arguments as an object": ([build_fragment(0, "1", "f", {"a": "x"})], SINGLE_CALL),
    "fragmented name": (
        [build_fragment(0, "1", "get_"), build_fragment(0, name="time", arguments="{}")],
        [("1", "get_time", {})],
    ),
}


@pytest.mark.parametrize("case", FRAGMENT_CASES)
def test_fragments_are_assembled_into_calls(case):
    fragments, expected = FRAGMENT_CASES[case]
    reply, _, _ = parse_stream(
        *(build_chunk(tool_calls=[fragment]) for fragment in fragments), build_chunk("tool_calls")
    )
    assert reply.calls == tuple(Call(*call) for call in expected)


def test_signature_in_a_later_fragment_is_preserved():
    signed_fragment = build_fragment(0, arguments=ARGUMENTS_X, extra_content={"google": {"thought_signature": "s"}})
    reply, _, _ = parse_stream(
        build_chunk(tool_calls=[build_fragment(0, "1", "f")]), build_chunk("stop", tool_calls=[signed_fragment])
    )
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": ARGUMENTS_X}}
    assert reply.items[0]["tool_calls"] == [{**call, "extra_content": signed_fragment["extra_content"]}]


def test_only_text_and_reasoning_fields_are_concatenated():
    reasoning_chunks = [build_chunk(reasoning=text, channel="analysis", name="bot") for text in ("We ", "go.")]
    reply, _, deltas = parse_stream(*reasoning_chunks, build_chunk("stop", content="Hi."))
    assert reply.items == ({"role": "assistant", "content": "Hi.", "name": "bot", "reasoning": "We go."},)
    assert deltas == [ReasoningDelta("We "), ReasoningDelta("go."), TextDelta("Hi.")]


def test_thinking_parts_in_content_are_assembled_as_reasoning():
    def build_thinking_part(text):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

    reply, _, deltas = parse_stream(
        build_chunk(content=[build_thinking_part("H")]),
        build_chunk(content=[build_thinking_part("m.")]),
        build_chunk("stop", content="Hi."),
    )
    assert deltas == [ReasoningDelta("H"), ReasoningDelta("m."), TextDelta("Hi.")]
    assert reply.items[0]["content"] == [build_thinking_part("Hm."), {"type": "text", "text": "Hi."}]
    assert reply.text == "Hi."
    assert reply.reasoned is True


def test_reasoning_details_are_joined_per_block():
    text, encrypted = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "index": 0, "data": "d"}
    fragments = [{"text": "A", "signature": ""}, {"text": "b"}, {"signature": "1"}, {"text": "C"}, {"signature": "2"}]
    details = [*({**text, **fragment} for fragment in fragments), encrypted, encrypted]
    reply, _, _ = parse_stream(
        *(build_chunk(reasoning_details=[fragment]) for fragment in details), build_chunk("stop", content="Hi.")
    )
    expected_details = [
        {**text, "text": "Ab", "signature": "1"},
        {**text, "text": "C", "signature": "2"},
        encrypted,
        encrypted,
    ]
    assert reply.items[0]["reasoning_details"] == expected_details


def test_stream_without_finish_reason_is_complete_only_after_a_usage_chunk():
    assert parse_stream(build_chunk(content="4"), {"choices": [], "usage": TOKEN_COUNTS})[0].stop == "end"
    for truncated_chunks in ([build_chunk(content="4")], [{**build_chunk(content="4"), "usage": TOKEN_COUNTS}], []):
        with pytest.raises(ReplyError, match="ended before"):
            parse_stream(*truncated_chunks)


@pytest.mark.parametrize(
    "last_chunk",
    [
        {"choices": [{"finish_reason": "stop", "usage": TOKEN_COUNTS}]},
        {**build_chunk("stop"), "x_groq": {"usage": TOKEN_COUNTS}},
    ],
)
def test_usage_is_parsed_from_nonstandard_chunk_fields(last_chunk):
    assert parse_stream(build_chunk(content="4"), last_chunk)[1].usage == Usage(100, None, 0, 5)
