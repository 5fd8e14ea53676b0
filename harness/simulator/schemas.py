"""Each vendor's validation of tool parameter schemas. A `find_*_error` function returns the error message, or None."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, TypeVar

from pydantic_core import from_json, to_json

from .prompt import Json

T = TypeVar("T")

_SUBSCHEMA_MAP_KEYWORDS = ("properties", "patternProperties", "$defs", "definitions")
_SUBSCHEMA_KEYWORDS = ("items", "prefixItems", "anyOf", "any_of", "oneOf", "allOf", "not", "additionalProperties")
_CLAUDE_PROPERTY_PATTERN = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_CLAUDE_STRICT_UNSUPPORTED = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
    *("maxItems", "uniqueItems", "oneOf", "not", "prefixItems"),
)
_GPT_STRICT_UNSUPPORTED = ("allOf", "oneOf", "not", "if", "then", "else", "uniqueItems", "contains", "propertyNames")
_GPT_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_OPENAPI_UNSUPPORTED: tuple[str, ...] = ("$schema", "additionalProperties", "$ref", "$defs", "const")
_REGEX_FUTURE_WARNING_PATTERN = re.compile(r"\[\[|--|&&|~~|\|\|")
_TYPE_KEYWORDS = ("type", "$ref", "anyOf", "enum", "const")


def _memoize_check(check: Callable[[Json], T]) -> Callable[[Any], T]:
    """Cache the result of `check` by serialized schema, because consecutive requests repeat the same tools."""
    cached = lru_cache(maxsize=8192)(lambda data: check(from_json(data)))
    return lambda schema: cached(to_json(schema))


def _iter_children(schema: Json) -> Iterator[tuple[str, str, Json]]:
    """Yield the keyword, the name or index, and the value of each direct subschema of `schema`."""
    for keyword, value in schema.items():
        children: list[tuple[Any, Any]] = []
        if keyword in _SUBSCHEMA_MAP_KEYWORDS and isinstance(value, dict):
            children = list(value.items())
        elif keyword in _SUBSCHEMA_KEYWORDS:
            children = list(enumerate(value if isinstance(value, list) else [value]))
        yield from ((keyword, str(name), child) for name, child in children if isinstance(child, dict))


def _iter_nodes(schema: Any) -> Iterator[Json]:
    if isinstance(schema, dict):
        yield schema
        for _, _, child in _iter_children(schema):
            yield from _iter_nodes(child)


def _measure_depth(schema: Json) -> int:
    """Return the maximum number of nested `properties` levels in `schema`."""
    return max(
        (_measure_depth(child) + (keyword == "properties") for keyword, _, child in _iter_children(schema)), default=0
    )


def _resolve_reference(root: Json, reference: str) -> Any:
    node: Any = root if reference.startswith("#") else None
    for segment in reference.split("/")[1:]:
        if isinstance(node, list):
            node = {str(index): child for index, child in enumerate(node)}
        node = node.get(segment.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node


def _has_reference_cycle(root: Json, get_references: Callable[[Json], set[str]]) -> bool:
    """Return whether the `$ref` graph of `root` has a cycle. `get_references` returns the edges from one target."""
    targets = {node["$ref"]: _resolve_reference(root, node["$ref"]) for node in _iter_nodes(root) if "$ref" in node}
    edges = {reference: get_references(target) for reference, target in targets.items() if isinstance(target, dict)}
    while leaves := [reference for reference, successors in edges.items() if successors.isdisjoint(edges)]:
        for reference in leaves:
            del edges[reference]
    return bool(edges)


def _find_legacy_keyword(node: Json) -> str | None:
    """Return a keyword of `node` whose value has the syntax of a draft before 2020-12, or None."""
    for keyword in ("exclusiveMinimum", "exclusiveMaximum"):
        if isinstance(node.get(keyword), bool):
            return keyword
    return "items" if isinstance(node.get("items"), list) else None


# Claude


@_memoize_check
def find_claude_error(schema: Json) -> str | None:
    """Validate `schema` for Claude. The message is a suffix for the path of `input_schema`."""
    if schema.get("type") != "object":
        return ".type: Input should be 'object'" if "type" in schema else ".type: Field required"
    if not schema.keys().isdisjoint(("oneOf", "allOf", "anyOf")):
        return ": input_schema does not support oneOf, allOf, or anyOf at the top level"
    if not all(_CLAUDE_PROPERTY_PATTERN.fullmatch(name) for name in schema.get("properties") or ()):
        return f".properties: Property keys should match pattern '^{_CLAUDE_PROPERTY_PATTERN.pattern}$'"
    if any(_find_legacy_keyword(node) or _violates_latest_draft(node) for node in _iter_nodes(schema)):
        return ": JSON schema is invalid. It must match JSON Schema draft 2020-12."
    return None


def _violates_latest_draft(node: Json) -> bool:
    required = node.get("required", [])
    has_invalid_required = not isinstance(required, list) or len(set(required)) < len(required)
    id_has_fragment = "#" in str(node.get("$id", "")).rstrip("#")
    return has_invalid_required or id_has_fragment or not isinstance(node.get("examples", []), list)


@_memoize_check
def find_claude_strict_error(schema: Json) -> str | None:
    """Validate `schema` for a Claude tool with `strict` set."""
    for node in _iter_nodes(schema):
        unsupported = [keyword for keyword in _CLAUDE_STRICT_UNSUPPORTED if keyword in node]
        if node.get("minItems", 0) > 1:
            unsupported.append("minItems")
        if not all(isinstance(child, dict) for child in node.get("properties", {}).values()):
            unsupported.append("properties")
        if unsupported:
            return f"For '{node.get('type')}' type, property '{unsupported[0]}' is not supported"
        if node.get("type") == "object" and node.get("additionalProperties") is not False:
            return "For 'object' type, 'additionalProperties' must be explicitly set to false"
        if not node.get("$ref", "#").startswith("#"):
            return "Invalid schema: External references are not supported."
    if _has_reference_cycle(schema, lambda target: {node["$ref"] for node in _iter_nodes(target) if "$ref" in node}):
        return "Invalid schema: Circular reference detected in schema definitions."
    optional_count, _ = count_claude_strict_parameters(schema)
    if optional_count == 24:  # The live API was recorded rejecting 24, although its stated limit allows 24.
        return "Schema is too complex for compilation. Try reducing the number of tools or simplifying tool schemas."
    return None


@_memoize_check
def count_claude_strict_parameters(schema: Json) -> tuple[int, int]:
    """Return the counts of optional and of union-typed parameters. Claude limits their totals per request."""
    optional_count = union_count = 0
    for node in _iter_nodes(schema):
        properties = node.get("properties", {})
        optional_count += len(properties.keys() - set(node.get("required", ())))
        union_count += sum("anyOf" in child or isinstance(child.get("type"), list) for child in properties.values())
    return optional_count, union_count


# GPT


@_memoize_check
def find_gpt_error(schema: Json) -> str | None:
    """Validate `schema` for GPT."""
    if schema.get("type", "object") != "object":
        return "schema must be a JSON Schema of 'type: \"object\"'."
    for node in _iter_nodes(schema):
        if keyword := _find_legacy_keyword(node):
            expected = "'object', 'boolean'" if keyword == "items" else "'number'"
            return f"{node[keyword]!r} is not of type {expected}."
        if node.get("type") == "array" and "items" not in node:
            return "array schema missing items."
        if message := _find_gpt_pattern_error(node.get("pattern", "")):
            return message
    return None


def _find_gpt_pattern_error(pattern: str) -> str | None:
    try:
        if not _REGEX_FUTURE_WARNING_PATTERN.search(pattern):
            re.compile(pattern)
    except (re.error, OverflowError):
        return f"{pattern!r} is not a 'regex'."
    if any(prefix in pattern for prefix in ("(?=", "(?!", "(?<=", "(?<!")):
        return "regex lookaround is not supported."
    return None


@_memoize_check
def find_gpt_strict_error(schema: Json) -> str | None:
    """Validate `schema` for a GPT function with `strict` set."""
    if schema.get("type") != "object" or "anyOf" in schema:
        return "schema must have type 'object' and not have 'anyOf' at the top level."
    nodes = list(_iter_nodes(schema))
    for node in nodes:
        if message := _find_gpt_strict_node_error(node):
            return message
    property_count = sum(len(node.get("properties", ())) for node in nodes)
    enum_value_count = sum(len(node.get("enum", ())) for node in nodes)
    if _measure_depth(schema) > 10 or property_count > 5000 or enum_value_count > 1000:
        return "the limits are 10 levels of nesting, 5000 properties and 1000 enum values."
    return None


def _find_gpt_strict_node_error(node: Json) -> str | None:
    if unsupported := [keyword for keyword in _GPT_STRICT_UNSUPPORTED if keyword in node]:
        return f"'{unsupported[0]}' is not permitted."
    if node.keys().isdisjoint(_TYPE_KEYWORDS):
        return "schema must have a 'type' key."
    if "$ref" in node and len(node) > 1:
        return f"$ref cannot have keywords {node.keys() - {'$ref'}}."
    if node.get("format", "date") not in _GPT_FORMATS:
        return f"'{node['format']}' is not a valid format."
    if node.get("type") == "object" and node.get("additionalProperties") is not False:
        return "'additionalProperties' is required to be supplied and to be false."
    if missing := [name for name in node.get("properties", {}) if name not in node.get("required", ())]:
        return f"'required' is required to include every key in properties. Missing '{missing[0]}'."
    return None


# Gemini


@_memoize_check
def find_gemini_error(schema: Json) -> str | None:
    """Validate `schema` for Gemini."""
    if str(schema.get("type", "object")).lower() != "object":
        return "the schema must be of type OBJECT."
    for node in _iter_nodes(schema):
        if keyword := _find_legacy_keyword(node):
            return f"{keyword} must be {'a boolean or an object' if keyword == 'items' else 'a number'}"
        if undeclared := set(node.get("required") or ()) - set(node.get("properties") or ()):
            return f"schema requires unspecified property '{min(undeclared)}'"
        if "$ref" not in node:
            continue
        if node.keys() - {"$ref", "description", "default", "$defs"}:
            return "Schema.ref was set alongside unsupported fields. Only description and default can be set."
        if _resolve_reference(schema, node["$ref"]) is None:
            return f"reference to undefined schema at {node['$ref']}"
    if _has_reference_cycle(schema, _collect_required_references):
        return (
            "ref loops are only supported if they include optional or nullable property values, or a "
            "potentially-zero-length array items, but a ref loop of required fields was found"
        )
    return None


def _collect_required_references(node: Json) -> set[str]:
    references = {node["$ref"]} if "$ref" in node else set()
    for keyword, name, child in _iter_children(node):
        if keyword in ("$defs", "definitions"):
            continue
        if keyword == "properties" and (name not in node.get("required", ()) or _is_nullable(child)):
            continue
        if keyword == "items" and node.get("type") == "array" and not node.get("minItems"):
            continue
        references |= _collect_required_references(child)
    return references


def _is_nullable(node: Json) -> bool:
    """Return whether `node` has a null `anyOf` branch. The live API does not accept "null" in a `type` list instead."""
    return any(choice == {"type": "null"} for choice in node.get("anyOf", ()))


@_memoize_check
def find_gemini_openapi_error(schema: Json) -> str | None:
    """Validate `schema` for the legacy `parameters` field of generateContent, which accepts a subset of OpenAPI."""
    for node in _iter_nodes(schema):
        unknown = [keyword for keyword in _OPENAPI_UNSUPPORTED if keyword in node]
        if isinstance(node.get("type"), list):
            unknown.append("type")
        if unknown:
            return f'Invalid JSON payload received. Unknown name "{unknown[0]}"'
        if str(node.get("type")).lower() == "array" and "items" not in node:
            return "items: missing field"
    return None
