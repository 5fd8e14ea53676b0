"""Traverses JSON Schemas, and flattens their root to the plain object that every vendor requires."""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from harness.model.content import JSON

COMBINATOR_KEYWORDS = ("allOf", "anyOf", "oneOf")
_SCHEMA_MAP_KEYWORDS = frozenset(
    {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
)
_SUBSCHEMA_KEYWORDS = frozenset(
    {*COMBINATOR_KEYWORDS, "not", "if", "then", "else"}
    | {"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames"}
)


def subschemas(schema: JSON) -> Iterator[tuple[str, str | None, JSON]]:
    """Iterate over the direct subschemas of a schema, skipping the boolean schemas `true` and `false`.

    Args:
        schema: The parent schema.

    Yields:
        The containing keyword, the subschema's name under that keyword or None, and the subschema.
    """
    for keyword, value in schema.items():
        if keyword in _SCHEMA_MAP_KEYWORDS and isinstance(value, dict):
            for name, child in value.items():
                if isinstance(child, dict):
                    yield keyword, name, child
        elif keyword in _SUBSCHEMA_KEYWORDS:
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, dict):
                    yield keyword, None, child


def nodes(schema: JSON) -> Iterator[JSON]:
    """Traverse a schema in post-order.

    Args:
        schema: The root schema.

    Yields:
        Every nested schema, innermost first, and then `schema` itself.
    """
    for _, _, child in subschemas(schema):
        yield from nodes(child)
    yield schema


def resolve(reference: str, root: JSON) -> Any:
    """Resolve a local `$ref`. Remote references are never fetched.

    Args:
        reference: The value of `$ref`, such as "#/$defs/path".
        root: The schema that contains the reference.

    Returns:
        The value that `reference` points to.

    Raises:
        ValueError: If `reference` points outside `root`, or to a path that does not exist.
    """
    if reference != "#" and not reference.startswith("#/"):
        raise ValueError(f"the $ref {reference!r} points outside them and is never fetched; put it under $defs")
    target: Any = root
    try:
        for step in unquote(reference).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            target = target[int(key)] if isinstance(target, list) else target[key]
    except (LookupError, TypeError, ValueError):
        raise ValueError(f"the $ref {reference!r} points at nothing") from None
    return target


def root_rules(schema: JSON) -> JSON:
    """Select the keywords that vendors reject at the root of a schema.

    Args:
        schema: The root schema.

    Returns:
        Its `allOf`, `anyOf`, `oneOf`, `not`, `enum` and `$ref` entries.
    """
    return {keyword: schema[keyword] for keyword in (*COMBINATOR_KEYWORDS, "not", "enum", "$ref") if keyword in schema}


def portable(schema: JSON) -> JSON:
    """Flatten the root of a schema to a plain object.

    Args:
        schema: The root schema, which is not modified.

    Returns:
        An object schema with the merged properties of the root's branches. The removed root keywords are appended to
            its description.
    """
    rules = root_rules(schema)
    flattened: JSON = {"type": "object"}
    flattened.update((keyword, value) for keyword, value in schema.items() if keyword not in (*rules, "$schema"))
    root_properties = schema.get("properties", {})
    properties = flattened["properties"] = dict(root_properties)
    for branch in _iter_branches(rules, schema):
        for name, value in branch.get("properties", {}).items():
            existing = properties.setdefault(name, value)
            if existing != value and name not in root_properties:
                properties[name] = _merge_any_of(existing, value)
    if rules:
        description = f"{flattened.get('description', '')} The arguments must also fit: {json.dumps(rules)}"
        flattened["description"] = description.strip()
    return flattened


def _iter_branches(start: JSON, root: JSON) -> Iterator[JSON]:
    """Yield the schemas that are reachable from `start` through combinators and `$ref`, breadth first."""
    queue: list[Any] = [start]
    visited_references = {"#"}
    for branch in queue:
        if not isinstance(branch, dict):
            continue
        yield branch
        for keyword in COMBINATOR_KEYWORDS:
            queue.extend(branch.get(keyword, ()))
        reference = branch.get("$ref", "#")
        if reference not in visited_references:
            visited_references.add(reference)
            queue.append(resolve(reference, root))


def _merge_any_of(first: Any, second: Any) -> JSON:
    if isinstance(first, dict) and list(first) == ["anyOf"]:
        return {"anyOf": [*first["anyOf"], second]}
    return {"anyOf": [first, second]}
