"""Token counts are read from responses and from stream chunks."""

from decimal import Decimal

import pytest
from support import OPUS

from harness import Conversation, Usage
from harness.plugin import Connection
from harness.providers.plugin_registry import load_installed_plugins


def parse_chunks(provider_name, chunks):
    """Assemble stream `chunks` into a response, and return the result of the codec's `parse`."""
    codec = load_installed_plugins().get_provider(provider_name)("any", Connection()).make_codec({})
    assembler = codec.assembler()
    for chunk in chunks:
        assembler.feed(chunk)
    return codec.parse(assembler.response())


def test_streamed_usage_is_cumulative():
    start = {
        "type": "message_start",
        "message": {"usage": {"input_tokens": 10, "output_tokens": 1, "cache_read_input_tokens": 4}},
    }
    delta = {
        "type": "message_delta",
        "delta": {},
        "usage": {"input_tokens": 10, "output_tokens": 15, "cache_read_input_tokens": None},
    }
    assert parse_chunks("anthropic", [start, delta, {"type": "message_stop"}])[1].usage == Usage(10, 4, 0, 15)


def test_cache_writes_are_counted_once():
    details = {"cached_tokens": 1000, "cache_write_tokens": 900}
    usage = {"input_tokens": 2000, "output_tokens": 5, "input_tokens_details": details}
    chat_usage = {"prompt_tokens": 2000, "completion_tokens": 5, "prompt_tokens_details": details}
    receipts = [
        parse_chunks("openai", [{"type": "response.completed", "response": {"usage": usage}}])[1],
        parse_chunks("openai-chat", [{"choices": [{"finish_reason": "stop"}]}, {"choices": [], "usage": chat_usage}])[
            1
        ],
    ]
    assert [receipt.usage for receipt in receipts] == [Usage(100, 1000, 900, 5)] * 2


def test_a_stream_without_usage_has_unknown_token_counts():
    _, receipt = parse_chunks("openai-chat", [{"choices": [{"finish_reason": "stop"}]}])
    assert receipt.usage == Usage(None, None, None, None)


@pytest.mark.parametrize(
    ("usage", "cost_is_known"),
    [
        ({"input_tokens": 10.0, "output_tokens": 2.0, "cache_creation": {"ephemeral_1h_input_tokens": 0.0}}, True),
        ({"input_tokens": 10, "output_tokens": 2, "cache_creation": {"ephemeral_1h_input_tokens": 1.5}}, False),
        ({"input_tokens": 10, "output_tokens": 2, "server_tool_use": {"web_search_requests": -9}}, False),
        ({"input_tokens": 10, "output_tokens": -2}, False),
    ],
)
def test_invalid_token_counts_make_the_cost_unknown(usage, cost_is_known):
    conversation = Conversation(OPUS)
    conversation.user("Go.")
    conversation.request()
    conversation.receive({"content": [{"type": "text", "text": "Hi."}], "stop_reason": "end_turn", "usage": usage})
    assert conversation.cost == (Decimal("0.0001") if cost_is_known else None)
