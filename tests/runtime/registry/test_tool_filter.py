"""`tool_filter` narrows the offered set before each request and each call."""

import json

import pytest
from support import (
    LONG_SYSTEM_PROMPT,
    OPUS,
    collect_events,
    every_appending_model,
    every_model,
    every_session_class,
    get_result_texts,
    get_rewrite_reasons,
    resolve_result,
)

from harness import ConfigError, Conversation, Session, Skill, Tool, ToolsChanged, tool
from harness.testing import Call, Reply


def is_permitted(tool, denied_names):
    return tool.name not in denied_names


@pytest.fixture
def denied_names():
    """The context value of `create_filtered_session`."""
    return {"wipe_disk"}


@pytest.fixture
def create_filtered_session(create_session, stub_tools, denied_names):
    def create_filtered_session(model=OPUS, kind=Session, **options):
        options = {"tools": [stub_tools.read, stub_tools.wipe_disk], "tool_filter": is_permitted, **options}
        return create_session(model, kind, context=denied_names, **options)

    return create_filtered_session


def get_all_request_text(sim):
    return json.dumps([exchange.prompt.body for exchange in sim.exchanges])


@every_model
@every_session_class
@pytest.mark.parametrize("predeclare", [False, True])
def test_a_filtered_tool_is_in_no_request(create_filtered_session, sim, model, kind, predeclare):
    session = create_filtered_session(model, kind, predeclare=predeclare)
    sim.script(Call("read"), "Done.")
    resolve_result(session.run("Go."))
    assert session.offered == {"read"}
    assert "wipe_disk" not in get_all_request_text(sim)


@every_appending_model
def test_a_changed_result_is_an_ordinary_tool_change(create_filtered_session, denied_names, model):
    session = create_filtered_session(model, system=LONG_SYSTEM_PROMPT)
    session.run("One.")
    denied_names.symmetric_difference_update({"read", "wipe_disk"})
    changes = [event for event in collect_events(session, "Two.") if isinstance(event, ToolsChanged)]
    assert [(change.offered, change.retracted) for change in changes] == [(("wipe_disk",), ("read",))]
    assert get_rewrite_reasons(session) == []


def test_the_filter_offers_nothing_that_the_application_withholds(create_filtered_session, denied_names):
    session = create_filtered_session()
    session.retract("wipe_disk")
    denied_names.clear()
    assert session.offered == {"read"}


def test_neither_an_offer_nor_a_phase_overrides_the_filter(create_filtered_session):
    session = create_filtered_session()
    session.offer("wipe_disk")
    with session.phase("wipe_disk"):
        assert session.offered == frozenset()


def test_the_filter_is_checked_before_each_call(create_filtered_session, sim, stub_tools, denied_names):
    log_out = stub_tools.create_tool("log_out", lambda: denied_names.update({"read", "write"}))
    session = create_filtered_session(tools=[log_out, stub_tools.read, stub_tools.write])
    sim.script(Reply(calls=[Call("log_out"), Call("read")]), "Done.")
    session.run("Go.")
    assert stub_tools.executed == ["log_out"]
    assert "Available now: log_out." in get_result_texts(sim)[1]


def test_the_filter_is_checked_after_an_approval(create_filtered_session, sim, pay, paid_amounts, denied_names):
    session = create_filtered_session(tools=[pay])
    sim.script(Call("pay", {"amount": 500}), "Done.")
    session.approve(session.run("Go.").pending[0])
    denied_names.add("pay")
    session.run()
    assert paid_amounts == []


def test_a_filtered_external_call_leaves_pending(create_filtered_session, sim, denied_names):
    session = create_filtered_session(tools=[Tool("locate", external=True)])
    sim.script(Call("locate"))
    session.run("Go.")
    denied_names.add("locate")
    assert session.pending == []


@pytest.mark.parametrize("method", ["child", "fork"])
def test_a_sub_agent_is_filtered_even_if_it_is_given_the_tool(create_filtered_session, sim, denied_names, method):
    sub_agent = getattr(create_filtered_session(), method)(["read", "wipe_disk"])
    sub_agent.run("Go.")
    assert "wipe_disk" not in get_all_request_text(sim)
    denied_names.symmetric_difference_update({"read", "wipe_disk"})
    assert sub_agent.offered == {"wipe_disk"}


def test_a_search_does_not_find_a_filtered_tool(create_filtered_session, sim, stub_tools):
    session = create_filtered_session(tools=[], findable=[stub_tools.wipe_disk, stub_tools.read_disk])
    sim.script(Call("search_tools", {"query": "disk"}), "Done.")
    session.run("Go.")
    assert session.offered == {"search_tools", "read_disk"}
    assert "wipe_disk" not in get_all_request_text(sim)


def test_a_skill_does_not_load_a_filtered_tool(create_filtered_session, sim, stub_tools):
    skill = Skill("disks", [stub_tools.wipe_disk, stub_tools.read_disk], description="Disks.", instructions="Be safe.")
    session = create_filtered_session(tools=[], findable=[skill])
    sim.script(Call("load_skill", {"name": "disks"}), "Done.")
    session.run("Go.")
    assert session.offered == {"load_skill", "read_disk"}
    assert "wipe_disk" not in get_all_request_text(sim)


@pytest.mark.parametrize("get_result", [lambda: 1 / 0, lambda: "no"], ids=["raises", "not a bool"])
def test_a_failing_filter_rejects_the_tool_and_logs_once(create_filtered_session, caplog, get_result):
    session = create_filtered_session(tool_filter=lambda tool, _: tool.name == "read" or get_result())
    session.run("Go.")
    assert session.offered == {"read"}
    assert caplog.text.count("tool_filter failed") == 1


def test_a_filter_may_read_the_session(create_session, stub_tools):
    sessions = []
    sessions.append(
        create_session(
            OPUS,
            tools=[stub_tools.read],
            context=sessions,
            tool_filter=lambda tool, sessions: all(tool.name in session.known for session in sessions),
        )
    )
    assert sessions[0].offered == {"read"}


def test_the_filter_runs_once_per_tool_for_a_request_and_not_for_other_tools_calls(create_session, sim, stub_tools):
    checked_names = []
    session = create_session(
        OPUS,
        tools=[stub_tools.read, stub_tools.write],
        tool_filter=lambda tool, _: checked_names.append(tool.name) is None,
    )
    sim.script(Call("read"), "Done.")
    checked_names.clear()
    session.run("Go.")
    assert checked_names.count("write") == 2


def test_resuming_without_the_filter_raises(create_filtered_session, sim, denied_names):
    denied_names.clear()
    with pytest.raises(ConfigError, match="Pass tool_filter= again"):
        Session.loads(create_filtered_session().dumps(), **sim.connection)


def test_a_resumed_session_uses_the_new_context(create_filtered_session, sim, stub_tools):
    options = {"tools": [stub_tools.read, stub_tools.wipe_disk], "tool_filter": is_permitted, **sim.connection}
    with Session.loads(create_filtered_session().dumps(), context={"read"}, **options) as resumed:
        assert resumed.offered == {"wipe_disk"}


def test_none_removes_the_filter(create_filtered_session, sim, stub_tools):
    options = {"tools": [stub_tools.read, stub_tools.wipe_disk], **sim.connection}
    with Session.loads(create_filtered_session().dumps(), tool_filter=None, **options) as unfiltered:
        text = unfiltered.dumps()
    with Session.loads(text, **options) as resumed:
        assert resumed.offered == {"read", "wipe_disk"}


def test_a_read_only_phase_is_one_filter(stub_tools):
    tools = [tool(stub_tools.read, annotations={"readOnlyHint": True}), stub_tools.write]
    conversation = Conversation(OPUS, tools=tools, tool_filter=lambda tool, _: tool.annotations.get("readOnlyHint"))
    assert conversation.offered == {"read"}


async def is_permitted_async(tool, context):
    return True


@pytest.mark.parametrize("tool_filter", [True, lambda tool: True, is_permitted_async])
def test_an_invalid_filter_is_rejected(create_filtered_session, tool_filter):
    with pytest.raises(ConfigError, match="tool_filter="):
        create_filtered_session(tool_filter=tool_filter)
