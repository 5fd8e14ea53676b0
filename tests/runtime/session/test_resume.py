"""A session that is loaded from its journal sends the same prompt prefix."""

import json

import pytest
from support import (
    CHAT,
    FABLE,
    LONG_SYSTEM_PROMPT,
    every_adapter,
    every_model,
    get_last_prompt,
    get_result_texts,
    get_rewrite_reasons,
)

from harness import Session, Toolset
from harness.engine.journal.records import JournalRecord
from harness.stores import text_format
from harness.testing import Call, assert_append_only


def reload_session(session, sim, tools):
    return Session.loads(session.dumps(), tools=tools, clock=sim.clock, **sim.connection)


@every_adapter
def test_a_store_that_sorts_json_keys_does_not_reorder_call_arguments(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a])
    sim.script(Call("a", {"zz": 1, "a": 2}))
    session.run("One.")
    stored = json.loads(json.dumps({"session": session.dumps()}, sort_keys=True))
    Session.loads(stored["session"], tools=[stub_tools.a], clock=sim.clock, **sim.connection).run("Two.")
    assert_append_only(sim)


@every_model
def test_resuming_without_a_toolset_appends_its_retraction(create_session, sim, stub_tools, model):
    session = create_session(model, tools=[stub_tools.a, Toolset("server", [stub_tools.b])])
    session.run("One.")
    resumed = reload_session(session, sim, [stub_tools.a])
    resumed.run("Two.")
    assert resumed.requests[-1].newly_retracted == ("b",)
    assert_append_only(sim)


@every_adapter
def test_a_call_interrupted_by_a_crash_gets_one_result_and_is_not_rerun(create_session, sim, stub_tools, model):
    dumps = []
    session = create_session(model, tools=[stub_tools.create_tool("a", lambda: dumps.append(session.dumps()))])
    sim.script(Call("a"))
    session.run("Go.")
    resumed = reload_session(Session.loads(dumps[0], tools=[stub_tools.a], **sim.connection), sim, [stub_tools.a])
    resumed.run()
    assert ["effect is unknown" in text for text in get_result_texts(sim)] == [True]
    assert stub_tools.executed == ["a"]


@pytest.mark.parametrize("capabilities", [{"system_messages": False}, {"notes": "system"}, {"native": False}])
def test_different_capabilities_do_not_change_a_stored_prefix(create_session, sim, stub_tools, capabilities):
    session = create_session(
        FABLE,
        tools=[stub_tools.a, stub_tools.create_tool("big", description="Large. " * 1000)],
        system=LONG_SYSTEM_PROMPT,
    )
    session.run("One.")
    session.instruct("Be brief.")
    session.remind("Now.")
    session.retract("big", seconds=600)
    session.run("Two.")
    options = {
        "tools": [stub_tools.a, stub_tools.big],
        "capabilities": capabilities,
        "clock": sim.clock,
        **sim.connection,
    }
    with Session.loads(session.dumps(), **options) as loaded:
        loaded.run("Three.")
        loaded.compact()
        assert get_rewrite_reasons(loaded) == []
    assert_append_only(sim)


def test_a_loaded_session_keeps_its_stored_notice_text(create_session, sim, stub_tools):
    session = create_session(CHAT, tools=[stub_tools.a, stub_tools.b])
    session.run("One.")
    session.retract("b")
    session.run("Two.")
    stored_records = text_format.loads(session.dumps()).records
    edited_journal = text_format.dumps(
        JournalRecord(type, data.replace("[Tool change]", "[Legacy label]")) for type, data in stored_records
    )
    with Session.loads(edited_journal, tools=[stub_tools.a, stub_tools.b], **sim.connection) as loaded:
        loaded.run("Three.")
    assert "[Legacy label]" in get_last_prompt(sim).text
    assert "[Tool change]" not in get_last_prompt(sim).text
