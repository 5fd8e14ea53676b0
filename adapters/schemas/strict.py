"""Converts a schema to the subset that a vendor can enforce with constrained decoding."""

import copy
import json
from dataclasses import dataclass

from harness.plugin import JSON, nodes, subschemas

from . import references
from .normalization import get_types, infer_type, move_to_description
from .property_names import allows_null

_STRUCTURAL_KEYWORDS = (
    "type",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "anyOf",
    "enum",
    "$ref",
    "$defs",
)
_BOUND_KEYWORDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems")
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
# Dropping any of these keywords would prevent the model from generating some valid arguments.
_INEXPRESSIBLE_KEYWORDS = (
    "allOf",
    "oneOf",
    "prefixItems",
    "patternProperties",
    "if",
    "dependentSchemas",
    "dependencies",
)
# OpenAI's limits per schema. Anthropic's limits are per request, so its codec enforces them.
_MAX_NESTING_DEPTH = 10
_MAX_PROPERTIES = 5000
_MAX_ENUM_VALUES = 1000
_MAX_CHARACTERS = 120_000


@dataclass(frozen=True)
class StrictSubset:
    """The schema keywords and formats that one vendor supports in strict mode."""

    keywords: frozenset[str]
    formats: frozenset[str]
    all_required: bool
    """Whether every property must be required, in which case null represents an omitted property."""
    supports_references: bool


OPENAI_SUBSET = StrictSubset(
    frozenset({*_STRUCTURAL_KEYWORDS, *_BOUND_KEYWORDS, "description", "title", "format", "pattern"}),
    frozenset(_FORMATS),
    all_required=True,
    supports_references=True,
)
ANTHROPIC_SUBSET = StrictSubset(
    frozenset({*_STRUCTURAL_KEYWORDS, "description", "title", "format"}),
    frozenset({*_FORMATS, "uri"}),
    all_required=False,
    supports_references=False,
)


def convert_to_strict(schema: JSON, subset: StrictSubset) -> JSON | None:
    """Return a copy of `schema` restricted to `subset`, or None if that would exclude some valid arguments."""
    source = schema if subset.supports_references else references.inline_references(schema)
    if source is None:
        return None
    result = copy.deepcopy(source)
    for node in list(nodes(result)):
        _normalize_unions(node)
    all_nodes = list(nodes(result))
    if not all(_is_expressible(node, is_root=node is result) for node in all_nodes):
        return None
    for node in all_nodes:
        _move_unsupported_keywords(node, subset)
        if "object" in get_types(node):
            _close_object(node, result, subset)
    references.isolate_references(result)
    return result if _is_within_limits(result) else None


def _normalize_unions(node: JSON) -> None:
    """Rewrite `oneOf`, a single-element `allOf`, `const` and untyped enums as `anyOf` and typed enums."""
    if "oneOf" in node and "anyOf" not in node:
        node["anyOf"] = node.pop("oneOf")
    if len(node.get("allOf", ())) == 1 and "anyOf" not in node:
        node["anyOf"] = node.pop("allOf")
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if "enum" in node and not isinstance(node.get("type"), str):
        # Vendors require an enum to have a single type, so each type gets its own `anyOf` branch.
        by_type: dict[str, list[object]] = {}
        for value in node.pop("enum"):
            by_type.setdefault(str(infer_type([value])), []).append(value)
        branches = [{"type": name, "enum": values} for name, values in by_type.items()]
        node.pop("type", None)
        node.update(branches[0] if len(branches) == 1 else {"anyOf": branches})


def _is_expressible(node: JSON, *, is_root: bool) -> bool:
    if not node.keys().isdisjoint(_INEXPRESSIBLE_KEYWORDS):
        return False
    members = [*node.get("properties", {}).values(), *node.get("anyOf", ()), node.get("items", {})]
    if not all(isinstance(member, dict) for member in members):
        return False
    if "$ref" in node or "anyOf" in node:
        return not _is_compound(node) and not node.keys() >= {"$ref", "anyOf"}
    if "enum" in node:
        return not _is_compound(node)
    if "object" not in get_types(node):
        return "type" in node
    if not set(node.get("required", ())) <= node.get("properties", {}).keys():
        return False
    if "additionalProperties" in node:
        return node["additionalProperties"] is False
    # A nested object without properties is a free-form map; `additionalProperties: false` would allow only `{}`.
    return is_root or bool(node.get("properties"))


def _is_compound(node: JSON) -> bool:
    return "properties" in node or not {"object", "array"}.isdisjoint(get_types(node))


def _move_unsupported_keywords(node: JSON, subset: StrictSubset) -> None:
    unsupported = [keyword for keyword in node if keyword not in subset.keywords]
    if "format" in node and node["format"] not in subset.formats:
        unsupported.append("format")
    move_to_description(node, unsupported)


def _close_object(node: JSON, root: JSON, subset: StrictSubset) -> None:
    properties = node.setdefault("properties", {})
    node["additionalProperties"] = False
    if not subset.all_required:
        return
    required = set(node.get("required", ()))
    for name, child in properties.items():
        if name not in required and not allows_null(child, root):
            properties[name] = {"anyOf": [child, {"type": "null"}]}
    node["required"] = list(properties)


def _is_within_limits(schema: JSON) -> bool:
    all_nodes = list(nodes(schema))
    return (
        _compute_nesting_depth(schema) <= _MAX_NESTING_DEPTH
        and sum(len(node.get("properties", ())) for node in all_nodes) <= _MAX_PROPERTIES
        and sum(len(node.get("enum", ())) for node in all_nodes) <= _MAX_ENUM_VALUES
        and len(json.dumps(schema)) <= _MAX_CHARACTERS
    )


def _compute_nesting_depth(node: JSON) -> int:
    """Return the maximum depth of nested objects in `node`."""
    child_depth = max((_compute_nesting_depth(child) for _, _, child in subschemas(node)), default=0)
    return child_depth + 1 if "properties" in node else child_depth
