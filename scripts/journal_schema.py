"""Prints the JSON Schema of the current journal records, for comparison with `docs/reference/journal.schema.json`.

That file defines the format. If this output differs from it, the format has changed: increment the format version and
write a migration before replacing the file.
"""

import json

from pydantic import TypeAdapter

from harness.engine import events
from harness.engine.journal import records
from harness.model import content, messages, usage
from harness.model.usage import RequestCost
from harness.planning.injected_text import TextPlacement
from harness.planning.layout import PrefixLayout
from harness.planning.move import Move

# The name of each class under "$defs". It is part of the published schema, so it does not follow the class name.
DEFINITION_NAMES = {
    **{event_class: name.title().replace("_", "") for name, event_class in records.EVENT_CLASSES.items()},
    RequestCost: "Bill",
    PrefixLayout: "Layout",
    events.PlannedText: "Words",
    content.Document: "Document",
    content.Image: "Image",
    messages.Call: "Call",
    messages.Citation: "Citation",
    messages.Definition: "Definition",
    messages.Message: "Message",
    messages.Reply: "Reply",
    usage.Usage: "Usage",
    Move: "Move",
    TextPlacement: "Placement",
}
NAMES_BY_CLASS_NAME = {stored_class.__name__: name for stored_class, name in DEFINITION_NAMES.items()}
# The format has no defaults, and does not depend on Python names or docstrings.
OMITTED_KEYWORDS = ("title", "description", "default", "pattern")


def build_record_schema():
    """Return the JSON Schema of one journal line."""
    inputs = [(name, "serialization", TypeAdapter(event_class)) for name, event_class in records.EVENT_CLASSES.items()]
    references, shared_schema = TypeAdapter.json_schemas(inputs)
    generated_definitions = shared_schema["$defs"]
    definitions = {
        NAMES_BY_CLASS_NAME[class_name]: build_object_schema(definition, generated_definitions)
        for class_name, definition in generated_definitions.items()
        if "enum" not in definition
    }
    data_schemas = {name: normalize_schema(schema, generated_definitions) for (name, _), schema in references.items()}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"One line of a harness journal, format version {records.FORMAT_VERSION}",
        "type": "object",
        "required": ["sum", "type", "data"],
        "properties": {"sum": {"type": "string", "pattern": "^[0-9a-f]{8}$"}},
        "oneOf": [{"properties": {"type": {"const": name}, "data": schema}} for name, schema in data_schemas.items()],
        "$defs": dict(sorted(definitions.items())),
    }


def build_object_schema(definition, generated_definitions):
    """Return an object schema that requires all the properties of `definition` and allows no others."""
    properties = {
        name: normalize_schema(schema, generated_definitions) for name, schema in definition["properties"].items()
    }
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def normalize_schema(schema, generated_definitions):
    """Return `schema` without `OMITTED_KEYWORDS`, with enums inlined, and with references to the published names."""
    if isinstance(schema, list):
        return [normalize_schema(item, generated_definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        class_name = schema["$ref"].removeprefix("#/$defs/")
        schema = generated_definitions[class_name]
        if "enum" not in schema:
            return {"$ref": f"#/$defs/{NAMES_BY_CLASS_NAME[class_name]}"}
    return {
        keyword: normalize_schema(value, generated_definitions)
        for keyword, value in schema.items()
        if keyword not in OMITTED_KEYWORDS
    }


def format_schema(schema):
    """Return `schema` as JSON text, with one line for each record type and each definition."""
    header = {keyword: value for keyword, value in schema.items() if keyword not in ("oneOf", "$defs")}
    variants = ",\n  ".join(json.dumps(variant) for variant in schema["oneOf"])
    definitions = ",\n  ".join(f"{json.dumps(name)}: {json.dumps(value)}" for name, value in schema["$defs"].items())
    return f'{json.dumps(header)[:-1]},\n "oneOf": [\n  {variants}\n ],\n "$defs": {{\n  {definitions}\n }}\n}}'


if __name__ == "__main__":
    print(format_schema(build_record_schema()))
