"""`rewind()` truncates the history at a message index."""

import pytest
from runtime_support import TWO_TURN_MESSAGES, summarize_messages
from support import FABLE, GPT, OPUS, every_adapter, get_last_prompt, get_result_texts, get_rewrite_reasons

from harness import ConfigError, Session
from harness.testing import Call


@every_adapter
@pytest.mark.parametrize("index", range(1, 7))
def test_a_rewind_to_any_index_gives_a_valid_request_and_reruns_no_call(
    create_two_turn_session, sim, stub_tools, model, index
):
    session = create_two_turn_session(model)
    usage_before = session.usage
    session.rewind(index)
    assert summarize_messages(session)[:index] == TWO_TURN_MESSAGES[:index]
    assert session.usage == usage_before
    assert session.offered == {"files.read", "b"}
    with Session.loads(session.dumps(), tools=[stub_tools.b, stub_tools.gone], **sim.connection) as loaded:
        assert summarize_messages(loaded) == summarize_messages(session)
        loaded.run("Instead.")
    assert stub_tools.executed == ["files.read", "b"]
    assert "Second answer." not in get_last_prompt(sim).text
    assert "Be brief." in get_last_prompt(sim).text


@pytest.mark.parametrize("model", [OPUS, FABLE, GPT])
def test_regenerating_the_last_reply_reads_the_cache(create_two_turn_session, sim, model):
    session = create_two_turn_session(model)
    original_prompt = get_last_prompt(sim)
    session.rewind(-1)
    session.run()
    assert get_last_prompt(sim).text == original_prompt.text
    assert get_rewrite_reasons(session) == []
    assert session.requests[-1].bill.usage.cached_share > 0.95


def test_a_rewind_restores_messages_from_before_a_compaction(create_two_turn_session, sim):
    session = create_two_turn_session(FABLE)
    sim.script("The summary.")
    session.compact()
    session.run("Three.")
    with Session.loads(session.dumps(), **sim.connection) as loaded:
        loaded.rewind(5)
        loaded.run("Instead.")
        assert summarize_messages(loaded)[:6] == [*TWO_TURN_MESSAGES[:5], ("user", "Instead.", [])]
    assert "First answer." in get_last_prompt(sim).text
    assert "Be brief." in get_last_prompt(sim).text
    assert "The summary." not in get_last_prompt(sim).text


def test_an_invalid_index_is_rejected(create_two_turn_session):
    session = create_two_turn_session(OPUS)
    for index in (8, -8, "1", True):
        with pytest.raises(ConfigError, match="which has 7"):
            session.rewind(index)


def test_a_rewind_to_index_zero_clears_the_history_but_is_rejected_during_a_run(
    create_two_turn_session, sim, stub_tools
):
    session = create_two_turn_session(OPUS)
    session.rewind(0)
    session.offer(stub_tools.create_tool("rewind", lambda: session.rewind(0)))
    sim.script(Call("rewind"))
    session.run("Afresh.")
    assert get_result_texts(sim) == ["The tool failed with StateError."]
    assert "One." not in get_last_prompt(sim).text


def test_rewinding_only_a_queued_message_keeps_the_pending_approval(create_session, sim, pay):
    session = create_session(OPUS, tools=[pay])
    sim.script(Call("pay", {"amount": 500}))
    pending = session.run("Go.").pending
    session.say("Never mind this.")
    session.rewind(-1)
    assert tuple(session.pending) == pending
    assert len(session.messages) == 2


def test_a_rewind_after_a_compaction_repeats_the_notice_that_a_tool_has_returned(create_session, sim, stub_tools):
    session = create_session(GPT, tools=[stub_tools.a, stub_tools.b])
    session.run("One.")
    session.retract("b")
    session.run("Two.")
    session.offer("b")
    session.compact(keep=1)
    session.run("Three.")
    session.rewind(len(session.messages) - 2)
    session.run("Instead.")
    assert "Now available: `b`." in get_last_prompt(sim).text.partition("No longer available: `b`.")[2]
