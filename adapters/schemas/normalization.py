"""Rewrites schema constructs that vendors reject: keywords of older drafts, malformed values, unportable regexes."""

import json
import re
from typing import Any

from harness.plugin import JSON, nodes

# These keywords only affect reference resolution, and all references already point into `$defs`.
_IDENTIFIER_KEYWORDS = ("$schema", "$id", "$anchor", "$dynamicAnchor", "$recursiveAnchor")
_NUMBER_KEYWORDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_COUNT_KEYWORDS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_STRING_KEYWORDS = ("title", "description", "format", "pattern", "$comment")
_BOOLEAN_KEYWORDS = ("uniqueItems", "deprecated", "readOnly", "writeOnly")
_NON_EMPTY_LIST_KEYWORDS = ("allOf", "anyOf", "oneOf", "prefixItems", "enum")
_LOOKAROUND = re.compile(r"\(\?<?[=!]")
_SET_OPERATOR = re.compile(r"\[\[|--|&&|~~|\|\|")  # Not portable between regex engines; Python emits a warning.
_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


def normalize_schema(schema: JSON) -> None:
    """Rewrite `schema` in place as valid draft 2020-12, with `items` on every array and only portable patterns."""
    for node in list(nodes(schema)):
        for keyword in _IDENTIFIER_KEYWORDS:
            node.pop(keyword, None)
        _upgrade_exclusive_bounds(node)
        _upgrade_tuple_items(node)
        _drop_malformed_keywords(node)
        _move_unportable_patterns(node)
        if "array" in get_types(node):
            node.setdefault("items", {})


def get_types(node: JSON) -> list[str]:
    """Return the `type` keyword of `node` as a list."""
    declared_type = node.get("type", [])
    return [declared_type] if isinstance(declared_type, str) else list(declared_type)


def append_description(node: JSON, sentence: str) -> None:
    """Append `sentence` to the description of `node`."""
    node["description"] = f"{node.get('description', '')} {sentence}".strip()


def move_to_description(node: JSON, keywords: list[str]) -> None:
    """Remove `keywords` from `node` and append them to its description, where the model can still read them."""
    if keywords:
        moved = {keyword: node.pop(keyword) for keyword in keywords}
        append_description(node, f"Also in its schema: {json.dumps(moved, ensure_ascii=False)}")


def _upgrade_exclusive_bounds(node: JSON) -> None:
    """Convert the boolean `exclusiveMinimum` and `exclusiveMaximum` of draft 4 and OpenAPI 3.0 to numbers."""
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if node.get(flag) is True and bound in node:
            node[flag] = node.pop(bound)


def _upgrade_tuple_items(node: JSON) -> None:
    """Convert a list-valued `items`, the tuple syntax before draft 2020-12, to `prefixItems`."""
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
        if "additionalItems" in node:
            node["items"] = node.pop("additionalItems")


def _drop_malformed_keywords(node: JSON) -> None:
    for keyword in [keyword for keyword, value in node.items() if not _is_well_formed(keyword, value)]:
        del node[keyword]
    for keyword in ("required", "type"):
        if isinstance(node.get(keyword), list):
            node[keyword] = list(dict.fromkeys(node[keyword]))


def _is_well_formed(keyword: str, value: Any) -> bool:
    is_number = type(value) in (int, float)
    if keyword == "multipleOf":
        return is_number and value > 0
    if keyword in _NUMBER_KEYWORDS:
        return is_number
    if keyword in _COUNT_KEYWORDS:
        return is_number and value >= 0 and value % 1 == 0
    if keyword in _STRING_KEYWORDS:
        return isinstance(value, str)
    if keyword in _BOOLEAN_KEYWORDS:
        return isinstance(value, bool)
    if keyword in _NON_EMPTY_LIST_KEYWORDS:
        return isinstance(value, list) and bool(value)
    if keyword in ("required", "examples"):
        return isinstance(value, list)
    if keyword == "type":
        return bool(value)
    return value is not None or keyword in ("default", "const")


def _move_unportable_patterns(node: JSON) -> None:
    if "pattern" in node and _is_unportable_pattern(node["pattern"]):
        move_to_description(node, ["pattern"])
    if any(_is_unportable_pattern(pattern) for pattern in node.get("patternProperties", ())):
        # Otherwise `additionalProperties` would apply to the names that the removed patterns matched.
        keywords = ["patternProperties", "additionalProperties"]
        move_to_description(node, [keyword for keyword in keywords if keyword in node])


def _is_unportable_pattern(pattern: str) -> bool:
    """Return whether `pattern` has lookaround (rejected by OpenAI), set operators or syntax that `re` rejects."""
    if _LOOKAROUND.search(pattern) or _SET_OPERATOR.search(pattern):
        return True
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError):
        return True
    return False


def declare_required_properties(schema: JSON) -> None:
    """Add an empty schema to `properties` for each undeclared name in `required`."""
    for node in list(nodes(schema)):
        for name in node.get("required", ()):
            properties = node.setdefault("properties", {})
            if name not in properties:
                properties[name] = {}


def add_explicit_types(schema: JSON) -> None:
    """Add `type` to each enum, move a `type` next to `anyOf` into its branches, and make `items` an object."""
    for node in reversed(list(nodes(schema))):
        if "type" in node and "anyOf" in node:
            shared_type = node.pop("type")
            for branch in node["anyOf"]:
                if isinstance(branch, dict) and "$ref" not in branch:
                    branch.setdefault("type", shared_type)
        elif "enum" in node:
            node.setdefault("type", infer_type(node["enum"]))
        if isinstance(node.get("items"), bool) or ("array" in get_types(node) and "items" not in node):
            node["items"] = {}


def infer_type(values: list[Any]) -> str | list[str]:
    """Return the JSON Schema type of `values`, or a list of types if they differ."""
    type_names = list(dict.fromkeys(_TYPE_NAMES.get(type(value), "null") for value in values))
    return type_names[0] if len(type_names) == 1 else type_names
