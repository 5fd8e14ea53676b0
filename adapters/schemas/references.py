"""Transformations of `$ref`: moving targets into `$defs`, inlining them, and breaking cycles."""

import copy
import json
import re
from collections.abc import Collection, Iterator, Mapping
from itertools import count
from typing import Any

from harness.plugin import JSON, nodes, resolve, subschemas

ROOT = "#"
MAX_INLINED_BYTES = 256 * 2**10
MAX_INLINED_DEPTH = 64
_DEFINITION_KEYWORDS = ("$defs", "definitions")
_DYNAMIC_REFERENCE_KEYWORDS = ("$dynamicRef", "$recursiveRef")
_ANNOTATIONS = {"title", "description", "default", "examples"}


def normalize_references(schema: JSON) -> None:
    """Rewrite every reference in place to point to the root or to a `$defs` entry, and drop unused entries.

    The rest of `schema` can then be restructured without invalidating a reference.
    """
    if all(
        node.keys().isdisjoint((*_DEFINITION_KEYWORDS, "$ref", *_DYNAMIC_REFERENCE_KEYWORDS)) for node in nodes(schema)
    ):
        return
    original = copy.deepcopy(schema)
    definitions: JSON = {}
    new_references = {id(original): ROOT}  # Keyed by target identity, since different references can have one target.
    unvisited = [schema]
    while unvisited:
        subschema = unvisited.pop()
        for node in nodes(subschema):
            for keyword in _DEFINITION_KEYWORDS:
                node.pop(keyword, None)
        for node in nodes(subschema):
            for keyword in _DYNAMIC_REFERENCE_KEYWORDS:
                if keyword in node:
                    node["$ref"] = node.pop(keyword)
            if "$ref" not in node:
                continue
            target = resolve(node["$ref"], original)
            if id(target) not in new_references:
                name = _generate_definition_name(node["$ref"], definitions)
                definitions[name] = _to_object_schema(copy.deepcopy(target))
                new_references[id(target)] = f"#/$defs/{name}"
                unvisited.append(definitions[name])
            node["$ref"] = new_references[id(target)]
    if definitions:
        schema["$defs"] = definitions


def _generate_definition_name(reference: str, used_names: Collection[str]) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", reference.removeprefix("#").rpartition("/")[2]) or "schema"
    if name not in used_names:
        return name
    return next(f"{name}_{suffix}" for suffix in count(len(used_names)) if f"{name}_{suffix}" not in used_names)


def _to_object_schema(schema: Any) -> JSON:
    """Convert a boolean `schema` to the equivalent object, so that it can be merged with a reference's siblings."""
    if isinstance(schema, bool):
        return {} if schema else {"not": {}}
    if not isinstance(schema, dict):
        raise ValueError("a $ref points at something that is not a schema")
    return schema


def isolate_references(schema: JSON, allowed_siblings: Collection[str] = ()) -> None:
    """Wrap each `$ref` in `anyOf` or `allOf` if it has sibling keywords other than `allowed_siblings`."""
    for node in list(nodes(schema)):
        if "$ref" in node and not node.keys() <= {"$ref", *allowed_siblings}:
            reference = {"$ref": node.pop("$ref")}
            if "anyOf" in node:
                node["allOf"] = [*node.get("allOf", ()), reference]
            else:
                node["anyOf"] = [reference]


# Inlining


def inline_references(schema: JSON) -> JSON | None:
    """Return a normalized `schema` with each reference inlined, or None if it is recursive or exceeds the limits."""
    targets = _collect_targets(schema)
    graph = {reference: _list_references(target) for reference, target in targets.items()}
    if not graph[ROOT]:
        return targets[ROOT]
    expanded: dict[str, JSON] = {}
    sizes: dict[str, int] = {}
    depths: dict[str, int] = {}
    for reference in _sort_topologically(graph):
        dependencies = graph[reference]
        if not all(other in expanded for other in dependencies):
            return None
        target = targets[reference]
        sizes[reference] = len(json.dumps(target)) + sum(sizes[other] for other in dependencies)
        depths[reference] = _compute_depth(target) + max((depths[other] for other in dependencies), default=0)
        if sizes[reference] > MAX_INLINED_BYTES or depths[reference] > MAX_INLINED_DEPTH:
            return None
        expanded[reference] = _expand_references(target, expanded)
    # The JSON round trip copies subschemas that several references shared.
    result: JSON = json.loads(json.dumps(expanded[ROOT]))
    return result


def _expand_references(target: JSON, expanded: Mapping[str, JSON]) -> JSON:
    result = copy.deepcopy(target)
    for node in [node for node in nodes(result) if "$ref" in node]:
        inner = expanded[node.pop("$ref")]
        if (node.keys() & inner.keys()) <= _ANNOTATIONS:
            for keyword, value in inner.items():
                node.setdefault(keyword, value)
        else:
            node["allOf"] = [*node.get("allOf", ()), inner]
    return result


def _collect_targets(schema: JSON) -> dict[str, JSON]:
    """Return the root (without `$defs`) and each definition, keyed by reference."""
    targets = {ROOT: {keyword: value for keyword, value in schema.items() if keyword != "$defs"}}
    for name, definition in schema.get("$defs", {}).items():
        targets[f"#/$defs/{name}"] = definition
    return targets


def _list_references(schema: JSON) -> list[str]:
    return [node["$ref"] for node in nodes(schema) if "$ref" in node]


def _compute_depth(schema: JSON) -> int:
    return 1 + max((_compute_depth(child) for _, _, child in subschemas(schema)), default=0)


def _sort_topologically(graph: Mapping[str, list[str]]) -> list[str]:
    """Return the references in `graph` in depth-first post-order: dependencies first, except within a cycle."""
    order: list[str] = []
    seen: set[str] = set()
    stack: list[tuple[str | None, Iterator[str]]] = [(None, iter(graph))]
    while stack:
        reference, successors = stack[-1]
        unseen = next((other for other in successors if other not in seen), None)
        if unseen is not None:
            seen.add(unseen)
            stack.append((unseen, iter(graph[unseen])))
            continue
        stack.pop()
        if reference is not None:
            order.append(reference)
    return order


# Cycles


def break_required_cycles(schema: JSON) -> None:
    """Remove each `$ref` that closes a cycle with no optional property and no possibly empty array.

    Gemini rejects such a cycle, even if an `anyOf` branch terminates the recursion.
    """
    if not _list_references(schema):
        return
    required_references = {
        reference: list(_iter_required_references(target)) for reference, target in _collect_targets(schema).items()
    }
    graph = {
        reference: [node["$ref"] for node in reference_nodes]
        for reference, reference_nodes in required_references.items()
    }
    rank = {reference: index for index, reference in enumerate(_sort_topologically(graph))}
    for reference, reference_nodes in required_references.items():
        for node in reference_nodes:
            if rank[node["$ref"]] >= rank[reference]:
                del node["$ref"]


def _iter_required_references(node: JSON) -> Iterator[JSON]:
    if "$ref" in node:
        yield node
    for keyword, name, child in subschemas(node):
        is_optional = keyword == "properties" and name not in node.get("required", ())
        is_nullable = keyword == "properties" and {"type": "null"} in child.get("anyOf", ())
        may_be_empty = keyword == "items" and node.get("type") == "array" and not node.get("minItems")
        if not (is_optional or is_nullable or may_be_empty):
            yield from _iter_required_references(child)
