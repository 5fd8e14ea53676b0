"""Verification of replayed thinking blocks."""

import anthropic
import pytest
from simulator.anthropic.builders import (
    THINKING_BINDING_BETA,
    TOOLS,
    build_assistant,
    build_tool,
    build_user,
    replay_response,
)

from harness.simulator import Reply


def test_thinking_is_bound_to_its_prefix(sim, create_message):
    sim.script(Reply("ok", thinking_tokens=900))
    model_option = {"model": "claude-opus-5-6"}
    history = [build_user("hi"), replay_response(create_message(build_user("hi"), **model_option)), build_user("go")]
    assert create_message(*history, **model_option).usage.input_tokens > 1200
    create_message(
        *history,
        tools=[dict(reversed(TOOLS[0].items())), TOOLS[1], build_tool("c", defer_loading=True)],
        **model_option,
    )
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        create_message(*history, tools=[build_tool("z")], **model_option)
    drop_stale = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    reply = create_message(
        *history, tools=[build_tool("z")], thinking=drop_stale, betas=[THINKING_BINDING_BETA], **model_option
    )
    assert [entry.reason for entry in reply.input_transformations] == ["prefix_binding_mismatch"]
    assert reply.usage.input_tokens < 900
    assert sim.exchanges[-1].dropped_reasoning == 1


def test_thinking_may_be_omitted_from_the_start_but_not_the_middle(create_message):
    history = [build_user("hi")]
    for _ in range(3):
        history += [replay_response(create_message(*history, model="claude-fable-5-2")), build_user("go")]
    create_message(history[0], build_assistant(history[1]["content"][1:]), *history[2:], model="claude-fable-5-2")
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        create_message(*history[:3], build_assistant(history[3]["content"][1:]), *history[4:], model="claude-fable-5-2")


def test_a_truncated_foreign_or_empty_signature_is_rejected(sim, create_message, openai_client):
    valid_signature = create_message(build_user("hi"), model="claude-fable-5").content[0].signature
    openai_signature = openai_client.responses.create(model="gpt-6.2-sol", input="hi").output[0].encrypted_content
    for signature in (valid_signature[:-4], openai_signature, ""):
        with pytest.raises(anthropic.BadRequestError, match="Invalid `signature`"):
            create_message(
                build_user("hi"),
                build_assistant([{"type": "thinking", "thinking": "", "signature": signature}]),
                build_user("go"),
            )
