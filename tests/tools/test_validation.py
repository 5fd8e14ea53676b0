"""Validation of schemas at definition, and of arguments before a call."""

import copy
from typing import Literal

import pytest
from pydantic import BaseModel

from harness import SchemaError, Tool, tool


def build_nested_schema(depth):
    return {"type": "object", "properties": {"x": build_nested_schema(depth - 1)}} if depth else {"type": "string"}


def create_tool(schema, **root):
    return Tool("x", parameters={"type": "object", "properties": {"a": schema}, **root})


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"type": "array"}, "root schema must be"),
        ({"properties": {"a": "string"}}, "a property must be a schema"),
        ({"properties": {"a": {"type": "str"}}}, "'str' is not a JSON Schema type"),
        ({"properties": {"a": {"minimum": "1"}}}, "properties.a.minimum"),
        ({"path": {"type": "string"}}, "wrap the properties in"),
        ({"required": True}, "'required' must be a list"),
        ({"properties": {"a": {"$ref": "other.json"}}}, "never fetched"),
        ({"type": "object", "properties": {"a": {"$ref": "#/x/y"}}, "x": {"y": {"$ref": "b.json"}}}, "never fetched"),
        ({"properties": {"a": {"$ref": "#/$defs/gone"}}}, "points at nothing"),
        ({"title": "t", "properties": {"a": {"$ref": "#/title"}}}, "not a schema"),
        ({"properties": {"a": {"pattern": "("}}}, "pattern"),
        ({"properties": {"a": {"pattern": "a{1,4294967296}"}}}, "pattern"),
        ({"description": "x" * 300_000}, "the limit is 262,144"),
        (build_nested_schema(40), "deeper than the limit"),
        ({"default": object()}, "not JSON"),
    ],
)
def test_an_invalid_schema_is_rejected_with_the_tools_name(parameters, message):
    with pytest.raises(SchemaError, match=f"tool 'x'.*{message}"):
        Tool("x", parameters=parameters)


@pytest.mark.parametrize(
    "draft",
    [
        None,
        "http://json-schema.org/draft-04/schema#",
        "http://json-schema.org/draft-07/schema#",
        "https://json-schema.org/draft/2019-09/schema",
        "https://json-schema.org/draft/2020-12/schema",
        "urn:our-own-dialect",
    ],
)
@pytest.mark.parametrize(
    ("schema", "valid_value", "invalid_value"),
    [
        ({"minimum": 1, "exclusiveMinimum": True}, 2, 1),
        ({"exclusiveMinimum": 1}, 2, 1),
        ({"items": [{"type": "string"}], "additionalItems": False}, ["a"], ["a", "b"]),
        ({"required": ["b", "b"], "examples": {}}, {"b": 1}, {}),
        ({"pattern": r"^\p{L}+$"}, "größe", "a1"),
        ({"pattern": r"^\d$"}, "3", "٣"),
        ({"pattern": r"^(?!\.)[\w-.]+$"}, "a-b.c", ".a"),
        ({"pattern": r"^a{,2}{b}\Z"}, "aa{b}", "aaa{b}"),
        ({"type": "string", "format": "email"}, "formats are only hints", 1),
    ],
)
def test_the_keywords_of_every_draft_are_enforced(draft, schema, valid_value, invalid_value):
    subject_tool = create_tool(schema, **({"$schema": draft} if draft else {}))
    assert subject_tool.check({"a": valid_value}) is None
    assert subject_tool.check({"a": invalid_value}).startswith("a")


class Leaf(BaseModel):
    field: str


class And(BaseModel):
    terms: list["And | Or | Leaf"]
    op: Literal["and"]


class Or(BaseModel):
    terms: list["And | Or | Leaf"]
    op: Literal["or"]


def test_worst_case_inputs_are_validated_without_exponential_work():
    def search(query: And | Or | Leaf): ...

    def build_query(field):
        term = {"field": field}
        for _ in range(30):
            term = {"terms": [term], "op": "or"}
        return {"query": term}

    assert tool(search).check(build_query("name")) is None
    assert tool(search).check(build_query(1)) == "query: it has none of the forms that are allowed there"
    assert "does not match" in create_tool({"pattern": r"^(\w+\s?)*$"}).check({"a": "a" * 10_000 + "!"})
    assert create_tool({"uniqueItems": True}).check({"a": [{"n": index} for index in range(50_000)]}) is None


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf", "allOf"])
def test_a_schema_whose_branches_double_at_each_reference_is_validated(keyword):
    definitions = {f"s{index}": {keyword: [{"$ref": f"#/$defs/s{index + 1}"}] * 2} for index in range(40)}
    subject_tool = create_tool({"$ref": "#/$defs/s0"}, **{"$defs": {**definitions, "s40": {"type": "string"}}})
    assert subject_tool.check({"a": 1}).startswith("a: ")


def test_an_error_message_has_the_path_and_a_bounded_length():
    def search(leaf: Leaf | None): ...

    assert tool(search).check({"leaf": {"field": 1}}) == 'leaf.field: 1 is not of type "string"'
    assert len(create_tool({"type": "integer"}).check({"a": "x" * 10_000})) < 500
    assert "could not be checked" in create_tool({"type": "integer"}).check({"a": object()})


def test_validation_of_a_self_referential_schema_terminates():
    subject_tool = Tool("x", parameters={"$ref": "#", "required": ["a"]})
    assert subject_tool.check({"a": 1}) is None
    assert subject_tool.check({})


def test_a_tool_can_be_copied():
    assert copy.deepcopy(create_tool({"type": "integer"})).check({"a": "x"})
