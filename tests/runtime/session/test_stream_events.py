"""The stream events for steps, messages, call arguments, retries and compaction."""

import json

import pytest
from support import CHAT, OPUS, collect_events, collect_streamed_texts, every_adapter, every_session_class

import harness
from harness import (
    ArgumentsDelta,
    CompactionFinished,
    CompactionStarted,
    MessageFinished,
    Retry,
    StepFinished,
    ToolResult,
)
from harness.adapters.openai_chat.streaming import ChatAssembler
from harness.testing import Call, Fault, Reply

ARGUMENTS = {"text": "A value that takes several chunks. " * 3}


def select_events(events, event_class):
    return [event for event in events if isinstance(event, event_class)]


def join_arguments(events):
    """Return the parsed arguments of each call that has deltas, by its id and name."""
    texts = {}
    for delta in select_events(events, ArgumentsDelta):
        texts[delta.call_id, delta.name] = texts.get((delta.call_id, delta.name), "") + delta.text
    return {key: json.loads(text) for key, text in texts.items()}


def list_call_arguments(events):
    return {(call.id, call.name): call.arguments for call in select_events(events, harness.Call)}


def get_stored_replies(session):
    return {message.id: message.text for message in session.messages if message.role == "assistant"}


@every_adapter
@every_session_class
def test_the_deltas_of_each_call_join_to_its_arguments(create_session, sim, stub_tools, model, kind):
    session = create_session(model, kind, tools=[stub_tools.create_tool("files.read"), stub_tools.b])
    sim.script(Reply(calls=[Call("files_read", ARGUMENTS), Call("b")]))
    events = collect_events(session, "Go.")
    assert join_arguments(events) == list_call_arguments(events)
    assert len(select_events(events, ArgumentsDelta)) > 2


@every_adapter
@pytest.mark.parametrize("name", ["withheld", "retracted", "invented"])
def test_a_call_to_a_tool_that_is_not_offered_has_no_deltas(create_session, sim, stub_tools, model, name):
    tools = [stub_tools.a, stub_tools.retracted, stub_tools.withheld]
    session = create_session(model, tools=tools, offered=tools[:2])
    sim.script(lambda prompt: session.retract("retracted") or Call(name, ARGUMENTS))
    assert select_events(collect_events(session, "Go."), ArgumentsDelta) == []


def test_a_dispatched_call_has_one_delta_under_its_own_name(create_session, sim, stub_tools):
    session = create_session(CHAT, tools=[stub_tools.a], strategy="dispatch")
    session.run("Hello.")
    session.offer(stub_tools.late)
    sim.script(Call("call_tool", {"name": "late", "arguments": ARGUMENTS}))
    assert [delta.name for delta in select_events(collect_events(session, "Go."), ArgumentsDelta)] == ["late"]


@every_adapter
def test_deltas_have_the_final_id_if_the_vendor_repeats_one(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a, stub_tools.b])
    sim.script(Reply(calls=[Call("a", ARGUMENTS, id="x"), Call("b", ARGUMENTS, id="x")]), Call("a", ARGUMENTS, id="x"))
    events = collect_events(session, "Go.")
    assert len(join_arguments(events)) == 3
    assert join_arguments(events) == list_call_arguments(events)


@pytest.mark.parametrize("fragments", [["{}", '{"n":', "1}"], ['{"n":', "1}", '{"n":1}'], ['{"n":1}', '{"n":1}']])
def test_redundant_chat_fragments_have_no_deltas(fragments):
    assembler = ChatAssembler()
    calls = [{"index": 0, "id": "x", "function": {"name": "a"}}]
    calls += [{"index": 0, "function": {"arguments": fragment}} for fragment in fragments]
    deltas = [delta for call in calls for delta in assembler.feed({"choices": [{"delta": {"tool_calls": [call]}}]})]
    assert join_arguments(deltas) == {("x", "a"): {"n": 1}}


@every_adapter
def test_events_have_the_ids_of_the_stored_messages(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a])
    sim.script(Reply("Looking.", [Call("a")]), "Done.")
    events = collect_events(session, "Go.")
    assert collect_streamed_texts(events) == get_stored_replies(session)
    assert [event.message for event in select_events(events, MessageFinished)] == session.messages[1::2]
    assert select_events(events, ToolResult)[0].message_id == session.messages[2].id


def test_the_steps_add_up_to_the_run(create_session, sim, stub_tools):
    sim.script(Call("a"), "Done.")
    events = collect_events(create_session(OPUS, tools=[stub_tools.a]), "Go.")
    steps = select_events(events, StepFinished)
    assert [step.number for step in steps] == [1, 2]
    assert sum(step.cost for step in steps) == events[-1].cost


def test_a_step_finishes_before_a_pause(create_session, sim, pay):
    sim.script(Call("pay", {"amount": 500}))
    assert isinstance(collect_events(create_session(OPUS, tools=[pay]), "Go.")[-2], StepFinished)


@every_adapter
def test_a_retry_names_the_discarded_message(create_session, sim, model):
    session = create_session(model)
    sim.script(Fault(kind="error_event", retry_after=0), "Done.")
    events = collect_events(session, "Go.")
    assert collect_streamed_texts(events) == get_stored_replies(session)


def test_a_retry_before_any_output_names_no_message(create_session, sim):
    sim.script(Fault(429, retry_after=0))
    assert [event.message_id for event in select_events(collect_events(create_session(OPUS), "Go."), Retry)] == [None]


def test_a_retry_of_a_resumed_reply_streams_its_first_part_again(create_session, sim):
    session = create_session(OPUS)
    sim.script(Reply("First. ", stop="pause"), Fault(kind="cut"), "Second.")
    events = collect_events(session, "Go.")
    assert collect_streamed_texts(events) == get_stored_replies(session)
    assert len(select_events(events, MessageFinished)) == 1


def test_a_retry_of_invalid_output_names_that_answer(create_session, sim):
    session = create_session(OPUS)
    sim.script("Not a list.", "[1]")
    [retry] = select_events(collect_events(session, "Go.", output=list[int]), Retry)
    assert retry.message_id == session.messages[1].id


@every_session_class
def test_a_compaction_is_reported_and_its_summary_is_not_streamed(create_session, sim, kind):
    session = create_session(OPUS, kind, auto_compact=True)
    sim.script("Hello.", Fault(400, "prompt is too long: 300000 tokens > 200000 maximum"), "A summary.", "Done.")
    create_session.refusals_expected = True
    collect_events(session, "One.")
    events = collect_events(session, "Two.")
    assert select_events(events, CompactionStarted | CompactionFinished) == [
        CompactionStarted(),
        CompactionFinished(succeeded=True),
    ]
    assert list(collect_streamed_texts(events).values()) == ["Done."]
