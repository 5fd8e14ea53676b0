"""`messages=` starts a session from an existing history."""

import pytest
from runtime_support import TWO_TURN_MESSAGES, summarize_messages
from support import FABLE, OPUS, every_adapter, get_last_prompt, get_result_texts, get_rewrite_reasons

import harness
from harness import ConfigError, Conversation, Message


def import_call(arguments):
    call = harness.Call("c1", "search", arguments)
    messages = [Message("user", ("Go.",)), Message("assistant", (), (call,)), Message("tool", ("Done.",), (call,))]
    return Conversation(OPUS, messages=messages)


@every_adapter
def test_imported_messages_are_sent_and_their_calls_are_not_executed(
    create_two_turn_session, create_session, sim, stub_tools, model
):
    messages = create_two_turn_session(FABLE).messages
    stub_tools.executed.clear()
    session = create_session(model, tools=[stub_tools.create_tool("files.read")], messages=messages)
    assert summarize_messages(session) == TWO_TURN_MESSAGES
    session.run("Three.")
    assert get_result_texts(sim) == ["files.read done", "b done"]
    assert stub_tools.executed == []
    assert get_rewrite_reasons(session) == []


@every_adapter
def test_malformed_message_sequences_are_normalized(create_session, sim, model):
    call = harness.Call("same id!", "odd name", {"n": 1})
    messages = [
        Message("assistant", "I spoke first."),
        Message("assistant", calls=[call, call]),
        Message("user", "In between."),
        Message("tool", "", [call]),
        Message("user", " "),
        Message("assistant", calls=[call]),
    ]
    assert create_session(model, messages=messages).run().stop == "end"
    assert [result.is_error or "no longer" in result.text for result in get_last_prompt(sim).results] == [
        False,
        True,
        True,
    ]


@pytest.mark.parametrize(
    ("messages", "expected_text"),
    [
        ([Message("tool", "x", [harness.Call("1", "a")])], r"messages\[0\] is a tool result"),
        ([Message("system", "x")], "system="),
        ([Message("user", [1])], "must be text"),
        ([Message("user", "x"), {"role": "user", "content": "x"}], "not a mix"),
        ("Hello.", "takes a list"),
        ([{"what": "is this"}], "messages="),
    ],
)
def test_invalid_messages_raise_config_error(create_session, messages, expected_text):
    with pytest.raises(ConfigError, match=expected_text):
        create_session(OPUS, messages=messages)


def test_imported_arguments_are_deep_copied():
    original_list = [1]
    conversation = import_call({"ranges": (original_list,)})
    original_list.append(2)
    conversation.messages[1].calls[0].arguments["ranges"][0].append(3)
    assert conversation.messages[1].calls[0].arguments == {"ranges": ([1],)}


def test_cyclic_arguments_exceed_the_nesting_limit():
    arguments = {}
    arguments["again"] = arguments
    assert "nest deeper" in import_call(arguments).messages[1].calls[0].problem
