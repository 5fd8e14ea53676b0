"""Strict tools use constrained decoding where the vendor supports their schema, and are non-strict otherwise."""

import json

import pytest
from support import GEMINI, GPT, OPUS, get_last_body_text, get_last_prompt, get_result_texts

from harness.testing import Call, Fault

STRING = {"type": "string"}
SEARCH_SCHEMA = {
    "type": "object",
    "properties": {
        "query": {**STRING, "minLength": 2},
        "limit": {"type": "integer", "default": 10},
        "owner": {"type": ["string", "null"]},
        "filters": {"type": "array", "items": {"$ref": "#/$defs/filter"}},
    },
    "required": ["query"],
    "$defs": {"filter": {"type": "object", "properties": {"key": STRING, "value": STRING}, "required": ["key"]}},
}


def get_tool_entries(sim):
    return {entry["name"]: entry for entry in get_last_prompt(sim).body["tools"]}


def create_strict_tools(stub_tools, count, parameters):
    return [stub_tools.create_tool(f"t{index}", parameters=parameters, strict=True) for index in range(count)]


def test_gpt_null_placeholders_are_dropped_from_arguments(create_session, sim, stub_tools):
    search = stub_tools.create_tool(
        "search", action=lambda **arguments: arguments, parameters=SEARCH_SCHEMA, strict=True
    )
    sim.script(Call("search", {"query": "ab", "limit": None, "owner": None, "filters": [{"key": "k", "value": None}]}))
    create_session(GPT, tools=[search, stub_tools.loose]).run("Go.")
    assert {name: entry["strict"] for name, entry in get_tool_entries(sim).items()} == {"search": True, "loose": False}
    assert get_tool_entries(sim)["search"]["parameters"]["required"] == ["query", "limit", "owner", "filters"]
    assert json.loads(get_result_texts(sim)[0]) == {"query": "ab", "owner": None, "filters": [{"key": "k"}]}


def test_keywords_unsupported_by_claude_move_to_the_description(create_session, sim, stub_tools):
    sim.script(Call("search", {"query": "a"}))
    create_session(OPUS, tools=[stub_tools.create_tool("search", parameters=SEARCH_SCHEMA, strict=True)]).run("Go.")
    entry = get_tool_entries(sim)["search"]
    assert entry["strict"] is True
    assert entry["input_schema"]["required"] == ["query"]
    assert entry["input_schema"]["properties"]["query"]["description"] == 'Also in its schema: {"minLength": 2}'
    assert stub_tools.executed == []


@pytest.mark.parametrize("model", [OPUS, GPT])
@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object"},
        {"type": "object", "additionalProperties": STRING},
        {"type": "array"},
        {"type": "array", "prefixItems": [STRING]},
        {},
    ],
    ids=["any object", "a dictionary", "any array", "a tuple", "anything"],
)
def test_schema_outside_the_subset_is_sent_as_not_strict(create_session, sim, stub_tools, model, schema):
    create_session(
        model, tools=create_strict_tools(stub_tools, 1, {"type": "object", "properties": {"x": schema}})
    ).run("Go.")
    assert not get_tool_entries(sim)["t0"].get("strict")


@pytest.mark.parametrize(("model", "strict"), [(OPUS, False), (GPT, True)])
def test_only_gpt_enforces_a_recursive_schema(create_session, sim, stub_tools, model, strict):
    tree = {"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#"}}}}
    create_session(model, tools=create_strict_tools(stub_tools, 1, tree)).run("Go.")
    assert get_tool_entries(sim)["t0"].get("strict", False) is strict


@pytest.mark.parametrize(
    ("properties", "required", "strict_count"),
    [({}, [], 20), ({"a": STRING, "b": STRING}, [], 11), ({"a": {"type": ["string", "null"]}}, ["a"], 16)],
    ids=["tools", "optional parameters", "unions"],
)
def test_claude_tools_over_the_request_quota_are_not_strict(
    create_session, sim, stub_tools, properties, required, strict_count
):
    tools = create_strict_tools(stub_tools, 25, {"type": "object", "properties": properties, "required": required})
    create_session(OPUS, tools=tools).run("Go.")
    assert [get_tool_entries(sim)[tool.name].get("strict", False) for tool in tools] == [True] * strict_count + [
        False
    ] * (25 - strict_count)


def test_claude_disables_strict_when_appended_tools_exceed_the_quota(create_session, sim, stub_tools):
    create_session.refusals_expected = True
    first, *appended_tools = create_strict_tools(stub_tools, 21, {"type": "object"})
    session = create_session(OPUS, tools=[first])
    session.run("One.")
    session.offer(*appended_tools[:-1])
    session.run("Two.")
    assert get_last_body_text(sim).count('"strict": true') == 20
    session.offer(appended_tools[-1])
    sim.script(Call(appended_tools[-1].name))
    session.run("Three.")
    assert stub_tools.executed == [appended_tools[-1].name]
    assert [exchange.refused for exchange in sim.exchanges].count(True) == 1
    assert '"strict"' not in get_last_body_text(sim)


@pytest.mark.parametrize(
    ("model", "error_message"),
    [
        (OPUS, "tools.0.custom: For 'string' type, property 'format' is not supported"),
        (GPT, "Invalid schema for function 'search': In context=(), 'title' is not permitted."),
    ],
)
def test_rejected_strict_schema_falls_back_to_non_strict(create_session, sim, stub_tools, model, error_message):
    sim.script(Fault(400, error_message), "Done.")
    assert (
        create_session(model, tools=[stub_tools.create_tool("search", parameters=SEARCH_SCHEMA, strict=True)])
        .run("Go.")
        .text
        == "Done."
    )
    assert not get_tool_entries(sim)["search"].get("strict")


@pytest.mark.parametrize(("model", "options"), [(GEMINI, {}), (OPUS, {"platform": "gateway"})])
def test_strict_is_omitted_without_the_capability(create_session, sim, stub_tools, model, options):
    create_session(
        model, tools=[stub_tools.create_tool("search", parameters=SEARCH_SCHEMA, strict=True)], **options
    ).run("Go.")
    assert "strict" not in get_last_body_text(sim)
