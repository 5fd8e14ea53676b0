"""Parsing and normalizing replies and token counts."""

import math
from dataclasses import replace

import pytest
from engine.driver import (
    EngineDriver,
    PassthroughCodec,
    format_items,
)

from harness import ReplyError, Usage
from harness.engine import replies
from harness.engine.events import (
    OfferAction,
)
from harness.model.messages import Call, Definition, Receipt, Reply
from harness.model.usage import UNKNOWN_USAGE


@pytest.mark.parametrize(
    ("received_calls", "expected_calls"),
    [
        ([Call("x", "a"), Call("y", "a")], [Call("x", "a"), Call("y", "a")]),
        ([Call("", "a")], [Call("call_1_1", "a")]),
        ([Call("x", "a"), Call("x", "b")], [Call("x", "a"), Call("call_1_1", "b")]),
        ([Call("call_1_0", "a")], [Call("call_1_1", "a")]),
        ([Call("x", "s.t")], [Call("x", "s_t")]),
    ],
)
def test_a_call_gets_a_unique_id_and_a_valid_name(received_calls, expected_calls):
    driver = EngineDriver()
    driver.define_tools(Definition("s.t", "s_t"))
    driver.run_exchange("Go.", calls=[Call("call_1_0", "a")])
    driver.finish_call("call_1_0")
    driver.run_exchange(None, calls=received_calls, items=({},), reasoned=True)
    reply = driver.history.last_reply
    assert list(reply.calls) == expected_calls
    assert (reply.items is not None) == (received_calls == expected_calls)
    assert reply.reasoned == (received_calls == expected_calls)


def test_an_invalid_name_is_never_normalized_to_an_existing_tool():
    driver = EngineDriver()
    driver.define_tools(Definition("s_t", "s_t"))
    driver.change_offers(OfferAction.OFFER, "s_t")
    driver.run_exchange("Go.", calls=[Call("1", "s t")])
    assert "was not available" in driver.find_rejection("1")


@pytest.mark.parametrize("value", [math.inf, "\ud800"])
def test_non_strict_json_is_never_resent(value):
    driver = EngineDriver()
    driver.run_exchange("Go.", calls=[Call("1", "a", {"n": value})], items=({"n": value},))
    reply = driver.history.last_reply
    assert reply.items is None
    assert reply.calls[0].arguments == {}
    assert ("arguments are wrong" in driver.find_rejection("1")) is True


def test_an_empty_reply_is_resent_as_placeholder_text():
    driver = EngineDriver()
    driver.run_exchange("One.", " ", items=({},))
    assert format_items(driver.plan_request("Two.")) == ["One.", "(no reply)", "Two."]
    assert driver.history.last_reply.text == ""


@pytest.mark.parametrize(
    ("count", "usage"),
    [
        (0, Usage(0, None, 0, 1)),
        (0.0, Usage(0, None, 0, 1)),
        *((invalid_count, UNKNOWN_USAGE) for invalid_count in (-1, 1.5, math.inf, "1")),
    ],
)
def test_invalid_token_counts_become_unknown(count, usage):
    response = {"reply": Reply("Hi."), "receipt": Receipt(Usage(count, None, 0, 1))}
    assert repr(replies.parse_response(PassthroughCodec(), response)[1].usage) == repr(usage)


def test_an_unparsable_response_raises_with_the_server_error():
    with pytest.raises(ReplyError, match="not a reply: overloaded"):
        replies.parse_response(PassthroughCodec(), {"error": "overloaded"})


def test_token_counts_are_validated_when_all_are_present():
    response = {"reply": Reply("Hi."), "receipt": Receipt(Usage(-1, 0, 0, 1), context=5)}
    assert replies.parse_response(PassthroughCodec(), response)[1].usage == UNKNOWN_USAGE


def test_the_codec_repairs_raw_items_and_restores_argument_names():
    class RepairingCodec(PassthroughCodec):
        def with_calls(self, items, calls):
            return tuple({"id": call.id} for call in calls)

        def arguments(self, tool, arguments):
            return {name.upper(): value for name, value in arguments.items()}

    driver = EngineDriver()
    driver.engine.set_target(replace(driver.engine.target, make_codec=lambda quirks: RepairingCodec()))
    driver.run_exchange("Go.", calls=[Call("", "a", {"n": 1})], items=({"id": ""},))
    assert driver.history.last_reply.items == ({"id": "call_0_0"},)
    assert driver.history.last_reply.calls == (Call("call_0_0", "a", {"N": 1}),)
