"""Replaces property names that a vendor rejects, and restores the original names in a call's arguments."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from harness.plugin import JSON, nodes, resolve, subschemas

from .normalization import append_description, get_types

# Keywords whose subschemas apply to the same instance as their parent schema.
_IN_PLACE_APPLICATORS = ("allOf", "anyOf", "oneOf", "then", "else", "dependentSchemas")
_MAX_NAME_LENGTH = 64


def rename_properties(schema: JSON, name_pattern: re.Pattern[str]) -> dict[str, str]:
    """Replace, in place, each property name that does not match `name_pattern`. Return a map of new to old names."""
    all_nodes = list(nodes(schema))
    declared_names = dict.fromkeys(name for node in all_nodes for name in node.get("properties", ()))
    used_names = set(declared_names)
    new_names: dict[str, str] = {}
    for name in declared_names:
        if not name_pattern.fullmatch(name):
            new_names[name] = _generate_valid_name(name, used_names)
            used_names.add(new_names[name])
    if new_names:
        for node in all_nodes:
            _rename_node_properties(node, new_names)
    return {new: old for old, new in new_names.items()}


def _generate_valid_name(name: str, used_names: set[str]) -> str:
    sanitized = re.sub(r"[^A-Za-z0-9_]", "_", name)
    if not sanitized or sanitized[0].isdigit():
        sanitized = f"_{sanitized}"
    if len(sanitized) <= _MAX_NAME_LENGTH and sanitized not in used_names:
        return sanitized
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return f"{sanitized[: _MAX_NAME_LENGTH - 9]}_{digest}"


def _rename_node_properties(node: JSON, new_names: Mapping[str, str]) -> None:
    for name, child in node.get("properties", {}).items():
        if name in new_names and isinstance(child, dict):
            append_description(child, f"Stands for {json.dumps(name, ensure_ascii=False)}.")
    for keyword in ("properties", "dependentSchemas", "dependentRequired", "dependencies"):
        if isinstance(node.get(keyword), dict):
            node[keyword] = {
                new_names.get(name, name): _rename_list_entries(value, new_names)
                for name, value in node[keyword].items()
            }
    if "required" in node:
        node["required"] = _rename_list_entries(node["required"], new_names)


def _rename_list_entries(value: Any, new_names: Mapping[str, str]) -> Any:
    """Apply `new_names` to `value` if it is a list of property names. Return any other value unchanged."""
    if isinstance(value, list):
        return [new_names.get(name, name) for name in value]
    return value


def restore_arguments(arguments: JSON, schema: JSON, original_names: Mapping[str, str], *, drop_nulls: bool) -> JSON:
    """Return `arguments` with the original property names. Keys that `schema` does not declare are unchanged.

    Args:
        arguments: The arguments that the model generated.
        schema: The schema with renamed properties.
        original_names: Maps each new property name to the original name.
        drop_nulls: Whether to omit a null value of an optional property that is not nullable.
    """

    def restore_value(value: Any, schemas: list[Any]) -> Any:
        candidates = _expand_applicators(schemas, schema)
        if isinstance(value, list):
            return [restore_value(item, _get_item_schemas(index, candidates)) for index, item in enumerate(value)]
        if not isinstance(value, dict) or not candidates:
            return value
        result = {}
        for key, member in value.items():
            declaring_schemas = [node for node in candidates if key in node.get("properties", ())]
            if not declaring_schemas:
                result[key] = restore_value(member, _get_additional_property_schemas(candidates))
            elif not (drop_nulls and member is None and _is_null_placeholder(key, declaring_schemas, schema)):
                result[original_names.get(key, key)] = restore_value(
                    member, [node["properties"][key] for node in declaring_schemas]
                )
        return result

    restored_arguments: JSON = restore_value(arguments, [schema])
    return restored_arguments


def _expand_applicators(schemas: list[Any], root: JSON) -> list[JSON]:
    """Return `schemas` and every schema reachable from them through `$ref` or an in-place applicator."""
    found: dict[int, JSON] = {}
    unvisited = list(schemas)
    while unvisited:
        node = unvisited.pop()
        if not isinstance(node, dict) or id(node) in found:
            continue
        found[id(node)] = node
        if "$ref" in node:
            unvisited.append(resolve(node["$ref"], root))
        if not node.keys().isdisjoint(_IN_PLACE_APPLICATORS):
            unvisited += [child for keyword, _, child in subschemas(node) if keyword in _IN_PLACE_APPLICATORS]
    return list(found.values())


def _get_item_schemas(index: int, arrays: list[JSON]) -> list[Any]:
    schemas = []
    for node in arrays:
        prefix_items = node.get("prefixItems", ())
        schemas.append(prefix_items[index] if index < len(prefix_items) else node.get("items"))
    return schemas


def _get_additional_property_schemas(objects: list[JSON]) -> list[Any]:
    schemas = []
    for node in objects:
        schemas += [node.get("additionalProperties"), *node.get("patternProperties", {}).values()]
    return schemas


def _is_null_placeholder(key: str, declaring_schemas: list[JSON], root: JSON) -> bool:
    if all(key in node.get("required", ()) for node in declaring_schemas):
        return False
    return not any(allows_null(node["properties"][key], root) for node in declaring_schemas)


def allows_null(schema: Any, root: JSON) -> bool:
    """Return whether `schema` explicitly allows null, through `type`, `enum` or `const`."""
    for node in _expand_applicators([schema], root):
        if "enum" in node:
            if None in node["enum"]:
                return True
        elif "null" in get_types(node) or node.get("const", False) is None:
            return True
    return False
