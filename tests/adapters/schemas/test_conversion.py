"""Tool schemas are converted to a dialect that each vendor accepts."""

import json

import pytest
from pydantic import BaseModel
from support import (
    DATA_DIRECTORY,
    GEMINI,
    GPT,
    OPUS,
    SONNET,
    get_last_prompt,
    get_result_texts,
    get_rewrite_reasons,
    get_strategies_used,
    needs_data,
)

from harness import ConfigError, RequestError, Tool
from harness.adapters.schemas import SchemaConverter
from harness.plugin import Definition, nodes
from harness.testing import Call, Reply

VENDOR_MODELS = [OPUS, GPT, GEMINI]
every_vendor = pytest.mark.parametrize("model", VENDOR_MODELS)
STRING, INTEGER = {"type": "string"}, {"type": "integer"}
ANY_JSON = {"anyOf": [STRING, {"type": "object", "additionalProperties": {"$ref": "#/definitions/json"}}]}


def wrap_in_object(schema, **keywords):
    return {"type": "object", "properties": {"x": schema}, **keywords}


def convert_schema(parameters, dialect):
    return SchemaConverter({"schemas": dialect}).convert_parameters(Definition("t", "t", parameters=parameters))


# Each case is (a model that rejects the unconverted schema, the schema, valid arguments, invalid arguments).
NONPORTABLE_SCHEMAS = {
    "a draft 4 bound": (OPUS, wrap_in_object({**INTEGER, "minimum": 0, "exclusiveMinimum": True}), {"x": 1}, {"x": 0}),
    "a draft 7 tuple": (
        GEMINI,
        wrap_in_object({"type": "array", "items": [STRING, INTEGER]}),
        {"x": ["a", 1]},
        {"x": [1, 1]},
    ),
    "a tuple": (GPT, wrap_in_object({"type": "array", "prefixItems": [INTEGER]}), {"x": [1]}, {"x": ["a"]}),
    "a bare array": (GPT, wrap_in_object({"type": "array"}), {"x": [1, "a"]}, {"x": 1}),
    "lookahead": (GPT, wrap_in_object({**STRING, "pattern": r"^(?!\.).+$"}), {"x": "a"}, {"x": ".a"}),
    "a Unicode class": (GPT, wrap_in_object({**STRING, "pattern": r"^\p{L}+$"}), {"x": "é"}, {"x": "1"}),
    "an id with a fragment": (OPUS, wrap_in_object({**STRING, "$id": "#/properties/x"}), {"x": "a"}, {"x": 1}),
    "one example": (OPUS, wrap_in_object({**STRING, "examples": "a"}), {"x": "a"}, {"x": 1}),
    "a name required twice": (OPUS, wrap_in_object(STRING, required=["x", "x"]), {"x": "a"}, {}),
    "an undeclared name": (GEMINI, wrap_in_object(STRING, required=["y"]), {"y": 1}, {"x": "a"}),
    "a required cycle": (
        GEMINI,
        wrap_in_object({"$ref": "#/definitions/json"}, definitions={"json": ANY_JSON}),
        {"x": {"a": {"b": "c"}}},
        {"x": {"a": 1}},
    ),
    "a reference into a root union": (
        GEMINI,
        {
            "anyOf": [
                wrap_in_object(INTEGER),
                {"properties": {"y": {"$ref": "#/anyOf/0/properties/x"}}, "required": ["y"]},
            ]
        },
        {"x": 1},
        {"x": "a"},
    ),
}


@every_vendor
def test_nonportable_schemas_are_accepted_and_the_originals_are_enforced(create_session, sim, stub_tools, model):
    tools = [
        stub_tools.create_tool(f"t{index}", parameters=schema)
        for index, (_, schema, _, _) in enumerate(NONPORTABLE_SCHEMAS.values())
    ]
    sim.script(
        Reply(
            calls=[
                Call(f"t{index}", invalid_arguments)
                for index, (_, _, _, invalid_arguments) in enumerate(NONPORTABLE_SCHEMAS.values())
            ]
        ),
        Reply(
            calls=[
                Call(f"t{index}", valid_arguments)
                for index, (_, _, valid_arguments, _) in enumerate(NONPORTABLE_SCHEMAS.values())
            ]
        ),
    )
    create_session(model, tools=tools).run("Go.")
    assert sorted(stub_tools.executed) == sorted(tool.name for tool in tools)
    assert get_result_texts(sim)[len(NONPORTABLE_SCHEMAS) :] == [f"{tool.name} done" for tool in tools]


@pytest.mark.parametrize("case", NONPORTABLE_SCHEMAS)
def test_nonportable_schema_is_rejected_without_conversion(create_session, stub_tools, case):
    model, schema, _, _ = NONPORTABLE_SCHEMAS[case]
    create_session.refusals_expected = True
    session = create_session(
        model, tools=[stub_tools.create_tool("t", parameters=schema)], capabilities={"quirks": {"schemas": None}}
    )
    with pytest.raises(RequestError, match=r"schema|must be|ref"):
        session.run("Go.")


@pytest.mark.parametrize("model", [OPUS, SONNET, GEMINI])
def test_invalid_property_names_are_replaced_and_restored(create_session, sim, stub_tools, model):
    row = {"type": "object", "properties": {"名前": STRING}, "required": ["名前"]}
    properties = {
        "$filter": STRING,
        "_filter": INTEGER,
        "rows[]": {"type": "array", "items": {"$ref": "#/$defs/row"}},
        "again": {"$ref": "#/properties/$filter"},
        "x" * 70: INTEGER,
        "data": {"type": "object"},
    }
    parameters = {"type": "object", "properties": properties, "required": ["$filter"], "$defs": {"row": row}}
    search = stub_tools.create_tool("search", action=lambda **arguments: arguments, parameters=parameters)

    def call_with_renamed_properties(prompt):
        sent_schema = prompt.definitions["search"]["parameters"]
        first, second, rows, again, long, data = sent_schema["properties"]
        (name,) = next(node for node in nodes(sent_schema) if "名前" in str(node.get("properties")))["properties"]
        assert sent_schema["required"] == [first]
        assert sent_schema["properties"][first]["description"] == 'Stands for "$filter".'
        return Call("search", {first: "a", second: 1, rows: [{name: "b"}], again: "c", long: 2, data: {first: 3}})

    session = create_session(model, tools=[stub_tools.a])
    sim.script("Hello.", call_with_renamed_properties)
    session.run("One.")
    session.offer(search)
    session.run("Two.")
    received_arguments = json.loads(get_result_texts(sim)[-1])
    # The keys of a free-form object are data, so they are not renamed.
    assert list(received_arguments.pop("data")) != ["$filter"]
    assert received_arguments == {"$filter": "a", "_filter": 1, "rows[]": [{"名前": "b"}], "again": "c", "x" * 70: 2}


class Address(BaseModel):
    city: str


class Tree(BaseModel):
    children: list["Tree"] = []


def ship_parcel(to: Address, back: Address) -> str:
    return f"{to.city} {back.city}"


def count_children(tree: Tree) -> int:
    return len(tree.children)


@pytest.mark.parametrize(
    ("function", "arguments", "expected_result", "expected_strategy"),
    [
        (ship_parcel, {"to": {"city": "A"}, "back": {"city": "B"}}, "A B", "reveal"),
        (count_children, {"tree": {"children": [{}]}}, "1", "resend"),
    ],
)
def test_gemini_accepts_a_tool_with_pydantic_parameters_during_a_tool_loop(
    create_session, sim, stub_tools, function, arguments, expected_result, expected_strategy
):
    session = create_session(GEMINI, tools=[stub_tools.create_tool("unlock", action=lambda: session.offer(function))])
    sim.script(Call("unlock"), Call(function.__name__, arguments))
    session.run("Go.")
    assert get_result_texts(sim)[-1] == expected_result
    assert get_strategies_used(session)[1] == expected_strategy
    assert len(get_rewrite_reasons(session)) == (expected_strategy == "resend")


def test_portable_schema_is_unchanged():
    parameters = wrap_in_object(
        {"$ref": "#/$defs/a", "description": "An a."}, **{"$defs": {"a": {**STRING, "minLength": 1}}}
    )
    for dialect in ("anthropic", "openai", "gemini"):
        assert json.dumps(convert_schema(parameters, dialect)) == json.dumps(parameters)


def test_removed_keyword_is_appended_to_the_description():
    converted = convert_schema(wrap_in_object({**STRING, "description": "A name.", "pattern": "^(?!_)"}), "openai")
    assert converted["properties"]["x"] == {
        **STRING,
        "description": 'A name. Also in its schema: {"pattern": "^(?!_)"}',
    }


def test_plain_dialect_inlines_references_and_adds_types():
    union = {"type": "string", "anyOf": [{"enum": ["a"]}, {"maxLength": 0}]}
    parameters = wrap_in_object({"$ref": "#/$defs/a", "title": "X"}, **{"$defs": {"a": union}})
    parameters["properties"] |= {"y": {"enum": [1, 2]}, "z": {"type": "array", "items": True}}
    assert convert_schema(parameters, "plain")["properties"] == {
        "x": {"title": "X", "anyOf": [{"enum": ["a"], **STRING}, {"maxLength": 0, **STRING}]},
        "y": {"enum": [1, 2], **INTEGER},
        "z": {"type": "array", "items": {}},
    }


@pytest.mark.parametrize(("chain_length", "branch_count"), [(40, 2), (2000, 1)], ids=["doubling", "long"])
def test_references_over_the_size_or_depth_limit_are_not_inlined(chain_length, branch_count):
    definitions = {
        f"d{index}": {"anyOf": [{"$ref": f"#/$defs/d{index + 1}"}] * branch_count} for index in range(chain_length)
    }
    parameters = wrap_in_object({"$ref": "#/$defs/d0"}, **{"$defs": {**definitions, f"d{chain_length}": STRING}})
    tool = Definition("t", "t", parameters=parameters)
    assert SchemaConverter({"schemas": "gemini"}).inline_parameters(tool) is None
    assert len(json.dumps(convert_schema(parameters, "plain"))) < 2 * len(json.dumps(parameters))


def test_unconvertible_schema_reports_a_conversion_error():
    tool = Definition("t", "t", parameters=wrap_in_object({"$ref": "#/title"}, title="Words"))
    assert "not a schema" in SchemaConverter({"schemas": "openai"}).find_conversion_error(tool)


def test_unknown_dialect_is_a_config_error(create_session):
    with pytest.raises(ConfigError, match="anthropic, openai, gemini, plain"):
        create_session(OPUS, capabilities={"quirks": {"schemas": "claude"}}).run("Go.")


@needs_data
@every_vendor
@pytest.mark.parametrize("strict", [False, True])
def test_every_tool_in_real_catalogs_is_accepted(create_session, sim, model, strict):
    catalog_tools = [
        entry
        for file in sorted(DATA_DIRECTORY.glob("catalogs/*.json"))
        for entry in json.loads(file.read_text())["tools"]
    ]
    tools = [
        Tool(f"t{index}", "", entry["inputSchema"], dict, strict=strict) for index, entry in enumerate(catalog_tools)
    ]
    create_session(model, tools=tools).run("Go.")
    assert len(get_last_prompt(sim).callable & {tool.name for tool in tools}) == len(catalog_tools) > 250
