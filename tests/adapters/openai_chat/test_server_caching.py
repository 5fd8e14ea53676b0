"""The request fields and headers that OpenAI-compatible servers require for cache hits."""

from decimal import Decimal

import pytest
from support import LONG_SYSTEM_PROMPT, get_last_prompt

from harness import Conversation

XAI, FIREWORKS = "xai:grok-4.7", "fireworks:accounts/fireworks/models/glm-5"


@pytest.mark.parametrize("model", [XAI, FIREWORKS])
def test_routing_header_produces_a_cache_hit(create_session, sim, model):
    session = create_session(model, system=LONG_SYSTEM_PROMPT)
    session.run("One.")
    session.run("Two.")
    assert sim.exchanges[-1].usage.cache_read >= sim.exchanges[0].prompt.tokens * 0.99


def test_cache_misses_without_the_routing_header(create_session, sim):
    session = create_session(XAI, system=LONG_SYSTEM_PROMPT, capabilities={"cache_key_header": None})
    session.run("One.")
    session.run("Two.")
    assert sim.exchanges[-1].usage.cache_read == 0


def test_conversations_have_different_routing_keys(create_session, sim):
    create_session(XAI, system=LONG_SYSTEM_PROMPT).run("One.")
    create_session(XAI, system=LONG_SYSTEM_PROMPT).run("Two.")
    assert len({exchange.prompt.headers["x-grok-conv-id"] for exchange in sim.exchanges}) == 2


@pytest.mark.parametrize(("cache_ttl", "expected_hit"), [("1h", True), ("5m", False)])
def test_kimi_cache_expires_after_its_ttl(create_session, sim, cache_ttl, expected_hit):
    session = create_session("kimi:kimi-k3", system=LONG_SYSTEM_PROMPT, cache_ttl=cache_ttl)
    session.run("One.")
    sim.clock.advance(1800)
    session.run("Two.")
    assert (sim.exchanges[-1].usage.cache_read > 0) is expected_hit


@pytest.mark.parametrize(("cache_ttl", "expected_cost"), [("1h", "0.6"), ("5m", "0.3")])
def test_kimi_cache_write_is_priced_by_its_ttl(cache_ttl, expected_cost):
    conversation = Conversation("kimi:kimi-k3", cache_ttl=cache_ttl)
    conversation.user("Hello.")
    conversation.request()
    details = {"cached_tokens": 0, "cache_write_tokens": 100_000}
    usage = {"prompt_tokens": 100_000, "prompt_tokens_details": details, "completion_tokens": 0}
    conversation.receive({"choices": [{"message": {"content": "Hi."}}], "usage": usage})
    assert conversation.cost == Decimal(expected_cost)


@pytest.mark.parametrize(
    ("options", "expected_thinking"),
    [
        ({}, {"clear_thinking": False}),
        ({"thinking": {"type": "enabled"}}, {"clear_thinking": False, "type": "enabled"}),
        ({"extra_body": {"thinking": {"clear_thinking": True}}}, {"clear_thinking": True}),
    ],
)
def test_zai_preserves_reasoning_unless_options_override_it(create_session, sim, options, expected_thinking):
    create_session("zai:glm-5.3", options=options).run("Hello.")
    assert get_last_prompt(sim).body["thinking"] == expected_thinking
