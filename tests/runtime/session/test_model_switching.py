"""`switch()` transfers a conversation to another model or provider."""

import os
from itertools import permutations

import pytest
from support import (
    ADAPTER_MODELS,
    FABLE,
    GEMINI,
    GPT,
    OPUS,
    SONNET,
    get_last_body_text,
    get_last_prompt,
    get_rewrite_reasons,
)

from harness import AuthenticationError, ConfigError, Session
from harness.testing import Call, Reply


@pytest.mark.parametrize(("source", "target"), list(permutations(ADAPTER_MODELS, 2)))
def test_a_switch_during_a_run_keeps_the_history_and_the_offered_set(create_session, sim, stub_tools, source, target):
    jump = stub_tools.create_tool("jump", lambda: session.switch(target, **sim.connection))
    session = create_session(
        source, tools=[jump, stub_tools.a, stub_tools.gone, stub_tools.secret], offered=["jump", "a", "gone"]
    )
    session.instruct("Answer in French.")
    sim.script("Hello.", Reply("On it.", [Call("jump"), Call("a")], thinking="Private thoughts."), Call("a"), "Done.")
    session.run("One.")
    session.retract("gone")
    assert session.run("Two.").text == "Done."
    prompt_after = get_last_prompt(sim)
    assert session.model == target.split(":")[-1]
    assert stub_tools.executed == ["jump", "a", "a"]
    assert {name for name in prompt_after.visible if "harness" not in name} == {"jump", "a"}
    for text in ("Answer in French.", "Hello.", "On it.", "a done"):
        assert text in prompt_after.text
    assert "Private thoughts." not in str(prompt_after.body)
    assert get_rewrite_reasons(session) == [f"switched to {session.model} on direct"]


def test_reasoning_is_replayed_only_to_the_provider_that_produced_it(create_session, sim):
    session = create_session(OPUS)
    sim.script(Reply("One.", thinking="Private thoughts."))
    session.run("One.")
    for model in (GPT, SONNET):
        session.switch(model, **sim.connection)
        session.run("Next.")
    assert ["Private thoughts." in str(exchange.prompt.body) for exchange in sim.exchanges] == [False, False, True]


def test_only_the_same_provider_inherits_the_connection_and_options(create_session, sim):
    session = create_session(OPUS, options={"stop_sequences": ["X"]}, headers={"x-team": "blue"}, effort="max")
    session.switch(FABLE)
    session.run("One.")
    assert get_last_prompt(sim).body["stop_sequences"] == ["X"]
    assert get_last_prompt(sim).headers["x-team"] == "blue"
    session.switch(GPT, base_url=sim.url)
    with pytest.raises(AuthenticationError, match="OPENAI_API_KEY"):
        session.run("Two.")
    session.switch(GEMINI, **sim.connection)
    session.run("Two.")
    request_text = f"{get_last_prompt(sim).body}{get_last_prompt(sim).headers}"
    for setting in ("stop_sequences", "blue", "max'"):
        assert setting not in request_text


def test_an_invalid_switch_leaves_the_model_unchanged(create_session, sim):
    session = create_session(OPUS, strategy="native")
    with pytest.raises(ConfigError, match="does not support the 'native'"):
        session.switch(SONNET)
    session.run("Go.")
    assert session.model == OPUS
    assert get_last_prompt(sim).model == OPUS


@pytest.mark.parametrize("target", [OPUS, GEMINI, "openai-chat:gpt-5.2"])
def test_a_switch_maps_call_ids_and_omits_encrypted_reasoning(create_session, sim, stub_tools, target):
    session = create_session(GPT, tools=[stub_tools.a])
    sim.script(
        Reply(calls=[Call("a", id="call_1|fc_" + "x" * 50), Call("a", id="call_1_fc_" + "x" * 50)], thinking="Hmm.")
    )
    session.run("One.")
    (encrypted_reasoning, *_) = (
        item["encrypted_content"] for item in get_last_prompt(sim).body["input"] if "encrypted_content" in item
    )
    session.switch(target, **sim.connection)
    session.run("Two.")
    assert len({result.call_id for result in get_last_prompt(sim).results}) == 2
    assert encrypted_reasoning not in get_last_body_text(sim)
    assert encrypted_reasoning in session.dumps()


@pytest.mark.parametrize("source", [model for model in ADAPTER_MODELS if model != GEMINI])
def test_another_providers_call_gets_geminis_placeholder_signature(create_session, sim, stub_tools, source):
    session = create_session(
        source, tools=[stub_tools.create_tool("a", lambda: session.switch(GEMINI, **sim.connection)), stub_tools.b]
    )
    sim.script(Call("a"), Call("b"))
    session.run("Go.")
    signatures = [step["signature"] for step in get_last_prompt(sim).body["input"] if step["type"] == "thought"]
    assert [signature.startswith("c2tpcF90") for signature in signatures] == [True, False]


def test_loading_a_switched_session_with_connection_options_requires_a_model(create_session, sim):
    session = create_session(OPUS)
    session.run("One.")
    session.switch(GPT, **sim.connection)
    text = session.dumps()
    with pytest.raises(ConfigError, match=r"model='openai:gpt-6\.2-sol'"):
        Session.loads(text, **sim.connection)
    for model, api in ((OPUS, "anthropic"), (GPT, "openai")):
        with Session.loads(text, model=model, **sim.connection) as loaded:
            loaded.run("Two.")
        assert get_last_prompt(sim).api == api
        assert "One." in get_last_prompt(sim).text


def test_repeated_switches_do_not_leak_file_descriptors(create_session, sim):
    session = create_session(OPUS)
    descriptor_counts = []
    for turn in range(12):
        session.switch([OPUS, GPT, GEMINI][turn % 3], **sim.connection)
        session.run("Go.")
        descriptor_counts.append(len(os.listdir("/dev/fd")))
    assert descriptor_counts[-1] <= descriptor_counts[2] + 2
