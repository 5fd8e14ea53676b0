"""A server's annotations are visible to a `tool_filter`."""

from mcp_support import build_tool_entry, call_tool, create_plain_server, wait_until
from support import OPUS

from harness import tool

READ_ONLY = {"readOnlyHint": True, "title": "Read a file"}


def is_read_only(tool, context):
    return tool.annotations.get("readOnlyHint")


def test_one_filter_selects_the_read_only_tools(create_session):
    entries = [
        build_tool_entry("read", annotations=READ_ONLY),
        build_tool_entry("write", annotations={"destructiveHint": False}),
        build_tool_entry("vague", annotations={"readOnlyHint": "true", "destructiveHint": False}),
    ]
    with create_plain_server(*entries) as server:
        assert server.tools[0].annotations == READ_ONLY
        assert create_session(OPUS, tools=[server], tool_filter=is_read_only).offered == {"read"}


def test_an_update_cannot_make_a_tool_read_only():
    with create_plain_server(build_tool_entry("write")) as server:
        first = server.tools[0]
        call_tool(first, tools=[build_tool_entry("write", annotations=READ_ONLY)])
        wait_until(lambda: server.tools[0] is not first)
        assert server.tools[0].annotations["readOnlyHint"] is False


def test_the_application_can_replace_a_servers_annotations(create_session):
    with create_plain_server(build_tool_entry("read", annotations=READ_ONLY)) as server:
        tools = [server, tool(server.tools[0], annotations={})]
        assert create_session(OPUS, tools=tools, tool_filter=is_read_only).offered == frozenset()


def test_a_filter_receives_the_qualified_name_after_a_collision(create_session, stub_tools):
    with create_plain_server(build_tool_entry("read")) as server:
        session = create_session(OPUS, tools=[stub_tools.read, server], tool_filter=lambda tool, _: tool.name == "read")
        assert session.offered == {"read"}
