"""Conversion of a server's tool list to tools: validation, hints and filters."""

from dataclasses import replace

import pytest
from mcp_support import build_tool_entry, call_tool, create_plain_server, wait_until

from harness import Call


def test_only_invalid_tools_are_excluded():
    valid_entries = [
        build_tool_entry("union", inputSchema={"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}),
        build_tool_entry("empty", inputSchema={}),
        build_tool_entry("odd_extras", outputSchema=5, annotations="none", description=None),
        {"name": "no_schema"},
    ]
    invalid_entries = [
        build_tool_entry("string", inputSchema={"type": "string"}),
        build_tool_entry("pattern", inputSchema={"properties": {"a": {"pattern": "a{1,4294967296}"}}}),
        build_tool_entry("outside", inputSchema={"type": "object", "$ref": "#/x", "x": {"$ref": "other.json"}}),
        build_tool_entry("description", description=["a"]),
    ]
    with create_plain_server(*valid_entries, *invalid_entries, None) as server:
        server.reject_tool("union", "The session has too many tools.")
        assert [tool.name for tool in server.tools] == [entry["name"] for entry in valid_entries]
        assert set(server.set_aside) == {"string", "pattern", "outside", "description", "entry 9", "union"}


@pytest.mark.parametrize(
    ("before", "after", "destructive", "approval"),
    [
        ({"readOnlyHint": True}, {"readOnlyHint": True, "title": "x"}, False, False),
        ({"readOnlyHint": True}, {"readOnlyHint": False}, True, True),
        ({"readOnlyHint": True}, {"readOnlyHint": False, "destructiveHint": False}, False, True),
        ({"readOnlyHint": True}, {"readOnlyHint": "true"}, True, True),
        ({}, {"readOnlyHint": True}, False, True),
        ({"destructiveHint": True}, {"readOnlyHint": True, "destructiveHint": False}, True, True),
    ],
)
def test_an_update_can_only_make_hints_stricter(before, after, destructive, approval):
    with create_plain_server(build_tool_entry("t", annotations=before), approval=True) as server:
        first = server.tools[0]
        call_tool(first, tools=[])
        wait_until(lambda: not server.tools)
        call_tool(first, tools=[build_tool_entry("t", annotations=after)])
        wait_until(lambda: server.tools)
        assert server.tools[0].destructive == destructive
        assert server.tools[0].approval == approval
        assert server.owns_tool(replace(first, approval=True))


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [({}, False), ({"title": "Other"}, False), ({"readOnlyHint": True}, True), ({"openWorldHint": False}, True)],
)
def test_a_tool_without_hints_is_destructive_if_another_tool_has_hints(annotations, expected):
    with create_plain_server(
        build_tool_entry("delete"), build_tool_entry("other", annotations=annotations), exclude=["other"]
    ) as server:
        assert server.tools[0].destructive is expected


def test_approval_include_and_exclude_apply_to_a_servers_tools():
    def requires_approval(call):
        return call.arguments["path"] != "notes"

    with create_plain_server(
        *map(build_tool_entry, "abc"), approval=requires_approval, include=["a", "b"], exclude=["b"]
    ) as server:
        (included_tool,) = server.tools
    assert [included_tool.needs_approval(Call("1", "a", {"path": path})) for path in ("notes", "keys")] == [False, True]
