"""Verification of replayed reasoning items."""

import openai
import pytest
from simulator.openai.builders import (
    OUTPUT_ITEM,
    build_message,
    build_tool,
    replay_output,
)

from harness.simulator import Call, Reply


def test_reasoning_is_bound_to_its_prefix_and_its_following_item(sim, create_response):
    sim.script(Reply(calls=[Call("a", id="c1")], thinking_tokens=900))
    reasoning, call = replay_output(create_response(build_message("hi"), build_message("again")))
    assert (
        create_response(build_message("hi"), build_message("again"), reasoning, call, OUTPUT_ITEM).usage.input_tokens
        > 900
    )
    assert create_response(build_message("hi"), reasoning, call, OUTPUT_ITEM).input_transformations == []
    edited = create_response(
        build_message("hi"), build_message("again"), reasoning, call, OUTPUT_ITEM, tools=[build_tool("a")]
    )
    assert [change.reason for change in edited.input_transformations] == ["prefix_mismatch"]
    assert edited.usage.input_tokens < 900
    with pytest.raises(openai.BadRequestError, match="required 'reasoning' item"):
        create_response(build_message("hi"), call, OUTPUT_ITEM)
    with pytest.raises(openai.BadRequestError, match="required following item"):
        create_response(build_message("hi"), reasoning, build_message("go"))


def test_azure_rejects_reasoning_that_openai_issued(sim, create_response):
    history = [build_message("hi"), *replay_output(create_response(build_message("hi"))), build_message("go")]
    with openai.AzureOpenAI(azure_endpoint=sim.url, api_key="dummy", api_version="preview") as azure:
        assert azure.chat.completions.create(model="mine", messages=[{"role": "user", "content": "hi"}]).choices
        with pytest.raises(openai.BadRequestError, match="could not be verified"):
            azure.responses.create(model="gpt-6.2-sol", input=history)
