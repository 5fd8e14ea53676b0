"""Property tests of schema conversion, on seeded random schemas."""

import json
import random

import jsonschema_rs
import pytest

from harness.adapters.schemas import SchemaConverter
from harness.plugin import Definition
from harness.simulator import schemas as vendors

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
VALIDATORS = {
    "anthropic": [vendors.find_claude_error],
    "openai": [vendors.find_gpt_error],
    "gemini": [vendors.find_gemini_error],
}
VALIDATORS["plain"] = [vendors.find_claude_error, vendors.find_gpt_error, vendors.find_gemini_error]


def wrap_in_object(schema, **keywords):
    return {"type": "object", "properties": {"x": schema}, **keywords}


def generate_schema(rng, depth):
    """Return a random schema that mixes drafts, and a value that is valid against it."""
    leaves = [
        ({**INTEGER, "maximum": 5, "exclusiveMaximum": True}, 4),
        ({"type": ["string", "null"], "enum": ["a", None]}, "a"),
        ({**STRING, "pattern": "(?=a)", "format": "uri-template", "default": "a"}, "a"),
        ({"const": 1.5}, 1.5),
        ({"type": "array"}, [1]),
        ({"$ref": "#/definitions/a word", "title": "Word"}, "word"),
        ({"type": "array", "items": {"$ref": "#"}}, []),
    ]
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(leaves)
    (first, value), (second, other) = generate_schema(rng, depth - 1), generate_schema(rng, depth - 1)
    name = rng.choice(["plain", "$top", "a b", "9", "a-b", "$ref"])
    return rng.choice(
        [
            ({"type": "object", "properties": {name: first, "rest": second}, "required": [name]}, {name: value}),
            ({"type": "object", "properties": {"rest": second}, "additionalProperties": first}, {"any": value}),
            ({"type": "array", "items": first, "uniqueItems": True}, [value]),
            ({"type": "array", "items": [first, second]}, [value, other]),
            ({"anyOf": [first, second]}, value),
            ({"allOf": [first]}, value),
        ]
    )


def rename_keys(value, names):
    if isinstance(value, list):
        return [rename_keys(item, names) for item in value]
    if isinstance(value, dict):
        return {names.get(key, key): rename_keys(item, names) for key, item in value.items()}
    return value


@pytest.mark.parametrize("dialect", VALIDATORS)
def test_converted_random_schemas_are_valid_and_accept_the_original_values(dialect):
    rng, converter, strict_count = random.Random(0), SchemaConverter({"schemas": dialect}), 0
    names = {"$top": "_top", "a b": "a_b", "$ref": "_ref"}
    if dialect == "openai":
        names = {}
    elif dialect != "anthropic":
        names |= {"9": "_9", "a-b": "a_b"}
    for _ in range(150):
        schema, value = generate_schema(rng, 3)
        parameters = json.loads(json.dumps(wrap_in_object(schema, definitions={"a word": STRING})))
        tool = Definition("t", "t", parameters=parameters, strict=True)
        converted = converter.convert_parameters(tool)
        assert [find_error(converted) for find_error in VALIDATORS[dialect]] == [None] * len(VALIDATORS[dialect]), (
            parameters
        )
        if not ('"a b"' in json.dumps(schema) and '"a-b"' in json.dumps(schema)):  # Colliding names get a hash suffix.
            model_arguments = rename_keys({"x": value}, names)
            assert jsonschema_rs.Draft202012Validator(converted).is_valid(model_arguments), parameters
            assert converter.restore_arguments(tool, model_arguments) == {"x": value}
        if (strict_schema := converter.convert_strict_parameters(tool)) is not None:
            strict_count += 1
            find_error = vendors.find_claude_strict_error if dialect == "anthropic" else vendors.find_gpt_strict_error
            assert find_error(strict_schema) is None, parameters
    assert strict_count == 0 if dialect == "gemini" else strict_count > 30
