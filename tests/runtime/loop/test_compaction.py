"""`compact()` replaces the history in the prompt with a summary."""

import pytest
from support import (
    FABLE,
    GPT,
    LONG_SYSTEM_PROMPT,
    OPUS,
    every_adapter,
    every_model,
    every_session_class,
    get_last_prompt,
    get_result_texts,
    get_rewrite_reasons,
    resolve_result,
)

from harness import ConfigError, ContextWindowError, Session, StepLimitError
from harness.testing import Call, Reply, assert_append_only


@every_model
@every_session_class
def test_compaction_keeps_the_offered_set_and_instructions(create_session, sim, stub_tools, model, kind):
    session = create_session(
        model,
        kind,
        tools=[stub_tools.a, stub_tools.retracted, stub_tools.late],
        offered=["a", "retracted"],
        system=LONG_SYSTEM_PROMPT,
    )
    session.instruct("Answer in French.")
    resolve_result(session.run("An old detail."))
    session.retract("retracted")
    resolve_result(session.run("Two."))
    sim.script("The story so far.")
    resolve_result(session.compact())
    assert sim.exchanges[-1].usage.cache_read
    session.offer("late")
    resolve_result(session.run("Three."))
    prompt_after = get_last_prompt(sim)
    assert {name for name in prompt_after.visible if "harness" not in name} == {"a", "late"}
    assert session.offered == {"a", "late"}
    assert [block.kind for block in prompt_after.blocks if "The story so far." in block.text] == ["user"]
    assert "Answer in French." in prompt_after.text
    assert "An old detail." not in prompt_after.text
    assert "An old detail." in session.dumps()
    assert session.usage.prompt == sum(exchange.prompt.tokens for exchange in sim.exchanges)


@every_model
def test_compaction_preserves_earlier_offers_and_retractions(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a, stub_tools.gone])
    session.run("One.")
    session.offer(stub_tools.x)
    session.retract("gone")
    session.run("Two.")
    session.compact()
    session.run("Three.")
    assert {"a", "x"} <= get_last_prompt(sim).callable
    assert "gone" not in get_last_prompt(sim).visible


@every_adapter
def test_a_findable_tool_can_be_found_again_after_compaction(create_session, sim, stub_tools, model):
    session = create_session(model, findable=[stub_tools.weather])
    for _ in range(2):
        sim.script(Call("search_tools", {"query": "weather"}), "Found.")
        session.run("Go.")
        assert "weather" in get_last_prompt(sim).callable
        assert get_result_texts(sim)[0].startswith("Now available: weather")
        session.compact()


@every_model
def test_the_compaction_request_extends_the_cached_prefix(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a, stub_tools.b], offered=["a"])
    session.run("One.")
    session.compact()
    assert_append_only(sim)
    assert not get_rewrite_reasons(session)


@pytest.mark.parametrize("model", ["claude-haiku-4-5", "gpt-4o", "openai-chat:gpt-4o"])
@pytest.mark.parametrize("overflow_source", ["results", "prompt"])
def test_a_full_context_window_raises_and_compact_recovers(create_session, sim, stub_tools, model, overflow_source):
    create_session.refusals_expected = True
    session = create_session(model, tools=[stub_tools.create_tool("read", lambda: "word " * 70_000)])
    sim.script(*[Reply(calls=[Call("read")] * 3)] * (overflow_source == "results"))
    with pytest.raises(ContextWindowError, match=r"compact\(\)"):
        session.run("word " * 200_000 if overflow_source == "prompt" else "Read.")
    sim.respond = lambda prompt: "Summary." if "Summarise" in prompt.text else "Done."
    session.compact()
    assert session.run().text == "Done."
    assert len(stub_tools.executed) == (3 if overflow_source == "results" else 0)


@pytest.mark.parametrize("model", [OPUS, FABLE, GPT, "gemini-4-hydrogen", "openai-chat:local-model"])
def test_keep_preserves_the_last_steps_verbatim(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.create_tool("work", lambda n: f"result-{n}")], max_steps=4)
    session.instruct("Be brief.")
    sim.script(*(Reply(calls=[Call("work", {"n": n})], thinking="Hmm.") for n in range(4)), "The summary.")
    with pytest.raises(StepLimitError):
        session.run("Go.")
    session.compact("Keep the file names.", keep=2)
    assert get_last_prompt(sim).last_user_text.endswith("Keep the file names.")

    with Session.loads(session.dumps(), tools=[stub_tools.work], **sim.connection) as loaded:
        loaded.run()
    assert [text.split()[0] for text in get_result_texts(sim)] == ["result-2", "result-3"]
    assert "The summary." in get_last_prompt(sim).text
    assert "Be brief." in get_last_prompt(sim).text
    assert "Go." not in get_last_prompt(sim).text


def test_keeping_every_step_sends_no_summary_request(create_session, sim):
    session = create_session(OPUS)
    session.run("One.")
    session.compact(keep=1)
    assert len(sim.exchanges) == 1


def test_a_negative_keep_is_rejected(create_session):
    session = create_session(OPUS)
    session.run("One.")
    with pytest.raises(ConfigError, match="keep must be"):
        session.compact(keep=-1)


def test_compaction_preserves_the_order_of_instructions(create_session, sim):
    session = create_session(OPUS)
    for language in ("French", "German"):
        session.instruct(f"Use {language}.")
        session.run("Go.")
    session.compact(keep=1)
    session.run("Again.")
    assert 0 < get_last_prompt(sim).text.index("Use French.") < get_last_prompt(sim).text.index("Use German.")


@pytest.mark.parametrize("prompt", [None, "Do something else."])
def test_an_unfinished_turn_continues_after_two_compactions_unless_there_is_a_new_prompt(
    create_session, sim, stub_tools, prompt
):
    session = create_session(OPUS, tools=[stub_tools.a], max_steps=1)
    sim.script(Call("a"), "First summary.", "Second summary.")
    with pytest.raises(StepLimitError):
        session.run("The task.")
    session.compact()
    session.compact()
    session.run(prompt)
    assert get_last_prompt(sim).last_user_text.splitlines()[1:] == ["Second summary.", prompt or "Go on with the task."]


def test_compaction_works_at_the_maximum_sub_agent_depth(create_session, sim):
    session = create_session(OPUS)
    for _ in range(8):
        session = session.child()
    session.run("One.")
    sim.script("The summary.")
    session.compact()
    session.run("Two.")
    assert "The summary." in get_last_prompt(sim).text
