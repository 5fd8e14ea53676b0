"""The tools that a client, such as a web page, lists with each run."""

import pytest
from runtime_support import INTEGER_ARGUMENT_SCHEMA
from support import LONG_SYSTEM_PROMPT, OPUS, every_appending_model, get_result_texts, get_rewrite_reasons

from harness import ClientDefinedTool, ConfigError, LimitError, Session, Tool, Toolset, tool
from harness.testing import Call

SCROLL, CHECKOUT = (
    ClientDefinedTool("scroll", "Scroll.", INTEGER_ARGUMENT_SCHEMA),
    ClientDefinedTool("checkout", "Pay."),
)


@pytest.fixture
def session(create_session, stub_tools):
    tools = [stub_tools.read, Tool("confirm", external=True), Toolset("files", [stub_tools.write])]
    session = create_session(OPUS, tools=tools, offered=["read"])
    session.set_client_tools([SCROLL])
    return session


@every_appending_model
def test_navigation_across_restarts_keeps_the_prefix(create_session, sim, stub_tools, model):
    text = create_session(model, tools=[stub_tools.read], system=LONG_SYSTEM_PROMPT).dumps()
    for page_tool, arguments in [(SCROLL, {"n": 1}), (CHECKOUT, {}), (SCROLL, {"n": 2})]:
        sim.script(Call(page_tool.name, arguments), "Done.")
        with Session.loads(text, tools=[stub_tools.read], **sim.connection) as session:
            session.set_client_tools([page_tool])
            session.run("Go.")
            text = session.dumps()
        with Session.loads(text, tools=[stub_tools.read], **sim.connection) as session:
            assert session.offered == {"read", page_tool.name}
            session.submit_result(session.pending[0], "OK")
            assert session.run().text == "Done."
            text = session.dumps()
    assert get_rewrite_reasons(session) == []


def test_a_restored_tool_validates_its_arguments(session, sim):
    sim.script(Call("scroll", {"n": "one"}), "Done.")
    with Session.loads(session.dumps(), **sim.connection) as resumed:
        resumed.run("Go.")
    assert "its arguments are wrong" in get_result_texts(sim)[0]


def test_client_tools_are_distinguishable_after_a_restart(session, sim):
    with Session.loads(session.dumps(), tools=[Tool("confirm", external=True)], **sim.connection) as resumed:
        assert resumed.client_tools == {"scroll"}


def test_an_unchanged_list_records_nothing(session):
    before = session.dumps()
    session.set_client_tools([ClientDefinedTool("scroll", "Scroll.", INTEGER_ARGUMENT_SCHEMA)])
    assert session.dumps() == before


@pytest.mark.parametrize("seconds", [None, 60])
def test_a_list_does_not_undo_the_applications_retraction(session, seconds):
    session.retract("scroll", seconds=seconds)
    session.set_client_tools([])
    session.set_client_tools([SCROLL])
    assert session.offered == {"read"}


@pytest.mark.parametrize("name", ["read", "confirm", "write", "files", "files.write", "harness_history", "call_tool"])
def test_a_name_of_the_application_is_rejected(session, name):
    before = session.dumps()
    with pytest.raises(ConfigError, match="reserves"):
        session.set_client_tools([CHECKOUT, ClientDefinedTool(name)])
    assert session.dumps() == before


def test_a_client_cannot_offer_a_future_tool_of_the_application(session, sim, stub_tools):
    with Session.loads(session.dumps(), tools=[stub_tools.scroll], **sim.connection) as resumed:
        assert resumed.offered == frozenset()
        assert resumed.client_tools == frozenset()


def test_two_different_tools_with_one_name_are_rejected(session):
    with pytest.raises(ConfigError, match="Two different tools"):
        session.set_client_tools([SCROLL, ClientDefinedTool("scroll")])


@pytest.mark.parametrize("tools", [SCROLL, ["scroll"], [Tool("confirm", external=True)]])
def test_only_a_list_of_client_tools_is_accepted(session, tools):
    with pytest.raises(ConfigError, match="list of ClientDefinedTool"):
        session.set_client_tools(tools)


def test_a_client_tool_takes_no_options():
    with pytest.raises(ConfigError, match="takes no options"):
        tool(SCROLL, approval=True)


def test_the_number_of_names_is_limited(session):
    with pytest.raises(LimitError, match="1,000"):
        session.set_client_tools(ClientDefinedTool(f"tool_{index}") for index in range(1_000))
